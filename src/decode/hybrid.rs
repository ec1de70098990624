//! Parquet's hybrid of run-length encoding and bit packing, which holds levels and dictionary indices.
//!
//! It is decoded a batch at a time and never for a whole page: a few bytes can stand for billions
//! of values, and skipping ahead costs only the headers of the runs.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x32, u32x8};

use super::thrift::Thrift;
use crate::report::{Error, Result};
use crate::vectors::vectorized;

/// A position in a stream. The bytes stay with the page, which pads them, and are passed to each call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hybrid {
    next_run: usize,
    end: usize,
    width: usize,
    /// Values left in the current run.
    left: usize,
    run: Run,
}

#[derive(Clone, Copy, Debug)]
enum Run {
    Repeat(u32),
    Packed { bit: usize },
}

impl Default for Run {
    fn default() -> Self {
        Self::Repeat(0)
    }
}

impl Hybrid {
    pub fn new(bytes: Range<usize>, width: usize) -> Result<Self> {
        if width > 32 {
            return Err(Error::corrupt(format_args!("a page claims indices of {width} bits")));
        }
        Ok(Self { next_run: bytes.start, end: bytes.end, width, ..Self::default() })
    }

    /// Values that are packed with no run header.
    pub fn packed(bytes: Range<usize>, width: usize) -> Self {
        Self {
            next_run: bytes.end,
            end: bytes.end,
            width,
            left: bytes.len() * 8 / width,
            run: Run::Packed { bit: bytes.start * 8 },
        }
    }

    /// A stream of one value, with no end.
    pub fn constant(value: u32) -> Self {
        Self { left: usize::MAX, run: Run::Repeat(value), ..Self::default() }
    }

