//! The file options, resolved against the columns.

use std::collections::HashSet;

use arrow::array::{Array, AsArray, RecordBatch};
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{DEFAULT_MAX_ROW_GROUP_ROW_COUNT, DEFAULT_PAGE_SIZE, WriterProperties};
use parquet::schema::types::TypePtr;

use super::Storage;
use crate::ingest::commit::{Staging, WRITE_ID_KEY};
use crate::ingest::limits::Shares;
use crate::ingest::options::FileOptions;
use crate::report::{Error, Result};
use crate::schema::{Field, find_name, no_such_column, split_names};

/// The values from which it is judged whether a column repeats itself.
const VALUES_JUDGED: usize = 16_384;
const SMALLEST_PAGE: usize = 4 << 10;
const BLOOM_FALSE_POSITIVES: f64 = 0.01;

pub enum Grouping {
    MostRows(usize),
    /// So many in each file, of even size.
    Count(usize),
    /// One for each run of equal values in these columns.
    Runs(Vec<usize>),
}

pub struct Settings {
    pub storage: Storage,
    pub grouping: Grouping,
    pub rows_per_file: usize,
    codec: Compression,
    page_size: Option<usize>,
    dictionary_size: Option<usize>,
    /// For each column, what the user chose.
    dictionaries: Vec<Option<bool>>,
    indexed: Vec<usize>,
}

impl Settings {
    pub fn new(
        fields: &[Field],
        model: &[TypePtr],
        options: &FileOptions,
        rows_per_file: Option<usize>,
    ) -> Result<Self> {
        let names = fields.iter().map(|field| field.name.as_str());
        let columns = |lists: &[String], option: &str| -> Result<Vec<usize>> {
            let missing = |name| no_such_column(names.clone(), name).and(format_args!("{option} takes stored columns"));
            split_names(lists)?
                .iter()
                .map(|name| find_name(names.clone(), name)?.ok_or_else(|| missing(name)))
                .collect()
        };
        let mut dictionaries = vec![None; fields.len()];
        for column in columns(&options.dictionary, "--dictionary")? {
            dictionaries[column] = Some(true);
        }
        for column in columns(&options.no_dictionary, "--no-dictionary")? {
            if dictionaries[column].replace(false) == Some(true) {
                return Err(Error::invalid("is in --dictionary and --no-dictionary").in_column(&fields[column].name));
            }
        }
        Ok(Self {
            storage: Storage::new(fields, model)?,
            grouping: match (options.row_groups, columns(&options.row_group_by, "--row-group-by")?) {
                (Some(1), _) => Grouping::MostRows(usize::MAX),
                (Some(count), _) => Grouping::Count(count),
                (None, columns) if !columns.is_empty() => Grouping::Runs(columns),
                (None, _) => Grouping::MostRows(options.max_rows_per_group.unwrap_or(DEFAULT_MAX_ROW_GROUP_ROW_COUNT)),
            },
            rows_per_file: rows_per_file.unwrap_or(usize::MAX),
            codec: options.codec()?,
            page_size: options.page_size,
            dictionary_size: options.max_dictionary_size,
            dictionaries,
            indexed: columns(&options.index_columns, "--index-columns")?,
        })
    }

    /// For a file that starts with `first`, and whose row groups have up to `group_rows`.
    pub fn properties(
        &self,
        first: &[RecordBatch],
        group_rows: usize,
        staging: &Staging,
        shares: Shares,
    ) -> WriterProperties {
        let leaves = &self.storage.parquet;
        // A dictionary's hash table and a growing page each take a few times their limit.
        let affordable = (shares.encoders() / leaves.num_columns() / 4).clamp(SMALLEST_PAGE, DEFAULT_PAGE_SIZE);
        let id = KeyValue::new(WRITE_ID_KEY.to_owned(), staging.id.clone());
        let mut builder = WriterProperties::builder()
            .set_created_by(concat!("parquetfs version ", env!("CARGO_PKG_VERSION")).to_owned())
            .set_key_value_metadata(Some([&self.storage.notes[..], &[id]].concat()))
            .set_compression(self.codec)
            .set_data_page_size_limit(self.page_size.unwrap_or(affordable))
            .set_dictionary_page_size_limit(self.dictionary_size.unwrap_or(affordable));
        for (index, leaf) in leaves.columns().iter().enumerate() {
            let column = leaves.get_column_root_idx(index);
            let arrays = first.iter().map(|batch| batch.column(column).as_ref());
            if !self.dictionaries[column].unwrap_or_else(|| repeats(arrays)) {
                builder = builder.set_column_dictionary_enabled(leaf.path().clone(), false);
            }
            if self.indexed.contains(&column) {
                // A filter starts at this size, about 2 bytes a value, and shrinks to fit.
                let values = group_rows.min(shares.encoders() / self.indexed.len() / 4).clamp(1024, 1 << 24);
                builder = builder
                    .set_column_bloom_filter_fpp(leaf.path().clone(), BLOOM_FALSE_POSITIVES)
                    .set_column_bloom_filter_max_ndv(leaf.path().clone(), values as u64);
            }
        }
        builder.build()
    }
}

/// Whether a dictionary would pay. Among values that are nearly all distinct it costs time and space.
fn repeats<'a>(arrays: impl Iterator<Item = &'a dyn Array>) -> bool {
    let (mut distinct, mut seen) = (HashSet::new(), 0);
    for array in arrays {
        let data = array.to_data();
        let value = |row: usize| match (array.as_binary_opt::<i32>(), array.as_fixed_size_binary_opt()) {
            (Some(array), _) => Some(array.value(row)),
            (_, Some(array)) => Some(array.value(row)),
            _ => array.data_type().primitive_width().map(|width| &data.buffers()[0][row * width..][..width]),
        };
        for row in (0..array.len()).filter(|row| array.is_valid(*row)).take(VALUES_JUDGED - seen) {
            let Some(value) = value(row) else { return true };
            distinct.insert(xxhash_rust::xxh3::xxh3_64(value));
            seen += 1;
        }
    }
    distinct.len() * 10 <= seen * 9
}
