//! Downloads that wait for the disk cache. Making an entry costs about as much as rendering a small file, so
//! small ones wait until their reader may be done, or room runs out.

use std::time::Duration;

use tokio::sync::futures::Notified;
use tokio::sync::{Notify, OwnedSemaphorePermit};

use super::Allowance;

const WRITE_AT_ONCE_FROM: u64 = 256 << 10;
const DEFERRAL: Duration = Duration::from_secs(1);
const WRITERS: usize = 4;
/// What a download counts for at least, which bounds their number.
const SMALLEST_COST: u64 = 8 << 10;

pub(super) struct Unwritten {
    room: Allowance,
    writers: Allowance,
    hurry: Notify,
}

pub(super) struct Admitted<'a> {
    writers: &'a Allowance,
    room: OwnedSemaphorePermit,
    /// For one that may wait.
    hurry: Option<Notified<'a>>,
}

impl Unwritten {
    pub fn new(capacity: usize) -> Self {
        Self { room: Allowance::new(capacity), writers: Allowance::new(WRITERS), hurry: Notify::new() }
    }

    pub async fn admit(&self, len: u64) -> Admitted<'_> {
        // Made first, so that a download which had to wait for room hears its own call to hurry.
        let hurry = (len < WRITE_AT_ONCE_FROM).then(|| self.hurry.notified());
        Admitted { writers: &self.writers, room: self.take_room(len.max(SMALLEST_COST)).await, hurry }
    }

    pub async fn flush(&self) {
        drop(self.take_room(u64::MAX).await);
    }

    async fn take_room(&self, len: u64) -> OwnedSemaphorePermit {
        if (self.room.left.available_permits() as u64) < len {
            self.hurry.notify_waiters();
        }
        self.room.take(len).await
    }
}

impl Admitted<'_> {
    /// To be held while it is written.
    pub async fn turn(self) -> [OwnedSemaphorePermit; 2] {
        if let Some(hurry) = self.hurry {
            _ = tokio::time::timeout(DEFERRAL, hurry).await;
        }
        [self.room, self.writers.take(1).await]
    }
}
