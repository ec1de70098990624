//! Checksummed entries on disk, in one directory for each source file's version.
//!
//! Entries appear by rename, so several processes may share the cache. Any failure
//! here is a miss: a full or damaged cache costs time and nothing else.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use parking_lot::Mutex;

use super::{Fingerprint, checksum};
use crate::report::{Context, Error, Kind, Result};
use crate::work;

/// Raise this when an entry's layout, the spelling of a value or the choice of segments changes.
const FORMAT_VERSION: u32 = 1;
const CHECKSUM_LEN: usize = 8;
/// What an entry costs at the least: a block of its own and one for its directory.
const SMALLEST_COST: u64 = 8192;
/// The kernel caches a larger write in larger blocks, which are more often memory that was never touched.
const WRITE_BYTES: usize = 64 << 10;
const DEFERRAL: Duration = Duration::from_millis(500);
const MOST_DEFERRED_BYTES: usize = 32 << 20;

pub struct DiskCache {
    root: PathBuf,
    capacity: u64,
    /// Bytes that this process may write before it looks at the cache's size again.
    allowance: AtomicU64,
    trimming: Mutex<()>,
    deferred: Mutex<Deferred>,
    flushing: Mutex<()>,
}

#[derive(Default)]
struct Deferred {
    entries: Vec<(Fingerprint, &'static str, Vec<u8>)>,
    bytes: usize,
}

impl DiskCache {
    pub fn open(directory: &Path, capacity: u64) -> Result<Arc<Self>> {
        let root = directory.join(format!("parquetfs-v{FORMAT_VERSION}"));
        match create_private(&root) {
            Err(error) if error.kind() == io::ErrorKind::StorageFull => {}
            created => {
                created.in_file(directory.display())?;
                let metadata = fs::symlink_metadata(&root).in_file(root.display())?;
                if metadata.uid() != nix::unistd::geteuid().as_raw() || metadata.mode() & 0o077 != 0 {
                    let cause = "the cache must be a directory that only this user can enter";
                    return Err(Error::new(Kind::Denied, cause).in_file(root.display()));
                }
            }
        }
        Ok(Arc::new(Self {
            root,
            capacity,
            allowance: AtomicU64::new(0),
            trimming: Mutex::default(),
            deferred: Mutex::default(),
            flushing: Mutex::default(),
        }))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    fn directory(&self, owner: Fingerprint) -> PathBuf {
        self.root.join(format!("{:032x}", owner.0))
    }

    pub fn names(&self, owner: Fingerprint) -> Vec<String> {
        let entries = fs::read_dir(self.directory(owner)).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    pub fn get(&self, owner: Fingerprint, name: &str) -> Option<Bytes> {
        let mut file = File::open(self.directory(owner).join(name)).ok()?;
        let mut stored = Vec::new();
        file.read_to_end(&mut stored).ok()?;
        let (value, expected) = stored.split_last_chunk::<CHECKSUM_LEN>()?;
        if entry_checksum(owner, name, value) != *expected {
            return None;
        }
        // The modification time orders eviction.
        _ = file.set_modified(SystemTime::now());
        stored.truncate(stored.len() - CHECKSUM_LEN);
        Some(stored.into())
    }

    /// False if the entry was not kept.
    pub fn put(&self, owner: Fingerprint, name: &str, value: &[u8]) -> bool {
        let cost = (value.len() as u64).next_multiple_of(4096).max(SMALLEST_COST);
        if cost > self.capacity / 2 {
            return false;
        }
        self.make_room(cost);
        let write = || -> io::Result<()> {
            let directory = self.directory(owner);
            create_private(&directory)?;
            let mut file = tempfile::NamedTempFile::new_in(&directory)?;
            value.chunks(WRITE_BYTES).try_for_each(|piece| file.write_all(piece))?;
            file.write_all(&entry_checksum(owner, name, value))?;
            file.persist(directory.join(name))?;
            Ok(())
        };
        write().inspect_err(|error| tracing::debug!("not cached: {error}")).is_ok()
    }

    /// For entries that cost more to write than to make: the write waits until no more of them come.
    pub fn put_soon(self: &Arc<Self>, owner: Fingerprint, name: &'static str, value: Vec<u8>) {
        let entry = (owner, name, value);
        let mut deferred = self.deferred.lock();
        deferred.bytes += size_of_val(&entry) + entry.2.capacity();
        deferred.entries.push(entry);
        let (waiting, held) = (deferred.entries.len(), deferred.bytes);
        drop(deferred);
        if held >= MOST_DEFERRED_BYTES {
            self.flush();
        } else if waiting == 1 {
            let cache = self.clone();
            work::runtime().spawn(async move {
                let mut waiting = 0;
                while std::mem::replace(&mut waiting, cache.deferred.lock().entries.len()) < waiting {
                    tokio::time::sleep(DEFERRAL).await;
                }
                work::spawn(move || cache.flush());
            });
        }
    }

    pub fn flush(&self) {
        let _one_at_a_time = self.flushing.lock();
        let deferred = std::mem::take(&mut *self.deferred.lock());
        for (owner, name, value) in deferred.entries {
            self.put(owner, name, &value);
        }
    }

    fn make_room(&self, cost: u64) {
        let spend = || self.allowance.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(cost)).is_ok();
        if spend() {
            return;
        }
        let _one_at_a_time = self.trimming.lock();
        if !spend() {
            // Other processes write here too, so each takes only a small part of the room at a time.
            let allowance = self.capacity / 16;
            self.trim_to(self.capacity - allowance - cost);
            self.allowance.store(allowance, Relaxed);
        }
    }

    fn trim_to(&self, target: u64) {
        let children = |directory: &Path| fs::read_dir(directory).into_iter().flatten().flatten();
        let mut entries: Vec<_> = children(&self.root)
            .filter(|owner| owner.file_name().len() == 32)
            .flat_map(|owner| children(&owner.path()))
            .filter_map(|entry| {
                let metadata = entry.metadata().ok()?;
                Some((metadata.modified().ok()?, metadata.len().max(SMALLEST_COST), entry.path()))
            })
            .collect();
        entries.sort_unstable();
        let mut used: u64 = entries.iter().map(|(_, cost, _)| cost).sum();
        for (_, cost, path) in entries {
            if used <= target {
                break;
            }
            used -= cost;
            _ = fs::remove_file(&path);
            _ = path.parent().map(fs::remove_dir);
        }
    }
}

/// Covers the entry's name too, so that a file which ends up in the wrong place is a miss.
fn entry_checksum(owner: Fingerprint, name: &str, value: &[u8]) -> [u8; CHECKSUM_LEN] {
    checksum([&Fingerprint::of((owner, name)).0.to_le_bytes(), value])
}

fn create_private(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}
