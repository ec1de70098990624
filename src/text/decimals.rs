//! Integers and decimals as text. An integer is a decimal with a scale of 0.

use super::digits::{AT_ONCE, Digits, E8, ZEROS};
use super::frame::Output;
use crate::vectors::vectorized;

const E16: u64 = E8 * E8;

/// A few numbers, as their signs and sizes.
struct Numbers {
    count: usize,
    negative: [bool; AT_ONCE],
    low: [u64; AT_ONCE],
}

/// Writes numbers of up to 64 bits, divided by 10^`scale`. `parts` gives a value's sign and size.
#[inline(always)]
pub fn write_narrow<T>(values: &[T], parts: impl Fn(&T) -> (bool, u64), scale: usize, output: &mut Output) {
    let mut numbers = Numbers { count: 0, negative: [false; _], low: [0; _] };
    for values in values.chunks(AT_ONCE) {
        numbers.count = values.len();
        let largest = vectorized!(|_| {
            let mut largest = 0;
            for ((value, negative), size) in values.iter().zip(&mut numbers.negative).zip(&mut numbers.low) {
                (*negative, *size) = parts(value);
                largest = largest.max(*size);
            }
            largest
        });
        numbers.write_narrow(largest, scale, output);
    }
}

/// The same for big-endian two's complement numbers of 1 to 16 bytes.
pub fn write_big_endian(bytes: &[u8], width: usize, scale: usize, output: &mut Output) {
    let (mut numbers, mut high) = (Numbers { count: 0, negative: [false; _], low: [0; _] }, [0; AT_ONCE]);
    for values in bytes.chunks(AT_ONCE * width) {
        numbers.count = values.len() / width;
        let (mut largest, mut any_high) = (0, 0);
        for (position, value) in (0..AT_ONCE).zip(values.chunks_exact(width).map(big_endian)) {
            let (low, upper) = (value.unsigned_abs() as u64, (value.unsigned_abs() >> 64) as u64);
            (numbers.negative[position], numbers.low[position], high[position]) = (value < 0, low, upper);
            (largest, any_high) = (low.max(largest), any_high | upper);
        }
        if any_high == 0 {
            numbers.write_narrow(largest, scale, output)
        } else {
            numbers.write_wide(&high, scale, output)
        }
    }
}

impl Numbers {
    #[inline(never)]
    fn write_narrow(&self, largest: u64, scale: usize, output: &mut Output) {
        let low = &self.low;
        match (largest, scale) {
            (..E8, ..8) => self.write::<1, 8>(
                scale,
                output,
                #[inline(always)]
                |at| [low[at]],
            ),
            (..E16, ..16) => self.write::<2, 16>(
                scale,
                output,
                #[inline(always)]
                |at| halves(low[at]),
            ),
            (_, ..24) => self.write::<3, 32>(
                scale,
                output,
                #[inline(always)]
                |at| {
                    let [middle, last] = halves(low[at] % E16);
                    [low[at] / E16, middle, last]
                },
            ),
            _ => self.write_wide(&[0; _], scale, output),
        }
    }

    #[inline(never)]
    fn write_wide(&self, high: &[u64; AT_ONCE], scale: usize, output: &mut Output) {
        self.write::<5, 40>(
            scale,
            output,
            #[inline(always)]
            |at| {
                let (upper, lower) = split_sixteen(u128::from(high[at]) << 64 | u128::from(self.low[at]));
                // This has at most 75 bits, and 10^16 is 2^16 times an odd number.
                let first = (upper >> 16) as u64 / (E16 >> 16);
                let ([a, b], [c, d]) = (halves((upper as u64).wrapping_sub(first.wrapping_mul(E16))), halves(lower));
                [first, a, b, c, d]
            },
        );
    }

    #[inline(always)]
    fn write<const GROUPS: usize, const LEN: usize>(
        &self,
        scale: usize,
        output: &mut Output,
        groups_of: impl Fn(usize) -> [u64; GROUPS],
    ) {
        let point = (8 * GROUPS - scale).clamp(1, 8 * GROUPS);
        Digits::with(|digits| {
            vectorized!(|simd| {
                digits.spell(simd, self.count, ZEROS, groups_of);

                let negative = self.negative[..self.count].iter().enumerate();
                // With no fraction a constant, its loop is shorter.
                if scale == 0 {
                    output.cells(
                        negative,
                        #[inline(always)]
                        |(position, negative), out| {
                            digits.write::<GROUPS, LEN>(position, *negative, (8 * GROUPS, 0), out)
                        },
                    );
                } else {
                    output.cells(
                        negative,
                        #[inline(always)]
                        |(position, negative), out| {
                            digits.write::<GROUPS, LEN>(position, *negative, (point, (8 * GROUPS - point).max(1)), out)
                        },
                    );
                }
            })
        });
    }
}

#[inline(always)]
fn halves(number: u64) -> [u64; 2] {
    [number / E8, number % E8]
}

/// Divides by 10^16 with multiplications, where the compiler would call a slow general division.
#[inline(always)]
fn split_sixteen(number: u128) -> (u128, u64) {
    const RECIPROCAL: u128 = u128::MAX / E16 as u128;
    let (high, low) = (number >> 64, u128::from(number as u64));
    let (reciprocal_high, reciprocal_low) = (RECIPROCAL >> 64, u128::from(RECIPROCAL as u64));
    // The parts of the product that are left out make this too small by at most 3.
    let guess = high * reciprocal_high + ((high * reciprocal_low) >> 64) + ((low * reciprocal_high) >> 64);
    let rest = (number as u64).wrapping_sub((guess as u64).wrapping_mul(E16));
    (guess + u128::from(rest / E16), rest % E16)
}

#[inline(always)]
fn big_endian(bytes: &[u8]) -> i128 {
    let len = bytes.len();
    if let Some((first, last)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        i128::from(i64::from_be_bytes(*first)) << (8 * (len - 8)) | i128::from(u64::from_be_bytes(*last))
    } else if let Some((first, last)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        i128::from(i64::from(i32::from_be_bytes(*first)) << (8 * (len - 4)) | i64::from(u32::from_be_bytes(*last)))
    } else {
        let sign = bytes.first().map_or(0, |first| i32::from(*first as i8 >> 7));
        bytes.iter().fold(sign, |sum, byte| sum << 8 | i32::from(*byte)).into()
    }
}
