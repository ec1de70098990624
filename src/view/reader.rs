//! One program's reading of a view. It reads ahead for as long as the program keeps going.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parking_lot::Mutex;

use super::job::{Piece, TextKey};
use super::layout::Spot;
use super::sweep::{Sweep, Task};
use super::{Purpose, RunId, View};
use crate::report::Result;
use crate::work::Cancel;

/// The kernel's own read-ahead may come out of order by this much.
const REORDERING: u64 = 2 << 20;
/// A program that has read less in a row may be `head`, and gets no read-ahead.
const STREAK_TO_READ_AHEAD: usize = 48 << 10;
const STREAK_OF_EXPECTED_SCAN: usize = 2 << 20;
/// After this much in a row, text that was read leaves the cache, and its buffers are reused while warm.
const STREAK_TO_DROP_BEHIND: usize = 3 << 20;
/// An offset this far past what is measured is reached sooner by measuring than by rendering.
const FAR_AHEAD: u64 = 64 << 20;
/// Up to this many scans at once, the runs that their requests hold are too little to matter.
const FEW_SCANS: usize = 4;
const TINY_FILE_BYTES: u64 = 64 << 10;

/// Whether a program will read on for a megabyte or more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scan {
    Likely,
    Certain,
}

pub struct Reader {
    view: Arc<View>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    next_offset: u64,
    streak: usize,
    sweep: Option<Arc<Sweep>>,
    /// The last run that was read from.
    position: RunId,
    /// The last pieces read, oldest first.
    behind: VecDeque<TextKey>,
}

impl Reader {
    pub fn new(view: Arc<View>) -> Self {
        view.readers.fetch_add(1, Relaxed);
        Self { view, state: Mutex::default() }
    }

    pub fn view(&self) -> &Arc<View> {
        &self.view
    }

    /// The text from `offset` on: `len` bytes, or all that is left.
    pub fn read(&self, offset: u64, len: usize, cancel: &Cancel) -> Result<Vec<Bytes>> {
        self.gather(offset, len, Some(cancel)).map(Option::unwrap_or_default)
    }

    /// The same, unless it would have to wait.
    pub fn try_read(&self, offset: u64, len: usize) -> Option<Vec<Bytes>> {
        self.gather(offset, len, None).ok()?
    }

    /// Waits until the text is known to reach past `offset`, or its size is known.
    pub fn look_past(&self, offset: u64, cancel: &Cancel) -> Result<()> {
        if self.view.known_len() > offset || self.view.size().is_some() {
            Ok(())
        } else {
            self.text_at(offset, Some(cancel)).map(drop)
        }
    }

    /// Reads ahead from the start, for a program that reads on. Downloads cost money, so a likely scan earns them slowly.
    pub fn expect_scan(&self, offset: u64, scan: Scan) {
        self.note_read(offset, 0);
        let is_bold = scan == Scan::Certain || self.view.engine.catalog.store().is_local();
        self.state.lock().streak = if is_bold { STREAK_OF_EXPECTED_SCAN } else { 4 * STREAK_TO_READ_AHEAD };
    }

    /// Writes the text from `offset` to its end, and gives where that is.
    pub fn copy_to(&self, mut offset: u64, out: &mut impl Write, cancel: &Cancel) -> Result<u64> {
        self.expect_scan(offset, Scan::Certain);
        while let Some(text) = self.text_at(offset, Some(cancel))?.filter(|text| !text.is_empty()) {
            self.note_read(offset, text.len());
            out.write_all(&text)?;
            offset += text.len() as u64;
        }
        Ok(offset)
    }

    fn gather(&self, offset: u64, len: usize, wait: Option<&Cancel>) -> Result<Option<Vec<Bytes>>> {
        self.note_read(offset, 0);
        let (mut pieces, mut gathered) = (Vec::with_capacity(2), 0);
        while gathered < len {
            let Some(mut text) = self.text_at(offset + gathered as u64, wait)? else { return Ok(None) };
            if text.is_empty() {
                break;
            }
            text.truncate(len - gathered);
            gathered += text.len();
            // A slice keeps its whole run alive while this waits for the next, whatever the cache has evicted.
            if gathered < len && wait.is_some() && self.view.engine.sweeps.load(Relaxed) > FEW_SCANS {
                text = Bytes::copy_from_slice(&text);
            }
            pieces.push(text);
        }
        self.note_read(offset, gathered);
        Ok(Some(pieces))
    }

