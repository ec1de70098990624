//! What the user can choose about a write.

use encoding_rs::Encoding;
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};

use crate::report::{Error, Result};
use crate::schema::ShapingOptions;
use crate::text::{Format, parse_delimiter, parse_strftime};
use crate::units::parse_size;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct WriteOptions {
    #[command(flatten)]
    pub text: InputOptions,
    #[command(flatten)]
    pub shaping: ShapingOptions,
    #[command(flatten)]
    pub layout: LayoutOptions,
    #[command(flatten)]
    pub file: FileOptions,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Input text")]
pub struct InputOptions {
    /// The format of the inputs [default: by extension, else csv]
    #[arg(long)]
    pub format: Option<Format>,
    /// What separates CSV fields [default: comma, semicolon, tab or |, whichever fits]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    pub delimiter: Option<u8>,
    /// The encoding of text that has no byte order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,
    /// The first row is data
    #[arg(long)]
    pub no_header: bool,
    /// The number of lines above the header [default: those that are clearly a title]
    #[arg(long, value_name = "N")]
    pub skip_lines: Option<usize>,
    /// Leave out rows in which every field is empty
    #[arg(long)]
    pub skip_empty_rows: bool,
    /// Unquoted text that stands for null; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub null: Vec<String>,
    /// What precedes the fraction of a number: . or ,
    #[arg(long, value_name = "CHAR", value_parser = decimal_separator)]
    pub decimal_separator: Option<u8>,
    /// How dates are written, such as %d/%m/%Y
    #[arg(long, value_name = "FORMAT", value_parser = parse_strftime)]
    pub date_format: Option<String>,
    /// How timestamps are written, such as '%d/%m/%Y %H:%M'
    #[arg(long, value_name = "FORMAT", value_parser = parse_strftime)]
    pub timestamp_format: Option<String>,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Destination")]
pub struct LayoutOptions {
    /// Add to the table at DEST, with its schema and partition keys
    #[arg(long, conflicts_with = "overwrite")]
    pub append: bool,
    /// Replace the data files in the partitions that are written
    #[arg(long)]
    pub overwrite: bool,
    /// Make key=value directories from these columns
    #[arg(long, value_name = "A,B")]
    pub partition_by: Vec<String>,
    /// Start another file after this many rows [default: no limit; 100000 with --stream]
    #[arg(long, value_name = "N", value_parser = count)]
    pub max_rows_per_file: Option<usize>,
    /// Names files, from {i}, {uuid} and {partitions} [default: part-{i}; part-{i}-{uuid} when adding]
    #[arg(long, value_name = "TEMPLATE")]
    pub base_name: Option<String>,
    /// Write _metadata and _common_metadata
    #[arg(long)]
    pub metadata_files: bool,
    /// Publish each file as soon as it is full. Needs --schema or a table to append to
    #[arg(long, conflicts_with = "overwrite")]
    pub stream: bool,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Parquet files")]
pub struct FileOptions {
    /// snappy, zstd, gzip, brotli, lz4_raw or none [default: snappy]
    #[arg(long, value_name = "CODEC", value_parser = codec)]
    pub compression: Option<Compression>,
    /// For zstd (1-22), gzip (0-9) and brotli (0-11)
    #[arg(long, value_name = "N", requires = "compression")]
    pub compression_level: Option<u8>,
    /// The size of a data page before compression [default: 1M]
    #[arg(long, value_name = "SIZE", value_parser = page_size)]
    pub page_size: Option<usize>,
    /// A column falls back to plain encoding once its dictionary is this large [default: 1M]
    #[arg(long, value_name = "SIZE", value_parser = page_size)]
    pub max_dictionary_size: Option<usize>,
    /// Use a dictionary for these columns, even if their values rarely repeat
    #[arg(long, value_name = "A,B")]
    pub dictionary: Vec<String>,
    /// Use no dictionary for these columns
    #[arg(long, value_name = "A,B")]
    pub no_dictionary: Vec<String>,
    /// The most rows in a row group [default: 1048576]
    #[arg(long, value_name = "N", value_parser = count, group = "row_grouping")]
    pub max_rows_per_group: Option<usize>,
    /// Split each file evenly into this many row groups; 1 gives a single one
    #[arg(long, value_name = "N", value_parser = count, group = "row_grouping")]
    pub row_groups: Option<usize>,
    /// One row group for each run of equal values in these columns
    #[arg(long, value_name = "A,B", group = "row_grouping")]
    pub row_group_by: Vec<String>,
    /// Write bloom filters for these columns
    #[arg(long, value_name = "A,B")]
    pub index_columns: Vec<String>,
}

impl FileOptions {
    pub(super) fn codec(&self) -> Result<Compression> {
        let codec = self.compression.unwrap_or(Compression::SNAPPY);
        let Some(level) = self.compression_level else { return Ok(codec) };
        let leveled = match codec {
            Compression::ZSTD(_) => ZstdLevel::try_new(level.into()).map(Compression::ZSTD),
            Compression::GZIP(_) => GzipLevel::try_new(level.into()).map(Compression::GZIP),
            Compression::BROTLI(_) => BrotliLevel::try_new(level.into()).map(Compression::BROTLI),
            _ => return Err(Error::invalid("only zstd, gzip and brotli take a --compression-level")),
        };
        leveled.map_err(|error| Error::invalid(format_args!("--compression-level: {}", Error::from(error))))
    }
}

fn codec(name: &str) -> Result<Compression, &'static str> {
    match name.to_ascii_lowercase().as_str() {
        "snappy" => Ok(Compression::SNAPPY),
        "zstd" => Ok(Compression::ZSTD(ZstdLevel::default())),
        "gzip" => Ok(Compression::GZIP(GzipLevel::default())),
        "brotli" => Ok(Compression::BROTLI(BrotliLevel::default())),
        "lz4_raw" => Ok(Compression::LZ4_RAW),
        "none" | "uncompressed" => Ok(Compression::UNCOMPRESSED),
        "lzo" => Err("most other readers cannot read LZO; use snappy or zstd"),
        "lz4" => Err("other readers disagree on the framing of the old LZ4 codec; use lz4_raw"),
        _ => Err("use snappy, zstd, gzip, brotli, lz4_raw or none"),
    }
}

fn decimal_separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        &[mark @ (b'.' | b',')] => Ok(mark),
        _ => Err("use . or ,"),
    }
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or("use a name such as windows-1252, utf-16le or shift_jis")
}

fn count(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|count| *count > 0).ok_or("use a whole number from 1")
}

fn page_size(text: &str) -> Result<usize, String> {
    match parse_size(text)? {
        size @ 1..=0x4000_0000 => Ok(size as usize),
        _ => Err("use a size from 1 byte to 1G".to_owned()),
    }
}
