//! Whole rows: the header, what stands between the columns, and the loop over blocks.

use std::ops::Range;

use super::OnFault;
use super::column::{ColumnPlan, ColumnRenderer, Shared};
use super::dialect::{CellStyle, Dialect, Format};
use super::leaf::{LeafPlan, LeafWriter, Workspace};
use super::nested::json_key;
use super::sink::{BLOCK_ROWS, Cells, EVERY_ROW, Lanes, Literal, Sink};
use crate::cache::Fingerprint;
use crate::decode::{BatchValues, Job, ValueBuffer, Values};
use crate::report::{Error, Result};
use crate::schema::{Leaf, Node, Physical, Type, UniqueNames};

/// Where a column's cells come from, in one file.
pub enum FieldSource {
    Stored(Node),
    /// The same in every row: a partition value, the file's name, or null.
    Constant {
        text: Option<String>,
        convert_to: Option<Type>,
    },
    RowNumber,
}

/// How the rows of one file become text. Constant columns are part of the literals.
pub struct RowPlan {
    /// Each column, with the literal that comes before it.
    columns: Vec<(Literal, ColumnPlan)>,
    last: Literal,
    /// For each column, what its lengths are filed under in the index.
    pub length_keys: Vec<Fingerprint>,
    /// The file's leaves that the columns read.
    pub leaves: Vec<usize>,
}

impl Dialect {
    /// All that comes before the first row.
    pub fn header(&self, names: &[&str]) -> Vec<u8> {
        let mut header = if names.is_empty() { Vec::new() } else { self.bom().to_vec() };
        if self.has_header() && !names.is_empty() {
            let style = self.cell_style(false, 0);
            let cells = names.iter().map(|name| constant_cell(Some(name), None, &style).0);
            header.extend(Vec::from_iter(cells).join(&self.separator()));
            header.extend_from_slice(self.line_end());
        }
        header
    }

    /// The keys of a JSON Lines row. They must differ, or readers would keep one value of the two.
    pub fn keys(&self, names: &[&str]) -> Vec<Vec<u8>> {
        if self.format != Format::Jsonl {
            return vec![Vec::new(); names.len()];
        }
        let unique = UniqueNames { max_bytes: usize::MAX, ignore_case: false }.assign(names);
        let is_first_empty = |position: usize| names.iter().position(|name| name.is_empty()) == Some(position);
        unique
            .iter()
            .enumerate()
            .map(|(position, key)| {
                json_key(if names[position].is_empty() && is_first_empty(position) { "" } else { key })
            })
            .collect()
    }

    /// `fields` has each column's name and source, and `keys` is from [`Self::keys`].
    pub fn plan(&self, fields: &[(&str, FieldSource)], keys: &[Vec<u8>], on_fault: OnFault) -> Result<RowPlan> {
        let mut plan =
            RowPlan { columns: Vec::new(), last: Literal::new(&[]), length_keys: Vec::new(), leaves: Vec::new() };
        let mut literal = Vec::from_iter((self.format == Format::Jsonl).then_some(b'{'));
        for (position, ((name, source), key)) in fields.iter().zip(keys).enumerate() {
            let separator = [self.separator()];
            let after = if position + 1 == fields.len() { self.line_end() } else { &separator };
            let style = self.cell_style(fields.len() == 1, after[0]);
            literal.extend_from_slice(key);
            let (column, node) = match source {
                FieldSource::Stored(node) if !node.leaves.is_empty() => {
                    (ColumnPlan::stored(name, node, style)?, Some(node))
                }
                FieldSource::RowNumber => (ColumnPlan::row_number(name, style), None),
                FieldSource::Stored(_) => {
                    literal.extend([&style.null, after].concat());
                    continue;
                }
                FieldSource::Constant { text, convert_to } => {
                    let (cell, fault) = constant_cell(text.as_deref(), convert_to.clone(), &style);
                    fault.map_or(Ok(()), |cause| on_fault(Error::corrupt(cause).in_column(name)))?;
                    literal.extend([&cell, after].concat());
                    continue;
                }
            };
            plan.length_keys.push(column.length_key(node));
            plan.leaves.extend(column.leaves());
            plan.columns.push((Literal::new(&[&literal]), column));
            literal = after[1..].to_vec();
        }
        plan.last = Literal::new(&[if fields.is_empty() { &[] } else { &literal }]);
        plan.leaves.sort_unstable();
        plan.leaves.dedup();
        Ok(plan)
    }
}

