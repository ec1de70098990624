//! Strings as cells. One vector pass over a batch marks its special bytes in bitmaps, after which a
//! string with none is a plain copy and no byte is looked at twice.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{mask8x64, u8x32, u8x64};

use super::dialect::{CellStyle, Escape};
use super::sink::{SLACK, Sink, copy_short};
use crate::decode::{GAP, Strings};
use crate::vectors::vectorized;

/// An escape sequence, with its length in the last byte.
type Sequence = [u8; 8];

const fn sequence(text: &[u8]) -> Sequence {
    let mut sequence = [0, 0, 0, 0, 0, 0, 0, text.len() as u8];
    sequence.split_at_mut(text.len()).0.copy_from_slice(text);
    sequence
}

/// JSON's sequences. Those of TSV are among them.
static BACKSLASHED: [Sequence; 128] = {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    let (mut sequences, mut byte) = ([[0; 8]; 128], 0);
    while byte < 128 {
        sequences[byte] = match byte as u8 {
            b'"' | b'\\' => sequence(&[b'\\', byte as u8]),
            b'\n' => sequence(b"\\n"),
            b'\r' => sequence(b"\\r"),
            b'\t' => sequence(b"\\t"),
            0x08 => sequence(b"\\b"),
            0x0c => sequence(b"\\f"),
            _ => sequence(&[b'\\', b'u', b'0', b'0', HEX[byte >> 4], HEX[byte & 15]]),
        };
        byte += 1;
    }
    sequences
};
static DOUBLED_QUOTE: [Sequence; 128] = [sequence(b"\"\""); 128];

/// A bit for each byte of a batch.
#[derive(Default)]
struct Bitmap {
    /// Each with how many bits are set before it.
    words: Vec<(u64, usize)>,
    total: usize,
}

impl Bitmap {
    #[inline(always)]
    fn count_before(&self, at: usize) -> usize {
        let (word, before) = self.words[at / 64];
        before + (word & !(u64::MAX << (at % 64))).count_ones() as usize
    }

    #[inline(always)]
    fn count_in(&self, span: &Range<usize>) -> usize {
        if self.total == 0 { 0 } else { self.count_before(span.end) - self.count_before(span.start) }
    }

    /// The bits of up to 32 bytes from `at` on.
    #[inline(always)]
    fn bits(&self, at: usize, len: usize) -> u32 {
        let both = u128::from(self.words[at / 64].0) | u128::from(self.words[at / 64 + 1].0) << 64;
        ((both >> (at % 64)) as u64 & ((1 << len) - 1)) as u32
    }
}

/// What [`Marks::scan`] found in a batch.
#[derive(Default)]
pub struct Marks {
    /// Bytes that call for quotes in CSV.
    quoting: Bitmap,
    /// Bytes that an escape sequence replaces.
    replaced: Bitmap,
    /// For each string.
    quoted: Vec<bool>,
}

impl Marks {
    /// Prepares to write `strings`, and tells whether they are all UTF-8.
    pub fn scan(&mut self, strings: Strings, escape: Escape) -> bool {
        let ascii = vectorized!(|simd| match escape {
            Escape::Csv { delimiter, .. } => self.mark(
                simd,
                strings,
                #[inline(always)]
                |bytes| { [any_of(bytes, [b'"', delimiter, b'\n', b'\r']), any_of(bytes, *b"\"")] }
            ),
            Escape::Tsv => self.mark(
                simd,
                strings,
                #[inline(always)]
                |bytes| [0, any_of(bytes, *b"\t\n\r\\")]
            ),
            Escape::Json => self.mark(
                simd,
                strings,
                #[inline(always)]
                |bytes| { [0, any_of(bytes, *b"\"\\") | bytes.simd_lt(b' ').to_bitmask()] }
            ),
            Escape::Verbatim => self.mark(
                simd,
                strings,
                #[inline(always)]
                |_| [0, 0]
            ),
        });
        let Range { start, end } = strings.stretch();
        ascii || simdutf8::basic::from_utf8(&strings.bytes[start..end]).is_ok()
    }

