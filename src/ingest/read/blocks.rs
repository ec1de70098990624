//! Cuts one input into blocks of whole rows, which can then be worked on in any order.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::cells::{Cells, Source};
use super::dialect::{self, Dialect};
use super::input::Text;
use super::quotes::{Syntax, whole_rows};
use super::{Format, Input, Origin, Reader, delimited, json};
use crate::ingest::limits::Shares;
use crate::report::{Context, Error, Kind, Place, Result};

/// The text from which a dialect is judged.
const HEAD_BYTES: usize = 64 << 10;
const JSON_LINES: Syntax = Syntax { delimiter: b',', line_end: b'\n', quoted: false, padded: false };

pub struct Block {
    source: Arc<Source>,
    /// `None` for JSON Lines.
    dialect: Option<Arc<Dialect>>,
    text: Vec<u8>,
    first_line: u64,
}

impl Block {
    pub fn len(&self) -> usize {
        self.text.len()
    }

    pub fn tokenise(self) -> Result<Cells> {
        let Self { source, dialect, mut text, first_line } = self;
        let line_end = dialect.as_ref().map_or(b'\n', |dialect| dialect.syntax.line_end);
        check_utf8(&text, first_line, line_end).in_file(&source.name)?;
        let (names, rows) = match dialect {
            Some(dialect) => {
                delimited::tokenise(&mut text, first_line, &dialect).map(|rows| (dialect.names.clone(), rows))
            }
            None => json::tokenise(&mut text, first_line),
        }
        .in_file(&source.name)?;
        Ok(Cells { source, names, text, cells: rows.cells, first_line, lines: rows.lines, empty_rows: rows.empty_rows })
    }
}

fn check_utf8(text: &[u8], first_line: u64, line_end: u8) -> Result<()> {
    let Err(error) = simdutf8::compat::from_utf8(text) else { return Ok(()) };
    let (valid, byte) = (&text[..error.valid_up_to()], text[error.valid_up_to()]);
    let cause = format!("the byte 0x{byte:02X} is not UTF-8; name the encoding, such as --encoding windows-1252");
    Err(Error::invalid(cause).at(Place::Line(first_line + memchr::memchr_iter(line_end, valid).count() as u64)))
}

struct Unread {
    input: Text,
    text: Vec<u8>,
    ended: bool,
    /// Settles for what has arrived, since the rest may take for ever.
    eager: bool,
}

impl Unread {
    fn fill(&mut self, wanted: usize) -> Result<()> {
        let mut filled = self.text.len();
        self.text.resize(wanted.max(filled), 0);
        while filled < wanted && !self.ended {
            match self.input.read(&mut self.text[filled..]) {
                Ok(0) => self.ended = true,
                Ok(read) => {
                    filled += read;
                    if self.eager && self.text[filled - read..filled].contains(&b'\n') {
                        break;
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        self.text.truncate(filled);
        Ok(())
    }

    /// Reads about `size` bytes, or more to finish a row, and gives the length of the whole rows.
    fn fill_rows(&mut self, mut size: usize, syntax: Syntax, line: u64, shares: Shares) -> Result<usize> {
        if self.eager
            && let length @ 1.. = whole_rows(&self.text, syntax)
        {
            return Ok(length);
        }
        loop {
            self.fill(size)?;
            if self.ended {
                if self.text.last().is_some_and(|last| *last != syntax.line_end) {
                    self.text.push(syntax.line_end);
                }
                return Ok(self.text.len());
            }
            match whole_rows(&self.text, syntax) {
                0 if self.text.len() >= shares.longest_row() => {
                    let limit = shares.longest_row() >> 20;
                    let cause =
                        format!("a quote is never closed, or the row is longer than {limit} MiB (see --memory)");
                    return Err(Error::new(Kind::TooLarge, cause).at(Place::Line(line)));
                }
                0 => size = size.max(self.text.len() * 2).min(shares.longest_row()),
                length => return Ok(length),
            }
        }
    }

    fn take(&mut self, length: usize) -> Vec<u8> {
        let rest = self.text.split_off(length);
        std::mem::replace(&mut self.text, rest)
    }
}

pub struct Blocks {
    unread: Unread,
    source: Arc<Source>,
    dialect: Option<Arc<Dialect>>,
    shares: Shares,
    line: u64,
    started: bool,
}

impl Blocks {
    pub fn open(reader: &Reader, position: usize, consumed: Arc<AtomicU64>) -> Result<Self> {
        let input = &reader.inputs[position];
        let text = input.open_text(reader.options.encoding, consumed)?;
        let mut unread = Unread { input: text, text: Vec::new(), ended: false, eager: reader.eager };
        let (mut line, mut notes) = (1, Vec::new());
        let dialect = match input {
            Input { origin: Origin::Table { fields, .. }, .. } => {
                Some(Dialect::own_csv(fields.iter().map(|field| field.name.clone()).collect()))
            }
            Input { format: Format::Jsonl, .. } => None,
            Input { format, .. } => {
                unread.fill(HEAD_BYTES)?;
                let line_end = dialect::line_end(&unread.text);
                let (mut size, syntax) = (HEAD_BYTES, Syntax { line_end, ..JSON_LINES });
                let sniffed = loop {
                    let length = unread.fill_rows(size, syntax, line, reader.shares)?;
                    let head = &unread.text[..length];
                    check_utf8(head, line, line_end)?;
                    let sniffed = dialect::sniff(head, line_end, *format, &reader.options, &reader.known_names)?;
                    if !sniffed.dialect.names.is_empty() || unread.ended && head.trim_ascii().is_empty() {
                        break sniffed;
                    }
                    size = unread.text.len() * 2;
                    if unread.ended || size > reader.shares.longest_row() {
                        return Err(Error::invalid(
                            "found no first row: a quote is never closed, or every line was skipped",
                        ));
                    }
                    unread.fill(size)?;
                };
                line += memchr::memchr_iter(line_end, &unread.take(sniffed.offset)).count() as u64;
                notes = sniffed.notes;
                Some(sniffed.dialect)
            }
        };
        let source = Source {
            position,
            name: input.name.clone(),
            decimal_commas: dialect.as_ref().map(|dialect| dialect.decimal_commas).unwrap_or_default(),
            fields: input.fields().to_vec(),
            notes,
        };
        Ok(Self {
            unread,
            source: source.into(),
            dialect: dialect.map(Arc::new),
            shares: reader.shares,
            line,
            started: false,
        })
    }

    /// An input with no rows still gives one block, for the sake of its header.
    pub fn next_block(&mut self) -> Result<Option<Block>> {
        let syntax = self.dialect.as_ref().map_or(JSON_LINES, |dialect| dialect.syntax);
        let size = self.shares.block(self.dialect.as_ref().map_or(0, |dialect| dialect.names.len()));
        let length = self.unread.fill_rows(size, syntax, self.line, self.shares)?;
        if std::mem::replace(&mut self.started, true) && length == 0 {
            return Ok(None);
        }
        let (text, first_line) = (self.unread.take(length), self.line);
        self.line += memchr::memchr_iter(syntax.line_end, &text).count() as u64;
        Ok(Some(Block { source: self.source.clone(), dialect: self.dialect.clone(), text, first_line }))
    }
}
