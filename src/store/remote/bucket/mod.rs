//! A bucket of S3, GCS or Azure as a [`Store`], rooted at the bucket.

mod address;
mod client;
mod credentials;
mod listing;
mod objects;
mod service;
mod settings;
mod upload;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use address::Cloud;
use address::{Address, key_of};
use bytes::Bytes;
use client::Client;
use listing::PLACEHOLDER;
use object_store::{ObjectStore, ObjectStoreExt};
use objects::{Bucket, Depth};
use upload::Parts;
use url::Url;

use super::RemoteOptions;
use super::downloads::{Downloads, Origin};
use super::transport::Transport;
use crate::report::{Context, Error, Result};
use crate::store::{Entry, IfExists, Listing, Location, Object, ObjectReader, Store, Surroundings};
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
