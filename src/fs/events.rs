//! Turns changes into inotify events.
//!
//! No FUSE notification reaches a watch, so a separate process replays each change as system calls
//! on the mount. Only that process's id is believed, and nothing that it does reaches the source.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Condvar, Mutex};

use super::directories::{DirectoryNode, kind_of};
use super::node::{Inode, Node};
use super::{Attributes, Caller, FileKind, Fs, no_such_name, read_only};
use crate::cache::Fingerprint;
use crate::report::Result;
use crate::tree::{Child, Entries};

/// A recursive watcher needs a moment to watch a new directory, before it is told what that holds.
const TIME_TO_WATCH: Duration = Duration::from_millis(100);
/// Whoever first enters a new directory later than this is no watcher.
const WATCHERS_COME_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Created(FileKind),
    Written,
    Removed(FileKind),
}

#[derive(Clone, Debug)]
pub struct Event {
    pub kind: EventKind,
    /// From the mount point.
    pub path: PathBuf,
    parent: u64,
}

/// What a directory's watchers, if it has any, have been told.
#[derive(Default)]
pub(super) enum Announced {
    #[default]
    Unnoticed,
    /// It may have been watched since then, and has yet to be listed.
    Noticed(SystemTime),
    /// Its own creation was announced then.
    New(Instant),
    /// These names, of which more are not to be told before the given time.
    Names(Arc<Entries>, Option<Instant>),
}

impl Announced {
    pub fn is_unnoticed(&self) -> bool {
        matches!(self, Self::Unnoticed)
    }

    pub fn notice(&mut self) {
        if self.is_unnoticed() {
            *self = Self::Noticed(SystemTime::now());
        }
    }

    /// Takes the directory's first names as told, but for those that its watchers may have missed.
    pub fn begin(&mut self, entries: &Arc<Entries>) {
        *self = match self {
            Self::Names(..) => return,
            Self::New(at) if at.elapsed() < WATCHERS_COME_WITHIN => {
                Self::Names(Arc::default(), Some(Instant::now() + TIME_TO_WATCH))
            }
            Self::Noticed(at) if at.elapsed().is_ok_and(|waited| waited > TIME_TO_WATCH) => {
                Self::Names(Arc::new(entries.modified_before(*at)), None)
            }
            _ => Self::Names(entries.clone(), None),
        };
    }
}

#[derive(Default)]
pub(super) struct Replay {
    process: AtomicU32,
    state: Mutex<State>,
    due: Condvar,
}

#[derive(Default)]
struct State {
    directories_changed: bool,
    /// Parent, and path.
    changed_files: BTreeSet<(u64, PathBuf)>,
    under_way: Option<Event>,
    stopped: bool,
}

impl Replay {
    pub fn is_replayer(&self, caller: &Caller) -> bool {
        caller.thread != 0 && caller.thread == self.process.load(SeqCst)
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.due.notify_all();
    }

    pub fn directories_changed(&self) {
        self.update(|state| state.directories_changed = true);
    }

    pub fn file_changed(&self, inode: &Inode) {
        self.update(|state| {
            state.changed_files.extend(inode.parent.as_ref().map(|parent| (parent.number, inode.path())))
        });
    }

    pub fn stop(&self) {
        self.update(|state| state.stopped = true);
    }
}

impl Fs {
    /// Names the process that replays events, or with 0, none. Its id must not be free for another meanwhile.
    pub fn set_replayer(&self, process: u32) {
        self.replay.process.store(process, SeqCst);
    }

    /// Waits for changes and gives their events, or `None` once stopped. Changes gather while the last
    /// events are replayed, so a burst takes no more memory than the names in it.
    pub fn next_events(&self) -> Option<Vec<Event>> {
        let mut state = self.replay.state.lock();
        self.replay.due.wait_while(&mut state, |state| {
            !state.stopped && !state.directories_changed && state.changed_files.is_empty()
        });
        let (stopped, files) = (state.stopped, std::mem::take(&mut state.changed_files));
        state.directories_changed = false;
        drop(state);

        let mut events = Vec::new();
        let mut directories = self.inodes.select(|node| matches!(node, Node::Directory(_)));
        directories.sort_by_cached_key(|inode| inode.path());
        for inode in directories.iter().filter(|inode| self.is_current(inode)) {
            let Node::Directory(directory) = &inode.node else { continue };
            let may_be_watched = match *directory.announced.lock() {
                Announced::Names(..) => true,
                Announced::Noticed(_) | Announced::New(_) => directory.folder().is_some(),
                Announced::Unnoticed => false,
            };
            if let Some(entries) = may_be_watched.then(|| self.known_entries(directory)).flatten() {
                self.announce(inode, directory, entries, &mut events);
            }
        }
        events.extend(files.into_iter().map(|(parent, path)| Event { kind: EventKind::Written, path, parent }));
        (!stopped).then_some(events)
    }

