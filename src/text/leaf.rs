//! Turns the values of one leaf column into cells, by the fastest route that its type and style allow.

use std::sync::Arc;

use super::compact::Compact;
use super::dialect::{CellStyle, Escape};
use super::elaborate::{Cause, Speller};
use super::escape::{self, Marks};
use super::frame::Frame;
use super::sink::{Cells, Literal, Sink, copy_short};
use crate::cache::Fingerprint;
use crate::decode::{BatchValues, Page, ValueBuffer, Values};
use crate::schema::{Leaf, Physical, Type};

/// A dictionary up to this size is rendered at once if its chunk will reuse it. A larger one must first show that.
const SMALL_DICTIONARY: usize = 2048;
/// Elaborate text is escaped once there is this much of it.
const FLUSH_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    Compact(Compact, Frame),
    Strings,
    /// Bytes that pass through unchecked.
    Raw,
    /// One value at a time, with no bound on the text known beforehand.
    Elaborate,
}

impl Route {
    pub fn of(leaf: &Leaf, style: &CellStyle) -> Self {
        if leaf.convert_to.is_some() || style.spelling.changes(&leaf.ty) {
            return Self::Elaborate;
        }
        match (Compact::of(leaf.physical, &leaf.ty), &leaf.ty) {
            (Some(compact), ty) if style.leaves_compact_values_alone() => {
                let in_json = style.escape == Escape::Json;
                let quoted =
                    in_json && !is_bare_in_json(ty) || matches!(style.escape, Escape::Csv { quote_all: true, .. });
                Self::Compact(compact, Frame { quoted, in_json, trail: style.trail })
            }
            (_, Type::Text { .. } | Type::Json) if leaf.physical == Physical::Bytes => Self::Strings,
            _ => Self::Elaborate,
        }
    }
}

pub fn is_bare_in_json(ty: &Type) -> bool {
    matches!(ty, Type::Boolean | Type::Integer { .. } | Type::Float { .. } | Type::Decimal { .. })
}

/// JSON has no bare word for NaN or infinity.
pub fn quote_if_not_finite(text: &mut Vec<u8>, start: usize) {
    if matches!(&text[start..], b"NaN" | b"inf" | b"-inf") {
        text.insert(start, b'"');
        text.push(b'"');
    }
}

/// The cells of a dictionary's entries. Short ones have their length in their last byte.
enum Entries {
    Short(Vec<[u8; 16]>),
    Medium(Vec<[u8; 32]>),
    Long(Cells),
    /// Some entry has no text, which matters only in rows that use it.
    Faulty,
}

/// A leaf column's route and style, worked out once for a file.
#[derive(Clone, Debug)]
pub struct LeafPlan {
    pub leaf: Leaf,
    pub route: Route,
    pub style: CellStyle,
    pub null: Literal,
}

impl LeafPlan {
    pub fn new(leaf: Leaf, style: CellStyle) -> Self {
        Self::with_route(Route::of(&leaf, &style), leaf, style)
    }

    pub fn with_route(route: Route, leaf: Leaf, style: CellStyle) -> Self {
        Self { null: Literal::new(&[&style.null, &[style.trail]]), leaf, route, style }
    }

    /// For text that is already spelled.
    pub fn for_text(style: CellStyle) -> Self {
        Self::with_route(
            Route::Strings,
            Leaf { index: 0, physical: Physical::Bytes, ty: Type::TEXT, convert_to: None },
            style,
        )
    }

    /// No cell is longer, if no value is longer than `longest`. Not for the elaborate route.
    #[inline]
    pub fn widest(&self, longest: impl FnOnce() -> usize) -> usize {
        let widest = match self.route {
            Route::Compact(compact, _) => compact.widest(),
            _ => escape::widest(longest(), self.style.escape),
        };
        widest.max(self.null.len())
    }
}

/// Buffers that all of a job's columns share.
#[derive(Default)]
pub struct Workspace {
    marks: Marks,
    gathered: ValueBuffer,
    spelled: ValueBuffer,
}

pub struct LeafWriter<'a> {
    pub plan: &'a LeafPlan,
    rendered: Option<(Arc<Page>, Arc<Entries>)>,
    /// The values of the last batch that were written as null, by their position in it.
    pub faults: Vec<(usize, Cause)>,
}

impl<'a> LeafWriter<'a> {
    pub fn new(plan: &'a LeafPlan) -> Self {
        Self { plan, rendered: None, faults: Vec::new() }
    }

