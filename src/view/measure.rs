//! The measuring pass. Callers share one, and it stops when the last of them leaves.

use std::sync::Arc;

use serde::Serialize;

use super::sweep::{Sweep, Task};
use super::{Engine, View};
use crate::report::Result;
use crate::work::{self, Cancel};

/// About how many times larger than its Parquet the text is.
const USUAL_EXPANSION: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    SizeOnly,
    /// A read will follow, so a view that fits in the cache is rendered now rather than decoded twice.
    Reading,
}

pub(super) struct Pass(Arc<Sweep>);

impl Drop for Pass {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// In bytes of Parquet.
#[derive(Clone, Debug, Serialize)]
pub struct Progress {
    pub view: String,
    pub done_bytes: u64,
    pub total_bytes: u64,
}

impl View {
    pub fn measure(self: &Arc<Self>, purpose: Purpose, cancel: &Cancel) -> Result<u64> {
        loop {
            if let Some(size) = self.size() {
                return Ok(size);
            }
            let pass = self.join_pass(purpose);
            pass.0.wait(cancel).inspect_err(|error| {
                // The next caller starts afresh, since the fault may pass.
                if error.kind() != crate::report::Kind::Interrupted {
                    *self.pass.lock() = std::sync::Weak::new();
                }
            })?;
        }
    }

    fn join_pass(self: &Arc<Self>, purpose: Purpose) -> Arc<Pass> {
        let mut current = self.pass.lock();
        current.upgrade().unwrap_or_else(|| {
            let fits = self.source_bytes() * USUAL_EXPANSION <= self.engine.text.capacity() as u64;
            let pass = Arc::new(Pass(Sweep::new(
                self.clone(),
                Task::Measure { keep_text: fits && purpose == Purpose::Reading },
            )));
            pass.0.start();
            *current = Arc::downgrade(&pass);
            let mut passes = self.engine.passes.lock();
            passes.retain(|pass| pass.strong_count() > 0);
            passes.push(current.clone());
            pass
        })
    }

    /// The size, if the index has all of it. Stops at the first file that it lacks.
    pub fn size_from_index(&self, cancel: &Cancel) -> Option<u64> {
        for (position, part) in self.parts.iter().enumerate().filter(|(_, part)| part.lengths.get().is_none()) {
            cancel.check().ok()?;
            if !self.engine.has_index(&part.file) {
                return None;
            }
            self.open_file(position).ok()?.lock().total()?;
        }
        self.size()
    }

    /// Finds what is wrong with the view as far as footers show it.
    pub fn read_footers(&self) -> Result<()> {
        (0..self.parts.len()).try_for_each(|position| self.open_file(position).map(drop))
    }

    /// How many bytes a pass would download. It reads the footers to tell.
    pub fn bytes_to_measure(&self, cancel: &Cancel) -> Result<u64> {
        let store = self.engine.catalog.store();
        let of_file = |position: &usize| {
            cancel.check()?;
            if self.open_file(*position)?.lock().total().is_some() {
                return Ok(0);
            }
            let (parquet, plan) = self.plan(*position)?;
            Ok(store.open(&parquet.object)?.uncached(&parquet.byte_ranges(&plan.rows.leaves, &(0..parquet.rows()))))
        };
        let positions = Vec::from_iter(0..if store.is_local() { 0 } else { self.parts.len() });
        Ok(work::try_map(&positions, store.concurrency(), of_file)?.into_iter().sum())
    }

    pub fn progress(&self) -> Progress {
        let done = self.parts.iter().filter_map(|part| {
            let lengths = part.lengths.get()?.lock();
            let share = (lengths.runs_measured() + 1) as f64 / (lengths.geometry.runs() + 1) as f64;
            Some((part.file.object.size as f64 * share) as u64)
        });
        Progress { view: self.name.clone(), done_bytes: done.sum(), total_bytes: self.source_bytes() }
    }
}

impl Engine {
    pub fn passes_under_way(&self) -> Vec<Progress> {
        let passes: Vec<_> = self.passes.lock().iter().filter_map(std::sync::Weak::upgrade).collect();
        passes.iter().map(|pass| pass.0.view.progress()).collect()
    }
}
