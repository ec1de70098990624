//! Where text comes from.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::report::{Context, Error, Result};
use crate::schema::Field;
use crate::text::Format;

pub type Text = Box<dyn Read + Send>;

pub type Opener = Arc<dyn Fn() -> Result<Text> + Send + Sync>;

/// By extension, past a `.gz` or `.zst`.
pub fn format_of_name(name: &str) -> Option<Format> {
    let name = name.to_ascii_lowercase();
    match name.trim_end_matches(".gz").trim_end_matches(".zst").rsplit_once('.')?.1 {
        "csv" => Some(Format::Csv),
        "tsv" | "tab" => Some(Format::Tsv),
        "jsonl" | "ndjson" | "json" => Some(Format::Jsonl),
        _ => None,
    }
}

#[derive(Clone)]
pub struct Input {
    /// What errors call it. A name that ends in `.gz` or `.zst` is decompressed.
    pub name: String,
    pub format: Format,
    pub origin: Origin,
}

#[derive(Clone)]
pub enum Origin {
    Path(PathBuf),
    /// A regular file, which needs no name. It is read from its start.
    File(Arc<File>),
    Stdin,
    /// A text file in a store.
    Object {
        size: u64,
        open: Opener,
    },
    /// A table of known types, as our own CSV with no header and `\N` for null.
    Table {
        fields: Vec<Field>,
        open: Opener,
    },
}

impl Input {
    /// `-` is standard input. With no `format`, the extension decides, and CSV is the default.
    pub fn from_path(path: &Path, format: Option<Format>) -> Self {
        let (name, origin) = match path.to_str() {
            Some("-") => ("standard input".to_owned(), Origin::Stdin),
            _ => (path.display().to_string(), Origin::Path(path.to_owned())),
        };
        Self { format: format.or(format_of_name(&name)).unwrap_or(Format::Csv), name, origin }
    }

    /// `None` for what has no size until it has been read.
    pub fn size(&self) -> Result<Option<u64>> {
        let metadata = match &self.origin {
            Origin::Path(path) => path.metadata().in_file(&self.name)?,
            Origin::File(file) => file.metadata().in_file(&self.name)?,
            Origin::Object { size, .. } => return Ok(Some(*size)),
            Origin::Stdin | Origin::Table { .. } => return Ok(None),
        };
        if metadata.is_dir() {
            return Err(Error::invalid("is a directory").in_file(&self.name));
        }
        Ok(metadata.is_file().then_some(metadata.len()))
    }

    /// The columns of an input that has types of its own.
    pub fn fields(&self) -> &[Field] {
        if let Origin::Table { fields, .. } = &self.origin { fields } else { &[] }
    }

    pub fn can_be_read_again(&self) -> Result<bool> {
        Ok(matches!(self.origin, Origin::Table { .. }) || self.size()?.is_some())
    }

    pub fn open_bytes(&self) -> Result<Text> {
        Ok(match &self.origin {
            Origin::Path(path) => Box::new(File::open(path)?),
            Origin::File(file) => Box::new(FromStart { file: file.clone(), offset: 0 }),
            Origin::Stdin => Box::new(io::stdin()),
            Origin::Object { open, .. } | Origin::Table { open, .. } => open()?,
        })
    }

    /// The input as UTF-8, not yet validated. `consumed` counts the bytes taken from it.
    pub fn open_text(&self, encoding: Option<&'static Encoding>, consumed: Arc<AtomicU64>) -> Result<Text> {
        let bytes = Counted { inner: self.open_bytes()?, consumed };
        let bytes: Text = match self.name.to_ascii_lowercase().rsplit('.').next() {
            _ if matches!(self.origin, Origin::Table { .. }) => return Ok(Box::new(bytes)),
            Some("gz") => Box::new(flate2::read::MultiGzDecoder::new(bytes)),
            Some("zst") => Box::new(zstd::Decoder::new(bytes)?),
            _ => Box::new(bytes),
        };
        // UTF-8 passes through, so that a bad byte is an error later and not a replacement character here.
        let encoding = encoding.filter(|encoding| *encoding != UTF_8);
        let mut decoder = DecodeReaderBytesBuilder::new();
        Ok(Box::new(decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true).build(bytes)))
    }
}

struct FromStart {
    file: Arc<File>,
    offset: u64,
}

impl Read for FromStart {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|read| self.offset += *read as u64)
    }
}

struct Counted {
    inner: Text,
    consumed: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|read| _ = self.consumed.fetch_add(*read as u64, Relaxed))
    }
}
