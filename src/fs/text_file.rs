//! A view as an inode. It may grow by whole files; any other change retires it for a new inode.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::handles::TextHandle;
use super::kernel_size::KernelSize;
use super::node::Inode;
use super::{Caller, Fs, superseded};
use crate::dataset::{Description, Freshness, Snapshot};
use crate::refresh::Table;
use crate::report::{Error, Kind, Result};
use crate::tree::Content;
use crate::view::{Purpose, View};
use crate::work::Cancel;

/// How long new rows wait for open handles to reach the end, before they go to a new inode instead.
const LONGEST_HOLD: Duration = Duration::from_secs(2);

pub(super) struct TextFile {
    pub table: Arc<Table>,
    pub content: Content,
    pub shown_as: String,
    /// Held while the view changes and while a handle is added, so that neither sees the other half done.
    pub transition: Mutex<()>,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// Set by the first use.
    pub bound: Option<(Arc<Snapshot>, Arc<View>)>,
    pub retired: bool,
    pub handles: Vec<Arc<TextHandle>>,
    /// Since when new rows have been waiting.
    pub held_since: Option<Instant>,
    pub kernel: KernelSize,
}

impl TextFile {
    pub fn new(table: Arc<Table>, content: Content, shown_as: String) -> Self {
        Self { table, content, shown_as, transition: Mutex::default(), state: Mutex::default() }
    }

    pub fn view(&self) -> Option<Arc<View>> {
        self.state.lock().bound.as_ref().map(|(_, view)| view.clone())
    }

    pub fn size(&self) -> Option<u64> {
        self.view()?.size()
    }

    pub fn is_retired(&self) -> bool {
        self.state.lock().retired
    }

    pub fn is_open(&self) -> bool {
        !self.state.lock().handles.is_empty()
    }

    pub fn modified(&self) -> Option<SystemTime> {
        if let Some(file) = &self.table.file {
            return Some(file.object.modified);
        }
        let bound = self.state.lock().bound.as_ref().map(|(snapshot, _)| snapshot.clone());
        bound.or_else(|| self.table.known()?.ok())?.modified()
    }

    /// Whether the table has moved on from what this shows.
    pub fn is_behind(&self) -> bool {
        let state = self.state.lock();
        let Some((bound, _)) = state.bound.as_ref().filter(|_| !state.retired) else { return false };
        !self.table.is_fresh(Freshness::Any)
            || !self.table.known().is_some_and(|known| known.is_ok_and(|known| Arc::ptr_eq(&known, bound)))
    }
}

/// Such a fault leaves the inode as it is. Any other retires it.
fn is_worth_retrying(error: &Error) -> bool {
    matches!(error.kind(), Kind::Interrupted | Kind::Unavailable | Kind::Stale)
}

impl Fs {
    /// The table now, if the caller may read all of it.
    pub(super) fn snapshot_for(&self, caller: &Caller, table: &Table) -> Result<Arc<Snapshot>> {
        self.check_table(caller, table)?;
        table.snapshot(
            if self.replay.is_replayer(caller) { Freshness::Any } else { self.monitor.freshness() },
            &caller.cancel,
        )
    }

    /// The view that a new reader gets.
    pub(super) fn view_for(&self, caller: &Caller, inode: &Inode, text: &TextFile) -> Result<Arc<View>> {
        self.check_table(caller, &text.table)?;
        if !self.is_current(inode) {
            text.state.lock().retired = true;
        }
        if !text.is_retired() {
            self.catch_up(inode, text, self.monitor.freshness(), &caller.cancel)?;
        }
        let view = text.view().filter(|_| !text.is_retired()).ok_or_else(superseded)?;
        self.check_view(caller, &view).map(|()| view)
    }

    /// Turns "the version is gone" into a fresh look, after which the kernel tries the name again.
    pub(super) fn retry_if_stale<T>(
        &self,
        caller: &Caller,
        inode: &Inode,
        text: &TextFile,
        attempt: impl Fn() -> Result<T>,
    ) -> Result<T> {
        match attempt() {
            Err(error) if error.kind() == Kind::Stale && self.monitor.is_on() => {
                match text.table.file {
                    Some(_) => text.table.folder.directory(Freshness::now(), &caller.cancel).map(drop)?,
                    None => self.catch_up(inode, text, Freshness::now(), &caller.cancel)?,
                }
                attempt()
            }
            result => result,
        }
    }

