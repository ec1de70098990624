//! The formats and their options, and what they make of one cell.

use std::sync::Arc;

use chrono::format::StrftimeItems;
use clap::ValueEnum;

use crate::report::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, ValueEnum)]
pub enum Format {
    #[default]
    Csv,
    Tsv,
    Jsonl,
    /// One-column TSV with no header, so that line N is row N.
    #[value(skip)]
    Column,
}

impl Format {
    pub const OF_TABLES: [Self; 3] = [Self::Csv, Self::Tsv, Self::Jsonl];

    pub fn extension(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Tsv => "tsv",
            Self::Jsonl => "jsonl",
            Self::Column => "txt",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ValueEnum)]
pub enum Preset {
    /// A BOM, CRLF, times that Excel parses, and no text that runs as a formula
    Excel,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, clap::Args)]
#[command(next_help_heading = "Text")]
pub struct TextOptions {
    /// The CSV separator: one ASCII character, or "tab" [default: ,]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    pub delimiter: Option<u8>,
    /// Leave out the line of column names
    #[arg(long)]
    pub no_header: bool,
    /// The text for null in CSV, TSV and column files [default: nothing]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub null: Option<String>,
    /// End CSV and TSV lines with CRLF
    #[arg(long)]
    pub crlf: bool,
    /// Start CSV and TSV with a byte order mark
    #[arg(long)]
    pub bom: bool,
    /// Quote every CSV field but null
    #[arg(long)]
    pub quote_all: bool,
    /// A strftime format for dates, such as %d.%m.%Y
    #[arg(long, value_name = "FORMAT", value_parser = parse_strftime)]
    pub date_format: Option<String>,
    /// A strftime format for timestamps, such as "%Y-%m-%dT%H:%M:%S%.f"
    #[arg(long, value_name = "FORMAT", value_parser = parse_strftime)]
    pub timestamp_format: Option<String>,
    /// Show instants in this zone, such as Europe/Oslo or +05:30 [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = parse_zone, allow_hyphen_values = true)]
    pub time_zone: Option<Zone>,
    /// A set of options for one program
    #[arg(long)]
    pub dialect: Option<Preset>,
    /// See [`super::tags`].
    #[arg(skip)]
    pub tags_variants: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Zone {
    Named(chrono_tz::Tz),
    Fixed(chrono::FixedOffset),
}

pub fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("expected one ASCII character other than a quote or a line break"),
    }
}

pub fn parse_strftime(format: &str) -> Result<String, &'static str> {
    let valid = format.contains('%') && StrftimeItems::new(format).parse().is_ok();
    valid.then(|| format.to_owned()).ok_or("expected a strftime format, such as %Y-%m-%d")
}

fn parse_zone(name: &str) -> Result<Zone, &'static str> {
    let named = chrono_tz::TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(name));
    let zone = named.copied().map(Zone::Named).or_else(|| name.parse().ok().map(Zone::Fixed));
    zone.ok_or("expected a zone such as Europe/Oslo, or an offset such as +05:30")
}

/// A format with its options.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dialect {
    pub format: Format,
    options: Arc<TextOptions>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Escape {
    Csv { delimiter: u8, quote_all: bool },
    Tsv,
    Json,
    Verbatim,
}

/// How values are spelled, before any escaping.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Spelling {
    pub date_format: Option<String>,
    pub timestamp_format: Option<String>,
    pub time_zone: Option<Zone>,
    pub for_excel: bool,
    pub tags_variants: bool,
}

/// Everything but the value that decides a cell's bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct CellStyle {
    pub escape: Escape,
    pub null: Vec<u8>,
    pub spelling: Spelling,
    /// The byte after the cell. Writing it with the cell saves a pass over the rows.
    pub trail: u8,
}

impl CellStyle {
    /// Whether a number, a date or the like can be written with no look at its text.
    pub fn leaves_compact_values_alone(&self) -> bool {
        let Escape::Csv { delimiter, .. } = self.escape else { return true };
        let null_could_be_one =
            matches!(&self.null[..], [b'0'..=b'9' | b'-' | b'P' | b'a'..=b'f', ..] | b"true" | b"NaN" | b"inf");
        !(delimiter.is_ascii_alphanumeric() || b"+-.: ".contains(&delimiter) || null_could_be_one)
    }

    /// The style of the values inside a nested one.
    pub fn inside_json(&self) -> Self {
        let spelling = Spelling { for_excel: false, ..self.spelling.clone() };
        Self { escape: Escape::Json, null: b"null".into(), spelling, trail: b',' }
    }
}

impl Dialect {
    pub fn new(options: TextOptions) -> Result<Self> {
        let delimiter = char::from(options.delimiter.unwrap_or(b','));
        if options.null.as_ref().is_some_and(|null| null.contains([delimiter, '"', '\t', '\r', '\n'])) {
            return Err(Error::invalid("--null may not hold the delimiter, a quote, a tab or a line break"));
        }
        Ok(Self { format: Format::Csv, options: Arc::new(options) })
    }

    pub fn in_format(&self, format: Format) -> Self {
        Self { format, options: self.options.clone() }
    }

    fn is_table(&self) -> bool {
        matches!(self.format, Format::Csv | Format::Tsv)
    }

    fn for_excel(&self) -> bool {
        self.options.dialect == Some(Preset::Excel)
    }

    pub fn has_header(&self) -> bool {
        self.is_table() && !self.options.no_header
    }

    pub(super) fn bom(&self) -> &'static [u8] {
        if self.is_table() && (self.options.bom || self.for_excel()) { b"\xef\xbb\xbf" } else { b"" }
    }

    pub(super) fn separator(&self) -> u8 {
        match self.format {
            Format::Csv => self.options.delimiter.unwrap_or(b','),
            Format::Tsv | Format::Column => b'\t',
            Format::Jsonl => b',',
        }
    }

    pub(super) fn line_end(&self) -> &'static [u8] {
        match self.format {
            Format::Jsonl => b"}\n",
            _ if self.is_table() && (self.options.crlf || self.for_excel()) => b"\r\n",
            _ => b"\n",
        }
    }

    pub fn spelling(&self) -> Spelling {
        let TextOptions { date_format, timestamp_format, time_zone, tags_variants, .. } = (*self.options).clone();
        Spelling {
            date_format,
            timestamp_format,
            time_zone,
            for_excel: self.for_excel() && self.format != Format::Jsonl,
            tags_variants,
        }
    }

    pub(super) fn cell_style(&self, only_column: bool, trail: u8) -> CellStyle {
        let null = self.options.null.as_deref().unwrap_or_default();
        let (escape, null) = match self.format {
            Format::Csv => {
                let escape = Escape::Csv { delimiter: self.separator(), quote_all: self.options.quote_all };
                // Readers drop empty lines.
                (escape, if only_column && null.is_empty() { "\"\"" } else { null })
            }
            Format::Tsv | Format::Column => (Escape::Tsv, null),
            Format::Jsonl => (Escape::Json, "null"),
        };
        CellStyle { escape, null: null.into(), spelling: self.spelling(), trail }
    }
}
