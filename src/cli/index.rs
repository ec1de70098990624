//! `parquetfs index`.

use std::path::PathBuf;
use std::sync::Arc;

use indicatif::HumanBytes;

use super::logging::{self, Destination};
use super::progress;
use super::source::ReadOptions;
use crate::dataset::Snapshot;
use crate::report::{Error, Result};
use crate::text::Format;
use crate::view::{Purpose, View};
use crate::work::Cancel;

/// Measure a source ahead of time, so that no program waits for a size. Give it the options that the mount will have
#[derive(clap::Args)]
pub struct IndexCommand {
    /// A file, a directory, a glob, a _metadata file, or a URL of one of these
    source: PathBuf,
    /// Only this format. Column files go with tsv [default: all three]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    read: ReadOptions,
}

impl IndexCommand {
    pub fn run(self) -> Result<()> {
        logging::start(Destination::Terminal)?;
        let surroundings = self.read.resources.surroundings(true, Vec::new())?;
        if surroundings.disk.is_none() {
            return Err(Error::invalid("there is nowhere to keep the index; give a --cache-dir"));
        }
        let (source, cancel) = (self.read.open(&self.source, surroundings)?, Cancel::default());
        let snapshot = Snapshot::of_folder(&source.root, &cancel)?;
        source.require_files()?;
        for format in Format::OF_TABLES.into_iter().filter(|format| self.format.is_none_or(|only| only == *format)) {
            let name = format!("all.{}", format.extension());
            let view =
                Arc::new(View::new(&source.engine, name.clone(), &snapshot.files, snapshot.columns.clone(), format));
            let bar = progress::bar(&name, view.source_bytes());
            let size =
                progress::watching(&bar, || view.progress().done_bytes, || view.measure(Purpose::SizeOnly, &cancel));
            bar.finish_and_clear();
            let size = size?;
            println!("{name}: {size} bytes ({}) from {} files", HumanBytes(size), snapshot.files.len());
        }
        Ok(())
    }
}
