//! A listing to an immutable snapshot: layouts, partitions, order.

mod catalog;
mod delta;
mod delta_schema;
mod describe;
mod directory;
mod file;
mod folder;
mod formats;
mod glob;
mod managed;
mod members;
mod names;
mod resolve;
mod snapshot;
mod statistics;
mod summary;
mod summary_file;

use std::path::PathBuf;
use std::time::Duration;

pub use catalog::Catalog;
use clap::ValueEnum;
pub use describe::Description;
pub use directory::{Directory, Member};
pub use file::{DataFile, Key, Outline};
pub use folder::{Folder, Freshness, Walk};
pub use formats::{TableFormat, table_format_above};
pub use names::{is_hidden, natural_order, parquet_stem, partition_key};
pub use resolve::Resolved;
pub use snapshot::Snapshot;
pub use summary_file::rows_by_file;

use crate::schema::ShapingOptions;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Layout {
    /// One file, whatever lies around it
    Single,
    /// Every data file, with no partition keys and no regard for a table's log
    Flat,
    /// Every data file, with keys from key=value directories and no regard for a table's log
    Hive,
    /// The files that _metadata names, with no listing
    Metadata,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, ValueEnum)]
pub enum OnError {
    /// The read fails
    #[default]
    Fail,
    /// Such a value becomes null and such a file is left out, each with a record of why
    Skip,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reading")]
pub struct DatasetOptions {
    /// How the files make up a table [default: inferred]
    #[arg(long)]
    pub layout: Option<Layout>,
    /// What a value that cannot be converted, or a file with a broken footer, leads to
    #[arg(long, default_value = "fail")]
    pub on_error: OnError,
    /// Show the stored value of these columns, such as a timestamp's integer
    #[arg(long, value_name = "COLUMN")]
    pub raw: Vec<String>,
    /// Read binary with no annotation as strings, as old writers meant it
    #[arg(long)]
    pub binary_as_text: bool,
    /// The keys of encrypted Parquet
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
    /// How long after its last change a new file with no footer counts as still being written [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = crate::units::parse_duration)]
    pub grace: Option<Duration>,
    /// Lets tests cross many segments with few rows
    #[arg(long, hide = true)]
    pub segment_rows: Option<u32>,
    #[command(flatten)]
    pub shaping: ShapingOptions,
}
