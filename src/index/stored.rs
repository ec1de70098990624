//! Keeps finished measurements, in memory and across mounts.
//!
//! An entry is 64-bit words: records of a two-word key, a count, and that many words. A key is a
//! column's fingerprint, or zero and a chunk number for a page map.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::cache::{DiskCache, Fingerprint, MemoryCache, Usage, Weigh};
use crate::decode::ParquetFile;

const ENTRY_NAME: &str = "index";
/// A smaller file is measured again about as soon as its entry is read or written. So that entry has
/// no page maps, is written late, and is not merged with what another process may have added.
const LARGE_FILE_BYTES: u64 = 1 << 20;

pub struct Index {
    memory: MemoryCache<Fingerprint, FileIndex>,
    disk: Option<Arc<DiskCache>>,
    merging: Mutex<()>,
}

#[derive(Clone, Default)]
pub struct FileIndex {
    records: HashMap<u128, Vec<u64>>,
}

impl FileIndex {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// The column's length in each segment.
    pub fn lengths(&self, column: Fingerprint) -> Option<&[u64]> {
        self.records.get(&column.0).map(Vec::as_slice)
    }

    fn to_bytes(&self) -> Vec<u8> {
        let record = |(key, words): (&u128, &Vec<u64>)| {
            [[(key >> 64) as u64, *key as u64, words.len() as u64].as_slice(), words].concat()
        };
        self.records.iter().flat_map(record).flat_map(u64::to_le_bytes).collect()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let words: Vec<u64> = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
        let (mut rest, mut records) = (&words[..], HashMap::new());
        while let Some(&[high, low, count]) = rest.split_off(..3) {
            records.insert(u128::from(high) << 64 | u128::from(low), rest.split_off(..count as usize)?.to_vec());
        }
        Some(Self { records })
    }
}

impl Weigh for FileIndex {
    fn weight(&self) -> usize {
        self.records.values().map(|words| 64 + 8 * words.len()).sum()
    }
}

impl Index {
    pub fn new(capacity: usize, disk: Option<Arc<DiskCache>>) -> Self {
        Self { memory: MemoryCache::new(capacity), disk, merging: Mutex::default() }
    }

    pub fn usage(&self) -> Usage {
        self.memory.usage()
    }

    pub fn load(&self, version: Fingerprint) -> Arc<FileIndex> {
        self.memory.get(&version).unwrap_or_else(|| {
            let stored = self
                .disk
                .as_ref()
                .and_then(|disk| FileIndex::from_bytes(&disk.get(version, ENTRY_NAME)?))
                .map(Arc::new);
            stored.inspect(|stored| self.memory.insert(version, stored.clone())).unwrap_or_default()
        })
    }

    pub fn restore_page_maps(&self, file: &ParquetFile) {
        if file.object.size >= LARGE_FILE_BYTES {
            for (key, words) in &self.load(file.object.version).records {
                if let Ok(chunk) = u32::try_from(*key) {
                    file.import_page_map(chunk as usize, words);
                }
            }
        }
    }

    /// Adds to what is known of the file. `lengths` goes by segment, and then by the order of `columns`.
    pub fn save(&self, file: &ParquetFile, columns: &[Fingerprint], lengths: &[u64]) {
        let (version, is_large) = (file.object.version, file.object.size >= LARGE_FILE_BYTES);
        let page_maps = if is_large { file.export_page_maps() } else { Vec::new() };
        let _one_at_a_time = self.merging.lock();
        let known = if is_large { self.load(version) } else { self.memory.get(&version).unwrap_or_default() };
        let mut index = Arc::unwrap_or_clone(known);
        for (position, column) in columns.iter().enumerate() {
            index.records.insert(column.0, lengths.iter().skip(position).step_by(columns.len()).copied().collect());
        }
        index.records.extend(page_maps.into_iter().map(|(chunk, words)| (chunk as u128, words)));
        match &self.disk {
            Some(disk) if is_large => _ = disk.put(version, ENTRY_NAME, &index.to_bytes()),
            Some(disk) => disk.put_soon(version, ENTRY_NAME, index.to_bytes()),
            None => {}
        }
        self.memory.insert(version, Arc::new(index));
    }
}
