//! Dates, times and lengths of time as text, over the whole range that Parquet can store.

use std::io::Write;

use super::digits::{AT_ONCE, Digits};
use super::frame::Output;
use crate::schema::Unit;
use crate::schema::parse::{NANOS_PER_SECOND, SECONDS_PER_DAY};
use crate::vectors::vectorized;

/// Every date, time and timestamp is cut out of this.
const TEMPLATE: &[u8; 32] = b"0000-00-00 00:00:00.000000000000";
const DATE_LEN: usize = 10;
const FRACTION_START: usize = 20;
/// The calendar repeats after an era of 400 years. Days count from 1 March of year 0, so that a leap day comes last.
const DAYS_PER_ERA: i64 = 146_097;
const DAY_OF_1970: i64 = 719_468;
const DAY_OF_10000: i64 = 25 * DAYS_PER_ERA - 60;

/// The fields of a few values.
struct Moments {
    /// What does not fit the template: whole eras, or for a time its sign and hundreds of hours.
    excess: [i64; AT_ONCE],
    days: [u32; AT_ONCE],
    seconds: [u32; AT_ONCE],
    nanos: [u32; AT_ONCE],
}

impl Moments {
    const ZERO: Self = Self { excess: [0; _], days: [0; _], seconds: [0; _], nanos: [0; _] };

    #[inline(always)]
    fn set_day(&mut self, at: usize, since_1970: i64) {
        (self.excess[at], self.days[at]) = match since_1970 + DAY_OF_1970 {
            day @ 0..DAY_OF_10000 => (0, day as u32),
            day => {
                std::hint::cold_path();
                (day.div_euclid(DAYS_PER_ERA), day.rem_euclid(DAYS_PER_ERA) as u32)
            }
        };
    }

    /// For under 100 hours.
    #[inline(always)]
    fn set_time(&mut self, at: usize, time: u64, unit: Unit) {
        let per_second = unit.per_second() as u64;
        (self.seconds[at], self.nanos[at]) =
            ((time / per_second) as u32, (time % per_second * (NANOS_PER_SECOND as u64 / per_second)) as u32);
    }

    /// The digits that go into [`TEMPLATE`], with a zero under each separator.
    #[inline(always)]
    fn groups(&self, at: usize) -> [u64; 4] {
        let ((year, month, day), seconds, nanos) = (civil(self.days[at]), self.seconds[at], self.nanos[at]);
        [
            year * 10_000 + month * 10,
            day * 1_000_000 + seconds / 3600 * 1000 + seconds / 60 % 60,
            seconds % 60 * 100_000 + nanos / 100_000,
            nanos % 100_000 * 1000,
        ]
        .map(u64::from)
    }

    /// Copies the first `len` bytes of a spelled date or timestamp.
    #[inline(always)]
    fn write<const GROUPS: usize>(&self, digits: &Digits, position: usize, len: usize, out: &mut [u8]) -> usize {
        let (eras, day) = (self.excess[position % AT_ONCE], self.days[position % AT_ONCE]);
        if eras == 0 {
            digits.copy::<GROUPS, 32>(position, 0, out);
            return len;
        }
        let year = eras * 400 + i64::from(civil(day).0);
        let year_len = put_signed(year < 0, format_args!("{:04}", year.unsigned_abs()), out);
        digits.copy::<GROUPS, 32>(position, 4, &mut out[year_len..]);
        year_len + len - 4
    }
}

#[cold]
fn put_signed(negative: bool, size: std::fmt::Arguments, mut out: &mut [u8]) -> usize {
    let room = out.len();
    write!(out, "{}{size}", if negative { "-" } else { "" }).expect("a cell has room for a number");
    room - out.len()
}

/// Year, month and day in the proleptic Gregorian calendar.
#[inline(always)]
fn civil(day: u32) -> (u32, u32, u32) {
    let (century, quarter_days) = ((4 * day + 3) / 146_097, ((4 * day + 3) % 146_097) | 3);
    let (year_of_century, day_of_year) = (quarter_days / 1461, quarter_days % 1461 / 4);
    // The month from March counted as 3, in 16-bit fixed point.
    let months = 2141 * day_of_year + 197_913;
    let next_year = u32::from(day_of_year >= 306);
    (century * 100 + year_of_century + next_year, (months >> 16) - 12 * next_year, months % (1 << 16) / 2141 + 1)
}

pub fn write_dates(values: &[[u8; 4]], output: &mut Output) {
    let mut moments = Moments::ZERO;
    for values in values.chunks(AT_ONCE) {
        for (at, value) in (0..AT_ONCE).zip(values) {
            moments.set_day(at, i32::from_le_bytes(*value).into());
        }
        Digits::with(|digits| {
            vectorized!(|simd| {
                digits.spell(
                    simd,
                    output.to_spell(values.len()),
                    b"0000-00-000000000000-00-00000000",
                    #[inline(always)]
                    |at| {
                        let [first, second, ..] = moments.groups(at);
                        [first, second]
                    },
                );
                output.cells(
                    0..values.len(),
                    #[inline(always)]
                    |position, out| moments.write::<2>(digits, position, DATE_LEN, out),
                );
            })
        });
    }
}

