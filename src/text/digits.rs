//! Numbers as text. Each function writes at the start of `out`, may scribble up to 8 bytes past what
//! it writes, and gives the length.

pub const ZEROS: u64 = u64::from_le_bytes(*b"00000000");
const E8: u64 = 100_000_000;
const E16: u64 = E8 * E8;

#[inline(always)]
pub fn put(word: u64, out: &mut [u8]) {
    out[..8].copy_from_slice(&word.to_le_bytes());
}

/// Splits each 16-bit lane, which holds a number under 100, into its two digits.
#[inline(always)]
fn split_pairs(pairs: u64) -> u64 {
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    (pairs << 8).wrapping_sub(tens * (10 * 256 - 1))
}

/// The eight digits of a number under 10^8, one to a byte, the first in the lowest.
#[inline(always)]
fn eight_digits(number: u64) -> u64 {
    let high = (number * 109_951_163) >> 40;
    let halves = (number << 32).wrapping_sub(high * ((10_000 << 32) - 1));
    let hundreds = ((halves * 10_486) >> 20) & 0x0000_007f_0000_007f;
    split_pairs((halves << 16).wrapping_sub(hundreds * ((100 << 16) - 1)))
}

/// Three numbers under 100 as `AA?BB?CC`.
#[inline(always)]
pub fn three_pairs([a, b, c]: [u32; 3], separator: u8) -> u64 {
    let pairs = u64::from(a) | u64::from(b) << 24 | u64::from(c) << 48;
    let tens = ((pairs * 103) >> 10) & 0x000f_0000_0f00_000f;
    (pairs << 8).wrapping_sub(tens * (10 * 256 - 1))
        | u64::from_le_bytes([b'0', b'0', separator, b'0', b'0', separator, b'0', b'0'])
}

/// For a number under 10^8.
#[inline(always)]
fn short(number: u64, out: &mut [u8]) -> usize {
    let digits = eight_digits(number);
    let zero_bits = (digits | 1 << 56).trailing_zeros() & 56;
    put((digits | ZEROS) >> zero_bits, out);
    8 - zero_bits as usize / 8
}

/// Exactly `count` digits, from 1 to 24.
#[inline(always)]
pub fn padded(number: u64, count: usize, out: &mut [u8]) -> usize {
    let last = |number: u64, count: usize| (eight_digits(number) | ZEROS) >> (64 - 8 * count);
    if count <= 8 {
        put(last(number, count), out);
        return count;
    }
    if count <= 16 {
        put(last(number / E8, count - 8), out);
    } else {
        put(last(number / E16, count - 16), out);
        put(last(number / E8 % E8, 8), &mut out[count - 16..]);
    }
    put(last(number % E8, 8), &mut out[count - 8..]);
    count
}

#[inline(always)]
pub fn unsigned(number: u64, out: &mut [u8]) -> usize {
    if number < E8 {
        short(number, out)
    } else if number < E16 {
        let len = short(number / E8, out);
        len + padded(number % E8, 8, &mut out[len..])
    } else {
        let len = short(number / E16, out);
        len + padded(number % E16, 16, &mut out[len..])
    }
}

/// Writes a minus that the digits overwrite unless it is needed, which takes no branch.
#[inline(always)]
pub fn with_sign(negative: bool, out: &mut [u8], digits: impl FnOnce(&mut [u8]) -> usize) -> usize {
    out[0] = b'-';
    usize::from(negative) + digits(&mut out[usize::from(negative)..])
}

#[inline(always)]
pub fn signed(number: i64, out: &mut [u8]) -> usize {
    with_sign(
        number < 0,
        out,
        #[inline(always)]
        |out| unsigned(number.unsigned_abs(), out),
    )
}

/// `number` divided by 10^`scale`, for a `scale` of up to 38.
#[inline(always)]
pub fn decimal(number: i128, scale: usize, out: &mut [u8]) -> usize {
    let size = number.unsigned_abs();
    with_sign(
        number < 0,
        out,
        #[inline(always)]
        |out| match (u64::try_from(size), scale) {
            (Ok(size), 0) => unsigned(size, out),
            (Ok(size @ ..E8), ..8) => short_decimal(size, scale, out),
            _ => long_decimal(size, scale, out),
        },
    )
}

/// For a number under 10^8 and a scale from 1 to 7: moves the digits apart rather than dividing.
#[inline(always)]
fn short_decimal(number: u64, scale: usize, out: &mut [u8]) -> usize {
    let (digits, whole_bits) = (eight_digits(number), 64 - 8 * (scale & 7) as u32);
    let zero_bits = (digits | 1 << (whole_bits - 8)).trailing_zeros() & 56;
    let whole_len = (whole_bits - zero_bits) as usize / 8 % 8;
    put((digits | ZEROS) >> zero_bits, out);
    put((digits | ZEROS).wrapping_shr(whole_bits) << 8 | u64::from(b'.'), &mut out[whole_len..]);
    whole_len + 1 + scale
}

fn long_decimal(number: u128, scale: usize, out: &mut [u8]) -> usize {
    const POWERS: [u128; 39] = {
        let (mut powers, mut power) = ([1; 39], 1);
        while power < 39 {
            powers[power] = powers[power - 1] * 10;
            power += 1;
        }
        powers
    };
    let divide = |number: u128, power: usize| match (u64::try_from(number), u64::try_from(POWERS[power])) {
        (Ok(number), Ok(divisor)) => (u128::from(number / divisor), u128::from(number % divisor)),
        _ => (number / POWERS[power], number % POWERS[power]),
    };
    let (whole, fraction) = divide(number, scale);
    let mut len = match u64::try_from(whole) {
        Ok(whole) => unsigned(whole, out),
        Err(_) => {
            let (high, low) = divide(whole, 19);
            let len = unsigned(high as u64, out);
            len + padded(low as u64, 19, &mut out[len..])
        }
    };
    if scale > 0 {
        out[len] = b'.';
        len += 1;
        let (high, low) = if scale > 19 { divide(fraction, 19) } else { (0, fraction) };
        if scale > 19 {
            len += padded(high as u64, scale - 19, &mut out[len..]);
        }
        len += padded(low as u64, scale.min(19), &mut out[len..]);
    }
    len
}

/// A big-endian two's complement number of 1 to 16 bytes.
#[inline(always)]
pub fn big_endian(bytes: &[u8]) -> i128 {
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
