//! Text to values, for `--schema` and for writing. Each function reads our own spelling and its
//! near relatives, and gives `None` where the value would not survive whole.

use super::Unit;

pub const SECONDS_PER_DAY: i64 = 86_400;
pub const NANOS_PER_SECOND: i64 = 1_000_000_000;
/// Bounds the zeros that an exponent may stand for.
const MAX_EXPONENT: i32 = 2000;

pub fn boolean(text: &[u8]) -> Option<bool> {
    let is_any = |words: [&[u8]; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_any([b"true", b"t", b"yes", b"y", b"1"]) {
        return Some(true);
    }
    is_any([b"false", b"f", b"no", b"n", b"0"]).then_some(false)
}

fn sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

/// From 1 to 18 digits.
#[inline]
fn digits(text: &[u8]) -> Option<i64> {
    if !(1..=18).contains(&text.len()) {
        return None;
    }
    text.iter().try_fold(0, |sum, byte| byte.is_ascii_digit().then(|| sum * 10 + i64::from(byte - b'0')))
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

/// A number as written, with nothing rounded: the digits of `whole` and `fraction`, times 10^`exponent`.
#[derive(Clone, Copy, Debug)]
pub struct Number<'a> {
    pub negative: bool,
    pub whole: &'a [u8],
    pub fraction: &'a [u8],
    pub exponent: i32,
}

impl<'a> Number<'a> {
    #[inline]
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (negative, text) = sign(text);
        let (whole, rest) = split_digits(text);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&rest[..0], rest), split_digits);
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', rest @ ..] => {
                let (negative, rest) = sign(rest);
                let size = i32::try_from(digits(rest)?).ok().filter(|size| *size <= MAX_EXPONENT)?;
                if negative { -size } else { size }
            }
            _ => return None,
        };
        (whole.len() + fraction.len() > 0).then_some(Self { negative, whole, fraction, exponent })
    }

    /// The digits with no zero at either end, and the power of ten of the last one.
    fn significant(&self) -> (impl Iterator<Item = u8> + Clone + use<'a>, usize, i64) {
        let all = self.whole.iter().chain(self.fraction).copied();
        let total = self.whole.len() + self.fraction.len();
        let leading = all.clone().take_while(|digit| *digit == b'0').count();
        if leading == total {
            return (all.skip(total).take(0), 0, 0);
        }
        let trailing = all.clone().rev().take_while(|digit| *digit == b'0').count();
        let count = total - leading - trailing;
        (all.skip(leading).take(count), count, i64::from(self.exponent) - self.fraction.len() as i64 + trailing as i64)
    }

    pub fn equals(&self, other: &Number) -> bool {
        let ((ours, count, power), (theirs, _, their_power)) = (self.significant(), other.significant());
        ours.eq(theirs) && power == their_power && (count == 0 || self.negative == other.negative)
    }

    /// The digits of the number's size times 10^`scale`, if that is whole and within `precision` digits.
    pub fn scaled_digits(&self, precision: u32, scale: u32) -> Option<impl Iterator<Item = u8> + use<'a>> {
        let (digits, count, power) = self.significant();
        let zeros = if count == 0 { 0 } else { usize::try_from(power + i64::from(scale)).ok()? };
        (count + zeros <= precision as usize).then(|| digits.chain(std::iter::repeat_n(b'0', zeros)))
    }

    /// The same as an integer, for a `precision` of up to 38.
    pub fn scaled(&self, precision: u32, scale: u32) -> Option<i128> {
        let size =
            self.scaled_digits(precision.min(38), scale)?.fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0'));
        Some(if self.negative { -size } else { size })
    }
}

/// Also reads `12.00` and `1e3`.
#[inline]
pub fn integer(text: &[u8]) -> Option<i128> {
    let (negative, unsigned) = sign(text);
    match digits(unsigned) {
        Some(size) => Some(i128::from(if negative { -size } else { size })),
        None => Number::parse(text)?.scaled(38, 0),
    }
}

