//! Watches local directories. Events only mark a directory for another listing, so a burst of any size
//! takes no more memory than the directories that it touches.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub struct Touched {
    pub directories: HashSet<PathBuf>,
    /// The kernel's queue overflowed, so any directory may have changed.
    pub everything: bool,
    woken: bool,
}

/// Where events wait for the monitor.
#[derive(Default)]
pub struct Inbox {
    touched: Mutex<Touched>,
    arrived: Condvar,
}

impl Inbox {
    pub fn post(&self, change: impl FnOnce(&mut Touched)) {
        let mut touched = self.touched.lock();
        change(&mut touched);
        touched.woken = true;
        self.arrived.notify_all();
    }

    /// True if something arrived before the time was up.
    pub fn wait(&self, limit: Duration) -> bool {
        let mut touched = self.touched.lock();
        self.arrived.wait_while_for(&mut touched, |touched| !touched.woken, limit);
        touched.woken
    }

    pub fn take(&self) -> Touched {
        std::mem::take(&mut self.touched.lock())
    }
}

pub struct Watcher {
    /// `None` where the user's inotify instances are used up. Polling then does all the work.
    inner: Option<RecommendedWatcher>,
    watched: HashSet<PathBuf>,
}

impl Watcher {
    pub fn new(inbox: Arc<Inbox>) -> Self {
        let on_event = move |event: notify::Result<Event>| match event {
            Ok(event) if !event.need_rescan() => inbox.post(|touched| {
                touched.directories.extend(event.paths.iter().filter_map(|path| path.parent().map(Path::to_owned)));
            }),
            _ => inbox.post(|touched| touched.everything = true),
        };
        // Our own reads must not wake the watcher.
        let config = Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        Self { inner: RecommendedWatcher::new(on_event, config).ok(), watched: HashSet::new() }
    }

    /// Watches just `directories`, and gives those that were not watched before.
    pub fn watch_only(&mut self, directories: &HashSet<PathBuf>) -> Vec<PathBuf> {
        let Some(inner) = &mut self.inner else { return Vec::new() };
        self.watched.retain(|path| directories.contains(path) || (_ = inner.unwatch(path), false).1);
        let new: Vec<_> = directories.difference(&self.watched).cloned().collect();
        for path in &new {
            _ = inner.watch(path, RecursiveMode::NonRecursive);
            self.watched.insert(path.clone());
        }
        new
    }

    /// Watches the directory anew, since a watch does not follow a name to a directory that replaces it.
    pub fn renew(&mut self, path: &Path) {
        if let Some(inner) = self.inner.as_mut().filter(|_| self.watched.contains(path)) {
            _ = inner.watch(path, RecursiveMode::NonRecursive);
        }
    }
}
