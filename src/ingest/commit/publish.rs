//! Applies one change to a directory: new files first, and only then the removal of old ones.

use std::path::PathBuf;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::liveness::{HEARTBEAT, LEASE, Process};
use super::manifest::{Manifest, Removal};
use super::repair::settle;
use super::{Staging, Summaries};
use crate::report::{Error, Kind, Result};
use crate::store::{IfExists, Location, Object};
use crate::work::{self, Cancel};

pub struct Addition {
    pub staged: PathBuf,
    /// Relative to the directory.
    pub path: PathBuf,
    pub if_exists: IfExists,
}

pub struct Change {
    pub add: Vec<Addition>,
    pub remove: Vec<Object>,
    pub summaries: Summaries,
}

/// `on_file` is called for each file that has appeared. On failure the change is undone where it can be.
pub fn publish(
    root: &Location,
    change: &Change,
    staging: &Staging,
    cancel: &Cancel,
    on_file: &(dyn Fn() + Sync),
) -> Result<()> {
    let store = &root.store;
    let add = |file: &Addition| {
        cancel.check()?;
        store.publish(&file.staged, &root.path.join(&file.path), file.if_exists).inspect(|()| on_file())
    };
    if change.add.len() <= 1 && change.remove.is_empty() && change.summaries == Summaries::None {
        return change.add.iter().try_for_each(add);
    }
    let (new, replacing): (Vec<_>, Vec<_>) = change.add.iter().partition(|file| file.if_exists == IfExists::Fail);
    let paths = |files: &[&Addition]| files.iter().map(|file| file.path.clone()).collect();
    let manifest = Manifest {
        id: staging.id.clone(),
        process: Process::current(),
        heartbeat: 0,
        add: paths(&new),
        replace: paths(&replacing),
        remove: change.remove.iter().map(|object| Removal::of(object, &root.path)).collect(),
    };
    let claim = Claim::stake(root, &manifest, staging)?;
    let applied = claim.while_held(|| {
        // The first file goes alone, so that of two writers with the same names one wins them all.
        let (first, others) = new.split_at(new.len().min(1));
        for files in [first, others, &replacing] {
            work::try_map(files, store.concurrency(), |file| claim.check().and_then(|()| add(file)))?;
        }
        work::try_map(&change.remove, store.concurrency(), |old| claim.check().and_then(|()| store.remove(&old.path)))?;
        change.summaries.refresh(root, staging)?;
        claim.check()
    });
    applied.and_then(|()| store.remove(&claim.path)).map_err(|error| match settle(root, &manifest, staging) {
        Ok(false) => error,
        Ok(true) => error
            .and("old files were already gone, so the new ones stay; run the write again")
            .with_kind(Kind::Unavailable),
        Err(_) => error.and("the write could not be undone; running it again repairs that"),
    })
}

/// A published manifest, and the proof that its writer lives.
struct Claim<'a> {
    root: &'a Location,
    manifest: &'a Manifest,
    staging: &'a Staging,
    path: PathBuf,
    /// By the wall clock, which also runs while the machine sleeps.
    renewed: Mutex<SystemTime>,
    _lock: std::fs::File,
}

impl<'a> Claim<'a> {
    fn stake(root: &'a Location, manifest: &'a Manifest, staging: &'a Staging) -> Result<Self> {
        let (path, renewed) = (root.path.join(manifest.file_name()), SystemTime::now());
        let lock = write(root, manifest, staging, IfExists::Fail)?;
        Ok(Self { root, manifest, staging, path, renewed: Mutex::new(renewed), _lock: lock })
    }

    fn check(&self) -> Result<()> {
        if self.root.store.is_local() || self.renewed.lock().elapsed().unwrap_or_default() < LEASE {
            return Ok(());
        }
        Err(Error::new(
            Kind::Unavailable,
            "the store was out of reach for so long that another write may have undone this one",
        ))
    }

    fn while_held(&self, job: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.root.store.is_local() {
            return job();
        }
        let (_running, ended) = channel::<()>();
        thread::scope(move |scope| {
            let _running = _running;
            scope.spawn(move || {
                let mut manifest = self.manifest.clone();
                while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) && self.check().is_ok() {
                    manifest.heartbeat += 1;
                    let sent = SystemTime::now();
                    if write(self.root, &manifest, self.staging, IfExists::Replace).is_ok() && self.check().is_ok() {
                        *self.renewed.lock() = sent;
                    }
                }
            });
            job()
        })
    }
}

/// The manifest is locked before it appears, for as long as the file that is returned stays open.
fn write(root: &Location, manifest: &Manifest, staging: &Staging, if_exists: IfExists) -> Result<std::fs::File> {
    let (staged, file) = staging.create_with(&serde_json::to_vec(manifest).map_err(Error::invalid)?)?;
    _ = file.lock();
    root.store.publish(&staged, &root.path.join(manifest.file_name()), if_exists)?;
    Ok(file)
}
