//! What is at the destination already, as a reader sees it.

use std::path::Path;
use std::sync::Arc;

use crate::cache::Budget;
use crate::dataset::{
    Catalog, DataFile, DatasetOptions, Description, Folder, Freshness, Key, OnError, Snapshot, partition_key,
    table_format_above,
};
use crate::report::{Error, Kind, Result};
use crate::schema::{ColumnDescription, Field};
use crate::store::{Entry, Location, Object, Surroundings};
use crate::text::{Dialect, TextOptions};
use crate::work::Cancel;

/// A file that such a table's log does not name would be ignored, and later deleted.
pub fn refuse_managed_table(directory: &Location) -> Result<()> {
    match table_format_above(&*directory.store, &directory.path)? {
        Some((format, table)) => Err(managed(format_args!("{format:?}"), directory.store.describe(&table))),
        None => Ok(()),
    }
}

fn managed(format: impl std::fmt::Display, table: String) -> Error {
    Error::new(Kind::NotPermitted, format_args!("is a {format} table, which only its own tools can add to"))
        .in_file(table)
}

pub struct Existing {
    folder: Option<Arc<Folder>>,
    pub files: Vec<Arc<DataFile>>,
}

impl Existing {
    /// Lists everything below `root`, and reads no footer.
    pub fn list(root: &Location, on_error: OnError, budget: Budget, cancel: &Cancel) -> Result<Self> {
        if !matches!(root.store.stat(&root.path)?, Some(Entry::Directory)) {
            return Ok(Self { folder: None, files: Vec::new() });
        }
        let surroundings = Surroundings { report: Arc::default(), budget, disk: None, excluded: Vec::new() };
        let catalog = Catalog::open(root, &DatasetOptions { on_error, ..DatasetOptions::default() }, &surroundings)?;
        let folder = Folder::root(&catalog);
        let walk = folder.walk(Freshness::Any, cancel)?;
        if let Some((delta, _)) = walk.folders.iter().find(|(_, directory)| directory.is_managed()) {
            return Err(managed("Delta", root.store.describe(&delta.path)));
        }
        Ok(Self { folder: Some(folder), files: walk.files })
    }

    /// The keys that every file has, outermost first.
    pub fn partition_keys(&self) -> Result<Vec<String>> {
        let names = |file: &Arc<DataFile>| Vec::from_iter(file.keys.iter().map(|key| key.name.clone()));
        let keys = self.files.first().map(names).unwrap_or_default();
        match self.files.iter().map(names).find(|other| *other != keys) {
            Some(other) => Err(Error::invalid(format_args!(
                "is not one table: its files have the partition keys {keys:?} and {other:?}"
            ))),
            None => Ok(keys),
        }
    }

    /// The columns that the files store, each in a type that holds the values of all of them.
    pub fn stored_fields(&self, cancel: &Cancel) -> Result<Option<Vec<Field>>> {
        let Some(folder) = &self.folder else { return Ok(None) };
        let columns = describe(folder, &Snapshot::new(folder, self.files.clone(), cancel)?, cancel)?;
        let stored = columns.into_iter().filter(|column| !column.parquet.is_empty());
        let fields = Vec::from_iter(stored.map(|column| Field { name: column.name, ty: column.ty }));
        Ok(Some(fields).filter(|fields| !fields.is_empty()))
    }
}

pub fn describe(folder: &Folder, snapshot: &Snapshot, cancel: &Cancel) -> Result<Vec<ColumnDescription>> {
    let spelling = Dialect::new(TextOptions::default())?.spelling();
    Ok(Description::new(folder, String::new(), snapshot, &spelling, cancel)?.columns)
}

pub fn data_files(root: &Location) -> Result<Vec<Object>> {
    let existing = Existing::list(root, OnError::Fail, Budget { total: Budget::SMALLEST }, &Cancel::default())?;
    Ok(existing.files.iter().map(|file| file.object.clone()).collect())
}

/// Equal for two spellings of one partition, such as `k=a b` and `k=a%20b`.
pub fn partition_of(directory: &str) -> Vec<Key> {
    Path::new(directory).iter().filter_map(partition_key).collect()
}
