//! Small Parquet files with text that a test can work out for itself.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::harness::{Sandbox, skip};

pub const HEADER: &str = "id,name\n";

pub fn parquet_of(columns: Vec<(&str, ArrayRef)>, properties: WriterProperties) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

pub fn parquet(ids: Range<i64>) -> Vec<u8> {
    let names = StringArray::from_iter_values(ids.clone().map(|id| format!("name {}", id * 7919 % 100_003)));
    let properties =
        WriterProperties::builder().set_compression(Compression::SNAPPY).set_data_page_row_count_limit(2000);
    parquet_of(vec![("id", Arc::new(Int64Array::from_iter_values(ids))), ("name", Arc::new(names))], properties.build())
}

pub fn rows(ids: Range<i64>) -> String {
    ids.map(|id| format!("{id},name {}\n", id * 7919 % 100_003)).collect()
}

pub fn csv(ids: Range<i64>) -> String {
    HEADER.to_owned() + &rows(ids)
}

impl Sandbox {
    /// The file appears whole, by a rename.
    pub fn add(&self, relative: &str, ids: Range<i64>) {
        let staged = self.write(Path::new(relative).with_file_name(".staged"), parquet(ids));
        std::fs::rename(staged, self.path(relative)).unwrap();
    }
}

/// A directory of the material that lies beside the checkout. The test is skipped where that is absent.
pub fn shared(name: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(name).canonicalize().ok();
    path.or_else(|| (skip(&format!("../shared/{name} is absent")), None).1)
}

/// How many times to repeat a seeded test. `scripts/stress` multiplies it.
pub fn rounds(quick: u64) -> Range<u64> {
    let number = |name: &str| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let first = number("PARQUETFS_TEST_SEED").unwrap_or(0);
    first..first + quick * number("PARQUETFS_TEST_SCALE").unwrap_or(1)
}
