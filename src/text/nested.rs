//! Lists, structs and maps as compact JSON.
//!
//! Each leaf's values are spelled in bulk, and the levels then say where they go. Every value is
//! written with a comma after it, which a closing bracket takes the place of.

use std::ops::Range;

use super::dialect::{CellStyle, Escape};
use super::elaborate::Cause;
use super::leaf::{LeafPlan, LeafWriter, Workspace};
use super::sink::{Cells, Literal, Sink};
use super::variant::VariantPlan;
use crate::decode::{Cursor, Job, Scratch, append_short};
use crate::report::{Error, Result};
use crate::schema::{Node, Repeated, Shape};

/// The most levels that one row of a column may have.
const MAX_ROW_LEVELS: usize = 100_000_000;
/// A batch of text must stay under 4 GiB.
const MAX_CELL_BYTES: usize = 2 << 30;

#[derive(Debug)]
pub struct Part {
    pub kind: PartKind,
    pub defined_at: u32,
    /// The leaves below it, as positions in the column's plans.
    pub slots: Range<usize>,
}

#[derive(Debug)]
pub enum PartKind {
    Null,
    Leaf,
    /// Each field with its `"name":`.
    Struct(Vec<(Literal, Part)>),
    List(Repeated, Box<Part>),
    Map(Repeated, Box<Part>, Box<Part>),
    Variant(Box<VariantPlan>),
}

pub fn json_key(name: &str) -> Vec<u8> {
    format!("{}:", serde_json::Value::from(name)).into_bytes()
}

impl Part {
    /// Adds the plans of the node's leaves to `leaves`.
    pub fn new(node: &Node, style: &CellStyle, leaves: &mut Vec<LeafPlan>) -> Result<Self> {
        let first = leaves.len();
        let mut part = |node: &Node| Self::new(node, style, leaves);
        let kind = match &node.shape {
            Shape::Absent(_) => PartKind::Null,
            Shape::Struct(fields) => PartKind::Struct(
                fields
                    .iter()
                    .map(|(name, node)| Ok((Literal::new(&[&json_key(name)]), part(node)?)))
                    .collect::<Result<_>>()?,
            ),
            Shape::List(repeated, element) => PartKind::List(*repeated, part(element)?.into()),
            Shape::Map(repeated, key, value) => PartKind::Map(*repeated, part(key)?.into(), part(value)?.into()),
            Shape::Variant(fields) => PartKind::Variant(VariantPlan::new(fields, style, leaves)?.into()),
            Shape::Leaf(leaf) => {
                leaves.push(LeafPlan::new(leaf.clone(), style.clone()));
                PartKind::Leaf
            }
        };
        if leaves.len() == first && !node.leaves.is_empty() {
            return Err(Error::unsupported(
                "none of a struct's fields is stored in this file, so its nulls cannot be told",
            ));
        }
        let kind = if leaves.len() == first { PartKind::Null } else { kind };
        Ok(Self { kind, defined_at: node.defined_at.into(), slots: first..leaves.len() })
    }
}

/// One leaf's levels and cells for a few rows.
pub struct Track<'a> {
    pub cursor: Cursor<'a>,
    writer: LeafWriter<'a>,
    repetition: Vec<u32>,
    definition: Vec<u32>,
    pub cells: Cells,
    /// By cell, in order.
    faults: Vec<(usize, Cause)>,
    level: usize,
    cell: usize,
}

impl Track<'_> {
    #[cold]
    fn report_fault(&self, faults: &mut Vec<Cause>) {
        if let Ok(fault) = self.faults.binary_search_by_key(&self.cell, |(cell, _)| *cell) {
            faults.push(self.faults[fault].1.clone());
        }
    }

    fn load(&mut self, mut rows: usize, scratch: &mut Scratch, workspace: &mut Workspace) -> Result<()> {
        self.repetition.clear();
        self.definition.clear();
        self.cells.clear();
        self.faults.clear();
        (self.level, self.cell) = (0, 0);
        let max_definition = self.cursor.max_definition;
        while let Some(batch) = self.cursor.next(&mut rows, scratch)? {
            let (levels, first_cell) = (self.definition.len() + batch.levels, self.cells.len());
            self.repetition.extend_from_slice(batch.repetition);
            self.definition.extend_from_slice(batch.definition);
            self.definition.resize(levels, max_definition);
            self.writer.write(batch.values, workspace, &mut Sink::Cells(&mut self.cells));
            self.faults.extend(self.writer.faults.drain(..).map(|(position, cause)| (first_cell + position, cause)));
            if levels > MAX_ROW_LEVELS || self.cells.span(0..self.cells.len()).end > MAX_CELL_BYTES {
                let limits = format!("{MAX_ROW_LEVELS} elements or {} GiB", MAX_CELL_BYTES >> 30);
                return Err(Error::corrupt(format_args!("a nested value is over the limit of {limits}")));
            }
        }
        Ok(())
    }
}

pub struct Assembler<'a> {
    pub tracks: Vec<Track<'a>>,
    /// Faults in the row under way.
    pub faults: Vec<Cause>,
}

