//! One decompressed page, laid out so that any of its rows can be reached cheaply.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::ColumnChunkMetaData;

use super::codec::decompress;
use super::encodings::{check_size, expand};
use super::header::{PageHeader, PageKind};
use super::hybrid::Hybrid;
use super::values::{FILLER, GAP, PADDING, Strings, Values};
use crate::cache::{Fingerprint, Weigh};
use crate::report::{Error, Result};
use crate::schema::Physical;

/// A data page, or a dictionary.
pub struct Page {
    pub(super) bytes: Vec<u8>,
    pub(super) kind: PageKind,
    pub(super) levels: usize,
    /// How many rows start here.
    pub(super) rows: usize,
    pub(super) repetition: Hybrid,
    pub(super) definition: Hybrid,
    pub(super) content: Content,
    /// Rows that jobs have asked for so far. Once that is all of them, the cache lets the page go.
    pub(super) rows_taken: AtomicU64,
    /// How many values and nulls its column chunk has.
    pub chunk_values: usize,
    lookups: AtomicUsize,
    derived: Mutex<Vec<(Fingerprint, Arc<dyn Any + Send + Sync>)>>,
}

pub(super) enum Content {
    Indices(Hybrid),
    Fixed { start: usize, width: usize, count: usize },
    Strings { starts: Vec<u32>, longest: usize },
}

fn cut_short() -> Error {
    Error::corrupt("a page is shorter than its contents")
}

impl Page {
    pub(super) fn decode(header: &PageHeader, body: Bytes, chunk: &ColumnChunkMetaData) -> Result<Self> {
        let (column, mut bytes) = (chunk.column_descr(), uncompressed(header, body, chunk.compression())?);
        let mut rest = 0..bytes.len();
        let mut streams = [Hybrid::constant(0); 2];
        for (which, max_level) in [column.max_rep_level(), column.max_def_level()].into_iter().enumerate() {
            streams[which] = take_levels(header, which, max_level, &mut bytes, &mut rest)?;
        }
        bytes.resize(bytes.len() + PADDING, 0);

        let encoding = header.encoding.ok_or_else(|| Error::corrupt("a page has an unknown encoding"))?;
        let indexed = matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY);
        if indexed && header.kind != PageKind::Dictionary {
            let indices = Hybrid::new(rest.start + 1..rest.end, usize::from(bytes[rest.start]))?;
            return Self::new(header, chunk, streams, bytes, Content::Indices(indices));
        }
        let physical = Physical::of(column.self_type());
        let plain = indexed || encoding == Encoding::PLAIN;
        if !plain || physical == Physical::Boolean {
            let max_level = if header.kind == PageKind::Dictionary { 0 } else { column.max_def_level() as u32 };
            let count = { streams[1] }.skip_counting(&bytes, header.values, max_level)?;
            let start = bytes.len();
            match (physical, encoding) {
                (Physical::Boolean, _) if plain => append_booleans(Hybrid::packed(rest, 1), count, &mut bytes)?,
                (Physical::Boolean, Encoding::RLE) => {
                    append_booleans(Hybrid::new(rest.start + 4..rest.end, 1)?, count, &mut bytes)?
                }
                _ => expand(encoding, physical, Bytes::copy_from_slice(&bytes[rest]), count, &mut bytes)?,
            }
            rest = start..bytes.len();
            bytes.resize(bytes.len() + PADDING, 0);
        }
        let content = match physical.width() {
            Some(width) => {
                let count = rest.len().checked_div(width).unwrap_or(usize::MAX).min(header.values);
                Content::Fixed { start: rest.start, width, count }
            }
            None => find_strings(&mut bytes, rest, header.values),
        };
        Self::new(header, chunk, streams, bytes, content)
    }

    fn new(
        header: &PageHeader,
        chunk: &ColumnChunkMetaData,
        [repetition, definition]: [Hybrid; 2],
        bytes: Vec<u8>,
        content: Content,
    ) -> Result<Self> {
        Ok(Self {
            rows: { repetition }.skip_counting(&bytes, header.values, 0)?,
            bytes,
            kind: header.kind,
            levels: header.values,
            repetition,
            definition,
            content,
            rows_taken: AtomicU64::new(0),
            chunk_values: chunk.num_values() as usize,
            lookups: AtomicUsize::new(0),
            derived: Mutex::default(),
        })
    }

    /// Empty for a page of dictionary indices.
    pub fn values(&self) -> Values<'_> {
        match &self.content {
            Content::Indices(_) => Values::Fixed { bytes: &[], width: 0, count: 0 },
            &Content::Fixed { start, width, count } => {
                Values::Fixed { bytes: &self.bytes[start..][..width * count], width, count }
            }
            Content::Strings { starts, longest } => {
                Values::Strings(Strings { bytes: &self.bytes, starts, longest: *longest })
            }
        }
    }

    /// Counts lookups in this dictionary, and gives their total so far.
    pub fn count_lookups(&self, lookups: usize) -> usize {
        self.lookups.fetch_add(lookups, Relaxed) + lookups
    }

    /// Something worked out from this dictionary once for all jobs, such as its text.
    pub fn derived<T: Any + Send + Sync>(&self, key: Fingerprint, derive: impl FnOnce() -> T) -> Arc<T> {
        let mut derived = self.derived.lock();
        let known =
            derived.iter().find(|(known, _)| *known == key).and_then(|(_, value)| value.clone().downcast().ok());
        known.unwrap_or_else(|| {
            let value = Arc::new(derive());
            derived.push((key, value.clone()));
            value
        })
    }
}

