//! The text of one value at a time: hex, WKT, very wide decimals, custom date formats, and the
//! conversions that `--schema` asks for. Nothing here is escaped yet.

use std::io::Write;

use chrono::{DateTime, Offset, TimeZone, Utc};
use num_bigint::{BigInt, Sign};

use super::compact::Compact;
use super::dialect::{Spelling, Zone};
use super::frame::{Frame, Output};
use super::sink::{Cells, Sink};
use super::temporal;
use crate::schema::parse::{self, SECONDS_PER_DAY};
use crate::schema::{Leaf, Physical, Type, Unit};

/// Printing takes time in the square of this.
const MAX_DECIMAL_BYTES: usize = 4096;
/// The WKB reader recurses into collections.
const MAX_GEOMETRY_NESTING: usize = 200;

/// Why a value has no text.
pub type Cause = String;

pub struct Speller {
    spelling: Spelling,
    compact: Cells,
    source_text: Vec<u8>,
}

/// The text of one stored value, for people.
pub fn plain_text(leaf: &Leaf, value: &[u8], spelling: Spelling) -> Option<String> {
    let mut text = Vec::new();
    let whole = leaf.physical.width().is_none_or(|width| width == value.len());
    whole.then(|| Speller::new(spelling).leaf(leaf, value, &mut text).ok())??;
    String::from_utf8(text).ok()
}

impl Spelling {
    /// Whether the options make this type's text differ from the standard one.
    pub fn changes(&self, ty: &Type) -> bool {
        match ty {
            Type::Date => self.date_format.is_some(),
            Type::Timestamp { instant, .. } => {
                self.timestamp_format.is_some() || self.for_excel || *instant && self.time_zone.is_some()
            }
            Type::Time(_) | Type::Duration(_) | Type::Text { .. } | Type::Json => self.for_excel,
            _ => false,
        }
    }
}

impl Speller {
    pub fn new(spelling: Spelling) -> Self {
        Self { spelling, compact: Cells::default(), source_text: Vec::new() }
    }

    pub fn leaf(&mut self, leaf: &Leaf, value: &[u8], out: &mut Vec<u8>) -> Result<(), Cause> {
        let Some(declared) = &leaf.convert_to else { return self.value(leaf.physical, &leaf.ty, value, out) };
        let mut text = std::mem::take(&mut self.source_text);
        text.clear();
        let start = out.len();
        let converted = match declared {
            Type::Binary { .. }
                if matches!(leaf.ty, Type::Text { .. } | Type::Json | Type::Uuid | Type::Geometry { .. }) =>
            {
                Ok(self.convert(format!("\\x{}", hex::encode(value)).as_bytes(), leaf, declared, out))
            }
            Type::Uuid if matches!(leaf.ty, Type::Binary { .. }) && value.len() == 16 => {
                self.value(Physical::FixedBytes(16), declared, value, out).map(Some)
            }
            Type::Geometry { .. } if matches!(leaf.ty, Type::Binary { .. }) => geometry(value, out).map(Some),
            _ => self
                .standard(leaf.physical, &leaf.ty, value, &mut text)
                .map(|()| self.convert(&text, leaf, declared, out)),
        };
        let result = converted.and_then(|converted| {
            out.truncate(if converted.is_some() { out.len() } else { start });
            converted.ok_or_else(|| parse::misfit(if text.is_empty() { value } else { &text }, declared))
        });
        self.source_text = text;
        result
    }

