//! What a write refuses, and how it shares out `--memory`.

use crate::cache::Budget;
use crate::report::{Error, Kind};
use crate::work;

pub const MAX_COLUMNS: usize = 10_000;
pub const MAX_PARTITIONS: usize = 100_000;
/// Lists and objects inside one another. Each list takes two of a Parquet schema's levels.
pub const MAX_NESTING: usize = 48;

/// The program itself, and freed memory that the allocator has not yet given back.
const OVERHEAD: usize = 48 << 20;
const SMALLEST_THREAD_SHARE: usize = 32 << 20;

pub fn too_many_columns() -> Error {
    Error::new(Kind::TooLarge, format_args!("there are more than {MAX_COLUMNS} columns"))
}

#[derive(Clone, Copy)]
pub struct Shares {
    total: usize,
    /// What is left for data.
    usable: usize,
}

impl Shares {
    pub fn new(Budget { total }: Budget) -> Self {
        Self { total, usable: total.saturating_sub(OVERHEAD).max(total / 4) }
    }

    /// The threads that encode. Each holds pages and a compressor of its own, so a small budget affords only one.
    pub fn threads(self) -> usize {
        (self.usable / SMALLEST_THREAD_SHARE).clamp(1, work::cores())
    }

    /// Small enough for a block and its cells to stay in a core's cache, yet with many rows of a wide table.
    pub fn block(self, columns: usize) -> usize {
        (columns << 11).max(256 << 10).min(self.usable / 128)
    }

    /// The text that is read ahead of the encoder. As cells and values it takes a few times as much.
    pub fn read_ahead(self) -> usize {
        (self.usable / 48).min(work::cores() * (4 << 20))
    }

    pub fn longest_row(self) -> usize {
        (self.total / 8).min(512 << 20)
    }

    /// Values that wait to be sorted into partitions. Sorting them takes as much again.
    pub fn unsorted(self) -> usize {
        (self.usable / 10).min(256 << 20)
    }

    /// Values that wait to be encoded.
    pub fn unencoded(self) -> usize {
        (self.usable / 32).min(work::cores() * (2 << 20))
    }

    /// The dictionaries and unfinished pages of all columns.
    pub fn encoders(self) -> usize {
        self.usable / 4
    }

    /// Finished pages that wait for the end of their row group.
    pub fn pages(self) -> usize {
        self.usable / 5
    }

    /// The share of each of so many files that are written at once.
    pub fn split(self, ways: usize) -> Self {
        Self { usable: self.usable / ways, ..self }
    }
}
