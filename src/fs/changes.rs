//! Brings the inodes in use up to date with the source, on a thread of its own.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Fs;
use super::directories::{DirectoryNode, Role};
use super::node::Node;
use super::uploads::RENAME_WAIT;
use crate::dataset::Freshness;
use crate::refresh::Interest;
use crate::report::Kind;
use crate::work::{self, Cancel};

/// How often rows that are held back, or that a passing fault kept out, are tried again.
const RETRY: Duration = Duration::from_millis(100);
/// Well after a removal has been replayed, which wants the old inode.
const TIDY_AFTER: Duration = Duration::from_secs(3);

impl Fs {
    /// Runs until [`Self::stop`].
    pub fn keep_fresh(self: &Arc<Self>) {
        let catching_up: Arc<Mutex<HashSet<u64>>> = Arc::default();
        let (mut any_behind, mut changed_at) = (false, None);
        while let Some(changed) =
            self.monitor.step(if any_behind { RETRY } else { RENAME_WAIT / 2 }, || self.interest())
        {
            self.report_unfinished_uploads(false);
            if !changed.is_empty() {
                self.replay.directories_changed();
                changed_at.get_or_insert_with(Instant::now);
            }
            if changed_at.take_if(|at| at.elapsed() > TIDY_AFTER).is_some() && self.drop_old_versions() {
                changed_at = Some(Instant::now());
            }
            let texts = self.inodes.select(|node| matches!(node, Node::Text(text) if text.table.file.is_none()));
            any_behind = false;
            for inode in texts.into_iter().filter(|inode| matches!(&inode.node, Node::Text(text) if text.is_behind())) {
                any_behind = true;
                // Each has a thread, since one may have to measure a large new file.
                if catching_up.lock().insert(inode.number) {
                    let (fs, catching_up) = (self.clone(), catching_up.clone());
                    work::spawn(move || {
                        let Node::Text(text) = &inode.node else { return };
                        if let Err(error) = fs.catch_up(&inode, text, Freshness::Any, &Cancel::default()) {
                            if error.kind() != Kind::Stale {
                                fs.engine.report().failures.note(&error);
                            }
                            std::thread::sleep(10 * RETRY);
                        }
                        catching_up.lock().remove(&inode.number);
                    });
                }
            }
        }
    }

    /// Frees the snapshots of files that no name leads to any more. True if some of them are still open.
    fn drop_old_versions(&self) -> bool {
        let (mut unused, mut any_open) = (Vec::new(), false);
        for inode in self.inodes.select(|node| matches!(node, Node::Text(_))) {
            let Node::Text(text) = &inode.node else { continue };
            let Some(_transition) =
                (text.is_retired() || !self.is_current(&inode)).then(|| text.transition.try_lock()).flatten()
            else {
                continue;
            };
            let mut state = text.state.lock();
            state.retired = true;
            if state.handles.is_empty() {
                state.bound = None;
                unused.push(inode.number);
            }
            any_open |= !state.handles.is_empty();
        }
        self.kernel.get().filter(|_| !unused.is_empty()).inspect(|kernel| kernel.prune(&unused));
        any_open
    }

    pub fn stop(&self) {
        self.monitor.stop();
        self.replay.stop();
        self.finish_uploads();
    }

    fn interest(&self) -> Interest {
        let mut interest = Interest::default();
        for inode in self.inodes.select(|node| matches!(node, Node::Text(_) | Node::Directory(_))) {
            match &inode.node {
                Node::Text(text) if text.is_open() && text.table.file.is_none() => {
                    interest.tables.push(text.table.clone())
                }
                Node::Directory(directory @ DirectoryNode { role: Role::Files(_) | Role::Table(_), .. })
                    if !directory.announced.lock().is_unnoticed() =>
                {
                    interest.folders.extend(directory.folder().cloned());
                }
                _ => {}
            }
        }
        interest
    }
}
