//! Works out from its first rows how delimited text is written, and where its header is.

use std::cmp::Reverse;
use std::sync::Arc;

use super::Format;
use super::cells::{Cell, Form};
use super::delimited::{Records, decode, has_only_our_escapes};
use super::quotes::Syntax;
use crate::ingest::limits::{MAX_COLUMNS, too_many_columns};
use crate::ingest::options::InputOptions;
use crate::report::{Error, Place, Result};
use crate::schema::UniqueNames;
use crate::schema::parse::{self, excerpt};

const DELIMITERS: [u8; 4] = *b",;\t|";
const ROWS_JUDGED: usize = 200;
const MAX_TITLE_ROWS: usize = 30;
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

/// The first rows, as one syntax splits them.
struct Sample<'a> {
    text: &'a [u8],
    syntax: Syntax,
    rows: Vec<Vec<Cell>>,
}

impl<'a> Sample<'a> {
    fn new(text: &'a [u8], syntax: Syntax) -> Self {
        let records = Records::split(text, syntax);
        let mut start = 0;
        let row = |&(_, end): &(u32, u32)| records.cells[std::mem::replace(&mut start, end as usize)..start].to_vec();
        Self { text, syntax, rows: records.rows.iter().take(ROWS_JUDGED).map(row).collect() }
    }

    fn bare(&self, cell: &Cell) -> &[u8] {
        let text = cell.of(self.text).trim_ascii();
        text.strip_prefix(b"\"").and_then(|text| text.strip_suffix(b"\"")).unwrap_or(text)
    }

    fn filled(&self, row: &[Cell]) -> usize {
        row.iter().filter(|cell| !self.bare(cell).is_empty()).count()
    }

    /// Whether the cell is made of digits as a number, a date or a time is.
    fn is_datum(&self, cell: &Cell) -> bool {
        let text = self.bare(cell);
        text.iter().any(u8::is_ascii_digit) && text.iter().all(|byte| b"0123456789+-.,:/ TZ".contains(byte))
    }

    /// The header's position: the first row that is not empty, unless that is clearly a title.
    fn header(&self, titles_allowed: bool) -> Option<usize> {
        let mut used = (0..self.rows.len()).filter(|row| self.filled(&self.rows[*row]) > 0);
        let first = used.next().or_else(|| self.rows.iter().position(|row| row[0].start < row[row.len() - 1].end))?;
        if !titles_allowed {
            return Some(first);
        }
        let mut above = vec![first];
        for position in used.take(MAX_TITLE_ROWS) {
            let row = &self.rows[position];
            let filled = self.filled(row);
            let is_narrower = |title: &usize| {
                let title = &self.rows[*title];
                title.len() < row.len() || self.filled(&title[1..]) == 0 || self.filled(title) * 2 < filled
            };
            let below = self.rows[position + 1..].iter().find(|below| self.filled(below) > 0);
            if let Some(below) = below.filter(|below| below.len() == row.len())
                && filled >= 2
                && above.iter().all(is_narrower)
                && !row.iter().any(|cell| self.is_datum(cell))
            {
                let set_apart = above.last() != Some(&(position - 1));
                let one_cell = above.iter().all(|title| self.filled(&self.rows[*title][1..]) == 0);
                // A lone word above `a|b|c` is as likely the header of one column of such lists.
                let first_row = &self.rows[first];
                let is_lone_word = first_row.len() == 1 && !self.bare(&first_row[0]).contains(&b' ');
                let is_caption = one_cell && filled >= 3 && (self.syntax.delimiter == b',' || !is_lone_word);
                if set_apart || is_caption || below.iter().any(|cell| self.is_datum(cell)) {
                    return Some(position);
                }
            }
            above.push(position);
        }
        Some(first)
    }

    /// Greater for a syntax that makes a more regular table.
    fn regularity(&self, titles_allowed: bool) -> impl Ord + use<> {
        let header = self.header(titles_allowed)?;
        let width = self.rows[header].len();
        let rows = self.rows[header..].iter().filter(|row| self.filled(row) > 0);
        let fitting = rows.clone().filter(|row| row.len() == width).count();
        // Splitting at the wrong byte tends to cut quoted fields open.
        let is_torn = |cell: &Cell| cell.of(self.text).ends_with(b"\"") != cell.of(self.text).starts_with(b"\"");
        let whole = !self.rows[header].iter().any(is_torn);
        (width > 1).then(|| (fitting * 100 / rows.count().max(1), Reverse(header), whole, width))
    }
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
    let sample = choose_syntax(text, line_end, format, options.delimiter.or(announced), titles_allowed, known);
    let position = if options.no_header {
        sample.rows.iter().position(|row| row.len() > 1 || sample.filled(row) > 0)
    } else {
        sample.header(titles_allowed && !starts_with_known_name(&sample, known))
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

fn starts_with_known_name(sample: &Sample, known: &[String]) -> bool {
    let first = sample.rows.first().and_then(|row| row.first());
    first.is_some_and(|cell| known.iter().any(|name| name.as_bytes() == sample.bare(cell)))
}

fn choose_syntax<'a>(
    text: &'a [u8],
    line_end: u8,
    format: Format,
    delimiter: Option<u8>,
    titles_allowed: bool,
    known: &[String],
) -> Sample<'a> {
    // Our TSV never quotes, but that of R and of spreadsheets does, which shows in the header.
    let quoted = format == Format::Csv || text.starts_with(b"\"");
    let split = |delimiter| {
        let plain = Sample::new(text, Syntax { delimiter, line_end, quoted, padded: false });
        let padded = Sample::new(text, Syntax { padded: true, ..plain.syntax });
        let header = padded.header(titles_allowed).map_or(&[][..], |position| &padded.rows[position]);
        let is_spaced = |pair: &[Cell]| pair[1].of(text).starts_with(b" ") || pair[0].of(text).ends_with(b" ");
        if quoted && header.len() > 1 && header.windows(2).all(is_spaced) { padded } else { plain }
    };
    let usual = split(delimiter.unwrap_or(if format == Format::Tsv { b'\t' } else { b',' }));
    if delimiter.is_some() || format == Format::Tsv || starts_with_known_name(&usual, known) {
        return usual;
    }
    let others = DELIMITERS[1..].iter().filter(|delimiter| text.contains(delimiter)).map(|delimiter| split(*delimiter));
    others.fold(
        usual,
        |best, other| {
            if other.regularity(titles_allowed) > best.regularity(titles_allowed) { other } else { best }
        },
    )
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
