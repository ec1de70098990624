//! A table at one moment: its files in order, and its columns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::SystemTime;

use super::{DataFile, Folder, Freshness};
use crate::report::Result;
use crate::schema::Column;
use crate::work::{self, Cancel};

pub struct Snapshot {
    pub files: Vec<Arc<DataFile>>,
    pub columns: Vec<Column>,
}

impl Snapshot {
    /// Reads each footer that is not yet known, unless `--schema` gives the columns.
    pub fn new(folder: &Folder, mut files: Vec<Arc<DataFile>>, cancel: &Cancel) -> Result<Self> {
        let catalog = &*folder.catalog;
        if catalog.shaping.is_declared() {
            return Ok(Self { files, columns: catalog.shaping.columns(&[])? });
        }
        let unread: Vec<_> = files.iter().filter(|file| !file.is_outlined()).collect();
        let kept = AtomicUsize::new(0);
        work::try_map(&unread, catalog.store().concurrency(), |file| {
            cancel.check()?;
            let opened = file.open(&catalog.decoder);
            opened
                .map(|(parquet, _)| catalog.decoder.keep_if_room(&parquet, &kept))
                .or_else(|error| catalog.tolerate(error))
        })?;
        let mut schemas = Vec::new();
        let mut seen = HashSet::new();
        let mut readable = Vec::with_capacity(files.len());
        for file in files {
            match file.outline(&catalog.decoder) {
                Ok(outline) => {
                    schemas.extend(seen.insert(Arc::as_ptr(&outline.schema)).then_some(outline.schema));
                    readable.push(file);
                }
                Err(error) => catalog.tolerate(error)?,
            }
        }
        files = readable;

        let logged =
            folder.delta_schema().filter(|_| files.is_empty()).map(|schema| schema.fields()).unwrap_or_default();
        let stored =
            schemas.iter().flat_map(|schema| with_repeats(schema.columns.iter().map(|column| column.name.as_str())));
        let mut names: Vec<_> = stored
            .chain(with_repeats(logged.iter().map(|field| field.name.as_str())))
            .chain(key_names(&files))
            .collect();
        let mut distinct = HashSet::new();
        names.retain(|name| distinct.insert(*name));
        let columns = if names.is_empty() { Vec::new() } else { catalog.shaping.columns(&names)? };
        Ok(Self { files, columns })
    }

    /// The table of one file.
    pub fn of_file(folder: &Folder, file: &Arc<DataFile>, cancel: &Cancel) -> Result<Self> {
        Self::new(folder, Vec::from_iter((!file.is_blank()).then(|| file.clone())), cancel)
    }

    pub fn of_folder(folder: &Arc<Folder>, cancel: &Cancel) -> Result<Self> {
        Self::new(folder, folder.walk(Freshness::Any, cancel)?.files, cancel)
    }

    pub fn modified(&self) -> Option<SystemTime> {
        self.files.iter().map(|file| file.object.modified).max()
    }
}

/// Each name with how many times it came before.
pub fn with_repeats<'a>(names: impl Iterator<Item = &'a str>) -> impl Iterator<Item = (&'a str, usize)> {
    let mut counts = HashMap::new();
    names.map(move |name| (name, *counts.entry(name).and_modify(|count| *count += 1).or_insert(0)))
}

/// Outermost first.
fn key_names(files: &[Arc<DataFile>]) -> Vec<(&str, usize)> {
    let mut keys: Vec<((&str, usize), usize)> = Vec::new();
    for same_folder in files.chunk_by(|a, b| Arc::ptr_eq(&a.keys, &b.keys)) {
        for (depth, name) in with_repeats(same_folder[0].keys.iter().map(|key| key.name.as_str())).enumerate() {
            match keys.iter_mut().find(|(known, _)| *known == name) {
                Some((_, deepest)) => *deepest = depth.max(*deepest),
                None => keys.push((name, depth)),
            }
        }
    }
    keys.sort_by_key(|(_, depth)| *depth);
    keys.into_iter().map(|(name, _)| name).collect()
}
