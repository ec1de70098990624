//! Reads remote objects through memory and the disk cache, so that no byte is downloaded twice.
//!
//! All readers of one version share a table of its extents. The table's lock is never held
//! across a request. `Budget::fetched` is shared out among the cache, the tables and prefetches
//! under way. Bytes that wait for the disk are the newest in the cache.

mod extents;
mod reader;
mod unwritten;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use extents::{Extent, Extents, State};
use parking_lot::Mutex;
use reader::Reader;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use unwritten::Unwritten;

use super::RemoteOptions;
use crate::cache::{DiskCache, Fingerprint, MemoryCache, Weigh};
use crate::report::{Report, Result};
use crate::store::{Object, ObjectReader, Surroundings};
use crate::work;

/// A shorter request takes just as long.
const SMALLEST_MISS: u64 = 64 << 10;
/// Several requests of this size outrun one large one, and the first bytes come sooner.
const LARGEST_REQUEST: u64 = 2 << 20;

#[async_trait]
pub trait Origin: Send + Sync + 'static {
    /// The bytes of `range` in this very version of the object.
    async fn fetch(&self, object: &Object, range: Range<u64>) -> Result<Bytes>;

    fn describe(&self, path: &Path) -> String;
}

pub struct Downloads {
    origin: Arc<dyn Origin>,
    report: Arc<Report>,
    disk: Option<Arc<DiskCache>>,
    memory: MemoryCache<(Fingerprint, Range<u64>), Bytes>,
    tables: MemoryCache<Fingerprint, Table>,
    largest_request: u64,
    prefetch_requests: Allowance,
    prefetch_bytes: Allowance,
    unwritten: Unwritten,
}

struct Table {
    object: Object,
    extents: Mutex<Extents>,
    /// Keep one slow object from occupying every request, or every prefetch.
    requests: Allowance,
    prefetch_bytes: Allowance,
}

impl Weigh for Table {
    fn weight(&self) -> usize {
        512 + (self.object.size / LARGEST_REQUEST).min(4096) as usize * 64
    }
}

impl Downloads {
    pub fn new(origin: Arc<dyn Origin>, options: &RemoteOptions, surroundings: &Surroundings) -> Arc<Self> {
        let percent = |percent: usize| surroundings.budget.fetched() / 100 * percent;
        Arc::new(Self {
            origin,
            report: surroundings.report.clone(),
            disk: surroundings.disk.clone(),
            memory: MemoryCache::first_in_first_out(percent(60)),
            tables: MemoryCache::new(percent(5)),
            largest_request: (percent(5) as u64).clamp(SMALLEST_MISS, LARGEST_REQUEST),
            prefetch_requests: Allowance::new(options.background_requests()),
            prefetch_bytes: Allowance::new(percent(35)),
            unwritten: Unwritten::new(percent(50)),
        })
    }

    pub fn open(self: &Arc<Self>, object: &Object) -> Result<Box<dyn ObjectReader>> {
        let table = self.tables.get_or_load(&object.version, || {
            let table = Table {
                object: object.clone(),
                extents: Mutex::default(),
                requests: Allowance::new(self.prefetch_requests.total / 2),
                prefetch_bytes: Allowance::new(self.prefetch_bytes.total / 4 * 3),
            };
            self.look_at_disk(&table);
            Ok(table)
        })?;
        Ok(Box::new(Reader { downloads: self.clone(), table }))
    }

    pub fn flush(&self) {
        work::runtime().block_on(self.unwritten.flush());
    }

    /// Brings the table up to date with the disk cache, which other mounts fill and trim too.
    fn look_at_disk(&self, table: &Table) {
        let Some(disk) = &self.disk else { return };
        let mut extents = table.extents.lock();
        let whole = 0..table.object.size;
        let mut stored: Vec<_> = disk.names(table.object.version).iter().filter_map(|name| parse_name(name)).collect();
        stored.retain(|range| !range.is_empty() && range.end <= whole.end);
        // The longest first, since an entry that overlaps one taken earlier is passed over.
        let order = |range: &Range<u64>| (std::cmp::Reverse(range.end - range.start), range.start);
        stored.sort_unstable_by_key(order);
        for Extent { range, state } in Vec::from_iter(extents.touching(&whole).cloned()) {
            if matches!(state, State::OnDisk) && stored.binary_search_by_key(&order(&range), order).is_err() {
                extents.set(range, State::InMemory);
            }
        }
        for range in stored {
            if extents.is_vacant(&range) {
                extents.set(range, State::OnDisk);
            }
        }
    }
}

/// A first-come, first-served semaphore that grants even a claim larger than itself.
struct Allowance {
    total: usize,
    left: Arc<Semaphore>,
}

impl Allowance {
    fn new(total: usize) -> Self {
        let total = total.clamp(1, u32::MAX as usize);
        Self { total, left: Arc::new(Semaphore::new(total)) }
    }

    async fn take(&self, amount: u64) -> OwnedSemaphorePermit {
        let amount = amount.min(self.total as u64) as u32;
        self.left.clone().acquire_many_owned(amount).await.expect("the semaphore is never closed")
    }
}

fn name(range: &Range<u64>) -> String {
    format!("{}-{}", range.start, range.end)
}

fn parse_name(name: &str) -> Option<Range<u64>> {
    let (start, end) = name.split_once('-')?;
    Some(start.parse().ok()?..end.parse().ok()?)
}