    /// Binds the inode to its table's latest snapshot, appends to it, or retires it.
    pub(super) fn catch_up(&self, inode: &Inode, text: &TextFile, freshness: Freshness, cancel: &Cancel) -> Result<()> {
        _ = text.table.snapshot(freshness, cancel);
        let _transition = cancel.lock(&text.transition)?;
        let bound = text.state.lock().bound.clone();
        let next = text.table.snapshot(Freshness::Any, cancel).and_then(|snapshot| match &bound {
            Some((earlier, view)) if Arc::ptr_eq(earlier, &snapshot) => Ok((snapshot, view.clone())),
            _ => Ok((snapshot.clone(), Arc::new(self.make_view(text, &snapshot, cancel)?))),
        });
        match (next, bound) {
            (Ok(next), None) => text.state.lock().bound = Some(next),
            (Ok((snapshot, view)), Some((_, earlier))) if Arc::ptr_eq(&view, &earlier) || view.equals(&earlier) => {
                let mut state = text.state.lock();
                (state.bound, state.held_since) = (Some((snapshot, earlier)), None);
            }
            (Ok(next), Some((_, earlier))) if matches!(text.content, Content::Rows(..)) && next.1.extends(&earlier) => {
                next.1.inherit(&earlier);
                self.append(inode, text, next, &earlier, cancel)?;
            }
            (Err(error), bound) if bound.is_none() || is_worth_retrying(&error) => {
                return Err(error);
            }
            _ => self.retire(inode, text),
        }
        Ok(())
    }

    fn make_view(&self, text: &TextFile, snapshot: &Snapshot, cancel: &Cancel) -> Result<View> {
        let name = text.shown_as.clone();
        let describe = || {
            let path = text.table.file.as_ref().map_or(&text.table.folder.path, |file| &file.object.path);
            Description::new(
                &text.table.folder,
                self.engine.catalog.table_name(path),
                snapshot,
                &self.engine.dialect.spelling(),
                cancel,
            )
        };
        let document = match &text.content {
            Content::Rows(_, Some(columns)) if !columns.iter().all(|column| snapshot.columns.contains(column)) => {
                return Err(superseded());
            }
            Content::Rows(format, columns) => {
                return Ok(View::new(
                    &self.engine,
                    name,
                    &snapshot.files,
                    columns.as_ref().unwrap_or(&snapshot.columns).clone(),
                    *format,
                ));
            }
            Content::SchemaJson => describe()?.schema_json(),
            Content::SchemaSql => describe()?.schema_sql(),
            Content::Summary => describe()?.summary(),
        };
        Ok(View::of_text(&self.engine, name, document))
    }

    fn retire(&self, inode: &Inode, text: &TextFile) {
        text.state.lock().retired = true;
        self.replay.file_changed(inode);
    }

    /// A reader that stops at the first end of file must get no later rows, which may be a compaction's copies.
    fn append(
        &self,
        inode: &Inode,
        text: &TextFile,
        next: (Arc<Snapshot>, Arc<View>),
        earlier: &View,
        cancel: &Cancel,
    ) -> Result<()> {
        let handles = text.state.lock().handles.clone();
        if !handles.iter().all(|handle| handle.has_met_end() && self.check_view(&handle.opener, &next.1).is_ok()) {
            let held_since = text.state.lock().held_since;
            match held_since {
                Some(since) if since.elapsed() > LONGEST_HOLD => self.retire(inode, text),
                Some(_) => {}
                None => {
                    text.state.lock().held_since = Some(Instant::now());
                    self.monitor.wake();
                }
            }
            return Ok(());
        }
        // Followers go by the size, so it must be known before they learn of any new row.
        if !handles.is_empty()
            && let Err(error) = next.1.measure(Purpose::Reading, cancel)
        {
            if is_worth_retrying(&error) {
                return Err(error);
            }
            self.retire(inode, text);
            return Ok(());
        }
        handles.iter().for_each(|handle| handle.follow(next.1.clone()));
        // The old last page ends in zeros, which a larger size would show.
        self.kernel.get().inspect(|kernel| kernel.drop_pages(inode.number, earlier.known_len()));
        let mut state = text.state.lock();
        (state.bound, state.held_since, state.kernel.settled) = (Some(next), None, false);
        drop(state);
        self.replay.file_changed(inode);
        Ok(())
    }
}
