//! Running totals, shown in `status.json`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Counters {
    /// HTTP requests to a remote store, retries included.
    pub requests: Counter,
    /// Those of them that were not for a file's contents.
    pub listing_requests: Counter,
    /// Bytes read from the source, local or remote.
    pub bytes_fetched: Counter,
    pub directories_listed: Counter,
    pub footers_read: Counter,
    pub pages_decoded: Counter,
    pub segments_rendered: Counter,
    pub segments_measured: Counter,
    pub bytes_served: Counter,
    pub disk_cache_hits: Counter,
    pub files_written: Counter,
}
