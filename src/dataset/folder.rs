//! A source directory over time. It is listed when first asked for, and keeps its last good state.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::delta_schema::DeltaSchema;
use super::{Catalog, DataFile, Directory, Key, natural_order};
use crate::report::{Kind, Result};
use crate::store::{Entry, Listing};
use crate::work::Cancel;

/// In a larger directory, the next poll finds a rewrite that came just before its watch.
const RECHECKED_FILES: usize = 100;

/// How old a listing may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    Any,
    Since(Instant),
}

impl Freshness {
    pub fn now() -> Self {
        Self::Since(Instant::now())
    }

    pub fn within(age: Option<Duration>) -> Self {
        age.and_then(|age| Instant::now().checked_sub(age)).map_or(Self::Any, Self::Since)
    }

    pub fn allows(self, checked: Instant) -> bool {
        !matches!(self, Self::Since(oldest) if checked < oldest)
    }
}

pub struct Folder {
    pub catalog: Arc<Catalog>,
    pub path: PathBuf,
    pub parent: Option<Arc<Folder>>,
    pub keys: Arc<[Key]>,
    /// With when its listing began.
    state: Mutex<Option<(Arc<Directory>, Instant)>>,
    /// Held across a listing, so that callers share it. Taken before `state`.
    listing: Mutex<()>,
    /// Raised by every change here or below.
    generation: AtomicU64,
}

/// Everything at or below a folder.
#[derive(Default)]
pub struct Walk {
    /// In natural order of their paths.
    pub files: Vec<Arc<DataFile>>,
    pub folders: Vec<(Arc<Folder>, Arc<Directory>)>,
}

impl Folder {
    pub fn root(catalog: &Arc<Catalog>) -> Arc<Self> {
        Self::at(catalog, catalog.root.clone(), None)
    }

    pub fn child(self: &Arc<Self>, name: &OsStr) -> Arc<Self> {
        Self::at(&self.catalog, self.path.join(name), Some(self))
    }

    fn at(catalog: &Arc<Catalog>, path: PathBuf, parent: Option<&Arc<Self>>) -> Arc<Self> {
        let mut folders = catalog.folders.lock();
        if let Some(live) = folders.get(&path).and_then(std::sync::Weak::upgrade) {
            return live;
        }
        let folder = Arc::new(Self {
            catalog: catalog.clone(),
            keys: catalog.keys_of(&path),
            path: path.clone(),
            parent: parent.cloned(),
            state: Mutex::default(),
            listing: Mutex::default(),
            generation: AtomicU64::new(0),
        });
        folders.insert(path, Arc::downgrade(&folder));
        folder
    }

