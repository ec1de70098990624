//! A shortcut for the usual spelling of a number, such as `-12.345`, which also tells whether any digit was lost.
//!
//! Nothing here branches on the text, so a loop over many numerals becomes vector code.

use std::ops::Range;

/// The words that hold any usual numeral.
pub const MOST_WORDS: usize = 3;
const MANTISSA_BITS: u64 = 52;
/// No two numbers of up to 15 digits share a double.
const ALWAYS_KEPT: u64 = 10_u64.pow(15);
const EACH_BYTE: u64 = u64::MAX / 255;

/// What is looked at of a text.
#[derive(Clone, Copy)]
pub struct Written<const WORDS: usize> {
    /// The bytes up to its end, the last word first. Those before its start do not matter.
    pub words: [u64; WORDS],
    /// Its first two bytes, and above them its length.
    pub head: u64,
}

impl<const WORDS: usize> Written<WORDS> {
    /// No numeral.
    pub const NOTHING: Self = Self { words: [0; WORDS], head: 0 };

    /// A text too near either end of `block` counts as no numeral.
    #[inline(always)]
    pub fn at(block: &[u8], Range { start, end }: Range<usize>) -> Self {
        let (Some(tail), Some(&[first, second])) =
            (block.get(end.wrapping_sub(8 * WORDS)..end), block.get(start..start + 2))
        else {
            return Self::NOTHING;
        };
        let mut words = [0; WORDS];
        for (position, word) in words.iter_mut().enumerate() {
            *word = u64::from_le_bytes(tail.as_chunks().0[WORDS - 1 - position]);
        }
        Self { words, head: u64::from(u16::from_le_bytes([first, second])) | ((end - start) as u64) << 16 }
    }

    #[inline(always)]
    pub fn numeral(self) -> Numeral {
        let negative = self.head & 255 == u64::from(b'-');
        let (first_digit, len) =
            (if negative { self.head >> 8 } else { self.head } & 255, (self.head >> 16).wrapping_sub(negative.into()));
        let mut words = self.words;
        for (position, word) in words.iter_mut().enumerate() {
            let bytes = len.saturating_sub(8 * position as u64).min(8);
            *word = (*word ^ (EACH_BYTE * u64::from(b'0'))) & !(u64::MAX >> (4 * bytes) >> (4 * bytes));
        }
        let (mut digits, mut scale, mut after_point, mut faults) = (0_u64, 0, 0, 0);
        for position in 0..WORDS {
            let (word, earlier) = (words[position], if position + 1 < WORDS { words[position + 1] } else { 0 });
            // The top bit of each byte that is no digit. The only one allowed is a single point.
            let other = (word | word.wrapping_add(EACH_BYTE * 0x76)) & (EACH_BYTE * 0x80);
            let points = EACH_BYTE * u64::from(b'.' ^ b'0');
            faults |=
                other & (other.wrapping_sub(1) | after_point) | (word ^ points) & (other << 1).wrapping_sub(other >> 7);
            // The digits before the point close the gap that it leaves.
            let moved = after_point | if other == 0 { 0 } else { (other << 1).wrapping_sub(1) };
            let value = eight_digits(word & !moved | (word << 8 | earlier >> 56) & moved);
            faults |= u64::from(position == 2 && value >= 1000);
            digits = digits.wrapping_add(value.wrapping_mul(100_000_000_u64.pow(position as u32)));
            scale += u64::from(moved.leading_zeros() / 8);
            after_point = if moved == 0 { 0 } else { u64::MAX };
        }
        let (has_point, scale) = (after_point != 0, scale & after_point);
        let whole = len.wrapping_sub(scale + u64::from(has_point));
        let is_usual = (faults == 0)
            & (len <= 8 * WORDS as u64)
            & (whole > 0)
            & (has_point == (scale > 0))
            & ((first_digit != u64::from(b'0')) | (whole == 1));
        Numeral { negative, digits, scale, is_usual }
    }
}

/// Joins neighbours into pairs, then fours, then all eight.
#[inline(always)]
fn eight_digits(digits: u64) -> u64 {
    let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    (fours & 0xFFFF) * 10_000 + (fours >> 32)
}

#[derive(Clone, Copy, Debug)]
pub struct Numeral {
    negative: bool,
    /// As one integer, and how many of them follow the point.
    digits: u64,
    scale: u64,
    /// Up to 19 significant digits, with no leading zero, and a digit on both sides of any point.
    is_usual: bool,
}

/// Each reading comes with whether it holds. If not, a general parser must decide.
impl Numeral {
    #[inline(always)]
    pub fn integer(self) -> (i64, bool) {
        let size = self.digits.cast_signed();
        let holds = self.is_usual & (self.scale == 0) & (size >= i64::from(self.negative));
        (if self.negative { size.wrapping_neg() } else { size }, holds)
    }

