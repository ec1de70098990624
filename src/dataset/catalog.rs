//! What SOURCE turned out to be, and the folders of it that are in use.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::formats::{TableFormat, table_format_above};
use super::glob::Glob;
use super::names::{parquet_stem, partition_key};
use super::{DataFile, DatasetOptions, Directory, Folder, Key, Layout, OnError};
use crate::decode::{DecodeOptions, Decoder, Keys};
use crate::report::{Context, Error, Kind, Result};
use crate::schema::{Shaping, find_name, no_such_column, split_names};
use crate::store::{Entry, Listing, Location, Object, Store, Surroundings};
use crate::work::Cancel;

const DEFAULT_GRACE: Duration = Duration::from_secs(30);

pub struct Catalog {
    pub decoder: Decoder,
    pub shaping: Shaping,
    pub raw: Vec<String>,
    pub on_error: OnError,
    pub segment_rows: Option<u64>,
    /// SOURCE as messages name it.
    pub description: String,
    /// The directory that paths and partition keys count from.
    pub root: PathBuf,
    pub(super) only_file: Option<PathBuf>,
    glob: Option<Glob>,
    layout: Option<Layout>,
    /// The Delta table that `root` is, or lies inside.
    pub(super) delta_table: Option<PathBuf>,
    pub(super) grace: Duration,
    pub(super) started: SystemTime,
    /// What the look at a single file found, which spares the first listing another.
    first_look: Mutex<Option<Object>>,
    pub(super) folders: Mutex<HashMap<PathBuf, Weak<Folder>>>,
    pub(super) changed: Mutex<HashSet<PathBuf>>,
    /// Called when a folder is first listed, or found changed.
    pub(super) on_listing: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Catalog {
    /// Finds out what SOURCE is, and lists nothing.
    pub fn open(source: &Location, options: &DatasetOptions, surroundings: &Surroundings) -> Result<Arc<Self>> {
        let (store, path, description) = (&*source.store, &source.path, source.describe());
        let refuse = |kind, cause: &str| Err(Error::new(kind, cause).in_file(&description));
        let parent = path.parent().unwrap_or(path).to_owned();
        let mut layout = options.layout;
        let (root, file, glob) = match store.stat(path)? {
            Some(Entry::Directory) => (path.clone(), None, None),
            Some(Entry::File(_)) if path.ends_with("_metadata") || path.ends_with("_common_metadata") => {
                if path.ends_with("_metadata") || matches!(store.stat(&parent.join("_metadata"))?, Some(Entry::File(_)))
                {
                    layout = layout.or(Some(Layout::Metadata));
                }
                (parent, None, None)
            }
            Some(Entry::File(object)) => (parent, Some(object), None),
            None => match Glob::split(path).in_file(&description)? {
                Some((root, glob)) if matches!(store.stat(&root)?, Some(Entry::Directory)) => (root, None, Some(glob)),
                _ => return refuse(Kind::NotFound, "there is no such file or directory"),
            },
        };
        match (layout, &file) {
            (Some(Layout::Single), None) => {
                return refuse(Kind::Invalid, "--layout single needs SOURCE to be one file");
            }
            (Some(Layout::Metadata), Some(_)) => {
                return refuse(Kind::Invalid, "--layout metadata needs a directory or its _metadata");
            }
            _ => {}
        }
        let delta_table = match layout.is_none().then(|| table_format_above(store, &root)).transpose()?.flatten() {
            Some((TableFormat::Delta, table)) => Some(table),
            Some((other, table)) => return Err(other.refusal(store.describe(&table))),
            None => None,
        };
        let keys = options.key_file.as_deref().map(Keys::read).transpose()?;
        let decoding = DecodeOptions { binary_as_text: options.binary_as_text, keys };
        Ok(Arc::new(Self {
            decoder: Decoder::new(source.store.clone(), surroundings.report.clone(), surroundings.budget, decoding),
            shaping: Shaping::new(&options.shaping)?,
            raw: split_names(&options.raw)?,
            on_error: options.on_error,
            segment_rows: options.segment_rows.map(u64::from),
            description,
            root,
            only_file: file.as_ref().map(|object| object.path.clone()),
            glob,
            layout,
            delta_table,
            grace: options.grace.unwrap_or(DEFAULT_GRACE),
            started: SystemTime::now(),
            first_look: Mutex::new(file),
            folders: Mutex::default(),
            changed: Mutex::default(),
            on_listing: OnceLock::new(),
        }))
    }

    pub fn store(&self) -> &dyn Store {
        &*self.decoder.store
    }

    pub fn is_single_file(&self) -> bool {
        self.only_file.is_some()
    }

    pub fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    /// Whether a log or a summary file decides what the whole source holds.
    pub fn is_managed(&self) -> bool {
        self.delta_table.is_some() || self.layout == Some(Layout::Metadata)
    }

    pub fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }

    /// What `schema.sql` calls the table of a file or directory: the nearest name that is no partition.
    pub fn table_name(&self, path: &Path) -> String {
        let path = self.only_file.as_deref().unwrap_or(path);
        let name = path.iter().rev().find(|name| partition_key(name).is_none() && *name != "/");
        name.map_or("data".into(), |name| parquet_stem(name).unwrap_or(name).to_string_lossy().into_owned())
    }

    pub fn selects(&self, file: &Path) -> bool {
        self.only_file.as_ref().is_none_or(|only| only == file)
            && self.glob.as_ref().is_none_or(|glob| glob.selects(self.relative(file)))
    }