    pub fn ancestry(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |folder| folder.parent.as_deref())
    }

    fn own(&self) -> Option<(Arc<Directory>, Instant)> {
        self.state.lock().clone()
    }

    /// The folder whose listing decides what is here: this one, or the top of the table that manages it.
    pub fn owner(&self) -> &Self {
        let manages =
            |folder: &&Self| folder.state.lock().as_ref().is_some_and(|(directory, _)| directory.managed.is_some());
        self.ancestry().skip(1).filter(manages).last().unwrap_or(self)
    }

    pub fn generation(&self) -> u64 {
        self.owner().generation.load(SeqCst)
    }

    pub fn checked_at(&self) -> Option<Instant> {
        self.owner().own().map(|(_, at)| at)
    }

    /// What the folder held when last seen, if it ever was.
    pub fn known(&self) -> Option<Arc<Directory>> {
        let owner = self.owner();
        owner.own().map(|(directory, _)| self.part_of(owner, directory))
    }

    fn part_of(&self, owner: &Self, directory: Arc<Directory>) -> Arc<Directory> {
        match &directory.managed {
            Some(managed) if owner.path != self.path => {
                managed.directories.get(&self.path).cloned().unwrap_or_default()
            }
            _ => directory,
        }
    }

    /// The log directory, if the folder is the top of a Delta table or of the mounted part of one.
    pub fn delta_log(&self) -> Option<PathBuf> {
        self.own()?.0.managed.as_ref()?.delta.as_ref()?;
        Some(self.catalog.delta_table.as_ref().unwrap_or(&self.path).join("_delta_log"))
    }

    /// Whether the local `directory`, which is this folder or its log, may differ from what was last listed.
    pub fn may_have_changed(&self, directory: &Path) -> bool {
        // File times come from a coarse clock.
        const MARGIN: Duration = Duration::from_millis(50);
        let Some((listed, at)) = self.own() else { return false };
        let is_recent = |modified: SystemTime| modified.elapsed().is_ok_and(|age| age < at.elapsed() + MARGIN);
        let rewritten = |member: &super::Member| !matches!(self.catalog.store().stat(&member.object().path), Ok(Some(Entry::File(now))) if now.version == member.object().version);
        !listed.awaited.is_empty()
            || directory.metadata().and_then(|metadata| metadata.modified()).is_ok_and(is_recent)
            || listed.members.iter().take(RECHECKED_FILES).any(rewritten)
    }

    pub(super) fn delta_schema(&self) -> Option<Arc<DeltaSchema>> {
        Some(self.owner().own()?.0.managed.as_ref()?.delta.as_ref()?.schema.clone())
    }

    pub fn directory(&self, freshness: Freshness, cancel: &Cancel) -> Result<Arc<Directory>> {
        let owner = self.owner();
        Ok(self.part_of(owner, owner.list(freshness, None, cancel)?))
    }

    fn list(&self, freshness: Freshness, swept: Option<(Listing, Instant)>, cancel: &Cancel) -> Result<Arc<Directory>> {
        let fresh_enough = || self.own().filter(|(_, at)| freshness.allows(*at)).map(|(directory, _)| directory);
        if let Some(directory) = fresh_enough() {
            return Ok(directory);
        }
        let _one_at_a_time = cancel.lock(&self.listing)?;
        if let Some(directory) = fresh_enough() {
            return Ok(directory);
        }
        let (previous, began) =
            (self.own().map(|(directory, _)| directory), swept.as_ref().map_or_else(Instant::now, |(_, at)| *at));
        let loaded = self.catalog.load(self, swept.map(|(listing, _)| listing), previous.as_deref(), cancel);
        let directory = match (loaded, &previous) {
            (Ok(directory), _) => Arc::new(directory),
            (Err(error), _) if error.kind() == Kind::Interrupted => return Err(error),
            // Its parent's next listing drops it, unless the whole source is gone.
            (Err(error), _)
                if error.kind() == Kind::NotFound
                    && self.parent.as_ref().is_some_and(|parent| parent.lacks(self, cancel)) =>
            {
                Arc::default()
            }
            (Err(error), Some(last_good)) => {
                self.catalog.decoder.report.failures.note(&error.and("the last good listing stays"));
                last_good.clone()
            }
            (Err(error), None) => return Err(error),
        };
        *self.state.lock() = Some((directory.clone(), began));
        if previous.as_ref().is_none_or(|previous| !previous.shows_the_same_as(&directory)) {
            if previous.is_some() {
                self.ancestry().for_each(|folder| _ = folder.generation.fetch_add(1, SeqCst));
            }
            self.catalog.changed.lock().insert(self.path.clone());
            self.catalog.on_listing.get().inspect(|wake| wake());
        }
        Ok(directory)
    }

    fn lacks(&self, child: &Self, cancel: &Cancel) -> bool {
        let has_child = |directory: Arc<Directory>| directory.directories.iter().any(|name| child.path.ends_with(name));
        self.known().is_some_and(|known| !has_child(known))
            || self.directory(Freshness::now(), cancel).is_ok_and(|now| !has_child(now))
    }

    pub fn walk(self: &Arc<Self>, freshness: Freshness, cancel: &Cancel) -> Result<Walk> {
        let mut walk = Walk::default();
        let top = self.directory(freshness, cancel)?;
        let children: Vec<_> = top.directories.iter().map(|name| self.child(name)).collect();
        let due = children.iter().filter(|child| child.checked_at().is_none_or(|at| !freshness.allows(at))).count();
        let mut swept = (HashMap::new(), Instant::now());
        if due > 1 && self.owner().own().is_some_and(|(directory, _)| directory.managed.is_none()) {
            swept.0 = self.catalog.store().list_below(&self.path, cancel).unwrap_or_default().unwrap_or_default();
        }
        self.walk_from(top, freshness, &mut swept, &mut walk, cancel)?;
        Ok(walk)
    }

    fn walk_from(
        self: &Arc<Self>,
        directory: Arc<Directory>,
        freshness: Freshness,
        swept: &mut (HashMap<PathBuf, Listing>, Instant),
        walk: &mut Walk,
        cancel: &Cancel,
    ) -> Result<()> {
        walk.folders.push((self.clone(), directory.clone()));
        let mut files = directory.data_files().filter(|file| !file.is_blank()).peekable();
        for name in &directory.directories {
            cancel.check()?;
            walk.files
                .extend(std::iter::from_fn(|| files.next_if(|file| natural_order(file.name(), name).is_le())).cloned());
            let child = self.child(name);
            let owner = child.owner();
            if owner.path != child.path {
                child.walk_from(child.known().unwrap_or_default(), freshness, swept, walk, cancel)?;
            } else if let Some(listing) = swept.0.remove(&child.path) {
                child.walk_from(
                    child.list(freshness, Some((listing, swept.1)), cancel)?,
                    freshness,
                    swept,
                    walk,
                    cancel,
                )?;
            } else {
                let below = child.walk(freshness, cancel)?;
                walk.files.extend(below.files);
                walk.folders.extend(below.folders);
            }
        }
        walk.files.extend(files.cloned());
        Ok(())
    }

    /// Goes through the data files, listing no more than it must, until `found` is satisfied.
    pub fn find_file(
        self: &Arc<Self>,
        found: &mut impl FnMut(&DataFile) -> Result<bool>,
        cancel: &Cancel,
    ) -> Result<bool> {
        let directory = self.directory(Freshness::Any, cancel)?;
        for file in directory.data_files().filter(|file| !file.is_blank()) {
            if found(file)? {
                return Ok(true);
            }
        }
        for name in &directory.directories {
            if self.child(name).find_file(found, cancel)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let mut folders = self.catalog.folders.lock();
        if folders.get(&self.path).is_some_and(|entry| entry.strong_count() == 0) {
            folders.remove(&self.path);
        }
    }
}
