//! Where cells go: into the rows of a block, into a list, or only into a count.

use std::ops::Range;

use crate::decode::append_short;

/// The most rows in a block. With a byte to name a row, no index needs a bounds check.
pub const BLOCK_ROWS: usize = 256;
/// How far past its end a cell's writer may scribble, so that short copies can have a fixed size.
pub const SLACK: usize = 96;
/// Blocks of wide rows have fewer of them.
const LANES_BYTES: usize = 2 << 20;
/// But a block has a cost for each column, so rows that are wide by their many columns get more room.
const LANES_BYTES_PER_COLUMN: usize = 2 << 10;
const CACHE_LINE: usize = 64;

pub static EVERY_ROW: [u8; BLOCK_ROWS] = {
    let (mut rows, mut row) = ([0; BLOCK_ROWS], 0);
    while row < BLOCK_ROWS {
        rows[row] = row as u8;
        row += 1;
    }
    rows
};

/// The rows of a block, each in a lane wide enough for it. Column after column is appended to every
/// lane, so no cell's place depends on the length of the one written just before it.
pub struct Lanes {
    bytes: Vec<u8>,
    ends: [usize; BLOCK_ROWS],
    stride: usize,
    rows: usize,
    /// The nulls of sparse columns are written late, a row's in one go: so many of this byte, less what a row has got.
    owed: (usize, u8),
    paid: [usize; BLOCK_ROWS],
}

impl Default for Lanes {
    fn default() -> Self {
        Self { bytes: Vec::new(), ends: [0; BLOCK_ROWS], stride: 0, rows: 0, owed: (0, 0), paid: [0; BLOCK_ROWS] }
    }
}

impl Lanes {
    /// An odd number of cache lines, so that the lanes spread over all of the cache's sets.
    fn stride(width: usize) -> usize {
        ((width + SLACK).div_ceil(CACHE_LINE) | 1) * CACHE_LINE
    }

    pub fn rows_that_fit(width: usize, columns: usize) -> usize {
        (LANES_BYTES.max(columns * LANES_BYTES_PER_COLUMN) / Self::stride(width)).clamp(1, BLOCK_ROWS)
    }

    pub fn start(&mut self, rows: usize, width: usize) {
        (self.rows, self.stride) = (rows, Self::stride(width));
        if self.bytes.len() < rows * self.stride {
            self.bytes = vec![0; (rows * self.stride).max((self.bytes.len() * 2).min(LANES_BYTES))];
        }
        self.ends[..rows].iter_mut().enumerate().for_each(|(row, end)| *end = row * self.stride);
    }

    /// For the next column's cells in `rows`.
    #[inline]
    pub fn sink<'a>(&'a mut self, rows: &'a [u8]) -> Sink<'a> {
        self.pay_all();
        Sink::Lanes { lanes: self, rows }
    }

    /// The same, where the cell of each other row is the byte `null`. It costs nothing for those rows.
    pub fn sparse_sink<'a>(&'a mut self, rows: &'a [u8], null: u8) -> Sink<'a> {
        if self.owed.1 != null {
            self.pay_all();
        }
        self.pay(rows, self.owed.0 + 1);
        self.owed = (self.owed.0 + 1, null);
        Sink::Lanes { lanes: self, rows }
    }

    #[inline]
    fn pay_all(&mut self) {
        if self.owed.0 > 0 {
            self.pay(&EVERY_ROW[..self.rows], 0);
            self.owed.0 = 0;
        }
    }

    fn pay(&mut self, rows: &[u8], paid_afterwards: usize) {
        let (owed, null) = self.owed;
        for row in rows.iter().map(|row| usize::from(*row)) {
            let (start, due) = (self.ends[row], owed - std::mem::replace(&mut self.paid[row], paid_afterwards));
            self.bytes[start..start + 64].fill(null);
            if due > 64 {
                self.bytes[start..start + due].fill(null);
            }
            self.ends[row] += due;
        }
    }

    pub fn finish(&mut self, block_len: usize, out: &mut Vec<u8>) {
        self.pay_all();
        // For short rows, a call to memcpy would cost more than the copy.
        match block_len / self.rows.max(1) {
            ..=10 => self.join::<16>(block_len, out),
            11..=24 => self.join::<32>(block_len, out),
            25..=52 => self.join::<64>(block_len, out),
            _ => self.ends[..self.rows].iter().enumerate().for_each(|(row, end)| {
                out.extend_from_slice(&self.bytes[row * self.stride..*end]);
            }),
        }
    }

    fn join<const FIXED: usize>(&self, block_len: usize, out: &mut Vec<u8>) {
        let (mut start, mut written) = (0, out.len());
        out.resize(written + block_len + SLACK, 0);
        let (bytes, stride, room) = (&self.bytes[..], self.stride, &mut out[..]);
        for end in &self.ends[..self.rows] {
            copy_short::<FIXED>(&bytes[start..], end - start, &mut room[written..]);
            (written, start) = (written + end - start, start + stride);
        }
        out.truncate(written);
    }
}

