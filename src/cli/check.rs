//! `parquetfs check`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use serde::Serialize;

use super::logging::{self, Destination};
use super::progress;
use super::source::{ReadOptions, Source};
use crate::dataset::{DataFile, Description, Directory, Folder, Freshness, Member, OnError, Snapshot, rows_by_file};
use crate::ingest::is_manifest;
use crate::report::{Error, Failure, Kind, Result};
use crate::store::Object;
use crate::text::Format;
use crate::view::{Purpose, View};
use crate::work::{self, Cancel};

const EXIT_STATUS: &str = "Exit status: 0 if there is no problem, 1 if there is, 2 if the source could not be checked.";

/// Read everything, and report each problem with its file
#[derive(clap::Args)]
#[command(after_help = EXIT_STATUS)]
pub struct CheckCommand {
    /// A file, a directory, a glob, a _metadata file, or a URL of one of these
    source: PathBuf,
    /// Read only the footers
    #[arg(long)]
    quick: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    read: ReadOptions,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Trouble {
    /// A file that is corrupt or refused, or a value that has no text or does not fit `--schema`.
    Unreadable,
    StaleMetadata,
    TypeDrift,
    OtherFile,
    InterruptedWrite,
}

#[derive(Serialize)]
struct Problem {
    kind: Trouble,
    #[serde(flatten)]
    failure: Failure,
}

#[derive(Default, Serialize)]
struct Outcome {
    files: usize,
    rows: u64,
    problems: Vec<Problem>,
    /// Bad values past those that are listed.
    problems_not_listed: u64,
}

impl Outcome {
    fn add(&mut self, kind: Trouble, error: Error) {
        self.problems.push(Problem { kind, failure: Failure::new(&error, None, None) });
    }
}

impl CheckCommand {
    pub fn run(self) -> ExitCode {
        let outcome = match self.check() {
            Ok(outcome) => outcome,
            Err(error) => {
                eprintln!("parquetfs: {error}");
                return ExitCode::from(2);
            }
        };
        let mut out = std::io::stdout().lock();
        let count = outcome.problems.len() as u64 + outcome.problems_not_listed;
        _ = match self.json {
            true => writeln!(out, "{:#}", serde_json::json!(outcome)),
            false => {
                outcome.problems.iter().try_for_each(|problem| writeln!(out, "{}", problem.failure.error)).and_then(
                    |()| {
                        writeln!(
                            out,
                            "{} files, {} rows, {count} {}",
                            outcome.files,
                            outcome.rows,
                            if count == 1 { "problem" } else { "problems" }
                        )
                    },
                )
            }
        };
        ExitCode::from(u8::from(count > 0))
    }

    fn check(&self) -> Result<Outcome> {
        if std::env::var_os("PARQUETFS_LOG").is_some() {
            logging::start(Destination::Terminal)?;
        }
        let mut read = self.read.clone();
        read.dataset.on_error = OnError::Skip;
        // An index would spare the very reading that is asked for.
        let source = read.open(&self.source, read.resources.surroundings(false, Vec::new())?)?;
        let (catalog, cancel) = (&source.engine.catalog, Cancel::default());
        let walk = source.root.walk(Freshness::Any, &cancel)?;
        if !walk.folders.iter().any(|(_, directory)| directory.hidden.iter().any(is_manifest)) {
            source.require_files()?;
        }
        let mut outcome = Outcome { files: walk.files.len(), ..Outcome::default() };

        let opened = work::try_map(&walk.files, catalog.store().concurrency(), |file| {
            unless_passing(file.outline(&catalog.decoder))
        })?;
        let mut readable = Vec::new();
        for (file, outline) in walk.files.iter().zip(opened) {
            outline.map_or_else(|error| outcome.add(Trouble::Unreadable, error), |_| readable.push(file.clone()));
        }
        let snapshot = Snapshot::new(&source.root, readable, &cancel)?;
        let description =
            Description::new(&source.root, String::new(), &snapshot, &source.engine.dialect.spelling(), &cancel)?;
        outcome.rows = description.rows;
        report_drift(&source, &description, &mut outcome);
        for (folder, directory) in &walk.folders {
            report_strays(&source, directory, &mut outcome);
            if let Some(summary) = directory.hidden_file("_metadata") {
                report_stale_summary(&source, summary, folder, &mut outcome)?;
            }
        }
        self.read_values(&source, &snapshot, &mut outcome)?;
        Ok(outcome)
    }