    pub(super) fn names_file(&self, file: &Path) -> bool {
        self.glob.as_ref().is_some_and(|glob| glob.names(self.relative(file)))
    }

    pub(super) fn may_lead_to_files(&self, directory: &Path) -> bool {
        self.glob.as_ref().is_none_or(|glob| glob.may_lead_to_files(self.relative(directory)))
    }

    pub(super) fn keys_of(&self, directory: &Path) -> Arc<[Key]> {
        self.relative(directory)
            .iter()
            .filter(|_| self.layout != Some(Layout::Flat))
            .filter_map(partition_key)
            .collect()
    }

    pub(super) fn keys_above(&self, table: &Path) -> Vec<String> {
        self.root.strip_prefix(table).into_iter().flatten().filter_map(partition_key).map(|key| key.name).collect()
    }

    /// The folders that something still holds.
    pub fn live_folders(&self) -> Vec<Arc<Folder>> {
        let folders: Vec<_> = self.folders.lock().values().cloned().collect();
        folders.iter().filter_map(Weak::upgrade).collect()
    }

    pub fn on_listing(&self, wake: impl Fn() + Send + Sync + 'static) {
        _ = self.on_listing.set(Box::new(wake));
    }

    /// The folders that were found changed since the last call.
    pub fn take_changed(&self) -> HashSet<PathBuf> {
        std::mem::take(&mut self.changed.lock())
    }

    /// What the folder holds now. `listing` spares a request.
    pub(super) fn load(
        &self,
        folder: &Folder,
        listing: Option<Listing>,
        previous: Option<&Directory>,
        cancel: &Cancel,
    ) -> Result<Directory> {
        let (store, path) = (self.store(), &folder.path);
        match &self.delta_table {
            Some(table) if *path == self.root => return self.read_delta(table, path, previous, cancel),
            _ if self.layout == Some(Layout::Metadata) => return self.read_summary_file(previous, cancel),
            _ => {}
        }
        let listing = match (listing, &self.only_file) {
            (Some(listing), _) => listing,
            (None, None) => store.list(path, cancel)?,
            (None, Some(file)) => {
                let first_look = self
                    .first_look
                    .lock()
                    .take()
                    .filter(|_| self.started.elapsed().is_ok_and(|age| age.as_secs() < 1) && !store.is_local());
                match first_look.map_or_else(|| store.stat(file), |object| Ok(Some(Entry::File(object))))? {
                    Some(Entry::File(object)) => Listing { directories: Vec::new(), files: vec![object] },
                    _ => return Err(Error::new(Kind::NotFound, "the source is gone").in_file(&self.description)),
                }
            }
        };
        let has =
            |marker: &str| self.layout.is_none() && listing.directories.iter().any(|name| name == OsStr::new(marker));
        match TableFormat::of(store, path, has, cancel)? {
            Some(TableFormat::Delta) => self.read_delta(path, path, previous, cancel),
            Some(other) => Err(other.refusal(store.describe(path))),
            None => self.sort_listing(folder, listing, previous, cancel),
        }
    }

    /// Under `--on-error skip`, notes a fault in the data and lets it pass. A passing fault is never skipped.
    pub fn tolerate(&self, error: Error) -> Result<()> {
        if self.on_error == OnError::Fail || error.kind() != Kind::Corrupt {
            return Err(error);
        }
        self.decoder.report.failures.note(&error);
        Ok(())
    }

    /// Fails if an option names a column that no file has. Reads only as many footers as it takes to find them all.
    pub fn check_names(&self, root: &Arc<Folder>, cancel: &Cancel) -> Result<()> {
        let mut missing: Vec<&str> = self.shaping.source_names();
        missing.extend(self.raw.iter().map(|name| self.shaping.stored_name(name)));
        self.shaping.columns(&[])?;
        if missing.is_empty() {
            return Ok(());
        }
        let mut known: Vec<String> = Vec::new();
        let (mut last_schema, mut all_read) = (None, true);
        let mut look_at = |file: &DataFile| {
            let Ok(outline) = file.outline(&self.decoder).inspect_err(|_| all_read = false) else { return Ok(false) };
            let is_new =
                last_schema.replace(outline.schema.clone()).is_none_or(|last| !Arc::ptr_eq(&last, &outline.schema));
            let columns = outline.schema.columns.iter().filter(|_| is_new).map(|column| &column.name);
            let names: Vec<&str> = columns.chain(file.keys.iter().map(|key| &key.name)).map(String::as_str).collect();
            let exact: HashSet<&str> = names.iter().copied().collect();
            let found = missing
                .iter()
                .map(|name| Ok(exact.contains(name) || find_name(names.iter().copied(), name)?.is_some()));
            let mut found = found.collect::<Result<Vec<bool>>>()?.into_iter();
            missing.retain(|_| found.next() != Some(true));
            known.extend(names.into_iter().take(100_000_usize.saturating_sub(known.len())).map(str::to_owned));
            Ok(missing.is_empty())
        };
        root.find_file(&mut look_at, cancel)?;
        // With no file to judge by, or one that cannot be read, the name may yet be right.
        match missing.first().filter(|_| !known.is_empty() && (all_read || self.on_error == OnError::Skip)) {
            Some(name) => Err(no_such_column(known.iter().map(String::as_str), name).in_file(&self.description)),
            None => Ok(()),
        }
    }
}
