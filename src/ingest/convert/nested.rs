//! Lists, maps and structs from JSON. Each level is taken apart into columns of its children.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;

use super::{Misfit, Reading};
use crate::ingest::encode::stored_type;
use crate::ingest::read::json::{self, Item};
use crate::ingest::read::{Form, Value};
use crate::schema::parse::excerpt;
use crate::schema::{Field, Type};

pub fn array(values: &[Value], ty: &Type, reading: Reading) -> Result<ArrayRef, Misfit> {
    let level = Level { values, ty, reading };
    match (ty, stored_type(ty)) {
        (Type::List(element), DataType::List(field)) => {
            let (items, offsets, nulls) = level.split(json::elements)?;
            Ok(Arc::new(ListArray::new(field, offsets.clone(), level.children(&items, &offsets, element)?, nulls)))
        }
        (Type::Map(key, value), DataType::Map(field, _)) => {
            let (members, offsets, nulls) = level.split(json::members)?;
            let (keys, items): (Vec<_>, Vec<_>) =
                members.into_iter().map(|(key, item)| (Item::string(key), item)).unzip();
            let keys = level.children(&keys, &offsets, key)?;
            if let Some(null) = keys.nulls().and_then(|nulls| nulls.iter().position(|valid| !valid)) {
                return Err(Misfit { row: parent(&offsets, null), cause: format!("\"\" is no key of {ty}") });
            }
            let DataType::Struct(pair) = field.data_type() else { unreachable!("a map's entries are structs") };
            let entries = StructArray::new(pair.clone(), vec![keys, level.children(&items, &offsets, value)?], None);
            Ok(Arc::new(MapArray::new(field, offsets, entries, nulls, false)))
        }
        (Type::Struct(fields), DataType::Struct(stored)) => {
            let (children, nulls) = level.fields(fields)?;
            Ok(Arc::new(StructArray::new(stored, children, nulls)))
        }
        _ => unreachable!("{ty} is not nested"),
    }
}

struct Level<'a> {
    values: &'a [Value<'a>],
    ty: &'a Type,
    reading: Reading,
}

type Split<T> = (Vec<T>, OffsetBuffer<i32>, Option<NullBuffer>);

impl<'a> Level<'a> {
    /// The parts of all values, and where those of each one start.
    fn split<T>(&self, parts_of: impl Fn(&'a [u8]) -> serde_json::Result<Vec<T>>) -> Result<Split<T>, Misfit> {
        let inferred = self.reading == Reading::Inferred;
        let (mut parts, mut lengths, mut valid) = (Vec::new(), Vec::new(), Vec::new());
        for (row, value) in self.values.iter().enumerate() {
            let value = value.typed().filter(|value| inferred || !matches!(value.text, b"" | b"null"));
            let before = parts.len();
            if let Some(value) = value {
                let found = parts_of(value.text).ok().filter(|_| value.form == Form::JsonNested || !inferred);
                parts.extend(found.ok_or_else(|| Misfit::new(row, value, self.ty))?);
            }
            lengths.push(parts.len() - before);
            valid.push(value.is_some());
        }
        Ok((parts, OffsetBuffer::from_lengths(lengths), Some(NullBuffer::from(valid))))
    }

    fn children(&self, items: &[Item], offsets: &OffsetBuffer<i32>, ty: &Type) -> Result<ArrayRef, Misfit> {
        super::array(&json::values(items), ty, self.reading)
            .map_err(|misfit| Misfit { row: parent(offsets, misfit.row), ..misfit })
    }

    fn fields(&self, fields: &[Field]) -> Result<(Vec<ArrayRef>, Option<NullBuffer>), Misfit> {
        let (members, offsets, nulls) = self.split(json::members)?;
        let positions: HashMap<&str, usize> = fields.iter().map(|field| field.name.as_str()).zip(0..).collect();
        let mut by_field = vec![Vec::new(); fields.len()];
        for (row, bounds) in offsets.windows(2).enumerate() {
            for (key, item) in &members[bounds[0] as usize..bounds[1] as usize] {
                let refuse = |reason| Misfit { row, cause: format!("the key {} {reason}", excerpt(key.as_bytes())) };
                let field = positions.get(&**key).ok_or_else(|| refuse(format!("is not in {}", self.ty)))?;
                if by_field[*field].last().is_some_and(|(last, _)| *last == row) {
                    return Err(refuse("occurs twice".to_owned()));
                }
                by_field[*field].push((row, item.value()));
            }
        }
        let child = |(field, found): (&Field, Vec<(usize, Value)>)| {
            let mut values = vec![Value::default(); self.values.len()];
            found.into_iter().for_each(|(row, value)| values[row] = value);
            super::array(&values, &field.ty, self.reading)
                .map_err(|misfit| Misfit { cause: format!("in {:?}, {}", field.name, misfit.cause), ..misfit })
        };
        Ok((fields.iter().zip(by_field).map(child).collect::<Result<_, _>>()?, nulls))
    }
}

fn parent(offsets: &OffsetBuffer<i32>, child: usize) -> usize {
    offsets.partition_point(|start| *start as usize <= child) - 1
}
