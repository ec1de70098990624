//! A cache bounded in bytes, in which callers who want the same value share one load.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use lru::{DefaultHasher, LruCache};
use parking_lot::Mutex;
use serde::Serialize;

use crate::report::{Result, catch_panic};

/// What the key, the list node and the `Arc` of one entry cost.
const ENTRY_OVERHEAD: usize = 160;
/// Bounds the work of one insertion when most entries are in use.
const MOST_SPARED: usize = 16;

pub trait Weigh {
    /// Heap bytes that the value keeps alive.
    fn weight(&self) -> usize;
}

impl Weigh for bytes::Bytes {
    fn weight(&self) -> usize {
        self.len()
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Usage {
    pub bytes: usize,
    pub hits: u64,
    pub misses: u64,
}

pub struct MemoryCache<K, V> {
    capacity: usize,
    state: Mutex<State<K, V>>,
}

type Load<V> = Arc<OnceLock<Result<Arc<V>>>>;

struct State<K, V> {
    ready: LruCache<K, (Arc<V>, usize)>,
    loading: HashMap<K, Load<V>, DefaultHasher>,
    usage: Usage,
    use_renews: bool,
}

impl<K: Hash + Eq + Clone, V: Weigh> MemoryCache<K, V> {
    /// Evicts what was used longest ago.
    pub fn new(capacity: usize) -> Self {
        let (ready, loading) = (LruCache::unbounded(), HashMap::default());
        Self { capacity, state: Mutex::new(State { ready, loading, usage: Usage::default(), use_renews: true }) }
    }

    /// Evicts what was put in longest ago, for a scan, which wants what it has yet to use.
    pub fn first_in_first_out(capacity: usize) -> Self {
        let mut cache = Self::new(capacity);
        cache.state.get_mut().use_renews = false;
        cache
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn usage(&self) -> Usage {
        self.state.lock().usage
    }

    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        self.state.lock().hit(key)
    }

    pub fn contains(&self, key: &K) -> bool {
        self.state.lock().ready.contains(key)
    }

    pub fn is_loading(&self, key: &K) -> bool {
        self.state.lock().loading.contains_key(key)
    }

    /// A failed load is shared with those who waited for it, and is not kept.
    pub fn get_or_load(&self, key: &K, load: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        let mut state = self.state.lock();
        if let Some(value) = state.hit(key) {
            return Ok(value);
        }
        if let Some(theirs) = state.loading.get(key).cloned() {
            state.usage.hits += 1;
            drop(state);
            return theirs.wait().clone();
        }
        let ours = Load::default();
        state.loading.insert(key.clone(), ours.clone());
        state.usage.misses += 1;
        drop(state);

        let result = catch_panic(load).map(Arc::new);
        if let Ok(value) = &result {
            self.insert(key.clone(), value.clone());
        }
        self.state.lock().loading.remove(key);
        ours.get_or_init(|| result).clone()
    }

    /// An entry that is in use stays, since evicting it would free nothing. So the pages of a very wide
    /// table, or one value larger than the cache, are not made again for each read.
    pub fn insert(&self, key: K, value: Arc<V>) {
        let weight = value.weight() + ENTRY_OVERHEAD;
        let mut state = self.state.lock();
        // Freed after the lock is released.
        let mut evicted = Vec::from_iter(state.ready.put(key, (value, weight)));
        state.usage.bytes = state.usage.bytes + weight - evicted.first().map_or(0, |(_, weight)| *weight);
        let mut spared = 0;
        while state.usage.bytes > self.capacity && state.ready.len() > 1 && spared < MOST_SPARED {
            let Some((key, oldest)) = state.ready.pop_lru() else { break };
            if Arc::strong_count(&oldest.0) > 1 {
                state.ready.put(key, oldest);
                spared += 1;
            } else {
                state.usage.bytes -= oldest.1;
                evicted.push(oldest);
            }
        }
        drop(state);
    }

    pub fn remove(&self, key: &K) -> Option<Arc<V>> {
        let mut state = self.state.lock();
        let (value, weight) = state.ready.pop(key)?;
        state.usage.bytes -= weight;
        Some(value)
    }
}

impl<K: Hash + Eq, V> State<K, V> {
    fn hit(&mut self, key: &K) -> Option<Arc<V>> {
        let value = if self.use_renews { self.ready.get(key) } else { self.ready.peek(key) }?.0.clone();
        self.usage.hits += 1;
        Some(value)
    }
}
