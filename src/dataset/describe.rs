//! What footers tell about a table: its size, and each column's types and statistics.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::resolve::Resolved;
use super::statistics::{Bound, Range, Statistics};
use super::{DataFile, Folder, Snapshot};
use crate::report::Result;
use crate::schema::{
    ColumnDescription, FileSchema, Origin, Shape, Type, arrow_schema, narrowest_type, schema_json, schema_sql, widen,
};
use crate::text::Spelling;
use crate::work::{self, Cancel};

/// How many files' findings are in memory at once.
const FILES_AT_ONCE: usize = 256;

pub struct Description {
    pub name: String,
    pub rows: u64,
    pub files: usize,
    pub bytes: u64,
    pub columns: Vec<ColumnDescription>,
    /// Each column's distinct stored types, with the first file that has each.
    pub stored_types: Vec<Vec<(Type, Arc<DataFile>)>>,
    pub(super) statistics: Vec<Statistics>,
}

/// One column in one file.
struct Finding {
    /// With the Parquet and the Arrow spelling.
    stored: Option<(Type, Option<String>, Option<String>)>,
    key: Option<Option<String>>,
    statistics: Statistics,
}

impl Description {
    pub fn new(
        folder: &Folder,
        name: String,
        snapshot: &Snapshot,
        spelling: &Spelling,
        cancel: &Cancel,
    ) -> Result<Self> {
        let blank = |column: &crate::schema::Column| ColumnDescription {
            name: column.name.clone(),
            ty: Type::Null,
            parquet: Vec::new(),
            arrow: Vec::new(),
            partition_key: false,
            loads_only_as_text: false,
        };
        let count = snapshot.columns.len();
        let mut table = Self {
            name,
            rows: 0,
            files: 0,
            bytes: 0,
            columns: snapshot.columns.iter().map(blank).collect(),
            stored_types: vec![Vec::new(); count],
            statistics: vec![Statistics::constant(None, 0); count],
        };
        let mut key_values = vec![BTreeSet::new(); count];
        for files in snapshot.files.chunks(FILES_AT_ONCE) {
            let examined = work::try_map(files, folder.catalog.store().concurrency(), |file| {
                cancel.check()?;
                examine(folder, snapshot, file).map(Some).or_else(|error| folder.catalog.tolerate(error).map(|()| None))
            })?;
            for (file, (rows, findings)) in
                files.iter().zip(examined).filter_map(|(file, examined)| Some((file, examined?)))
            {
                (table.rows, table.files, table.bytes) =
                    (table.rows + rows, table.files + 1, table.bytes + file.object.size);
                for (position, finding) in findings.into_iter().enumerate() {
                    table.columns[position].partition_key |= finding.key.is_some();
                    key_values[position].extend(finding.key.clone().flatten());
                    table.add(position, finding, file);
                }
            }
        }
        let known_types = known_types(folder);
        for (position, (column, values)) in snapshot.columns.iter().zip(key_values).enumerate() {
            let (described, statistics) = (&mut table.columns[position], &table.statistics[position]);
            let known = match &column.origin {
                Origin::Exact { name, .. } | Origin::Typed { name, .. } => known_types.get(name),
                Origin::RowNumber => Some(&Type::signed(64)),
                Origin::SourcePath => None,
            };
            if described.partition_key {
                described.ty = widen(
                    &described.ty,
                    &known.cloned().unwrap_or_else(|| narrowest_type(values.iter().map(String::as_str))),
                );
            } else if let (Type::Null, Some(known)) = (&described.ty, known) {
                described.ty = known.clone();
            }
            described.ty = column.declared.clone().unwrap_or_else(|| described.ty.clone());
            // PostgreSQL has no year before 1 in this spelling, and neither database has many digits of years.
            let is_far = |bound: &Bound| bound.text.starts_with("0000") || !matches!(bound.text.find('-'), Some(4 | 5));
            let has_far_dates = matches!(&statistics.range, Range::Known(bounds) if bounds.iter().any(is_far));
            let has_own_format = match described.ty {
                Type::Date => spelling.date_format.is_some(),
                _ => spelling.timestamp_format.is_some() || spelling.for_excel,
            };
            described.loads_only_as_text =
                matches!(described.ty, Type::Date | Type::Timestamp { .. }) && (has_far_dates || has_own_format);
        }
        Ok(table)
    }

