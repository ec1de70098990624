//! A table over time. New files go after the old ones for as long as nothing else changes.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::dataset::{DataFile, Folder, Freshness, Snapshot, natural_order};
use crate::report::{Kind, Result};
use crate::work::Cancel;

pub struct Table {
    pub folder: Arc<Folder>,
    /// Set for the table of one file, which never changes.
    pub file: Option<Arc<DataFile>>,
    state: Mutex<Option<State>>,
    /// Held across an update, so that callers share it. Taken before `state`.
    updating: Mutex<()>,
}

#[derive(Clone)]
struct State {
    snapshot: Result<Arc<Snapshot>>,
    generation: u64,
    checked_at: Instant,
    /// Keeps the listings below alive, and so watched.
    folders: Arc<[Arc<Folder>]>,
}

impl Table {
    pub fn new(folder: Arc<Folder>, file: Option<Arc<DataFile>>) -> Arc<Self> {
        Arc::new(Self { folder, file, state: Mutex::default(), updating: Mutex::default() })
    }

    /// The latest snapshot, if the table has been used. This never waits.
    pub fn known(&self) -> Option<Result<Arc<Snapshot>>> {
        self.state.lock().as_ref().map(|state| state.snapshot.clone())
    }

    pub fn checked_at(&self) -> Option<Instant> {
        self.state.lock().as_ref().map(|state| state.checked_at)
    }

    /// The folders that the latest snapshot was made from.
    pub fn folders(&self) -> Arc<[Arc<Folder>]> {
        self.state.lock().as_ref().map(|state| state.folders.clone()).unwrap_or_default()
    }

    /// Whether a late file lies after files that it sorts before. Only this `Table` remembers that order.
    pub fn is_out_of_order(&self) -> bool {
        let in_order = |a: &Arc<DataFile>, b: &Arc<DataFile>| {
            let mut names = a.object.path.iter().zip(&b.object.path);
            names.find(|(a, b)| a != b).is_none_or(|(a, b)| natural_order(a, b).is_lt())
        };
        self.known().is_some_and(|known| known.is_ok_and(|snapshot| !snapshot.files.is_sorted_by(in_order)))
    }

    /// Whether the latest snapshot was made from the latest listings, and those are fresh enough.
    pub fn is_fresh(&self, freshness: Freshness) -> bool {
        self.current(freshness).is_some()
    }

    fn current(&self, freshness: Freshness) -> Option<Result<Arc<Snapshot>>> {
        let is_current = |state: &&State| {
            self.file.is_some() || state.generation == self.folder.generation() && freshness.allows(state.checked_at)
        };
        self.state.lock().as_ref().filter(is_current).map(|state| state.snapshot.clone())
    }

    /// The same `Arc` for as long as the rows are the same.
    pub fn snapshot(&self, freshness: Freshness, cancel: &Cancel) -> Result<Arc<Snapshot>> {
        if let Some(snapshot) = self.current(freshness) {
            return snapshot;
        }
        let _one_at_a_time = cancel.lock(&self.updating)?;
        if let Some(snapshot) = self.current(freshness) {
            return snapshot;
        }
        let before = self.state.lock().clone();
        let earlier = before.as_ref().and_then(|before| before.snapshot.clone().ok());
        let (generation, mut checked_at, mut folders) = (self.folder.generation(), Instant::now(), Vec::new());
        let snapshot = match &self.file {
            Some(file) => Snapshot::of_file(&self.folder, file, cancel).map(Arc::new),
            None => self.folder.walk(freshness, cancel).and_then(|walk| {
                folders = walk.folders.into_iter().map(|(folder, _)| folder).collect();
                checked_at = folders.iter().filter_map(|folder| folder.checked_at()).fold(checked_at, Instant::min);
                self.succeed(earlier.as_ref(), walk.files, cancel)
            }),
        };
        match (&snapshot, earlier) {
            (Err(error), _) if error.kind() == Kind::Interrupted => return snapshot,
            // These may pass, so the next caller tries again.
            (Err(error), Some(last_good))
                if matches!(error.kind(), Kind::Unavailable | Kind::Stale | Kind::NotFound) =>
            {
                if error.kind() != Kind::Stale {
                    self.folder.catalog.decoder.report.failures.note(&error.clone().and("the table stays as it was"));
                }
                return Ok(last_good);
            }
            (Err(error), _) if error.kind() != Kind::Corrupt && before.is_none() => return snapshot,
            _ => {}
        }
        if folders.is_empty() {
            folders = self.folders().to_vec();
        }
        // Only a fault in the data lasts until the data changes.
        let generation =
            if snapshot.as_ref().is_err_and(|error| error.kind() != Kind::Corrupt) { u64::MAX } else { generation };
        *self.state.lock() =
            Some(State { snapshot: snapshot.clone(), generation, checked_at, folders: folders.into() });
        snapshot
    }

    fn succeed(
        &self,
        earlier: Option<&Arc<Snapshot>>,
        files: Vec<Arc<DataFile>>,
        cancel: &Cancel,
    ) -> Result<Arc<Snapshot>> {
        let natural = Snapshot::new(&self.folder, files, cancel)?;
        let Some(earlier) = earlier else { return Ok(Arc::new(natural)) };
        let known: HashSet<_> = earlier.files.iter().map(|file| file.identity).collect();
        let added: Vec<_> = natural.files.iter().filter(|file| !known.contains(&file.identity)).cloned().collect();
        if earlier.files.is_empty() && natural.columns != earlier.columns
            || natural.files.len() - added.len() < earlier.files.len()
        {
            return Ok(Arc::new(natural));
        }
        if added.is_empty() {
            return Ok(earlier.clone());
        }
        let appended = Snapshot::new(&self.folder, [&earlier.files[..], &added].concat(), cancel)?;
        Ok(Arc::new(if appended.columns == earlier.columns { appended } else { natural }))
    }
}
