//! Columns and their types: union, selection, JSON and SQL.

mod conform;
mod declared;
mod documents;
mod names;
pub mod numeral;
pub mod parse;
mod shaping;
mod sql;
mod stored;
mod types;
mod union;

pub use declared::read_schema_file;
pub use documents::{ColumnDescription, schema_json, schema_sql};
pub use names::{UniqueNames, find_name, no_such_column};
pub use shaping::{Column, Origin, Shaping, ShapingOptions, split_names};
pub use sql::parse_type;
pub use stored::{
    FileSchema, Leaf, MAX_COLUMNS, MAX_DEPTH, Node, Physical, Repeated, Shape, StoredColumn, arrow_schema,
};
pub use types::{Field, Type, Unit};
pub use union::{narrowest_type, widen};
