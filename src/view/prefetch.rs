//! Asks a remote store for bytes well before the jobs that decode them, in large requests and across files.

use std::collections::VecDeque;

use super::{RunId, View};
use crate::report::Result;

const LARGEST_SLAB: u64 = 16 << 20;
/// What a file counts for at least, so that many tiny ones are not all asked for at once.
const SMALLEST_SLAB: u64 = 32 << 10;

#[derive(Default)]
pub(super) struct Prefetcher {
    next: RunId,
    /// Where each slab of runs ends, and its bytes.
    ahead: VecDeque<(RunId, u64)>,
    ahead_bytes: u64,
}

impl Prefetcher {
    /// Keeps about `allowance` bytes asked for from `position` on.
    pub fn advance(&mut self, view: &View, position: RunId, allowance: u64, unmeasured_only: bool) -> Result<()> {
        while let Some((_, bytes)) = self.ahead.pop_front_if(|(end, _)| *end <= position) {
            self.ahead_bytes -= bytes;
        }
        self.next = self.next.max(position);
        let slab_bytes = (allowance / 4).min(LARGEST_SLAB);
        while self.next.file < view.parts.len() && self.ahead_bytes + slab_bytes <= allowance {
            let RunId { file, run } = self.next;
            let (runs, measured) = {
                let lengths = view.open_file(file)?.lock();
                (lengths.geometry.runs(), lengths.total().is_some())
            };
            let mut bytes = 0;
            self.next = RunId { file: file + 1, run: 0 };
            if run < runs && !(measured && unmeasured_only) {
                let (parquet, plan) = view.plan(file)?;
                let bytes_per_run =
                    plan.rows.leaves.iter().map(|leaf| parquet.leaf_bytes(*leaf)).sum::<u64>() / runs as u64 + 1;
                let mut end = (run + (slab_bytes / bytes_per_run).max(1) as usize).min(runs);
                let mut rows = plan.geometry.run_rows(run..end);
                // A whole row group is one stretch of bytes, where a part of it is a request for each column.
                let group_end = parquet.group_rows(parquet.group_of(rows.end - 1)).end;
                if group_end - rows.end <= rows.end - rows.start {
                    (rows.end, end) = (group_end, plan.geometry.runs_before(group_end).max(end));
                }
                view.engine
                    .catalog
                    .store()
                    .open(&parquet.object)?
                    .prefetch(&parquet.byte_ranges(&plan.rows.leaves, &rows));
                bytes = (bytes_per_run * (end - run) as u64).max(SMALLEST_SLAB);
                if end < runs {
                    self.next = RunId { file, run: end };
                }
            }
            self.ahead.push_back((self.next, bytes));
            self.ahead_bytes += bytes;
        }
        Ok(())
    }
}
