//! Reads remote objects through memory and the disk cache, so that no byte is downloaded twice.
//!
//! All readers of one version share a table of its extents. The table's lock is never held
//! across a request. `Budget::fetched` is shared out among the cache, the tables, prefetches
//! under way and bytes that wait for the disk.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::RemoteOptions;
use super::extents::{Extent, Extents, Flight, State, normalize, split, total_len};
use crate::cache::{DiskCache, Fingerprint, MemoryCache, Weigh};
use crate::report::{Error, Kind, Report, Result};
use crate::store::{Object, ObjectReader, Surroundings, stale};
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
    unwritten_bytes: Allowance,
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
            memory: MemoryCache::new(percent(50)),
            tables: MemoryCache::new(percent(5)),
            largest_request: (percent(5) as u64).clamp(SMALLEST_MISS, LARGEST_REQUEST),
            prefetch_requests: Allowance::new(options.background_requests()),
            prefetch_bytes: Allowance::new(percent(35)),
            unwritten_bytes: Allowance::new(percent(10)),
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
        drop(work::runtime().block_on(self.unwritten_bytes.take(u64::MAX)));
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

#[derive(Clone)]
struct Reader {
    downloads: Arc<Downloads>,
    table: Arc<Table>,
}

impl ObjectReader for Reader {
    fn read(&mut self, range: Range<u64>, wanted_until: u64) -> Result<Bytes> {
        let bytes = match range.end <= self.table.object.size {
            true => self.assemble(&range, self.demand(&range, wanted_until)),
            false => Err(Error::corrupt("a range lies past the end of the file")),
        };
        bytes.map_err(|error| error.in_file(self.downloads.origin.describe(&self.table.object.path)))
    }

    fn prefetch(&mut self, ranges: &[Range<u64>]) {
        let downloads = &self.downloads;
        let mut extents = self.table.extents.lock();
        let gaps = self.gaps(&mut extents, ranges);
        // With no disk to spill to, more than this would be evicted before it is read.
        let mut room = if downloads.disk.is_some() { u64::MAX } else { downloads.memory.capacity() as u64 / 2 };
        for request in extents.join_nearby(gaps).into_iter().flat_map(|gap| split(gap, downloads.largest_request)) {
            let Some(left) = room.checked_sub(request.end - request.start) else { break };
            room = left;
            self.launch(&mut extents, request);
        }
    }

    fn uncached(&mut self, ranges: &[Range<u64>]) -> u64 {
        self.downloads.look_at_disk(&self.table);
        total_len(&self.gaps(&mut self.table.extents.lock(), ranges))
    }
}

impl Reader {
    fn key(&self, range: &Range<u64>) -> (Fingerprint, Range<u64>) {
        (self.table.object.version, range.clone())
    }

    /// What `ranges` lack, once the extents that memory has dropped are forgotten.
    fn gaps(&self, extents: &mut Extents, ranges: &[Range<u64>]) -> Vec<Range<u64>> {
        let is_evicted = |extent: &&Extent| {
            matches!(extent.state, State::InMemory) && self.downloads.memory.get(&self.key(&extent.range)).is_none()
        };
        let mut gaps = Vec::new();
        for range in normalize(ranges, self.table.object.size) {
            for evicted in Vec::from_iter(extents.touching(&range).filter(is_evicted).cloned()) {
                extents.remove(&evicted.range);
            }
            gaps.extend(extents.gaps(&range));
        }
        gaps
    }

    /// The extents that cover `range`, with the missing ones on their way ahead of any prefetch.
    fn demand(&self, range: &Range<u64>, wanted_until: u64) -> Vec<Extent> {
        let mut extents = self.table.extents.lock();
        let widest = range.start..wanted_until.clamp(range.end, range.end + SMALLEST_MISS);
        let mut gaps = self.gaps(&mut extents, &[widest]);
        gaps.retain(|gap| gap.start < range.end);
        if let Some(last) = gaps.last_mut() {
            last.end = last.end.min(range.end.max(last.start + SMALLEST_MISS));
        }
        for request in gaps.into_iter().flat_map(|gap| split(gap, self.downloads.largest_request)) {
            self.launch(&mut extents, request);
        }
        let covering = Vec::from_iter(extents.touching(range).cloned());
        for extent in &covering {
            if let State::InFlight(flight) = &extent.state {
                flight.awaited.notify_one();
            }
        }
        covering
    }

