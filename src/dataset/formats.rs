//! Recognises table formats, in which the files on disk are not the table.

use std::path::{Path, PathBuf};

use super::names::{is_hidden, partition_key};
use crate::report::{Error, Kind, Result};
use crate::store::{Entry, Store};
use crate::work::{self, Cancel};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableFormat {
    Delta,
    Hudi,
    Iceberg,
}

impl TableFormat {
    /// Delta comes first, since a Delta table may carry the others' metadata too.
    const ALL: [Self; 3] = [Self::Delta, Self::Hudi, Self::Iceberg];

    pub fn marker(self) -> &'static str {
        match self {
            Self::Delta => "_delta_log",
            Self::Hudi => ".hoodie",
            Self::Iceberg => "metadata",
        }
    }

    /// The format of `directory`, given which subdirectories it has.
    pub(super) fn of(
        store: &dyn Store,
        directory: &Path,
        has: impl Fn(&str) -> bool,
        cancel: &Cancel,
    ) -> Result<Option<Self>> {
        let Some(format) = Self::ALL.into_iter().find(|format| has(format.marker())) else { return Ok(None) };
        if format == Self::Iceberg {
            let files = store.list(&directory.join(format.marker()), cancel)?.files;
            let is_iceberg = files
                .iter()
                .filter_map(|file| file.path.file_name()?.to_str())
                .any(|name| name.contains(".metadata.json"));
            return Ok(is_iceberg.then_some(format));
        }
        Ok(Some(format))
    }

    pub(super) fn refusal(self, table: String) -> Error {
        Error::unsupported(format_args!(
            "it is an Apache {self:?} table, which is not supported: its files hold deleted and replaced rows too; \
             --layout hive or --layout flat reads them all the same"
        ))
        .in_file(table)
    }
}

/// The table that `directory` is the root of, or lies inside.
pub fn table_format_above(store: &dyn Store, directory: &Path) -> Result<Option<(TableFormat, PathBuf)>> {
    let mut candidates = Vec::new();
    for ancestor in directory.ancestors() {
        candidates.push(ancestor);
        let name = ancestor.file_name().unwrap_or_default();
        // Each look costs a remote store requests, so go up only through names that tables give to directories.
        let is_in_tables = partition_key(name).is_some()
            || name == "data"
            || name.len() <= 2
            || name.to_str().is_some_and(|name| name.parse::<u32>().is_ok());
        if is_hidden(name, true) || !store.is_local() && !is_in_tables {
            break;
        }
    }
    let markers: Vec<PathBuf> =
        candidates.iter().flat_map(|ancestor| TableFormat::ALL.map(|format| ancestor.join(format.marker()))).collect();
    // The user may have no right to look above SOURCE.
    let unless_unreachable =
        |error: Error| if error.kind() == Kind::Unavailable && !store.is_local() { Err(error) } else { Ok(()) };
    let width = if store.is_local() { 1 } else { store.concurrency() };
    let found = work::try_map(&markers, width, |marker| match store.stat(marker) {
        Ok(entry) => Ok(matches!(entry, Some(Entry::Directory)).then(|| marker.clone())),
        Err(error) => unless_unreachable(error).map(|()| None),
    })?;
    for ancestor in candidates {
        match TableFormat::of(
            store,
            ancestor,
            |marker| found.contains(&Some(ancestor.join(marker))),
            &Cancel::default(),
        ) {
            Ok(Some(format)) => return Ok(Some((format, ancestor.to_owned()))),
            Ok(None) => {}
            Err(error) => unless_unreachable(error)?,
        }
    }
    Ok(None)
}
