//! One column's cells for a block of rows.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use super::OnFault;
use super::dialect::{CellStyle, Escape};
use super::leaf::{LeafPlan, LeafWriter, Route, Workspace};
use super::nested::{Assembler, Part, PartKind, leaf_style};
use super::sink::{BLOCK_ROWS, EVERY_ROW, Lanes, Sink};
use crate::cache::Fingerprint;
use crate::decode::{Batch, BatchValues, Cursor, Job, Scratch, ValueBuffer, Values};
use crate::report::{Error, Place, Result};
use crate::schema::{Leaf, Node, Physical, Shape, Type};
use crate::vectors::vectorized;

/// How much text is spelled ahead of the rows, for a column that needs it.
const STAGE_BYTES: usize = 128 << 10;

#[derive(Debug)]
pub struct ColumnPlan {
    name: String,
    source: Source,
    /// Writes what `source` gives.
    cells: LeafPlan,
}

#[derive(Debug)]
enum Source {
    /// Values go from their page straight into the rows.
    Direct,
    /// The text is spelled first, since its width is not known before.
    Staged {
        root: Part,
        leaves: Vec<LeafPlan>,
    },
    RowNumber,
}

impl ColumnPlan {
    pub fn stored(name: &str, node: &Node, style: CellStyle) -> Result<Self> {
        if let Shape::Leaf(leaf) = &node.shape
            && Route::of(leaf, &style) != Route::Elaborate
        {
            return Ok(Self {
                name: name.to_owned(),
                source: Source::Direct,
                cells: LeafPlan::new(leaf.clone(), style),
            });
        }
        let mut leaves = Vec::new();
        let root = Part::new(node, &leaf_style(node, &style), &mut leaves).map_err(|error| error.in_column(name))?;
        let escape = if style.escape == Escape::Json { Escape::Verbatim } else { style.escape };
        let cells = LeafPlan::for_text(CellStyle { escape, ..style });
        Ok(Self { name: name.to_owned(), source: Source::Staged { root, leaves }, cells })
    }

    pub fn row_number(name: &str, style: CellStyle) -> Self {
        let leaf = Leaf { index: 0, physical: Physical::Int64, ty: Type::signed(64), convert_to: None };
        Self { name: name.to_owned(), source: Source::RowNumber, cells: LeafPlan::new(leaf, style) }
    }

    pub fn leaves(&self) -> impl Iterator<Item = usize> {
        let plans = match &self.source {
            Source::Direct => std::slice::from_ref(&self.cells),
            Source::Staged { leaves, .. } => leaves,
            Source::RowNumber => &[],
        };
        plans.iter().map(|plan| plan.leaf.index)
    }

    /// Equal for two plans of one file whose cells have the same lengths. A number's are the same in CSV and TSV.
    pub fn length_key(&self, node: Option<&Node>) -> Fingerprint {
        let style = &self.cells.style;
        match self.cells.route {
            Route::Compact(compact, frame) => {
                Fingerprint::of((node, compact, frame.quoted, frame.in_json, style.null.len()))
            }
            _ => Fingerprint::of((node, style.escape, &style.null, &style.spelling)),
        }
    }
}

pub struct ColumnRenderer<'a> {
    plan: &'a ColumnPlan,
    feed: Feed<'a>,
    writer: LeafWriter<'a>,
}

enum Feed<'a> {
    Direct(Box<Cursor<'a>>),
    Staged(Box<Stage<'a>>),
    RowNumber(Vec<u8>),
}

/// Text that is spelled and not yet written.
struct Stage<'a> {
    root: &'a Part,
    assembler: Assembler<'a>,
    text: ValueBuffer,
    /// 1 for a row that has text, 0 for null.
    definition: Vec<u32>,
    next_row: usize,
    next_text: usize,
    /// Follows the size of the rows, so that large ones come a few at a time.
    rows_at_once: usize,
}

/// What the columns of a job share.
#[derive(Default)]
pub struct Shared {
    scratch: Scratch,
    workspace: Workspace,
}

impl<'a> ColumnRenderer<'a> {
    pub fn new(plan: &'a ColumnPlan, job: &'a Job<'a>) -> Self {
        let feed = match &plan.source {
            Source::Direct => Feed::Direct(Cursor::new(job, plan.cells.leaf.index).into()),
            Source::RowNumber => Feed::RowNumber(Vec::new()),
            Source::Staged { root, leaves } => Feed::Staged(Box::new(Stage {
                root,
                assembler: Assembler::new(job, leaves),
                text: ValueBuffer::default(),
                definition: Vec::new(),
                next_row: 0,
                next_text: 0,
                rows_at_once: 1,
            })),
        };
        Self { plan, feed, writer: LeafWriter::new(&plan.cells) }
    }

