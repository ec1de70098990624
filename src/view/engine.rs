//! What all the views of a source share.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::job::{Text, TextKey};
use super::measure::Pass;
use crate::cache::{Budget, Fingerprint, MemoryCache, Permits, Usage};
use crate::dataset::{Catalog, DataFile};
use crate::index::Index;
use crate::report::Report;
use crate::store::Surroundings;
use crate::text::{Dialect, RowPlan};

pub struct Engine {
    pub catalog: Arc<Catalog>,
    pub dialect: Dialect,
    pub budget: Budget,
    pub(super) index: Index,
    pub(super) plans: MemoryCache<Fingerprint, RowPlan>,
    pub(super) text: MemoryCache<TextKey, Text>,
    pub(super) permits: Permits,
    /// How many readers and passes are running ahead. They share the room for it.
    pub(super) sweeps: AtomicUsize,
    pub(super) passes: Mutex<Vec<Weak<Pass>>>,
}

impl Engine {
    pub fn new(catalog: Arc<Catalog>, dialect: Dialect, surroundings: &Surroundings) -> Arc<Self> {
        let budget = surroundings.budget;
        Arc::new(Self {
            catalog,
            dialect,
            budget,
            index: Index::new(budget.indexes() / 3 * 2, surroundings.disk.clone()),
            plans: MemoryCache::new(budget.indexes() / 3),
            text: MemoryCache::new(budget.text()),
            permits: Permits::new(budget.jobs()),
            sweeps: AtomicUsize::new(0),
            passes: Mutex::default(),
        })
    }

    pub fn report(&self) -> &Report {
        &self.catalog.decoder.report
    }

    /// Whether anything of the file has been measured before.
    pub fn has_index(&self, file: &DataFile) -> bool {
        !self.index.load(file.object.version).is_empty()
    }

    pub fn cache_usage(&self) -> [(&'static str, Usage); 4] {
        let decoder = &self.catalog.decoder;
        [
            ("text", self.text.usage()),
            ("pages", decoder.page_usage()),
            ("footers", decoder.footer_usage()),
            ("indexes", self.index.usage()),
        ]
    }
}
