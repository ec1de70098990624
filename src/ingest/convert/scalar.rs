//! Columns of plain values. The type is looked at once for each column, never for each cell.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, FixedSizeBinaryArray, NullBufferBuilder, PrimitiveArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int32Type, Int64Type, i256};

use super::{Misfit, Reading};
use crate::ingest::encode::{decimal_width, stored_type};
use crate::ingest::judge::lossless;
use crate::ingest::limits::MAX_NESTING;
use crate::ingest::read::{Form, Value, json};
use crate::schema::parse::{self, Moment, Number, Span};
use crate::schema::{Type, Unit};

type Converted = Result<ArrayRef, Misfit>;

pub fn inferred(values: &[Value], ty: &Type) -> Converted {
    let column = Column { values, ty, inferred: true };
    match *ty {
        Type::Boolean => column.booleans(lossless::boolean),
        Type::Integer { signed: true, .. } => column.numbers::<Int64Type>(lossless::signed),
        Type::Integer { .. } => column.numbers::<Int64Type>(|value| lossless::unsigned(value).map(u64::cast_signed)),
        Type::Float { .. } => column.numbers::<Float64Type>(lossless::double),
        Type::Decimal { precision, scale } => column.wide_decimals(precision, scale, |value| {
            lossless::decimal(value).filter(|number| number.fraction.len() <= scale as usize)
        }),
        Type::Date => column.numbers::<Int32Type>(lossless::date),
        Type::Time(unit) => column.numbers::<Int64Type>(|value| parse::in_unit(lossless::time(value)?.into(), unit)),
        Type::Timestamp { unit, instant } => column.timestamps(unit, instant, lossless::moment),
        Type::Json => column.bytes(|value, stored| (value.form == Form::JsonNested).then(|| stored.extend(value.text))),
        _ => column.as_declared(),
    }
}

pub fn declared(values: &[Value], ty: &Type) -> Converted {
    Column { values, ty, inferred: false }.as_declared()
}

struct Column<'a> {
    values: &'a [Value<'a>],
    ty: &'a Type,
    inferred: bool,
}

impl<'a> Column<'a> {
    fn as_declared(&self) -> Converted {
        match *self.ty {
            Type::Null => self.bytes(|_, _| None),
            Type::Boolean => self.booleans(|value| parse::boolean(value.text)),
            Type::Integer { bits, signed } => {
                let range = Type::integer_range(bits, signed);
                let integer = |value: Value| parse::integer(value.text).filter(|integer| range.contains(integer));
                // An unsigned value is stored as the signed one with the same bits.
                match bits {
                    64 => self.numbers::<Int64Type>(|value| Some(integer(value)? as i64)),
                    _ => self.numbers::<Int32Type>(|value| Some(integer(value)? as i32)),
                }
            }
            Type::Float { bits: 64 } => self.numbers::<Float64Type>(|value| parse::nearest_float(value.text)),
            Type::Float { bits: 32 } => self.numbers::<Float32Type>(|value| parse::nearest_float(value.text)),
            Type::Float { .. } => self.fixed(2, |value| {
                let single: f32 = parse::nearest_float(value.text)?;
                let half = half::f16::from_f32(single);
                (half.is_infinite() == single.is_infinite()).then_some(half.to_le_bytes())
            }),
            Type::Decimal { precision, scale } => {
                let scaled = |value: Value| Number::parse(value.text)?.scaled(precision, scale);
                match stored_type(self.ty) {
                    DataType::Int32 => self.numbers::<Int32Type>(|value| Some(scaled(value)? as i32)),
                    DataType::Int64 => self.numbers::<Int64Type>(|value| Some(scaled(value)? as i64)),
                    _ => self.wide_decimals(precision, scale, |value| Number::parse(value.text)),
                }
            }
            Type::Date => self.numbers::<Int32Type>(|value| parse::moment(value.text)?.as_date()),
            Type::Time(unit) => {
                let time = |value: Value| parse::in_unit(parse::time(value.text)?.into(), unit);
                match stored_type(self.ty) {
                    DataType::Int32 => self.numbers::<Int32Type>(|value| Some(time(value)? as i32)),
                    _ => self.numbers::<Int64Type>(time),
                }
            }
            Type::Timestamp { unit, instant } => self.timestamps(unit, instant, |value| parse::moment(value.text)),
            Type::Interval => self.fixed(12, |value| Span::parse(value.text)?.as_interval()),
            Type::Duration(unit) => self.numbers::<Int64Type>(|value| Span::parse(value.text)?.as_duration(unit)),
            Type::Uuid => self.fixed(16, |value| parse::uuid(value.text)),
            Type::Text { max_chars } => self.bytes(|value, stored| {
                let chars = || value.text.iter().filter(|byte| **byte & 0xC0 != 0x80).count();
                max_chars.is_none_or(|most| chars() <= most as usize).then(|| stored.extend_from_slice(value.text))
            }),
            Type::Json => self.bytes(|value, stored| match json::item(value.text) {
                Ok(_) => stored.write_all(value.text).ok(),
                // JSON Lines holds a JSON column's text in a string. Any other string stands for itself.
                Err(_) if value.form == Form::JsonString => {
                    serde_json::to_writer(stored, str::from_utf8(value.text).ok()?).ok()
                }
                Err(_) => None,
            }),
            Type::Binary { max_bytes } => self.bytes(|value, stored| {
                let bytes = parse::binary(value.text)?;
                max_bytes.is_none_or(|most| bytes.len() <= most as usize).then(|| stored.extend(bytes))
            }),
            Type::Geometry { .. } => self.bytes(|value, stored| geometry(value.text, stored)),
            Type::List(_) | Type::Map(..) | Type::Struct(_) | Type::Variant => {
                super::array(self.values, self.ty, Reading::Declared)
            }
        }
    }

