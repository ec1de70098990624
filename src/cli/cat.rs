//! `parquetfs cat`.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};

use super::logging::{self, Destination};
use super::source::{ReadOptions, Source};
use crate::dataset::{Freshness, Layout, Snapshot};
use crate::refresh::{Interest, Monitor, RefreshOptions, Table};
use crate::report::{Context, Error, Kind, Result};
use crate::store::url_scheme;
use crate::text::Format;
use crate::view::{Purpose, Reader, View};
use crate::work::Cancel;

const EXAMPLES: &str = "\
Examples:
  parquetfs cat trips/ --columns fare,tip | head
  parquetfs cat s3://bucket/events --format jsonl --follow
  curl -s https://example.com/x.parquet | parquetfs cat -";

/// How often a follower looks whether anyone is still reading its output.
const FOLLOW_CHECK: Duration = Duration::from_secs(1);

/// Write a table's text to standard output, with no FUSE
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct CatCommand {
    /// A file, a directory, a glob, a _metadata file, a URL of one of these, or - for standard input
    source: PathBuf,
    /// The format of the text
    #[arg(long, default_value = "csv")]
    format: Format,
    /// Go on to write the rows of new files as they arrive
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    read: ReadOptions,
    #[command(flatten)]
    refresh: RefreshOptions,
}

/// Remembers a closed pipe, which is no failure of ours.
struct Output {
    file: File,
    closed: bool,
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes);
        self.closed |= written.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
        written.map_err(|error| {
            if error.kind() == io::ErrorKind::Interrupted {
                error
            } else {
                io::Error::other(Error::from(error).in_file("standard output"))
            }
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl CatCommand {
    pub fn run(mut self) -> Result<()> {
        logging::start(Destination::Terminal)?;
        // A footer comes last, so a pipe must be read to its end before any row.
        let is_pipe = self.source.as_os_str() == "-"
            || self.source.metadata().is_ok_and(|source| !source.is_file() && !source.is_dir());
        let spooled = is_pipe.then(|| self.spool()).transpose()?;
        let is_remote = self.source.to_str().and_then(url_scheme).is_some();
        let source = self.read.open(&self.source, self.read.resources.surroundings(is_remote, Vec::new())?)?;

        let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        // A larger pipe means fewer switches between us and the reader.
        _ = fcntl(&file, FcntlArg::F_SETPIPE_SZ(1 << 20));
        let mut out = BufWriter::with_capacity(128 << 10, Output { file, closed: false });
        let result = self.write_table(&source, &mut out).and_then(|()| Ok(out.flush()?));
        let name = if spooled.is_some() { "standard input" } else { &source.engine.catalog.description };
        if out.get_ref().closed {
            Ok(())
        } else {
            result.map_err(|error| error.renaming_file(&source.engine.catalog.description, name))
        }
    }

    /// The copy has no name, so that nothing is left behind however this process ends.
    fn spool(&mut self) -> Result<File> {
        let mut spooled = tempfile::tempfile()?;
        let copied = match self.source.as_os_str() == "-" {
            true => io::copy(&mut io::stdin().lock(), &mut spooled),
            false => File::open(&self.source).and_then(|mut pipe| io::copy(&mut pipe, &mut spooled)),
        };
        if copied.in_file(self.source.display())? == 0 {
            return Err(Error::corrupt("it is empty, so it is not Parquet").in_file("standard input"));
        }
        (self.source, self.read.dataset.layout, self.follow) =
            (format!("/proc/self/fd/{}", spooled.as_raw_fd()).into(), Some(Layout::Single), false);
        Ok(spooled)
    }

    fn write_table(&self, source: &Source, out: &mut BufWriter<Output>) -> Result<()> {
        let (engine, cancel) = (&source.engine, Cancel::default());
        let monitor = self.follow.then(|| Monitor::new(engine.catalog.clone(), self.refresh.clone()));
        let view_of = |snapshot: &Snapshot| {
            Arc::new(View::new(
                engine,
                engine.catalog.description.clone(),
                &snapshot.files,
                snapshot.columns.clone(),
                self.format,
            ))
        };
        let table = Table::new(source.root.clone(), None);
        let mut snapshot = table.snapshot(Freshness::Any, &cancel)?;
        let mut view = view_of(&snapshot);
        let Some(monitor) = monitor.filter(Monitor::is_on) else {
            source.require_files()?;
            for awaited in table
                .folders()
                .iter()
                .filter_map(|folder| folder.known())
                .flat_map(|directory| directory.awaited.clone())
            {
                tracing::warn!("{} is still being written, and is left out", awaited.path.display());
            }
            return Reader::new(view).copy_to(0, out, &cancel).map(drop);
        };
        let mut written = 0;
        loop {
            written = Reader::new(view.clone()).copy_to(written, out, &cancel)?;
            out.flush()?;
            let earlier = snapshot.clone();
            while Arc::ptr_eq(&snapshot, &earlier) {
                monitor.step(FOLLOW_CHECK, || Interest { tables: vec![table.clone()], folders: Vec::new() });
                if has_no_reader(&out.get_ref().file) {
                    return Ok(());
                }
                snapshot = table.snapshot(Freshness::Any, &cancel)?;
            }
            let longer = view_of(&snapshot);
            if !longer.extends(&view) {
                return Err(Error::new(
                    Kind::Stale,
                    "the table has changed by more than new rows, so it cannot be followed",
                )
                .in_file(&engine.catalog.description));
            }
            longer.inherit(&view);
            // A file that turns out damaged must not leave half its rows behind.
            longer.measure(Purpose::Reading, &cancel)?;
            view = longer;
        }
    }
}

fn has_no_reader(out: &File) -> bool {
    let mut polled = libc::pollfd { fd: out.as_raw_fd(), events: 0, revents: 0 };
    // SAFETY: the pointer is to one `pollfd` that outlives the call.
    unsafe { libc::poll(&raw mut polled, 1, 0) > 0 }
}