/// A date with no time, as days since 1970-01-01.
#[inline(always)]
pub fn date(text: &[u8]) -> Option<i32> {
    leading_date(text).filter(|(_, rest)| rest.is_empty())?.0.try_into().ok()
}

/// Up to 18 digits, after a minus sign or none.
#[inline(always)]
pub fn short_integer(text: &[u8]) -> Option<i64> {
    match text {
        [b'-', size @ ..] => digits(size).map(|size| -size),
        size => digits(size),
    }
}

/// The nearest float. Only an infinity that is written out gives one.
pub fn nearest_float<F: std::str::FromStr + Into<f64> + Copy>(text: &[u8]) -> Option<F> {
    let value: F = str::from_utf8(text).ok()?.parse().ok()?;
    (!value.into().is_infinite() || Number::parse(text).is_none() && !text.iter().any(u8::is_ascii_digit))
        .then_some(value)
}

/// The float whose shortest digits, or whose exact value, is the number in `text`.
pub fn exact_float<F: std::str::FromStr + Into<f64> + zmij::Float + Copy>(text: &[u8]) -> Option<F> {
    let value: F = nearest_float(text)?;
    let Some(written) = Number::parse(text) else { return (!value.into().is_finite()).then_some(value) };
    let is_written = |digits: &str| Number::parse(digits.as_bytes()).is_some_and(|number| number.equals(&written));
    let exact = || format!("{:.*e}", (written.whole.len() + written.fraction.len()).clamp(40, 800), value.into());
    (is_written(zmij::Buffer::new().format(value)) || is_written(&exact())).then_some(value)
}

/// Days since 1970-01-01 in the proleptic Gregorian calendar, if the date exists.
#[inline(always)]
pub fn days_from_civil(year: i64, month: i64, day: i64) -> Option<i64> {
    const LAST_DAYS: [i64; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let is_leap_day = || (month, day) == (2, 29) && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    if !(1..=*LAST_DAYS.get(month as usize)?).contains(&day) && !is_leap_day() {
        return None;
    }
    // Years that start in March put the leap day last.
    let early = i64::from(month <= 2);
    let (year, month) = (year - early, month - 3 + 12 * early);
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    Some(year * 365 + leap_days + (153 * month + 2) / 5 + day - 719_469)
}

/// Two digits.
#[inline(always)]
fn pair(high: u8, low: u8) -> Option<i64> {
    let (high, low) = (high.wrapping_sub(b'0'), low.wrapping_sub(b'0'));
    (high.max(low) < 10).then(|| i64::from(high) * 10 + i64::from(low))
}

#[inline(always)]
fn leading_date(text: &[u8]) -> Option<(i64, &[u8])> {
    if let &[y1 @ b'0'..=b'9', y2, y3, y4, b'-', m1, m2, b'-', d1, d2, ref rest @ ..] = text {
        return Some((days_from_civil(pair(y1, y2)? * 100 + pair(y3, y4)?, pair(m1, m2)?, pair(d1, d2)?)?, rest));
    }
    leading_far_date(text)
}

/// With a sign, or a year of more than four digits.
#[cold]
fn leading_far_date(text: &[u8]) -> Option<(i64, &[u8])> {
    let (negative, text) = sign(text);
    let (year, rest) = split_digits(text);
    let [b'-', m1, m2, b'-', d1, d2, rest @ ..] = rest else { return None };
    let year = digits(year).filter(|_| (4..=10).contains(&year.len()))?;
    Some((days_from_civil(if negative { -year } else { year }, digits(&[*m1, *m2])?, digits(&[*d1, *d2])?)?, rest))
}

/// The digits after a decimal point, in nanoseconds.
#[inline(always)]
fn leading_fraction(text: &[u8]) -> Option<(i64, &[u8])> {
    const PLACES: [i64; 9] = [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];
    let (fraction, rest) = split_digits(text);
    let nanos = fraction.iter().zip(PLACES).map(|(digit, place)| i64::from(digit - b'0') * place).sum();
    (!fraction.is_empty() && fraction.iter().skip(PLACES.len()).all(|digit| *digit == b'0')).then_some((nanos, rest))
}

/// `H:MM`, `HH:MM:SS` or `HH:MM:SS.fff`, in nanoseconds. `24:00:00` ends the day.
#[inline(always)]
fn leading_time(text: &[u8]) -> Option<(i64, &[u8])> {
    let sixtieths = |high: &u8, low: &u8| pair(*high, *low).filter(|value| *value < 60);
    let (minutes, rest) = match text {
        [h1, h2, b':', m1, m2, rest @ ..] => (pair(*h1, *h2)? * 60 + sixtieths(m1, m2)?, rest),
        [hour, b':', m1, m2, rest @ ..] => (pair(b'0', *hour)? * 60 + sixtieths(m1, m2)?, rest),
        _ => return None,
    };
    let (seconds, nanos, rest) = match rest {
        [b':', s1, s2, b'.' | b',', rest @ ..] => {
            let (nanos, rest) = leading_fraction(rest)?;
            (sixtieths(s1, s2)?, nanos, rest)
        }
        [b':', s1, s2, rest @ ..] => (sixtieths(s1, s2)?, 0, rest),
        rest => (0, 0, rest),
    };
    let nanos = (minutes * 60 + seconds) * NANOS_PER_SECOND + nanos;
    (nanos <= SECONDS_PER_DAY * NANOS_PER_SECOND).then_some((nanos, rest))
}

/// Nanoseconds as a whole number of `unit`.
#[inline]
pub fn in_unit(nanos: i128, unit: Unit) -> Option<i64> {
    let per_unit = i128::from(NANOS_PER_SECOND / unit.per_second());
    if nanos % per_unit == 0 { i64::try_from(nanos / per_unit).ok() } else { None }
}

/// Nanoseconds since midnight.
pub fn time(text: &[u8]) -> Option<i64> {
    leading_time(text).filter(|(_, rest)| rest.is_empty()).map(|(nanos, _)| nanos)
}

/// A point in time, with a wider range than any one unit has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// Since 1970-01-01 00:00:00, in UTC for an instant.
    pub seconds: i64,
    pub nanos: u32,
    /// Whether the text named a zone.
    pub instant: bool,
}