    fn announce(&self, inode: &Inode, directory: &DirectoryNode, now: Arc<Entries>, events: &mut Vec<Event>) {
        let Announced::Names(told, not_before) =
            std::mem::replace(&mut *directory.announced.lock(), Announced::Names(now.clone(), None))
        else {
            return;
        };
        if Arc::ptr_eq(&told, &now) {
            return;
        }
        std::thread::sleep(not_before.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now())));
        let event = |kind, name: &OsString| Event { kind, path: inode.path().join(name), parent: inode.number };
        let is_rewrite = |a: &Child, b: &Child| kind_of(a) == FileKind::File && kind_of(b) == FileKind::File;
        for (name, was) in &told.listed {
            if now.get(name).is_none_or(|is| is.identity() != was.identity() && !is_rewrite(was, is)) {
                let below = self.inodes.named(inode.number, name).filter(|below| below.identity == was.identity());
                if let Some((below, Node::Directory(emptied))) = below.as_ref().map(|below| (below, &below.node)) {
                    self.announce(below, emptied, Arc::default(), events);
                }
                events.push(event(EventKind::Removed(kind_of(was)), name));
            }
        }
        for (name, is) in &now.listed {
            match told.get(name) {
                Some(was) if was.identity() == is.identity() => {}
                Some(was) if is_rewrite(was, is) => events.push(event(EventKind::Written, name)),
                _ => events.push(event(EventKind::Created(kind_of(is)), name)),
            }
        }
    }

    /// Has `replay` make the system calls for one event.
    pub fn replay<T>(&self, event: &Event, replay: impl FnOnce() -> T) -> T {
        self.replay.update(|state| state.under_way = Some(event.clone()));
        // A name that the kernel still holds would answer for itself.
        if let (Some(kernel), Some(name), EventKind::Created(_)) =
            (self.kernel.get(), event.path.file_name(), event.kind)
        {
            kernel.drop_name(event.parent, name);
        }
        let result = replay();
        self.replay.update(|state| state.under_way = None);
        result
    }

    /// To the replay process, a new name does not exist yet, and a removed one still does.
    pub(super) fn lookup_for_replay(
        &self,
        caller: &Caller,
        parent: &Arc<Inode>,
        name: &OsStr,
    ) -> Option<Result<Attributes>> {
        let event = self.replay.is_replayer(caller).then(|| self.replay.state.lock().under_way.clone())??;
        let path = parent.path().join(name);
        match event.kind {
            EventKind::Created(_) if path == event.path => Some(Err(no_such_name())),
            EventKind::Removed(kind) if event.path.starts_with(&path) => {
                let kind = if path == event.path { kind } else { FileKind::Directory };
                let held = self.inodes.named(parent.number, name).filter(|held| held.node.kind() == kind);
                let identity = held.map_or(Fingerprint::of(kind as u8), |held| held.identity);
                let inode = self.inodes.look_up(parent, name, identity, |_| true, || Node::Ghost(kind));
                Some(Ok(Attributes { name_is_cacheable: false, ..self.attributes(&inode) }))
            }
            _ => None,
        }
    }

    /// `mknod`, `mkdir` or `symlink` from the replay process: the name is already there.
    pub(super) fn replay_creation(&self, caller: &Caller, parent: u64, name: &OsStr) -> Result<Attributes> {
        self.replay
            .state
            .lock()
            .under_way
            .take_if(|event| matches!(event.kind, EventKind::Created(_)))
            .ok_or_else(read_only)?;
        let attributes = self.lookup(caller, parent, name)?;
        if let Node::Directory(directory) = &self.inode(attributes.inode)?.node {
            let mut announced = directory.announced.lock();
            if announced.is_unnoticed() {
                *announced = Announced::New(Instant::now());
            }
        }
        Ok(attributes)
    }
}
