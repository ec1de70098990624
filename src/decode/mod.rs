//! Pages to batches of values, for the wanted columns and rows.
//!
//! Values stay as Parquet stores them: a dictionary stays a dictionary, an INT96 keeps its 12
//! bytes, and nesting stays in its levels. A cursor decompresses only the pages that hold its rows.

mod chunk;
mod codec;
mod cursor;
mod encodings;
mod encryption;
mod file;
mod footer;
mod header;
mod hybrid;
mod page;
mod page_map;
mod schemas;
mod thrift;
mod values;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use cursor::{Batch, BatchValues, Cursor, Job, MAX_BATCH, Scratch};
pub use encryption::Keys;
pub use file::ParquetFile;
pub use footer::{ends_with_footer, read_metadata, starts_with_magic};
pub use page::Page;
pub use values::{GAP, PADDING, Strings, ValueBuffer, Values, append_short};

use self::schemas::Schemas;
use crate::cache::{Budget, Fingerprint, MemoryCache, Usage, Weigh};
use crate::report::{Context, Report, Result};
use crate::store::{Object, Store};

/// The most that one page may hold once decoded, and so the largest cell.
pub const MAX_PAGE_BYTES: usize = 1280 << 20;

#[derive(Default)]
pub struct DecodeOptions {
    pub binary_as_text: bool,
    pub keys: Option<Keys>,
}

/// Opens the files of one store, and holds the footers and pages that jobs share.
pub struct Decoder {
    pub store: Arc<dyn Store>,
    pub report: Arc<Report>,
    options: DecodeOptions,
    footers: MemoryCache<Fingerprint, ParquetFile>,
    /// By file version and offset.
    pages: MemoryCache<(Fingerprint, u64), Page>,
    schemas: Schemas,
}

impl Decoder {
    pub fn new(store: Arc<dyn Store>, report: Arc<Report>, budget: Budget, options: DecodeOptions) -> Self {
        let (footers, pages) = (MemoryCache::new(budget.footers()), MemoryCache::new(budget.pages(store.is_local())));
        Self { store, report, options, footers, pages, schemas: Schemas::default() }
    }

    pub fn open(&self, object: &Object) -> Result<Arc<ParquetFile>> {
        let load = || {
            self.report.counters.footers_read.add(1);
            let footer = footer::read(&*self.store, object, self.options.keys.as_ref(), &self.schemas)?;
            let schema = self.schemas.interpret(footer.metadata.file_metadata(), self.options.binary_as_text)?;
            ParquetFile::new(object.clone(), footer, schema)
        };
        self.footers
            .get_or_load(&object.version, load)
            .map_err(|error| error.in_file(self.store.describe(&object.path)))
    }

    /// For a pass over many footers, which has `kept` so many bytes of them. Once they would evict each other the
    /// first ones stay, since the reader that follows starts with those.
    pub fn keep_if_room(&self, file: &ParquetFile, kept: &AtomicUsize) {
        if kept.fetch_add(file.weight(), Relaxed) > self.footers.capacity() / 8 * 7 {
            self.footers.remove(&file.object.version);
        }
    }

    pub fn has_footer(&self, object: &Object) -> bool {
        self.footers.contains(&object.version)
    }

    /// For a file that is wanted only for its metadata, such as `_metadata`.
    pub fn metadata(&self, object: &Object) -> Result<parquet::file::metadata::ParquetMetaData> {
        read_metadata(&*self.store, object, self.options.keys.as_ref()).in_file(self.store.describe(&object.path))
    }

    pub fn footer_usage(&self) -> Usage {
        self.footers.usage()
    }

    pub fn page_usage(&self) -> Usage {
        self.pages.usage()
    }
}
