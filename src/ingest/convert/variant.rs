//! JSON to Parquet's VARIANT, with each number in a type that holds it exactly.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, NullBufferBuilder, StructArray};
use chrono::{DateTime, NaiveDate};
use parquet_variant::{
    ObjectFieldBuilder, Variant, VariantBuilder, VariantBuilderExt, VariantDecimal4, VariantDecimal8, VariantDecimal16,
};

use super::Misfit;
use crate::ingest::encode::variant_fields;
use crate::ingest::judge::lossless;
use crate::ingest::limits::MAX_NESTING;
use crate::ingest::read::{Form, Value, json};
use crate::schema::parse::{self, Moment, Number};
use crate::schema::{Type, Unit};
use crate::text::tags;

pub fn holds_variant(ty: &Type) -> bool {
    !keeps_variants(ty, &Type::TEXT)
}

/// Whether each variant in a value of type `from` is still in one when that is stored as `to`.
pub fn keeps_variants(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (_, Type::Variant) => true,
        (Type::Variant, _) => false,
        (Type::List(from), Type::List(to)) | (Type::Map(_, from), Type::Map(_, to)) => keeps_variants(from, to),
        (Type::List(from) | Type::Map(_, from), _) => !holds_variant(from),
        (Type::Struct(fields), _) => fields.iter().all(|field| {
            let others = if let Type::Struct(others) = to { &others[..] } else { &[] };
            let other = others.iter().find(|other| other.name == field.name);
            keeps_variants(&field.ty, other.map_or(&Type::TEXT, |other| &other.ty))
        }),
        _ => true,
    }
}

pub fn array(values: &[Value], is_tagged: bool) -> Result<ArrayRef, Misfit> {
    let (mut dictionaries, mut encoded) = (BinaryBuilder::new(), BinaryBuilder::new());
    let mut nulls = NullBufferBuilder::new(values.len());
    for (row, value) in values.iter().enumerate() {
        let value = value.typed().filter(|value| !value.is_delimited() || !value.text.is_empty());
        let parts = value.map(|value| encode(value, is_tagged).ok_or_else(|| Misfit::new(row, value, &Type::Variant)));
        let (dictionary, bytes) = parts.transpose()?.unwrap_or_default();
        nulls.append(value.is_some());
        dictionaries.append_value(dictionary);
        encoded.append_value(bytes);
    }
    let children: Vec<ArrayRef> = vec![Arc::new(dictionaries.finish()), Arc::new(encoded.finish())];
    Ok(Arc::new(StructArray::new(variant_fields(), children, nulls.finish())))
}

fn encode(value: Value, is_tagged: bool) -> Option<(Vec<u8>, Vec<u8>)> {
    let mut builder = VariantBuilder::new();
    if value.is_delimited() {
        append(&mut builder, json::item(value.text).ok()?.value(), is_tagged, 0)?;
    } else {
        append(&mut builder, value, is_tagged, 0)?;
    }
    builder.try_finish().ok()
}

fn append(builder: &mut impl VariantBuilderExt, value: Value, is_tagged: bool, depth: usize) -> Option<()> {
    match (value.form, value.text) {
        (Form::JsonNested, text) if is_tagged && let Some((ty, scalar, _)) = tags::split(text) => {
            let text = json::item(scalar).ok()?.text;
            let bytes = if *ty == Type::BINARY { parse::binary(&text)? } else { Vec::new() };
            builder.append_value(typed(ty, &text, &bytes)?);
        }
        (Form::JsonNested, _) if depth >= MAX_NESTING => return None,
        (Form::JsonNested, [b'[', ..]) => {
            let mut list = builder.try_new_list().ok()?;
            for item in json::elements(value.text).ok()? {
                append(&mut list, item.value(), is_tagged, depth + 1)?;
            }
            list.finish();
        }
        (Form::JsonNested, _) => {
            let members = json::members(value.text).ok()?;
            let mut keys: Vec<&str> = members.iter().map(|(key, _)| &**key).collect();
            keys.sort_unstable();
            if keys.windows(2).any(|pair| pair[0] == pair[1]) {
                return None;
            }
            let mut object = builder.try_new_object().ok()?;
            for (key, item) in &members {
                append(&mut ObjectFieldBuilder::new(key, &mut object), item.value(), is_tagged, depth + 1)?;
            }
            object.finish();
        }
        (Form::JsonLiteral, _) => builder.append_value(literal(value)?),
        (Form::Null, _) => builder.append_value(Variant::Null),
        _ => builder.append_value(str::from_utf8(value.text).ok()?),
    }
    Some(())
}

/// `bytes` are those that the text of a binary value stands for.
fn typed<'a>(ty: &Type, text: &[u8], bytes: &'a [u8]) -> Option<Variant<'a, 'a>> {
    let integer = || parse::integer(text);
    Some(match *ty {
        Type::Null => Variant::Null,
        Type::Integer { bits: 8, .. } => Variant::Int8(integer()?.try_into().ok()?),
        Type::Integer { bits: 16, .. } => Variant::Int16(integer()?.try_into().ok()?),
        Type::Integer { bits: 32, .. } => Variant::Int32(integer()?.try_into().ok()?),
        Type::Integer { .. } => Variant::Int64(integer()?.try_into().ok()?),
        Type::Float { bits: 32 } => Variant::Float(parse::nearest_float(text)?),
        Type::Float { .. } => Variant::Double(parse::nearest_float(text)?),
        Type::Decimal { precision, .. } => decimal(Number::parse(text)?, precision)?,
        Type::Date => Variant::Date(NaiveDate::from_epoch_days(parse::date(text)?)?),
        Type::Time(_) => Variant::Time(DateTime::from_timestamp_nanos(parse::time(text)?).time()),
        Type::Timestamp { unit, instant } => {
            let Moment { seconds, nanos, .. } = parse::moment(text)?;
            let at = DateTime::from_timestamp(seconds, nanos)?;
            match (unit, instant) {
                (Unit::Nanos, true) => Variant::TimestampNanos(at),
                (Unit::Nanos, false) => Variant::TimestampNtzNanos(at.naive_utc()),
                (_, true) => Variant::TimestampMicros(at),
                (_, false) => Variant::TimestampNtzMicros(at.naive_utc()),
            }
        }
        Type::Uuid => Variant::Uuid(uuid::Uuid::from_bytes(parse::uuid(text)?)),
        _ => Variant::Binary(bytes),
    })
}

fn decimal(number: Number, precision: u32) -> Option<Variant<'static, 'static>> {
    let scale = u8::try_from(number.fraction.len()).ok()?;
    let scaled = number.scaled(precision, scale.into())?;
    match precision {
        ..=9 => VariantDecimal4::try_new(scaled as i32, scale).ok().map(Variant::from),
        10..=18 => VariantDecimal8::try_new(scaled as i64, scale).ok().map(Variant::from),
        _ => VariantDecimal16::try_new(scaled, scale).ok().map(Variant::from),
    }
}

fn literal(value: Value) -> Option<Variant<'static, 'static>> {
    // A double comes first only where it prints as the same text, so that `1.50` keeps its zero.
    let double = lossless::double(value);
    let same_text = double.filter(|double| zmij::Buffer::new().format(*double).as_bytes() == value.text);
    (lossless::boolean(value).map(Variant::from))
        .or_else(|| lossless::signed(value).map(Variant::from))
        .or(same_text.map(Variant::from))
        .or_else(|| decimal(lossless::decimal(value)?, lossless::DECIMAL_DIGITS))
        .or(double.map(Variant::from))
}
