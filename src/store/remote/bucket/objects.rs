//! The requests that find, list, read and remove a bucket's objects.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;
use object_store::list::{PaginatedListOptions, PaginatedListResult};
use object_store::path::Path as Key;
use object_store::{Attribute, GetOptions, GetResult, ObjectMeta, ObjectStoreExt};

use super::address::{Address, key_of};
use super::client::Client;
use super::listing::Tree;
use super::upload::Parts;
use crate::cache::Fingerprint;
use crate::report::{Error, Kind, Report, Result};
use crate::store::remote::downloads::Origin;
use crate::store::{Entry, Listing, Object, stale};
use crate::work::Cancel;

pub struct Bucket {
    pub address: Arc<Address>,
    pub client: Client,
    pub report: Arc<Report>,
    pub parts: Parts,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    OneLevel,
    AllLevels,
}

impl Bucket {
    pub async fn stat(&self, path: &Path) -> Result<Option<Entry>> {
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
            Ok(Some(found)) => return Ok(Some(self.entry(found))),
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
            // The listing may have found the bucket's region meanwhile.
            Ok(_) => Ok(self.head(&key).await?.map(|found| self.entry(found))),
            Err(_) => Err(refusal),
        }
    }

    pub async fn head(&self, key: &Key) -> Result<Option<GetResult>> {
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

    pub async fn sweep(&self, directory: &Path, depth: Depth, cancel: &Cancel) -> Result<HashMap<PathBuf, Listing>> {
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

    pub async fn remove(&self, key: &Key) -> Result<()> {
        match self.client.call(|api| async move { api.delete(key).await }).await {
            Err(error) if error.kind() == Kind::NotFound => Ok(()),
            removed => removed,
        }
    }

    fn entry(&self, found: GetResult) -> Entry {
        // Azure Data Lake answers for a directory as for an empty file.
        match found.attributes.get(&Attribute::Metadata("hdi_isfolder".into())) {
            Some(is_folder) if is_folder.as_ref() == "true" => Entry::Directory,
            _ => Entry::File(self.object(found.meta)),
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