/// `split` gives a value's day since 1970, and its time in that day in `unit`.
#[inline(always)]
pub fn write_timestamps<T>(
    values: &[T],
    split: impl Fn(&T) -> (i64, u64),
    unit: Unit,
    instant: bool,
    output: &mut Output,
) {
    let mut moments = Moments::ZERO;
    for values in values.chunks(AT_ONCE) {
        for (at, (day, time)) in (0..AT_ONCE).zip(values.iter().map(&split)) {
            moments.set_day(at, day);
            moments.set_time(at, time, unit);
        }
        write_moments(&moments, values.len(), unit, instant, output);
    }
}

#[inline(never)]
fn write_moments(moments: &Moments, count: usize, unit: Unit, instant: bool, output: &mut Output) {
    let len = FRACTION_START + unit.digits() as usize;
    Digits::with(|digits| {
        vectorized!(|simd| {
            digits.spell(
                simd,
                output.to_spell(count),
                TEMPLATE,
                #[inline(always)]
                |at| moments.groups(at),
            );
            output.cells(
                0..count,
                #[inline(always)]
                |position, out| {
                    let len = moments.write::<4>(digits, position, len, out);
                    out[len] = b'Z';
                    len + usize::from(instant)
                },
            );
        })
    });
}

/// A time outside the day is not valid, and keeps its sign and all its hours.
#[inline(always)]
pub fn write_times<T>(values: &[T], count_of: impl Fn(&T) -> i64, unit: Unit, output: &mut Output) {
    let (mut moments, hundred_hours) = (Moments::ZERO, 360_000 * unit.per_second() as u64);
    for values in values.chunks(AT_ONCE) {
        for (at, count) in (0..AT_ONCE).zip(values.iter().map(&count_of)) {
            let hundreds = (count.unsigned_abs() / hundred_hours) as i64;
            moments.excess[at] = if count < 0 { !hundreds } else { hundreds };
            moments.set_time(at, count.unsigned_abs() % hundred_hours, unit);
        }
        write_clocks(&moments, values.len(), unit, output);
    }
}

#[inline(never)]
fn write_clocks(moments: &Moments, count: usize, unit: Unit, output: &mut Output) {
    Digits::with(|digits| {
        vectorized!(|simd| digits.spell(
            simd,
            output.to_spell(count),
            TEMPLATE,
            #[inline(always)]
            |at| moments.groups(at)
        ));
        output.cells(moments.excess[..count].iter().enumerate(), |(position, excess), out| {
            let len = match *excess {
                0 => 0,
                -1 => put_signed(true, format_args!(""), out),
                excess => put_signed(excess < 0, format_args!("{}", excess.max(!excess)), out),
            };
            digits.copy::<4, 32>(position, DATE_LEN + 1, &mut out[len..]);
            len + FRACTION_START - (DATE_LEN + 1) + unit.digits() as usize
        });
    });
}

/// The day since 1970, and the time in it.
#[inline(always)]
pub fn split(count: i64, unit: Unit) -> (i64, u64) {
    let per_day = SECONDS_PER_DAY * unit.per_second();
    // Before 1970, the complement turns rounding down into an unsigned division.
    let before = count >> 63;
    let day = ((count ^ before) as u64 / per_day as u64) as i64 ^ before;
    (day, count.wrapping_sub(day.wrapping_mul(per_day)) as u64)
}

/// The same for an INT96: nanoseconds of the day, then a Julian day.
#[inline(always)]
pub fn split_int96(value: [u8; 12]) -> (i64, u64) {
    const JULIAN_1970: i64 = 2_440_588;
    const NANOS_PER_DAY: i128 = (SECONDS_PER_DAY * NANOS_PER_SECOND) as i128;
    let [nanos @ .., d0, d1, d2, d3] = value;
    let (days, nanos) = split(i64::from_le_bytes(nanos), Unit::Nanos);
    let day = days + i64::from(i32::from_le_bytes([d0, d1, d2, d3])) - JULIAN_1970;
    // Spark adds the Julian offset in 64-bit microseconds, so its last 6,700 years wrap to just below that range.
    const EARLIEST_MICROS: i64 = i64::MIN / 1_000_000 - 1;
    let seconds = || day * SECONDS_PER_DAY + nanos as i64 / NANOS_PER_SECOND;
    if day < 0 && (EARLIEST_MICROS - JULIAN_1970 * SECONDS_PER_DAY..EARLIEST_MICROS).contains(&seconds()) {
        let nanos = i128::from(nanos) + (1000 << 64);
        return (day + (nanos / NANOS_PER_DAY) as i64, (nanos % NANOS_PER_DAY) as u64);
    }
    (day, nanos)
}

/// ISO 8601, with the parts that are zero left out. `count` is the time part, in `unit`.
pub fn period(months: u32, days: u32, count: i64, unit: Unit, out: &mut [u8]) -> usize {
    let (mut len, mut number, per_second) = (0, itoa::Buffer::new(), unit.per_second() as u64);
    let mut put = |text: &str| {
        out[len..len + text.len()].copy_from_slice(text.as_bytes());
        len += text.len();
    };
    put(if count < 0 { "-P" } else { "P" });
    for (amount, letter) in [(months, "M"), (days, "D")].into_iter().filter(|(amount, _)| *amount > 0) {
        put(number.format(amount));
        put(letter);
    }
    if count != 0 || (months, days) == (0, 0) {
        put("T");
        put(number.format(count.unsigned_abs() / per_second));
        if let fraction @ 1.. = count.unsigned_abs() % per_second {
            put(".");
            put(number.format(per_second + fraction)[1..].trim_end_matches('0'));
        }
        put("S");
    }
    len
}
