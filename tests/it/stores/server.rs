//! An HTTP server on 127.0.0.1 that records each request and misbehaves on demand.

use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use http::{HeaderMap, Method, Request, Response, Uri};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use s3s::Body;
use s3s::dto::StreamingBlob;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::sleep;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
const MOMENT: Duration = Duration::from_millis(10);

#[derive(Clone, Debug)]
pub struct Seen {
    /// Counted from 0, since the start or the last `take`.
    pub number: usize,
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    /// The length of the reply's body.
    pub bytes: u64,
}

impl Seen {
    pub fn is_listing(&self) -> bool {
        self.asks("list-type=2")
    }

    pub fn is_download(&self) -> bool {
        self.method == Method::GET && !self.is_listing()
    }

    pub fn asks(&self, parameter: &str) -> bool {
        self.uri.query().is_some_and(|query| query.contains(parameter))
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

#[derive(Clone, Debug)]
pub enum Fault {
    /// This status and body instead of the true reply.
    Reply(u16, String),
    /// Closes the connection without acting on the request.
    Reset,
    /// Acts on the request, then closes the connection.
    LoseReply,
    /// Sends half of the body.
    CutShort,
    Delay(Duration),
    /// Waits for as long as the rule gives this answer.
    Hold,
}

impl Fault {
    pub fn error(status: u16, code: &str) -> Self {
        Self::Reply(status, format!("<Error><Code>{code}</Code></Error>"))
    }
}

type Handler = Box<dyn Fn(Request<Body>) -> BoxFuture<'static, Response<Body>> + Send + Sync>;
type Rule = Box<dyn Fn(&Seen) -> Option<Fault> + Send>;

pub struct Server {
    pub url: String,
    shared: Arc<Shared>,
    accepting: JoinHandle<()>,
}

struct Shared {
    handler: Handler,
    rule: Mutex<Rule>,
    log: Mutex<Vec<Arc<Mutex<Seen>>>>,
}

impl Server {
    pub fn start(handler: Handler) -> Self {
        let shared = Arc::new(Shared { handler, rule: Mutex::new(Box::new(|_| None)), log: Mutex::default() });
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        Self { url, accepting: RUNTIME.spawn(shared.clone().accept(listener)), shared }
    }

    /// Replaces the rule that picks the requests to fail.
    pub fn inject(&self, rule: impl Fn(&Seen) -> Option<Fault> + Send + 'static) {
        *self.shared.rule.lock() = Box::new(rule);
    }

    pub fn heal(&self) {
        self.inject(|_| None);
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.shared.log.lock().iter().map(|seen| seen.lock().clone()).collect()
    }

    /// The requests so far, which are then forgotten.
    pub fn take(&self) -> Vec<Seen> {
        self.shared.log.lock().drain(..).map(|seen| seen.lock().clone()).collect()
    }

    /// The length of each download so far. All requests are then forgotten.
    pub fn take_downloads(&self) -> Vec<u64> {
        self.take().into_iter().filter(Seen::is_download).map(|seen| seen.bytes).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

impl Shared {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        while let Ok((socket, _)) = listener.accept().await {
            _ = socket.set_nodelay(true);
            let shared = self.clone();
            let service = hyper::service::service_fn(move |request| shared.clone().answer(request));
            connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        }
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Response<Body>> {
        let mut request = request.map(Body::from);
        whole(request.body_mut()).await?;
        let entry = self.record(&request);
        let fault = loop {
            let fault = self.rule.lock()(&entry.lock());
            match fault {
                Some(Fault::Hold) => sleep(MOMENT).await,
                other => break other,
            }
        };
        let hang_up = || io::Error::other("injected");
        match &fault {
            Some(Fault::Reply(status, body)) => return Ok(reply(*status).body(body.clone().into()).unwrap()),
            Some(Fault::Reset) => return Err(hang_up()),
            Some(Fault::Delay(delay)) => sleep(*delay).await,
            _ => {}
        }
        let mut response = (self.handler)(request).await;
        let body = whole(response.body_mut()).await?;
        entry.lock().bytes = body.len() as u64;
        match fault {
            Some(Fault::LoseReply) => return Err(hang_up()),
            Some(Fault::CutShort) if !body.is_empty() => {
                response.headers_mut().insert("content-length", body.len().into());
                let end = stream::once(sleep(MOMENT)).map(move |()| Err(hang_up()));
                let half = stream::iter([Ok(body.slice(..body.len() / 2))]).chain(end);
                *response.body_mut() = StreamingBlob::wrap(half).into();
            }
            _ => {}
        }
        Ok(response)
    }

    fn record(&self, request: &Request<Body>) -> Arc<Mutex<Seen>> {
        let mut log = self.log.lock();
        let (method, uri, headers) = (request.method().clone(), request.uri().clone(), request.headers().clone());
        let entry = Arc::new(Mutex::new(Seen { number: log.len(), method, uri, headers, bytes: 0 }));
        log.push(entry.clone());
        entry
    }
}

pub fn reply(status: u16) -> http::response::Builder {
    Response::builder().status(status)
}

/// Receives all of `body`, and leaves it readable.
pub async fn whole(body: &mut Body) -> io::Result<Bytes> {
    body.store_all_limited(usize::MAX).await.map_err(io::Error::other)
}
