//! Splits whole rows of CSV or TSV into cells.

use fearless_simd::Simd;
use memchr::memchr;

use super::cells::{Cell, Form};
use super::dialect::Dialect;
use super::quotes::{CHUNK, Chunk, Quotes, Syntax};
use crate::report::{Error, Place, Result};
use crate::schema::parse::excerpt;
use crate::vectors::vectorized;

/// Rows of any width, with cells as written.
pub struct Records {
    pub cells: Vec<Cell>,
    /// For each row, the line ends before it and the end of its cells.
    pub rows: Vec<(u32, u32)>,
    /// Where a quote opens that nothing closes. Its row is left out.
    pub unclosed: Option<usize>,
}

impl Records {
    /// `text` must end with a line end.
    pub fn split(text: &[u8], syntax: Syntax, empty: Form) -> Self {
        vectorized!(|simd| Self::split_with(simd, text, syntax, empty))
    }

    #[inline(always)]
    fn split_with(simd: impl Simd, text: &[u8], syntax: Syntax, empty: Form) -> Self {
        let (mut cells, mut rows) = (Vec::with_capacity(text.len() / 4), Vec::new());
        let mut quotes = Quotes::new(syntax);
        let (mut start, mut line, mut row_line) = (0, 0, 0);
        for base in (0..text.len()).step_by(CHUNK) {
            let chunk = Chunk::at(simd, text, base);
            let covered = quotes.cover(text, base, &chunk);
            let line_ends = chunk.find(syntax.line_end);
            let mut marks = chunk.find(syntax.delimiter) & !covered | line_ends;
            while marks != 0 {
                let (mark, position) = (marks & marks.wrapping_neg(), base as u32 + marks.trailing_zeros());
                marks ^= mark;
                let mut end = position;
                if mark & line_ends != 0 {
                    line += 1;
                    if mark & covered != 0 {
                        continue;
                    }
                    while end > start && text[end as usize - 1] == b'\r' {
                        end -= 1;
                    }
                    rows.push((row_line, cells.len() as u32 + 1));
                    row_line = line;
                }

                cells.push(Cell { start, end, form: if start == end { empty } else { Form::Unquoted } });
                start = position + 1;
            }
        }
        Self { cells, rows, unclosed: quotes.is_open().then_some(quotes.opened_at) }
    }
}

/// Rows of the dialect's width, with each cell's text in place of how it was written.
pub struct Rows {
    pub cells: Vec<Cell>,
    pub lines: Vec<u32>,
    pub empty_rows: usize,
}

pub fn tokenise(text: &mut [u8], first_line: u64, dialect: &Dialect) -> Result<Rows> {
    let Records { mut cells, rows, unclosed } = Records::split(text, dialect.syntax, dialect.unquoted_empty);
    let unclosed = unclosed.map(|position| unclosed_quote(text, position, first_line, dialect.syntax));
    let width = dialect.names.len();
    let any_may_differ =
        dialect.syntax.padded || !dialect.nulls.is_empty() || dialect.escaped && memchr(b'\\', text).is_some();
    let has_quotes = dialect.syntax.quoted && memchr(b'"', text).is_some();
    let (mut lines, mut empty_rows, mut next) = (Vec::with_capacity(rows.len()), 0, 0);
    for (line, end) in rows {
        let range = std::mem::replace(&mut next, end as usize)..end as usize;
        let row = &mut cells[range.clone()];
        let place = Place::Line(first_line + u64::from(line));
        let is_empty = row.iter().all(|cell| cell.of(text).iter().all(|byte| *byte == b' '));
        // In a table of one column, a blank line is how most programs write null.
        if is_empty && (dialect.skip_empty_rows || row.len() != width) {
            continue;
        }
        if row.len() != width {
            return Err(ragged(text, row, dialect).at(place));
        }
        empty_rows += usize::from(is_empty && (width > 1 || dialect.syntax.quoted));
        if any_may_differ || has_quotes {
            for (cell, name) in row.iter_mut().zip(dialect.names.iter()) {
                if any_may_differ || text[cell.start as usize] == b'"' {
                    decode(text, cell, dialect).map_err(|error| error.at(place).in_column(name))?;
                }
            }
        }
        if range.start != lines.len() * width {
            cells.copy_within(range, lines.len() * width);
        }
        lines.push(line);
    }
    cells.truncate(lines.len() * width);
    unclosed.map_or(Ok(Rows { cells, lines, empty_rows }), Err)
}

#[inline]
pub fn decode(text: &mut [u8], cell: &mut Cell, dialect: &Dialect) -> Result<()> {
    if dialect.syntax.padded {
        let written = cell.of(text);
        cell.start += (written.len() - written.trim_ascii_start().len()) as u32;
        cell.end = cell.start + written.trim_ascii().len() as u32;
    }
    let written = &mut text[cell.start as usize..cell.end as usize];
    match written.first() {
        None => cell.form = dialect.unquoted_empty,
        Some(b'"') if dialect.syntax.quoted => {
            let length = unquote(written)?;
            let form = if length == 0 { dialect.quoted_empty } else { Form::Quoted };
            *cell = Cell { start: cell.start + 1, end: cell.start + 1 + length as u32, form };
        }
        _ if dialect.nulls.iter().any(|null| null.as_bytes() == written) => {
            *cell = Cell { end: cell.start, form: Form::Null, ..*cell };
        }
        _ if dialect.escaped && written.contains(&b'\\') && has_only_our_escapes(written) => {
            cell.end = cell.start + unescape(written) as u32;
        }
        _ => {}
    }
    Ok(())
}

