//! What is known so far of the text lengths of one file in one view.

use std::collections::BTreeMap;

use super::Geometry;
use crate::report::{Error, Result};

/// Where a run's text is split, because its footer understated it and it would not fit in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cut {
    pub row: u64,
    /// From the start of the run.
    pub offset: u64,
}

#[derive(Clone, Debug, Default)]
pub struct RunLengths {
    pub len: u64,
    /// For each of the run's segments, each column's length.
    pub columns: Vec<u64>,
    pub cuts: Vec<Cut>,
}

pub enum Located {
    /// The run that holds the offset, or else the first one not yet measured, with where it starts.
    Run(usize, u64),
    PastEnd,
}

#[derive(Debug, Default)]
pub struct FileLengths {
    pub geometry: Geometry,
    /// Where each run ends, up to the first that is not measured.
    ends: Vec<u64>,
    /// The lengths of measured runs after that one.
    ahead: BTreeMap<usize, u64>,
    /// By segment and column. Given up to the index once the file is measured.
    columns: Vec<u64>,
}

impl FileLengths {
    pub fn unmeasured(geometry: Geometry) -> Self {
        Self { geometry, ..Self::default() }
    }

    pub fn measured(geometry: Geometry, run_len: impl Fn(usize) -> u64) -> Self {
        let mut end = 0;
        let ends = (0..geometry.runs()).map(|run| (end += run_len(run), end).1).collect();
        Self { geometry, ends, ..Self::default() }
    }

    /// How far the text is known to reach.
    pub fn known_len(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn total(&self) -> Option<u64> {
        (self.ends.len() == self.geometry.runs()).then(|| self.known_len())
    }

    pub fn runs_measured(&self) -> usize {
        self.ends.len() + self.ahead.len()
    }

    fn start(&self, run: usize) -> u64 {
        run.checked_sub(1).map_or(0, |before| self.ends[before])
    }

    pub fn run_len(&self, run: usize) -> Option<u64> {
        self.ends.get(run).map(|end| end - self.start(run)).or_else(|| self.ahead.get(&run).copied())
    }

    pub fn locate(&self, offset: u64) -> Located {
        match self.ends.partition_point(|end| *end <= offset) {
            run if run == self.geometry.runs() => Located::PastEnd,
            run => Located::Run(run, self.start(run)),
        }
    }

    /// If this completes the file, gives the lengths by segment and column.
    pub fn record(&mut self, run: usize, lengths: &RunLengths) -> Result<Option<Vec<u64>>> {
        match self.run_len(run) {
            // The kernel takes a short reply for end of file, so `cat` would exit 0 on half a table.
            Some(known) if known != lengths.len => {
                let cause = format!("a segment has {} bytes of text, and the index says {known}", lengths.len);
                return Err(Error::new(crate::report::Kind::Unavailable, cause));
            }
            Some(_) => return Ok(None),
            None => {}
        }
        let segments = self.geometry.run_segments(run);
        let per_segment = lengths.columns.len() / segments.len();
        self.columns.resize(self.columns.len().max(segments.end * per_segment), 0);
        self.columns[segments.start * per_segment..segments.end * per_segment].copy_from_slice(&lengths.columns);
        self.ahead.insert(run, lengths.len);
        while let Some(len) = self.ahead.remove(&self.ends.len()) {
            self.ends.push(self.known_len() + len);
        }
        Ok(self.total().map(|_| {
            self.ahead = BTreeMap::new();
            std::mem::take(&mut self.columns)
        }))
    }
}
