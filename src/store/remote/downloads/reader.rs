//! Serves ranges of one object from its extents, and starts the requests for what they lack.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use tokio::sync::OwnedSemaphorePermit;

use super::extents::{Extent, Extents, Flight, State, normalize, split, total_len};
use super::{Downloads, SMALLEST_MISS, Table, name};
use crate::cache::Fingerprint;
use crate::report::{Error, Kind, Result};
use crate::store::{ObjectReader, stale};
use crate::work;

#[derive(Clone)]
pub(super) struct Reader {
    pub downloads: Arc<Downloads>,
    pub table: Arc<Table>,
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
            matches!(extent.state, State::InMemory) && !self.downloads.memory.contains(&self.key(&extent.range))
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
        let turn = tokio::select! {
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
        let unwritten = downloads.unwritten.admit(len).await;
        _ = flight.outcome.set(Ok(bytes.clone()));
        drop(turn);
        let unwritten = unwritten.turn().await;
        let table = self.table.clone();
        work::spawn(move || {
            let is_kept = disk.put(table.object.version, &name(&range), &bytes);
            table.extents.lock().set(range, if is_kept { State::OnDisk } else { State::InMemory });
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