    /// Reads the value's standard `text` as the declared type, so nothing is lost unnoticed.
    fn convert(&mut self, text: &[u8], leaf: &Leaf, declared: &Type, out: &mut Vec<u8>) -> Option<()> {
        let mut spell = |physical, stored: &[u8]| self.value(physical, declared, stored, out).ok();
        match *declared {
            Type::Boolean => spell(Physical::Boolean, &[parse::boolean(text)?.into()]),
            Type::Integer { bits, signed } => {
                let value = if leaf.ty == Type::Boolean { parse::boolean(text)?.into() } else { parse::integer(text)? };
                Type::integer_range(bits, signed)
                    .contains(&value)
                    .then(|| spell(Physical::Int64, &value.to_le_bytes()[..8]))?
            }
            Type::Float { bits: 64 } => spell(Physical::Double, &parse::exact_float::<f64>(text)?.to_le_bytes()),
            Type::Float { .. } => spell(Physical::Float, &parse::exact_float::<f32>(text)?.to_le_bytes()),
            Type::Decimal { precision, scale } => {
                let number = parse::Number::parse(text)?;
                let digits: Vec<u8> = number.scaled_digits(precision, scale)?.collect();
                place_point(number.negative && !digits.is_empty(), &digits, scale as usize, out);
                Some(())
            }
            Type::Date => spell(Physical::Int32, &parse::moment(text)?.as_date()?.to_le_bytes()),
            Type::Time(unit) => spell(Physical::Int64, &parse::in_unit(parse::time(text)?.into(), unit)?.to_le_bytes()),
            Type::Timestamp { unit, instant } => {
                // INT96 does not say whether it is an instant, so the user may.
                let moment = parse::moment(text)
                    .filter(|moment| moment.instant == instant || leaf.physical == Physical::Int96)?;
                spell(Physical::Int64, &moment.in_unit(unit)?.to_le_bytes())
            }
            Type::Interval => spell(Physical::FixedBytes(12), &parse::Span::parse(text)?.as_interval()?),
            Type::Duration(unit) => spell(Physical::Int64, &parse::Span::parse(text)?.as_duration(unit)?.to_le_bytes()),
            Type::Uuid => spell(Physical::FixedBytes(16), &parse::uuid(text)?),
            Type::Text { max_chars } => {
                let chars = str::from_utf8(text).ok()?.chars().count();
                max_chars.is_none_or(|max| chars <= max as usize).then(|| spell(Physical::Bytes, text))?
            }
            Type::Json => {
                serde_json::from_slice::<serde::de::IgnoredAny>(text).ok().and_then(|_| spell(Physical::Bytes, text))
            }
            Type::Binary { max_bytes } => {
                let bytes = parse::binary(text).filter(|bytes| max_bytes.is_none_or(|max| bytes.len() <= max as usize));
                spell(Physical::Bytes, &bytes.filter(|_| text.starts_with(b"\\x"))?)
            }
            _ => None,
        }
    }

    /// The value's text under the user's options.
    pub fn value(&mut self, physical: Physical, ty: &Type, value: &[u8], out: &mut Vec<u8>) -> Result<(), Cause> {
        let start = out.len();
        match (ty, self.spelling.changes(ty)) {
            (Type::Date, true) => {
                let days = i32::from_le_bytes(value.try_into().map_err(|_| "a date is not 4 bytes")?);
                let format = self.spelling.date_format.as_deref().unwrap_or_default();
                write_formatted(calendar(i64::from(days) * SECONDS_PER_DAY, 0)?.naive_utc().format(format), out)
            }
            (&Type::Timestamp { unit, instant }, true) => self.custom_timestamp(value, unit, instant, out),
            (_, changes) => {
                self.standard(physical, ty, value, out)?;
                match ty {
                    // Excel reads no more than milliseconds.
                    Type::Time(unit) if changes => out.truncate(out.len() + 3 - unit.digits() as usize),
                    _ if changes
                        && matches!(out.get(start), Some(b'=' | b'+' | b'-' | b'@' | b'\t' | b'\r' | b'\n')) =>
                    {
                        out.insert(start, b'\'')
                    }
                    _ => {}
                }
                Ok(())
            }
        }
    }

    fn custom_timestamp(&mut self, value: &[u8], unit: Unit, instant: bool, out: &mut Vec<u8>) -> Result<(), Cause> {
        let (day, time) = match value.try_into() {
            Ok(int96) => temporal::split_int96(int96),
            Err(_) => {
                temporal::split(i64::from_le_bytes(value.try_into().map_err(|_| "a timestamp is not 8 bytes")?), unit)
            }
        };
        let per_second = unit.per_second() as u64;
        let nanos = time % per_second * 10_u64.pow(9 - unit.digits());
        let utc = calendar(day * SECONDS_PER_DAY + (time / per_second) as i64, nanos as u32)?;
        let offset = match self.spelling.time_zone.filter(|_| instant) {
            Some(Zone::Named(zone)) => zone.offset_from_utc_datetime(&utc.naive_utc()).fix(),
            Some(Zone::Fixed(offset)) => offset,
            None => Utc.fix(),
        };
        let local = utc.with_timezone(&offset);
        match (&self.spelling.timestamp_format, self.spelling.time_zone) {
            (Some(format), _) if !instant => write_formatted(local.naive_local().format(format), out),
            (Some(format), Some(Zone::Named(zone))) => write_formatted(utc.with_timezone(&zone).format(format), out),
            (Some(format), Some(Zone::Fixed(_))) => write_formatted(local.format(format), out),
            (Some(format), None) => write_formatted(utc.format(format), out),
            (None, _) if self.spelling.for_excel => write_formatted(
                local.format(if local.timestamp_subsec_millis() == 0 { "%F %T" } else { "%F %T%.3f" }),
                out,
            ),
            (None, _) => {
                let (days, time) =
                    temporal::split(time as i64 + i64::from(offset.local_minus_utc()) * unit.per_second(), unit);
                self.compact.clear();
                let output = &mut Output { frame: Frame::default(), sink: &mut Sink::Cells(&mut self.compact), len: 0 };
                temporal::write_timestamps(&[(day + days, time)], |moment| *moment, unit, false, output);
                out.extend_from_slice(self.compact.text(0));
                write_formatted(offset, out)
            }
        }
    }