    /// Gives the total length of the cells.
    #[inline]
    pub fn write(&mut self, values: BatchValues, workspace: &mut Workspace, sink: &mut Sink) -> usize {
        let (dictionary, indices) = match values {
            BatchValues::Plain(values) => {
                return self.write_plain(values, &mut workspace.marks, &mut workspace.spelled, sink);
            }
            BatchValues::Indexed { dictionary, indices } => (dictionary, indices),
        };
        if !self.rendered.as_ref().is_some_and(|(rendered, _)| Arc::ptr_eq(rendered, dictionary)) {
            self.rendered = self
                .render_if_worthwhile(dictionary, indices.len(), workspace)
                .map(|entries| (dictionary.clone(), entries));
        }
        match self.rendered.as_ref().map(|(_, entries)| &**entries) {
            Some(Entries::Short(entries)) => copy_entries(entries, indices, sink),
            Some(Entries::Medium(entries)) => copy_entries(entries, indices, sink),
            Some(Entries::Long(cells)) => {
                let spans = indices.iter().map(|index| cells.span(*index as usize..*index as usize + 1));
                if matches!(sink, Sink::Count) {
                    return spans.map(|span| span.len()).sum();
                }
                sink.cells(
                    spans,
                    |span| span.len().max(64),
                    |span, out| {
                        copy_short::<64>(&cells.bytes[span.start..], span.len(), out);
                        span.len()
                    },
                )
            }
            Some(Entries::Faulty) | None => {
                let Workspace { marks, gathered, spelled } = workspace;
                self.write_plain(gathered.gather(dictionary.values(), indices), marks, spelled, sink)
            }
        }
    }

    fn render_if_worthwhile(
        &mut self,
        dictionary: &Page,
        lookups: usize,
        workspace: &mut Workspace,
    ) -> Option<Arc<Entries>> {
        let values = dictionary.values();
        let is_small = values.len() <= SMALL_DICTIONARY && values.len() * values.longest() <= FLUSH_BYTES;
        let lookups = if is_small { dictionary.chunk_values } else { dictionary.count_lookups(lookups) };
        if lookups < 2 * values.len() {
            return None;
        }
        let LeafPlan { leaf, route, style, .. } = self.plan;
        Some(dictionary.derived(Fingerprint::of((leaf, route, style)), || {
            let mut cells = Cells::default();
            self.write_plain(values, &mut workspace.marks, &mut workspace.spelled, &mut Sink::Cells(&mut cells));
            match (0..cells.len()).map(|cell| cells.span(cell..cell + 1).len()).max().unwrap_or(0) {
                _ if !std::mem::take(&mut self.faults).is_empty() => Entries::Faulty,
                ..16 => Entries::Short(pack(&cells)),
                16..32 => Entries::Medium(pack(&cells)),
                _ => Entries::Long(cells),
            }
        }))
    }

    fn write_plain(&mut self, values: Values, marks: &mut Marks, spelled: &mut ValueBuffer, sink: &mut Sink) -> usize {
        let style = &self.plan.style;
        match (self.plan.route, values) {
            (Route::Compact(compact, frame), Values::Fixed { bytes, width, .. }) => {
                compact.write(bytes, width, frame, sink)
            }
            (route @ (Route::Strings | Route::Raw), Values::Strings(strings))
                if marks.scan(strings, style.escape) || route == Route::Raw =>
            {
                marks.write(strings, style, sink)
            }
            _ => self.write_elaborate(values, marks, spelled, sink),
        }
    }

    fn write_elaborate(
        &mut self,
        values: Values,
        marks: &mut Marks,
        spelled: &mut ValueBuffer,
        sink: &mut Sink,
    ) -> usize {
        let LeafPlan { leaf, style, null, .. } = self.plan;
        let bare = style.escape == Escape::Json && is_bare_in_json(leaf.convert_to.as_ref().unwrap_or(&leaf.ty));
        let style = CellStyle { escape: if bare { Escape::Verbatim } else { style.escape }, ..style.clone() };
        let mut speller = Speller::new(style.spelling.clone());
        let mut total = 0;
        spelled.clear();
        for position in 0..values.len() {
            let start = spelled.string_start();
            let fault = speller.leaf(leaf, values.get(position), &mut spelled.bytes).err();
            if fault.is_none() {
                if bare {
                    quote_if_not_finite(&mut spelled.bytes, start);
                }
                spelled.end_string();
            }
            if fault.is_some() || position + 1 == values.len() || spelled.bytes.len() >= FLUSH_BYTES {
                let strings = spelled.seal();
                marks.scan(strings, style.escape);
                total += marks.write(strings, &style, sink);
                spelled.clear();
            }
            if let Some(cause) = fault {
                self.faults.push((position, cause));
                total += null.write(1, sink);
            }
        }
        total
    }
}

fn pack<const SIZE: usize>(cells: &Cells) -> Vec<[u8; SIZE]> {
    let entry = |cell: usize| {
        let span = cells.span(cell..cell + 1);
        let mut entry: [u8; SIZE] = *cells.bytes[span.start..].first_chunk().expect("cells are followed by slack");
        entry[SIZE - 1] = span.len() as u8;
        entry
    };
    (0..cells.len()).map(entry).collect()
}

#[inline(never)]
fn copy_entries<const SIZE: usize>(entries: &[[u8; SIZE]], indices: &[u32], sink: &mut Sink) -> usize {
    sink.cells(
        indices.iter(),
        |_| SIZE,
        #[inline(always)]
        |index, out| {
            let entry = &entries[*index as usize];
            out[..SIZE].copy_from_slice(entry);
            usize::from(entry[SIZE - 1])
        },
    )
}
