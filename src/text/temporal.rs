//! Dates, times and lengths of time as text, over the whole range that Parquet can store.

use super::digits::{padded, put, three_pairs, unsigned, with_sign};
use crate::schema::Unit;
use crate::schema::parse::{NANOS_PER_SECOND, SECONDS_PER_DAY};

/// Year, month and day in the proleptic Gregorian calendar, counted in 400-year eras that start in March.
#[inline(always)]
fn civil_from_days(days: i64) -> (i64, u32, u32) {
    const DAYS_PER_ERA: i64 = 146_097;
    let days = days + 719_468;
    let (era, day_of_era) = (days.div_euclid(DAYS_PER_ERA), days.rem_euclid(DAYS_PER_ERA) as u32);
    let (century, quarter_days) = ((4 * day_of_era + 3) / 146_097, ((4 * day_of_era + 3) % 146_097) | 3);
    let (year_of_century, day_of_year) = (quarter_days / 1461, quarter_days % 1461 / 4);
    let month_from_march = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * month_from_march + 2) / 5 + 1;
    let next_year = u32::from(month_from_march >= 10);
    (era * 400 + i64::from(century * 100 + year_of_century + next_year), month_from_march + 3 - 12 * next_year, day)
}

#[inline(always)]
pub fn date(days: i64, out: &mut [u8]) -> usize {
    let (year, month, day) = civil_from_days(days);
    let (centuries, year_of_century) = (year.unsigned_abs() / 100, (year.unsigned_abs() % 100) as u32);
    let len = if (0..10_000).contains(&year) {
        out[..2].copy_from_slice(&[b'0' + centuries as u8 / 10, b'0' + centuries as u8 % 10]);
        2
    } else {
        far_centuries(year < 0, centuries, out)
    };
    put(three_pairs([year_of_century, month, day], b'-'), &mut out[len..]);
    len + 8
}

#[cold]
fn far_centuries(negative: bool, centuries: u64, out: &mut [u8]) -> usize {
    with_sign(negative, out, |out| if centuries < 100 { padded(centuries, 2, out) } else { unsigned(centuries, out) })
}

/// For under 100 hours.
#[inline(always)]
fn clock(seconds: u32, fraction: u64, unit: Unit, out: &mut [u8]) -> usize {
    put(three_pairs([seconds / 3600, seconds / 60 % 60, seconds % 60], b':'), out);
    out[8] = b'.';
    if unit == Unit::Nanos {
        out[9] = b'0' + (fraction / 100_000_000) as u8;
        return 10 + padded(fraction % 100_000_000, 8, &mut out[10..]);
    }
    9 + padded(fraction, unit.digits() as usize, &mut out[9..])
}

/// A time outside the day is not valid, and keeps its sign and all its hours.
#[inline(always)]
pub fn time(count: i64, unit: Unit, out: &mut [u8]) -> usize {
    const HUNDRED_HOURS: u64 = 360_000;
    let (seconds, fraction) =
        (count.unsigned_abs() / unit.per_second() as u64, count.unsigned_abs() % unit.per_second() as u64);
    with_sign(
        count < 0,
        out,
        #[inline(always)]
        |out| {
            let len = if seconds < HUNDRED_HOURS { 0 } else { unsigned(seconds / HUNDRED_HOURS, out) };
            len + clock((seconds % HUNDRED_HOURS) as u32, fraction, unit, &mut out[len..])
        },
    )
}

/// Writes timestamps. Neighbours tend to share a day, so it keeps the last day's text.
pub struct Timestamps {
    day_start: i64,
    day_text: [u8; 32],
    day_len: usize,
}

impl Default for Timestamps {
    fn default() -> Self {
        Self { day_start: i64::MIN / 2, day_text: [0; 32], day_len: 0 }
    }
}

impl Timestamps {
    #[inline(always)]
    pub fn write(&mut self, (seconds, fraction): (i64, u64), unit: Unit, instant: bool, out: &mut [u8]) -> usize {
        if seconds.wrapping_sub(self.day_start) as u64 >= SECONDS_PER_DAY as u64 {
            let days = seconds.div_euclid(SECONDS_PER_DAY);
            self.day_start = days * SECONDS_PER_DAY;
            self.day_len = date(days, &mut self.day_text);
        }
        out[..16].copy_from_slice(&self.day_text[..16]);
        let mut len = self.day_len.min(16);
        out[len] = b' ';
        len += 1 + clock((seconds - self.day_start) as u32, fraction, unit, &mut out[len + 1..]);
        out[len] = b'Z';
        len + usize::from(instant)
    }
}

/// Whole seconds since 1970, and the rest in `unit`.
#[inline(always)]
pub fn split(count: i64, unit: Unit) -> (i64, u64) {
    (count.div_euclid(unit.per_second()), count.rem_euclid(unit.per_second()) as u64)
}

/// The same for an INT96: nanoseconds of the day, then a Julian day.
#[inline(always)]
pub fn split_int96(value: [u8; 12]) -> (i64, u64) {
    const JULIAN_1970: i64 = 2_440_588;
    let [nanos @ .., d0, d1, d2, d3] = value;
    let (seconds, nanos) = split(i64::from_le_bytes(nanos), Unit::Nanos);
    let seconds = seconds + (i64::from(i32::from_le_bytes([d0, d1, d2, d3])) - JULIAN_1970) * SECONDS_PER_DAY;
    // Spark adds the Julian offset in 64-bit microseconds, so its last 6,700 years wrap to just below that range.
    const EARLIEST_MICROS: i64 = i64::MIN / 1_000_000 - 1;
    if (EARLIEST_MICROS - JULIAN_1970 * SECONDS_PER_DAY..EARLIEST_MICROS).contains(&seconds) {
        let (per_second, nanos) = (i128::from(NANOS_PER_SECOND), i128::from(nanos) + (1000 << 64));
        return (seconds + (nanos / per_second) as i64, (nanos % per_second) as u64);
    }
    (seconds, nanos)
}

/// ISO 8601, with the parts that are zero left out. `count` is the time part, in `unit`.
pub fn period(months: u32, days: u32, count: i64, unit: Unit, out: &mut [u8]) -> usize {
    with_sign(count < 0, out, |out| {
        let mut len = 1;
        out[0] = b'P';
        for (amount, letter) in [(months, b'M'), (days, b'D')].into_iter().filter(|(amount, _)| *amount > 0) {
            len += unsigned(amount.into(), &mut out[len..]) + 1;
            out[len - 1] = letter;
        }
        if count == 0 && len > 1 {
            return len;
        }
        out[len] = b'T';
        let per_second = unit.per_second() as u64;
        len += 1 + unsigned(count.unsigned_abs() / per_second, &mut out[len + 1..]);
        if let fraction @ 1.. = count.unsigned_abs() % per_second {
            out[len] = b'.';
            len += 1 + padded(fraction, unit.digits() as usize, &mut out[len + 1..]);
            len -= out[..len].iter().rev().take_while(|digit| **digit == b'0').count();
        }
        out[len] = b'S';
        len + 1
    })
}
