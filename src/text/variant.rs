//! VARIANT as compact JSON, shredded or not. Its values are spelled as columns of their types are.

use std::ops::Range;

use chrono::{NaiveTime, Timelike};
use parquet_variant::{Variant, VariantMetadata};

use super::dialect::{CellStyle, Escape, Spelling};
use super::elaborate::{Cause, Speller};
use super::leaf::{LeafPlan, Route, is_bare_in_json, quote_if_not_finite};
use super::nested::{Assembler, Part, PartKind, close, json_key};
use super::tags;
use crate::report::{Error, Result};
use crate::schema::{Node, Physical, Repeated, Shape, Type, Unit};

#[derive(Debug)]
pub struct VariantPlan {
    metadata: Part,
    root: Shredded,
    spelling: Spelling,
}

/// A `value` and a `typed_value`, of which either may be missing.
#[derive(Debug)]
struct Shredded {
    encoded: Option<Part>,
    typed: Option<Typed>,
}

#[derive(Debug)]
struct Typed {
    kind: TypedKind,
    defined_at: u32,
    slots: Range<usize>,
}

#[derive(Debug)]
enum TypedKind {
    Scalar(Part, Type),
    Array(Repeated, Box<Shredded>),
    /// In order of name, as a variant's own fields are.
    Object(Vec<(String, Shredded)>),
}

type Fields = [(String, Node)];

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format_args!("the variant is not valid: {cause}"))
}

fn field<'a>(fields: &'a Fields, name: &str) -> Option<&'a Node> {
    fields.iter().find(|(found, _)| found == name).map(|(_, node)| node)
}

fn binary_part(node: &Node, style: &CellStyle, leaves: &mut Vec<LeafPlan>) -> Result<Part> {
    let Shape::Leaf(leaf @ crate::schema::Leaf { physical: Physical::Bytes, .. }) = &node.shape else {
        return Err(invalid("its metadata and value must be binary"));
    };
    leaves.push(LeafPlan::with_route(
        Route::Raw,
        leaf.clone(),
        CellStyle { escape: Escape::Verbatim, ..style.clone() },
    ));
    Ok(Part { kind: PartKind::Leaf, defined_at: node.defined_at.into(), slots: leaves.len() - 1..leaves.len() })
}

impl VariantPlan {
    pub fn new(fields: &Fields, style: &CellStyle, leaves: &mut Vec<LeafPlan>) -> Result<Self> {
        let metadata =
            binary_part(field(fields, "metadata").ok_or_else(|| invalid("it has no metadata"))?, style, leaves)?;
        Ok(Self { metadata, root: Shredded::new(fields, style, leaves)?, spelling: style.spelling.clone() })
    }
}

impl Shredded {
    fn new(fields: &Fields, style: &CellStyle, leaves: &mut Vec<LeafPlan>) -> Result<Self> {
        let encoded = field(fields, "value").map(|node| binary_part(node, style, leaves)).transpose()?;
        let typed = field(fields, "typed_value").map(|node| Typed::new(node, style, leaves)).transpose()?;
        if encoded.is_none() && typed.is_none() {
            return Err(invalid("it has neither a value nor a typed_value"));
        }
        Ok(Self { encoded, typed })
    }
}

impl Typed {
    fn new(node: &Node, style: &CellStyle, leaves: &mut Vec<LeafPlan>) -> Result<Self> {
        let first = leaves.len();
        let mut shredded = |node: &Node| match &node.shape {
            Shape::Struct(fields) => Shredded::new(fields, style, leaves),
            _ => Err(invalid("a shredded field is not a group")),
        };
        let kind = match &node.shape {
            Shape::List(repeated, element) => TypedKind::Array(*repeated, shredded(element)?.into()),
            Shape::Struct(fields) => {
                let mut fields = fields
                    .iter()
                    .map(|(name, node)| Ok((name.clone(), shredded(node)?)))
                    .collect::<Result<Vec<_>>>()?;
                fields.sort_by(|(a, _), (b, _)| a.cmp(b));
                TypedKind::Object(fields)
            }
            Shape::Leaf(leaf) => match (&leaf.ty, leaf.physical) {
                (Type::Integer { signed: false, .. } | Type::Interval, _)
                | (Type::Binary { .. }, Physical::FixedBytes(_)) => {
                    return Err(invalid(format_args!(
                        "a value cannot be shredded as {} in {:?}",
                        leaf.ty, leaf.physical
                    )));
                }
                _ => TypedKind::Scalar(Part::new(node, style, leaves)?, leaf.ty.clone()),
            },
            _ => return Err(invalid(format_args!("a value cannot be shredded as {}", node.ty()))),
        };
        Ok(Self { kind, defined_at: node.defined_at.into(), slots: first..leaves.len() })
    }
}

