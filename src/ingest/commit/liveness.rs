//! Tells a manifest whose writer is at work from one whose writer is gone.
//!
//! On local disk the writer locks it. In a bucket it names its process, which settles the matter on
//! the same machine, and rewrites it every few seconds for the sake of other machines.

use std::fs::{self, File, TryLockError};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::manifest::Manifest;
use crate::report::Result;
use crate::store::{Entry, Object, Store};
use crate::work::Cancel;

pub const HEARTBEAT: Duration = Duration::from_secs(5);
/// A writer that is silent for this long gives up.
pub const LEASE: Duration = Duration::from_secs(30);
/// Longer than the lease, by the time that a request in flight may take to land.
const GIVEN_UP_AFTER: Duration = Duration::from_secs(45);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    /// The boot and the namespace in which `id` means something.
    scope: String,
    id: u32,
    started: u64,
}

impl Process {
    pub fn current() -> Option<Self> {
        Self::running(std::process::id())
    }

    fn running(id: u32) -> Option<Self> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        let scope = format!("{} {}", boot.trim(), fs::read_link("/proc/self/ns/pid").ok()?.display());
        let status = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        let mut fields = status.rsplit_once(") ")?.1.split(' ');
        fields.next().filter(|state| *state != "Z")?;
        Some(Self { scope, id, started: fields.nth(18)?.parse().ok()? })
    }

    /// `None` where only waiting can tell: on another machine, or where others' processes are hidden.
    fn is_running(&self) -> Option<bool> {
        let current = Self::current().filter(|current| current.scope == self.scope && current != self)?;
        match Self::running(self.id) {
            Some(found) => Some(found == *self),
            None => Self::running(1).filter(|first| first.scope == current.scope).map(|_| false),
        }
    }
}

/// A manifest that is gone by now counts as live: its writer has just finished.
pub fn is_abandoned(store: &dyn Store, object: &Object, manifest: &Manifest, cancel: &Cancel) -> Result<bool> {
    let is_unchanged = || -> Result<bool> {
        Ok(
            matches!(store.stat(&object.path)?, Some(Entry::File(now)) if (&now.etag, now.size) == (&object.etag, object.size)),
        )
    };
    let running = if store.is_local() {
        File::open(&object.path).ok().and_then(|file| match file.try_lock_shared() {
            Ok(()) => Some(false),
            Err(TryLockError::WouldBlock) => Some(true),
            Err(TryLockError::Error(_)) => manifest.process.as_ref()?.is_running(),
        })
    } else {
        manifest.process.as_ref().and_then(Process::is_running)
    };
    match running {
        Some(running) => return Ok(!running && is_unchanged()?),
        None if store.is_local() => return Ok(false),
        None => {}
    }
    let since = Instant::now();
    while is_unchanged()? {
        if since.elapsed() >= GIVEN_UP_AFTER {
            return Ok(true);
        }
        cancel.check()?;
        thread::sleep(Duration::from_millis(500));
    }
    Ok(false)
}
