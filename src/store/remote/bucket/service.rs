//! Connects the `object_store` clients to our transport, and mends what they cannot express.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use http::header::IF_NONE_MATCH;
use http::{HeaderValue, Method, Response, StatusCode};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};

use super::address::{Address, unusable_key};
use super::listing;
use crate::report::{Error, Kind};
use crate::store::remote::fault::Fault;
use crate::store::remote::transport::{Connection, Transport};

tokio::task_local! {
    /// While set, completing an S3 multipart upload fails if its key exists.
    pub static ONLY_IF_ABSENT: ();
}

#[derive(Clone)]
pub struct Connector {
    pub transport: Transport,
    pub address: Arc<Address>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Service { connection: self.transport.connect(options)?, address: self.address.clone() }))
    }
}

struct Service {
    connection: Connection,
    address: Arc<Address>,
}

#[async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // `Unknown` keeps the client from repeating what the transport has repeated already.
        let reply = self.exchange(request).await.map_err(|fault| HttpError::new(HttpErrorKind::Unknown, fault))?;
        Ok(reply.map(Into::into))
    }
}

impl Service {
    async fn exchange(&self, mut request: HttpRequest) -> Result<Response<Bytes>, Fault> {
        let has = |wanted: &str| request.uri().query().unwrap_or_default().split('&').any(|pair| pair == wanted);
        let lists = has("list-type=2") || has("comp=list");
        let completes =
            request.method() == Method::POST && request.uri().query().is_some_and(|q| q.contains("uploadId="));
        if completes && ONLY_IF_ABSENT.try_with(|()| ()).is_ok() {
            // S3 does not require this header to be signed.
            request.headers_mut().insert(IF_NONE_MATCH, HeaderValue::from_static("*"));
        }
        let mut reply = match self.connection.send(&request).await {
            // Callers, `delta_kernel` among them, know a missing object by the client's own error for it.
            Err(Fault::Refused(refusal))
                if refusal.status == StatusCode::NOT_FOUND && !lists && !refusal.is_missing_bucket() =>
            {
                let mut missing = Response::default();
                *missing.status_mut() = refusal.status;
                return Ok(missing);
            }
            reply => reply?,
        };
        let report = &self.connection.transport.report;
        if lists {
            let note = |key: &str| {
                let file = format_args!("{}/{}", self.address.root, key.escape_debug());
                report.failures.note(&unusable_key().and("it is not shown").in_file(file));
            };
            *reply.body_mut() = listing::mend(reply.body(), note).map_err(Fault::Lasting)?.into();
        } else if request.method() == Method::GET {
            report.counters.bytes_fetched.add(reply.body().len() as u64);
        } else if request.method() == Method::PUT
            && reply.headers().get("x-ms-copy-status").is_some_and(|s| s != "success")
        {
            return Err(Fault::Lasting(Error::new(Kind::Unavailable, "the server did not finish copying the upload")));
        }
        Ok(reply)
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address.root)
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address.root)
    }
}