/// Copies `len` bytes. Both slices must have `FIXED` bytes, which may all be copied.
#[inline(always)]
pub fn copy_short<const FIXED: usize>(from: &[u8], len: usize, to: &mut [u8]) {
    if len <= FIXED {
        to[..FIXED].copy_from_slice(&from[..FIXED]);
    } else {
        copy_long(&from[..len], to);
    }
}

/// Kept out of line, or the compiler merges it with the fixed copy into one call to memcpy.
#[inline(never)]
fn copy_long(from: &[u8], to: &mut [u8]) {
    to[..from.len()].copy_from_slice(from);
}

/// Cells one after another, with [`SLACK`] after the last.
#[derive(Default)]
pub struct Cells {
    pub bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Cells {
    pub fn clear(&mut self) {
        self.ends.clear();
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn span(&self, cells: Range<usize>) -> Range<usize> {
        let end_of = |count: usize| count.checked_sub(1).map_or(0, |last| self.ends[last]);
        end_of(cells.start)..end_of(cells.end)
    }

    /// Without its trailing byte.
    pub fn text(&self, cell: usize) -> &[u8] {
        let span = self.span(cell..cell + 1);
        &self.bytes[span.start..span.end - 1]
    }
}

pub enum Sink<'a> {
    /// Each cell goes to the next of `rows`.
    Lanes {
        lanes: &'a mut Lanes,
        rows: &'a [u8],
    },
    Cells(&'a mut Cells),
    /// For cells within [`SLACK`]. The compiler drops whatever only the text needed.
    Count,
}

impl Sink<'_> {
    /// Has `write` put each item's cell at the start of a slice of its `room`, and sums their lengths.
    #[inline(always)]
    pub fn cells<T>(
        &mut self,
        items: impl ExactSizeIterator<Item = T>,
        room: impl Fn(&T) -> usize,
        mut write: impl FnMut(T, &mut [u8]) -> usize,
    ) -> usize {
        let mut total = 0;
        match self {
            Self::Lanes { lanes, rows } => {
                let (ours, later) = rows.split_at(items.len());
                *rows = later;
                let (bytes, ends) = (&mut lanes.bytes[..], &mut lanes.ends);
                for (item, row) in items.zip(ours) {
                    let (end, room) = (ends[usize::from(*row)], room(&item));
                    let len = write(item, &mut bytes[end..end + room]);
                    ends[usize::from(*row)] = end + len;
                    total += len;
                }
            }
            Self::Cells(Cells { bytes, ends }) => {
                let start = ends.last().copied().unwrap_or(0);
                let first = ends.len();
                // Not `extend`, whose loop would be compiled apart, without the caller's vector instructions.
                ends.resize(first + items.len(), 0);
                for (item, cell_end) in items.zip(&mut ends[first..]) {
                    let (end, room) = (start + total, room(&item));
                    if bytes.len() < end + room + SLACK {
                        grow(bytes, end, room + SLACK);
                    }
                    total += write(item, &mut bytes[end..end + room]);
                    *cell_end = start + total;
                }
            }
            Self::Count => {
                for item in items {
                    total += write(item, &mut [0; SLACK]);
                }
            }
        }
        total
    }

    /// Writes the same cell `count` times. `padded` has [`SLACK`] after its `len` bytes.
    pub fn repeat(&mut self, padded: &[u8], len: usize, count: usize) -> usize {
        match (&self, padded.first_chunk::<16>()) {
            (Self::Count, _) => len * count,
            (_, Some(&short)) if len <= 16 => {
                self.cells(0..count, |_| 16, |_, out| (out.copy_from_slice(&short), len).1)
            }
            _ => self.cells(0..count, |_| len.max(32), |_, out| (copy_short::<32>(padded, len, out), len).1),
        }
    }
}

/// Takes zeroed memory from the allocator, so that room which is never written costs nothing.
#[cold]
fn grow(bytes: &mut Vec<u8>, used: usize, room: usize) {
    let mut larger = vec![0; used + room.max(used).max(1024)];
    larger[..used].copy_from_slice(&bytes[..used]);
    *bytes = larger;
}

/// Bytes that are written over and over: a null, or what stands between two columns.
#[derive(Clone, Debug)]
pub struct Literal {
    padded: Vec<u8>,
}

impl Literal {
    pub fn new(parts: &[&[u8]]) -> Self {
        let mut padded = parts.concat();
        padded.resize(padded.len() + SLACK, 0);
        Self { padded }
    }

    pub fn len(&self) -> usize {
        self.padded.len() - SLACK
    }

    #[inline(always)]
    pub fn append(&self, out: &mut Vec<u8>) {
        append_short::<32>(&self.padded, self.len(), out);
    }

    pub fn only_byte(&self) -> Option<u8> {
        (self.len() == 1).then(|| self.padded[0])
    }

    #[inline]
    pub fn write(&self, count: usize, sink: &mut Sink) -> usize {
        if count * self.len() == 0 { 0 } else { sink.repeat(&self.padded, self.len(), count) }
    }
}
