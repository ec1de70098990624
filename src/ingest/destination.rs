//! What a write may do at its destination, and the names that its files get there.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parquet::schema::types::TypePtr;

use super::commit::{self, Addition, Change, Repairs, Staging, Summaries, Template};
use super::encode::StagedFile;
use super::existing::{self, Existing};
use super::{Progress, PublishedFile, Request, Stage};
use crate::dataset::{Key, OnError};
use crate::report::{Context, Error, Kind, Result};
use crate::schema::{Field, split_names};
use crate::store::{Entry, IfExists, Location, Object};

pub struct Destination<'a> {
    request: &'a Request<'a>,
    staging: &'a Staging,
    layout: Layout,
    /// The directory that files are published in or below.
    root: Location,
    summaries: Summaries,
    /// Top-level columns whose storage new files must copy.
    pub model: Vec<TypePtr>,
    /// The stored columns of the table that the rows join.
    pub table: Option<Vec<Field>>,
    pub partition_by: Vec<String>,
    pub holds_data: bool,
    pub notes: Vec<String>,
}

enum Layout {
    File(IfExists),
    Directory(Directory),
}

struct Directory {
    template: Template,
    /// The data files that were there first, by their partition.
    old: HashMap<Vec<Key>, Vec<Object>>,
    next_numbers: HashMap<String, u64>,
}

impl<'a> Destination<'a> {
    pub fn open(request: &'a Request<'a>, staging: &'a Staging) -> Result<Self> {
        let (location, options) = (request.destination, &request.options.layout);
        let partition_by = split_names(&options.partition_by)?;
        let mut opened = Self {
            request,
            staging,
            layout: Layout::File(IfExists::Fail),
            root: location.clone(),
            summaries: Summaries::None,
            model: Vec::new(),
            table: None,
            holds_data: false,
            partition_by,
            notes: Vec::new(),
        };

        let found = location.store.stat(&location.path)?;
        let named_as_file =
            location.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("parquet"));
        match found {
            _ if request.member.is_some() => opened.open_file(false),
            Some(Entry::File(_)) if !named_as_file => {
                Err(Error::new(Kind::Exists, "is a file, and not named *.parquet"))
            }
            Some(Entry::File(_)) | None if named_as_file => opened.open_file(options.overwrite),
            _ => opened.open_directory(),
        }
        .in_file(location.describe())?;
        if !options.overwrite || opened.table.is_some() {
            opened.model = opened.summaries.stored_columns(&opened.root)?;
        }
        Ok(opened)
    }

    fn open_file(&mut self, overwrite: bool) -> Result<()> {
        let options = &self.request.options.layout;
        let for_directories = [
            ("--append", options.append),
            ("--partition-by", !options.partition_by.is_empty()),
            ("--max-rows-per-file", options.max_rows_per_file.is_some()),
            ("--base-name", options.base_name.is_some()),
            ("--metadata-files", options.metadata_files),
            ("--stream", options.stream),
        ];
        if let Some((option, _)) = for_directories.iter().find(|(_, given)| *given) {
            return Err(Error::invalid(format_args!(
                "{option} needs a directory, and a name that ends in .parquet is one file"
            )));
        }
        self.root.path.pop();
        existing::refuse_managed_table(&self.root)?;
        self.summaries = Summaries::at(&self.root, false)?;
        if self.summaries != Summaries::None {
            self.notes = commit::repair(&self.root, self.staging, self.request.cancel)?.notes;
        }
        if !overwrite && self.root.store.stat(&self.request.destination.path)?.is_some() {
            let error = Error::new(Kind::Exists, "already exists");
            return Err(if self.request.member.is_some() { error } else { error.and("--overwrite replaces it") });
        }
        self.layout = Layout::File(if overwrite { IfExists::Replace } else { IfExists::Fail });
        Ok(())
    }

    fn open_directory(&mut self) -> Result<()> {
        let Request { destination: root, cancel, .. } = *self.request;
        let options = &self.request.options.layout;
        let adding = options.append || options.overwrite;
        let template =
            Template::new(options.base_name.as_deref().unwrap_or(if adding { "part-{i}-{uuid}" } else { "part-{i}" }))?;
        if !template.is_numbered() && !template.is_unique() && (options.max_rows_per_file.is_some() || options.stream) {
            return Err(Error::invalid("--base-name needs {i} or {uuid} to tell several files apart"));
        }
        existing::refuse_managed_table(root)?;
        let Repairs { notes, in_flight } = commit::repair(root, self.staging, cancel)?;
        self.notes = notes;
        // A damaged file must not keep itself from being replaced.
        let on_error = if options.overwrite { OnError::Skip } else { OnError::Fail };
        let mut existing = Existing::list(root, on_error, self.request.budget, cancel)?;
        if !existing.files.is_empty() && !adding {
            return Err(Error::new(Kind::Exists, "already holds data; give --append or --overwrite"));
        }
        if !existing.files.is_empty() {
            self.join(&existing)?;
        }
        let mut old: HashMap<Vec<Key>, Vec<Object>> = HashMap::new();
        for file in existing.files.drain(..).filter(|file| !in_flight.contains(&file.object.path)) {
            // A directory that is no partition holds another table.
            let depth = file.object.path.strip_prefix(&root.path).map_or(0, |path| path.iter().count());
            if depth == file.keys.len() + 1 {
                old.entry(file.keys.to_vec()).or_default().push(file.object.clone());
            }
        }
        self.summaries = Summaries::at(root, options.metadata_files)?;
        self.layout = Layout::Directory(Directory { template, old, next_numbers: HashMap::new() });
        Ok(())
    }

    /// Rows take the table's keys, and its schema too wherever some of its files may stay.
    fn join(&mut self, existing: &Existing) -> Result<()> {
        let keys = existing.partition_keys()?;
        let same_keys = keys.len() == self.partition_by.len()
            && keys.iter().zip(&self.partition_by).all(|(theirs, ours)| theirs.to_lowercase() == ours.to_lowercase());
        if !self.partition_by.is_empty() && !same_keys {
            let theirs = if keys.is_empty() {
                "is not partitioned".to_owned()
            } else {
                format!("is partitioned by {}", keys.join(","))
            };
            return Err(Error::invalid(format_args!("the table {theirs}, which --partition-by cannot change")));
        }
        if self.request.options.layout.append || !keys.is_empty() && self.request.options.shaping.schema.is_none() {
            self.table = existing.stored_fields(self.request.cancel)?;
        }
        (self.partition_by, self.holds_data) = (keys, true);
        Ok(())
    }

    pub fn publish(&mut self, files: Vec<StagedFile>) -> Result<Vec<PublishedFile>> {
        let (add, remove) = match &mut self.layout {
            Layout::Directory(directory) => directory.change(&files, self.request)?,
            &mut Layout::File(if_exists) => {
                let name = self.request.destination.path.file_name().unwrap_or_default();
                let add = files.iter().map(|file| Addition { staged: file.path.clone(), path: name.into(), if_exists });
                (add.collect(), Vec::new())
            }
        };
        let (root, change) = (&self.root, Change { add, remove, summaries: self.summaries });
        let describe = |(file, added): (&StagedFile, &Addition)| {
            Ok(PublishedFile { path: root.path.join(&added.path), rows: file.rows, bytes: file.path.metadata()?.len() })
        };
        let published = files.iter().zip(&change.add).map(describe).collect::<Result<_>>()?;
        let (done, total, progress) = (AtomicU64::new(0), Some(files.len() as u64), self.request.progress);
        let on_file = || progress(Progress { stage: Stage::Publishing, done: done.fetch_add(1, Relaxed) + 1, total });
        progress(Progress { stage: Stage::Publishing, done: 0, total });
        commit::publish(root, &change, self.staging, self.request.cancel, &on_file)?;
        Ok(published)
    }
}

