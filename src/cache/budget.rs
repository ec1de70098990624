//! How `--memory` is shared out, and permits for memory that no cache holds.

use parking_lot::{Condvar, Mutex};

/// The shares add up to 80%. The rest is for listings, inodes and the allocator's slack.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub total: usize,
}

impl Budget {
    pub const SMALLEST: usize = 32 << 20;

    fn percent(self, percent: usize) -> usize {
        self.total / 100 * percent
    }

    pub fn footers(self) -> usize {
        self.percent(10)
    }

    pub fn indexes(self) -> usize {
        self.percent(3)
    }

    /// Decompressed pages that a later segment needs too. A local source has the share for fetching to spare.
    pub fn pages(self, is_local: bool) -> usize {
        self.percent(20) + if is_local { self.fetched() / 2 } else { 0 }
    }

    /// Rendered text, read-ahead included.
    pub fn text(self) -> usize {
        self.percent(15)
    }

    /// Bytes from a remote store.
    pub fn fetched(self) -> usize {
        self.percent(17)
    }

    /// What running jobs hold.
    pub fn jobs(self) -> usize {
        self.percent(15)
    }
}

/// A first-come, first-served semaphore of bytes.
pub struct Permits {
    capacity: usize,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    held: usize,
    next_ticket: u64,
    serving: u64,
}

pub struct Permit<'a> {
    permits: &'a Permits,
    bytes: usize,
}

impl Permits {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, queue: Mutex::default(), changed: Condvar::new() }
    }

    /// Two jobs may always run, however large: those of one scan mostly hold the same pages.
    pub fn acquire(&self, bytes: usize) -> Permit<'_> {
        let bytes = bytes.min(self.capacity / 2);
        let mut queue = self.queue.lock();
        let ticket = queue.next_ticket;
        queue.next_ticket += 1;
        self.changed.wait_while(&mut queue, |queue| queue.serving != ticket || queue.held + bytes > self.capacity);
        queue.serving += 1;
        queue.held += bytes;
        self.changed.notify_all();
        Permit { permits: self, bytes }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.permits.queue.lock().held -= self.bytes;
        self.permits.changed.notify_all();
    }
}
