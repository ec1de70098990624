//! Works out from its first rows how delimited text is written, and where its header is.

use std::sync::Arc;

use super::Format;
use super::cells::{Cell, DecimalCommas, Form};
use super::delimited::{decode, has_only_our_escapes};
use super::quotes::Syntax;
use super::sample::Sample;
use crate::ingest::limits::{MAX_COLUMNS, too_many_columns};
use crate::ingest::options::InputOptions;
use crate::report::{Error, Place, Result};
use crate::schema::UniqueNames;
use crate::schema::parse::{self, excerpt};

/// Starts the name of a column whose header is empty. No header can hold it.
pub const UNNAMED: char = '\0';

pub struct Dialect {
    pub syntax: Syntax,
    /// Backslash escapes, as in our TSV.
    pub escaped: bool,
    pub nulls: Vec<String>,
    pub unquoted_empty: Form,
    pub quoted_empty: Form,
    pub skip_empty_rows: bool,
    pub decimal_commas: DecimalCommas,
    pub names: Arc<[String]>,
}

pub struct Sniffed {
    pub dialect: Dialect,
    /// Where the rows start.
    pub offset: usize,
    pub notes: Vec<String>,
}

impl Dialect {
    /// What a table is turned into on its way in.
    pub fn own_csv(names: Arc<[String]>) -> Self {
        Self {
            syntax: Syntax { delimiter: b',', line_end: b'\n', quoted: true, padded: false },
            escaped: false,
            nulls: vec![super::stored::NULL.to_owned()],
            unquoted_empty: Form::Null,
            quoted_empty: Form::Quoted,
            skip_empty_rows: false,
            decimal_commas: DecimalCommas::Unlikely,
            names,
        }
    }
}

/// Lone CRs end lines if they come first. A quoted one, as in our own CSV, does not count.
pub fn line_end(head: &[u8]) -> u8 {
    let mut quoted = false;
    let first = head.iter().position(|&byte| {
        quoted ^= byte == b'"';
        !quoted && matches!(byte, b'\n' | b'\r')
    });
    let after = first.and_then(|first| head[first..].iter().find(|byte| **byte != b'\r'));
    if after.is_some_and(|byte| *byte != b'\n') { b'\r' } else { b'\n' }
}

/// `head` is the start of the text, and ends with `line_end`. `known` are the columns of a schema.
pub fn sniff(head: &[u8], line_end: u8, format: Format, options: &InputOptions, known: &[String]) -> Result<Sniffed> {
    let after_lines = |lines: usize| match lines.checked_sub(1) {
        Some(last) => memchr::memchr_iter(line_end, head).nth(last).map_or(head.len(), |end| end + 1),
        None => 0,
    };
    let (announced, skipped) = match head[..after_lines(1)].trim_ascii_end() {
        &[b's', b'e', b'p', b'=', delimiter] => (Some(delimiter), after_lines(options.skip_lines.unwrap_or(1))),
        _ => (None, after_lines(options.skip_lines.unwrap_or(0))),
    };
    let text = &head[skipped..];
    let titles_allowed = options.skip_lines.is_none() && !options.no_header;
    let sample = Sample::best(text, line_end, format, options.delimiter.or(announced), titles_allowed, known);
    let position = if options.no_header {
        sample.rows.iter().position(|row| row.len() > 1 || sample.filled(row) > 0)
    } else {
        sample.header(titles_allowed && !sample.starts_with_one_of(known))
    };
    let header = position.map_or(&[][..], |position| &sample.rows[position]);
    if header.len() > MAX_COLUMNS {
        return Err(too_many_columns());
    }
    let line_at = |offset: usize| memchr::memchr_iter(line_end, &head[..skipped + offset]).count() as u64 + 1;
    let mut dialect = describe(&sample, position.unwrap_or(0), options);
    let (Some(first), Some(last), false) = (header.first(), header.last(), options.no_header) else {
        let name = |index: usize| known.get(index).cloned().unwrap_or_else(|| format!("column{}", index + 1));
        dialect.names = (0..header.len()).map(name).collect();
        return Ok(Sniffed { dialect, offset: skipped, notes: Vec::new() });
    };
    let line = line_at(first.start as usize);
    dialect.names = names(text, header, &dialect).map_err(|error| error.at(Place::Line(line)))?;
    let mut notes = Vec::new();
    if sample.rows[..position.unwrap_or(0)].iter().any(|row| sample.filled(row) > 0) {
        notes.push(format!("took line {line} for the header and left out the title above it (see --skip-lines)"));
    }
    let below = position.and_then(|position| sample.rows.get(position + 1)).map_or(&[][..], Vec::as_slice);
    let data = |row: &[Cell]| Vec::from_iter(row.iter().map(|cell| sample.is_datum(cell)));
    if let Some(datum) = header.iter().find(|cell| parse::Number::parse(sample.bare(cell)).is_some())
        && data(header) == data(below)
    {
        notes.push(format!("took {} for a column's name; if it is data, use --no-header", excerpt(sample.bare(datum))));
    }
    if dialect.quoted_empty == Form::Blank && sample.rows.iter().flatten().any(|cell| cell.of(text) == b"\"\"") {
        notes.push(
            "every field is quoted, so \"\" stays the empty string in text columns; --null '' makes it null".into(),
        );
    }
    let end = last.end as usize + memchr::memchr(line_end, &text[last.end as usize..]).unwrap_or(0) + 1;
    Ok(Sniffed { dialect, offset: skipped + end, notes })
}

