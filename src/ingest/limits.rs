//! What a write refuses, and how it shares out `--memory`.

use crate::cache::Budget;
use crate::report::{Error, Kind};
use crate::work;

pub const MAX_COLUMNS: usize = 10_000;
pub const MAX_PARTITIONS: usize = 100_000;
/// Lists and objects inside one another. Each list takes two of a Parquet schema's levels.
pub const MAX_NESTING: usize = 48;

pub fn too_many_columns() -> Error {
    Error::new(Kind::TooLarge, format_args!("there are more than {MAX_COLUMNS} columns"))
}

#[derive(Clone, Copy)]
pub struct Shares(pub Budget);

impl Shares {
    /// Small enough for a block and its cells to stay in a core's cache, yet with many rows of a wide table.
    pub fn block(self, columns: usize) -> usize {
        (columns << 11).max(256 << 10).min(self.0.total / 256)
    }

    /// The text that is read ahead of the encoder. As cells and values it takes a few times as much.
    pub fn read_ahead(self) -> usize {
        (self.0.total / 48).min(work::cores() * (4 << 20))
    }

    pub fn longest_row(self) -> usize {
        (self.0.total / 8).min(512 << 20)
    }

    /// Values that wait to be sorted into partitions. Sorting them takes as much again.
    pub fn unsorted(self) -> usize {
        (self.0.total / 10).min(256 << 20)
    }

    /// Values that wait to be encoded.
    pub fn unencoded(self) -> usize {
        (self.0.total / 32).min(work::cores() * (2 << 20))
    }

    /// The dictionaries and unfinished pages of all columns.
    pub fn encoders(self) -> usize {
        self.0.total / 4
    }

    /// Finished pages that wait for the end of their row group.
    pub fn pages(self) -> usize {
        self.0.total / 5
    }

    /// The share of each of so many files that are written at once.
    pub fn split(self, ways: usize) -> Self {
        Self(Budget { total: self.0.total / ways })
    }
}
