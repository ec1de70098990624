//! A web server as a [`Store`]. It can be asked about one file at a time, and for nothing else.

mod site;

use std::path::Path;
use std::sync::Arc;

use site::Site;
use url::Url;

use super::RemoteOptions;
use super::downloads::{Downloads, Origin};
use crate::report::{Context, Error, Kind, Result};
use crate::store::{Entry, IfExists, Listing, Location, Object, ObjectReader, Store, Surroundings};
use crate::work::{self, Cancel};

pub fn open(url: &str, options: &RemoteOptions, surroundings: &Surroundings) -> Result<Location> {
    let site = Arc::new(Site::new(url, options, surroundings)?);
    let path = site.path.clone();
    let downloads = Downloads::new(site.clone(), options, surroundings);
    Ok(Location { store: Arc::new(WebStore { site, downloads, concurrency: options.background_requests() }), path })
}

struct WebStore {
    site: Arc<Site>,
    downloads: Arc<Downloads>,
    concurrency: usize,
}

impl Store for WebStore {
    fn is_local(&self) -> bool {
        false
    }

    fn concurrency(&self) -> usize {
        self.concurrency
    }

    fn describe(&self, path: &Path) -> String {
        self.site.describe(path)
    }

    fn stat(&self, path: &Path) -> Result<Option<Entry>> {
        if path != self.site.path && self.site.path.starts_with(path) {
            return Ok(Some(Entry::Directory));
        }
        match work::runtime().block_on(self.site.stat(path)) {
            Err(error) if error.kind() == Kind::NotFound => Ok(None),
            found => Ok(Some(Entry::File(found.in_file(self.describe(path))?))),
        }
    }

    fn list(&self, directory: &Path, _: &Cancel) -> Result<Listing> {
        Err(cannot_list().in_file(self.describe(directory)))
    }

    fn open(&self, object: &Object) -> Result<Box<dyn ObjectReader>> {
        self.downloads.open(object)
    }

    fn for_delta(&self, directory: &Path) -> Result<(Arc<dyn object_store::ObjectStore>, Url)> {
        Err(cannot_list().in_file(self.describe(directory)))
    }

    fn publish(&self, _: &Path, path: &Path, _: IfExists) -> Result<()> {
        Err(read_only().in_file(self.describe(path)))
    }

    fn remove(&self, path: &Path) -> Result<()> {
        Err(read_only().in_file(self.describe(path)))
    }

    fn make_directory(&self, path: &Path) -> Result<()> {
        Err(read_only().in_file(self.describe(path)))
    }

    fn flush(&self) {
        self.downloads.flush();
    }
}

fn cannot_list() -> Error {
    Error::unsupported("a web server cannot be listed; name one file, or a dataset's _metadata file")
}

fn read_only() -> Error {
    Error::new(Kind::ReadOnly, "files on a web server cannot be written")
}
