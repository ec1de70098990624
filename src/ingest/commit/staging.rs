//! A hidden directory for unfinished files. Locked while its write lives, and swept by a later one.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::report::{Context, Result};
use crate::store::Location;

const PREFIX: &str = ".parquetfs-staging-";

pub struct Staging {
    /// Tells this write from every other.
    pub id: String,
    directory: tempfile::TempDir,
    _lock: File,
    files: AtomicU64,
}

impl Staging {
    /// On local disk it lies on the destination's file system, so that publishing is a rename.
    pub fn new(destination: &Location) -> Result<Self> {
        let nearest = destination.path.ancestors().find(|ancestor| ancestor.is_dir());
        let parent = nearest.filter(|_| destination.store.is_local()).map_or_else(std::env::temp_dir, Path::to_owned);
        sweep(&parent);
        // A write that died before it made its destination was staged beside it.
        if let Some(above) = parent.parent().filter(|_| parent == destination.path) {
            sweep(above);
        }
        let directory = tempfile::Builder::new().prefix(PREFIX).tempdir_in(&parent).in_file(destination.describe())?;
        let lock = File::open(directory.path())?;
        // Where locks do not work, nothing is swept either.
        _ = lock.lock();
        Ok(Self { id: uuid::Uuid::new_v4().simple().to_string(), directory, _lock: lock, files: AtomicU64::new(0) })
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// The name has a dot first and no extension, so no reader's pattern matches it.
    pub fn create(&self) -> Result<(PathBuf, File)> {
        let path = self.directory().join(format!(".{}", self.files.fetch_add(1, Relaxed)));
        let file = File::options().read(true).write(true).create_new(true).open(&path).in_file(path.display())?;
        Ok((path, file))
    }

    pub fn create_with(&self, contents: &[u8]) -> Result<(PathBuf, File)> {
        let (path, mut file) = self.create()?;
        file.write_all(contents).in_file(path.display())?;
        Ok((path, file))
    }

    /// Frees the space of files that will not be published, or that were published as copies.
    pub fn clear(&self) -> Result<()> {
        fs::read_dir(self.directory())?.try_for_each(|entry| Ok(fs::remove_file(entry?.path())?))
    }
}

fn sweep(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_staging = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_dir());
        // An empty one may be so new that it is not locked yet.
        if is_staging
            && fs::read_dir(entry.path()).is_ok_and(|mut files| files.next().is_some())
            && File::open(entry.path()).is_ok_and(|lock| lock.try_lock().is_ok())
        {
            _ = fs::remove_dir_all(entry.path());
        }
    }
}
