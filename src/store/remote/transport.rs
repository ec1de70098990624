//! Carries every request: counts it, bounds how many run and how long they take, and repeats it.
//!
//! A reply is received whole before anyone sees it, so a body that is cut off is one more reason
//! to try again, for listings as for ranges.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use http::header::{CONTENT_LENGTH, RANGE};
use http::{HeaderMap, Method, Response, StatusCode};
use object_store::ClientOptions;
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpRequest, ReqwestConnector};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::RemoteOptions;
use super::fault::Fault;
use crate::report::{Error, Report};

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// The most that is reserved on a server's word.
const LARGEST_RESERVATION: u64 = 16 << 20;
/// Far above any listing, range or Delta commit.
const LARGEST_REPLY: usize = 1 << 30;

/// The limits that all of one store's connections share.
#[derive(Clone)]
pub struct Transport {
    pub report: Arc<Report>,
    slots: Arc<Semaphore>,
    read_timeout: Duration,
    write_timeout: Duration,
    retries: u32,
}

pub struct Connection {
    pub transport: Transport,
    client: HttpClient,
}

/// Marks a request for a range: if the whole file comes instead, put it in this directory. It is dropped otherwise.
#[derive(Clone)]
pub struct SpoolIn(pub Arc<Path>);

/// Marks a reply whose body is in this unnamed file.
#[derive(Clone)]
pub struct Spooled {
    pub file: Arc<File>,
    pub len: u64,
}

impl Transport {
    pub fn new(options: &RemoteOptions, report: &Arc<Report>) -> Self {
        Self {
            report: report.clone(),
            slots: Arc::new(Semaphore::new(options.max_requests.into())),
            read_timeout: options.read_timeout,
            write_timeout: options.write_timeout,
            retries: options.retries.into(),
        }
    }

    pub fn connect(&self, options: &ClientOptions) -> object_store::Result<Connection> {
        Ok(Connection { transport: self.clone(), client: ReqwestConnector::default().connect(options)? })
    }
}

impl Connection {
    /// Any status but success is a fault.
    pub async fn send(&self, request: &HttpRequest) -> Result<Response<Bytes>, Fault> {
        let (mut retries_used, mut backoff) = (0, FIRST_BACKOFF);
        loop {
            let fault = match self.try_once(request).await {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            match fault.retry_cost() {
                Some(cost) if retries_used + cost <= self.transport.retries => retries_used += cost,
                _ => return Err(fault),
            }
            tracing::debug!("trying again: {fault}");
            // Requests that were throttled together must not return together.
            let percent = 50 + RandomState::new().hash_one(()) % 50;
            sleep(backoff * percent as u32 / 100).await;
            backoff = LONGEST_BACKOFF.min(backoff * 2);
        }
    }

    async fn try_once(&self, request: &HttpRequest) -> Result<Response<Bytes>, Fault> {
        let transport = &self.transport;
        let _slot = transport.slots.acquire().await;
        transport.report.counters.requests.add(1);
        transport.report.counters.listing_requests.add((!request.headers().contains_key(RANGE)).into());
        let authority = request.uri().authority().map_or("", |authority| authority.as_str());
        let server = authority.rsplit('@').next().unwrap_or_default();
        let uploads = matches!(*request.method(), Method::PUT | Method::POST);
        let limit = if uploads { transport.write_timeout } else { transport.read_timeout };

        let (mut head, body) = patiently(server, limit, self.client.execute(request.clone())).await?.into_parts();
        let mut body = Body { chunks: body.bytes_stream(), server, limit };
        if !head.status.is_success() {
            let page = body.collect(0).await.unwrap_or_default();
            return Err(Fault::refused(head.status, &head.headers, &page));
        }
        let range_ignored = head.status == StatusCode::OK && request.headers().contains_key(RANGE);
        if range_ignored && let Some(SpoolIn(directory)) = request.extensions().get() {
            head.extensions.insert(body.spool(directory).await?);
        }
        let bytes = match range_ignored || request.method() == Method::HEAD {
            true => Bytes::new(),
            false => body.collect(content_length(&head.headers).unwrap_or(0)).await?,
        };
        // S3 sends the status of a slow write before it knows the outcome.
        if uploads && bytes.trim_ascii_end().ends_with(b"</Error>") {
            return Err(Fault::refused(head.status, &head.headers, &bytes));
        }
        Ok(Response::from_parts(head, bytes))
    }
}

struct Body<'a> {
    chunks: BoxStream<'static, Result<Bytes, HttpError>>,
    server: &'a str,
    limit: Duration,
}

impl Body<'_> {
    async fn next(&mut self) -> Result<Option<Bytes>, Fault> {
        patiently(self.server, self.limit, async { self.chunks.next().await.transpose() }).await
    }

    async fn collect(&mut self, expected: u64) -> Result<Bytes, Fault> {
        let mut bytes = Vec::with_capacity(expected.min(LARGEST_RESERVATION) as usize);
        while let Some(chunk) = self.next().await? {
            if bytes.len() + chunk.len() > LARGEST_REPLY {
                return Err(Fault::Lasting(Error::unsupported(format_args!("{} sent an endless reply", self.server))));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes.into())
    }

    async fn spool(&mut self, directory: &Path) -> Result<Spooled, Fault> {
        let no_room = |error: io::Error| {
            let remark = format!("the server ignores ranges, so the whole file must fit in {}", directory.display());
            Fault::Lasting(Error::unsupported(error).and(remark))
        };
        let mut file = tokio::fs::File::from_std(tempfile::tempfile_in(directory).map_err(no_room)?);
        let mut len = 0;
        while let Some(chunk) = self.next().await? {
            file.write_all(&chunk).await.map_err(no_room)?;
            len += chunk.len() as u64;
        }
        file.flush().await.map_err(no_room)?;
        Ok(Spooled { file: Arc::new(file.into_std().await), len })
    }
}

async fn patiently<T>(
    server: &str,
    limit: Duration,
    step: impl Future<Output = Result<T, HttpError>>,
) -> Result<T, Fault> {
    match timeout(limit, step).await {
        Ok(done) => done.map_err(|error| Fault::from_client(server, &error)),
        Err(_) => Err(Fault::Silent { server: server.to_owned(), limit }),
    }
}

pub fn content_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}
