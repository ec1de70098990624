//! Batches to finished Parquet files in the staging directory.

mod file;
mod pages;
mod settings;
mod sink;
mod sorter;
mod spill;
mod storage;

pub use settings::Settings;
pub use sink::{Sink, StagedFile};
pub use storage::{Storage, decimal_width, is_required, stored_type, variant_fields};
