//! A web server for files, with the shortcomings that real ones have.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;
use http::{Method, Request, Response};
use parking_lot::Mutex;
use s3s::Body;
use s3s::dto::Range;

use super::server::{Server, reply};

#[derive(Clone, Copy, Debug, Default)]
pub struct Quirks {
    pub ignores_ranges: bool,
    pub refuses_head: bool,
    pub sends_no_etag: bool,
}

/// Each file with its revision.
type Files = HashMap<String, (u32, Bytes)>;

pub struct WebServer {
    server: Server,
    files: Arc<Mutex<Files>>,
}

impl WebServer {
    pub fn start(quirks: Quirks) -> Self {
        let files = Arc::new(Mutex::default());
        let served = files.clone();
        let answer = move |request| Box::pin(std::future::ready(answer(&request, &served.lock(), quirks))) as _;
        Self { server: Server::start(Box::new(answer)), files }
    }

    pub fn put(&self, path: &str, bytes: impl Into<Bytes>) {
        let mut files = self.files.lock();
        let file = files.entry(format!("/{path}")).or_default();
        *file = (file.0 + 1, bytes.into());
    }
}

impl Deref for WebServer {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

/// Ignores If-Match, so that the client must notice a change by itself.
fn answer(request: &Request<Body>, files: &Files, quirks: Quirks) -> Response<Body> {
    let bare = |status| reply(status).body(Body::empty()).unwrap();
    let is_head = request.method() == Method::HEAD;
    if is_head && quirks.refuses_head {
        return bare(403);
    }
    let path = percent_encoding::percent_decode_str(request.uri().path()).decode_utf8_lossy();
    let Some((revision, bytes)) = files.get(&*path) else { return bare(404) };
    let range = request.headers().get("range").filter(|_| !quirks.ignores_ranges);
    let (mut head, body) =
        match range.map(|range| Range::parse(range.to_str().unwrap()).unwrap().check(bytes.len() as u64)) {
            None => (reply(200), bytes.clone()),
            Some(Err(_)) => return bare(416),
            Some(Ok(range)) => (
                reply(206).header("content-range", format!("bytes {}-{}/{}", range.start, range.end - 1, bytes.len())),
                bytes.slice(range.start as usize..range.end as usize),
            ),
        };
    if !quirks.sends_no_etag {
        head = head.header("etag", format!("\"{revision}\""));
    }
    head = head.header("last-modified", format!("Mon, 01 Jan 2024 00:00:{revision:02} GMT"));
    head.header("content-length", body.len()).body(if is_head { Body::empty() } else { body.into() }).unwrap()
}
