//! A block of rows, split into cells that point into its text.

use std::ops::Range;
use std::sync::Arc;

use crate::report::{Error, Place};
use crate::schema::Field;

/// How a value was written, which limits what it can mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Null,
    /// Empty where the format cannot tell: the empty string in a text column, else null.
    Blank,
    Unquoted,
    Quoted,
    JsonString,
    /// A JSON number or boolean.
    JsonLiteral,
    /// A JSON array or object, as written.
    JsonNested,
}

/// Valid UTF-8, with quotes and escapes undone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Value<'a> {
    pub text: &'a [u8],
    pub form: Form,
}

impl Value<'_> {
    /// The value as a type other than text sees it: without stray spaces, and `None` for null.
    #[inline]
    pub fn typed(self) -> Option<Self> {
        match (self.form, self.text) {
            (Form::Null | Form::Blank, _) => None,
            (Form::Unquoted, [b' ', ..] | [.., b' ']) => {
                Some(Self { text: self.text.trim_ascii(), ..self }).filter(|value| !value.text.is_empty())
            }
            _ => Some(self),
        }
    }

    pub fn is_delimited(self) -> bool {
        matches!(self.form, Form::Unquoted | Form::Quoted)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Cell {
    pub start: u32,
    pub end: u32,
    pub form: Form,
}

impl Cell {
    #[inline]
    pub fn span(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    pub fn of(self, text: &[u8]) -> &[u8] {
        &text[self.span()]
    }
}

/// What an input as a whole says about its numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum DecimalCommas {
    #[default]
    Unlikely,
    /// Some field looks like `1,5`, which may also be a list.
    Possible,
    /// Semicolons separate the fields, as they do where the comma is taken.
    Likely,
}

/// The input that a block came from.
#[derive(Debug)]
pub struct Source {
    pub position: usize,
    pub name: String,
    pub decimal_commas: DecimalCommas,
    /// Empty unless the input is a table. That was never text, so lines mean nothing for it.
    pub fields: Vec<Field>,
    /// What the user should know about how the input was understood.
    pub notes: Vec<String>,
}

pub struct Cells {
    pub source: Arc<Source>,
    pub names: Arc<[String]>,
    pub(super) text: Vec<u8>,
    /// Row after row.
    pub(super) cells: Vec<Cell>,
    pub(super) first_line: u64,
    /// For each row, the lines between `first_line` and its start.
    pub(super) lines: Vec<u32>,
    /// How many of the rows have only empty fields.
    pub empty_rows: usize,
}

impl Cells {
    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    #[inline]
    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// One column's cells, from a row on.
    #[inline]
    pub fn cells_from(&self, row: usize, column: usize) -> impl Iterator<Item = Cell> {
        self.cells[row * self.names.len()..].chunks_exact(self.names.len()).map(move |row| row[column])
    }

    pub fn value(&self, row: usize, column: usize) -> Value<'_> {
        let cell = self.cells[row * self.names.len() + column];
        Value { text: cell.of(&self.text), form: cell.form }
    }

    /// Replaces `values` with those of one column.
    pub fn column<'a>(&'a self, index: usize, values: &mut Vec<Value<'a>>) {
        values.clear();
        values.extend(self.cells_from(0, index).map(|cell| Value { text: cell.of(&self.text), form: cell.form }));
    }

    pub fn locate(&self, error: Error, row: usize) -> Error {
        let line = self.first_line + u64::from(self.lines[row]);
        error.in_file(&self.source.name).at(if self.source.fields.is_empty() {
            Place::Line(line)
        } else {
            Place::Row(line)
        })
    }
}
