//! The first rows of delimited text, and which way of splitting them makes a table.

use std::cmp::Reverse;

use super::Format;
use super::cells::{Cell, DecimalCommas, Form};
use super::delimited::Records;
use super::quotes::Syntax;

const DELIMITERS: [u8; 4] = *b",;\t|";
const ROWS_JUDGED: usize = 1000;
const MAX_TITLE_ROWS: usize = 30;

/// The first rows, as one syntax splits them.
pub struct Sample<'a> {
    pub text: &'a [u8],
    pub syntax: Syntax,
    pub rows: Vec<Vec<Cell>>,
}

impl<'a> Sample<'a> {
    fn new(text: &'a [u8], syntax: Syntax) -> Self {
        let records = Records::split(text, syntax, Form::Null);
        let mut start = 0;
        let row = |&(_, end): &(u32, u32)| records.cells[std::mem::replace(&mut start, end as usize)..start].to_vec();
        Self { text, syntax, rows: records.rows.iter().take(ROWS_JUDGED).map(row).collect() }
    }

    /// Tries the syntaxes that `format` and `delimiter` leave open. `known` are the columns of a schema.
    pub fn best(
        text: &'a [u8],
        line_end: u8,
        format: Format,
        delimiter: Option<u8>,
        titles_allowed: bool,
        known: &[String],
    ) -> Self {
        let split = |delimiter| {
            let plain = Self::new(text, Syntax { delimiter, line_end, quoted: true, padded: false });
            let padded = Self::new(text, Syntax { padded: true, ..plain.syntax });
            let header = padded.header(titles_allowed).map_or(&[][..], |position| &padded.rows[position]);
            let is_spaced = |pair: &[Cell]| pair[1].of(text).starts_with(b" ") || pair[0].of(text).ends_with(b" ");
            if header.len() > 1 && header.windows(2).all(is_spaced) { padded } else { plain }
        };
        let usual = match (format, split(delimiter.unwrap_or(if format == Format::Tsv { b'\t' } else { b',' }))) {
            (Format::Tsv, quoted) if !quoted.needs_its_quotes() => {
                Self::new(text, Syntax { quoted: false, padded: false, ..quoted.syntax })
            }
            (_, usual) => usual,
        };
        if delimiter.is_some() || format == Format::Tsv && text.contains(&b'\t') || usual.starts_with_one_of(known) {
            return usual;
        }
        // TSV with no tab has one column, unless its very first line says otherwise.
        let titles_allowed = titles_allowed && format != Format::Tsv;
        let others = DELIMITERS.into_iter().filter(|other| *other != usual.syntax.delimiter && text.contains(other));
        Vec::from_iter(others).into_iter().map(split).fold(usual, |best, other| {
            if other.regularity(titles_allowed) > best.regularity(titles_allowed) { other } else { best }
        })
    }

    /// Our TSV never quotes. R quotes the header, and a spreadsheet quotes what holds a quote, tab or line end.
    fn needs_its_quotes(&self) -> bool {
        let with_quotes = self.rows.iter().flatten().map(|cell| cell.of(self.text)).filter(|text| text.contains(&b'"'));
        let inside = |text: &'a [u8]| {
            let inside = text.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
            inside.chunk_by(|a, b| a == b).all(|run| run[0] != b'"' || run.len() % 2 == 0).then_some(inside)
        };
        let Some(insides) = with_quotes.map(inside).collect::<Option<Vec<_>>>() else { return false };
        self.text.starts_with(b"\"") || insides.concat().iter().any(|byte| b"\"\t\n".contains(byte))
    }

    pub fn starts_with_one_of(&self, names: &[String]) -> bool {
        let first = self.rows.first().and_then(|row| row.first());
        first.is_some_and(|cell| names.iter().any(|name| name.as_bytes() == self.bare(cell)))
    }

    pub fn decimal_commas(&self) -> DecimalCommas {
        let ends_in_fraction = |cell: &Cell| {
            let fraction = self.bare(cell).rsplit(|byte| *byte == b',').next().unwrap_or_default();
            self.is_datum(cell)
                && matches!(fraction.len(), 1 | 2)
                && self.bare(cell).iter().filter(|byte| **byte == b',').count() == 1
        };
        match self.syntax.delimiter {
            b';' => DecimalCommas::Likely,
            _ if self.rows.iter().flatten().any(ends_in_fraction) => DecimalCommas::Possible,
            _ => DecimalCommas::Unlikely,
        }
    }

    pub fn bare(&self, cell: &Cell) -> &[u8] {
        let text = cell.of(self.text).trim_ascii();
        text.strip_prefix(b"\"").and_then(|text| text.strip_suffix(b"\"")).unwrap_or(text)
    }

    pub fn filled(&self, row: &[Cell]) -> usize {
        row.iter().filter(|cell| !self.bare(cell).is_empty()).count()
    }

    /// Whether the cell is made of digits as a number, a date or a time is.
    pub fn is_datum(&self, cell: &Cell) -> bool {
        let text = self.bare(cell);
        text.iter().any(u8::is_ascii_digit) && text.iter().all(|byte| b"0123456789+-.,:/ TZ".contains(byte))
    }

    /// The header's position: the first row that is not empty, unless that is clearly a title.
    pub fn header(&self, titles_allowed: bool) -> Option<usize> {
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
