//! What each process has cost in measuring that it did not ask for in so many words.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use indicatif::HumanBytes;
use lru::LruCache;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::Caller;
use crate::report::{Error, Kind, Result};

/// What a lister may spend on small local views.
const MEASURING_TIME: Duration = Duration::from_millis(100);
const PROCESSES_TRACKED: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

pub(super) struct Allowances(Mutex<LruCache<ProcessKey, Spent>>);

/// The id with the start time, since ids come round again.
pub(super) type ProcessKey = (u32, u64);

#[derive(Default)]
struct Spent {
    time: Duration,
    /// Bytes by inode, for views that were measured and not read.
    downloads: HashMap<u64, u64>,
}

impl Default for Allowances {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(PROCESSES_TRACKED)))
    }
}

impl Allowances {
    fn spent(&self, process: ProcessKey) -> MappedMutexGuard<'_, Spent> {
        MutexGuard::map(self.0.lock(), |processes| processes.get_or_insert_mut(process, Spent::default))
    }

    pub fn time_left(&self, caller: &Caller) -> Option<Duration> {
        MEASURING_TIME.checked_sub(self.spent(caller.process_key()).time)
    }

    pub fn charge_time(&self, caller: &Caller, time: Duration) {
        self.spent(caller.process_key()).time += time;
    }

    pub fn charge_download(&self, caller: &Caller, inode: u64, bytes: u64, limit: u64) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let mut spent = self.spent(caller.process_key());
        let others: u64 = spent.downloads.iter().filter(|(other, _)| **other != inode).map(|(_, bytes)| bytes).sum();
        if others + bytes > limit {
            let (bytes, others, limit) = (HumanBytes(bytes), HumanBytes(others), HumanBytes(limit));
            let cause = format!(
                "the program needs the view's size, and measuring it would download {bytes}, after {others} for views that it did not \
                 read; that is over --measure-limit ({limit}). Run `parquetfs index` on the source, or raise that option"
            );
            return Err(Error::new(Kind::TooLarge, cause));
        }
        let charged = spent.downloads.entry(inode).or_default();
        *charged = bytes.max(*charged);
        Ok(())
    }

    /// The process has gone on to read the view.
    pub fn refund(&self, process: ProcessKey, inode: u64) {
        self.0.lock().get_mut(&process).map(|spent| spent.downloads.remove(&inode));
    }
}
