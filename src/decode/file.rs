//! One version of one Parquet file: its footer, and what is known so far of where its pages lie.

use std::ops::Range;
use std::sync::{Arc, Once};

use parking_lot::Mutex;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::encryption::FileCipher;
use super::footer::Footer;
use super::page_map::PageMap;
use crate::cache::Weigh;
use crate::report::{Error, Result};
use crate::schema::FileSchema;
use crate::store::Object;

/// Bounds the segments of a file, which are counted before any page bears them out.
const MAX_ROWS: u64 = 1 << 36;
/// Writers aim for pages of about this size.
const USUAL_PAGE_BYTES: u64 = 1 << 20;
const USUAL_PAGE_ROWS: u64 = 20_000;

pub struct ParquetFile {
    pub object: Object,
    pub metadata: ParquetMetaData,
    pub schema: Arc<FileSchema>,
    pub(super) cipher: Option<FileCipher>,
    /// The first row of each row group, and the number of rows.
    group_starts: Vec<u64>,
    page_maps: Vec<Mutex<PageMap>>,
    restored: Once,
}

impl ParquetFile {
    pub(super) fn new(object: Object, footer: Footer, schema: Arc<FileSchema>) -> Result<Self> {
        let Footer { metadata, cipher } = footer;
        let mut group_starts = vec![0_u64];
        for group in metadata.row_groups() {
            let end = group_starts[group_starts.len() - 1].saturating_add(group.num_rows() as u64);
            if end > MAX_ROWS {
                return Err(Error::corrupt(format_args!("it claims more than the limit of {MAX_ROWS} rows")));
            }
            group_starts.push(end);
        }
        let chunks = metadata.num_row_groups() * metadata.file_metadata().schema_descr().num_columns();
        let page_maps = std::iter::repeat_with(Mutex::default).take(chunks).collect();
        Ok(Self { object, metadata, schema, cipher, group_starts, page_maps, restored: Once::new() })
    }

    pub fn rows(&self) -> u64 {
        self.group_starts[self.group_starts.len() - 1]
    }

    pub fn leaves(&self) -> usize {
        self.metadata.file_metadata().schema_descr().num_columns()
    }

    pub fn group_rows(&self, group: usize) -> Range<u64> {
        self.group_starts[group]..self.group_starts[group + 1]
    }

    pub fn group_of(&self, row: u64) -> usize {
        self.group_starts.partition_point(|start| *start <= row) - 1
    }

    fn groups_of(&self, rows: &Range<u64>) -> Range<usize> {
        if rows.is_empty() { 0..0 } else { self.group_of(rows.start)..self.group_of(rows.end - 1) + 1 }
    }

    pub fn chunk(&self, group: usize, leaf: usize) -> &ColumnChunkMetaData {
        self.metadata.row_group(group).column(leaf)
    }

    /// Some writers give a dictionary offset of 0 where there is no dictionary.
    pub(super) fn chunk_bytes(&self, group: usize, leaf: usize) -> Range<u64> {
        let chunk = self.chunk(group, leaf);
        let offsets = [chunk.dictionary_page_offset().unwrap_or(0), chunk.data_page_offset()];
        let start = offsets.into_iter().filter(|offset| *offset > 0).min().unwrap_or(0) as u64;
        start.min(self.object.size)..start.saturating_add(chunk.compressed_size().max(0) as u64).min(self.object.size)
    }

    /// What a leaf takes in the file.
    pub fn leaf_bytes(&self, leaf: usize) -> u64 {
        (0..self.metadata.num_row_groups())
            .map(|group| self.chunk_bytes(group, leaf))
            .map(|bytes| bytes.end - bytes.start)
            .sum()
    }

    pub(super) fn page_map(&self, group: usize, leaf: usize) -> &Mutex<PageMap> {
        &self.page_maps[group * self.leaves() + leaf]
    }

    /// Writers end a page at a number of rows or of bytes, whichever comes first.
    pub(super) fn usual_page_rows(&self, leaf: usize) -> u64 {
        (USUAL_PAGE_BYTES.saturating_mul(self.rows()) / self.leaf_bytes(leaf).max(1)).min(USUAL_PAGE_ROWS)
    }

    /// The bytes that hold `rows` of `leaves`. Where their pages have not been found yet, this is a
    /// guess that takes rows to be of equal size.
    pub fn byte_ranges(&self, leaves: &[usize], rows: &Range<u64>) -> Vec<Range<u64>> {
        let mut ranges = Vec::new();
        for group in self.groups_of(rows) {
            let all = self.group_rows(group);
            let (first, end) = (rows.start.max(all.start) - all.start, rows.end.min(all.end) - all.start);
            for &leaf in leaves {
                let chunk = self.chunk_bytes(group, leaf);
                let known = self.page_map(group, leaf).try_lock().filter(|_| first < end).and_then(|map| {
                    let (from, to) = (map.pages[map.find(first)?], map.pages[map.find(end - 1)?]);
                    Some((
                        map.dictionary.map(|page| page.offset..page.offset + page.len),
                        from.offset..to.offset + to.len,
                    ))
                });
                let data = (self.chunk(group, leaf).data_page_offset() as u64).clamp(chunk.start, chunk.end);
                let at = |row: u64| {
                    data + (u128::from(chunk.end - data) * u128::from(row) / u128::from((all.end - all.start).max(1)))
                        as u64
                };
                let (dictionary, pages) = known.unwrap_or_else(|| (Some(chunk.start..data), at(first)..at(end)));
                ranges.extend(dictionary.into_iter().chain([pages]).filter(|range| !range.is_empty()));
            }
        }
        ranges
    }

    /// About how much a job holds while it reads `leaves` at `row`: a page of each.
    pub fn working_set(&self, leaves: &[usize], row: u64) -> usize {
        let group = self.metadata.row_groups().get(self.group_of(row));
        let page = |leaf: &usize| {
            group.map_or(0, |group| (group.column(*leaf).uncompressed_size() as u64).min(USUAL_PAGE_BYTES))
        };
        leaves.iter().map(page).sum::<u64>() as usize
    }

    /// The page maps that took more than a few headers to make, by chunk number.
    pub fn export_page_maps(&self) -> Vec<(usize, Vec<u64>)> {
        let maps = self.page_maps.iter().map(Mutex::lock).enumerate();
        maps.filter(|(_, map)| map.pages.len() > 2).map(|(chunk, map)| (chunk, map.to_words())).collect()
    }

    pub fn restore_page_maps_once(&self, restore: impl FnOnce()) {
        self.restored.call_once(restore);
    }

    pub fn import_page_map(&self, chunk: usize, words: &[u64]) {
        if let (Some(mut ours), Some(theirs)) =
            (self.page_maps.get(chunk).and_then(Mutex::try_lock), PageMap::from_words(words))
            && theirs.pages.len() > ours.pages.len()
        {
            *ours = theirs;
        }
    }
}

impl Weigh for ParquetFile {
    fn weight(&self) -> usize {
        // Page maps grow later. Allow for pages of the usual size.
        let pages = ((self.rows() / USUAL_PAGE_ROWS) as usize * self.leaves()).min(self.object.size as usize / 32)
            + 4 * self.page_maps.len();
        self.metadata.memory_size() + self.page_maps.len() * size_of::<Mutex<PageMap>>() + pages * 32
    }
}
