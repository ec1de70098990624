//! The record of a change to several files. It exists from before the first until after the last.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::liveness::Process;
use crate::report::{Context, Error, Result};
use crate::store::{Object, Store};

/// A file whose name starts like this belongs to a write that is running or was interrupted.
pub const MANIFEST_PREFIX: &str = "_parquetfs_write_";
const MAX_BYTES: u64 = 1 << 30;

pub fn is_manifest(object: &Object) -> bool {
    object.path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(MANIFEST_PREFIX.as_bytes()))
}

/// Paths are relative to the manifest's directory. Files are added, then replaced, then removed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub id: String,
    pub process: Option<Process>,
    /// Counts the times that the writer has shown that it lives.
    pub heartbeat: u64,
    pub add: Vec<PathBuf>,
    pub replace: Vec<PathBuf>,
    pub remove: Vec<Removal>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Removal {
    pub path: PathBuf,
    /// Keeps a repair from removing a newer file of the same name.
    pub size: u64,
    pub modified: u64,
}

impl Removal {
    pub fn of(object: &Object, root: &Path) -> Self {
        let modified = object.modified.duration_since(std::time::UNIX_EPOCH).map_or(0, |age| age.as_secs());
        Self { path: object.path.strip_prefix(root).unwrap_or(&object.path).to_owned(), size: object.size, modified }
    }

    pub fn is(&self, object: &Object) -> bool {
        let found = Self::of(object, Path::new(""));
        (found.size, found.modified) == (self.size, self.modified)
    }
}

impl Manifest {
    pub fn file_name(&self) -> String {
        format!("{MANIFEST_PREFIX}{}.json", self.id)
    }

    pub fn read(store: &dyn Store, object: &Object) -> Result<Self> {
        let size = object.size.min(MAX_BYTES);
        let bytes = store.open(object)?.read(0..size, size)?;
        let stays_inside = |path: &PathBuf| path.components().all(|part| matches!(part, Component::Normal(_)));
        let sound = serde_json::from_slice(&bytes).ok().filter(|manifest: &Self| {
            let removed = manifest.remove.iter().map(|removal| &removal.path);
            manifest.add.iter().chain(&manifest.replace).chain(removed).all(stays_inside)
        });
        let damaged =
            || Error::corrupt("this record of a write is damaged; check the files that it lists, then remove it");
        sound.ok_or_else(damaged).in_file(store.describe(&object.path))
    }
}
