//! Opening, reading and closing files.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;

use super::allowances::ProcessKey;
use super::kernel_size::look_ahead_for;
use super::node::{Inode, Node};
use super::programs::Program;
use super::sizes::replaced;
use super::text_file::TextFile;
use super::uploads::Upload;
use super::{Caller, Fs, superseded};
use crate::report::{Error, Kind, Result};
use crate::store::Object;
use crate::tree::Entries;
use crate::view::{Reader, Scan, View};
use crate::work;

const MAX_HANDLES: usize = 65_536;
/// Two looks at the end of a file are two polls if they are this far apart.
const POLL_PAUSE: Duration = Duration::from_millis(20);
/// Through the page cache, the last read, the end of file and a seek all look alike. A plain reader stays under this.
const CACHED_POLLS_TO_FOLLOW: u32 = 4;
const PASSTHROUGH_READ_AHEAD: u64 = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Truncate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    /// The kernel keeps the pages from one open to the next.
    Keep,
    /// This handle goes past the pages, and other handles keep them.
    Direct,
    /// The contents change, so even pages that `sendfile` has left are dropped.
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadRoute {
    Direct,
    /// Even on a direct handle, `sendfile`, `splice` and `mmap` come this way.
    PageCache,
}

pub(super) enum Handle {
    /// With whether it has been read from.
    Directory(Mutex<(Arc<Entries>, bool)>),
    Text(Arc<Inode>, Arc<TextHandle>),
    Passthrough(Arc<Object>),
    Live(Arc<Inode>),
    Upload(Arc<Upload>),
    /// The replay process's. What it writes goes nowhere.
    Replay,
}

#[derive(Default)]
pub(super) struct Handles {
    open: Mutex<HashMap<u64, Arc<Handle>>>,
    last: AtomicU64,
}

impl Handles {
    pub fn add(&self, handle: Handle) -> Result<u64> {
        let (mut open, number) = (self.open.lock(), self.last.fetch_add(1, Relaxed) + 1);
        if open.len() >= MAX_HANDLES {
            return Err(Error::new(
                Kind::TooManyHandles,
                format_args!("the mount is at its limit of {MAX_HANDLES} open files"),
            ));
        }
        open.insert(number, Arc::new(handle));
        Ok(number)
    }

    pub fn get(&self, number: u64) -> Result<Arc<Handle>> {
        self.open.lock().get(&number).cloned().ok_or_else(superseded)
    }

    pub fn text(&self, number: u64) -> Option<Arc<TextHandle>> {
        if let Handle::Text(_, handle) = &*self.get(number).ok()? { Some(handle.clone()) } else { None }
    }

    pub fn holds(&self, upload: &Arc<Upload>) -> bool {
        self.open.lock().values().any(|handle| matches!(&**handle, Handle::Upload(held) if Arc::ptr_eq(held, upload)))
    }

    pub fn count(&self) -> usize {
        self.open.lock().len()
    }
}

pub(super) struct TextHandle {
    pub opener: Caller,
    pub is_direct: bool,
    is_follower: bool,
    reader: Mutex<Arc<Reader>>,
    /// How often it has looked at the end since it last got data, and when it last did.
    polls: Mutex<Polls>,
    /// Who is refunded the measuring at the first read.
    payer: Mutex<Option<ProcessKey>>,
}

#[derive(Default)]
struct Polls {
    count: u32,
    last: Option<Instant>,
    met_end: bool,
}

impl TextHandle {
    pub fn has_met_end(&self) -> bool {
        self.is_follower || self.polls.lock().met_end
    }

    /// Notes a look at the end. True if the program is plainly waiting for more.
    pub fn note_end(&self) -> bool {
        let mut polls = self.polls.lock();
        if polls.last.is_none_or(|last| last.elapsed() >= POLL_PAUSE) {
            (polls.count, polls.last) = (polls.count + 1, Some(Instant::now()));
        }
        let (to_meet, to_wait) = if self.is_direct { (1, 2) } else { (CACHED_POLLS_TO_FOLLOW, CACHED_POLLS_TO_FOLLOW) };
        polls.met_end |= polls.count >= to_meet;
        polls.count >= to_wait
    }

    pub fn follow(&self, view: Arc<View>) {
        *self.reader.lock() = Arc::new(Reader::new(view));
    }
}

impl Fs {
    pub fn open(&self, caller: &Caller, number: u64, access: Access) -> Result<(u64, Caching)> {
        let inode = self.inode(number)?;
        let (handle, caching) = match &inode.node {
            _ if access != Access::Read && self.replay.is_replayer(caller) => (Handle::Replay, Caching::Direct),
            Node::Upload(upload) => (self.open_upload(caller, upload, access == Access::Truncate)?, Caching::Never),
            _ if access != Access::Read => return Err(self.refusal_to_change()),
            Node::Text(text) => {
                return self.retry_if_stale(caller, &inode, text, || self.open_text(caller, &inode, text));
            }
            Node::Live(live) => self.open_live(caller, live).map(|()| (Handle::Live(inode.clone()), Caching::Never))?,
            Node::Passthrough(object) if self.is_current(&inode) => {
                self.check_file(caller, object).map(|()| (Handle::Passthrough(object.clone()), Caching::Keep))?
            }
            _ => return Err(superseded()),
        };
        Ok((self.handles.add(handle)?, caching))
    }