    fn note_read(&self, offset: u64, len: usize) {
        let mut state = self.state.lock();
        let end = offset + len as u64;
        if offset.abs_diff(state.next_offset) > REORDERING {
            state.sweep.take().inspect(|sweep| sweep.stop());
            (state.streak, state.next_offset, state.position) = (0, offset, RunId::default());
        }
        // Only text that follows on counts, so that hopping about in a small view earns nothing.
        if offset <= state.next_offset + STREAK_TO_READ_AHEAD as u64 * 8 {
            state.streak += end.saturating_sub(state.next_offset.max(offset)) as usize;
        }
        state.next_offset = state.next_offset.max(end);
    }

    /// Tells the sweep where the reader is. True if it is reading on and on.
    fn arrive(&self, position: RunId) -> bool {
        let mut state = self.state.lock();
        let streak = state.streak;
        state.position = state.position.max(position);
        if streak >= STREAK_TO_READ_AHEAD {
            let position = state.position;
            state.sweep.get_or_insert_with(|| Sweep::new(self.view.clone(), Task::ReadAhead)).follow(position, streak);
        }
        state.sweep.is_some()
    }

    /// Sleeping on each tiny run that a worker has yet to finish would cost more than the run. True if it did another.
    fn help_while_waiting(&self, piece: &Piece) -> bool {
        let is_tiny = self.view.parts[piece.id.file].file.object.size < TINY_FILE_BYTES;
        let sweep = (is_tiny && self.view.engine.text.is_loading(&piece.key)).then(|| self.state.lock().sweep.clone());
        sweep.flatten().is_some_and(|sweep| sweep.help())
    }

    fn drop_behind(&self, key: TextKey) {
        let mut state = self.state.lock();
        if !state.behind.contains(&key) {
            state.behind.push_back(key);
        }
        let is_lone_scan = state.streak >= STREAK_TO_DROP_BEHIND && self.view.readers.load(Relaxed) == 1;
        let passed = (state.behind.len() > 2).then(|| state.behind.pop_front()).flatten();
        drop(state);
        if let Some(passed) = passed.filter(|_| is_lone_scan) {
            self.view.engine.text.remove(&passed);
        }
    }

    /// Some text from `offset` on, which is empty only at the end. `None` if that takes a wait that is not allowed.
    fn text_at(&self, offset: u64, wait: Option<&Cancel>) -> Result<Option<Bytes>> {
        let view = &self.view;
        loop {
            let (id, start) = match view.locate(offset) {
                Spot::Header => return Ok(Some(view.header.slice(offset as usize..))),
                Spot::End => return Ok(Some(Bytes::new())),
                Spot::Run(id, start) => (id, start),
                Spot::Unopened(file) => {
                    if file + 1 < view.parts.len() {
                        self.arrive(RunId { file, run: 0 });
                    }
                    let Some(cancel) = wait else { return Ok(None) };
                    cancel.check()?;
                    view.open_file(file)?;
                    continue;
                }
            };
            let (scanning, piece) = (self.arrive(id), view.piece(id, offset - start));
            let text = match (view.cached_text(&piece), wait) {
                (Some(text), _) => text,
                (None, None) => return Ok(None),
                (None, Some(cancel)) if offset - start > FAR_AHEAD && view.run_len(id).is_none() => {
                    view.measure(Purpose::SizeOnly, cancel)?;
                    continue;
                }
                (None, Some(cancel)) if cancel.check().is_ok() && self.help_while_waiting(&piece) => continue,
                (None, Some(cancel)) => cancel.check().and_then(|()| view.text(&piece, scanning))?,
            };
            self.drop_behind(piece.key);
            if let Some(within) =
                usize::try_from(offset - start - piece.offset).ok().filter(|within| *within < text.bytes.len())
            {
                return Ok(Some(text.bytes.slice(within..)));
            }
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.state.get_mut().sweep.take().inspect(|sweep| sweep.stop());
        self.view.readers.fetch_sub(1, Relaxed);
    }
}
