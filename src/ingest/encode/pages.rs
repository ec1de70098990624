//! Holds a row group's finished pages until it ends: in memory up to a limit, then on disk.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use parquet::column::page_store::{PageKey, PageStore, PageStoreArgs, PageStoreFactory};
use parquet::errors::Result;

use super::spill::{Extent, Spill};

#[derive(Debug)]
struct Shared {
    limit: usize,
    received: AtomicUsize,
    spill: Spill,
}

#[derive(Debug)]
pub struct GroupPages(Arc<Shared>);

impl GroupPages {
    pub fn new(limit: usize, directory: &Path) -> Self {
        Self(Arc::new(Shared { limit, received: AtomicUsize::new(0), spill: Spill::new(directory) }))
    }
}

impl PageStoreFactory for GroupPages {
    fn create(&self, _: &PageStoreArgs) -> Result<Box<dyn PageStore>> {
        Ok(Box::new(ColumnPages { shared: self.0.clone(), pages: Vec::new() }))
    }
}

enum Page {
    Held(Bytes),
    Spilled(Extent),
}

struct ColumnPages {
    shared: Arc<Shared>,
    pages: Vec<Page>,
}

impl PageStore for ColumnPages {
    fn put(&mut self, page: Bytes) -> Result<PageKey> {
        let fits = self.shared.received.fetch_add(page.len(), Relaxed) < self.shared.limit;
        // A copy, since the compressor's buffer is as large as the page was before.
        self.pages.push(if fits {
            Page::Held(Bytes::copy_from_slice(&page))
        } else {
            Page::Spilled(self.shared.spill.append(&page)?)
        });
        Ok(PageKey::new(self.pages.len() as u64 - 1))
    }

    fn take(&mut self, key: PageKey) -> Result<Bytes> {
        match &mut self.pages[key.get() as usize] {
            Page::Held(page) => Ok(std::mem::take(page)),
            Page::Spilled(extent) => Ok(self.shared.spill.read(*extent)?.into()),
        }
    }
}
