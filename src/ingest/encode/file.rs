//! Writes one Parquet file, with its columns encoded in parallel.

use std::cmp::{Ordering, Reverse};
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{RecordBatch, make_comparator};
use arrow::compute::SortOptions;
use parking_lot::Mutex;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::file::writer::SerializedFileWriter;

use super::pages::GroupPages;
use super::settings::Grouping;
use super::sink::Workplace;
use crate::report::{Error, Result};
use crate::work;

/// Below this, starting threads costs more than they save.
const BYTES_WORTH_THREADS: usize = 256 << 10;

pub struct FileEncoder<'a> {
    place: Workplace<'a>,
    /// Until the first rows show which columns repeat themselves.
    unopened: Option<File>,
    writer: Option<SerializedFileWriter<File>>,
    /// Those of the open row group.
    columns: Vec<Mutex<Column>>,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    /// Known wherever the grouping depends on it.
    expected_rows: Option<usize>,
    pub rows: usize,
    group_start: usize,
    groups: usize,
    previous_row: Option<RecordBatch>,
}

struct Column {
    index: usize,
    leaves: Vec<ArrowColumnWriter>,
    cost: Duration,
}

impl<'a> FileEncoder<'a> {
    pub fn new(file: File, place: Workplace<'a>, expected_rows: Option<usize>) -> Self {
        Self {
            place,
            unopened: Some(file),
            writer: None,
            columns: Vec::new(),
            waiting: Vec::new(),
            waiting_bytes: 0,
            expected_rows,
            rows: 0,
            group_start: 0,
            groups: 0,
            previous_row: None,
        }
    }

    pub fn write(&mut self, mut batch: RecordBatch) -> Result<()> {
        let row_bytes = batch_bytes(&batch) / batch.num_rows().max(1) + 1;
        while batch.num_rows() > 0 {
            let taken = self.room_in_group(&batch)?.min(batch.num_rows());
            if taken == 0 {
                self.end_group()?;
                continue;
            }
            if let Grouping::Runs(_) = self.place.settings.grouping {
                self.previous_row = Some(batch.slice(taken - 1, 1));
            }
            self.waiting.push(batch.slice(0, taken));
            self.waiting_bytes += taken * row_bytes;
            self.rows += taken;
            batch = batch.slice(taken, batch.num_rows() - taken);
        }
        if self.waiting_bytes >= self.place.shares.unencoded() { self.encode_waiting() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<()> {
        self.end_group()?;
        self.writer()?.finish()?;
        Ok(())
    }

    /// How many of the first rows of `batch` may join the open row group.
    fn room_in_group(&self, batch: &RecordBatch) -> Result<usize> {
        Ok(match &self.place.settings.grouping {
            Grouping::MostRows(most) => most - (self.rows - self.group_start),
            Grouping::Count(count) => {
                let total = self.expected_rows.unwrap_or(usize::MAX) as u128;
                let end = total * (self.groups as u128 + 1) / total.min(*count as u128);
                end as usize - self.rows
            }
            Grouping::Runs(columns) => {
                let run = self.previous_row.as_ref().unwrap_or(batch);
                let comparator = |column: &usize| {
                    make_comparator(run.column(*column), batch.column(*column), SortOptions::default())
                };
                let comparators =
                    columns.iter().map(comparator).collect::<Result<Vec<_>, _>>().map_err(Error::invalid)?;
                let continues = |row: &usize| comparators.iter().all(|compare| compare(0, *row) == Ordering::Equal);
                (0..batch.num_rows()).take_while(continues).count()
            }
        })
    }

    fn writer(&mut self) -> Result<&mut SerializedFileWriter<File>> {
        let Workplace { settings, staging, shares, .. } = self.place;
        if let Some(file) = self.unopened.take() {
            let most = if let Grouping::MostRows(most) = settings.grouping { most } else { usize::MAX };
            let group_rows = self.expected_rows.unwrap_or(settings.rows_per_file).min(most);
            let properties = settings.properties(&self.waiting, group_rows, staging, shares);
            self.writer =
                Some(SerializedFileWriter::new(file, settings.storage.parquet.root_schema_ptr(), properties.into())?);
        }
        self.writer.as_mut().ok_or_else(|| Error::invalid("the file could not be started"))
    }

    fn start_group(&mut self) -> Result<()> {
        let (Workplace { settings, staging, shares, .. }, group) = (self.place, self.groups);
        let factory = ArrowRowGroupWriterFactory::try_new(self.writer()?, settings.storage.arrow.clone())?
            .with_page_store_factory(Arc::new(GroupPages::new(shares.pages(), staging.directory())));
        let column = |index| Mutex::new(Column { index, leaves: Vec::new(), cost: Duration::ZERO });
        self.columns = (0..settings.storage.arrow.fields().len()).map(column).collect();
        for (leaf, writer) in factory.create_column_writers(group)?.into_iter().enumerate() {
            self.columns[settings.storage.parquet.get_column_root_idx(leaf)].get_mut().leaves.push(writer);
        }
        Ok(())
    }

    fn encode_waiting(&mut self) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        if self.columns.is_empty() {
            self.start_group()?;
        }
        let threads =
            if std::mem::take(&mut self.waiting_bytes) < BYTES_WORTH_THREADS { 1 } else { self.place.threads };
        let (waiting, fields) = (std::mem::take(&mut self.waiting), self.place.settings.storage.arrow.fields());
        // The slowest column starts first, so that no core waits long at the end.
        self.columns.sort_by_cached_key(|column| Reverse(column.lock().cost));
        work::try_map(&self.columns, threads, |column| {
            let (column, started) = (&mut *column.lock(), Instant::now());
            for batch in &waiting {
                let leaves = compute_leaves(&fields[column.index], batch.column(column.index))?;
                column.leaves.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf))?;
            }
            column.cost += started.elapsed();
            Ok(())
        })?;
        Ok(())
    }

    fn end_group(&mut self) -> Result<()> {
        self.encode_waiting()?;
        if self.columns.is_empty() {
            return Ok(());
        }
        let mut columns: Vec<Column> = self.columns.drain(..).map(Mutex::into_inner).collect();
        columns.sort_by_key(|column| column.index);
        let writer = self.writer()?;
        let start = writer.bytes_written() as u64;
        let mut group = writer.next_row_group()?;
        for leaf in columns.into_iter().flat_map(|column| column.leaves) {
            leaf.close()?.append_to_row_group(&mut group)?;
        }
        group.close()?;
        // Starts writing to disk now, so that little is left for the sync at the end.
        _ = rustix::fs::fadvise(writer.inner(), start, None, rustix::fs::Advice::DontNeed);
        (self.group_start, self.groups, self.previous_row) = (self.rows, self.groups + 1, None);
        Ok(())
    }
}

/// Counts only the batch's own rows of the buffers that it shares.
pub fn batch_bytes(batch: &RecordBatch) -> usize {
    const ARRAY_OVERHEAD: usize = 256;
    let size = |array: &arrow::array::ArrayRef| array.to_data().get_slice_memory_size().unwrap_or(0) + ARRAY_OVERHEAD;
    batch.columns().iter().map(size).sum()
}
