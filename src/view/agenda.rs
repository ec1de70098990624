//! Hands out a view's runs to workers, earliest first, within a window ahead of its reader.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{RunId, View};

/// The footer of a file up to this size may be read while that of an earlier one still is.
const SMALL_FILE_BYTES: u64 = 1 << 20;
/// What any run counts for at least, so that a window holds a bounded number of them.
const SMALLEST_WEIGHT: usize = 8 << 10;

#[derive(Clone, Copy, Debug)]
pub(super) enum Claim {
    /// Read the footer, which tells the file's runs.
    Open(usize),
    Run(RunId),
}

#[derive(Default)]
pub(super) struct Agenda {
    /// Nothing before this is wanted any more.
    pub wanted_from: RunId,
    /// By file: the runs not handed out, and the guessed text of each.
    pending: BTreeMap<usize, (Range<usize>, usize)>,
    pub next_file: usize,
    opening_large_file: Option<usize>,
    /// Handed out and not yet passed by the reader, with their weights.
    claimed: BTreeMap<RunId, usize>,
    pub claimed_weight: usize,
}

impl Agenda {
    pub fn pass(&mut self, wanted_from: RunId) {
        self.wanted_from = self.wanted_from.max(wanted_from);
        self.next_file = self.next_file.max(wanted_from.file);
        while let Some(oldest) = self.claimed.first_entry().filter(|oldest| *oldest.key() < wanted_from) {
            self.claimed_weight -= oldest.remove();
        }
    }

    pub fn opened(&mut self, view: &View, file: usize) {
        self.opening_large_file.take_if(|opening| *opening == file);
        self.claimed_weight -= self.claimed.remove(&RunId { file, run: 0 }).unwrap_or(0);
        if let Some(geometry) =
            view.parts[file].lengths.get().filter(|_| file < self.next_file).map(|lengths| lengths.lock().geometry)
        {
            self.pending.insert(file, (0..geometry.runs(), geometry.text_per_run));
        }
    }

    /// With no `window`, there is no reader to wait for. No one run weighs more than `heaviest`.
    pub fn claim(&mut self, view: &View, window: Option<usize>, heaviest: usize) -> Option<Claim> {
        let (claim, id, weight) = loop {
            if let Some(mut first) = self.pending.first_entry() {
                let (file, (runs, weight)) = (*first.key(), first.get_mut());
                if file == self.wanted_from.file {
                    runs.start = runs.start.max(self.wanted_from.run);
                }
                if file < self.wanted_from.file || runs.start >= runs.end {
                    first.remove();
                    continue;
                }
                let id = RunId { file, run: runs.start };
                break (Claim::Run(id), id, *weight);
            }
            let (file, part) = (self.next_file, view.parts.get(self.next_file)?);
            if window.is_some() && self.opening_large_file.is_some() {
                return None;
            }
            if part.lengths.get().is_none() {
                let weight =
                    if file == self.wanted_from.file { 0 } else { part.file.object.size.min(SMALL_FILE_BYTES) };
                break (Claim::Open(file), RunId { file, run: 0 }, weight as usize);
            }
            self.next_file += 1;
            self.opened(view, file);
        };
        if let Some(window) = window {
            let weight = weight.min(heaviest).max(SMALLEST_WEIGHT);
            // What lies after a run does not count against it, or the reader's next runs could starve.
            let after: usize = self.claimed.range(id..).map(|(_, weight)| weight).sum();
            if self.claimed_weight - after + weight > window {
                return None;
            }
            self.claimed_weight = self.claimed_weight + weight - self.claimed.insert(id, weight).unwrap_or(0);
        }
        match claim {
            Claim::Run(_) => self.pending.get_mut(&id.file)?.0.start += 1,
            Claim::Open(file) => {
                self.next_file += 1;
                self.opening_large_file = (view.parts[file].file.object.size > SMALL_FILE_BYTES).then_some(file);
            }
        }
        Some(claim)
    }
}