/// What the parts of one variant share.
struct Row<'a> {
    metadata: Option<VariantMetadata<'a>>,
    speller: Speller,
    is_tagged: bool,
    /// The walk goes on after a fault, so that the leaves stay in step.
    fault: Option<Cause>,
}

impl<'m> Row<'m> {
    fn fail(&mut self, cause: impl std::fmt::Display) {
        self.fault.get_or_insert_with(|| invalid(cause).cause().to_owned());
    }

    fn parse<'v>(&mut self, encoded: &'v [u8]) -> Variant<'m, 'v> {
        let parsed = self.metadata.clone().map(|metadata| Variant::try_new_with_metadata(metadata, encoded));
        parsed.and_then(|parsed| parsed.map_err(|error| self.fail(error)).ok()).unwrap_or(Variant::Null)
    }

    fn tag(&self, ty: &Type, start: usize, out: &mut Vec<u8>) {
        if self.is_tagged {
            tags::add(ty, start, out);
        }
    }

    fn write_null(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(b"null,");
        self.tag(&Type::Null, start, out);
    }

    fn write(&mut self, variant: &Variant, out: &mut Vec<u8>) {
        let mut scalar = |physical, ty: Type, stored: &[u8]| {
            let start = out.len();
            if let Err(cause) = self.speller.value(physical, &ty, stored, out) {
                self.fault.get_or_insert(cause);
            }
            if is_bare_in_json(&ty) {
                quote_if_not_finite(out, start);
            } else {
                let text = out.split_off(start);
                _ = serde_json::to_writer(&mut *out, &String::from_utf8_lossy(&text));
            }
            out.push(b',');
            self.tag(&ty, start, out);
        };
        let timestamp = |unit, instant| Type::Timestamp { unit, instant };
        let decimal = |precision, scale: u8| Type::Decimal { precision, scale: scale.into() };
        let nanos = |at: chrono::DateTime<chrono::Utc>| at.timestamp_nanos_opt().unwrap_or_default().to_le_bytes();
        match variant {
            Variant::Null => self.write_null(out),
            Variant::BooleanTrue => out.extend_from_slice(b"true,"),
            Variant::BooleanFalse => out.extend_from_slice(b"false,"),
            Variant::Int8(value) => scalar(Physical::Int32, Type::signed(8), &i32::from(*value).to_le_bytes()),
            Variant::Int16(value) => scalar(Physical::Int32, Type::signed(16), &i32::from(*value).to_le_bytes()),
            Variant::Int32(value) => scalar(Physical::Int32, Type::signed(32), &value.to_le_bytes()),
            Variant::Int64(value) => scalar(Physical::Int64, Type::signed(64), &value.to_le_bytes()),
            Variant::Float(value) => scalar(Physical::Float, Type::Float { bits: 32 }, &value.to_le_bytes()),
            Variant::Double(value) => scalar(Physical::Double, Type::Float { bits: 64 }, &value.to_le_bytes()),
            Variant::Decimal4(value) => {
                scalar(Physical::Bytes, decimal(9, value.scale()), &value.integer().to_be_bytes())
            }
            Variant::Decimal8(value) => {
                scalar(Physical::Bytes, decimal(18, value.scale()), &value.integer().to_be_bytes())
            }
            Variant::Decimal16(value) => {
                scalar(Physical::Bytes, decimal(38, value.scale()), &value.integer().to_be_bytes())
            }
            Variant::Date(date) => scalar(Physical::Int32, Type::Date, &date.to_epoch_days().to_le_bytes()),
            Variant::Time(time) => {
                scalar(Physical::Int64, Type::Time(Unit::Micros), &micros_of_day(*time).to_le_bytes())
            }
            Variant::TimestampMicros(at) => {
                scalar(Physical::Int64, timestamp(Unit::Micros, true), &at.timestamp_micros().to_le_bytes())
            }
            Variant::TimestampNtzMicros(at) => {
                scalar(Physical::Int64, timestamp(Unit::Micros, false), &at.and_utc().timestamp_micros().to_le_bytes());
            }
            Variant::TimestampNanos(at) => scalar(Physical::Int64, timestamp(Unit::Nanos, true), &nanos(*at)),
            Variant::TimestampNtzNanos(at) => {
                scalar(Physical::Int64, timestamp(Unit::Nanos, false), &nanos(at.and_utc()))
            }
            Variant::Uuid(uuid) => scalar(Physical::FixedBytes(16), Type::Uuid, uuid.as_bytes()),
            Variant::Binary(bytes) => scalar(Physical::Bytes, Type::BINARY, bytes),
            Variant::String(text) => scalar(Physical::Bytes, Type::TEXT, text.as_bytes()),
            Variant::ShortString(text) => scalar(Physical::Bytes, Type::TEXT, text.as_str().as_bytes()),
            Variant::List(list) => {
                out.push(b'[');
                list.iter().for_each(|element| self.write(&element, out));
                close(b']', out);
            }
            Variant::Object(object) => {
                out.push(b'{');
                object.iter().for_each(|field| self.write_field(field, out));
                close(b'}', out);
            }
        }
    }

    fn write_field(&mut self, (name, value): (&str, Variant), out: &mut Vec<u8>) {
        out.extend(json_key(name));
        self.write(&value, out);
    }
}

