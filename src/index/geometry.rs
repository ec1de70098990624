//! How a file's rows fall into segments, and a view's segments into runs.
//!
//! Segments depend on the footer alone, so every view of a file has the same ones. A run is what one
//! job renders: one segment, or several if the view has only a few of the file's columns.

use std::ops::Range;

use parquet::basic::Type as PhysicalType;

use crate::decode::ParquetFile;
use crate::report::{Error, Result};

/// About this much text makes a job worth handing over, and still fits the processor's cache.
const TEXT_PER_JOB: u64 = 1 << 20;
/// A job has a cost for each column too, so wide tables get larger ones.
const TEXT_PER_COLUMN: u64 = 8 << 10;
const MAX_TEXT_PER_JOB: u64 = 8 << 20;
const MAX_SEGMENT_ROWS: u64 = 1 << 16;
const MAX_RUN_ROWS: u64 = 1 << 18;
/// Segments times columns: 8 bytes each while the file is measured.
const MAX_LENGTHS: u64 = 1 << 27;

#[derive(Clone, Copy, Debug, Default)]
pub struct Geometry {
    pub rows: u64,
    segment_rows: u64,
    run_segments: u64,
    /// A guess from the footer.
    pub text_per_run: usize,
}

impl Geometry {
    /// For a view of `leaves` that adds `literal_len` bytes to each row. Tests make segments tiny with `fixed_rows`.
    pub fn new(file: &ParquetFile, leaves: &[usize], literal_len: usize, fixed_rows: Option<u64>) -> Result<Self> {
        let rows = file.rows();
        let text: Vec<u64> = (0..file.leaves()).map(|leaf| guess_text(file, leaf)).collect();
        let per_row = |text: u128| (text.div_ceil(rows.max(1).into()) as u64).clamp(1, u32::MAX.into());
        let per_job = |leaves: usize| (leaves as u64 * TEXT_PER_COLUMN).clamp(TEXT_PER_JOB, MAX_TEXT_PER_JOB);
        let whole_row = per_row(text.iter().copied().map(u128::from).sum());
        let segment_rows = fixed_rows.unwrap_or(per_job(file.leaves()) / whole_row).clamp(1, MAX_SEGMENT_ROWS);
        if rows / segment_rows * file.leaves().max(1) as u64 > MAX_LENGTHS {
            return Err(Error::corrupt("its footer claims more text than one file may hold"));
        }
        let view_row = per_row(leaves.iter().map(|leaf| u128::from(text[*leaf])).sum()) + literal_len as u64;
        let run_segments = ((per_job(leaves.len()) / view_row).min(fixed_rows.map_or(MAX_RUN_ROWS, |rows| 2 * rows))
            / segment_rows)
            .max(1);
        let text_per_run = (view_row * (run_segments * segment_rows).min(rows)) as usize;
        Ok(Self { rows, segment_rows, run_segments, text_per_run })
    }

    pub fn segments(&self) -> usize {
        self.rows.div_ceil(self.segment_rows.max(1)) as usize
    }

    pub fn runs(&self) -> usize {
        self.segments().div_ceil(self.run_segments.max(1) as usize)
    }

    /// How many runs of full length lie wholly before `row`.
    pub fn runs_before(&self, row: u64) -> usize {
        (row / (self.segment_rows * self.run_segments)) as usize
    }

    pub fn run_segments(&self, run: usize) -> Range<usize> {
        let size = self.run_segments as usize;
        run * size..((run + 1) * size).min(self.segments())
    }

    pub fn segment_rows(&self, segments: Range<usize>) -> Range<u64> {
        segments.start as u64 * self.segment_rows..(segments.end as u64 * self.segment_rows).min(self.rows)
    }

    pub fn run_rows(&self, runs: Range<usize>) -> Range<u64> {
        self.segment_rows(self.run_segments(runs.start).start..self.run_segments(runs.end - 1).end)
    }
}

fn guess_text(file: &ParquetFile, leaf: usize) -> u64 {
    let of_chunk = |group: usize| {
        let chunk = file.chunk(group, leaf);
        let levels = chunk.num_values().max(0) as u64;
        let nulls = chunk.statistics().and_then(|statistics| statistics.null_count_opt()).unwrap_or(0);
        let (per_value, at_least) = match chunk.column_type() {
            PhysicalType::BOOLEAN => (5, 0),
            PhysicalType::INT32 => (6, 0),
            PhysicalType::INT64 | PhysicalType::FLOAT => (9, 0),
            PhysicalType::DOUBLE => (12, 0),
            PhysicalType::INT96 => (29, 0),
            PhysicalType::FIXED_LEN_BYTE_ARRAY => (chunk.column_descr().type_length().max(0) as u64, 0),
            PhysicalType::BYTE_ARRAY => {
                (8, chunk.unencoded_byte_array_data_bytes().unwrap_or(0).max(chunk.uncompressed_size()))
            }
        };
        levels.saturating_sub(nulls).saturating_mul(per_value).max(at_least.max(0) as u64).saturating_add(levels)
    };
    (0..file.metadata.num_row_groups()).map(of_chunk).fold(0, u64::saturating_add)
}
