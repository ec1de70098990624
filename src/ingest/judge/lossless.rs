//! Reads a value as a type only where nothing is lost: `00501` is no integer, and a long id no float.
//! Inference and conversion share these rules, so they cannot disagree.

use crate::ingest::read::{Form, Value};
use crate::schema::numeral::usual_double;
use crate::schema::parse::{self, Moment, Number};
use crate::schema::{Type, Unit};

pub const DECIMAL_DIGITS: u32 = 38;
/// Past this, doubles skip integers.
const LARGEST_EXACT: u64 = 1 << 53;

/// A set of [`CANDIDATES`].
pub type Types = u16;

/// The types that inference can give, the most preferred first. A decimal's scale is found apart.
pub static CANDIDATES: [Type; 12] = [
    Type::Boolean,
    Type::signed(64),
    Type::Integer { bits: 64, signed: false },
    Type::Float { bits: 64 },
    Type::Decimal { precision: DECIMAL_DIGITS, scale: 0 },
    Type::Date,
    Type::Time(Unit::Micros),
    Type::Time(Unit::Nanos),
    Type::Timestamp { unit: Unit::Micros, instant: false },
    Type::Timestamp { unit: Unit::Nanos, instant: false },
    Type::Timestamp { unit: Unit::Micros, instant: true },
    Type::Timestamp { unit: Unit::Nanos, instant: true },
];
const BOOLEAN: Types = 1;
pub const SIGNED: Types = 1 << 1;
const UNSIGNED: Types = 1 << 2;
const DOUBLE: Types = 1 << 3;
pub const DECIMAL: Types = 1 << 4;
const DATE: Types = 1 << 5;
const TIME_MICROS: Types = 1 << 6;
const WALL_CLOCK_MICROS: Types = 1 << 8;
const INSTANT_MICROS: Types = 1 << 10;
pub const NUMERIC: Types = SIGNED | UNSIGNED | DOUBLE | DECIMAL;
pub const ALL: Types = (INSTANT_MICROS << 2) - 1;
pub const TEMPORAL: Types = ALL & !NUMERIC & !BOOLEAN;

fn only_if(holds: bool, types: Types) -> Types {
    if holds { types } else { 0 }
}

/// The candidates that hold the value.
pub fn types_of(value: Value) -> Types {
    if let Some(integer) = signed(value) {
        return SIGNED
            | DECIMAL
            | only_if(integer >= 0, UNSIGNED)
            | only_if(integer.unsigned_abs() <= LARGEST_EXACT, DOUBLE);
    }
    // Each unit's bit follows that of the coarser one.
    let units = |micros: Types, fits: &dyn Fn(Unit) -> bool| {
        only_if(fits(Unit::Micros), micros) | only_if(fits(Unit::Nanos), micros << 1)
    };
    if let Some(moment) = moment(value) {
        let micros = if moment.instant { INSTANT_MICROS } else { WALL_CLOCK_MICROS };
        return only_if(date(value).is_some(), DATE) | units(micros, &|unit| moment.in_unit(unit).is_some());
    }
    let numbers = only_if(double(value).is_some(), DOUBLE) | only_if(decimal(value).is_some(), DECIMAL);
    if numbers != 0 {
        return numbers | only_if(unsigned(value).is_some(), UNSIGNED);
    }
    match time(value) {
        Some(nanos) => units(TIME_MICROS, &|unit| parse::in_unit(nanos.into(), unit).is_some()),
        None => only_if(boolean(value).is_some(), BOOLEAN),
    }
}

/// Leading zeros and a plus sign mark codes and phone numbers. JSON says itself what is a number.
#[inline(always)]
fn starts_like_a_number(value: Value) -> bool {
    value.form != Form::JsonString
        && match &value.text[usize::from(value.text.first() == Some(&b'-'))..] {
            [b'0', b'0'..=b'9', ..] => false,
            [first, ..] => matches!(first, b'0'..=b'9' | b'.'),
            [] => false,
        }
}

pub fn boolean(value: Value) -> Option<bool> {
    match value.text {
        _ if value.form == Form::JsonString => None,
        b"true" | b"True" | b"TRUE" => Some(true),
        b"false" | b"False" | b"FALSE" => Some(false),
        _ => None,
    }
}

#[inline(always)]
pub fn signed(value: Value) -> Option<i64> {
    if !starts_like_a_number(value) || value.text == b"-0" {
        return None;
    }
    parse::short_integer(value.text).or_else(|| (value.text.len() > 18).then(|| whole(value.text))?)
}

pub fn unsigned(value: Value) -> Option<u64> {
    starts_like_a_number(value).then(|| whole(value.text))?
}

fn whole<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// A number with no exponent.
pub fn decimal(value: Value<'_>) -> Option<Number<'_>> {
    let number = Number::parse(value.text).filter(|_| starts_like_a_number(value))?;
    let point = usize::from(!number.fraction.is_empty());
    (value.text.len() == usize::from(number.negative) + number.whole.len() + point + number.fraction.len())
        .then_some(number)
}

#[inline(always)]
pub fn double(value: Value) -> Option<f64> {
    if starts_like_a_number(value) {
        return usual_double(value.text).or_else(|| long_double(value));
    }
    match value.text {
        b"NaN" | b"nan" => Some(f64::NAN),
        b"inf" | b"Inf" | b"Infinity" => Some(f64::INFINITY),
        b"-inf" | b"-Inf" | b"-Infinity" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

/// The double, if printing it with as many digits as the text has gives the same number.
#[inline(never)]
fn long_double(value: Value) -> Option<f64> {
    let double: f64 = parse::nearest_float(value.text)?;
    if zmij::Buffer::new().format(double).as_bytes() == value.text {
        return Some(double);
    }
    let number = Number::parse(value.text)?;
    if number.fraction.is_empty() {
        match &value.text[usize::from(number.negative) + number.whole.len()..] {
            [] => return whole::<i64>(value.text).filter(|size| size.unsigned_abs() <= LARGEST_EXACT).map(|_| double),
            [b'e' | b'E', b'+' | b'-', ..] => {}
            // `12e3` and `7.` are more often a code and an ordinal.
            _ if value.form != Form::JsonLiteral => return None,
            _ => {}
        }
    }
    let digits = number.whole.iter().chain(number.fraction).skip_while(|digit| **digit == b'0').count();
    let printed = || format!("{double:.*e}", digits.clamp(1, 800) - 1);
    parse::exact_float(value.text).or_else(|| Number::parse(printed().as_bytes())?.equals(&number).then_some(double))
}

#[inline(always)]
pub fn moment(value: Value) -> Option<Moment> {
    parse::moment(value.text.get(4).filter(|byte| **byte == b'-').and(Some(value.text))?)
}

#[inline(always)]
pub fn date(value: Value) -> Option<i32> {
    parse::date(value.text).filter(|_| value.text.len() == 10)
}

/// With seconds, since `12:30` may as well be a score or a length of time.
pub fn time(value: Value) -> Option<i64> {
    let in_day = |nanos: &i64| *nanos < parse::SECONDS_PER_DAY * parse::NANOS_PER_SECOND;
    parse::time(value.text).filter(|_| value.text.len() >= 7).filter(in_day)
}