impl<'a> Assembler<'a> {
    pub fn new(job: &'a Job<'a>, leaves: &'a [LeafPlan]) -> Self {
        let track = |plan: &'a LeafPlan| Track {
            cursor: Cursor::new(job, plan.leaf.index),
            writer: LeafWriter::new(plan),
            repetition: Vec::new(),
            definition: Vec::new(),
            cells: Cells::default(),
            faults: Vec::new(),
            level: 0,
            cell: 0,
        };
        Self { tracks: leaves.iter().map(track).collect(), faults: Vec::new() }
    }

    pub fn load(&mut self, rows: usize, scratch: &mut Scratch, workspace: &mut Workspace) -> Result<()> {
        self.tracks.iter_mut().try_for_each(|track| track.load(rows, scratch, workspace))
    }

    /// Leaves that disagree about the rows' shape would give text that looks right and is not.
    pub fn check_all_used(&self) -> Result<()> {
        let used =
            self.tracks.iter().all(|track| track.level == track.definition.len() && track.cell == track.cells.len());
        used.then_some(()).ok_or_else(|| Error::corrupt("the levels of a nested column contradict each other"))
    }

    /// Whether the next value of `slots` reaches the definition `level`. If not, it is passed over.
    #[inline]
    pub fn reaches(&mut self, slots: &Range<usize>, level: u32) -> bool {
        let tracks = &mut self.tracks[slots.clone()];
        let reached =
            tracks.first().is_some_and(|track| track.definition.get(track.level).is_some_and(|found| *found >= level));
        if !reached {
            tracks.iter_mut().for_each(|track| track.level += 1);
        }
        reached
    }

    #[inline]
    pub fn continues(&self, slots: &Range<usize>, repeated: Repeated) -> bool {
        let track = &self.tracks[slots.start];
        track.repetition.get(track.level) == Some(&repeated.continues_at.into())
    }

    /// The position of the leaf's next cell, once [`Self::reaches`] has shown that there is one.
    /// It is missing only in a corrupt file, which [`Self::check_all_used`] goes on to refuse.
    #[inline(always)]
    pub fn take_cell(&mut self, slot: usize) -> Option<usize> {
        let track = &mut self.tracks[slot];
        if !track.faults.is_empty() {
            track.report_fault(&mut self.faults);
        }
        (track.level, track.cell) = (track.level + 1, track.cell + 1);
        (track.cell <= track.cells.len()).then(|| track.cell - 1)
    }

    #[inline]
    pub fn value(&mut self, part: &Part, out: &mut Vec<u8>) {
        if !self.reaches(&part.slots, part.defined_at) {
            out.extend_from_slice(b"null,");
        } else if let PartKind::Leaf = part.kind {
            self.leaf(part.slots.start, out);
        } else {
            self.present_value(part, out);
        }
    }

    #[inline(always)]
    fn leaf(&mut self, slot: usize, out: &mut Vec<u8>) {
        let Some(cell) = self.take_cell(slot) else { return out.extend_from_slice(b"null,") };
        let cells = &self.tracks[slot].cells;
        let span = cells.span(cell..cell + 1);
        append_short::<32>(&cells.bytes[span.start..], span.len(), out);
    }

    pub fn present_value(&mut self, part: &Part, out: &mut Vec<u8>) {
        match &part.kind {
            PartKind::Null => out.extend_from_slice(b"null,"),
            PartKind::Leaf => self.leaf(part.slots.start, out),
            PartKind::Variant(plan) => self.variant(plan, out),
            PartKind::Struct(fields) => {
                out.push(b'{');
                for (key, field) in fields {
                    key.append(out);
                    self.value(field, out);
                }
                close(b'}', out);
            }
            PartKind::List(repeated, element) => {
                self.sequence(&part.slots, *repeated, *b"[]", out, |this, out| this.value(element, out))
            }
            PartKind::Map(repeated, key, value) => self.sequence(&part.slots, *repeated, *b"{}", out, |this, out| {
                let start = out.len();
                this.value(key, out);
                out.pop();
                if out[start] == b'"' {
                    out.push(b':');
                } else {
                    let text = out.split_off(start);
                    out.extend(json_key(&String::from_utf8_lossy(&text)));
                }
                this.value(value, out);
            }),
        }
    }

    #[inline]
    pub fn sequence(
        &mut self,
        slots: &Range<usize>,
        repeated: Repeated,
        [open, closing]: [u8; 2],
        out: &mut Vec<u8>,
        mut element: impl FnMut(&mut Self, &mut Vec<u8>),
    ) {
        out.push(open);
        let mut more = self.reaches(slots, repeated.filled_at.into());
        while more {
            element(self, out);
            more = self.continues(slots, repeated);
        }
        close(closing, out);
    }
}

#[inline]
pub fn close(bracket: u8, out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.extend_from_slice(&[bracket, b',']);
}

/// The style of the leaves of a column that is spelled ahead of its rows.
pub fn leaf_style(node: &Node, style: &CellStyle) -> CellStyle {
    match node.shape {
        Shape::Leaf(_) if style.escape != Escape::Json => CellStyle { escape: Escape::Verbatim, ..style.clone() },
        _ => style.inside_json(),
    }
}
