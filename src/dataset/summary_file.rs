//! Datasets whose `_metadata` file names their files. Each file's own footer still decides its rows.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::managed::path_inside;
use super::{Catalog, DataFile, Directory};
use crate::decode::Decoder;
use crate::report::{Context, Error, Kind, Result};
use crate::store::{Entry, Object};
use crate::work::{self, Cancel};

/// The files that a `_metadata` file names, with the rows that it claims for each.
pub fn rows_by_file(decoder: &Decoder, summary: &Object) -> Result<BTreeMap<PathBuf, i64>> {
    let directory = summary.path.parent().unwrap_or(Path::new(""));
    let mut rows = BTreeMap::new();
    for group in decoder.metadata(summary)?.row_groups() {
        let named = group.columns().first().and_then(|chunk| chunk.file_path());
        let path = named
            .ok_or_else(|| Error::corrupt("it has a row group that names no file"))
            .and_then(|named| path_inside(directory, named));
        *rows.entry(path.in_file(decoder.store.describe(&summary.path))?).or_default() += group.num_rows();
    }
    Ok(rows)
}

impl Catalog {
    pub(super) fn read_summary_file(&self, previous: Option<&Directory>, cancel: &Cancel) -> Result<Directory> {
        let path = self.root.join("_metadata");
        let Some(Entry::File(summary)) = self.store().stat(&path)? else {
            return Err(Error::new(Kind::NotFound, "there is no such file, and the layout needs it")
                .in_file(self.store().describe(&path)));
        };
        let unchanged = previous.filter(|previous| {
            previous.hidden_file("_metadata").is_some_and(|before| before.version == summary.version)
        });
        if let Some(previous) = unchanged.filter(|_| !self.store().is_local()) {
            return Ok(previous.clone());
        }
        let paths: Vec<_> =
            rows_by_file(&self.decoder, &summary)?.into_keys().filter(|path| self.selects(path)).collect();
        let files = work::try_map(&paths, self.store().concurrency(), |path| {
            cancel.check()?;
            self.named_file(path, "_metadata", |object| {
                DataFile::new(object, self.keys_of(path.parent().unwrap_or(path)), None)
            })
        })?;
        let mut directory =
            self.manage(&self.root, files, None, previous.and_then(|previous| previous.managed.as_deref()));
        directory.hidden.push(summary);
        if let Ok(Some(Entry::File(common))) = self.store().stat(&self.root.join("_common_metadata")) {
            directory.hidden.push(common);
        }
        Ok(directory)
    }
}
