//! Non-null values in memory, laid out as PLAIN encoding stores them so that most pages need no copy.

use std::ops::Range;

/// The bytes between two strings, where PLAIN keeps a length. They hold [`FILLER`], so that a whole
/// stretch of strings can be checked for UTF-8 and searched for quotes at once.
pub const GAP: usize = 4;
pub const FILLER: [u8; GAP] = *b"____";
/// Bytes after the last value that may be read, so that short copies can have a fixed size.
pub const PADDING: usize = 128;

#[derive(Clone, Copy, Debug)]
pub enum Values<'a> {
    /// A boolean takes one byte.
    Fixed {
        bytes: &'a [u8],
        width: usize,
        count: usize,
    },
    Strings(Strings<'a>),
}

#[derive(Clone, Copy, Debug)]
pub struct Strings<'a> {
    pub bytes: &'a [u8],
    /// Where each string starts, and where one more would.
    pub starts: &'a [u32],
    /// No string here is longer.
    pub longest: usize,
}

impl<'a> Strings<'a> {
    pub fn spans(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone + use<'a> {
        self.starts.array_windows().map(|[start, next]| *start as usize..*next as usize - GAP)
    }

    /// From the first string to the gap after the last.
    pub fn stretch(&self) -> Range<usize> {
        self.starts[0] as usize..self.starts[self.starts.len() - 1] as usize
    }
}

impl<'a> Values<'a> {
    pub fn len(&self) -> usize {
        match self {
            Self::Fixed { count, .. } => *count,
            Self::Strings(strings) => strings.starts.len() - 1,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn longest(&self) -> usize {
        match self {
            Self::Fixed { width, .. } => *width,
            Self::Strings(strings) => strings.longest,
        }
    }

    pub fn get(&self, position: usize) -> &'a [u8] {
        match *self {
            Self::Fixed { bytes, width, .. } => &bytes[position * width..][..width],
            Self::Strings(Strings { bytes, starts, .. }) => {
                &bytes[starts[position] as usize..starts[position + 1] as usize - GAP]
            }
        }
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        match *self {
            Self::Fixed { bytes, width, .. } => {
                Self::Fixed { bytes: &bytes[range.start * width..range.end * width], width, count: range.len() }
            }
            Self::Strings(strings) => {
                Self::Strings(Strings { starts: &strings.starts[range.start..=range.end], ..strings })
            }
        }
    }
}

/// Owns values that are not in a page. Reused from batch to batch.
#[derive(Debug, Default)]
pub struct ValueBuffer {
    /// Append a string's bytes here, then call [`Self::end_string`].
    pub bytes: Vec<u8>,
    starts: Vec<u32>,
    longest: usize,
}

impl ValueBuffer {
    /// Starts on strings.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.starts.clear();
        self.starts.push(0);
        self.longest = 0;
    }

    /// Where the string under way starts.
    pub fn string_start(&self) -> usize {
        self.starts.last().map_or(0, |start| *start as usize)
    }

    #[inline]
    pub fn end_string(&mut self) {
        self.longest = self.longest.max(self.bytes.len() - self.string_start());
        self.bytes.extend_from_slice(&FILLER);
        self.starts.push(u32::try_from(self.bytes.len()).expect("a batch of text is under 4 GiB"));
    }

    /// Ends the batch.
    pub fn seal(&mut self) -> Strings<'_> {
        self.bytes.resize(self.string_start() + PADDING, 0);
        self.sealed()
    }

    pub fn sealed(&self) -> Strings<'_> {
        Strings { bytes: &self.bytes, starts: &self.starts, longest: self.longest }
    }

    pub fn one_string(&mut self, text: &[u8]) -> Strings<'_> {
        self.clear();
        self.bytes.extend_from_slice(text);
        self.end_string();
        self.seal()
    }

    /// Copies out the entries of a dictionary that `indices` name.
    pub fn gather(&mut self, entries: Values, indices: &[u32]) -> Values<'_> {
        fn copy<const WIDTH: usize>(entries: &[u8], indices: &[u32], out: &mut Vec<u8>) {
            let (entries, _) = entries.as_chunks::<WIDTH>();
            out.resize(indices.len() * WIDTH, 0);
            out.as_chunks_mut::<WIDTH>()
                .0
                .iter_mut()
                .zip(indices)
                .for_each(|(value, index)| *value = entries[*index as usize]);
        }
        self.clear();
        let picked = indices.iter().map(|index| entries.get(*index as usize));
        match entries {
            Values::Strings(Strings { bytes, starts, longest }) => {
                for index in indices.iter().map(|index| *index as usize) {
                    // The gap comes along with the string.
                    let span = starts[index] as usize..starts[index + 1] as usize;
                    append_short::<48>(&bytes[span.start..], span.len(), &mut self.bytes);
                    self.starts.push(u32::try_from(self.bytes.len()).expect("a batch of text is under 4 GiB"));
                }
                self.longest = longest;
                return Values::Strings(self.seal());
            }
            Values::Fixed { bytes, width: 4, .. } => copy::<4>(bytes, indices, &mut self.bytes),
            Values::Fixed { bytes, width: 8, .. } => copy::<8>(bytes, indices, &mut self.bytes),
            Values::Fixed { .. } => picked.for_each(|value| self.bytes.extend_from_slice(value)),
        }
        Values::Fixed { bytes: &self.bytes, width: entries.longest(), count: indices.len() }
    }
}

/// Appends the first `len` bytes of `padded`, with no call if they are within `FIXED`.
#[inline(always)]
pub fn append_short<const FIXED: usize>(padded: &[u8], len: usize, out: &mut Vec<u8>) {
    match padded.first_chunk::<FIXED>() {
        Some(fixed) if len <= FIXED => {
            let end = out.len() + len;
            out.extend_from_slice(fixed);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&padded[..len]),
    }
}
