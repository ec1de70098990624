//! How `write` carries a variant from Parquet to Parquet through text, where JSON would drop its scalars' types.
//!
//! A tagged scalar is `{"\/N":value}`, where the letter `N` names its type. No other text of ours escapes a slash.

use memchr::memmem;
use serde_json::value::RawValue;

use crate::schema::{Type, Unit};

const START: &[u8] = br#"{"\/"#;

/// Booleans and strings need no tag. A decimal's text tells its scale.
static TAGGED: [Type; 18] = [
    Type::Null,
    Type::signed(8),
    Type::signed(16),
    Type::signed(32),
    Type::signed(64),
    Type::Float { bits: 32 },
    Type::Float { bits: 64 },
    Type::Decimal { precision: 9, scale: 0 },
    Type::Decimal { precision: 18, scale: 0 },
    Type::Decimal { precision: 38, scale: 0 },
    Type::Date,
    Type::Time(Unit::Micros),
    Type::Timestamp { unit: Unit::Micros, instant: true },
    Type::Timestamp { unit: Unit::Micros, instant: false },
    Type::Timestamp { unit: Unit::Nanos, instant: true },
    Type::Timestamp { unit: Unit::Nanos, instant: false },
    Type::Uuid,
    Type::BINARY,
];

/// Tags the value from `start` on, which has its comma after it.
pub(super) fn add(ty: &Type, start: usize, out: &mut Vec<u8>) {
    let holds = |tagged: &Type| match (tagged, ty) {
        (Type::Decimal { precision: most, .. }, Type::Decimal { precision, .. }) => precision <= most,
        _ => tagged == ty,
    };
    if let Some(position) = TAGGED.iter().position(holds) {
        out.splice(start..start, [START, &[b'a' + position as u8], b"\":"].concat());
        out.insert(out.len() - 1, b'}');
    }
}

/// The type and the JSON of the tagged scalar that `text` starts with, and the text after it.
pub fn split(text: &[u8]) -> Option<(&'static Type, &[u8], &[u8])> {
    let [position, b'"', b':', rest @ ..] = text.strip_prefix(START)? else { return None };
    let value: &RawValue = serde_json::Deserializer::from_slice(rest).into_iter().next()?.ok()?;
    let (value, rest) = rest.split_at(value.get().len());
    Some((TAGGED.get(usize::from(position.checked_sub(b'a')?))?, value, rest.strip_prefix(b"}")?))
}

/// The text as `cat` gives it.
pub fn remove(mut text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    while let Some(start) = memmem::find(text, START)
        && let Some((_, value, rest)) = split(&text[start..])
    {
        plain.extend_from_slice(&text[..start]);
        plain.extend_from_slice(value);
        text = rest;
    }
    [&plain, text].concat()
}