    /// Tells whether the strings are surely ASCII. It looks a little past them, which costs at worst a check.
    #[inline(always)]
    fn mark<S: Simd>(&mut self, simd: S, strings: Strings, classify: impl Fn(u8x64<S>) -> [u64; 2]) -> bool {
        let stretch = strings.stretch();
        let (blocks, _) = strings.bytes[stretch.start..][..(stretch.len() + 1).next_multiple_of(64)].as_chunks::<64>();
        for bitmap in [&mut self.quoting, &mut self.replaced] {
            bitmap.words.resize(bitmap.words.len().max(blocks.len() + 1), (0, 0));
        }
        let (mut all_bytes, mut totals) = (u8x64::splat(simd, 0), [0; 2]);
        for (block, (quoting, replaced)) in
            blocks.iter().zip(self.quoting.words.iter_mut().zip(&mut self.replaced.words))
        {
            let bytes = u8x64::from_slice(simd, block);
            all_bytes |= bytes;
            let found = classify(bytes);
            (*quoting, *replaced) = ((found[0], totals[0]), (found[1], totals[1]));
            totals = [totals[0] + found[0].count_ones() as usize, totals[1] + found[1].count_ones() as usize];
        }
        [self.quoting.total, self.replaced.total] = totals;
        all_bytes.simd_lt(0x80).all_true()
    }

    /// Writes the strings that were scanned last, and gives their total length.
    pub fn write(&mut self, strings: Strings, style: &CellStyle, sink: &mut Sink) -> usize {
        vectorized!(|simd| {
            let quoted = self.find_quoted(strings, style);
            if matches!(sink, Sink::Count) {
                strings.stretch().len() - strings.spans().len() * (GAP - 1)
                    + 2 * quoted
                    + self.growth(strings, style.escape)
            } else if quoted == 0 && self.replaced.total == 0 {
                copy_unchanged(strings, style.trail, sink)
            } else {
                self.copy_escaping(simd, strings, style, sink)
            }
        })
    }

    /// Gives their number.
    #[inline(always)]
    fn find_quoted(&mut self, strings: Strings, style: &CellStyle) -> usize {
        static IS_BLANK: [bool; 256] = {
            let mut is_blank = [false; 256];
            (is_blank[b' ' as usize], is_blank[b'\t' as usize]) = (true, true);
            is_blank
        };
        self.quoted.clear();
        self.quoted.resize(strings.spans().len(), !matches!(style.escape, Escape::Tsv | Escape::Verbatim));
        if let Escape::Csv { quote_all: false, .. } = style.escape {
            let (origin, null, mut marks_before) = (strings.stretch().start, &style.null[..], 0);
            for (span, quoted) in strings.spans().zip(&mut self.quoted) {
                let marks = if self.quoting.total == 0 { 0 } else { self.quoting.count_before(span.end - origin) };
                let (text, is_marked) = (&strings.bytes[span], std::mem::replace(&mut marks_before, marks) != marks);
                if let (Some(&first), Some(&last)) = (text.first(), text.last())
                    && !(first == b'\\' && matches!(text, b"\\N" | b"\\."))
                    && text != null
                {
                    *quoted = is_marked | IS_BLANK[usize::from(first)] | IS_BLANK[usize::from(last)];
                }
            }
        }
        self.quoted.iter().map(|quoted| u32::from(*quoted)).sum::<u32>() as usize
    }

    #[inline(always)]
    fn copy_escaping<S: Simd>(&self, simd: S, strings: Strings, style: &CellStyle, sink: &mut Sink) -> usize {
        let (origin, trail, is_csv) =
            (strings.stretch().start, style.trail, matches!(style.escape, Escape::Csv { .. }));
        let (bytes, widening) = (&strings.bytes[origin..], widest(1, style.escape) - widest(0, style.escape));
        sink.cells(
            strings.spans().zip(&self.quoted),
            #[inline(always)]
            |(span, _)| span.len() * widening + SLACK,
            #[inline(always)]
            |(span, quoted), out| {
                let (span, quotes) = (span.start - origin..span.end - origin, usize::from(*quoted));
                out[0] = b'"';
                let (text, len) = (&mut out[quotes..], span.end - span.start);
                let len = match self.replaced.count_in(&span) {
                    0 => (copy_short::<64>(&bytes[span.start..], len, text), len).1,
                    // Narrower vectors have no one instruction that drops bytes.
                    doubled if is_csv && S::u8s::LEN == 64 => {
                        (double_quotes(simd, &bytes[span.start..], len, text), len + doubled).1
                    }
                    _ => self.copy_replacing(bytes, span, if is_csv { &DOUBLED_QUOTE } else { &BACKSLASHED }, text),
                };
                out[quotes + len] = b'"';
                out[2 * quotes + len] = trail;
                2 * quotes + len + 1
            },
        )
    }

