//! List, read a range of one version, publish. Local and remote behind one interface.
//!
//! Every call blocks. A path is absolute for local disk, and a key without a leading
//! slash for a bucket.

mod local;
mod remote;

use std::collections::HashMap;
use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
pub use local::{LocalStore, is_open_for_writing};
pub use remote::{Environment, RemoteOptions};
use url::Url;

use crate::cache::{Budget, DiskCache, Fingerprint};
use crate::report::{Context, Error, Kind, Report, Result};
use crate::work::Cancel;

/// One version of one file.
#[derive(Clone, Debug)]
pub struct Object {
    pub path: PathBuf,
    pub size: u64,
    pub modified: SystemTime,
    /// When the file was created, where the store knows.
    pub born: Option<SystemTime>,
    /// What a remote read is pinned to.
    pub etag: Option<Box<str>>,
    /// Differs between any two files, and between two versions of one.
    pub version: Fingerprint,
}

#[derive(Clone, Debug)]
pub enum Entry {
    Directory,
    File(Object),
}

/// One directory, in no order. In a bucket, a name may be both a directory and a file.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub directories: Vec<OsString>,
    pub files: Vec<Object>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    /// Fail with [`Kind::Exists`], also when another writer got there a moment earlier.
    Fail,
    Replace,
}

pub trait Store: Send + Sync {
    fn is_local(&self) -> bool;

    /// How many blocking calls are worth making at once.
    fn concurrency(&self) -> usize;

    /// The path as a user would write it, with no secret in it.
    fn describe(&self, path: &Path) -> String;

    /// `None` where nothing exists. A file wins over a directory of the same name.
    fn stat(&self, path: &Path) -> Result<Option<Entry>>;

    /// A directory that does not exist is [`Kind::NotFound`] on disk, and empty in a bucket.
    fn list(&self, directory: &Path, cancel: &Cancel) -> Result<Listing>;

    /// The listings of `directory` and all below it, where one sweep is cheaper than listing each.
    fn list_below(&self, _directory: &Path, _cancel: &Cancel) -> Result<Option<HashMap<PathBuf, Listing>>> {
        Ok(None)
    }

    /// Costs no request, so a reader is opened for each job.
    fn open(&self, object: &Object) -> Result<Box<dyn ObjectReader>>;

    /// The same store for `delta_kernel`, and the URL of `directory` in it.
    fn for_delta(&self, directory: &Path) -> Result<(Arc<dyn object_store::ObjectStore>, Url)>;

    /// Durably makes the finished local file `staged` appear at `path`, whole or not at all.
    /// Creates missing parents. `staged` may be gone afterwards.
    fn publish(&self, staged: &Path, path: &Path, if_exists: IfExists) -> Result<()>;

    /// A file that is already gone is no error.
    fn remove(&self, path: &Path) -> Result<()>;

    /// Makes an empty directory that listings show.
    fn make_directory(&self, path: &Path) -> Result<()>;

    /// Waits until all that was read so far is in the disk cache. Call it before the process exits.
    fn flush(&self) {}
}

/// Reads one version of one file. Once that version is gone, reads are [`Kind::Stale`].
pub trait ObjectReader: Send {
    /// Exactly the bytes of `range`. The caller may well read on, but not past `wanted_until`.
    fn read(&mut self, range: Range<u64>, wanted_until: u64) -> Result<Bytes>;

    /// Starts fetching ranges that will be read soon, and returns at once.
    fn prefetch(&mut self, _ranges: &[Range<u64>]) {}

    /// How many bytes of `ranges` a read would have to download.
    fn uncached(&mut self, _ranges: &[Range<u64>]) -> u64 {
        0
    }
}

/// A SOURCE or DEST as the user gave it, resolved to a store and a path in it.
#[derive(Clone)]
pub struct Location {
    pub store: Arc<dyn Store>,
    /// May hold glob characters.
    pub path: PathBuf,
}

/// What a store needs from the mount or command around it.
#[derive(Clone)]
pub struct Surroundings {
    pub report: Arc<Report>,
    pub budget: Budget,
    pub disk: Option<Arc<DiskCache>>,
    /// Local directories that listings leave out: the mount point and the cache.
    pub excluded: Vec<PathBuf>,
}

impl Location {
    pub fn open(given: &Path, options: &RemoteOptions, surroundings: &Surroundings) -> Result<Self> {
        let local = |path: PathBuf| Self { store: Arc::new(LocalStore::new(surroundings)), path };
        match given.to_str().and_then(|text| Some((text, url_scheme(text)?))) {
            None => Ok(local(local::resolve(given).in_file(given.display())?)),
            Some((text, scheme)) if scheme.eq_ignore_ascii_case("file") => {
                let path = Url::parse(text).ok().and_then(|url| url.to_file_path().ok());
                let path = path.ok_or_else(|| Error::invalid("not a path on this machine").in_file(text))?;
                Ok(local(local::resolve(&path).in_file(text)?))
            }
            Some((text, _)) => remote::open(text, options, surroundings),
        }
    }

    pub fn describe(&self) -> String {
        self.store.describe(&self.path)
    }
}

pub fn url_scheme(text: &str) -> Option<&str> {
    let (scheme, _) = text.split_once("://")?;
    (!scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric())).then_some(scheme)
}

fn stale() -> Error {
    Error::new(Kind::Stale, "the file was changed or removed after it was listed")
}
