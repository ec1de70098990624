//! `_metadata` and `_common_metadata`, rebuilt from the data files so that they cannot drift.

use parquet::basic::LogicalType;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData};
use parquet::schema::types::{SchemaDescPtr, TypePtr};

use super::{Staging, WRITE_ID_KEY};
use crate::decode::read_metadata;
use crate::ingest::existing::data_files;
use crate::report::{Error, Kind, Result};
use crate::store::{IfExists, Location, Object};
use crate::work;

const ALL_FOOTERS: &str = "_metadata";
const SCHEMA_ONLY: &str = "_common_metadata";
/// Each further attempt means that another write finished meanwhile.
const MAX_ATTEMPTS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Summaries {
    None,
    /// Those that exist are kept true.
    Kept,
    Written,
}

impl Summaries {
    pub fn at(directory: &Location, wanted: bool) -> Result<Self> {
        Ok(match wanted {
            true => Self::Written,
            false if Self::Kept.covering(directory)?.is_empty() => Self::None,
            false => Self::Kept,
        })
    }

    /// The summaries in `directory` and in the tables that it is a partition of.
    fn covering(self, directory: &Location) -> Result<Vec<(Location, Vec<&'static str>)>> {
        let mut found = Vec::new();
        for path in directory.path.ancestors().filter(|_| self != Self::None) {
            let mut names = Vec::new();
            for name in [SCHEMA_ONLY, ALL_FOOTERS] {
                if self == Self::Written && path == directory.path || directory.store.stat(&path.join(name))?.is_some()
                {
                    names.push(name);
                }
            }
            if !names.is_empty() {
                found.push((Location { path: path.to_owned(), ..directory.clone() }, names));
            }
            if !path.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'=')) {
                break;
            }
        }
        Ok(found)
    }

    /// How the files that a summary lists store their columns. It has one schema, so new files must do the same.
    pub fn stored_columns(self, directory: &Location) -> Result<Vec<TypePtr>> {
        let Some((root, _)) = self.covering(directory)?.pop() else { return Ok(Vec::new()) };
        let Some(file) = data_files(&root)?.into_iter().find(|file| file.size > 0) else {
            return Ok(Vec::new());
        };
        Ok(read_metadata(&*root.store, &file, None)?.file_metadata().schema().get_fields().to_vec())
    }

    pub fn refresh(self, directory: &Location, staging: &Staging) -> Result<()> {
        self.covering(directory)?.iter().try_for_each(|(root, names)| rebuild(root, names, staging))
    }
}

/// Replacing a file is not conditional, so this repeats until no rival has changed the data meanwhile.
fn rebuild(root: &Location, names: &[&str], staging: &Staging) -> Result<()> {
    let versions = |files: &[Object]| Vec::from_iter(files.iter().map(|file| file.version));
    let mut files = data_files(root)?;
    for _ in 0..MAX_ATTEMPTS {
        match write(root, &files, names, staging) {
            Err(error) if matches!(error.kind(), Kind::Stale | Kind::NotFound) => {}
            written => written?,
        }
        let summarised = std::mem::replace(&mut files, data_files(root)?);
        if versions(&summarised) == versions(&files) {
            return Ok(());
        }
    }
    Err(Error::new(Kind::Unavailable, "the table changes too fast to be summarised").in_file(root.describe()))
}

fn write(root: &Location, files: &[Object], names: &[&str], staging: &Staging) -> Result<()> {
    let store = &*root.store;
    let files: Vec<&Object> = files.iter().filter(|file| file.size > 0).collect();
    let footers = work::try_map(&files, store.concurrency(), |file| read_metadata(store, file, None))?;
    let Some(first) = footers.first().map(ParquetMetaData::file_metadata) else {
        return names.iter().try_for_each(|name| store.remove(&root.path.join(name)));
    };
    let schema = first.schema_descr_ptr();
    let mut groups = Vec::new();
    for (file, footer) in files.iter().zip(&footers) {
        if names.contains(&ALL_FOOTERS) && !is_stored_alike(&schema, &footer.file_metadata().schema_descr_ptr()) {
            let error = Error::invalid(format_args!(
                "stores its columns unlike other files, so one {ALL_FOOTERS} cannot list them all; write without one"
            ));
            return Err(error.in_file(store.describe(&file.path)));
        }
        let path = file.path.strip_prefix(&root.path).unwrap_or(&file.path).to_string_lossy();
        for group in footer.row_groups() {
            groups.push(located(group, &path)?);
        }
    }
    for name in names {
        let groups = if *name == ALL_FOOTERS { std::mem::take(&mut groups) } else { Vec::new() };
        let (staged, _) = staging.create_with(&serialise(first, groups)?)?;
        store.publish(&staged, &root.path.join(name), IfExists::Replace)?;
    }
    Ok(())
}

fn is_stored_alike(ours: &SchemaDescPtr, theirs: &SchemaDescPtr) -> bool {
    let leaves = |schema: &SchemaDescPtr| {
        let leaves = schema.columns().iter();
        Vec::from_iter(leaves.map(|leaf| {
            let levels = (leaf.max_def_level(), leaf.max_rep_level());
            let (column, ty) = (leaf.path().parts().first().cloned(), leaf.get_basic_info());
            let time = ty.logical_type_ref().filter(|ty| matches!(ty, LogicalType::Timestamp(_))).cloned();
            (column, leaf.physical_type(), leaf.type_length().max(0), leaf.type_scale().max(0), time, levels)
        }))
    };
    leaves(ours) == leaves(theirs)
}

fn located(group: &RowGroupMetaData, path: &str) -> Result<RowGroupMetaData> {
    let columns =
        group.columns().iter().map(|column| column.clone().into_builder().set_file_path(path.to_owned()).build());
    Ok(group.clone().into_builder().set_column_metadata(columns.collect::<Result<_, _>>()?).build()?)
}

fn serialise(model: &FileMetaData, groups: Vec<RowGroupMetaData>) -> Result<Vec<u8>> {
    let notes =
        model.key_value_metadata().map(|notes| notes.iter().filter(|note| note.key != WRITE_ID_KEY).cloned().collect());
    let (rows, writer) = (groups.iter().map(RowGroupMetaData::num_rows).sum(), model.created_by().map(str::to_owned));
    let file = FileMetaData::new(model.version(), rows, writer, notes, model.schema_descr_ptr(), None);
    // The metadata writer leaves out the leading magic.
    let mut bytes = b"PAR1".to_vec();
    ParquetMetaDataWriter::new(&mut bytes, &ParquetMetaData::new(file, groups)).finish()?;
    Ok(bytes)
}
