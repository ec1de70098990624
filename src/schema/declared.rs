//! Reads the file that `--schema` names.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;

use super::{Field, MAX_COLUMNS, sql};
use crate::report::{Context, Error, Result};

const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Deserialize)]
struct SchemaJson {
    columns: Vec<ColumnJson>,
}

#[derive(Deserialize)]
struct ColumnJson {
    name: String,
    #[serde(alias = "type")]
    sql: String,
}

/// Takes our `schema.json` or a SQL `CREATE TABLE`.
pub fn read_schema_file(path: &Path) -> Result<Vec<Field>> {
    read(path).in_file(path.display())
}

fn read(path: &Path) -> Result<Vec<Field>> {
    let mut text = String::new();
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    let read = decoder.strip_bom(true).build(File::open(path)?).take(MAX_FILE_BYTES).read_to_string(&mut text)?;
    if read as u64 == MAX_FILE_BYTES {
        return Err(Error::invalid(format_args!("a schema must be smaller than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let fields = if text.trim_start().starts_with('{') {
        let schema: SchemaJson = serde_json::from_str(&text).map_err(Error::invalid)?;
        let field = |column: ColumnJson| {
            let ty = sql::parse_type(&column.sql).map_err(|error| error.in_column(&column.name))?;
            Ok(Field { name: column.name, ty })
        };
        schema.columns.into_iter().map(field).collect::<Result<_>>()?
    } else {
        sql::parse_create_table(&text)?
    };
    if !(1..=MAX_COLUMNS).contains(&fields.len()) {
        return Err(Error::invalid(format_args!("a schema must have from 1 to {MAX_COLUMNS} columns")));
    }
    Ok(fields)
}
