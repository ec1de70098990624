//! Reads one leaf column, a batch at a time, from any row on.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use super::chunk::{Chunk, PageId};
use super::header::PageKind;
use super::hybrid::Hybrid;
use super::page::{Content, Page};
use super::{Decoder, ParquetFile, Values};
use crate::report::{Error, Result};
use crate::store::ObjectReader;
use crate::vectors::vectorized;
use crate::work;

/// The most levels in a batch.
pub const MAX_BATCH: usize = 1024;
/// A page this large is worth decoding ahead of its turn, on a core that would otherwise wait.
const WORTH_DECODING_AHEAD: u64 = 64 << 10;

/// One thread's work on a range of a file's rows.
pub struct Job<'a> {
    pub decoder: &'a Decoder,
    pub file: &'a ParquetFile,
    pub rows: Range<u64>,
    /// Whether the rows after these will be wanted too.
    pub scanning: bool,
    pub(super) reader: RefCell<Box<dyn ObjectReader>>,
}

impl<'a> Job<'a> {
    pub fn new(decoder: &'a Decoder, file: &'a ParquetFile, rows: Range<u64>, scanning: bool) -> Result<Self> {
        Ok(Self { decoder, file, rows, scanning, reader: RefCell::new(decoder.store.open(&file.object)?) })
    }

    /// Asks a remote store for the pages of all `leaves` at once, rather than one round trip each.
    pub fn prefetch(&self, leaves: &[usize]) {
        let prefetch = |ranges: Vec<Range<u64>>| self.reader.borrow_mut().prefetch(&ranges);
        let first_page = |leaf: &usize| {
            let end = self.rows.end.max(self.file.usual_page_rows(*leaf)).min(self.file.rows());
            self.file.byte_ranges(&[*leaf], &(0..end))
        };
        prefetch(match self.rows.start {
            0 => leaves.iter().flat_map(first_page).collect(),
            _ => self.file.byte_ranges(leaves, &self.rows),
        });
        // The first pages' headers have come with that, and tell how far those pages really reach.
        let group = self.file.group_of(self.rows.start);
        if leaves.iter().all(|&leaf| Chunk { job: self, group, leaf }.page_of_row(self.rows.start).is_ok()) {
            let first_pages = self.file.byte_ranges(leaves, &(self.rows.start..self.rows.start + 1));
            prefetch(first_pages.clone());
            // Waiting here, a job on a slow object holds no memory that others need. It meets any error again.
            _ = first_pages
                .iter()
                .try_for_each(|page| self.reader.borrow_mut().read(page.end - 1..page.end, page.end).map(drop));
        }
    }
}

/// Room for one batch, shared by all of a job's cursors so that it stays in the processor's cache.
pub struct Scratch {
    repetition: [u32; MAX_BATCH],
    definition: [u32; MAX_BATCH],
    indices: [u32; MAX_BATCH],
}

impl Default for Scratch {
    fn default() -> Self {
        Self { repetition: [0; MAX_BATCH], definition: [0; MAX_BATCH], indices: [0; MAX_BATCH] }
    }
}

pub struct Batch<'a> {
    pub levels: usize,
    /// Empty for a column that does not repeat.
    pub repetition: &'a [u32],
    /// Empty where every level has a value.
    pub definition: &'a [u32],
    pub values: BatchValues<'a>,
}

#[derive(Clone, Copy)]
pub enum BatchValues<'a> {
    Plain(Values<'a>),
    Indexed { dictionary: &'a Arc<Page>, indices: &'a [u32] },
}

pub struct Cursor<'a> {
    job: &'a Job<'a>,
    leaf: usize,
    pub max_definition: u32,
    repeats: bool,
    /// The next row to start.
    row: u64,
    position: Option<Position<'a>>,
    /// With its row group.
    dictionary: Option<(usize, Arc<Page>)>,
}

struct Position<'a> {
    chunk: Chunk<'a>,
    id: PageId,
    page: Arc<Page>,
    levels_left: usize,
    rows_left: usize,
    repetition: Hybrid,
    definition: Hybrid,
    indices: Option<Hybrid>,
    next_value: usize,
}

impl<'a> Cursor<'a> {
    /// Starts at the job's first row, and reads nothing yet.
    pub fn new(job: &'a Job<'a>, leaf: usize) -> Self {
        let column = &job.file.metadata.file_metadata().schema_descr().columns()[leaf];
        let (max_definition, repeats) = (column.max_def_level() as u32, column.max_rep_level() > 0);
        Self { job, leaf, max_definition, repeats, row: job.rows.start, position: None, dictionary: None }
    }

