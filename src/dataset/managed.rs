//! A tree of directories made from a list of files, for a Delta log or a `_metadata` file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::delta::DeltaLog;
use super::{Catalog, DataFile, Directory, Member};
use crate::cache::Fingerprint;
use crate::report::{Error, Kind, Result};
use crate::store::{Entry, Object};

pub struct Managed {
    pub identity: Fingerprint,
    pub directories: HashMap<PathBuf, Arc<Directory>>,
    pub delta: Option<DeltaLog>,
}

impl Managed {
    pub fn files(&self) -> impl Iterator<Item = &Arc<DataFile>> {
        self.directories.values().flat_map(|directory| directory.data_files())
    }
}

impl Catalog {
    /// The directory `top`, holding those of `files` that are below it. A file that `previous` has too keeps its footer.
    pub(super) fn manage(
        &self,
        top: &Path,
        files: Vec<DataFile>,
        delta: Option<DeltaLog>,
        previous: Option<&Managed>,
    ) -> Directory {
        let known: HashMap<_, _> =
            previous.iter().flat_map(|previous| previous.files()).map(|file| (file.identity, file)).collect();
        let mut directories = HashMap::from([(top.to_owned(), Directory::default())]);
        let mut identities = Vec::new();
        for file in files {
            let mut parent = file.object.path.parent().unwrap_or(top).to_owned();
            let mut is_new = !directories.contains_key(&parent);
            identities.push(file.identity);
            let file = known.get(&file.identity).map_or_else(|| Arc::new(file), |known| Arc::clone(known));
            directories.entry(parent.clone()).or_default().members.push(Member::Data(file));
            while let Some(name) = parent.file_name().filter(|_| is_new).map(ToOwned::to_owned) {
                parent.pop();
                is_new = !directories.contains_key(&parent);
                directories.entry(parent.clone()).or_default().directories.push(name);
            }
        }
        identities.sort_unstable();
        directories.values_mut().for_each(Directory::sort);
        let own = directories[top].clone();
        let identity = Fingerprint::of((identities, delta.as_ref().map(|log| log.schema.identity)));
        let directories = directories.into_iter().map(|(path, directory)| (path, Arc::new(directory))).collect();
        Directory { managed: Some(Arc::new(Managed { identity, directories, delta })), ..own }
    }

    /// A file that `named_by` says is there. If it is not, its tables fail rather than lose its rows.
    pub(super) fn named_file(
        &self,
        path: &Path,
        named_by: &str,
        file: impl FnOnce(Object) -> DataFile,
    ) -> Result<DataFile> {
        let cause = match self.store().stat(path)? {
            Some(Entry::File(object)) if object.size > 0 => return Ok(file(object)),
            Some(Entry::File(_)) => format!("{named_by} names this file, and it is empty"),
            _ => format!("{named_by} names this file, and it does not exist"),
        };
        let (modified, version) = (std::time::UNIX_EPOCH, Fingerprint::of(path));
        let missing = Object { path: path.to_owned(), size: 0, modified, born: None, etag: None, version };
        Ok(file(missing).broken(Error::new(Kind::Corrupt, cause).in_file(self.store().describe(path))))
    }
}

/// A path from a log or a summary file, which must not lead out of the table.
pub(super) fn path_inside(table: &Path, relative: &str) -> Result<PathBuf> {
    use std::path::Component::{CurDir, Normal};
    let parts = Path::new(relative).components().filter(|part| *part != CurDir);
    if relative.is_empty() || relative.contains("://") || !parts.clone().all(|part| matches!(part, Normal(_))) {
        let shown = relative.split('?').next().unwrap_or_default();
        return Err(Error::unsupported(format_args!(
            "it names a file outside the table, as a shallow clone does: {shown:?}"
        )));
    }
    Ok(table.components().chain(parts).collect())
}
