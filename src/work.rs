//! Threads and cancellation. Everything above the network client is plain blocking code.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::{Builder, Runtime};

use crate::report::{Error, Kind, Result};

/// How often a wait looks at its [`Cancel`].
pub const CANCEL_CHECK: Duration = Duration::from_millis(20);

/// Drives network requests. Its pool of blocking threads runs our own jobs.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(cores().min(8)).max_blocking_threads(2048).enable_all();
        builder.build().expect("a process can start threads")
    });
    &RUNTIME
}

pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

pub fn spawn(job: impl FnOnce() + Send + 'static) {
    runtime().spawn_blocking(job);
}

/// Tells long work that nobody waits for it any more.
#[derive(Clone, Default)]
pub struct Cancel {
    cancelled: Arc<AtomicBool>,
    deadline: Option<Instant>,
}

impl Cancel {
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// The same token, which also gives up after `limit`.
    pub fn within(&self, limit: Duration) -> Self {
        Self { cancelled: self.cancelled.clone(), deadline: Some(Instant::now() + limit) }
    }

    pub fn check(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) || self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Error::new(Kind::Interrupted, "interrupted"));
        }
        Ok(())
    }

    /// Waits for a lock that is held across slow work.
    pub fn lock<'a, T>(&self, mutex: &'a Mutex<T>) -> Result<MutexGuard<'a, T>> {
        loop {
            match mutex.try_lock_for(CANCEL_CHECK) {
                Some(guard) => return Ok(guard),
                None => self.check()?,
            }
        }
    }
}

/// Maps `items` on up to `width` threads, in order. Stops at the earliest item that fails.
pub fn try_map<T: Sync, R: Send>(items: &[T], width: usize, map: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    if items.len() < 2 || width < 2 {
        return items.iter().map(map).collect();
    }
    let next = AtomicUsize::new(0);
    let results = Mutex::new(Vec::with_capacity(items.len()));
    let drain = || {
        loop {
            let position = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(position) else { break };
            let result = map(item);
            if result.is_err() {
                next.fetch_max(items.len(), Relaxed);
            }
            results.lock().push((position, result));
        }
    };
    thread::scope(|scope| {
        for _ in 1..width.min(items.len()) {
            scope.spawn(drain);
        }
        drain();
    });
    let mut results = results.into_inner();
    results.sort_unstable_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}
