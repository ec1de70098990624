//! Tells which bytes of CSV lie inside quotes, 64 bytes at a time.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use crate::vectors::vectorized;

pub const CHUNK: usize = 64;

/// The bytes that give delimited text its structure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Syntax {
    pub delimiter: u8,
    /// LF, which a CR may precede, or a lone CR.
    pub line_end: u8,
    pub quoted: bool,
    /// Spaces around fields are layout, as in `a, "b", c`.
    pub padded: bool,
}

pub struct Chunk<S: Simd>(u8x64<S>);

impl<S: Simd> Chunk<S> {
    /// The bytes from `start`, followed by zeros where the text ends.
    #[inline(always)]
    pub fn at(simd: S, text: &[u8], start: usize) -> Self {
        let bytes: [u8; CHUNK] = text[start..].first_chunk().copied().unwrap_or_else(|| {
            let mut last = [0; CHUNK];
            last[..text.len() - start].copy_from_slice(&text[start..]);
            last
        });
        Self(u8x64::from_slice(simd, &bytes))
    }

    /// One bit for each byte that equals `byte`.
    #[inline(always)]
    pub fn find(&self, byte: u8) -> u64 {
        self.0.simd_eq(byte).to_bitmask()
    }
}

/// A quote opens only at the start of a field, so the one in `5" nail` is plain text.
pub struct Quotes {
    syntax: Syntax,
    inside: bool,
    /// Where the latest quoted field began.
    pub opened_at: usize,
    /// A quote here is the second of a pair.
    after_close: usize,
}

impl Quotes {
    pub fn new(syntax: Syntax) -> Self {
        Self { syntax, inside: false, opened_at: 0, after_close: usize::MAX }
    }

    pub fn is_open(&self) -> bool {
        self.inside
    }

    /// One bit for each quoted byte of the chunk at `start`. Chunks must come in order.
    #[inline(always)]
    pub fn cover(&mut self, text: &[u8], start: usize, chunk: &Chunk<impl Simd>) -> u64 {
        let mut covered = if self.inside { u64::MAX } else { 0 };
        let mut quotes = if self.syntax.quoted { chunk.find(b'"') } else { 0 };
        while quotes != 0 {
            let bit = quotes.trailing_zeros();
            quotes &= quotes - 1;
            let position = start + bit as usize;
            if self.inside {
                self.after_close = position + 1;
            } else if position != self.after_close {
                if !self.starts_field(&text[..position]) {
                    continue;
                }
                self.opened_at = position;
            }
            self.inside = !self.inside;
            covered ^= u64::MAX << bit;
        }
        covered
    }

    #[inline]
    fn starts_field(&self, before: &[u8]) -> bool {
        let last = before.iter().rev().find(|byte| !self.syntax.padded || **byte != b' ');
        last.is_none_or(|&byte| byte == self.syntax.delimiter || byte == self.syntax.line_end)
    }
}

/// The length of the whole rows at the start of `text`.
pub fn whole_rows(text: &[u8], syntax: Syntax) -> usize {
    if !syntax.quoted || memchr::memchr(b'"', text).is_none() {
        return memchr::memrchr(syntax.line_end, text).map_or(0, |last| last + 1);
    }
    let (mut quotes, mut length) = (Quotes::new(syntax), 0);
    vectorized!(|simd| for start in (0..text.len()).step_by(CHUNK) {
        let chunk = Chunk::at(simd, text, start);
        let ends = chunk.find(syntax.line_end) & !quotes.cover(text, start, &chunk);
        if ends != 0 {
            length = start + CHUNK - ends.leading_zeros() as usize;
        }
    });
    length
}
