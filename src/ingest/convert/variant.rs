//! JSON to Parquet's VARIANT, with each number in a type that holds it exactly.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, NullBufferBuilder, StructArray};
use parquet_variant::{ObjectFieldBuilder, Variant, VariantBuilder, VariantBuilderExt, VariantDecimal16};

use super::Misfit;
use crate::ingest::encode::variant_fields;
use crate::ingest::judge::lossless;
use crate::ingest::limits::MAX_NESTING;
use crate::ingest::read::{Form, Value, json};
use crate::schema::Type;

pub fn array(values: &[Value]) -> Result<ArrayRef, Misfit> {
    let (mut dictionaries, mut encoded) = (BinaryBuilder::new(), BinaryBuilder::new());
    let mut nulls = NullBufferBuilder::new(values.len());
    for (row, value) in values.iter().enumerate() {
        let value = value.typed().filter(|value| !value.is_delimited() || !value.text.is_empty());
        let parts = value.map(|value| encode(value).ok_or_else(|| Misfit::new(row, value, &Type::Variant)));
        let (dictionary, bytes) = parts.transpose()?.unwrap_or_default();
        nulls.append(value.is_some());
        dictionaries.append_value(dictionary);
        encoded.append_value(bytes);
    }
    let children: Vec<ArrayRef> = vec![Arc::new(dictionaries.finish()), Arc::new(encoded.finish())];
    Ok(Arc::new(StructArray::new(variant_fields(), children, nulls.finish())))
}

fn encode(value: Value) -> Option<(Vec<u8>, Vec<u8>)> {
    let mut builder = VariantBuilder::new();
    if value.is_delimited() {
        append(&mut builder, json::item(value.text).ok()?.value(), 0)?;
    } else {
        append(&mut builder, value, 0)?;
    }
    builder.try_finish().ok()
}

fn append(builder: &mut impl VariantBuilderExt, value: Value, depth: usize) -> Option<()> {
    match (value.form, value.text) {
        (Form::JsonNested, _) if depth >= MAX_NESTING => return None,
        (Form::JsonNested, [b'[', ..]) => {
            let mut list = builder.try_new_list().ok()?;
            for item in json::elements(value.text).ok()? {
                append(&mut list, item.value(), depth + 1)?;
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
                append(&mut ObjectFieldBuilder::new(key, &mut object), item.value(), depth + 1)?;
            }
            object.finish();
        }
        (Form::JsonLiteral, _) => builder.append_value(literal(value)?),
        (Form::Null, _) => builder.append_value(Variant::Null),
        _ => builder.append_value(str::from_utf8(value.text).ok()?),
    }
    Some(())
}

fn literal(value: Value) -> Option<Variant<'static, 'static>> {
    let decimal = || {
        let number = lossless::decimal(value)?;
        let scale = u8::try_from(number.fraction.len()).ok()?;
        VariantDecimal16::try_new(number.scaled(lossless::DECIMAL_DIGITS, scale.into())?, scale).ok().map(Variant::from)
    };
    // A double comes first only where it prints as the same text, so that `1.50` keeps its zero.
    let double = lossless::double(value);
    let same_text = double.filter(|double| zmij::Buffer::new().format(*double).as_bytes() == value.text);
    (lossless::boolean(value).map(Variant::from))
        .or_else(|| lossless::signed(value).map(Variant::from))
        .or(same_text.map(Variant::from))
        .or_else(decimal)
        .or(double.map(Variant::from))
}