    /// The nearest double, if printing it with as many decimals as the text has gives the text again.
    #[inline(always)]
    pub fn double(self) -> (f64, bool) {
        let mut fives = 1_u64;
        for bit in 0..5 {
            fives *= if self.scale >> bit & 1 == 1 { 5_u64.pow(1 << bit) } else { 1 };
        }
        let tens = f64::from_bits((fives as f64).to_bits() + (self.scale << MANTISSA_BITS));
        // With both operands exact, the one division rounds correctly.
        let estimate = (self.digits as f64 / tens).to_bits();
        let (size, holds) = if self.digits < ALWAYS_KEPT { (estimate, true) } else { self.correct(estimate, fives) };
        (f64::from_bits(size | u64::from(self.negative) << 63), holds & self.is_usual)
    }

    /// Moves an estimate that was rounded twice, and so is at most two doubles off, to the nearest one.
    ///
    /// Times 10^`scale` * 2^`shift`, the text and every nearby double are integers: a step of the last
    /// digit is 2^`shift`, and a step to the next double is `fives`. Their difference is small, so
    /// wrapping arithmetic gives it exactly.
    #[inline(always)]
    fn correct(self, bits: u64, fives: u64) -> (u64, bool) {
        let leading_one = 1 << MANTISSA_BITS;
        let mantissa = bits & (leading_one - 1) | leading_one;
        let shift = (1023 + MANTISSA_BITS).wrapping_sub((bits >> MANTISSA_BITS) + self.scale);
        // Across a power of two the steps between doubles change.
        let applies =
            (shift < 62) & (self.scale > 0) & (mantissa >= leading_one + 3) & (mantissa < 2 * leading_one - 3);
        let (step, shift) = (fives.cast_signed(), shift % 64);
        let twice_error = ((self.digits << shift).wrapping_sub(mantissa.wrapping_mul(fives)) << 1).cast_signed();
        let steps = i64::from(twice_error > step) + i64::from(twice_error > 3 * step)
            - i64::from(twice_error < -step)
            - i64::from(twice_error < -3 * step);
        let keeps_digits = twice_error.wrapping_sub(2 * steps * step).unsigned_abs() < 1 << shift;
        (bits.wrapping_add_signed(steps), applies & keeps_digits)
    }
}

/// [`Numeral::double`] for a text on its own.
pub fn usual_double(text: &[u8]) -> Option<f64> {
    let mut block = [0; 8 * MOST_WORDS + 2];
    let span = (8 * MOST_WORDS).checked_sub(text.len())?..8 * MOST_WORDS;
    block[span.clone()].copy_from_slice(text);
    let (double, holds) = Written::<MOST_WORDS>::at(&block, span).numeral().double();
    holds.then_some(double)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts the readings that hold, as an integer and as a double.
    fn check<const WORDS: usize>(text: &[u8], before: &[u8; 24], taken: &mut [usize; 2]) {
        let numeral = Written::<WORDS>::at(&[before, text, b",1"].concat(), 24..24 + text.len()).numeral();
        let text = String::from_utf8_lossy(text);
        if let (integer, true) = numeral.integer() {
            assert_eq!(integer.to_string(), text);
            taken[0] += 1;
        }
        if let (double, true) = numeral.double() {
            assert_eq!(text.parse().map(f64::to_bits), Ok(double.to_bits()), "{text}");
            let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
            assert_eq!(format!("{double:.scale$}"), text);
            taken[1] += 1;
        }
    }

    #[test]
    fn agrees_with_the_standard_parser_and_printer() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut short, mut long) = ([0; 2], [0; 2]);
        for round in 0..300_000 {
            let scale = if round % 5 == 0 { 0 } else { random.usize(..24) >> random.u8(..3) };
            let size = (random.f64() - 0.5) * 10_f64.powi(random.i32(-8..22 - scale.min(21) as i32));
            let mut text = if round % 3 == 0 { size.to_string() } else { format!("{size:.scale$}") }.into_bytes();
            let position = random.usize(..text.len());
            match round % 16 {
                0 => text[position] = random.u8(..),
                1 => text[position] = random.u8(b'+'..=b':'),
                2 => text.truncate(position),
                3..8 => text[position] = random.u8(b'0'..=b'9'),
                _ => {}
            }
            let before = std::array::from_fn(|_| if round % 2 == 0 { random.u8(..) } else { random.u8(b','..=b'9') });
            check::<1>(&text, &before, &mut short);
            check::<MOST_WORDS>(&text, &before, &mut long);
        }
        assert!(short[0] > 5_000 && short[1] > 20_000 && long[0] > 20_000 && long[1] > 120_000, "{short:?} {long:?}");
    }
}