    #[inline(always)]
    fn ensure_run(&mut self, bytes: &[u8]) -> Result<()> {
        while self.left == 0 {
            self.start_run(bytes).ok_or_else(cut_short)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn start_run(&mut self, bytes: &[u8]) -> Option<()> {
        let mut stream = Thrift { rest: bytes.get(self.next_run..self.end)? };
        let header = u32::try_from(stream.varint()?).ok()?;
        let (count, start) = ((header >> 1) as usize, self.end - stream.rest.len());
        if header & 1 == 0 {
            let len = stream.bytes(self.width.div_ceil(8))?.len();
            self.run = Run::Repeat((load(bytes, start * 8) & ((1 << (8 * len)) - 1)) as u32);
            (self.left, self.next_run) = (count, start + len);
        } else {
            // Some writers leave out the padding of the last group.
            let len = (count * self.width).min(stream.rest.len());
            self.run = Run::Packed { bit: start * 8 };
            self.left = if len == count * self.width { count * 8 } else { len * 8 / self.width };
            self.next_run = start + len;
        }
        Some(())
    }

    /// Consumes `count` values if they all repeat `value` in the current run.
    #[inline]
    pub fn take_repeats(&mut self, bytes: &[u8], value: u32, count: usize) -> Result<bool> {
        self.ensure_run(bytes)?;
        let repeats = matches!(self.run, Run::Repeat(repeated) if repeated == value) && self.left >= count;
        if repeats {
            self.left -= count;
        }
        Ok(repeats)
    }

    pub fn read(&mut self, bytes: &[u8], out: &mut [u32]) -> Result<()> {
        vectorized!(|simd| self.read_with(simd, bytes, out))
    }

    #[inline(always)]
    pub fn read_with(&mut self, simd: impl Simd, bytes: &[u8], mut out: &mut [u32]) -> Result<()> {
        while !out.is_empty() {
            self.ensure_run(bytes)?;
            let (filled, rest) = out.split_at_mut(self.left.min(out.len()));
            match &mut self.run {
                Run::Repeat(value) => filled.fill(*value),
                Run::Packed { bit } => {
                    unpack(simd, bytes, *bit, self.width, filled);
                    *bit += filled.len() * self.width;
                }
            }
            self.left -= filled.len();
            out = rest;
        }
        Ok(())
    }

    pub fn skip(&mut self, bytes: &[u8], mut count: usize) -> Result<()> {
        while count > 0 {
            self.ensure_run(bytes)?;
            let skipped = self.left.min(count);
            if let Run::Packed { bit } = &mut self.run {
                *bit += skipped * self.width;
            }
            self.left -= skipped;
            count -= skipped;
        }
        Ok(())
    }

    /// Skips `count` values, and tells how many of them equal `value`.
    pub fn skip_counting(&mut self, bytes: &[u8], mut count: usize, value: u32) -> Result<usize> {
        let mut matches = 0;
        let mut unpacked = [0; 512];
        while count > 0 {
            self.ensure_run(bytes)?;
            let mut skipped = self.left.min(count);
            match self.run {
                Run::Repeat(repeated) => matches += skipped * usize::from(repeated == value),
                Run::Packed { bit } if self.width == 1 && value <= 1 => {
                    let word =
                        |at: usize| (load(bytes, at) & ((1 << (bit + skipped - at).min(56)) - 1)).count_ones() as usize;
                    let ones: usize = (bit..bit + skipped).step_by(56).map(word).sum();
                    matches += if value == 1 { ones } else { skipped - ones };
                }
                Run::Packed { bit } => {
                    skipped = skipped.min(unpacked.len());
                    vectorized!(|simd| unpack(simd, bytes, bit, self.width, &mut unpacked[..skipped]));
                    matches += unpacked[..skipped].iter().filter(|level| **level == value).count();
                }
            }
            self.skip(bytes, skipped)?;
            count -= skipped;
        }
        Ok(matches)
    }
}

#[cold]
fn cut_short() -> Error {
    Error::corrupt("a page has fewer levels or indices than it claims")
}

/// At least 57 bits, from `bit` on.
#[inline(always)]
fn load(bytes: &[u8], bit: usize) -> u64 {
    let word: [u8; 8] = bytes[bit / 8..][..8].try_into().expect("the slice has 8 bytes");
    u64::from_le_bytes(word) >> (bit % 8)
}

/// The widest value that four bytes hold, wherever in the first it starts.
const WIDEST_IN_VECTOR: usize = 25;

/// By width and by the bit at which they start: for eight values, the bytes that hold each and its shift.
/// The last four are counted from the byte in which they start.
static PLACES: [[([u8; 32], [u32; 8]); 8]; WIDEST_IN_VECTOR + 1] = {
    let (mut places, mut entry) = ([[([0; 32], [0; 8]); 8]; WIDEST_IN_VECTOR + 1], 0);
    while entry < places.len() * 8 * 32 {
        let (width, first_bit, byte) = (entry / 256, entry / 32 % 8, entry % 32);
        let bit = (first_bit + byte / 16 * 4 * width) % 8 + byte / 4 % 4 * width;
        places[width][first_bit].0[byte] = (bit / 8 + byte % 4) as u8;
        places[width][first_bit].1[byte / 4] = (bit % 8) as u32;
        entry += 1;
    }
    places
};

#[inline(always)]
fn unpack(simd: impl Simd, bytes: &[u8], bit: usize, width: usize, out: &mut [u32]) {
    let (mask, mut done) = (((1_u64 << width) - 1) as u32, 0);
    if let Some((sources, shifts)) = PLACES.get(width).map(|places| &places[bit % 8]) {
        let (sources, shifts) = (u8x32::from_slice(simd, sources), u32x8::from_slice(simd, shifts));
        let (mut packed, middle) = (&bytes[bit / 8..], (bit % 8 + 4 * width) / 8 % 16);
        for values in out.as_chunks_mut::<8>().0 {
            let both = &packed[..32];
            let halves = u8x16::from_slice(simd, &both[..16]).combine(u8x16::from_slice(simd, &both[middle..][..16]));
            ((halves.swizzle_dyn_within_blocks(sources).bitcast::<u32x8<_>>() >> shifts) & mask).store_slice(values);
            packed = &packed[width..];
        }
        done = out.len() / 8 * 8;
    }
    for (position, value) in out.iter_mut().enumerate().skip(done) {
        *value = load(bytes, bit + position * width) as u32 & mask;
    }
}
