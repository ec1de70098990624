//! Strings as cells. One vector pass over a batch marks its special bytes in bitmaps, after which a
//! string with none is a plain copy and no byte is looked at twice.

use std::ops::Range;

use wide::u8x16;

use super::dialect::{CellStyle, Escape};
use super::sink::{SLACK, Sink, copy_short};
use crate::decode::{GAP, Strings};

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
    bytes: Vec<u8>,
    any: bool,
}

impl Bitmap {
    /// The bits of up to 56 bytes from `at` on.
    #[inline(always)]
    fn bits(&self, at: usize, len: usize) -> u64 {
        let word: [u8; 8] = self.bytes[at / 8..at / 8 + 8].try_into().expect("the slice has 8 bytes");
        (u64::from_le_bytes(word) >> (at % 8)) & ((1 << len) - 1)
    }

    #[inline(always)]
    fn any_in(&self, Range { mut start, end }: Range<usize>) -> bool {
        let mut found = 0;
        while end - start > 56 {
            found |= self.bits(start, 56);
            start += 56;
        }
        found | self.bits(start, end - start) != 0
    }
}

/// What [`Marks::scan`] found in a batch.
#[derive(Default)]
pub struct Marks {
    /// Bytes that call for quotes in CSV.
    quoting: Bitmap,
    /// Bytes that an escape sequence replaces.
    replaced: Bitmap,
}

impl Marks {
    /// Prepares to write `strings`, and tells whether they are all UTF-8.
    pub fn scan(&mut self, strings: Strings, escape: Escape) -> bool {
        let is = |bytes: u8x16, byte: u8| bytes.simd_eq(u8x16::splat(byte));
        let none = u8x16::splat(0);
        let ascii = match escape {
            Escape::Csv { delimiter, .. } => self.mark::<true>(strings, |bytes| {
                [is(bytes, b'"') | is(bytes, delimiter) | is(bytes, b'\n') | is(bytes, b'\r'), is(bytes, b'"')]
            }),
            Escape::Tsv => self.mark::<false>(strings, |bytes| {
                [none, is(bytes, b'\t') | is(bytes, b'\n') | is(bytes, b'\r') | is(bytes, b'\\')]
            }),
            Escape::Json => self.mark::<false>(strings, |bytes| {
                [none, is(bytes, b'"') | is(bytes, b'\\') | is(bytes & u8x16::splat(0xe0), 0)]
            }),
            Escape::Verbatim => {
                self.replaced.any = false;
                false
            }
        };
        let Range { start, end } = strings.stretch();
        ascii || simdutf8::basic::from_utf8(&strings.bytes[start..end]).is_ok()
    }

    /// Tells whether the strings are surely ASCII. It looks a little past them, which costs at worst a check.
    #[inline(always)]
    fn mark<const QUOTING: bool>(&mut self, strings: Strings, classify: impl Fn(u8x16) -> [u8x16; 2]) -> bool {
        let stretch = strings.stretch();
        let (blocks, _) = strings.bytes[stretch.start..][..stretch.len().next_multiple_of(64)].as_chunks::<64>();
        for bitmap in [&mut self.quoting, &mut self.replaced] {
            if bitmap.bytes.len() < blocks.len() * 8 + 16 {
                bitmap.bytes.resize(blocks.len() * 8 + 16, 0);
            }
        }
        let words =
            self.quoting.bytes.as_chunks_mut::<8>().0.iter_mut().zip(self.replaced.bytes.as_chunks_mut::<8>().0);
        let (mut all_bytes, mut any) = (u8x16::splat(0), [0; 2]);
        for (block, (quoting, replaced)) in blocks.iter().zip(words) {
            let mut found = [0_u64; 2];
            for (part, bytes) in block.as_chunks::<16>().0.iter().enumerate() {
                let bytes = u8x16::from_array(*bytes);
                all_bytes |= bytes;
                for (found, matches) in found.iter_mut().zip(classify(bytes)).skip(usize::from(!QUOTING)) {
                    *found |= u64::from(matches.to_bitmask()) << (16 * part);
                }
            }
            (*quoting, *replaced) = (found[0].to_le_bytes(), found[1].to_le_bytes());
            any = [any[0] | found[0], any[1] | found[1]];
        }
        (self.quoting.any, self.replaced.any) = (any[0] != 0, any[1] != 0);
        all_bytes.to_bitmask() == 0
    }