fn describe(sample: &Sample, header: usize, options: &InputOptions) -> Dialect {
    let rows = sample.rows.get(header..).unwrap_or_default();
    let mut written = rows.iter().filter(|row| row.len() > 1).flatten().map(|cell| cell.of(sample.text));
    let quotes_all =
        rows.first().is_some_and(|row| row.len() > 1) && written.all(|text| text.trim_ascii().starts_with(b"\""));
    let one_column = rows.first().is_some_and(|row| row.len() == 1);
    let is_escaped =
        |text: &[u8]| has_only_our_escapes(text) || options.null.iter().any(|null| null.as_bytes() == text);
    Dialect {
        syntax: sample.syntax,
        escaped: !sample.syntax.quoted && rows.iter().flatten().all(|cell| is_escaped(cell.of(sample.text))),
        nulls: options.null.clone(),
        unquoted_empty: if sample.syntax.quoted || options.null.iter().all(String::is_empty) {
            Form::Null
        } else {
            Form::Blank
        },
        quoted_empty: match () {
            () if one_column && options.null.is_empty() || options.null.iter().any(String::is_empty) => Form::Null,
            () if quotes_all => Form::Blank,
            () => Form::Quoted,
        },
        skip_empty_rows: options.skip_empty_rows,
        decimal_commas: sample.decimal_commas(),
        names: Arc::default(),
    }
}

fn names(text: &[u8], header: &[Cell], dialect: &Dialect) -> Result<Arc<[String]>> {
    let literal = Dialect { nulls: Vec::new(), names: Arc::default(), ..*dialect };
    let mut text = text.to_vec();
    let mut names = Vec::new();
    for (position, mut cell) in header.iter().copied().enumerate() {
        decode(&mut text, &mut cell, &literal)?;
        let name = String::from_utf8_lossy(cell.of(&text));
        if name.contains(UNNAMED) {
            return Err(Error::invalid("the header holds a NUL byte; for UTF-16 text, give --encoding utf-16le"));
        }
        names.push(match if cell.form == Form::Quoted || !dialect.syntax.quoted { &name } else { name.trim() } {
            "" => format!("{UNNAMED}column{}", position + 1),
            name => name.to_owned(),
        });
    }
    Ok(UniqueNames { max_bytes: usize::MAX, ignore_case: false }.assign(&names).into())
}
