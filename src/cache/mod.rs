//! The memory budget; key to bytes, in memory and on disk.

mod budget;
mod disk;
mod memory;
mod permits;

use std::hash::{Hash, Hasher};

pub use budget::Budget;
pub use disk::DiskCache;
pub use memory::{MemoryCache, Usage, Weigh};
pub use permits::Permits;
use xxhash_rust::xxh3::Xxh3Default;

/// Stands for everything that was hashed into it, without revealing any of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(pub u128);

impl Fingerprint {
    pub fn of(value: impl Hash) -> Self {
        struct Collect(Vec<u8>);
        impl Hasher for Collect {
            fn write(&mut self, bytes: &[u8]) {
                self.0.extend_from_slice(bytes);
            }
            fn finish(&self) -> u64 {
                xxhash_rust::xxh3::xxh3_64(&self.0)
            }
        }
        let mut hashed = Collect(Vec::with_capacity(256));
        value.hash(&mut hashed);
        Self(xxhash_rust::xxh3::xxh3_128(&hashed.0))
    }
}

fn checksum(parts: [&[u8]; 2]) -> [u8; 8] {
    let mut hasher = Xxh3Default::new();
    parts.iter().for_each(|part| hasher.update(part));
    hasher.digest().to_le_bytes()
}
