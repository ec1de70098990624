//! Floats as the shortest digits that read back as the same value, spelled as `zmij` does.
//!
//! `zmij` itself takes the values that have an exponent in their text, and the very largest. It branches on
//! a value's size, which is mispredicted for half of any column of measurements. So the everyday values are
//! spelled here, in exact arithmetic on doubles that runs in vector registers.

use super::digits::{AT_ONCE, Digits, E8, ZEROS, in_steps};
use super::frame::Output;
use crate::vectors::vectorized;

/// Below this, no value is everyday.
const SMALLEST: f64 = 1.1e-5;
/// A power of two has a closer neighbour below it than above. From here up, its exact digits are the shortest anyway.
const SMALLEST_POWER_OF_TWO: f64 = 1.0 / 64.0;
/// Adding this rounds to the nearest integer, and leaves that in the low bits.
const ROUNDER: f64 = (3_u64 << 51) as f64;
/// Each value takes three groups of eight digits.
const DIGITS: usize = 24;

pub trait Float: zmij::Float + Into<f64> + Copy {
    const STORED_BITS: u64;
    /// Where the everyday values end.
    const LARGE: f64;
}

impl Float for f32 {
    const STORED_BITS: u64 = 23;
    const LARGE: f64 = 2e6;
}

impl Float for f64 {
    const STORED_BITS: u64 = 52;
    const LARGE: f64 = 1e15;
}

#[inline(always)]
pub fn write<T, F: Float>(values: &[T], float: impl Fn(&T) -> F + Copy, output: &mut Output) {
    let (in_json, mut few) = (output.frame.in_json, Shortest::ZERO);
    for values in values.chunks(AT_ONCE) {
        Digits::with(|digits| {
            vectorized!(|simd| {
                for (value, size) in values.iter().zip(&mut few.sizes) {
                    *size = float(value).into().abs();
                }
                few.find::<F>(in_steps(values.len()));
                digits.spell(
                    simd,
                    values.len(),
                    ZEROS,
                    #[inline(always)]
                    |at| {
                        let (high, low) = (few.high[at].to_bits() as u32, few.low[at].to_bits() as u32);
                        [high / E8 as u32, high % E8 as u32, low].map(u64::from)
                    },
                );
                output.cells(
                    values.iter().zip(&few.fractions).enumerate(),
                    #[inline(always)]
                    |(position, (value, fraction)), out| {
                        let point = DIGITS.wrapping_sub(*fraction as usize);
                        if !(1..DIGITS).contains(&point) {
                            return any(float(value), in_json, out);
                        }
                        let after_point = (digits.significant::<3>(position) % (1 << DIGITS)) as u32 >> point;
                        let negative = float(value).into().is_sign_negative();
                        digits.write::<3, 32>(position, negative, (point, (after_point | 1).ilog2() as usize + 1), out)
                    },
                );
            })
        });
    }
}

/// JSON has no bare word for NaN or infinity.
#[inline(never)]
fn any<F: Float>(value: F, in_json: bool, out: &mut [u8]) -> usize {
    let mut buffer = zmij::Buffer::new();
    let (text, quotes) = (buffer.format(value).as_bytes(), usize::from(in_json && !value.into().is_finite()));
    out[0] = b'"';
    out[quotes..quotes + text.len()].copy_from_slice(text);
    out[quotes + text.len()] = b'"';
    text.len() + 2 * quotes
}

/// The shortest digits of a few values.
struct Shortest {
    sizes: [f64; AT_ONCE],
    /// The digits above and below 10^8, each plus [`ROUNDER`].
    high: [f64; AT_ONCE],
    low: [f64; AT_ONCE],
    /// How many of them follow the point, or 0 for a value that is not everyday.
    fractions: [u64; AT_ONCE],
    /// What is left of the exact value, once `low` is a multiple of ten near it.
    units: [f64; AT_ONCE],
    scales: [f64; AT_ONCE],
    half_spacings: [f64; AT_ONCE],
}

impl Shortest {
    const ZERO: Self = Self {
        sizes: [0.0; _],
        high: [0.0; _],
        low: [0.0; _],
        fractions: [0; _],
        units: [0.0; _],
        scales: [0.0; _],
        half_spacings: [0.0; _],
    };

    /// In several loops, since in one each step would wait for the last.
    #[inline(always)]
    fn find<F: Float>(&mut self, count: usize) {
        for at in 0..count {
            let size = self.sizes[at];
            let is_lopsided = (size.to_bits() << 12 == 0) & (size < SMALLEST_POWER_OF_TWO);
            let is_everyday = (size >= SMALLEST) & (size < F::LARGE) & !is_lopsided;
            // The last place is 2^-`place`, and the scale makes it between 1 and 10.
            let place = if is_everyday { 1023 + F::STORED_BITS - (size.to_bits() >> 52) } else { 1 };
            let power = ((place % 128 * 1233) >> 12) + 1;
            let factor = |bit: u64, factor: f64| if power & bit != 0 { factor } else { 1.0 };
            self.scales[at] = factor(1, 1e1) * factor(2, 1e2) * (factor(4, 1e4) * factor(8, 1e8)) * factor(16, 1e16);
            self.half_spacings[at] = self.scales[at] * f64::from_bits((1022 - place) << 52);
            self.fractions[at] = if is_everyday | (size == 0.0) { power } else { 0 };
        }

        for at in 0..count {
            let (scaled, error) = exact_product(self.sizes[at], self.scales[at]);
            self.high[at] = round(scaled * 1e-8);
            let rest = scaled - self.high[at] * 1e8;
            self.low[at] = round(rest * 0.1) * 10.0;
            self.units[at] = rest - self.low[at] + error;
        }
        for at in 0..count {
            let units = self.units[at];
            // Neighbours are under ten apart, so at most one multiple of ten reads back as this value.
            // It is then the shortest. Otherwise the nearest integer is.
            let ten = round(units * 0.1) * 10.0;
            let low = self.low[at] + if (units - ten).abs() <= self.half_spacings[at] { ten } else { round(units) };
            let (borrowed, lent) = if low < 0.0 { (ROUNDER - 1.0, ROUNDER + 1e8) } else { (ROUNDER, ROUNDER) };
            (self.high[at], self.low[at]) = (self.high[at] + borrowed, low + lent);
        }
    }
}

#[inline(always)]
fn round(number: f64) -> f64 {
    number + ROUNDER - ROUNDER
}

/// The rounded product and what it lacks, by Dekker's method: not every processor has a fused multiply.
/// `scale` has at most 49 significant bits.
#[inline(always)]
fn exact_product(size: f64, scale: f64) -> (f64, f64) {
    let halves = |number: f64| {
        let high = f64::from_bits(number.to_bits() >> 27 << 27);
        (high, number - high)
    };
    let (product, (a, b), (c, d)) = (size * scale, halves(size), halves(scale));
    (product, a * c - product + b * c + a * d + b * d)
}
