//! The requests for one file on a web server, which may refuse HEAD or ignore ranges.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_RANGE, ETAG, HeaderName, IF_MATCH, LAST_MODIFIED, RANGE};
use http::{Method, Response, StatusCode};
use lru::LruCache;
use object_store::client::{HttpRequest, HttpRequestBody};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use url::Url;

use super::cannot_list;
use crate::cache::Fingerprint;
use crate::report::{Error, Kind, Result};
use crate::store::remote::RemoteOptions;
use crate::store::remote::downloads::Origin;
use crate::store::remote::fault::Fault;
use crate::store::remote::transport::{Connection, SpoolIn, Spooled, Transport, content_length};
use crate::store::{Object, Surroundings, stale};

/// Each holds a file descriptor.
const SPOOLS_KEPT: NonZeroUsize = NonZeroUsize::new(256).unwrap();
/// The parameters of signed URLs. They change with each signing, and do not choose the file.
const SIGNING_PARAMETERS: &str = "awsaccesskeyid expires googleaccessid key-pair-id policy signature token \
    se sig sip ske skoid sks skt sktid skv sp spr sr srt ss st sv";

pub struct Site {
    connection: Connection,
    /// As the user gave it, less the login. Its query goes with every request, and is secret.
    url: Url,
    pub path: PathBuf,
    authorization: Option<String>,
    spool_in: Arc<Path>,
    /// Whole files from a server that ignores ranges. A lock is held across the one download.
    spools: Mutex<LruCache<PathBuf, Arc<tokio::sync::Mutex<Option<Spool>>>>>,
    refuses_head: AtomicBool,
    honours_ranges: AtomicBool,
    opened: SystemTime,
}

#[derive(Clone)]
struct Spool {
    object: Object,
    contents: Spooled,
}

impl Site {
    pub fn new(text: &str, options: &RemoteOptions, surroundings: &Surroundings) -> Result<Self> {
        let mut url =
            Url::parse(text).map_err(|error| Error::invalid(format_args!("the URL is not valid: {error}")))?;
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = format!("{}:{}", decoded(url.username()), decoded(url.password().unwrap_or_default()));
        _ = url.set_username("").and(url.set_password(None));
        url.set_fragment(None);
        let path = PathBuf::from(decoded(url.path()).trim_matches('/'));

        let mut client = options.client_options().with_allow_http(url.scheme() == "http");
        for (key, value) in options.parsed_store_options()? {
            client = client.with_config(key, value);
        }
        let connection = Transport::new(options, &surroundings.report).connect(&client).map_err(Error::invalid)?;
        Ok(Self {
            connection,
            authorization: (login != ":").then(|| format!("Basic {}", BASE64_STANDARD.encode(&login))),
            url,
            path,
            spool_in: surroundings.disk.as_ref().map_or_else(std::env::temp_dir, |disk| disk.root().to_owned()).into(),
            spools: Mutex::new(LruCache::new(SPOOLS_KEPT)),
            refuses_head: AtomicBool::new(false),
            honours_ranges: AtomicBool::new(false),
            opened: SystemTime::now(),
        })
    }

    fn url_of(&self, path: &Path) -> Url {
        let mut url = self.url.clone();
        if path != self.path
            && let Ok(mut segments) = url.path_segments_mut()
        {
            segments.clear().extend(path.iter().map(|segment| segment.to_string_lossy()));
        }
        url
    }

    fn request(&self, method: Method, path: &Path, headers: &[(HeaderName, &str)]) -> Result<HttpRequest> {
        let login = self.authorization.as_deref().map(|login| (AUTHORIZATION, login));
        let request = http::Request::builder().method(method).uri(self.url_of(path).as_str());
        let request = headers.iter().chain(&login).fold(request, |request, (name, value)| request.header(name, *value));
        request.body(HttpRequestBody::empty()).map_err(Error::invalid)
    }

    pub async fn stat(&self, path: &Path) -> Result<Object> {
        if path == self.path && self.url.path().ends_with('/') {
            return Err(cannot_list());
        }
        if !self.refuses_head.load(Relaxed) {
            match self.connection.send(&self.request(Method::HEAD, path, &[])?).await {
                Ok(reply) if let Some(size) = content_length(reply.headers()).filter(|&size| size > 0) => {
                    return Ok(self.object(path, &reply, size));
                }
                Err(fault) if fault.retry_cost().is_some() => return Err(fault.into()),
                // A presigned URL is signed for GET alone.
                _ => {}
            }
        }
        let object = self.stat_by_get(path).await?;
        self.refuses_head.store(true, Relaxed);
        Ok(object)
    }

    async fn stat_by_get(&self, path: &Path) -> Result<Object> {
        let slot = self.spool_of(path);
        let mut spool = slot.lock().await;
        let mut request = self.request(Method::GET, path, &[(RANGE, "bytes=0-0")])?;
        loop {
            if spool.is_none() {
                request.extensions_mut().insert(SpoolIn(self.spool_in.clone()));
            }
            let reply = match self.connection.send(&request).await {
                Err(Fault::Refused(refusal)) if refusal.status == StatusCode::RANGE_NOT_SATISFIABLE => {
                    return Ok(self.object(path, &Response::default(), 0));
                }
                reply => reply?,
            };
            if let Some(fresh) = self.spool_from(path, &reply) {
                return Ok(spool.insert(fresh).object.clone());
            }
            let Some(kept) = spool.take().filter(|_| reply.status() == StatusCode::OK) else {
                let (_, size) = content_range(&reply)?;
                self.honours_ranges.store(true, Relaxed);
                return Ok(self.object(path, &reply, size));
            };
            // The body was left unread, since the headers tell whether the file is still the same.
            let size = content_length(reply.headers()).unwrap_or(kept.object.size);
            if self.object(path, &reply, size).version == kept.object.version {
                return Ok(spool.insert(kept).object.clone());
            }
        }
    }

