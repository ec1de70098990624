//! `parquetfs write`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};

use super::logging::{self, Destination};
use super::progress;
use super::source::Resources;
use crate::cache::Budget;
use crate::dataset::parquet_stem;
use crate::ingest::{self, Input, Progress, Request, Stage, WriteOptions, format_of_name};
use crate::report::{Error, Result};
use crate::store::{Location, RemoteOptions, Surroundings, url_scheme};
use crate::work::{self, Cancel};

const EXAMPLES: &str = "\
Examples:
  parquetfs write orders.csv orders.parquet
  parquetfs write 2024/*.csv s3://bucket/orders --partition-by year,month --compression zstd
  parquetfs write today.csv s3://bucket/orders --append
  producer | parquetfs write - events --format jsonl --stream --schema events.sql";

/// Turn CSV, TSV, JSON Lines or Parquet into Parquet
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "parquetfs write [OPTIONS] <INPUT>... <DEST>")]
pub struct WriteCommand {
    /// Each INPUT is a text file, a Parquet file or directory, or - for standard input. DEST is one file if it
    /// ends in .parquet, else a directory. Any of them may be a URL
    // One list, since clap lets no option stand between a list and a last argument.
    #[arg(value_name = "INPUT... DEST", required = true)]
    paths: Vec<PathBuf>,
    /// Report only errors
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    options: WriteOptions,
    #[command(flatten)]
    resources: Resources,
    #[command(flatten)]
    remote: RemoteOptions,
}

impl WriteCommand {
    pub fn run(self) -> Result<()> {
        logging::start(Destination::Terminal)?;
        let Some((destination, inputs @ [_, ..])) = self.paths.split_last() else {
            return Err(Error::invalid("write needs an INPUT and a DEST"));
        };
        if destination.as_os_str() == "-" {
            return Err(Error::invalid("DEST cannot be standard output"));
        }
        let cancel = cancel_on_signal()?;
        let surroundings = self.resources.surroundings(false, Vec::new())?;
        self.resources.choose_page_size(inputs.iter().any(|input| is_url(input)));
        // Inputs that need caches share half of the memory.
        let with_caches = inputs.iter().filter(|input| is_url(input) || self.is_table(input)).count();
        let budget = Budget { total: surroundings.budget.total / if with_caches > 0 { 2 } else { 1 } };
        let for_reading =
            Surroundings { budget: Budget { total: budget.total / with_caches.max(1) }, ..surroundings.clone() };
        let destination = Location::open(destination, &self.remote, &surroundings)?;
        let inputs = inputs.iter().map(|input| self.open(input, &for_reading, &cancel)).collect::<Result<Vec<_>>>()?;

        let shown = Mutex::new(None);
        let outcome = ingest::write(&Request {
            inputs: &inputs,
            destination: &destination,
            member: None,
            options: &self.options,
            budget,
            cancel: &cancel,
            progress: &|progress| {
                if !self.quiet {
                    show(&mut shown.lock(), progress);
                }
            },
        });
        drop(shown);
        let published = outcome?;
        if !self.quiet {
            published.notes.iter().for_each(|note| eprintln!("parquetfs: note: {note}"));
            let (rows, files) = (published.rows(), published.files.len() as u64);
            let counted = |count, noun| format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" });
            let bytes = HumanBytes(published.files.iter().map(|file| file.bytes).sum());
            eprintln!(
                "{}: wrote {} in {} ({bytes})",
                destination.describe(),
                counted(rows, "row"),
                counted(files, "file")
            );
        }
        Ok(())
    }

    fn is_table(&self, input: &Path) -> bool {
        let name = input.to_string_lossy();
        if is_url(input) {
            let path = name.split('?').next().unwrap_or_default();
            return parquet_stem(path.as_ref()).is_some()
                || self.options.text.format.or(format_of_name(path)).is_none();
        }
        match input.metadata() {
            _ if name == "-" => false,
            Ok(metadata) if metadata.is_file() => parquet_stem(input.as_os_str()).is_some() || has_parquet_magic(input),
            Ok(metadata) => metadata.is_dir(),
            // A glob, or else nothing at all.
            Err(_) => format_of_name(&name).is_none(),
        }
    }

    fn open(&self, input: &Path, surroundings: &Surroundings, cancel: &Cancel) -> Result<Input> {
        let format = self.options.text.format;
        if !is_url(input) && !self.is_table(input) {
            return Ok(Input::from_path(input, format));
        }
        let location = Location::open(input, &self.remote, surroundings)?;
        if self.is_table(input) {
            return Input::from_table(&location, surroundings, cancel);
        }
        Input::from_object(&location, format.or(format_of_name(&location.path.to_string_lossy())).unwrap_or_default())
    }
}

fn is_url(input: &Path) -> bool {
    input.to_str().and_then(url_scheme).is_some()
}

/// The byte after the magic starts a page header or a footer, and no line of text.
fn has_parquet_magic(path: &Path) -> bool {
    let mut start = [0; 5];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"PAR1\x15"
}

/// The first signal lets the write undo itself. A second ends the process at once.
fn cancel_on_signal() -> Result<Cancel> {
    let (cancel, _context) = (Cancel::default(), work::runtime().enter());
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let token = cancel.clone();
    work::runtime().spawn(async move {
        for _ in 0..2 {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            token.cancel();
        }
        std::process::exit(130);
    });
    Ok(cancel)
}

/// Each stage has its own bar, which clears itself when it is dropped.
fn show(shown: &mut Option<(Stage, ProgressBar)>, Progress { stage, done, total }: Progress) {
    shown.take_if(|(earlier, _)| *earlier != stage);
    let (_, bar) = shown.get_or_insert_with(|| {
        let label = match stage {
            Stage::Receiving => "Receiving",
            Stage::Judging => "Finding types",
            Stage::Converting => "Converting",
            Stage::Publishing => "Publishing",
        };
        let bar = progress::bar(label, total.unwrap_or_default());
        let template = match (stage, total) {
            (Stage::Publishing, _) => Some("{msg} {wide_bar} {pos}/{len} files"),
            (_, None) => Some("{msg} {bytes}"),
            _ => None,
        };
        if let Some(style) = template.and_then(|template| ProgressStyle::with_template(template).ok()) {
            bar.set_style(style);
        }
        (stage, bar)
    });
    bar.set_position(done);
}