    /// How many bytes the escape sequences add.
    #[inline(always)]
    fn growth(&self, strings: Strings, escape: Escape) -> usize {
        let bytes = &strings.bytes[strings.stretch()];
        let mut growth = if self.replaced.total == 0 { 0 } else { self.replaced.count_before(bytes.len()) };
        // Only JSON has sequences of more than two bytes.
        for at in (0..if growth > 0 && escape == Escape::Json { bytes.len() } else { 0 }).step_by(32) {
            let mut bits = self.replaced.bits(at, (bytes.len() - at).min(32));
            while bits != 0 {
                growth +=
                    usize::from(BACKSLASHED[usize::from(bytes[at + bits.trailing_zeros() as usize] & 127)][7]) - 2;
                bits &= bits - 1;
            }
        }
        growth
    }

    #[inline(always)]
    fn copy_replacing(&self, bytes: &[u8], span: Range<usize>, sequences: &[Sequence; 128], out: &mut [u8]) -> usize {
        const STEP: usize = 32;
        let (mut at, mut written) = (span.start, 0);
        while at < span.end {
            let len = (span.end - at).min(STEP);
            let (from, mut bits) = (&bytes[at..at + 2 * STEP], self.replaced.bits(at, len));
            out[written..written + STEP].copy_from_slice(&from[..STEP]);
            // `written + position` is where the byte at `position` belongs.
            while bits != 0 {
                let position = bits.trailing_zeros() as usize;
                let sequence = &sequences[usize::from(from[position] & 127)];
                let (to, sequence_len) = (&mut out[written + position..][..STEP + 8], usize::from(sequence[7] & 7));
                to[..8].copy_from_slice(sequence);
                to[sequence_len..][..STEP].copy_from_slice(&from[position + 1..][..STEP]);
                written += sequence_len - 1;
                bits &= bits - 1;
            }
            written += len;
            at += len;
        }
        written
    }
}

#[inline(always)]
fn any_of<S: Simd, const N: usize>(bytes: u8x64<S>, wanted: [u8; N]) -> u64 {
    let mut found = bytes.simd_eq(wanted[0]);
    for byte in &wanted[1..] {
        found |= bytes.simd_eq(*byte);
    }
    found.to_bitmask()
}

#[inline(always)]
fn copy_unchanged(strings: Strings, trail: u8, sink: &mut Sink) -> usize {
    #[inline(always)]
    fn copy<const FIXED: usize>(strings: Strings, trail: u8, sink: &mut Sink) -> usize {
        sink.cells(
            strings.spans(),
            #[inline(always)]
            |span| span.end - span.start + FIXED,
            #[inline(always)]
            |span, out| {
                let len = span.end - span.start;
                copy_short::<FIXED>(&strings.bytes[span.start..], len, out);
                out[len] = trail;
                len + 1
            },
        )
    }
    if strings.longest <= 32 { copy::<32>(strings, trail, sink) } else { copy::<64>(strings, trail, sink) }
}

/// Takes each byte twice, and drops the second unless it is a quote. It goes on a little past `len`.
#[inline(always)]
fn double_quotes<S: Simd>(simd: S, text: &[u8], len: usize, out: &mut [u8]) {
    let (firsts, mut written) = (mask8x64::from_bitmask(simd, u64::MAX / 3), 0);
    for bytes in text[..len.next_multiple_of(32)].as_chunks::<32>().0 {
        let bytes = u8x32::from_slice(simd, bytes);
        let twice = bytes.combine(bytes).zip_low(bytes.combine(bytes));
        let kept = twice.simd_eq(b'"') | firsts;
        twice.compress(kept).store_slice(&mut out[written..written + 64]);
        written += kept.to_bitmask().count_ones() as usize;
    }
}

/// The longest cell that a string of `len` bytes can become, quotes and trailing byte included.
#[inline(always)]
pub fn widest(len: usize, escape: Escape) -> usize {
    3 + len
        * match escape {
            Escape::Verbatim => 1,
            Escape::Csv { .. } | Escape::Tsv => 2,
            Escape::Json => 6,
        }
}