    pub fn name(&self) -> &'a str {
        &self.plan.name
    }

    pub fn each_cursor(&mut self, mut visit: impl FnMut(&mut Cursor<'a>) -> Result<()>) -> Result<()> {
        match &mut self.feed {
            Feed::Direct(cursor) => visit(cursor),
            Feed::Staged(stage) => stage.assembler.tracks.iter_mut().try_for_each(|track| visit(&mut track.cursor)),
            Feed::RowNumber(_) => Ok(()),
        }
    }

    /// Readies some of the `wanted` rows from `row` on. Gives their number, and a bound on their cells' width.
    #[inline]
    pub fn ready(&mut self, row: u64, wanted: usize, shared: &mut Shared, on_fault: OnFault) -> Result<(usize, usize)> {
        let cells = &self.plan.cells;
        Ok(match &mut self.feed {
            Feed::Direct(cursor) => (cursor.available()?, cells.widest(|| cursor.longest())),
            Feed::RowNumber(_) => (wanted, cells.widest(|| 20)),
            Feed::Staged(stage) => {
                if stage.next_row == stage.definition.len() {
                    stage.fill(row, wanted, shared, &|error| on_fault(error.in_column(&self.plan.name)))?;
                }
                (stage.definition.len() - stage.next_row, cells.widest(|| stage.text.sealed().longest))
            }
        })
    }

    /// Writes `rows` ready rows to `lanes`, if any, and gives their cells' total length.
    #[inline]
    pub fn write(
        &mut self,
        row: u64,
        rows: usize,
        lanes: Option<&mut Lanes>,
        shared: &mut Shared,
        on_fault: OnFault,
    ) -> Result<usize> {
        let (definition, present_at, values) = match &mut self.feed {
            Feed::Direct(cursor) => {
                let present_at = cursor.max_definition;
                let batch = cursor.next(&mut { rows }, &mut shared.scratch)?;
                let Batch { definition, values, .. } = batch.expect("the rows are ready");
                (definition, present_at, values)
            }
            Feed::Staged(stage) => {
                let definition = &stage.definition[stage.next_row..][..rows];
                let texts = stage.next_text..stage.next_text + definition.iter().sum::<u32>() as usize;
                (stage.next_row, stage.next_text) = (stage.next_row + rows, texts.end);
                (definition, 1, BatchValues::Plain(Values::Strings(stage.text.sealed()).slice(texts)))
            }
            Feed::RowNumber(numbers) => {
                numbers.clear();
                numbers.extend((row + 1..=row + rows as u64).flat_map(u64::to_le_bytes));
                (&[][..], 0, BatchValues::Plain(Values::Fixed { bytes: numbers, width: 8, count: rows }))
            }
        };
        let mut partition;
        let (present, absent) = if definition.is_empty() {
            (&EVERY_ROW[..rows], &[][..])
        } else {
            partition = [[0; BLOCK_ROWS]; 2];
            split_rows(definition, present_at, &mut partition)
        };
        let null = &self.plan.cells.null;
        let mut sink = match (lanes, null.only_byte()) {
            (Some(lanes), Some(null)) if present.len() < rows / 4 => lanes.sparse_sink(present, null),
            (Some(lanes), _) => {
                null.write(absent.len(), &mut lanes.sink(absent));
                lanes.sink(present)
            }
            (None, _) => Sink::Count,
        };
        let len = absent.len() * null.len() + self.writer.write(values, &mut shared.workspace, &mut sink);
        for (position, cause) in self.writer.faults.drain(..) {
            on_fault(
                Error::corrupt(cause).at(Place::Row(row + u64::from(present[position]) + 1)).in_column(&self.plan.name),
            )?;
        }
        Ok(len)
    }
}

/// The rows that have a value, and those that do not. It takes no branch, since nulls fall at random.
fn split_rows<'a>(
    definition: &[u32],
    present_at: u32,
    [present, absent]: &'a mut [[u8; BLOCK_ROWS]; 2],
) -> (&'a [u8], &'a [u8]) {
    let mut count = 0;
    vectorized!(|simd| {
        let mut has_value = [0; BLOCK_ROWS];
        has_value.iter_mut().zip(definition).for_each(
            #[inline(always)]
            |(has_value, level)| *has_value = u8::from(*level == present_at),
        );
        for first in (0..definition.len()).step_by(64) {
            let rows = u8x64::from_slice(simd, &EVERY_ROW[first..][..64]);
            let found = u8x64::from_slice(simd, &has_value[first..][..64]).simd_eq(1);
            rows.compress(found).store_slice(&mut present[count..][..64]);
            rows.compress(!found).store_slice(&mut absent[first - count..][..64]);
            count += found.to_bitmask().count_ones() as usize;
        }
    });
    (&present[..count], &absent[..definition.len() - count])
}

impl Stage<'_> {
    fn fill(&mut self, first_row: u64, wanted: usize, shared: &mut Shared, on_fault: OnFault) -> Result<()> {
        let rows = wanted.min(self.rows_at_once);
        self.assembler.load(rows, &mut shared.scratch, &mut shared.workspace)?;
        self.text.clear();
        self.definition.clear();
        (self.next_row, self.next_text) = (0, 0);
        for row in first_row..first_row + rows as u64 {
            let mut present = self.assembler.reaches(&self.root.slots, self.root.defined_at);
            if present {
                self.assembler.present_value(self.root, &mut self.text.bytes);
                self.text.bytes.pop();
            }
            for cause in self.assembler.faults.drain(..) {
                on_fault(Error::corrupt(cause).at(Place::Row(row + 1)))?;
                present &= !matches!(self.root.kind, PartKind::Leaf | PartKind::Variant(_));
            }
            if present {
                self.text.end_string();
            } else {
                self.text.bytes.truncate(self.text.string_start());
            }
            self.definition.push(present.into());
        }
        self.rows_at_once =
            (STAGE_BYTES * rows / (self.text.bytes.len() + 1)).clamp(1, (16 * self.rows_at_once).min(2 * BLOCK_ROWS));
        self.text.seal();
        self.assembler.check_all_used()
    }
}