impl Moment {
    #[inline(always)]
    pub fn in_unit(self, unit: Unit) -> Option<i64> {
        // Constant divisors become multiplications.
        let split = |per_unit: u32| (NANOS_PER_SECOND as u32 / per_unit, self.nanos / per_unit, self.nanos % per_unit);
        let (per_second, units, lost) = match unit {
            Unit::Seconds => split(1_000_000_000),
            Unit::Millis => split(1_000_000),
            Unit::Micros => split(1_000),
            Unit::Nanos => split(1),
        };
        i64::try_from(i128::from(self.seconds) * i128::from(per_second) + i128::from(units)).ok().filter(|_| lost == 0)
    }

    /// Days since 1970-01-01, for a wall clock at midnight.
    pub fn as_date(self) -> Option<i32> {
        let midnight = self.seconds % SECONDS_PER_DAY == 0 && self.nanos == 0 && !self.instant;
        i32::try_from(self.seconds / SECONDS_PER_DAY).ok().filter(|_| midnight)
    }
}

/// An ISO date, with a time and a zone (`Z`, `UTC`, `+01`, `+01:00`) or without.
#[inline(always)]
pub fn moment(text: &[u8]) -> Option<Moment> {
    let (days, rest) = leading_date(text)?;
    let (nanos, zone) = match rest {
        [] => return Some(Moment { seconds: days * SECONDS_PER_DAY, nanos: 0, instant: false }),
        [b' ' | b'T' | b't', time @ ..] => leading_time(time)?,
        _ => return None,
    };
    let offset = match zone.strip_prefix(b" ").unwrap_or(zone) {
        [] | b"Z" | b"z" | b"UTC" => 0,
        [sign @ (b'+' | b'-'), h1, h2, rest @ ..] => {
            let (minutes, seconds) = match rest {
                [] => (0, 0),
                [b':', m1, m2] | [m1, m2] => (digits(&[*m1, *m2])?, 0),
                [b':', m1, m2, b':', s1, s2] => (digits(&[*m1, *m2])?, digits(&[*s1, *s2])?),
                _ => return None,
            };
            let hours = digits(&[*h1, *h2]).filter(|hours| *hours < 24 && minutes < 60 && seconds < 60)?;
            (hours * 3600 + minutes * 60 + seconds) * if *sign == b'-' { -1 } else { 1 }
        }
        _ => return None,
    };
    Some(Moment {
        seconds: days * SECONDS_PER_DAY + nanos / NANOS_PER_SECOND - offset,
        nanos: (nanos % NANOS_PER_SECOND) as u32,
        instant: !zone.trim_ascii().is_empty(),
    })
}