    fn open_text(&self, caller: &Caller, inode: &Arc<Inode>, text: &TextFile) -> Result<(u64, Caching)> {
        let program = self.program(caller);
        let handle = loop {
            let view = self.view_for(caller, inode, text)?;
            let reader = Arc::new(Reader::new(view.clone()));
            match program {
                Program::Cat | Program::Copier => reader.expect_scan(0, Scan::Certain),
                Program::DirectReader | Program::Filter => reader.expect_scan(0, Scan::Likely),
                _ => {}
            }
            if program.needs_size() {
                self.measure_view(caller, inode, &view)?;
            } else {
                view.size_from_index(&caller.cancel.within(Duration::from_millis(2)));
            }
            let is_follower = program == Program::Follower;
            let is_direct = match program {
                Program::Follower | Program::Head => true,
                Program::Cat | Program::DirectReader => view.size().is_none(),
                Program::Copier => text.state.lock().kernel.served == 0,
                _ => false,
            };
            let payer = Mutex::new((!self.engine.catalog.store().is_local()).then(|| caller.process_key()));
            let handle = Arc::new(TextHandle {
                opener: caller.clone(),
                is_direct,
                is_follower,
                reader: Mutex::new(reader),
                polls: Mutex::default(),
                payer,
            });
            let _transition = caller.cancel.lock(&text.transition)?;
            if text.view().is_some_and(|current| Arc::ptr_eq(&current, &view)) {
                text.state.lock().handles.push(handle.clone());
                break handle;
            }
        };
        let caching = if handle.is_direct { Caching::Direct } else { Caching::Keep };
        let (reader, is_lazy) = (handle.reader.lock().clone(), handle.is_direct && !program.needs_size());
        let told = self.raise_kernel_size_at_open(inode, text, &reader, is_lazy, &caller.cancel);
        let number = told.and_then(|()| self.handles.add(Handle::Text(inode.clone(), handle.clone())));
        Ok((number.inspect_err(|_| self.close_text(text, &handle))?, caching))
    }

    fn close_text(&self, text: &TextFile, handle: &Arc<TextHandle>) {
        let mut state = text.state.lock();
        state.handles.retain(|other| !Arc::ptr_eq(other, handle));
        if state.handles.is_empty() {
            state.kernel.release();
        }
        if state.held_since.is_some() {
            self.monitor.wake();
        }
    }

    /// This never waits.
    pub fn release(self: &Arc<Self>, handle: u64) {
        let closed = self.handles.open.lock().remove(&handle);
        match closed.as_deref() {
            Some(Handle::Text(inode, handle)) if let Node::Text(text) = &inode.node => self.close_text(text, handle),
            Some(Handle::Upload(upload)) => {
                let (fs, upload) = (self.clone(), upload.clone());
                work::spawn(move || fs.release_upload(&upload));
            }
            _ => {}
        }
    }

    /// Short only at the end of the file. With no `caller`, gives `None` rather than wait.
    pub fn read(
        &self,
        caller: Option<&Caller>,
        handle: u64,
        offset: u64,
        len: usize,
        route: ReadRoute,
    ) -> Result<Option<Vec<Bytes>>> {
        let pieces = match (&*self.handles.get(handle)?, caller) {
            (Handle::Text(inode, handle), _) => self.read_text(caller, inode, handle, offset, len, route)?,
            (_, None) => None,
            (Handle::Passthrough(object), _) => {
                let (mut reader, clip) =
                    (self.engine.catalog.store().open(object)?, |offset: u64| offset.min(object.size));
                let range = clip(offset)..clip(offset + len as u64);
                // In steps, so that the requests are large.
                let step = offset.next_power_of_two().min(PASSTHROUGH_READ_AHEAD);
                reader.prefetch(&[range.clone(), range.end..clip((range.end + step / 2).next_multiple_of(step))]);
                Some(if range.is_empty() { Vec::new() } else { vec![reader.read(range.clone(), range.end)?] })
            }
            (Handle::Live(inode), Some(caller)) => Some(vec![self.read_live(caller, inode, offset, len)?]),
            (Handle::Upload(upload), _) => Some(vec![upload.read(offset, len)?.into()]),
            (Handle::Directory(_) | Handle::Replay, _) => return Err(superseded()),
        };
        self.engine.report().counters.bytes_served.add(pieces.iter().flatten().map(|piece| piece.len() as u64).sum());
        Ok(pieces)
    }

    fn read_text(
        &self,
        caller: Option<&Caller>,
        inode: &Inode,
        handle: &TextHandle,
        offset: u64,
        len: usize,
        route: ReadRoute,
    ) -> Result<Option<Vec<Bytes>>> {
        let Node::Text(text) = &inode.node else { return Err(superseded()) };
        let reader = handle.reader.lock().clone();
        let pieces = match caller {
            Some(caller) => reader.read(offset, len, &caller.cancel)?,
            None => match reader.try_read(offset, len) {
                Some(pieces) => pieces,
                None => return Ok(None),
            },
        };
        let end = offset + len as u64;
        if route == ReadRoute::PageCache && !text.kernel_reads_past(end, reader.view()) {
            let Some(Caller { cancel, .. }) = caller else { return Ok(None) };
            reader.look_past(look_ahead_for(end), cancel)?;
            if !text.kernel_reads_past(end, reader.view()) {
                self.raise_kernel_size(inode, text, reader.view(), cancel)?;
            }
        }
        if route == ReadRoute::PageCache {
            let served = &mut text.state.lock().kernel.served;
            *served = end.max(*served);
        }
        if let Some(payer) = handle.payer.lock().take() {
            self.allowances.refund(payer, inode.number);
        }
        if !pieces.is_empty() {
            handle.polls.lock().count = 0;
        } else if route == ReadRoute::Direct && handle.note_end() && (text.is_retired() || !self.is_current(inode)) {
            return Err(replaced());
        }
        Ok(Some(pieces))
    }
}