/// The cell, and why it is null if the text does not convert.
fn constant_cell(text: Option<&str>, convert_to: Option<Type>, style: &CellStyle) -> (Vec<u8>, Option<String>) {
    let Some(text) = text else { return (style.null.clone(), None) };
    let plan = LeafPlan::new(Leaf { index: 0, physical: Physical::Bytes, ty: Type::TEXT, convert_to }, style.clone());
    let (mut writer, mut value, mut cells) = (LeafWriter::new(&plan), ValueBuffer::default(), Cells::default());
    let values = BatchValues::Plain(Values::Strings(value.one_string(text.as_bytes())));
    writer.write(values, &mut Workspace::default(), &mut Sink::Cells(&mut cells));
    (cells.text(0).to_vec(), writer.faults.pop().map(|(_, cause)| cause))
}

impl RowPlan {
    /// The bytes of each row that are not in any column's length.
    pub fn literal_len(&self) -> usize {
        self.columns.iter().map(|(literal, _)| literal.len()).sum::<usize>() + self.last.len()
    }
}

/// Renders or measures one job's rows, in order.
pub struct Renderer<'a> {
    plan: &'a RowPlan,
    columns: Vec<ColumnRenderer<'a>>,
    on_fault: OnFault<'a>,
    literal_len: usize,
    next_row: u64,
    lanes: Lanes,
    shared: Box<Shared>,
}

impl<'a> Renderer<'a> {
    pub fn new(plan: &'a RowPlan, job: &'a Job<'a>, on_fault: OnFault<'a>) -> Result<Self> {
        let mut columns: Vec<_> = plan.columns.iter().map(|(_, column)| ColumnRenderer::new(column, job)).collect();
        for column in &mut columns {
            column.each_cursor(|cursor| cursor.warm()).map_err(|error| error.in_column(column.name()))?;
        }
        let (literal_len, next_row) = (plan.literal_len(), job.rows.start);
        Ok(Self { plan, columns, on_fault, literal_len, next_row, lanes: Lanes::default(), shared: Box::default() })
    }

    /// Takes a block off the front of `rows`, and gives the length of its text. Appends the text to
    /// `out`, if any, and adds each column's share to `lengths`. A range must be finished before the next.
    pub fn block(&mut self, rows: &mut Range<u64>, out: Option<&mut Vec<u8>>, lengths: &mut [u64]) -> Result<usize> {
        let (row, wanted) = (rows.start, (rows.end - rows.start) as usize);
        let (mut count, mut width) = (wanted.min(BLOCK_ROWS), self.literal_len);
        for column in &mut self.columns {
            let name = column.name();
            if row != self.next_row {
                column.each_cursor(|cursor| cursor.skip_to(row)).map_err(|error| error.in_column(name))?;
            }
            let (ready, widest) =
                column.ready(row, wanted, &mut self.shared, self.on_fault).map_err(|error| error.in_column(name))?;
            (count, width) = (count.min(ready), width + widest);
        }
        count = count.min(Lanes::rows_that_fit(width, self.columns.len()));
        let mut lanes = out.is_some().then_some(&mut self.lanes);
        let write_literal = |literal: &Literal, lanes: Option<&mut Lanes>| {
            lanes.filter(|_| literal.len() > 0).map(|lanes| literal.write(count, &mut lanes.sink(&EVERY_ROW)));
        };
        lanes.iter_mut().for_each(|lanes| lanes.start(count, width));
        let mut len = count * self.literal_len;
        for ((column, (literal, _)), length) in self.columns.iter_mut().zip(&self.plan.columns).zip(lengths) {
            write_literal(literal, lanes.as_deref_mut());
            let written = column.write(row, count, lanes.as_deref_mut(), &mut self.shared, self.on_fault);
            let written = written.map_err(|error| error.in_column(column.name()))?;
            *length += written as u64;
            len += written;
        }
        write_literal(&self.plan.last, lanes);
        if let Some(out) = out {
            self.lanes.finish(len, out);
        }
        rows.start += count as u64;
        self.next_row = rows.start;
        Ok(len)
    }
}