impl Weigh for Page {
    fn weight(&self) -> usize {
        let starts = if let Content::Strings { starts, .. } = &self.content { starts.capacity() * 4 } else { 0 };
        let own = size_of::<Self>() + self.bytes.capacity() + starts;
        // A dictionary's text comes to about as much again.
        if self.kind == PageKind::Dictionary { own * 2 } else { own }
    }
}

fn uncompressed(header: &PageHeader, body: Bytes, codec: Compression) -> Result<Vec<u8>> {
    if codec == Compression::UNCOMPRESSED || header.stored_uncompressed {
        return Ok(body.into());
    }
    check_size(header.uncompressed_len)?;
    let (levels, compressed) = body.split_at_checked(header.level_lens.iter().sum()).ok_or_else(cut_short)?;
    let len = header.uncompressed_len.checked_sub(levels.len()).ok_or_else(cut_short)?;
    let mut bytes = levels.to_vec();
    decompress(codec, compressed, len, PADDING, &mut bytes)?;
    Ok(bytes)
}

/// Takes the repetition (0) or definition (1) levels off the front of `rest`.
fn take_levels(
    header: &PageHeader,
    which: usize,
    max_level: i16,
    bytes: &mut Vec<u8>,
    rest: &mut Range<usize>,
) -> Result<Hybrid> {
    let width = (i16::BITS - max_level.leading_zeros()) as usize;
    let mut take = |len: usize| {
        let taken = Some(rest.start..rest.start + len).filter(|taken| taken.end <= rest.end).ok_or_else(cut_short)?;
        rest.start = taken.end;
        Ok::<_, Error>(taken)
    };
    let stream = match header.kind {
        PageKind::DataV2 => take(header.level_lens[which])?,
        PageKind::DataV1 if width > 0 && header.bit_packed_levels[which] => {
            // The deprecated encoding packs from the high bit down. Repack it a level to a byte.
            let (packed, start) = (take((header.values * width).div_ceil(8))?, bytes.len());
            for first_bit in (0..header.values).map(|level| packed.start * 8 + level * width) {
                bytes.push(
                    (first_bit..first_bit + width)
                        .fold(0, |level, bit| level << 1 | bytes[bit / 8] >> (7 - bit % 8) & 1),
                );
            }
            return Ok(Hybrid::packed(start..bytes.len(), 8));
        }
        PageKind::DataV1 if width > 0 => {
            let len = bytes[take(4)?].try_into().expect("4 bytes were taken");
            take(u32::from_le_bytes(len) as usize)?
        }
        _ => return Ok(Hybrid::constant(0)),
    };
    if width == 0 { Ok(Hybrid::constant(0)) } else { Hybrid::new(stream, width) }
}

fn append_booleans(mut bits: Hybrid, count: usize, bytes: &mut Vec<u8>) -> Result<()> {
    check_size(count)?;
    let mut unpacked = [0; 1024];
    for done in (0..count).step_by(unpacked.len()) {
        let unpacked = &mut unpacked[..(count - done).min(1024)];
        bits.read(bytes, unpacked)?;
        bytes.extend(unpacked.iter().map(|bit| *bit as u8));
    }
    Ok(())
}

/// Stops at the first string that does not fit: a cursor that needs more finds them missing.
fn find_strings(bytes: &mut [u8], values: Range<usize>, most: usize) -> Content {
    let most = most.min(values.len() / GAP);
    let mut starts = Vec::with_capacity(most + 1);
    let (mut at, mut longest) = (values.start, 0);
    loop {
        let gap: &mut [u8; GAP] = (&mut bytes[at..at + GAP]).try_into().expect("the slice has 4 bytes");
        let len = u32::from_le_bytes(std::mem::replace(gap, FILLER)) as usize;
        starts.push((at + GAP) as u32);
        at += GAP + len;
        if at > values.end || starts.len() > most {
            return Content::Strings { starts, longest };
        }
        longest = longest.max(len);
    }
}
