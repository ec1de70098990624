//! The text of `schema.json` and `schema.sql`.

use serde_json::json;

use super::types::quote_identifier;
use super::{Type, UniqueNames, Unit};

/// PostgreSQL cuts longer names short.
const MAX_SQL_NAME_BYTES: usize = 63;
/// DuckDB's limit.
const MAX_SQL_PRECISION: u32 = 38;

pub struct ColumnDescription {
    pub name: String,
    pub ty: Type,
    /// The distinct stored types, over the table's files. Empty for a partition key.
    pub parquet: Vec<String>,
    pub arrow: Vec<String>,
    pub partition_key: bool,
    /// Whether a database would not read the column's text as `ty`: far dates, or a custom format.
    pub loads_only_as_text: bool,
}

pub fn schema_json(columns: &[ColumnDescription]) -> String {
    let one_of = |types: &[String]| (!types.is_empty()).then(|| types.join(" | "));
    let describe = |column: &ColumnDescription| {
        json!({
            "name": column.name,
            "parquet": one_of(&column.parquet),
            "arrow": one_of(&column.arrow),
            "sql": column.ty.to_string(),
            "partition_key": column.partition_key,
        })
    };
    format!("{:#}\n", json!({ "columns": Vec::from_iter(columns.iter().map(describe)) }))
}

/// A table that `all.csv` loads into with no value changed, in PostgreSQL and DuckDB alike.
pub fn schema_sql(table: &str, columns: &[ColumnDescription]) -> String {
    let unique = UniqueNames { max_bytes: MAX_SQL_NAME_BYTES, ignore_case: true };
    let names = unique.assign(&Vec::from_iter(columns.iter().map(|column| column.name.replace('\0', "_"))));
    let definitions: Vec<_> = names
        .iter()
        .zip(columns)
        .map(|(name, column)| format!("  {} {}", quote_identifier(name), portable_type(column)))
        .collect();
    format!("CREATE TABLE {} (\n{}\n);\n", quote_identifier(&unique.assign(&[table])[0]), definitions.join(",\n"))
}

fn portable_type(column: &ColumnDescription) -> String {
    let name = match column.ty {
        _ if column.loads_only_as_text => "TEXT",
        Type::Boolean => "BOOLEAN",
        Type::Integer { .. } => {
            let signed = [16, 32, 64].map(Type::signed).into_iter().find(|signed| signed.spells_like(&column.ty));
            return signed.map_or("NUMERIC(20,0)".to_owned(), |signed| signed.to_string());
        }
        Type::Float { bits: 64 } => "DOUBLE PRECISION",
        Type::Float { .. } => "REAL",
        Type::Decimal { precision: precision @ ..=MAX_SQL_PRECISION, scale } => {
            return format!("NUMERIC({precision},{scale})");
        }
        Type::Date => "DATE",
        Type::Time(Unit::Millis | Unit::Micros) => "TIME",
        Type::Timestamp { unit: Unit::Millis, instant: false } => "TIMESTAMP(3)",
        Type::Timestamp { unit: Unit::Micros, instant: false } => "TIMESTAMP",
        Type::Timestamp { unit: Unit::Millis | Unit::Micros, instant: true } => "TIMESTAMP WITH TIME ZONE",
        Type::Uuid => "UUID",
        Type::List(_) | Type::Map(..) | Type::Struct(_) | Type::Variant => "JSON",
        _ => "TEXT",
    };
    name.to_owned()
}
