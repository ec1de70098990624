//! A shortcut for the usual spelling of a double, which also tells whether any digit was lost.

const MAX_DIGITS: usize = 19;
const MANTISSA_BITS: u64 = 52;
/// No two numbers of up to 15 digits share a double.
const ALWAYS_KEPT: u64 = 10_u64.pow(15);

const TENS: [f64; MAX_DIGITS + 1] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19];
const FIVES: [u64; MAX_DIGITS + 1] = {
    let (mut powers, mut next) = ([1; MAX_DIGITS + 1], 1);
    while next <= MAX_DIGITS {
        powers[next] = powers[next - 1] * 5;
        next += 1;
    }
    powers
};

#[derive(Clone, Copy, Debug)]
pub struct PlainDouble {
    pub nearest: f64,
    /// Printing it with as many decimals as the text has gives the text again.
    pub keeps_digits: bool,
}

/// Reads `-12.345`. `None` means only that the general parser must decide.
#[inline(always)]
pub fn plain_double(text: &[u8]) -> Option<PlainDouble> {
    let negative = text.first() == Some(&b'-');
    let (digits, scale) = scaled_integer(&text[usize::from(negative)..])?;
    // With both operands exact, the one division rounds correctly.
    let estimate = digits as f64 / TENS[scale];
    let (size, keeps_digits) = if digits < ALWAYS_KEPT { (estimate, true) } else { correct(estimate, digits, scale)? };
    Some(PlainDouble { nearest: f64::from_bits(size.to_bits() | u64::from(negative) << 63), keeps_digits })
}

/// The digits as one integer, and how many of them follow the point.
#[inline(always)]
fn scaled_integer(text: &[u8]) -> Option<(u64, usize)> {
    let push = |sum: u64, byte: u8| sum.wrapping_mul(10).wrapping_add(u64::from(byte - b'0'));
    let (mut sum, mut rest) = (0, text);
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        (sum, rest) = (push(sum, *digit), after);
    }
    let whole = text.len() - rest.len();
    let fraction = match rest {
        [] => rest,
        [b'.', fraction @ ..] if !fraction.is_empty() => fraction,
        _ => return None,
    };
    if whole == 0 || whole + fraction.len() > MAX_DIGITS + usize::from(whole == 1 && sum == 0) {
        return None;
    }
    let (words, last) = fraction.as_chunks::<8>();
    for word in words {
        sum = sum * 100_000_000 + eight_digits(*word)?;
    }
    let sum = last.iter().try_fold(sum, |sum, byte| byte.is_ascii_digit().then(|| push(sum, *byte)))?;
    Some((sum, fraction.len()))
}

/// Joins neighbours into pairs, then fours, then all eight.
#[inline]
fn eight_digits(bytes: [u8; 8]) -> Option<u64> {
    const EACH: u64 = u64::MAX / 255;
    let digits = u64::from_le_bytes(bytes) ^ (EACH * u64::from(b'0'));
    if (digits | digits.wrapping_add(EACH * 6)) & (EACH * 0xF0) != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    Some((fours & 0xFFFF) * 10_000 + (fours >> 32))
}

/// Moves an estimate that was rounded twice, and so is at most two doubles off, to the nearest one.
///
/// Times 10^`scale` * 2^`shift`, the text and every nearby double are integers: a step of the last
/// digit is 2^`shift`, and a step to the next double is 5^`scale`. Their difference is small, so
/// wrapping arithmetic gives it exactly.
#[inline]
fn correct(estimate: f64, digits: u64, scale: usize) -> Option<(f64, bool)> {
    let (bits, leading_one) = (estimate.to_bits(), 1 << MANTISSA_BITS);
    let mantissa = bits & (leading_one - 1) | leading_one;
    let shift =
        (1023 + MANTISSA_BITS).checked_sub((bits >> MANTISSA_BITS) + scale as u64).filter(|shift| *shift < 62)?;
    // Across a power of two the steps between doubles change.
    if scale == 0 || !(leading_one + 3..2 * leading_one - 3).contains(&mantissa) {
        return None;
    }
    let step = FIVES[scale].cast_signed();
    let error = (digits << shift).wrapping_sub(mantissa.wrapping_mul(FIVES[scale])).cast_signed();
    let beyond = |halves: i64| i64::from(2 * error > halves * step) - i64::from(2 * error < -halves * step);
    let steps = beyond(1) + beyond(3);
    Some((f64::from_bits(bits.wrapping_add_signed(steps)), 2 * (error - steps * step).abs() < 1 << shift))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_standard_parser_and_printer() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut taken = 0;
        for round in 0..200_000 {
            let scale = random.usize(..21);
            let size = (random.f64() - 0.5) * 10_f64.powi(random.i32(-4..19 - scale.min(18) as i32));
            let mut text = if round % 3 == 0 { size.to_string() } else { format!("{size:.scale$}") };
            if round % 2 == 0 {
                let position = random.usize(..text.len());
                let letter = if round % 16 == 0 { random.char(' '..='?') } else { random.digit(10) };
                text.replace_range(position..=position, &letter.to_string());
            }
            let Some(PlainDouble { nearest, keeps_digits }) = plain_double(text.as_bytes()) else { continue };
            assert_eq!(text.parse().map(f64::to_bits), Ok(nearest.to_bits()), "{text}");
            let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
            let digits = |text: &str| text.trim_start_matches(['-', '0']).to_owned();
            assert!(!keeps_digits || digits(&format!("{nearest:.scale$}")) == digits(&text), "{text}");
            taken += usize::from(keeps_digits);
        }
        assert!(taken > 100_000, "{taken}");
    }
}
