//! Makes the digits of many numbers at once, in vector registers.
//!
//! Each number becomes a fixed count of digits with zeros in front, and its cell is then cut out of those.
//! The callers' loops are plain and branch-free, so that the compiler turns them into vector code.

use std::cell::RefCell;

use fearless_simd::prelude::*;
use fearless_simd::{u8x64, u16x32, u32x16, u64x8};

/// How many numbers are spelled together.
pub const AT_ONCE: usize = 64;
/// Loops run over a multiple of this many numbers, so that they have no scalar tail.
const STEP: usize = 16;
/// Groups of eight digits, which is enough for 128 bits.
const MOST_GROUPS: usize = 5 * AT_ONCE;
pub const E8: u64 = 100_000_000;

#[repr(C, align(64))]
pub struct Digits {
    /// Numbers under 10^8.
    groups: [u64; MOST_GROUPS],
    text: [u8; 8 * MOST_GROUPS + 64],
    /// A bit for each digit that is not zero.
    significant: [u8; MOST_GROUPS + 8],
}

/// How far a loop over `count` numbers runs.
#[inline(always)]
pub fn in_steps(count: usize) -> usize {
    count.next_multiple_of(STEP).min(AT_ONCE)
}

impl Digits {
    /// The buffers are reused, since clearing them would cost more than a few numbers do.
    pub fn with<R>(spell: impl FnOnce(&mut Self) -> R) -> R {
        thread_local!(static DIGITS: RefCell<Box<Digits>> = RefCell::new(Box::new(Digits {
            groups: [0; _],


            text: [0; _],
            significant: [0; _],
        })));
        DIGITS.with_borrow_mut(|digits| spell(digits))
    }

    /// Spells `count` numbers, each of which `groups_of` gives as groups under 10^8, the highest first.
    /// It is asked for positions up to [`in_steps`]. The digits are added to `template`, which has a
    /// `0` wherever one is to show.
    #[inline(always)]
    pub fn spell<const GROUPS: usize>(
        &mut self,
        simd: impl Simd,
        count: usize,
        template: &[u8; 32],
        groups_of: impl Fn(usize) -> [u64; GROUPS],
    ) {
        let count = in_steps(count);
        let groups = self.groups.as_chunks_mut().0;
        (0..count).for_each(
            #[inline(always)]
            |position| groups[position] = groups_of(position),
        );
        let template = u8x64::from_slice(simd, [*template; 2].as_flattened());
        let outputs = self.text.as_chunks_mut::<64>().0.iter_mut().zip(self.significant.as_chunks_mut().0);
        for (groups, (text, significant)) in self.groups[..count * GROUPS].as_chunks::<8>().0.iter().zip(outputs) {
            // Each step divides by multiplying, and puts the quotient and the rest into two lanes of half the width.
            let eights = u64x8::from_slice(simd, groups) & u64::from(u32::MAX);
            let high = (eights * 109_951_163) >> 40;
            let fours: u32x16<_> = (high | (eights - high * 10_000) << 32).bitcast();
            let twos: u16x32<_> = ((fours << 16) - ((fours * 5243) >> 19) * ((100 << 16) - 1)).bitcast();
            let ones: u8x64<_> = ((twos << 8) - ((twos * 103) >> 10) * ((10 << 8) - 1)).bitcast();
            (ones + template).store_slice(text);
            *significant = (!ones.simd_eq(0).to_bitmask()).to_le_bytes();
        }
    }

    /// A bit for each of a number's digits that is not zero, the first in the lowest. Those of later numbers follow.
    #[inline(always)]
    pub fn significant<const GROUPS: usize>(&self, position: usize) -> u64 {
        u64::from_le_bytes(*self.significant[position % AT_ONCE * GROUPS..].first_chunk().expect("it is padded"))
    }

    /// Copies `LEN` bytes, from a number's digit `first` on.
    #[inline(always)]
    pub fn copy<const GROUPS: usize, const LEN: usize>(&self, position: usize, first: usize, out: &mut [u8]) {
        out[..LEN].copy_from_slice(&self.text[position % AT_ONCE * GROUPS * 8 + first..][..LEN]);
    }

    /// Writes the digits before `point` without the zeros in front, and a point and the `fraction` digits after it, if any.
    #[inline(always)]
    pub fn write<const GROUPS: usize, const LEN: usize>(
        &self,
        position: usize,
        negative: bool,
        (point, fraction): (usize, usize),
        out: &mut [u8],
    ) -> usize {
        let first = (self.significant::<GROUPS>(position) | 1 << (point - 1)).trailing_zeros() as usize;
        // The digits overwrite the minus unless it is needed, which takes no branch.
        out[0] = b'-';
        self.copy::<GROUPS, LEN>(position, first, &mut out[usize::from(negative)..]);
        let len = usize::from(negative) + point - first;
        if fraction == 0 {
            return len;
        }
        out[len] = b'.';
        self.copy::<GROUPS, LEN>(position, point, &mut out[len + 1..]);
        len + 1 + fraction
    }
}

pub const ZEROS: &[u8; 32] = &[b'0'; 32];