    fn assemble(&self, range: &Range<u64>, covering: Vec<Extent>) -> Result<Bytes> {
        let part_of = |extent: &Extent| {
            let (start, end) = (range.start.max(extent.range.start), range.end.min(extent.range.end));
            match self.bytes_of(extent)? {
                Some(bytes) => {
                    Ok(bytes.slice((start - extent.range.start) as usize..(end - extent.range.start) as usize))
                }
                None => self.assemble(&(start..end), self.demand_again(extent, &(start..end))),
            }
        };
        if let [only] = &covering[..] {
            return part_of(only);
        }
        let mut joined = Vec::with_capacity(range.end.saturating_sub(range.start) as usize);
        for extent in &covering {
            joined.extend_from_slice(&part_of(extent)?);
        }
        Ok(joined.into())
    }

    /// `None` if the caches have lost them.
    fn bytes_of(&self, extent: &Extent) -> Result<Option<Bytes>> {
        if let State::InFlight(flight) = &extent.state {
            return flight.outcome.wait().clone().map(Some);
        }
        let Downloads { memory, disk, report, .. } = &*self.downloads;
        let loaded = memory.get_or_load(&self.key(&extent.range), || {
            let stored = disk.as_ref().and_then(|disk| disk.get(self.table.object.version, &name(&extent.range)));
            stored.inspect(|_| report.counters.disk_cache_hits.add(1)).ok_or_else(|| Error::new(Kind::NotFound, ""))
        });
        Ok(loaded.ok().map(|bytes| Bytes::clone(&bytes)))
    }

    /// Downloads a lost extent whole, so that a damaged entry on disk is replaced.
    fn demand_again(&self, lost: &Extent, wanted: &Range<u64>) -> Vec<Extent> {
        // Its neighbours have often been trimmed too, and prefetches should know.
        self.downloads.look_at_disk(&self.table);
        let mut extents = self.table.extents.lock();
        let is_unchanged = |now: &Extent| now.range == lost.range && !matches!(now.state, State::InFlight(_));
        if extents.touching(&lost.range).any(is_unchanged) {
            let flight = self.launch(&mut extents, lost.range.clone());
            flight.awaited.notify_one();
            return vec![Extent { range: lost.range.clone(), state: State::InFlight(flight) }];
        }
        drop(extents);
        self.demand(wanted, wanted.end)
    }

    fn launch(&self, extents: &mut Extents, range: Range<u64>) -> Arc<Flight> {
        let flight = Arc::new(Flight::default());
        extents.set(range.clone(), State::InFlight(flight.clone()));
        work::runtime().spawn(self.clone().fly(range, flight.clone()));
        flight
    }

    async fn fly(self, range: Range<u64>, flight: Arc<Flight>) {
        let downloads = &self.downloads;
        let len = range.end - range.start;
        let _turn = tokio::select! {
            biased;
            () = flight.awaited.notified() => None,
            turn = self.turn_to_prefetch(len) => Some(turn),
        };
        let bytes = match self.download(&range).await {
            Ok(bytes) => bytes,
            Err(error) => {
                // Forgotten first, so that whoever hears of the failure can try again.
                self.table.extents.lock().remove(&range);
                _ = flight.outcome.set(Err(error));
                return;
            }
        };
        downloads.memory.insert(self.key(&range), Arc::new(bytes.clone()));
        let Some(disk) = downloads.disk.clone() else {
            self.table.extents.lock().set(range, State::InMemory);
            _ = flight.outcome.set(Ok(bytes));
            return;
        };
        // Taken before a reader has the bytes, so that `flush` waits for all that was read.
        let unwritten = downloads.unwritten_bytes.take(len).await;
        _ = flight.outcome.set(Ok(bytes.clone()));
        let table = self.table.clone();
        work::spawn(move || {
            disk.put(table.object.version, &name(&range), &bytes);
            table.extents.lock().set(range, State::OnDisk);
            drop(unwritten);
        });
    }

    async fn turn_to_prefetch(&self, len: u64) -> [OwnedSemaphorePermit; 3] {
        // Counting a short request as a longer one bounds the number of one object's prefetches too.
        let least = self.table.prefetch_bytes.total.div_ceil((self.table.requests.total / 2).max(1)) as u64;
        [
            self.table.prefetch_bytes.take(len.max(least)).await,
            self.downloads.prefetch_bytes.take(len).await,
            self.downloads.prefetch_requests.take(1).await,
        ]
    }

    async fn download(&self, range: &Range<u64>) -> Result<Bytes> {
        let _request = self.table.requests.take(1).await;
        let fetch = self.downloads.origin.fetch(&self.table.object, range.clone());
        // A panic in the client must not leave readers waiting for ever.
        match AssertUnwindSafe(fetch).catch_unwind().await {
            Ok(Ok(bytes)) if bytes.len() as u64 == range.end - range.start => Ok(bytes),
            Ok(Err(error)) if matches!(error.kind(), Kind::NotFound | Kind::Stale) => Err(stale()),
            Ok(Err(error)) => Err(error),
            Ok(Ok(_)) | Err(_) => Err(Error::new(Kind::Unavailable, "the reply did not hold the range asked for")),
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
