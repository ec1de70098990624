//! Remote stores: servers that other tests may use too, and the tests of `store` against them.

pub mod s3;
pub mod server;
pub mod web;

mod credentials;
mod failures;
mod mounted;
mod reading;
mod refreshing;
mod suite;
mod web_files;

use std::path::Path;
use std::sync::Arc;

use parquetfs::cache::{Budget, DiskCache};
use parquetfs::report::{Error, Report, Result};
use parquetfs::store::{Entry, Environment, Location, Object, RemoteOptions, Store, Surroundings};

/// A store opened in this process.
struct Opened {
    store: Arc<dyn Store>,
    location: Location,
    report: Arc<Report>,
}

impl Opened {
    #[track_caller]
    fn new(url: &str, options: &RemoteOptions) -> Self {
        Self::within(url, options, surroundings(None)).unwrap()
    }

    fn within(url: &str, options: &RemoteOptions, surroundings: Surroundings) -> Result<Self> {
        let location = Location::open(Path::new(url), options, &surroundings)?;
        Ok(Self { store: location.store.clone(), location, report: surroundings.report })
    }

    #[track_caller]
    fn file(&self, path: impl AsRef<Path>) -> Object {
        match self.store.stat(path.as_ref()).unwrap() {
            Some(Entry::File(object)) => object,
            other => panic!("{} is {other:?}", path.as_ref().display()),
        }
    }

    fn read_all(&self, object: &Object) -> Result<Vec<u8>> {
        Ok(self.store.open(object)?.read(0..object.size, object.size)?.into())
    }
}

/// What a mount would fail with.
#[track_caller]
fn error_of(url: &str, options: &RemoteOptions) -> Error {
    let opened = Opened::within(url, options, surroundings(None));
    opened.and_then(|opened| opened.store.stat(&opened.location.path)).unwrap_err()
}

fn surroundings(cache: Option<&Path>) -> Surroundings {
    let disk = cache.map(|directory| DiskCache::open(directory, 1 << 30).unwrap());
    Surroundings { report: Arc::default(), budget: Budget { total: 512 << 20 }, disk, excluded: Vec::new() }
}

/// Options that see these variables and nothing of the machine's.
pub fn isolated(variables: &[(&str, &str)]) -> RemoteOptions {
    let variables = variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
    RemoteOptions { environment: Environment::Isolated(variables.collect()), ..RemoteOptions::default() }
}

/// Bytes in which a slice from the wrong offset or the wrong seed shows.
fn noise(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(len + 8);
    for position in 0..len.div_ceil(8) as u64 {
        bytes.extend_from_slice(&(position + 1 + (seed << 40)).wrapping_mul(0x9E37_79B9_7F4A_7C15).to_be_bytes());
    }
    bytes.truncate(len);
    bytes
}
