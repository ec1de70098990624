//! Finds and loads the pages of one column chunk, sharing them with other jobs through the cache.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parquet::file::metadata::ColumnChunkMetaData;

use super::cursor::Job;
use super::encodings::check_size;
use super::encryption::Module;
use super::header::{PageHeader, PageKind};
use super::page::Page;
use super::page_map::{PageLocation, PageMap};
use crate::cache::Fingerprint;
use crate::report::{Error, Result};

const USUAL_HEADER_BYTES: u64 = 256;
/// A header is long only by its statistics.
const MAX_HEADER_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub job: &'a Job<'a>,
    pub group: usize,
    pub leaf: usize,
}

/// A data page with its position in the chunk, or the dictionary.
#[derive(Clone, Copy)]
pub struct PageId {
    pub location: PageLocation,
    pub ordinal: Option<usize>,
}

impl<'a> Chunk<'a> {
    fn metadata(&self) -> &'a ColumnChunkMetaData {
        self.job.file.chunk(self.group, self.leaf)
    }

    fn rows(&self) -> Range<u64> {
        self.job.file.group_rows(self.group)
    }

    fn map(&self) -> parking_lot::MutexGuard<'a, PageMap> {
        self.job.file.page_map(self.group, self.leaf).lock()
    }

    /// The page in which the file's row `row` starts.
    pub fn page_of_row(&self, row: u64) -> Result<PageId> {
        let mut map = self.map();
        loop {
            if let Some(ordinal) = map.find(row - self.rows().start) {
                return Ok(PageId { location: map.pages[ordinal], ordinal: Some(ordinal) });
            }
            if !self.extend(&mut map)? {
                return Err(self.wrong_row_count(&map));
            }
        }
    }

    pub fn page_after(&self, page: PageId) -> Result<Option<PageId>> {
        let ordinal = page.ordinal.map_or(0, |ordinal| ordinal + 1);
        let mut map = self.map();
        while map.pages.len() <= ordinal && self.extend(&mut map)? {}
        Ok(map.pages.get(ordinal).map(|location| PageId { location: *location, ordinal: Some(ordinal) }))
    }

    /// Known once a data page is.
    pub fn dictionary(&self) -> Option<PageId> {
        self.map().dictionary.map(|location| PageId { location, ordinal: None })
    }

    fn wrong_row_count(&self, map: &PageMap) -> Error {
        let (found, claimed) = (map.rows_seen(), self.rows().end - self.rows().start);
        Error::corrupt(format_args!("its pages hold {found} rows of a row group of {claimed}"))
    }

    /// Reads one more header. False at the end of the chunk.
    fn extend(&self, map: &mut PageMap) -> Result<bool> {
        self.key()?;
        let chunk = self.metadata();
        if map.levels_seen >= chunk.num_values() as u64 {
            return Ok(false);
        }
        let start = self.job.file.chunk_bytes(self.group, self.leaf).start;
        let offset = map.next_offset.unwrap_or(start);
        let is_dictionary = offset == start && chunk.dictionary_page_offset() == Some(offset as i64);
        let header = self.read_header(offset, (!is_dictionary).then_some(map.pages.len()))?;
        let len = (header.len + header.compressed_len) as u64;
        let mut location = PageLocation { offset, len, first_row: map.rows_seen(), rows: 0 };
        let repeats = chunk.column_descr().max_rep_level() > 0;
        match header.kind {
            PageKind::Dictionary if map.dictionary.is_some() => {
                return Err(Error::corrupt("a column chunk has two dictionaries"));
            }
            PageKind::Dictionary => map.dictionary = Some(location),
            PageKind::Other => {}
            kind => {
                location.rows = match kind {
                    _ if !repeats => header.values,
                    PageKind::DataV2 => header.rows,
                    _ => self.load_shared(PageId { location, ordinal: Some(map.pages.len()) })?.rows,
                } as u64;
                map.pages.push(location);
                let (levels, rows) = (map.levels_seen + header.values as u64, self.rows().end - self.rows().start);
                if map.rows_seen() > rows || levels >= chunk.num_values() as u64 && map.rows_seen() < rows {
                    let error = self.wrong_row_count(map);
                    map.pages.pop();
                    return Err(error);
                }
                map.levels_seen = levels;
            }
        }
        map.next_offset = Some(offset + len);
        Ok(true)
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.end > self.job.file.object.size {
            return Err(Error::corrupt("a page lies past the end of the file"));
        }
        let chunk_end = self.job.file.chunk_bytes(self.group, self.leaf).end;
        self.job.reader.borrow_mut().read(range.clone(), chunk_end.max(range.end))
    }

    fn read_header(&self, offset: u64, ordinal: Option<usize>) -> Result<PageHeader> {
        let (chunk_end, size) = (self.job.file.chunk_bytes(self.group, self.leaf).end, self.job.file.object.size);
        // Stay inside the chunk at first. Some old writers state its size too small.
        let mut len = if offset < chunk_end { USUAL_HEADER_BYTES.min(chunk_end - offset) } else { USUAL_HEADER_BYTES };
        loop {
            let end = (offset + len).min(size).max(offset);
            match self.parse_header(&self.read(offset..end)?, ordinal)? {
                Some(header) => return Ok(header),
                None if end < size && len < MAX_HEADER_BYTES => len = (len * 16).min(MAX_HEADER_BYTES),
                None => return Err(Error::corrupt(format_args!("the page header at byte {offset} is damaged"))),
            }
        }
    }

    fn parse_header(&self, bytes: &[u8], ordinal: Option<usize>) -> Result<Option<PageHeader>> {
        if self.metadata().crypto_metadata().is_none() {
            return Ok(PageHeader::parse(bytes));
        }
        let stored = bytes.first_chunk().and_then(|len| bytes.get(..4 + u32::from_le_bytes(*len) as usize));
        let Some(stored) = stored else { return Ok(None) };
        let header = PageHeader::parse(&self.decrypt(stored, ordinal, true)?);
        Ok(header.map(|header| PageHeader { len: stored.len(), ..header }))
    }

    fn key(&self) -> Result<Option<Vec<u8>>> {
        let Some(column) = self.metadata().crypto_metadata() else { return Ok(None) };
        let key = self.job.file.cipher.as_ref().and_then(|cipher| cipher.key(column));
        key.map(Some).ok_or_else(|| Error::unsupported("the column is encrypted; give its key with --key-file"))
    }

    fn decrypt(&self, stored: &[u8], data_page: Option<usize>, header: bool) -> Result<Bytes> {
        let (cipher, key) =
            self.job.file.cipher.as_ref().zip(self.key()?).expect("only encrypted chunks are decrypted");
        cipher.decrypt(&key, Module { group: self.group, leaf: self.leaf, data_page, header }, stored)
    }

    fn decode(&self, id: PageId) -> Result<Page> {
        let PageLocation { offset, len, .. } = id.location;
        check_size(len as usize)?;
        let mut body = self.read(offset..offset + len)?;
        let header = self.parse_header(&body, id.ordinal)?.ok_or_else(|| Error::corrupt("a page header is damaged"))?;
        bytes::Buf::advance(&mut body, header.len);
        let matches_checksum = |body: &[u8]| header.checksum.is_none_or(|checksum| checksum == crc32fast::hash(body));
        let mut intact = matches_checksum(&body);
        if self.metadata().crypto_metadata().is_some() {
            body = self.decrypt(&body, id.ordinal, false)?;
            // Writers differ on whether the checksum comes before encryption or after.
            intact = intact || matches_checksum(&body);
        }
        if !intact {
            return Err(Error::corrupt(format_args!("the page at byte {offset} does not match its checksum")));
        }
        self.job.decoder.report.counters.pages_decoded.add(1);
        Page::decode(&header, body, self.metadata())
    }

    fn cache_key(&self, id: PageId) -> (Fingerprint, u64) {
        (self.job.file.object.version, id.location.offset)
    }

    pub fn is_being_loaded(&self, id: PageId) -> bool {
        self.job.decoder.pages.is_loading(&self.cache_key(id))
    }

    pub fn load_shared(&self, id: PageId) -> Result<Arc<Page>> {
        self.job.decoder.pages.get_or_load(&self.cache_key(id), || self.decode(id))
    }

    pub fn forget(&self, id: PageId) -> Option<Arc<Page>> {
        self.job.decoder.pages.remove(&self.cache_key(id))
    }

    /// Loads a page for this job's rows. It stays cached only while other rows of it are yet to be asked
    /// for, so that a scan keeps reusing the same few buffers.
    pub fn load(&self, id: PageId) -> Result<Arc<Page>> {
        let PageLocation { first_row, rows, .. } = id.location;
        let start = self.rows().start + first_row;
        let all = if id.ordinal.is_some() { start..start + rows } else { self.rows() };
        let (total, ours) =
            (all.end - all.start, all.end.min(self.job.rows.end).saturating_sub(all.start.max(self.job.rows.start)));
        if ours == total && !self.is_being_loaded(id) {
            return self.forget(id).map_or_else(|| self.decode(id).map(Arc::new), Ok);
        }
        let page = self.load_shared(id)?;
        if page.rows_taken.fetch_add(ours, Relaxed) + ours >= total {
            self.forget(id);
        }
        Ok(page)
    }
}