    fn standard(&mut self, physical: Physical, ty: &Type, value: &[u8], out: &mut Vec<u8>) -> Result<(), Cause> {
        let is_decimal_of_own_length = physical == Physical::Bytes && matches!(ty, Type::Decimal { .. });
        if let Some(compact) =
            Compact::of(if is_decimal_of_own_length { Physical::FixedBytes(value.len()) } else { physical }, ty)
        {
            self.compact.clear();
            compact.write(value, value.len(), Frame::default(), &mut Sink::Cells(&mut self.compact));
            out.extend_from_slice(self.compact.text(0));
            return Ok(());
        }
        match ty {
            Type::Text { .. } | Type::Json => match simdutf8::basic::from_utf8(value) {
                Ok(_) => out.extend_from_slice(value),
                Err(_) => {
                    return Err("the string is not valid UTF-8; --raw with this column shows its bytes".to_owned());
                }
            },
            Type::Decimal { scale, .. } if value.len().max(*scale as usize / 3) > MAX_DECIMAL_BYTES => {
                return Err(format!("the decimal is over the limit of {MAX_DECIMAL_BYTES} bytes"));
            }
            Type::Decimal { scale, .. } => {
                let number = BigInt::from_signed_bytes_be(value);
                place_point(
                    number.sign() == Sign::Minus,
                    number.magnitude().to_string().as_bytes(),
                    *scale as usize,
                    out,
                );
            }
            Type::Geometry { .. } => geometry(value, out)?,
            _ => {
                out.extend_from_slice(b"\\x");
                let start = out.len();
                out.resize(start + 2 * value.len(), 0);
                hex::encode_to_slice(value, &mut out[start..]).map_err(|error| error.to_string())?;
            }
        }
        Ok(())
    }
}

fn calendar(seconds: i64, nanos: u32) -> Result<DateTime<Utc>, Cause> {
    DateTime::from_timestamp(seconds, nanos)
        .ok_or_else(|| "the date is too far away for a custom format or zone".to_owned())
}

fn write_formatted(formatted: impl std::fmt::Display, out: &mut Vec<u8>) -> Result<(), Cause> {
    let mut text = String::new();
    std::fmt::write(&mut text, format_args!("{formatted}"))
        .map_err(|_| "the format asks for a zone that this value does not have")?;
    out.write_all(text.as_bytes()).map_err(|error| error.to_string())
}

fn place_point(negative: bool, digits: &[u8], scale: usize, out: &mut Vec<u8>) {
    out.extend(negative.then_some(b'-'));
    out.resize(out.len() + (scale + 1).saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
    if scale > 0 {
        out.insert(out.len() - scale, b'.');
    }
}

fn geometry(wkb: &[u8], out: &mut Vec<u8>) -> Result<(), Cause> {
    let invalid = |cause: &dyn std::fmt::Display| format!("the geometry is not valid WKB: {cause}");
    check_wkb(&mut { wkb }, 0).ok_or_else(|| invalid(&"it is cut short, of an unknown type or nested too deeply"))?;
    let mut text = String::new();
    let geometry = wkb::reader::read_wkb(wkb).map_err(|error| invalid(&error))?;
    wkt::to_wkt::write_geometry(&mut text, &geometry).map_err(|error| invalid(&error))?;
    out.extend_from_slice(text.as_bytes());
    Ok(())
}

/// Walks a geometry's counts. The reader trusts them with memory and with the stack.
fn check_wkb(rest: &mut &[u8], depth: usize) -> Option<()> {
    let little_endian = *rest.split_off_first().filter(|_| depth < MAX_GEOMETRY_NESTING)? == 1;
    let word = |rest: &mut &[u8]| {
        let bytes = rest.split_off(..4)?.try_into().ok()?;
        Some(if little_endian { u32::from_le_bytes(bytes) } else { u32::from_be_bytes(bytes) } as usize)
    };
    // ISO WKB gives the dimensions in thousands, and PostGIS in the top bits, with one for an SRID.
    let code = word(rest)?;
    let dimensions = [2, 3, 3, 4].get((code & 0xffff) / 1000)? + (code >> 30).count_ones() as usize;
    rest.split_off(..4 * (code >> 29 & 1))?;
    let points = |rest: &mut &[u8], count: usize| rest.split_off(..count * dimensions * 8).map(drop);
    match (code & 0xffff) % 1000 {
        1 => points(rest, 1),
        2 => word(rest).and_then(|count| points(rest, count)),
        3 => (0..word(rest)?).try_for_each(|_| word(rest).and_then(|count| points(rest, count))),
        4..=7 => (0..word(rest)?).try_for_each(|_| check_wkb(rest, depth + 1)),
        _ => None,
    }
}