/// Leaves the text after the opening quote, and gives its length.
fn unquote(field: &mut [u8]) -> Result<usize> {
    let (mut read, mut written) = (1, 1);
    loop {
        let quote = memchr(b'"', &field[read..]).map_or(field.len(), |found| read + found);
        let is_pair = field.get(quote + 1) == Some(&b'"');
        let kept = read..quote + usize::from(is_pair);
        if read != written {
            field.copy_within(kept.clone(), written);
        }
        written += kept.len();
        read = quote + 2;
        if !is_pair {
            return match field.get(quote + 1..).unwrap_or_default().trim_ascii() {
                [] => Ok(written - 1),
                rest => Err(Error::invalid(format_args!(
                    "{} follows a closing quote; a quote inside a quoted field must be doubled",
                    excerpt(rest)
                ))),
            };
        }
    }
}

fn escaped_byte(letter: u8) -> Option<u8> {
    match letter {
        b't' => Some(b'\t'),
        b'n' => Some(b'\n'),
        b'r' => Some(b'\r'),
        b'\\' => Some(b'\\'),
        _ => None,
    }
}

/// Text such as `C:\Users\tom` was not written with escapes.
pub fn has_only_our_escapes(text: &[u8]) -> bool {
    let mut bytes = text.iter();
    while bytes.any(|byte| *byte == b'\\') {
        if bytes.next().copied().and_then(escaped_byte).is_none() {
            return false;
        }
    }
    true
}

fn unescape(field: &mut [u8]) -> usize {
    let (mut read, mut written) = (0, 0);
    while read < field.len() {
        let escaped = if field[read] == b'\\' { escaped_byte(field[read + 1]) } else { None };
        field[written] = escaped.unwrap_or(field[read]);
        read += 1 + usize::from(escaped.is_some());
        written += 1;
    }
    written
}

#[cold]
fn ragged(text: &[u8], row: &[Cell], dialect: &Dialect) -> Error {
    let written = &text[row[0].start as usize..row[row.len() - 1].end as usize];
    let (found, width) = (row.len(), dialect.names.len());
    let plural = if found == 1 { "" } else { "s" };
    let error = Error::invalid(format_args!(
        "the row {} has {found} field{plural}, but {width} are expected",
        excerpt(written)
    ));
    match dialect.names.get(found) {
        Some(missing) => error.in_column(missing),
        None => error.and("quote a field that holds the delimiter, or see --delimiter and --skip-lines"),
    }
}

pub fn unclosed_quote(text: &[u8], position: usize, first_line: u64, syntax: Syntax) -> Error {
    let line = first_line + memchr::memchr_iter(syntax.line_end, &text[..position]).count() as u64;
    Error::invalid(format_args!("the quote that opens {} is never closed", excerpt(&text[position + 1..])))
        .at(Place::Line(line))
}

#[cfg(test)]
mod tests {
    use super::super::quotes::whole_rows;
    use super::*;

    #[test]
    fn agrees_with_the_csv_crate_on_random_text() {
        let mut random = fastrand::Rng::with_seed(6);
        let dialect = Dialect::own_csv(["a", "b", "c"].map(String::from).into());
        let mut letters = |alphabet: &[u8]| -> String {
            let length = if random.bool() { random.usize(..4) } else { random.usize(..90) };
            (0..length).map(|_| char::from(alphabet[random.usize(..alphabet.len())])).collect()
        };
        for round in 0..200 {
            let mut text = String::new();
            let mut row_ends = vec![0];
            for _ in 0..8 {
                let quoted = letters(b"ab,\"\n\r ").replace('"', "\"\"");
                text += &format!("x{},\"{quoted}\",{}", letters(b"ab\" "), letters(b"ab"));
                text += if round % 2 == 0 { "\n" } else { "\r\n" };
                row_ends.push(text.len());
            }
            let mut judge = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
            let expected: Vec<Vec<u8>> =
                judge.byte_records().flat_map(|row| Vec::from_iter(row.unwrap().iter().map(<[u8]>::to_vec))).collect();
            let mut bytes = text.clone().into_bytes();
            let rows = tokenise(&mut bytes, 1, &dialect).unwrap();
            assert_eq!(Vec::from_iter(rows.cells.iter().map(|cell| cell.of(&bytes).to_vec())), expected, "{text:?}");
            for cut in (0..text.len()).step_by(7) {
                let expected = row_ends.iter().rfind(|end| **end <= cut).unwrap();
                assert_eq!(whole_rows(&text.as_bytes()[..cut], dialect.syntax), *expected);
            }
        }
    }
}
