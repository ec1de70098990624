//! The bounded log behind `errors.jsonl`. Each failure is logged once.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::time::SystemTime;

use chrono::{DateTime, SecondsFormat, Utc};
use lru::LruCache;
use parking_lot::Mutex;
use serde::Serialize;

use super::{Error, Place};

const RECORDS_KEPT: usize = 1000;
const CAUSE_CHARS_KEPT: usize = 1000;
/// How many distinct failures are remembered, to tell a repeat from a new one.
const REPEATS_TRACKED: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    pub time: String,
    pub view: Option<String>,
    pub source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    pub cause: String,
    /// The user who got the error. On a shared mount, other users see only their own.
    #[serde(skip)]
    pub user: Option<u32>,
    #[serde(skip)]
    pub error: Error,
}

impl Failure {
    pub fn new(error: &Error, view: Option<&str>, user: Option<u32>) -> Self {
        let (row, line) = match error.place() {
            Some(Place::Row(row)) => (Some(row), None),
            Some(Place::Line(line)) => (None, Some(line)),
            None => (None, None),
        };
        Self {
            time: DateTime::<Utc>::from(SystemTime::now()).to_rfc3339_opts(SecondsFormat::Millis, true),
            view: view.map(str::to_owned),
            source: error.file().map(str::to_owned),
            row,
            line,
            column: error.column().map(str::to_owned),
            cause: error.cause().chars().take(CAUSE_CHARS_KEPT).collect(),
            user,
            error: error.clone(),
        }
    }
}

pub struct Failures(Mutex<Log>);

struct Log {
    recent: VecDeque<(u64, Failure)>,
    /// Each failure's fingerprint, with its number in order of arrival.
    seen: LruCache<u64, u64>,
    fingerprints: RandomState,
    total: u64,
}

impl Default for Failures {
    fn default() -> Self {
        Self(Mutex::new(Log {
            recent: VecDeque::new(),
            seen: LruCache::unbounded(),
            fingerprints: RandomState::new(),
            total: 0,
        }))
    }
}

impl Failures {
    /// Records a failure that no program was told of, such as a skipped value.
    pub fn note(&self, error: &Error) {
        self.record(error, None, None);
    }

    pub fn record(&self, error: &Error, view: Option<&str>, user: Option<u32>) {
        let mut log = self.0.lock();
        let fingerprint = log.fingerprints.hash_one((error, view, user));
        let oldest_kept = log.recent.front().map_or(0, |(number, _)| *number);
        // An error that a program gets must be explained, so it returns once it has scrolled away.
        if log.seen.get(&fingerprint).is_some_and(|&number| view.is_none() || number >= oldest_kept) {
            return;
        }
        let number = log.total;
        log.total += 1;
        log.seen.put(fingerprint, number);
        if log.seen.len() > REPEATS_TRACKED.get() {
            log.seen.pop_lru();
        }
        if log.recent.len() == RECORDS_KEPT {
            log.recent.drain(..RECORDS_KEPT / 4);
        }
        log.recent.push_back((number, Failure::new(error, view, user)));
        drop(log);
        match view {
            Some(view) => tracing::warn!("{view}: {error}"),
            None => tracing::warn!("{error}"),
        }
    }

    pub fn recent(&self) -> Vec<Failure> {
        self.0.lock().recent.iter().map(|(_, failure)| failure.clone()).collect()
    }

    pub fn total(&self) -> u64 {
        self.0.lock().total
    }
}
