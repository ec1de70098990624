//! Text in, Parquet out.
//!
//! `read` turns inputs into cells, `judge` and `plan` decide what they mean, `convert` and `encode` make
//! files in a hidden directory, and `commit` publishes those. Until then the destination is untouched.

mod commit;
mod convert;
mod destination;
mod encode;
mod existing;
mod judge;
mod limits;
mod options;
mod plan;
mod read;
mod run;
mod spool;
mod tally;

use std::path::PathBuf;

pub use commit::{MANIFEST_PREFIX, is_manifest};
pub use options::{FileOptions, InputOptions, LayoutOptions, WriteOptions};
pub use read::{Input, Origin, format_of_name};
pub use run::write;

use crate::cache::Budget;
use crate::schema::Field;
use crate::store::Location;
use crate::work::Cancel;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub inputs: &'a [Input],
    pub destination: &'a Location,
    /// Makes the destination exactly one new file, whatever its name.
    pub member: Option<&'a Member>,
    pub options: &'a WriteOptions,
    pub budget: Budget,
    pub cancel: &'a Cancel,
    pub progress: &'a (dyn Fn(Progress) + Sync),
}

/// What a new file must have in common with the table around it.
#[derive(Clone, Debug, Default)]
pub struct Member {
    /// The partition keys in its path. A column of such a name must agree in every row, and is not stored.
    pub keys: Vec<(String, Option<String>)>,
    /// The table's stored columns, whose names, order and types the rows take.
    pub fields: Option<Vec<Field>>,
    /// Other files nearby. The rows take the schema of the first that has just their columns.
    pub neighbours: Vec<Vec<Field>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Copying a pipe to disk, in bytes.
    Receiving,
    /// Reading all of the input to find its types, in bytes.
    Judging,
    /// In bytes of input.
    Converting,
    /// In files.
    Publishing,
}

#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub stage: Stage,
    pub done: u64,
    pub total: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Published {
    pub files: Vec<PublishedFile>,
    /// What the user should know about how the input was understood.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct PublishedFile {
    /// In the destination's store.
    pub path: PathBuf,
    pub rows: u64,
    pub bytes: u64,
}

impl Published {
    pub fn rows(&self) -> u64 {
        self.files.iter().map(|file| file.rows).sum()
    }
}
