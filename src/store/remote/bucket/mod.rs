//! A bucket of S3, GCS or Azure as a [`Store`], rooted at the bucket.

mod address;
mod client;
mod credentials;
mod listing;
mod service;
mod settings;
mod upload;

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

pub use address::Cloud;
use address::{Address, key_of};
use async_trait::async_trait;
use bytes::Bytes;
use client::Client;
use listing::{PLACEHOLDER, Tree};
use object_store::list::{PaginatedListOptions, PaginatedListResult};
use object_store::path::Path as Key;
use object_store::{Attribute, GetOptions, GetResult, ObjectMeta, ObjectStore, ObjectStoreExt};
use upload::Parts;
use url::Url;

use super::RemoteOptions;
use super::downloads::{Downloads, Origin};
use super::transport::Transport;
use crate::cache::Fingerprint;
use crate::report::{Context, Error, Kind, Report, Result};
use crate::store::{Entry, IfExists, Listing, Location, Object, ObjectReader, Store, Surroundings, stale};
use crate::work::{self, CANCEL_CHECK, Cancel};

pub fn open(cloud: Cloud, url: &str, options: &RemoteOptions, surroundings: &Surroundings) -> Result<Location> {
    let (address, path) = Address::parse(cloud, url)?;
    let address = Arc::new(address);
    let report = surroundings.report.clone();
    let client = Client::new(address.clone(), Transport::new(options, &report), options);
    let client = work::runtime().block_on(client).in_file(address.describe(&path))?;
    let parts = Parts { size: options.upload_part_size, at_once: options.upload_concurrency.into() };
    let bucket = Arc::new(Bucket { address, client, report, parts });
    let downloads = Downloads::new(bucket.clone(), options, surroundings);
    let store = BucketStore { bucket, downloads, concurrency: options.background_requests() };
    Ok(Location { store: Arc::new(store), path })
}

struct BucketStore {
    bucket: Arc<Bucket>,
    downloads: Arc<Downloads>,
    concurrency: usize,
}

struct Bucket {
    address: Arc<Address>,
    client: Client,
    report: Arc<Report>,
    parts: Parts,
}

#[derive(Clone, Copy, PartialEq)]
enum Depth {
    OneLevel,
    AllLevels,
}

impl BucketStore {
    fn run<T>(&self, path: &Path, work: impl Future<Output = Result<T>>) -> Result<T> {
        work::runtime().block_on(work).map_err(|error| error.in_file(self.describe(path)))
    }

    fn sweep(&self, directory: &Path, depth: Depth, cancel: &Cancel) -> Result<HashMap<PathBuf, Listing>> {
        let cancelled = async {
            loop {
                cancel.check()?;
                tokio::time::sleep(CANCEL_CHECK).await;
            }
        };
        self.run(directory, async {
            tokio::select! {
                biased;
                interrupted = cancelled => interrupted,
                listings = self.bucket.sweep(directory, depth, cancel) => listings,
            }
        })
    }
}

impl Store for BucketStore {
    fn is_local(&self) -> bool {
        false
    }

    fn concurrency(&self) -> usize {
        self.concurrency
    }

    fn describe(&self, path: &Path) -> String {
        self.bucket.describe(path)
    }

    fn stat(&self, path: &Path) -> Result<Option<Entry>> {
        self.run(path, self.bucket.stat(path))
    }

    fn list(&self, directory: &Path, cancel: &Cancel) -> Result<Listing> {
        Ok(self.sweep(directory, Depth::OneLevel, cancel)?.remove(directory).unwrap_or_default())
    }

    fn list_below(&self, directory: &Path, cancel: &Cancel) -> Result<Option<HashMap<PathBuf, Listing>>> {
        self.sweep(directory, Depth::AllLevels, cancel).map(Some)
    }

    fn open(&self, object: &Object) -> Result<Box<dyn ObjectReader>> {
        self.downloads.open(object)
    }

    fn for_delta(&self, directory: &Path) -> Result<(Arc<dyn ObjectStore>, Url)> {
        let mut url = Url::parse(&self.bucket.address.root).map_err(Error::invalid)?;
        let key = key_of(directory).in_file(self.describe(directory))?;
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(key.parts()).push("");
        }
        Ok((self.bucket.client.api(), url))
    }

    fn publish(&self, staged: &Path, path: &Path, if_exists: IfExists) -> Result<()> {
        self.run(path, upload::publish(&self.bucket, staged, path, if_exists))
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.run(path, async { self.bucket.remove(&key_of(path)?).await })
    }

    fn make_directory(&self, path: &Path) -> Result<()> {
        self.run(path, async {
            let key = &key_of(&path.join(PLACEHOLDER))?;
            self.bucket.client.call(|api| async move { api.put(key, Bytes::new().into()).await }).await.map(drop)
        })
    }

    fn flush(&self) {
        self.downloads.flush();
    }
}