    /// Writes the strings that were scanned last, and gives their total length.
    pub fn write(&self, strings: Strings, style: &CellStyle, sink: &mut Sink) -> usize {
        let (origin, bytes) = (strings.stretch().start, strings.bytes);
        match style.escape {
            Escape::Csv { quote_all: false, .. } => {
                let (null, is_blank) = (&style.null[..], |byte: u8| (byte == b' ') | (byte == b'\t'));
                self.write_quoting(
                    strings,
                    style,
                    sink,
                    #[inline(always)]
                    |span| {
                        let text = &bytes[span.clone()];
                        if text.len() <= 2 && matches!(text, b"" | b"\\N" | b"\\.")
                            || text.len() == null.len() && text == null
                        {
                            return true;
                        }
                        is_blank(text[0])
                            | is_blank(text[text.len() - 1])
                            | (self.quoting.any && self.quoting.any_in(span.start - origin..span.end - origin))
                    },
                )
            }
            Escape::Csv { .. } => self.write_quoting(strings, style, sink, |_| true),
            Escape::Json => self.write_quoting(strings, style, sink, |_| true),
            Escape::Tsv | Escape::Verbatim => self.write_quoting(strings, style, sink, |_| false),
        }
    }

    #[inline(never)]
    fn write_quoting(
        &self,
        strings: Strings,
        style: &CellStyle,
        sink: &mut Sink,
        is_quoted: impl Fn(&Range<usize>) -> bool,
    ) -> usize {
        let (origin, trail, escape) = (strings.stretch().start, style.trail, style.escape);
        let sequences = if matches!(escape, Escape::Csv { .. }) { &DOUBLED_QUOTE } else { &BACKSLASHED };
        let bytes = &strings.bytes[origin..];
        if matches!(sink, Sink::Count) {
            let quoted = strings.spans().filter(|span| is_quoted(span)).count();
            let (count, end) = (strings.spans().len(), strings.stretch().len());
            return end - count * (GAP - 1) + 2 * quoted + self.growth(&bytes[..end], sequences);
        }
        let all_short = strings.longest <= 32;
        sink.cells(
            strings.spans(),
            |span| widest(span.len(), escape) + SLACK - 3,
            #[inline(always)]
            |span, out| {
                let quotes = usize::from(is_quoted(&span));
                let span = span.start - origin..span.end - origin;
                out[0] = b'"';
                let mut end = quotes + span.len();
                if self.replaced.any && self.replaced.any_in(span.clone()) {
                    end = quotes + self.copy_replacing(bytes, span, sequences, &mut out[quotes..]);
                } else if all_short {
                    copy_short::<32>(&bytes[span.start..], span.len(), &mut out[quotes..]);
                } else {
                    copy_short::<64>(&bytes[span.start..], span.len(), &mut out[quotes..]);
                }
                out[end] = b'"';
                out[end + quotes] = trail;
                end + quotes + 1
            },
        )
    }

    /// How many bytes the escape sequences add.
    fn growth(&self, bytes: &[u8], sequences: &[Sequence; 128]) -> usize {
        let mut growth = 0;
        for at in (0..if self.replaced.any { bytes.len() } else { 0 }).step_by(56) {
            let mut bits = self.replaced.bits(at, (bytes.len() - at).min(56));
            while bits != 0 {
                growth += usize::from(sequences[usize::from(bytes[at + bits.trailing_zeros() as usize] & 127)][7]) - 1;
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
            let (from, mut bits) = (&bytes[at..at + 2 * STEP], self.replaced.bits(at, len) as u32);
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
