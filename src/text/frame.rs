//! What surrounds a compact value, and the loop that writes such values with it.

use super::sink::{SLACK, Sink};

/// Holds the longest compact text, its quotes and trailing byte, and what its writer scribbles.
const ROOM: usize = SLACK;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    pub quoted: bool,
    pub in_json: bool,
    pub trail: u8,
}

pub struct Output<'a, 'b> {
    pub frame: Frame,
    pub sink: &'a mut Sink<'b>,
    /// Of the cells so far.
    pub len: usize,
}

impl Output<'_, '_> {
    /// For values whose length does not depend on their digits: none of the `count`, if only lengths are wanted.
    #[inline(always)]
    pub fn to_spell(&self, count: usize) -> usize {
        if matches!(self.sink, Sink::Count) { 0 } else { count }
    }

    /// `spell` writes a value at the start of a slice, and gives its length.
    #[inline(always)]
    pub fn cells<T>(&mut self, values: impl ExactSizeIterator<Item = T>, mut spell: impl FnMut(T, &mut [u8]) -> usize) {
        let Frame { quoted, trail, .. } = self.frame;
        let (quotes, after) = (usize::from(quoted), if quoted { [b'"', trail] } else { [trail, 0] });
        self.len += self.sink.cells(
            values,
            |_| ROOM,
            #[inline(always)]
            |value, out| {
                out[0] = b'"';
                let end = quotes + spell(value, &mut out[quotes..][..ROOM - 1]);
                out[end..end + 2].copy_from_slice(&after);
                end + quotes + 1
            },
        );
    }
}