    /// Gives `store` each value that is not null, and `None` for the others.
    #[inline(always)]
    fn each(&self, mut store: impl FnMut(Option<Value<'a>>) -> Option<()>) -> Result<Option<NullBuffer>, Misfit> {
        let mut nulls = NullBufferBuilder::new(self.values.len());
        for (row, written) in self.values.iter().enumerate() {
            // A type that has no empty value takes the empty string for null.
            let value = written.typed().filter(|value| self.inferred || !value.text.is_empty());
            if value.is_none() {
                nulls.append_n_non_nulls(row - nulls.len());
                nulls.append_null();
            }
            store(value).ok_or_else(|| Misfit::new(row, *written, self.ty))?;
        }
        nulls.append_n_non_nulls(self.values.len() - nulls.len());
        Ok(nulls.finish())
    }

    #[inline(never)]
    fn gather<T: Default + Clone>(
        &self,
        read: impl Fn(Value<'a>) -> Option<T>,
    ) -> Result<(Vec<T>, Option<NullBuffer>), Misfit> {
        let mut stored = Vec::with_capacity(self.values.len());
        let nulls = self.each(|value| value.map_or(Some(T::default()), &read).map(|value| stored.push(value)))?;
        Ok((stored, nulls))
    }

    #[inline]
    fn numbers<T: ArrowPrimitiveType>(&self, read: impl Fn(Value<'a>) -> Option<T::Native>) -> Converted {
        let (stored, nulls) = self.gather(read)?;
        Ok(Arc::new(PrimitiveArray::<T>::new(stored.into(), nulls)))
    }

    fn booleans(&self, read: impl Fn(Value<'a>) -> Option<bool>) -> Converted {
        let (stored, nulls) = self.gather(read)?;
        Ok(Arc::new(BooleanArray::new(stored.into(), nulls)))
    }

    fn timestamps(&self, unit: Unit, instant: bool, read: impl Fn(Value<'a>) -> Option<Moment>) -> Converted {
        let stored = self.numbers::<Int64Type>(|value| read(value).filter(|at| at.instant == instant)?.in_unit(unit));
        stored.map_err(|Misfit { row, cause }| match read(self.values[row]).map(|at| at.instant) {
            Some(false) if instant => Misfit { row, cause: cause + "; it names no time zone" },
            Some(true) if !instant => Misfit { row, cause: cause + "; its time zone would be lost" },
            _ => Misfit { row, cause },
        })
    }

    /// Stores the last `width` bytes of each value.
    fn fixed<const N: usize>(&self, width: usize, read: impl Fn(Value<'a>) -> Option<[u8; N]>) -> Converted {
        let mut stored: Vec<u8> = Vec::with_capacity(self.values.len() * width);
        let nulls =
            self.each(|value| value.map_or(Some([0; N]), &read).map(|bytes| stored.extend(&bytes[N - width..])))?;
        Ok(Arc::new(FixedSizeBinaryArray::new(width as i32, stored.into(), nulls)))
    }

    fn wide_decimals(&self, precision: u32, scale: u32, read: impl Fn(Value<'a>) -> Option<Number<'a>>) -> Converted {
        self.fixed(decimal_width(precision), |value| {
            let number = read(value)?;
            let push = |sum: i256, digit: u8| sum * i256::from(10) + i256::from(i32::from(digit - b'0'));
            let size = number.scaled_digits(precision, scale)?.fold(i256::ZERO, push);
            Some(if number.negative { -size } else { size }.to_be_bytes())
        })
    }

    #[inline]
    fn bytes(&self, store: impl Fn(Value<'a>, &mut Vec<u8>) -> Option<()>) -> Converted {
        let is_text = matches!(self.ty, Type::Text { .. });
        let mut stored = Vec::with_capacity(self.values.iter().map(|value| value.text.len()).sum());
        let mut ends = Vec::with_capacity(self.values.len() + 1);
        let mut nulls = NullBufferBuilder::new(self.values.len());
        ends.push(0);
        for (row, value) in self.values.iter().enumerate() {
            let is_null = match value.form {
                Form::Null => true,
                _ if is_text => false,
                Form::Blank => *self.ty != Type::Null,
                _ => value.text.is_empty() && !self.inferred && !matches!(self.ty, Type::Binary { .. }),
            };
            nulls.append(!is_null);
            if !is_null {
                store(*value, &mut stored).ok_or_else(|| Misfit::new(row, *value, self.ty))?;
            }
            ends.push(stored.len() as i32);
        }
        Ok(Arc::new(BinaryArray::new(OffsetBuffer::new(ends.into()), stored.into(), nulls.finish())))
    }
}

/// WKT, or WKB as hex.
fn geometry(text: &[u8], stored: &mut Vec<u8>) -> Option<()> {
    if text.starts_with(b"\\x") {
        return parse::binary(text).map(|bytes| stored.extend(bytes));
    }
    // The parser recurses, and ignores what follows the geometry.
    let mut depth = 0_usize;
    for (position, byte) in text.iter().enumerate() {
        depth = depth.checked_add_signed(isize::from(*byte == b'(') - isize::from(*byte == b')'))?;
        if depth > MAX_NESTING || *byte == b')' && depth == 0 && position + 1 < text.trim_ascii_end().len() {
            return None;
        }
    }
    let shape: wkt::Wkt<f64> = str::from_utf8(text).ok()?.parse().ok()?;
    wkb::writer::write_geometry(stored, &shape, &wkb::writer::WriteOptions::default()).ok()
}
