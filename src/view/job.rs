//! Renders or measures one run of one file, and files the lengths that it finds.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use std::time::Duration;

use bytes::Bytes;

use super::plan::FilePlan;
use super::{RunId, View};
use crate::cache::{Fingerprint, Weigh};
use crate::decode::Job;
use crate::index::{Cut, RunLengths};
use crate::report::{Error, Kind, Result, catch_panic};
use crate::text::Renderer;

/// A run that turns out longer is split into pieces of about this size.
const MAX_PIECE_BYTES: usize = 16 << 20;
/// On a busy mount, the first rows of a view overtake jobs that have waited for less than this.
const YIELD_TO_HEAD: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TextKey {
    shape: Fingerprint,
    file: Fingerprint,
    run: usize,
    /// The row at which a later piece of a split run starts.
    from_row: Option<u64>,
}

pub struct Text {
    pub bytes: Bytes,
    capacity: usize,
    /// Of the whole run, if this is its first piece.
    lengths: Arc<RunLengths>,
}

impl Weigh for Text {
    fn weight(&self) -> usize {
        self.capacity + 8 * self.lengths.columns.len()
    }
}

/// The part of a run that is held in memory as one.
pub(super) struct Piece {
    pub id: RunId,
    pub key: TextKey,
    /// From the start of the run.
    pub offset: u64,
    /// For a later piece: the row that it ends before, if the run goes on, and its length.
    later: Option<(Option<u64>, u64)>,
}

impl View {
    /// The piece of the run that holds `offset`, as far as it is known how the run is split.
    pub(super) fn piece(&self, id: RunId, offset: u64) -> Piece {
        let key =
            |from_row| TextKey { shape: self.shape, file: self.parts[id.file].file.identity, run: id.run, from_row };
        let later = self.split_runs.lock().get(&id).and_then(|lengths| {
            let position = lengths.cuts.partition_point(|cut| cut.offset <= offset).checked_sub(1)?;
            let (cut, next) = (lengths.cuts[position], lengths.cuts.get(position + 1));
            let len = next.map_or(lengths.len, |next| next.offset) - cut.offset;
            Some(Piece {
                id,
                key: key(Some(cut.row)),
                offset: cut.offset,
                later: Some((next.map(|next| next.row), len)),
            })
        });
        later.unwrap_or_else(|| Piece { id, key: key(None), offset: 0, later: None })
    }

    /// The text, if it is cached and needs nothing recorded.
    pub(super) fn cached_text(&self, piece: &Piece) -> Option<Arc<Text>> {
        let text = self.engine.text.get(&piece.key)?;
        (piece.later.is_some() || text.lengths.cuts.is_empty() && self.run_len(piece.id) == Some(text.lengths.len))
            .then_some(text)
    }

    /// Readers who want the same piece share one job.
    pub(super) fn text(&self, piece: &Piece, scanning: bool) -> Result<Arc<Text>> {
        let text = self.engine.text.get_or_load(&piece.key, || self.run(piece, true, scanning))?;
        match piece.later {
            None => self.record(piece.id, &text.lengths)?,
            Some((_, len)) if len == text.bytes.len() as u64 => {}
            Some(_) => {
                return Err(Error::new(Kind::Unavailable, "a segment's text changed its length").in_file(&self.name));
            }
        }
        Ok(text)
    }

    pub(super) fn measure_run(&self, id: RunId) -> Result<()> {
        self.record(id, &catch_panic(|| self.run(&self.piece(id, 0), false, true))?.lengths)
    }

    fn record(&self, id: RunId, lengths: &Arc<RunLengths>) -> Result<()> {
        if !lengths.cuts.is_empty() {
            self.split_runs.lock().insert(id, lengths.clone());
        }
        let completed = self.open_file(id.file)?.lock().record(id.run, lengths);
        if let Some(columns) = completed.map_err(|error| error.in_file(self.describe(&self.parts[id.file].file)))? {
            let (parquet, plan) = self.plan(id.file)?;
            self.engine.index.save(&parquet, &plan.index_keys(), &columns);
        }
        Ok(())
    }

    fn run(&self, piece: &Piece, render: bool, scanning: bool) -> Result<Text> {
        let (file, (parquet, plan)) = (&self.parts[piece.id.file].file, self.plan(piece.id.file)?);
        let all = plan.geometry.run_rows(piece.id.run..piece.id.run + 1);
        let rows = piece.key.from_row.unwrap_or(all.start)..piece.later.and_then(|(end, _)| end).unwrap_or(all.end);
        let counters = &self.engine.report().counters;
        let counter = if render { &counters.segments_rendered } else { &counters.segments_measured };
        counter.add(plan.geometry.run_segments(piece.id.run).len() as u64);
        catch_panic(|| {
            let job = Job::new(&self.engine.catalog.decoder, &parquet, rows, scanning)?;
            if !self.engine.catalog.store().is_local() {
                job.prefetch(&plan.rows.leaves);
            }
            self.write_rows(piece, &plan, &job, render)
        })
        .map_err(|error| error.in_file(self.describe(file)))
    }

    fn write_rows(&self, piece: &Piece, plan: &FilePlan, job: &Job, render: bool) -> Result<Text> {
        let (file, geometry) = (&self.parts[piece.id.file].file, &plan.geometry);
        let piece_bytes =
            if piece.later.is_some() { u64::MAX } else { MAX_PIECE_BYTES.min(self.engine.budget.text() / 2) as u64 };
        let known_len = piece.later.map(|(_, len)| len).or(self.run_len(piece.id));
        let guess = geometry.text_per_run.max(self.last_run_len.load(Relaxed).min(4 * geometry.text_per_run)) / 8 * 9;
        let capacity = if render { known_len.unwrap_or(guess as u64).min(piece_bytes) as usize + 256 } else { 0 };
        let memory = capacity + job.file.working_set(&plan.rows.leaves, job.rows.start) + (1 << 20);
        let is_head = piece.id == RunId::default() && !job.scanning;
        let _permit = self.engine.permits.acquire(memory, if is_head { Duration::ZERO } else { YIELD_TO_HEAD });

        let on_fault = |error| self.tolerate(file, error);
        let mut renderer = Renderer::new(&plan.rows, job, &on_fault)?;
        let (mut bytes, mut lengths) = (Vec::with_capacity(capacity), RunLengths::default());
        for segment in geometry.run_segments(piece.id.run) {
            let first_column = lengths.columns.len();
            lengths.columns.resize(first_column + plan.rows.length_keys.len(), 0);
            for mut live in file.live_rows(intersection(geometry.segment_rows(segment..segment + 1), &job.rows))? {
                while !live.is_empty() {
                    if lengths.len - lengths.cuts.last().map_or(0, |cut| cut.offset) >= piece_bytes {
                        lengths.cuts.push(Cut { row: live.start, offset: lengths.len });
                    }
                    let out = (render && lengths.cuts.is_empty()).then_some(&mut bytes);
                    lengths.len += renderer.block(&mut live, out, &mut lengths.columns[first_column..])? as u64;
                }
            }
        }
        self.last_run_len.store(lengths.len as usize, Relaxed);
        Ok(Text { capacity: bytes.capacity(), bytes: bytes.into(), lengths: Arc::new(lengths) })
    }
}

fn intersection(a: Range<u64>, b: &Range<u64>) -> Range<u64> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}
