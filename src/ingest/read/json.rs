//! Takes JSON apart one level at a time. Numbers stay as they were written.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::cells::{Cell, Form, Value};
use super::delimited::Rows;
use crate::ingest::limits::{MAX_COLUMNS, too_many_columns};
use crate::report::{Error, Kind, Place, Result};
use crate::schema::parse::excerpt;

/// Rows times keys in one block. Only rows that each bring their own keys come near it.
const MAX_CELLS: usize = 8 << 20;

/// A value that may own its text, as an unescaped string must.
#[derive(Clone, Debug, Default)]
pub struct Item<'a> {
    pub text: Cow<'a, [u8]>,
    pub form: Form,
}

impl<'a> Item<'a> {
    pub fn value(&self) -> Value<'_> {
        Value { text: &self.text, form: self.form }
    }

    pub fn string(text: Cow<'a, str>) -> Self {
        let text = match text {
            Cow::Borrowed(text) => Cow::Borrowed(text.as_bytes()),
            Cow::Owned(text) => Cow::Owned(text.into_bytes()),
        };
        Self { text, form: Form::JsonString }
    }
}

impl<'a> Deserialize<'a> for Item<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        let written = <&RawValue>::deserialize(deserializer)?.get();
        let (text, form) = match written.as_bytes() {
            [b'n', ..] => return Ok(Self::default()),
            [b'"', plain @ .., b'"'] if !plain.contains(&b'\\') => (plain, Form::JsonString),
            [b'"', ..] => {
                return Ok(Self::string(Cow::Owned(serde_json::from_str(written).map_err(serde::de::Error::custom)?)));
            }
            nested @ [b'[' | b'{', ..] => (nested, Form::JsonNested),
            literal => (literal, Form::JsonLiteral),
        };
        Ok(Self { text: Cow::Borrowed(text), form })
    }
}

pub fn values<'a>(items: &'a [Item]) -> Vec<Value<'a>> {
    items.iter().map(Item::value).collect()
}

pub type Member<'a> = (Cow<'a, str>, Item<'a>);

struct Members<'a>(Vec<Member<'a>>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::with_capacity(16)))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);
        while let Some((Key(key), item)) = map.next_entry()? {
            self.0.push((key, item));
        }
        Ok(self)
    }
}

/// In order, repeated keys included.
pub fn members(text: &[u8]) -> serde_json::Result<Vec<Member<'_>>> {
    serde_json::from_slice(text).map(|Members(members)| members)
}

pub fn elements(text: &[u8]) -> serde_json::Result<Vec<Item<'_>>> {
    serde_json::from_slice(text)
}

pub fn item(text: &[u8]) -> serde_json::Result<Item<'_>> {
    serde_json::from_slice(text)
}

/// The keys that a block of JSON Lines uses, and its rows. Unescaped strings are added to `text`.
pub(super) fn tokenise(text: &mut Vec<u8>, first_line: u64) -> Result<(Arc<[String]>, Rows)> {
    let mut names: Vec<String> = Vec::new();
    let mut positions: HashMap<String, usize> = HashMap::new();
    let (mut found, mut lines, mut unescaped) = (Vec::new(), Vec::new(), Vec::new());
    let mut last_row_of = Vec::new();
    let mut next = 0;
    for (line, end) in memchr::memchr_iter(b'\n', text).enumerate() {
        let written = text[std::mem::replace(&mut next, end + 1)..end].trim_ascii();
        if written.is_empty() {
            continue;
        }
        let place = Place::Line(first_line + line as u64);
        let mut column = 0;
        for (key, item) in members(written).map_err(|error| not_an_object(written, &error).at(place))? {
            // Rows mostly repeat one order of keys.
            if names.get(column).is_none_or(|name| *name != key) {
                column = positions.get(&*key).copied().unwrap_or(names.len());
            }
            if column == names.len() {
                positions.insert(key.to_string(), column);
                names.push(key.to_string());
                last_row_of.push(usize::MAX);
            }
            if std::mem::replace(&mut last_row_of[column], line) == line {
                return Err(Error::invalid("the object has this key twice").in_column(&key).at(place));
            }
            let start = match &item.text {
                text if text.is_empty() => 0,
                Cow::Borrowed(part) => part.as_ptr().addr() - text.as_ptr().addr(),
                Cow::Owned(own) => {
                    unescaped.extend_from_slice(own);
                    text.len() + unescaped.len() - own.len()
                }
            };
            let cell = Cell { start: start as u32, end: (start + item.text.len()) as u32, form: item.form };
            found.push((lines.len() as u32, column as u32, cell));
            column += 1;
        }
        lines.push(line as u32);
        if names.len() > MAX_COLUMNS {
            return Err(too_many_columns().at(place));
        }
        if lines.len() * names.len() > MAX_CELLS {
            let cause = format!("short rows have {} different keys; put such data in a nested object", names.len());
            return Err(Error::new(Kind::TooLarge, cause).at(place));
        }
    }
    let mut cells = vec![Cell::default(); lines.len() * names.len()];
    for (row, column, cell) in found {
        cells[row as usize * names.len() + column as usize] = cell;
    }
    text.append(&mut unescaped);
    Ok((names.into(), Rows { cells, lines, empty_rows: 0 }))
}

fn not_an_object(line: &[u8], error: &serde_json::Error) -> Error {
    let reason = error.to_string().replace("at line 1 column", "at byte");
    Error::invalid(format_args!("{} is not one JSON object on one line: {reason}", excerpt(line)))
}