    fn read_values(&self, source: &Source, snapshot: &Snapshot, outcome: &mut Outcome) -> Result<()> {
        let (engine, cancel) = (&source.engine, Cancel::default());
        let bar = progress::bar("checking", snapshot.files.iter().map(|file| file.object.size).sum());
        // Large files are read on all cores each, and small ones side by side.
        let is_small = snapshot.files.iter().all(|file| file.object.size < 4 << 20);
        let read_file = |file: &Arc<DataFile>| {
            let view = Arc::new(View::new(
                engine,
                String::new(),
                std::slice::from_ref(file),
                snapshot.columns.clone(),
                Format::Tsv,
            ));
            let (done, measure) = (bar.position(), || view.measure(Purpose::SizeOnly, &cancel).map(drop));
            let result = match (self.quick, is_small) {
                (true, _) => view.read_footers(),
                (false, true) => measure(),
                (false, false) => progress::watching(&bar, || done + view.progress().done_bytes, measure),
            };
            if is_small {
                bar.inc(file.object.size)
            } else {
                bar.set_position(done + file.object.size)
            }
            unless_passing(result)
        };
        let results =
            work::try_map(&snapshot.files, if is_small { engine.catalog.store().concurrency() } else { 1 }, read_file);
        bar.finish_and_clear();
        let failures = &engine.report().failures;
        let mut errors: Vec<Error> = results?
            .into_iter()
            .filter_map(Result::err)
            .chain(failures.recent().into_iter().map(|failure| failure.error))
            .collect();
        outcome.problems_not_listed = failures.total() - failures.recent().len() as u64;
        errors.sort_by_cached_key(|error| (error.file().map(str::to_owned), Failure::new(error, None, None).row));
        errors.into_iter().for_each(|error| outcome.add(Trouble::Unreadable, error));
        Ok(())
    }
}

/// A store that does not answer says nothing about the data, so it ends the check.
fn unless_passing<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if error.kind() == Kind::Unavailable => Err(error),
        result => Ok(result),
    }
}

fn report_drift(source: &Source, description: &Description, outcome: &mut Outcome) {
    let describe = |file: &DataFile| source.location.store.describe(&file.object.path);
    for (column, types) in description.columns.iter().zip(&description.stored_types) {
        let mut typed = types.iter().filter(|(ty, _)| *ty != crate::schema::Type::Null);
        let Some((first_type, first_file)) = typed.next() else { continue };
        for (ty, file) in typed {
            let cause = match ty.to_string() == first_type.to_string() {
                true => format!("its {ty} is not defined as in {}", describe(first_file)),
                false => format!("its type is {ty} here, and {first_type} in {}", describe(first_file)),
            };
            outcome.add(Trouble::TypeDrift, Error::corrupt(cause).in_file(describe(file)).in_column(&column.name));
        }
    }
}

fn report_strays(source: &Source, directory: &Directory, outcome: &mut Outcome) {
    let problem = |object: &Object, cause| Error::corrupt(cause).in_file(source.location.store.describe(&object.path));
    let has_data = directory.data_files().next().is_some();
    for member in directory.members.iter().filter(|member| has_data && matches!(member, Member::Other(_))) {
        outcome.add(Trouble::OtherFile, problem(member.object(), "it lies among data files and is not read as one"));
    }
    for object in &directory.awaited {
        outcome.add(
            Trouble::Unreadable,
            problem(object, "it has no footer yet: it is still being written, or was cut short"),
        );
    }
    for object in directory.hidden.iter().filter(|object| is_manifest(object)) {
        outcome.add(
            Trouble::InterruptedWrite,
            problem(object, "a write here was interrupted or is under way; running it again repairs the dataset"),
        );
    }
}

fn report_stale_summary(source: &Source, summary: &Object, folder: &Arc<Folder>, outcome: &mut Outcome) -> Result<()> {
    let catalog = &source.engine.catalog;
    let mut claimed: BTreeMap<PathBuf, i64> = match unless_passing(rows_by_file(&catalog.decoder, summary))? {
        Ok(claimed) => claimed,
        Err(error) => {
            outcome.add(Trouble::StaleMetadata, error);
            return Ok(());
        }
    };
    let mut stale = |path: &Path, cause: String| {
        let cause = format!("it is stale: {} {cause}", path.strip_prefix(&folder.path).unwrap_or(path).display());
        outcome.add(Trouble::StaleMetadata, Error::corrupt(cause).in_file(catalog.store().describe(&summary.path)));
    };
    for file in folder.walk(Freshness::Any, &Cancel::default())?.files {
        match (claimed.remove(&file.object.path), file.outline(&catalog.decoder).map(|outline| outline.rows)) {
            (None, Ok(1..)) => stale(&file.object.path, "is not in it".to_owned()),
            (Some(claimed), Ok(rows)) if claimed as u64 != rows => {
                stale(&file.object.path, format!("has {rows} rows, and it says {claimed}"))
            }
            _ => {}
        }
    }
    claimed.retain(|path, _| catalog.selects(path));
    claimed.keys().for_each(|path| stale(path, "is in it, and does not exist".to_owned()));
    Ok(())
}