    fn chunk_of(&self, row: u64) -> Chunk<'a> {
        Chunk { job: self.job, group: self.job.file.group_of(row), leaf: self.leaf }
    }

    /// Loads the first page unless another job is loading it. Jobs that do this for every column
    /// before they wait for any share the decompression between them.
    pub fn warm(&mut self) -> Result<()> {
        let chunk = self.chunk_of(self.row);
        let id = chunk.page_of_row(self.row)?;
        if [id].into_iter().chain(chunk.dictionary()).any(|id| chunk.is_being_loaded(id)) {
            return Ok(());
        }
        self.available().map(drop)
    }

    /// How many rows start in the rest of the current page. At least one.
    #[inline]
    pub fn available(&mut self) -> Result<usize> {
        match &self.position {
            Some(position) if position.rows_left > 0 => Ok(position.rows_left),
            _ => self.seek(),
        }
    }

    /// No value in the current page is longer.
    #[inline]
    pub fn longest(&self) -> usize {
        match (&self.position, &self.dictionary) {
            (Some(Position { indices: Some(_), .. }), Some((_, page))) | (Some(Position { page, .. }), _) => {
                page.values().longest()
            }
            (None, _) => 0,
        }
    }

    pub fn skip_to(&mut self, row: u64) -> Result<()> {
        let rows = (row - self.row) as usize;
        self.row = row;
        match &mut self.position {
            Some(position) if rows < position.rows_left => {
                position.skip_rows(rows, self.repeats, self.max_definition)?
            }
            position => *position = None,
        }
        Ok(())
    }

    fn seek(&mut self) -> Result<usize> {
        self.position = None;
        let chunk = self.chunk_of(self.row);
        let id = chunk.page_of_row(self.row)?;
        let before = self.row - self.job.file.group_rows(chunk.group).start - id.location.first_row;
        let mut position = self.enter(chunk, id)?;
        position.skip_rows(before as usize, self.repeats, self.max_definition)?;
        Ok(self.position.insert(position).rows_left)
    }

    fn enter(&mut self, chunk: Chunk<'a>, id: PageId) -> Result<Position<'a>> {
        let is_long_wait = |id: PageId| id.location.len >= WORTH_DECODING_AHEAD && chunk.is_being_loaded(id);
        if self.job.scanning && (is_long_wait(id) || chunk.dictionary().is_some_and(is_long_wait)) {
            // A fault in a later page belongs to the job that needs it.
            _ = self.decode_ahead(chunk, id);
        }
        let page = chunk.load(id)?;
        if page.rows as u64 != id.location.rows {
            return Err(Error::corrupt("a page does not hold the rows that its header claims"));
        }
        let indices = if let Content::Indices(indices) = page.content { Some(indices) } else { None };
        let has_dictionary = self.dictionary.as_ref().is_some_and(|(group, _)| *group == chunk.group);
        if indices.is_some() && !has_dictionary {
            let id = chunk
                .dictionary()
                .ok_or_else(|| Error::corrupt("a page needs a dictionary, and its chunk has none"))?;
            self.dictionary = Some((chunk.group, chunk.load(id)?));
        } else if indices.is_none()
            && let Some(outgrown) = chunk.dictionary()
        {
            chunk.forget(outgrown);
        }
        let (repetition, definition) = (page.repetition, page.definition);
        Ok(Position {
            chunk,
            id,
            levels_left: page.levels,
            rows_left: page.rows,
            page,
            repetition,
            definition,
            indices,
            next_value: 0,
        })
    }

    /// Decodes the nearest later page that nobody else is decoding.
    fn decode_ahead(&self, mut chunk: Chunk<'a>, mut id: PageId) -> Result<()> {
        for _ in 1..work::cores() {
            let next_group_start = self.job.file.group_rows(chunk.group).end;
            id = match chunk.page_after(id)? {
                Some(next) => next,
                None if next_group_start == self.job.file.rows() => break,
                None => {
                    chunk = self.chunk_of(next_group_start);
                    chunk.page_of_row(next_group_start)?
                }
            };
            if !chunk.is_being_loaded(id) {
                return chunk.load_shared(id).map(drop);
            }
        }
        Ok(())
    }

    /// The next levels of the next `rows` rows, counting `rows` down as they start. `None` once the
    /// last of them is whole. A column that does not repeat gives its available rows in one batch.
    #[inline]
    pub fn next<'b>(&'b mut self, rows: &mut usize, scratch: &'b mut Scratch) -> Result<Option<Batch<'b>>> {
        let levels = match self.repeats {
            true => self.read_repetition(rows, &mut scratch.repetition)?,
            false if *rows == 0 => 0,
            false => {
                let started = self.available()?.min(*rows).min(MAX_BATCH);
                *rows -= started;
                self.row += started as u64;
                self.position.as_mut().expect("a page is loaded").rows_left -= started;
                started
            }
        };
        let Some(position) = self.position.as_mut().filter(|_| levels > 0) else { return Ok(None) };
        position.levels_left -= levels;
        let bytes = &position.page.bytes;
        let (definition, count) = match position.definition.take_repeats(bytes, self.max_definition, levels)? {
            true => (&[][..], levels),
            false => {
                let (definition, present_at) = (&mut scratch.definition[..levels], self.max_definition);
                let count = vectorized!(|simd| {
                    position.definition.read_with(simd, bytes, definition).map(
                        #[inline(always)]
                        |()| definition.iter().map(|level| u32::from(*level == present_at)).sum::<u32>(),
                    )
                })? as usize;
                (&definition[..if count == levels { 0 } else { levels }], count)
            }
        };
        let values = match (&mut position.indices, &self.dictionary) {
            (Some(stream), Some((_, dictionary))) => {
                let indices = &mut scratch.indices[..count];
                let highest = vectorized!(|simd| {
                    stream.read_with(simd, bytes, indices).map(
                        #[inline(always)]
                        |()| indices.iter().fold(0, |highest, index| highest.max(*index)),
                    )
                })?;
                if count > 0 && highest as usize >= dictionary.values().len() {
                    return Err(Error::corrupt("a page names an entry that its dictionary lacks"));
                }
                BatchValues::Indexed { dictionary, indices }
            }
            _ => {
                let (all, start) = (position.page.values(), position.next_value);
                position.next_value += count;
                if position.next_value > all.len() {
                    return Err(Error::corrupt("a page has fewer values than it claims"));
                }
                BatchValues::Plain(all.slice(start..position.next_value))
            }
        };
        let repetition = &scratch.repetition[..if self.repeats { levels } else { 0 }];
        Ok(Some(Batch { levels, repetition, definition, values }))
    }

    /// Reads repetition levels up to the start of the row after `rows`, and gives their number.
    fn read_repetition(&mut self, rows: &mut usize, out: &mut [u32]) -> Result<usize> {
        while self.position.as_ref().is_none_or(|position| position.levels_left == 0) {
            // Only a version 1 page may end in the middle of a row.
            let unfinished = self.position.take().filter(|position| position.page.kind == PageKind::DataV1);
            match unfinished
                .map(|position| position.chunk.page_after(position.id).map(|next| (position.chunk, next)))
                .transpose()?
            {
                Some((chunk, Some(next))) => self.position = Some(self.enter(chunk, next)?),
                _ if *rows == 0 => return Ok(0),
                _ => _ = self.seek()?,
            }
        }
        let position = self.position.as_mut().expect("a page is loaded");
        let (levels, started) = position.peek_rows(*rows, out)?;
        position.repetition.skip(&position.page.bytes, levels)?;
        position.rows_left -= started;
        *rows -= started;
        self.row += started as u64;
        Ok(levels)
    }
}

