//! A view is a header and then each file's rows. This knows where they lie, as far as they are measured.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use parking_lot::Mutex;

use super::measure::Pass;
use super::{Engine, RunId};
use crate::cache::Fingerprint;
use crate::dataset::DataFile;
use crate::index::{FileLengths, Located, RunLengths};
use crate::schema::Column;
use crate::text::{Dialect, Format};

pub struct View {
    pub(super) engine: Arc<Engine>,
    /// For messages.
    pub name: String,
    pub(super) dialect: Dialect,
    pub(super) columns: Vec<Column>,
    pub(super) keys: Vec<Vec<u8>>,
    /// Equal for views that give a file the same text.
    pub(super) shape: Fingerprint,
    pub(super) header: Bytes,
    pub(super) parts: Vec<Part>,
    /// Where each file starts, up to the first that is not measured. With all measured, the last is the size.
    starts: Mutex<Vec<u64>>,
    /// The runs that are too long to hold at once.
    pub(super) split_runs: Mutex<HashMap<RunId, Arc<RunLengths>>>,
    pub(super) pass: Mutex<Weak<Pass>>,
    pub(super) readers: AtomicUsize,
    /// The latest run's length, as a guess at the next one's.
    pub(super) last_run_len: AtomicUsize,
}

#[derive(Clone)]
pub(super) struct Part {
    pub file: Arc<DataFile>,
    /// Set once the footer is read.
    pub lengths: OnceLock<Arc<Mutex<FileLengths>>>,
}

/// What is known of an offset without any reading.
pub(super) enum Spot {
    Header,
    /// In this file or after it.
    Unopened(usize),
    /// In this run or, if that is not measured, perhaps after it. With where the run starts.
    Run(RunId, u64),
    End,
}

impl View {
    pub fn new(
        engine: &Arc<Engine>,
        name: String,
        files: &[Arc<DataFile>],
        columns: Vec<Column>,
        format: Format,
    ) -> Self {
        let dialect = engine.dialect.in_format(format);
        let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
        let files = if columns.is_empty() { &[] } else { files };
        let parts = files.iter().map(|file| Part { file: file.clone(), lengths: OnceLock::new() }).collect();
        let (header, keys) = (dialect.header(&names), dialect.keys(&names));
        Self {
            shape: Fingerprint::of((&columns, format)),
            keys,
            parts,
            columns,
            dialect,
            ..Self::of_text(engine, name, header)
        }
    }

    /// A view of text that is already at hand.
    pub fn of_text(engine: &Arc<Engine>, name: String, text: impl Into<Bytes>) -> Self {
        let header: Bytes = text.into();
        Self {
            engine: engine.clone(),
            name,
            dialect: engine.dialect.clone(),
            columns: Vec::new(),
            keys: Vec::new(),
            shape: Fingerprint(0),
            starts: Mutex::new(vec![header.len() as u64]),
            header,
            parts: Vec::new(),
            split_runs: Mutex::default(),
            pass: Mutex::default(),
            readers: AtomicUsize::new(0),
            last_run_len: AtomicUsize::new(0),
        }
    }

    /// Whether this view's text starts with all of `earlier`'s.
    pub fn extends(&self, earlier: &Self) -> bool {
        if earlier.parts.is_empty() {
            return self.header.starts_with(&earlier.header);
        }
        let same_file = |(ours, theirs): (&Part, &Part)| ours.file.identity == theirs.file.identity;
        self.shape == earlier.shape
            && self.parts.len() >= earlier.parts.len()
            && self.parts.iter().zip(&earlier.parts).all(same_file)
    }

    pub fn equals(&self, other: &Self) -> bool {
        self.extends(other) && self.parts.len() == other.parts.len() && self.header == other.header
    }

    /// Shares what `earlier` has measured of the files that both have, so that a new file costs only its own pass.
    pub fn inherit(&self, earlier: &Self) {
        if self.shape == earlier.shape {
            let known: HashMap<_, _> =
                earlier.parts.iter().filter_map(|part| Some((part.file.identity, part.lengths.get()?))).collect();
            for part in &self.parts {
                _ = known.get(&part.file.identity).map(|lengths| part.lengths.set(Arc::clone(lengths)));
            }
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &Arc<DataFile>> {
        self.parts.iter().map(|part| &part.file)
    }

    pub fn source_bytes(&self) -> u64 {
        self.files().map(|file| file.object.size).sum()
    }

    fn starts(&self) -> parking_lot::MutexGuard<'_, Vec<u64>> {
        let mut starts = self.starts.lock();
        while let Some(len) = self.parts.get(starts.len() - 1).and_then(|part| part.lengths.get()?.lock().total()) {
            let end = starts[starts.len() - 1] + len;
            starts.push(end);
        }
        starts
    }

    /// The exact size, once it is known.
    pub fn size(&self) -> Option<u64> {
        self.starts().get(self.parts.len()).copied()
    }

    /// How far the text is known to reach.
    pub fn known_len(&self) -> u64 {
        let starts = self.starts();
        let partial = self.parts.get(starts.len() - 1).and_then(|part| Some(part.lengths.get()?.lock().known_len()));
        starts[starts.len() - 1] + partial.unwrap_or(0)
    }

    pub(super) fn locate(&self, offset: u64) -> Spot {
        loop {
            let starts = self.starts();
            let Some(file) = starts.partition_point(|start| *start <= offset).checked_sub(1) else {
                return Spot::Header;
            };
            let Some(part) = self.parts.get(file) else { return Spot::End };
            let Some(lengths) = part.lengths.get() else { return Spot::Unopened(file) };
            // Past the end means that the file was finished just now, and `starts` has yet to count it.
            if let Located::Run(run, start) = lengths.lock().locate(offset - starts[file]) {
                return Spot::Run(RunId { file, run }, starts[file] + start);
            }
        }
    }

    pub(super) fn run_len(&self, id: RunId) -> Option<u64> {
        self.parts[id.file].lengths.get()?.lock().run_len(id.run)
    }
}