/// An ISO 8601 duration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub months: i128,
    pub days: i128,
    pub nanos: i128,
}

impl Span {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (negative, text) = sign(text);
        let mut rest = text.strip_prefix(b"P").filter(|rest| !rest.is_empty())?;
        let (mut span, mut in_time) = (Self::default(), false);
        while !rest.is_empty() {
            if let (false, Some(time)) = (in_time, rest.strip_prefix(b"T")) {
                (in_time, rest) = (true, time);
            }
            let end = rest.iter().position(u8::is_ascii_uppercase)?;
            let mut amount = Number::parse(&rest[..end])?;
            amount.negative ^= negative;
            let second = i128::from(NANOS_PER_SECOND);
            let (total, added) = match (in_time, rest[end]) {
                (false, b'Y') => (&mut span.months, amount.scaled(18, 0)? * 12),
                (false, b'M') => (&mut span.months, amount.scaled(18, 0)?),
                (false, b'W') => (&mut span.days, amount.scaled(18, 0)? * 7),
                (false, b'D') => (&mut span.days, amount.scaled(18, 0)?),
                (true, b'H') => (&mut span.nanos, amount.scaled(18, 0)? * 3600 * second),
                (true, b'M') => (&mut span.nanos, amount.scaled(18, 0)? * 60 * second),
                (true, b'S') => (&mut span.nanos, amount.scaled(28, 9)?),
                _ => return None,
            };
            *total = total.checked_add(added)?;
            rest = &rest[end + 1..];
        }
        Some(span)
    }

    /// Parquet's INTERVAL: months, days and milliseconds.
    pub fn as_interval(self) -> Option<[u8; 12]> {
        let parts = [self.months, self.days, in_unit(self.nanos, Unit::Millis)?.into()];
        let mut stored = [0; 12];
        for (bytes, part) in stored.chunks_exact_mut(4).zip(parts) {
            bytes.copy_from_slice(&u32::try_from(part).ok()?.to_le_bytes());
        }
        Some(stored)
    }

    /// A day counts as 24 hours. A month has no fixed length.
    pub fn as_duration(self, unit: Unit) -> Option<i64> {
        let nanos = self.days.checked_mul(i128::from(SECONDS_PER_DAY * NANOS_PER_SECOND))?.checked_add(self.nanos)?;
        in_unit(nanos, unit).filter(|_| self.months == 0)
    }
}

pub fn uuid(text: &[u8]) -> Option<[u8; 16]> {
    uuid::Uuid::try_parse_ascii(text).ok().map(uuid::Uuid::into_bytes)
}

/// `\x` and hex digits, or else the text's own bytes.
pub fn binary(text: &[u8]) -> Option<Vec<u8>> {
    text.strip_prefix(b"\\x").map_or_else(|| Some(text.to_vec()), |digits| hex::decode(digits).ok())
}

/// A value in quotes, for a message. A long one is cut short.
pub fn excerpt(text: &[u8]) -> String {
    let shown: String = String::from_utf8_lossy(&text[..text.len().min(400)]).chars().take(80).collect();
    let cut = if shown.len() < text.len() { "..." } else { "" };
    format!("{shown:?}{cut}")
}

/// The cause for a value that is not of its column's type.
pub fn misfit(text: &[u8], ty: &super::Type) -> String {
    format!("{} does not fit {ty}", excerpt(text))
}