impl Position<'_> {
    /// How many of the next levels come before row start number `rows + 1`, and how many rows start in them.
    fn peek_rows(&self, rows: usize, out: &mut [u32]) -> Result<(usize, usize)> {
        let wanted = if rows == 0 { 8 } else { out.len() };
        let peeked = &mut out[..wanted.min(self.levels_left)];
        { self.repetition }.read(&self.page.bytes, peeked)?;
        let started = peeked.iter().map(|level| u32::from(*level == 0)).sum::<u32>() as usize;
        if started <= rows {
            return Ok((peeked.len(), started));
        }
        let mut seen = 0;
        let levels = peeked.iter().position(|level| {
            seen += usize::from(*level == 0);
            seen > rows
        });
        Ok((levels.unwrap_or(peeked.len()), rows))
    }

    /// Moves to the start of a later row in this page, past any tail of a row that began before it.
    fn skip_rows(&mut self, rows: usize, repeats: bool, max_definition: u32) -> Result<()> {
        let mut levels = rows;
        if repeats {
            let (levels_before, mut rows_left, mut peeked) = (self.levels_left, rows, [0; MAX_BATCH]);
            while let (skipped @ 1.., started) = self.peek_rows(rows_left, &mut peeked)? {
                self.repetition.skip(&self.page.bytes, skipped)?;
                self.levels_left -= skipped;
                rows_left -= started;
            }
            levels = levels_before - self.levels_left;
        } else {
            self.levels_left -= rows;
        }
        self.rows_left -= rows;
        let values = self.definition.skip_counting(&self.page.bytes, levels, max_definition)?;
        self.next_value += values;
        self.indices.as_mut().map_or(Ok(()), |indices| indices.skip(&self.page.bytes, values))
    }
}