fn micros_of_day(time: NaiveTime) -> i64 {
    i64::from(time.num_seconds_from_midnight()) * 1_000_000 + i64::from(time.nanosecond() / 1000)
}

impl Assembler<'_> {
    fn take_bytes(&mut self, part: &Part) -> Option<Vec<u8>> {
        let cell = self.reaches(&part.slots, part.defined_at).then(|| self.take_cell(part.slots.start))??;
        Some(self.tracks[part.slots.start].cells.text(cell).to_vec())
    }

    pub fn variant(&mut self, plan: &VariantPlan, out: &mut Vec<u8>) {
        let (start, metadata) = (out.len(), self.take_bytes(&plan.metadata).unwrap_or_default());
        let (speller, is_tagged) = (Speller::new(plan.spelling.clone()), plan.spelling.tags_variants);
        let mut row = Row { metadata: None, speller, is_tagged, fault: None };
        row.metadata = VariantMetadata::try_new(&metadata).map_err(|error| row.fail(error)).ok();
        if !self.shredded(&plan.root, &mut row, out) || row.fault.is_some() {
            out.truncate(start);
            row.write_null(out);
        }
        self.faults.extend(row.fault);
    }

    /// False, with nothing written, if the value is missing.
    fn shredded(&mut self, plan: &Shredded, row: &mut Row, out: &mut Vec<u8>) -> bool {
        let encoded = plan.encoded.as_ref().and_then(|part| self.take_bytes(part));
        let encoded = encoded.as_deref().map(|encoded| row.parse(encoded));
        let Some(typed) = plan.typed.as_ref().filter(|typed| self.reaches(&typed.slots, typed.defined_at)) else {
            return encoded.map(|variant| row.write(&variant, out)).is_some();
        };
        let rest = match (&typed.kind, &encoded) {
            (TypedKind::Object(_), Some(Variant::Object(rest))) => Some(rest),
            (_, Some(_)) => {
                row.fail("it has both a value and a typed_value, and they are not two parts of an object");
                None
            }
            (_, None) => None,
        };
        match &typed.kind {
            TypedKind::Scalar(part, ty) => {
                let start = out.len();
                self.present_value(part, out);
                row.tag(ty, start, out);
            }
            TypedKind::Array(repeated, element) => self.sequence(&typed.slots, *repeated, *b"[]", out, |this, out| {
                if !this.shredded(element, row, out) {
                    out.extend_from_slice(b"null,");
                }
            }),
            TypedKind::Object(fields) => {
                out.push(b'{');
                let mut rest = rest.into_iter().flat_map(|rest| rest.iter()).peekable();
                for (name, field) in fields {
                    while let Some(unshredded) = rest.next_if(|(other, _)| *other <= name.as_str()) {
                        if unshredded.0 == name {
                            row.fail(format_args!("its field {name:?} is both shredded and not"));
                        }
                        row.write_field(unshredded, out);
                    }
                    let start = out.len();
                    out.extend(json_key(name));
                    if !self.shredded(field, row, out) {
                        out.truncate(start);
                    }
                }
                rest.for_each(|unshredded| row.write_field(unshredded, out));
                close(b'}', out);
            }
        }
        true
    }
}