    fn add(&mut self, position: usize, finding: Finding, file: &Arc<DataFile>) {
        self.statistics[position].add(finding.statistics);
        let Some((ty, parquet, arrow)) = finding.stored else { return };
        let column = &mut self.columns[position];
        for (known, spelling) in [(&mut column.parquet, parquet), (&mut column.arrow, arrow)] {
            let new = spelling.filter(|spelling| !known.contains(spelling));
            known.extend(new);
        }
        if self.stored_types[position].iter().all(|(known, _)| *known != ty) {
            column.ty = widen(&column.ty, &ty);
            self.stored_types[position].push((ty, file.clone()));
        }
    }

    pub fn schema_json(&self) -> String {
        schema_json(&self.columns)
    }

    pub fn schema_sql(&self) -> String {
        schema_sql(&self.name, &self.columns)
    }
}

/// The file's live rows, and what it tells of each column.
fn examine(folder: &Folder, snapshot: &Snapshot, file: &DataFile) -> Result<(u64, Vec<Finding>)> {
    let (parquet, outline) = file.open(&folder.catalog.decoder)?;
    let deleted = file.deleted_rows()?.len() as u64;
    let rows = outline.rows.saturating_sub(deleted);
    let arrow = arrow_schema(parquet.metadata.file_metadata()).ok();
    let arrow: HashMap<_, _> = arrow
        .iter()
        .flat_map(|schema| schema.fields())
        .map(|field| (field.name().as_str(), field.data_type()))
        .collect();
    let finding = |resolved| {
        let constant = |text: Option<&str>| Statistics::constant(text.map(Bound::of_text), rows);
        match resolved {
            Resolved::Stored(column, node) => {
                let statistics = match &node.shape {
                    Shape::Absent(_) => constant(None),
                    // A footer's statistics count deleted rows too.
                    Shape::Leaf(leaf) if deleted == 0 => {
                        (0..parquet.metadata.num_row_groups()).fold(Statistics::constant(None, 0), |mut all, group| {
                            all.add(Statistics::of_chunk(leaf, parquet.chunk(group, leaf.index)));
                            all
                        })
                    }
                    _ => Statistics::UNKNOWN,
                };
                let stored = column.parquet.as_deref();
                let arrow = stored.and_then(|stored| arrow.get(stored.name())).map(ToString::to_string);
                Finding { stored: Some((node.ty(), stored.map(parquet_spelling), arrow)), key: None, statistics }
            }
            Resolved::Key(key) => {
                Finding { stored: None, key: Some(key.value.clone()), statistics: constant(key.value.as_deref()) }
            }
            Resolved::SourcePath(path) => Finding { stored: None, key: None, statistics: constant(Some(&path)) },
            Resolved::RowNumber => {
                Finding { stored: None, key: None, statistics: Statistics { nulls: Some(0), range: Range::Unknown } }
            }
            Resolved::Missing => Finding { stored: None, key: None, statistics: constant(None) },
        }
    };
    Ok((rows, folder.catalog.resolve(&snapshot.columns, file, &outline.schema)?.into_iter().map(finding).collect()))
}

/// As in a Parquet schema, on one line and without the column's own name.
fn parquet_spelling(stored: &parquet::schema::types::Type) -> String {
    let mut printed = Vec::new();
    parquet::schema::printer::print_schema(&mut printed, stored);
    let printed = String::from_utf8_lossy(&printed);
    let name = format!(" {}", stored.name());
    let ends_name = |at: &usize| matches!(printed.as_bytes().get(at + name.len()), Some(b' ' | b';'));
    let type_end = printed.match_indices(' ').nth(1).map_or(0, |(at, _)| at);
    let at = printed.match_indices(&name).map(|(at, _)| at).filter(|at| *at >= type_end).find(ends_name);
    let unnamed = at.map_or_else(|| printed.to_string(), |at| [&printed[..at], &printed[at + name.len()..]].concat());
    unnamed.split_whitespace().collect::<Vec<_>>().join(" ").trim_end_matches(';').to_owned()
}

/// The types that a Delta log, or the nearest `_common_metadata`, gives to columns and keys.
fn known_types(folder: &Folder) -> HashMap<String, Type> {
    if let Some(schema) = folder.delta_schema() {
        return schema.fields().into_iter().map(|field| (field.name, field.ty)).collect();
    }
    let summary = folder.ancestry().find_map(|folder| folder.known()?.hidden_file("_common_metadata").cloned());
    let schema = summary.and_then(|summary| {
        FileSchema::new(folder.catalog.decoder.metadata(&summary).ok()?.file_metadata(), false).ok()
    });
    schema.into_iter().flat_map(|schema| schema.columns).map(|column| (column.name, column.node.ty())).collect()
}
