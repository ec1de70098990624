//! The names in each kind of directory, and what each stands for.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::MAX_NAME_BYTES;
use crate::cache::Fingerprint;
use crate::dataset::{DataFile, Directory, Member, parquet_stem, partition_key};
use crate::schema::Column;
use crate::store::Object;
use crate::text::Format;

/// Unlisted, so that a recursive walk from above sees each row once.
pub const TABLES: &str = ".tables";

/// What a file of a table shows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Content {
    /// With the table's own columns, or just these.
    Rows(Format, Option<Vec<Column>>),
    SchemaJson,
    SchemaSql,
    Summary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Live {
    Status,
    Errors,
}

#[derive(Clone)]
pub enum Child {
    /// A directory of `files/`: the source directory of that name, or the source's top.
    Files(Option<OsString>),
    /// The same in `tables/`.
    Table(Option<OsString>),
    TableOfFile(Arc<DataFile>),
    Columns,
    Link(PathBuf),
    /// Of the directory's table.
    Text(Content),
    FileAsText(Arc<DataFile>, Format),
    Passthrough(Arc<Object>),
    Live(Live),
}

impl Child {
    /// A name keeps its inode only while this stays the same.
    pub fn identity(&self) -> Fingerprint {
        let kind = std::mem::discriminant(self);
        match self {
            Self::Files(name) | Self::Table(name) => Fingerprint::of((kind, name)),
            Self::TableOfFile(file) | Self::FileAsText(file, _) => file.identity,
            Self::Columns => Fingerprint::of(kind),
            Self::Link(target) => Fingerprint::of((kind, target)),
            Self::Text(content) => Fingerprint::of((kind, content)),
            Self::Passthrough(object) => object.version,
            Self::Live(live) => Fingerprint::of((kind, live)),
        }
    }

    pub fn is_directory(&self) -> bool {
        matches!(self, Self::Files(_) | Self::Table(_) | Self::TableOfFile(_) | Self::Columns)
    }
}

#[derive(Default)]
pub struct Entries {
    pub listed: Vec<(OsString, Child)>,
    positions: HashMap<OsString, usize>,
}

impl Entries {
    pub fn get(&self, name: &OsStr) -> Option<&Child> {
        self.positions.get(name).map(|position| &self.listed[*position].1)
    }

    /// A name that is taken gains trailing underscores, which also keep clear of the names in `reserved`.
    pub(super) fn add(&mut self, name: impl Into<OsString>, child: Child, reserved: &HashSet<&OsStr>) -> OsString {
        let mut name: OsString = name.into();
        let mut fitted = fit(&name);
        while self.positions.contains_key(&fitted) {
            name.push("_");
            while reserved.contains(name.as_os_str()) {
                name.push("_");
            }
            fitted = fit(&name);
        }
        self.positions.insert(fitted.clone(), self.listed.len());
        self.listed.push((fitted.clone(), child));
        fitted
    }

    /// Without the files that were written at or after `time`.
    pub fn modified_before(&self, time: SystemTime) -> Self {
        let mut older = Self::default();
        for (name, child) in &self.listed {
            let modified = match child {
                Child::FileAsText(file, _) | Child::TableOfFile(file) => Some(file.object.modified),
                Child::Passthrough(object) => Some(object.modified),
                _ => None,
            };
            // Stores round times down to the second.
            if modified.is_none_or(|modified| modified + Duration::from_secs(1) <= time) {
                older.add(name, child.clone(), &HashSet::new());
            }
        }
        older
    }

    pub fn of_root() -> Self {
        let mut entries = Self::default();
        let fixed = [
            ("files", Child::Files(None)),
            ("tables", Child::Link(TABLES.into())),
            ("status.json", Child::Live(Live::Status)),
            ("errors.jsonl", Child::Live(Live::Errors)),
        ];
        for (name, child) in fixed {
            entries.add(name, child, &HashSet::new());
        }
        entries
    }

    pub fn of_files(directory: &Directory, format: Format) -> Self {
        let (mut entries, source_names) = (Self::default(), source_names(directory));
        for name in &directory.directories {
            entries.add(name, Child::Files(Some(name.clone())), &source_names);
        }
        for member in &directory.members {
            if let Member::Other(object) = member {
                entries.add(member.name(), Child::Passthrough(object.clone()), &source_names);
            }
        }
        let mut wanted: HashMap<OsString, usize> = HashMap::new();
        directory.data_files().for_each(|file| *wanted.entry(view_name(file.name(), format)).or_default() += 1);
        for file in directory.data_files() {
            let short = view_name(file.name(), format);
            let is_free = wanted[&short] == 1 && entries.get(&short).is_none();
            let name = if is_free { short } else { with_extension(file.name(), format) };
            entries.add(name, Child::FileAsText(file.clone(), format), &source_names);
        }
        entries
    }

    /// The table of one file has no `directory`.
    pub fn of_table(directory: Option<&Directory>) -> Self {
        let (mut entries, source_names) = (Self::default(), directory.map(source_names).unwrap_or_default());
        for format in Format::OF_TABLES {
            entries.add(
                with_extension("all".as_ref(), format),
                Child::Text(Content::Rows(format, None)),
                &source_names,
            );
        }
        entries.add("columns", Child::Columns, &source_names);
        for (name, content) in [
            ("schema.json", Content::SchemaJson),
            ("schema.sql", Content::SchemaSql),
            ("summary.txt", Content::Summary),
        ] {
            entries.add(name, Child::Text(content), &source_names);
        }
        let Some(directory) = directory else { return entries };
        let shown: Vec<_> = directory
            .directories
            .iter()
            .map(|name| entries.add(name, Child::Table(Some(name.clone())), &source_names))
            .collect();
        for file in directory.data_files() {
            entries.add(file.name(), Child::TableOfFile(file.clone()), &source_names);
        }
        for name in shown.iter().filter(|name| partition_key(name).is_some()) {
            entries.add(with_extension(name, Format::Csv), Child::Link(Path::new(name).join("all.csv")), &source_names);
        }
        entries
    }
}

fn source_names(directory: &Directory) -> HashSet<&OsStr> {
    directory.directories.iter().map(OsString::as_os_str).chain(directory.members.iter().map(Member::name)).collect()
}

fn with_extension(name: &OsStr, format: Format) -> OsString {
    [name, format.extension().as_ref()].join(OsStr::new("."))
}

/// A data file's name in `files/`, where nothing else has it.
pub fn view_name(name: &OsStr, format: Format) -> OsString {
    with_extension(parquet_stem(name).unwrap_or(name), format)
}

/// An over-long name loses its middle to a digest, and keeps its extension.
fn fit(name: &OsStr) -> OsString {
    const END_KEPT: usize = 16;
    let bytes = name.as_bytes();
    if bytes.len() <= MAX_NAME_BYTES {
        return name.to_owned();
    }
    let boundary = |from: usize| (from..from + 4).find(|at| bytes[*at] & 0xc0 != 0x80).unwrap_or(from);
    let digest = format!("~{:016x}~", Fingerprint::of(bytes).0 as u64);
    let (start, end) = (boundary(MAX_NAME_BYTES - END_KEPT - digest.len() - 4), boundary(bytes.len() - END_KEPT));
    OsString::from_vec([&bytes[..start], digest.as_bytes(), &bytes[end..]].concat())
}
