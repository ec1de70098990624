//! `parquetfs mount`.

use std::path::PathBuf;
use std::process::ExitCode;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::logging::{self, Destination};
use super::source::{ReadOptions, Source};
use crate::fs::{Fs, FsOptions, Writing};
use crate::ingest::{InputOptions, WriteOptions};
use crate::mount::{Readiness, inherited_descriptors, prepare_point, serve, start_in_background};
use crate::report::{Context, Error, Result};

const EXAMPLES: &str = "\
Examples:
  parquetfs mount trips/ ~/mnt
  parquetfs mount orders.parquet /srv/import --schema orders.sql --delimiter ';' --crlf
  parquetfs mount s3://bucket/prefix ~/lake --profile analytics";

/// Show a dataset as text files. Returns once the mount is ready
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct MountCommand {
    /// A file, a directory, a glob, a _metadata file, or a URL of one of these
    source: PathBuf,
    /// A directory
    mountpoint: PathBuf,
    /// Stay in the foreground, and log to standard error
    #[arg(long, short)]
    foreground: bool,
    /// Turn text files that are copied into files/ into Parquet
    #[arg(long, conflicts_with_all = ["columns", "rename", "raw", "source_column", "row_number_column"])]
    writable: bool,
    /// Log to this file rather than to the journal
    #[arg(long, value_name = "FILE")]
    log_file: Option<PathBuf>,
    #[command(flatten)]
    read: ReadOptions,
    #[command(flatten)]
    fs: FsOptions,
}

impl MountCommand {
    pub fn run(self) -> Result<ExitCode> {
        let inherited = inherited_descriptors();
        let Some(mut readiness) = (if self.foreground { Some(Readiness::default()) } else { start_in_background()? })
        else {
            return Ok(ExitCode::SUCCESS);
        };
        match self.serve(|| readiness.ready(&inherited)) {
            Err(error) if readiness.failed(&error) => Ok(ExitCode::FAILURE),
            Err(error) if !self.foreground => {
                tracing::error!("{error}");
                Ok(ExitCode::FAILURE)
            }
            served => served.map(|()| ExitCode::SUCCESS),
        }
    }

    /// Text that is written is read with the options that the mount's own text has.
    fn writing(&self, source: &Source) -> Result<Writing> {
        let (catalog, text) = (&source.engine.catalog, &self.read.text);
        if catalog.is_single_file() || catalog.is_glob() || catalog.is_managed() {
            let cause = "--writable needs a directory that is no Delta table, and is not read through its _metadata";
            return Err(Error::invalid(cause).in_file(&catalog.description));
        }
        let cache =
            source.surroundings.disk.as_ref().ok_or_else(|| Error::invalid("--writable needs a --cache-dir"))?;
        let spool_directory = cache.root().join("uploads");
        std::fs::create_dir_all(&spool_directory).in_file(spool_directory.display())?;
        let mut options = WriteOptions::default();
        options.shaping.schema = self.read.dataset.shaping.schema.as_deref().map(std::path::absolute).transpose()?;
        options.text = InputOptions {
            delimiter: text.delimiter,
            no_header: text.no_header,
            null: text.null.iter().cloned().collect(),
            date_format: text.date_format.clone(),
            timestamp_format: text.timestamp_format.clone(),
            ..InputOptions::default()
        };
        Ok(Writing::new(options, spool_directory))
    }

    fn serve(&self, on_ready: impl FnOnce()) -> Result<()> {
        logging::start(match &self.log_file {
            Some(path) => Destination::File(path),
            None if self.foreground => Destination::Terminal,
            None => Destination::Journal,
        })?;
        let point = prepare_point(&self.mountpoint)?;
        let surroundings = self.read.resources.surroundings(true, vec![point.clone()])?;
        if surroundings
            .disk
            .as_ref()
            .is_some_and(|disk| disk.root().canonicalize().is_ok_and(|cache| cache.starts_with(&point)))
        {
            return Err(Error::invalid("the mount would hide its own cache; choose another --cache-dir")
                .in_file(point.display()));
        }
        let source = self.read.open(&self.source, surroundings)?;
        let catalog = &source.engine.catalog;
        if catalog.store().is_local() && catalog.root.starts_with(&point) {
            return Err(Error::invalid("the mount would hide its own source; choose another mount point")
                .in_file(point.display()));
        }
        if catalog.is_glob() {
            source
                .require_files()
                .or_else(|error| self.fs.refresh.refresh.0.map(|_| tracing::warn!("{error}")).ok_or(error))?;
        }
        // Each file that is being read, written or fetched takes a descriptor.
        _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
        let fs = Fs::new(
            source.engine.clone(),
            source.root.clone(),
            self.fs.clone(),
            self.writable.then(|| self.writing(&source)).transpose()?,
        );
        serve(&fs, &catalog.description, &point, || {
            tracing::info!("{} is mounted on {}", catalog.description, point.display());
            on_ready();
        })
    }
}
