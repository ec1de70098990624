//! Permits for memory that no cache holds.

use std::collections::BTreeMap;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A semaphore of bytes. Waiters are served in the order in which their patience runs out, so none starves.
pub struct Permits {
    capacity: usize,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    held: usize,
    tickets: u64,
    waiting: BTreeMap<(Instant, u64), (usize, SyncSender<()>)>,
}

pub struct Permit<'a> {
    permits: &'a Permits,
    bytes: usize,
}

impl Permits {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, queue: Mutex::default() }
    }

    /// Two jobs may always run, however large: those of one scan mostly hold the same pages.
    pub fn acquire(&self, bytes: usize, patience: Duration) -> Permit<'_> {
        let bytes = bytes.min(self.capacity / 2);
        let mut queue = self.queue.lock();
        if queue.waiting.is_empty() && queue.held + bytes <= self.capacity {
            queue.held += bytes;
        } else {
            let (grant, granted) = sync_channel(1);
            queue.tickets += 1;
            let place = (Instant::now() + patience, queue.tickets);
            queue.waiting.insert(place, (bytes, grant));
            queue.grant(self.capacity);
            drop(queue);
            _ = granted.recv();
        }
        Permit { permits: self, bytes }
    }
}

impl Queue {
    fn grant(&mut self, capacity: usize) {
        while let Some(first) = self.waiting.first_entry().filter(|first| self.held + first.get().0 <= capacity) {
            let (bytes, grant) = first.remove();
            self.held += bytes;
            _ = grant.send(());
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut queue = self.permits.queue.lock();
        queue.held -= self.bytes;
        queue.grant(self.permits.capacity);
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn an_impatient_job_overtakes_those_that_can_wait() {
        let (permits, order) = (Permits::new(2), Mutex::new(Vec::new()));
        let (_busy, blocker) = (permits.acquire(1, Duration::ZERO), permits.acquire(1, Duration::ZERO));
        thread::scope(|scope| {
            for (earlier, hours) in [1, 2, 0].into_iter().enumerate() {
                let (permits, order) = (&permits, &order);
                scope.spawn(move || {
                    let _permit = permits.acquire(1, Duration::from_hours(hours));
                    order.lock().push(hours);
                });
                while permits.queue.lock().waiting.len() == earlier {
                    thread::yield_now();
                }
            }
            drop(blocker);
        });
        assert_eq!(order.into_inner(), [0, 1, 2]);
    }
}
