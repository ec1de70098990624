//! Finds each of a table's columns in one of its files.

use std::collections::HashMap;

use super::snapshot::with_repeats;
use super::{Catalog, DataFile, Key};
use crate::report::Result;
use crate::schema::{Column, FileSchema, Node, Origin, StoredColumn, find_name};

pub enum Resolved<'a> {
    Stored(&'a StoredColumn, Node),
    Key(&'a Key),
    SourcePath(String),
    RowNumber,
    /// The file lacks the column.
    Missing,
}

impl Catalog {
    /// A stored column comes as `--raw` leaves it, and not yet as `--schema` does.
    pub fn resolve<'a>(
        &self,
        columns: &[Column],
        file: &'a DataFile,
        schema: &'a FileSchema,
    ) -> Result<Vec<Resolved<'a>>> {
        let stored = schema.columns.iter().map(|column| column.name.as_str());
        let keys = file.keys.iter().map(|key| key.name.as_str());
        let mut positions = HashMap::new();
        for (position, name) in with_repeats(stored.clone()).chain(with_repeats(keys.clone())).enumerate() {
            // A stored column wins over a key of the same name.
            positions.entry(name).or_insert(position);
        }
        let raw = self
            .raw
            .iter()
            .map(|name| find_name(stored.clone(), self.shaping.stored_name(name)))
            .collect::<Result<Vec<_>>>()?;
        let resolve = |column: &Column| {
            let position = match &column.origin {
                Origin::SourcePath => {
                    return Ok(Resolved::SourcePath(self.relative(&file.object.path).to_string_lossy().into_owned()));
                }
                Origin::RowNumber => return Ok(Resolved::RowNumber),
                Origin::Typed { name, repeat: 0 } if !positions.contains_key(&(name.as_str(), 0)) => {
                    // Another declared column may be the one that this spelling means.
                    let is_taken = |found: &str| {
                        columns.iter().any(|other| matches!(&other.origin, Origin::Typed { name, .. } if name == found))
                    };
                    let all = stored.clone().chain(keys.clone());
                    find_name(all.clone(), name)?.filter(|position| !all.clone().nth(*position).is_some_and(is_taken))
                }
                Origin::Exact { name, repeat } | Origin::Typed { name, repeat } => {
                    positions.get(&(name.as_str(), *repeat)).copied()
                }
            };
            Ok(match position.map(|position| (position, schema.columns.get(position))) {
                None => Resolved::Missing,
                Some((position, None)) => Resolved::Key(&file.keys[position - schema.columns.len()]),
                Some((position, Some(stored))) => {
                    let mut node = stored.node.clone();
                    if raw.contains(&Some(position)) {
                        node.make_raw();
                    }
                    Resolved::Stored(stored, node)
                }
            })
        };
        columns.iter().map(resolve).collect()
    }
}
