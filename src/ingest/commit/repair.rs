//! Undoes or finishes the writes that were interrupted in a directory.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Staging;
use super::liveness::is_abandoned;
use super::manifest::{Manifest, is_manifest};
use super::summary::Summaries;
use crate::decode::read_metadata;
use crate::report::{Kind, Result};
use crate::store::{Entry, Location, Object};
use crate::work::{self, Cancel};

/// In each file's footer, so that undoing a write never takes another's file of the same name.
pub const WRITE_ID_KEY: &str = "parquetfs.write_id";

#[derive(Default)]
pub struct Repairs {
    pub notes: Vec<String>,
    /// The files of writes that are still at work, which may yet be undone.
    pub in_flight: HashSet<PathBuf>,
}

pub fn repair(root: &Location, staging: &Staging, cancel: &Cancel) -> Result<Repairs> {
    let mut repairs = Repairs::default();
    let files = match root.store.list(&root.path, cancel) {
        Err(error) if error.kind() == Kind::NotFound => return Ok(repairs),
        listing => listing?.files,
    };
    for object in files.iter().filter(|object| is_manifest(object)) {
        let Some((object, manifest)) = read_latest(root, object.clone())? else { continue };
        if is_abandoned(&*root.store, &object, &manifest, cancel)? {
            let outcome = if settle(root, &manifest, staging)? { "finished" } else { "undid" };
            repairs.notes.push(format!("{outcome} an interrupted write in {}", root.describe()));
        } else {
            repairs.in_flight.extend(manifest.add.iter().map(|path| root.path.join(path)));
        }
    }
    Ok(repairs)
}

/// A heartbeat may replace the manifest between listing and reading it.
fn read_latest(root: &Location, mut object: Object) -> Result<Option<(Object, Manifest)>> {
    for _ in 0..3 {
        match Manifest::read(&*root.store, &object) {
            Err(error) if matches!(error.kind(), Kind::Stale | Kind::NotFound) => {}
            manifest => return Ok(Some((object, manifest?))),
        }
        let Some(Entry::File(latest)) = root.store.stat(&object.path)? else { break };
        object = latest;
    }
    Ok(None)
}

/// Finishes a write that may have begun to destroy old data, and undoes any other, which nobody was
/// told had succeeded. Says whether it finished. Safe to interrupt and to run twice at once.
pub(super) fn settle(root: &Location, manifest: &Manifest, staging: &Staging) -> Result<bool> {
    let (store, width) = (&root.store, root.store.concurrency());
    let written = |paths: &[PathBuf]| work::try_map(paths, width, |path| is_written_by(root, path, &manifest.id));
    let (added, replaced) = (written(&manifest.add)?, written(&manifest.replace)?);
    let complete = added.iter().chain(&replaced).all(|written| *written);
    let old = work::try_map(&manifest.remove, width, |removal| match store.stat(&root.path.join(&removal.path))? {
        Some(Entry::File(object)) if removal.is(&object) => Ok(Some(object.path)),
        _ => Ok(None),
    })?;
    let destroyed = replaced.contains(&true) || old.contains(&None);
    let doomed: Vec<PathBuf> = match (destroyed, complete) {
        (true, true) => old.into_iter().flatten().collect(),
        // Neither the old rows nor the new are all there, so none may go.
        (true, false) => Vec::new(),
        (false, _) => {
            manifest.add.iter().zip(added).filter(|(_, ours)| *ours).map(|(path, _)| root.path.join(path)).collect()
        }
    };
    work::try_map(&doomed, width, |path| store.remove(path))?;
    if store.is_local() && !destroyed {
        remove_empty_directories(&root.path, &manifest.add);
    }
    Summaries::Kept.refresh(root, staging)?;
    store.remove(&root.path.join(manifest.file_name()))?;
    Ok(destroyed)
}

fn is_written_by(root: &Location, path: &Path, id: &str) -> Result<bool> {
    let Some(Entry::File(object)) = root.store.stat(&root.path.join(path))? else { return Ok(false) };
    match read_metadata(&*root.store, &object, None) {
        Ok(footer) => Ok(footer
            .file_metadata()
            .key_value_metadata()
            .into_iter()
            .flatten()
            .any(|note| note.key == WRITE_ID_KEY && note.value.as_deref() == Some(id))),
        Err(error) if matches!(error.kind(), Kind::Corrupt | Kind::Unsupported | Kind::Stale | Kind::NotFound) => {
            Ok(false)
        }
        Err(error) => Err(error),
    }
}

fn remove_empty_directories(root: &Path, files: &[PathBuf]) {
    for file in files {
        for directory in file.ancestors().skip(1).filter(|directory| !directory.as_os_str().is_empty()) {
            _ = std::fs::remove_dir(root.join(directory));
        }
    }
}
