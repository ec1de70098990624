//! Text that is being copied into the mount. It waits in a spool file, and becomes Parquet all at once.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Caller;
use crate::dataset::{Folder, is_hidden};
use crate::report::{Context, Error, Kind, Result};
use crate::text::Format;

/// A temporary name that has not been renamed this long after its last use is reported.
pub const RENAME_WAIT: Duration = Duration::from_secs(10);

/// What a name that is created in `files/` will become.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Intent {
    /// The Parquet file of this name.
    Publish(String, Format),
    /// Whatever it is renamed to.
    Temporary,
}

impl Intent {
    /// Other names are refused before a byte is taken, so that `mv report.pdf` cannot lose a file.
    pub fn of(name: &OsStr) -> Result<Self> {
        let as_text = |name: &str| {
            let (stem, extension) = name.rsplit_once('.')?;
            let format =
                Format::OF_TABLES.into_iter().find(|format| format.extension().eq_ignore_ascii_case(extension))?;
            Some(Self::Publish(format!("{stem}.parquet"), format))
                .filter(|_| !is_hidden(name.as_ref(), false) && stem.len() < 248)
        };
        let as_temporary = |name: &str| {
            let (rest, suffix) = name.rsplit_once('.')?;
            // rsync writes `.x.csv.Ab12Cd`.
            let rest = if matches!(suffix, "tmp" | "part") {
                rest.trim_start_matches('.')
            } else {
                rest.strip_prefix('.').filter(|_| suffix.len() == 6)?
            };
            as_text(rest).map(|_| Self::Temporary)
        };
        let refusal = "only a new *.csv, *.tsv or *.jsonl file can be written, or one with .tmp or .part added until it is renamed";
        name.to_str()
            .and_then(|name| as_text(name).or_else(|| as_temporary(name)))
            .ok_or_else(|| Error::new(Kind::NotPermitted, refusal))
    }
}

pub struct Upload {
    pub folder: Arc<Folder>,
    pub shown_as: String,
    pub opener: Caller,
    pub file: Arc<File>,
    /// Held across a commit.
    pub state: Mutex<State>,
}

pub struct State {
    pub intent: Intent,
    pub stage: Stage,
    /// The processes that have written to it.
    pub writers: Vec<u32>,
    pub handles: usize,
    pub last_used: Instant,
    /// Dropping it removes the spool file's name.
    spool: Option<tempfile::TempPath>,
    pub is_reported: bool,
}

#[derive(Clone, Debug)]
pub enum Stage {
    Receiving,
    Committed,
    Failed(Error),
}

impl Upload {
    pub fn new(
        spool_directory: &Path,
        folder: Arc<Folder>,
        shown_as: String,
        intent: Intent,
        opener: Caller,
    ) -> Result<Self> {
        let name =
            Path::new(&shown_as).file_name().unwrap_or_default().to_string_lossy().chars().take(60).collect::<String>();
        let (file, path) = tempfile::Builder::new()
            .prefix("")
            .suffix(&format!("-{name}"))
            .tempfile_in(spool_directory)
            .in_file(spool_directory.display())?
            .into_parts();
        let state = State {
            intent,
            stage: Stage::Receiving,
            writers: Vec::new(),
            handles: 1,
            last_used: Instant::now(),
            spool: Some(path),
            is_reported: false,
        };
        Ok(Self { folder, shown_as, opener, file: Arc::new(file), state: Mutex::new(state) })
    }

    pub fn size(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    /// A change that fails spoils the whole, since the writer may not notice.
    pub fn change(&self, writer: u32, change: impl FnOnce(&File) -> std::io::Result<()>) -> Result<()> {
        let mut state = self.state.lock();
        state.check_receiving()?;
        if !state.writers.contains(&writer) {
            state.writers.push(writer);
        }
        change(&self.file)
            .in_file(&self.shown_as)
            .inspect_err(|error| state.stage = Stage::Failed(error.clone().and("nothing was written")))
    }

    pub fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len.min(self.size().saturating_sub(offset) as usize)];
        self.file.read_exact_at(&mut bytes, offset).in_file(&self.shown_as).map(|()| bytes)
    }
}

impl State {
    pub fn check_receiving(&self) -> Result<()> {
        match &self.stage {
            Stage::Receiving => Ok(()),
            Stage::Committed => Err(Error::new(
                Kind::NotPermitted,
                "it became Parquet when its writer first closed it, and takes no more",
            )),
            Stage::Failed(error) => Err(error.clone()),
        }
    }

    pub fn spool_path(&self) -> Option<&Path> {
        self.spool.as_deref()
    }

    /// Leaves the text on disk for good, since a pipe's writer has no other copy.
    pub fn keep_text(&mut self) -> Option<PathBuf> {
        self.spool.take()?.keep().ok()
    }

    pub fn drop_text(&mut self) {
        self.spool = None;
    }
}
