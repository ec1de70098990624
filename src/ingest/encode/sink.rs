//! Takes batches in order, and splits their rows into partitions and files.

use std::path::PathBuf;

use arrow::array::RecordBatch;

use super::Settings;
use super::file::FileEncoder;
use super::settings::Grouping;
use super::sorter::Sorter;
use crate::ingest::commit::Staging;
use crate::ingest::convert::Keys;
use crate::ingest::limits::Shares;
use crate::report::Result;
use crate::work::{self, Cancel};

pub struct StagedFile {
    pub path: PathBuf,
    /// Its partition's path below the destination.
    pub directory: String,
    pub rows: u64,
}

#[derive(Clone, Copy)]
pub struct Workplace<'a> {
    pub settings: &'a Settings,
    pub staging: &'a Staging,
    pub cancel: &'a Cancel,
    pub shares: Shares,
    pub threads: usize,
}

pub struct Sink<'a> {
    place: Workplace<'a>,
    route: Route<'a>,
}

enum Route<'a> {
    Direct(Box<Series<'a>>),
    Sorted(Box<Sorter<'a>>),
}

impl<'a> Sink<'a> {
    pub fn new(
        settings: &'a Settings,
        partitioned: bool,
        staging: &'a Staging,
        shares: Shares,
        cancel: &'a Cancel,
    ) -> Self {
        let place = Workplace { settings, staging, cancel, shares, threads: shares.threads() };
        // A number of row groups can only be met once the rows have been counted.
        let route = if partitioned || matches!(settings.grouping, Grouping::Count(_)) {
            Route::Sorted(Sorter::new(place).into())
        } else {
            Route::Direct(Series::new(place, "", None).into())
        };
        Self { place, route }
    }

    /// `first` is the position in `keys` of the batch's first row.
    pub fn write(&mut self, batch: RecordBatch, keys: &Keys, first: usize) -> Result<()> {
        match &mut self.route {
            Route::Direct(series) => series.write(batch),
            Route::Sorted(sorter) => sorter.add(batch, keys, first),
        }
    }

    /// The files, by partition and then in the order of their rows.
    pub fn finish(self) -> Result<Vec<StagedFile>> {
        let mut sorter = match self.route {
            Route::Direct(series) => return series.finish(),
            Route::Sorted(sorter) => sorter,
        };
        let held = sorter.take_held()?;
        sorter.partitions.sort_keys();
        let partitions: Vec<_> = sorter.partitions.iter().collect();

        let at_once = partitions.len().clamp(1, self.place.threads);
        let place =
            Workplace { shares: self.place.shares.split(at_once), threads: self.place.threads / at_once, ..self.place };
        let files = work::try_map(&partitions, at_once, |(directory, partition)| {
            let mut series = Series::new(place, directory, Some(partition.rows));
            sorter.replay(partition, &held, |batch| series.write(batch))?;
            series.finish()
        })?;
        Ok(files.into_iter().flatten().collect())
    }

    /// A file with the columns and no row.
    pub fn empty_file(
        settings: &'a Settings,
        staging: &'a Staging,
        shares: Shares,
        cancel: &'a Cancel,
    ) -> Result<Vec<StagedFile>> {
        let mut series = Series::new(Workplace { settings, staging, cancel, shares, threads: 1 }, "", Some(0));
        series.open = Some(series.start_file()?);
        series.finish()
    }
}

/// The files of one partition.
struct Series<'a> {
    place: Workplace<'a>,
    directory: String,
    rows_left: Option<usize>,
    open: Option<(PathBuf, FileEncoder<'a>)>,
    finished: Vec<StagedFile>,
}

impl<'a> Series<'a> {
    fn new(place: Workplace<'a>, directory: &str, rows: Option<usize>) -> Self {
        Self { place, directory: directory.to_owned(), rows_left: rows, open: None, finished: Vec::new() }
    }

    fn start_file(&self) -> Result<(PathBuf, FileEncoder<'a>)> {
        let (path, file) = self.place.staging.create()?;
        let rows = self.rows_left.map(|rows| rows.min(self.place.settings.rows_per_file));
        Ok((path, FileEncoder::new(file, self.place, rows)))
    }

    fn write(&mut self, mut batch: RecordBatch) -> Result<()> {
        let most = self.place.settings.rows_per_file;
        while batch.num_rows() > 0 {
            self.place.cancel.check()?;
            let (_, encoder) = match self.open {
                Some(ref mut open) => open,
                None => self.open.insert(self.start_file()?),
            };
            let taken = batch.num_rows().min(most - encoder.rows);
            encoder.write(batch.slice(0, taken))?;
            batch = batch.slice(taken, batch.num_rows() - taken);
            if encoder.rows == most {
                self.end_file()?;
            }
        }
        Ok(())
    }

    fn end_file(&mut self) -> Result<()> {
        let Some((path, encoder)) = self.open.take() else { return Ok(()) };
        let rows = encoder.rows;
        encoder.finish()?;
        self.rows_left = self.rows_left.map(|left| left - rows);
        self.finished.push(StagedFile { path, directory: self.directory.clone(), rows: rows as u64 });
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<StagedFile>> {
        self.end_file()?;
        Ok(self.finished)
    }
}
