//! One data file of a table.

use std::ffi::OsStr;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::delta::DeltaFile;
use crate::cache::Fingerprint;
use crate::decode::{Decoder, ParquetFile};
use crate::report::{Error, Kind, Result};
use crate::schema::FileSchema;
use crate::store::Object;

/// A partition key with its value in one directory or file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub name: String,
    pub value: Option<String>,
}

pub struct DataFile {
    pub object: Object,
    /// Those below SOURCE, outermost first.
    pub keys: Arc<[Key]>,
    /// Differs whenever the file's rows may.
    pub identity: Fingerprint,
    pub(super) delta: Option<DeltaFile>,
    outline: OnceLock<Result<Outline>>,
}

/// What a table keeps of a footer.
#[derive(Clone)]
pub struct Outline {
    pub schema: Arc<FileSchema>,
    /// Deleted ones included.
    pub rows: u64,
}

impl DataFile {
    pub(super) fn new(object: Object, keys: Arc<[Key]>, delta: Option<DeltaFile>) -> Self {
        let identity = Fingerprint::of((object.version, &keys, delta.as_ref().map(|delta| delta.identity)));
        Self { object, keys, identity, delta, outline: OnceLock::new() }
    }

    /// A file that is known to be unreadable before any look at it.
    pub(super) fn broken(self, error: Error) -> Self {
        Self { identity: Fingerprint::of((self.identity, &error)), outline: OnceLock::from(Err(error)), ..self }
    }

    pub fn name(&self) -> &OsStr {
        self.object.path.file_name().unwrap_or_default()
    }

    /// A zero-byte file holds no rows, and is no member of any table.
    pub fn is_blank(&self) -> bool {
        self.object.size == 0 && self.outline.get().is_none()
    }

    pub fn open(&self, decoder: &Decoder) -> Result<(Arc<ParquetFile>, Outline)> {
        if let Some(Err(error)) = self.outline.get() {
            return Err(error.clone());
        }
        let file = decoder.open(&self.object).inspect_err(|error| {
            if error.kind() == Kind::Corrupt {
                _ = self.outline.set(Err(error.clone()));
            }
        })?;
        let outline = self.outline.get_or_init(|| {
            let schema =
                self.delta.as_ref().map_or_else(|| file.schema.clone(), |delta| delta.schema.arrange(&file.schema));
            Ok(Outline { schema, rows: file.rows() })
        });
        Ok((file, outline.clone()?))
    }

    pub fn outline(&self, decoder: &Decoder) -> Result<Outline> {
        self.outline.get().cloned().unwrap_or_else(|| self.open(decoder).map(|(_, outline)| outline))
    }

    pub(super) fn is_outlined(&self) -> bool {
        self.outline.get().is_some()
    }

    /// Differs whenever the deleted rows may.
    pub fn deletions(&self) -> Option<Fingerprint> {
        self.delta.as_ref().map(|delta| delta.identity)
    }

    /// The numbers of the rows that a Delta log has deleted, in order.
    pub fn deleted_rows(&self) -> Result<&[u64]> {
        self.delta.as_ref().map_or(Ok(&[]), DeltaFile::deleted_rows)
    }

    /// The stretches of `rows` that are not deleted.
    pub fn live_rows(&self, rows: Range<u64>) -> Result<impl Iterator<Item = Range<u64>>> {
        let deleted = self.deleted_rows()?;
        let deleted =
            &deleted[deleted.partition_point(|row| *row < rows.start)..deleted.partition_point(|row| *row < rows.end)];
        let starts = [rows.start].into_iter().chain(deleted.iter().map(|row| row + 1));
        Ok(starts
            .zip(deleted.iter().copied().chain([rows.end]))
            .map(|(start, end)| start..end)
            .filter(|live| !live.is_empty()))
    }
}