impl Bucket {
    async fn stat(&self, path: &Path) -> Result<Option<Entry>> {
        let key = key_of(path)?;
        let below = self.page(prefix_of(&key), Depth::OneLevel, Some(1), None);
        if key.as_ref().is_empty() {
            return below.await.map(|_| Some(Entry::Directory));
        }
        // What looks like a file is spared the listing, and what does not is spared a round trip.
        let mut below = std::pin::pin!(futures::future::maybe_done(below));
        let head = match path.extension() {
            Some(_) => self.head(&key).await,
            None => tokio::join!(self.head(&key), &mut below).0,
        };
        let refusal = match head {
            Ok(Some(found)) if is_folder(&found) => return Ok(Some(Entry::Directory)),
            Ok(Some(found)) => return Ok(Some(Entry::File(self.object(found.meta)))),
            Ok(None) => None,
            // The reply to HEAD has no body. That to the listing tells more about a refusal.
            Err(error) if error.kind() == Kind::Denied => Some(error),
            Err(error) => return Err(error),
        };
        below.as_mut().await;
        let PaginatedListResult { result, page_token } = below.take_output().expect("it was awaited")?;
        if !result.objects.is_empty() || !result.common_prefixes.is_empty() || page_token.is_some() {
            return Ok(Some(Entry::Directory));
        }
        let Some(refusal) = refusal else { return Ok(None) };
        // Whoever may list only some prefixes is refused a HEAD of a missing key too.
        match self.page(key.to_string(), Depth::OneLevel, Some(1), None).await {
            Ok(page) if page.result.objects.iter().all(|object| object.location != key) => Ok(None),
            _ => Err(refusal),
        }
    }

    async fn head(&self, key: &Key) -> Result<Option<GetResult>> {
        let options = &GetOptions { head: true, ..GetOptions::default() };
        match self.client.call(|api| async move { api.get_opts(key, options.clone()).await }).await {
            Err(error) if error.kind() == Kind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    async fn page(
        &self,
        prefix: String,
        depth: Depth,
        max_keys: Option<usize>,
        page_token: Option<String>,
    ) -> Result<PaginatedListResult> {
        let delimiter = (depth == Depth::OneLevel).then_some("/".into());
        let options = &PaginatedListOptions { delimiter, max_keys, page_token, ..PaginatedListOptions::default() };
        let prefix = Some(prefix.as_str()).filter(|prefix| !prefix.is_empty());
        let page = self.client.call(|api| async move { api.list_paginated(prefix, options.clone()).await }).await;
        // A missing bucket must not pass for a directory that was removed.
        let mut page = page.map_err(|error| match error.kind() {
            Kind::NotFound => error.with_kind(Kind::Unavailable),
            _ => error,
        })?;
        page.page_token.take_if(|token| token.is_empty());
        if page.page_token.is_some() && page.page_token == options.page_token {
            return Err(Error::new(Kind::Unavailable, "the server sends the same page of a listing again and again"));
        }
        Ok(page)
    }

    async fn sweep(&self, directory: &Path, depth: Depth, cancel: &Cancel) -> Result<HashMap<PathBuf, Listing>> {
        self.report.counters.directories_listed.add(1);
        let prefix = prefix_of(&key_of(directory)?);
        let mut tree = Tree::new(directory);
        let mut token = None;
        loop {
            cancel.check()?;
            let PaginatedListResult { result, page_token } = self.page(prefix.clone(), depth, None, token).await?;
            for below in result.common_prefixes {
                tree.add_directory(Path::new(below.as_ref()));
            }
            result.objects.into_iter().for_each(|meta| tree.add_file(self.object(meta)));
            token = page_token;
            if token.is_none() {
                return Ok(tree.listings);
            }
        }
    }

    async fn remove(&self, key: &Key) -> Result<()> {
        match self.client.call(|api| async move { api.delete(key).await }).await {
            Err(error) if error.kind() == Kind::NotFound => Ok(()),
            removed => removed,
        }
    }

    fn object(&self, meta: ObjectMeta) -> Object {
        let etag = meta.e_tag.as_deref().map(unquoted).filter(|etag| !etag.is_empty());
        // A listing has milliseconds where a header has none.
        let seconds = meta.last_modified.timestamp();
        let stamp = etag.ok_or(seconds);
        Object {
            version: Fingerprint::of((self.client.identity, meta.location.as_ref(), meta.size, stamp)),
            path: meta.location.as_ref().into(),
            size: meta.size,
            modified: UNIX_EPOCH + Duration::from_secs(seconds.max(0) as u64),
            born: None,
            etag: etag.map(Into::into),
        }
    }
}

#[async_trait]
impl Origin for Bucket {
    async fn fetch(&self, object: &Object, range: Range<u64>) -> Result<Bytes> {
        let key = &key_of(&object.path)?;
        let if_match = object.etag.as_deref().map(|etag| format!("\"{etag}\""));
        let options = &GetOptions { if_match, range: Some(range.into()), ..GetOptions::default() };
        let get = self.client.call(|api| async move {
            let found = api.get_opts(key, options.clone()).await?;
            Ok((found.meta.clone(), found.bytes().await?))
        });
        let (meta, bytes) = get.await?;
        // Some servers ignore If-Match.
        let etags = object.etag.as_deref().zip(meta.e_tag.as_deref());
        let replaced = meta.size != object.size || etags.is_some_and(|(pinned, sent)| pinned != unquoted(sent));
        if replaced { Err(stale()) } else { Ok(bytes) }
    }

    fn describe(&self, path: &Path) -> String {
        self.address.describe(path)
    }
}

fn prefix_of(directory: &Key) -> String {
    if directory.as_ref().is_empty() { String::new() } else { format!("{directory}/") }
}

/// Azure quotes an ETag in a header and not in a listing.
fn unquoted(etag: &str) -> &str {
    etag.trim_start_matches("W/").trim_matches('"')
}

/// Azure Data Lake answers for a directory as for an empty file.
fn is_folder(found: &GetResult) -> bool {
    found.attributes.get(&Attribute::Metadata("hdi_isfolder".into())).is_some_and(|value| value.as_ref() == "true")
}