impl Directory {
    fn change(&mut self, files: &[StagedFile], request: &Request) -> Result<(Vec<Addition>, Vec<Object>)> {
        let (root, overwrite) = (&request.destination.path, request.options.layout.overwrite);
        let (mut add, mut remove) = (Vec::new(), Vec::new());
        for series in files.chunk_by(|a, b| a.directory == b.directory) {
            let directory = &series[0].directory;
            let old = self.old.get(&existing::partition_of(directory)).map_or(&[][..], Vec::as_slice);
            let next = self.next_numbers.entry(directory.clone()).or_insert_with(|| {
                let numbers =
                    old.iter().filter_map(|file| self.template.number_in(file.path.file_name()?.to_str()?, directory));
                numbers.max().map_or(0, |highest| highest + 1)
            });
            let mut doomed: HashSet<&Path> = old.iter().filter(|_| overwrite).map(|file| file.path.as_path()).collect();
            for file in series {
                let name = self.template.name(*next, &uuid::Uuid::new_v4().simple().to_string(), directory);
                *next += 1;
                if name.starts_with(['.', '_']) {
                    return Err(Error::invalid(format_args!("--base-name gives {name:?}, which readers would skip")));
                }
                let path = Path::new(directory).join(name);
                let if_exists =
                    if doomed.remove(root.join(&path).as_path()) { IfExists::Replace } else { IfExists::Fail };
                add.push(Addition { staged: file.path.clone(), path, if_exists });
            }
            remove.extend(old.iter().filter(|file| doomed.contains(file.path.as_path())).cloned());
        }
        Ok((add, remove))
    }
}