    fn object(&self, path: &Path, reply: &Response<Bytes>, size: u64) -> Object {
        let modified = header(reply, LAST_MODIFIED).and_then(|text| chrono::DateTime::parse_from_rfc2822(text).ok());
        let modified = modified.map(SystemTime::from);
        let etag = header(reply, ETAG);
        // With neither header, nothing that an earlier process cached can be trusted.
        let time = if etag.is_some() { UNIX_EPOCH } else { modified.unwrap_or(self.opened) };
        let choosing: Vec<_> = self.url.query_pairs().filter(|(name, _)| !is_signing_parameter(name)).collect();
        Object {
            path: path.to_owned(),
            size,
            modified: modified.unwrap_or(self.opened),
            born: None,
            etag: etag.map(Into::into),
            version: Fingerprint::of((self.describe(path), choosing, etag, size, time)),
        }
    }

    /// Compares what both replies told, since a server may give HEAD and GET different headers.
    fn is_same(&self, pinned: &Object, sent: &Object) -> bool {
        let is_dated = pinned.modified != self.opened && sent.modified != self.opened;
        pinned.size == sent.size
            && match pinned.etag.as_deref().zip(sent.etag.as_deref()) {
                Some((pinned, sent)) => pinned.trim_start_matches("W/") == sent.trim_start_matches("W/"),
                None => !is_dated || pinned.modified == sent.modified,
            }
    }

    fn spool_of(&self, path: &Path) -> Arc<tokio::sync::Mutex<Option<Spool>>> {
        self.spools.lock().get_or_insert(path.to_owned(), Arc::default).clone()
    }

    fn spool_from(&self, path: &Path, reply: &Response<Bytes>) -> Option<Spool> {
        let contents = reply.extensions().get::<Spooled>()?.clone();
        self.connection.transport.report.counters.bytes_fetched.add(contents.len);
        Some(Spool { object: self.object(path, reply, contents.len), contents })
    }
}

#[async_trait]
impl Origin for Site {
    async fn fetch(&self, object: &Object, range: Range<u64>) -> Result<Bytes> {
        let slot = self.spool_of(&object.path);
        let mut spool = Some(slot.lock().await);
        if let Some(Some(kept)) = spool.as_deref()
            && self.is_same(object, &kept.object)
        {
            return kept.read(range).await;
        }
        // Until a range has come back, any request may bring the whole file, so they go one at a time.
        spool.take_if(|_| self.honours_ranges.load(Relaxed));

        let wanted = format!("bytes={}-{}", range.start, range.end - 1);
        let mut headers = vec![(RANGE, wanted.as_str())];
        // A weak ETag never satisfies If-Match. The reply's own is compared in any case.
        headers.extend(object.etag.as_deref().filter(|etag| etag.starts_with('"')).map(|etag| (IF_MATCH, etag)));
        let mut request = self.request(Method::GET, &object.path, &headers)?;
        request.extensions_mut().insert(SpoolIn(self.spool_in.clone()));
        let reply = self.connection.send(&request).await?;

        if let Some(fresh) = self.spool_from(&object.path, &reply) {
            self.honours_ranges.store(false, Relaxed);
            let mut spool = if let Some(held) = spool { held } else { slot.lock().await };
            let fresh = spool.insert(fresh);
            return if self.is_same(object, &fresh.object) { fresh.read(range).await } else { Err(stale()) };
        }
        let (start, size) = content_range(&reply)?;
        self.honours_ranges.store(true, Relaxed);
        self.connection.transport.report.counters.bytes_fetched.add(reply.body().len() as u64);
        if !self.is_same(object, &self.object(&object.path, &reply, size)) {
            return Err(stale());
        }
        if start == range.start { Ok(reply.into_body()) } else { Err(bad_range()) }
    }

    fn describe(&self, path: &Path) -> String {
        self.url_of(path)[..url::Position::AfterPath].to_owned()
    }
}

impl Spool {
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let file = self.contents.file.clone();
        let read = tokio::task::spawn_blocking(move || {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut bytes, range.start).map(|()| bytes.into())
        });
        Ok(read.await.map_err(std::io::Error::from)??)
    }
}

fn header(reply: &Response<Bytes>, name: HeaderName) -> Option<&str> {
    reply.headers().get(name)?.to_str().ok()
}

/// Where the reply's bytes start, and the size of the file.
fn content_range(reply: &Response<Bytes>) -> Result<(u64, u64)> {
    let parse = || {
        let (range, size) = header(reply, CONTENT_RANGE)?.strip_prefix("bytes ")?.split_once('/')?;
        Some((range.split_once('-')?.0.parse().ok()?, size.parse().ok()?))
    };
    parse().ok_or_else(bad_range)
}

fn is_signing_parameter(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.starts_with("x-amz-")
        || name.starts_with("x-goog-")
        || SIGNING_PARAMETERS.split(' ').any(|known| known == name)
}

fn bad_range() -> Error {
    Error::new(Kind::Unavailable, "the server's Content-Range does not fit the request")
}
