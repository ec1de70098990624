//! Just enough of Thrift's compact protocol for what the parquet crate keeps private.

const MAX_NESTING: u8 = 32;

const TRUE: u8 = 1;
const FALSE: u8 = 2;

/// Every method gives `None` where the bytes run out or make no sense.
pub struct Thrift<'a> {
    pub rest: &'a [u8],
}

/// A struct's field, before its value.
#[derive(Clone, Copy)]
pub struct FieldStart {
    pub id: i16,
    kind: u8,
}

impl FieldStart {
    /// A boolean field has its value in its header.
    pub fn is_true(self) -> bool {
        self.kind == TRUE
    }
}

impl<'a> Thrift<'a> {
    pub fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..len)
    }

    fn byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    /// ULEB128, which Parquet's encodings use too.
    #[inline]
    pub fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    pub fn integer(&mut self) -> Option<i64> {
        self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// An `i32` that may not be negative.
    pub fn size(&mut self) -> Option<usize> {
        usize::try_from(i32::try_from(self.integer()?).ok()?).ok()
    }

    pub fn binary(&mut self) -> Option<&'a [u8]> {
        let len = self.varint()?;
        self.bytes(usize::try_from(len).ok()?)
    }

    /// The length of a list, and the kind of its elements.
    pub fn list(&mut self) -> Option<(usize, u8)> {
        let header = self.byte()?;
        let len = if header >> 4 == 15 { usize::try_from(self.varint()?).ok()? } else { usize::from(header >> 4) };
        (len <= self.rest.len()).then_some((len, header & 15))
    }

    /// Reads a struct. `visit` must consume each field's value, or skip it.
    pub fn fields(&mut self, mut visit: impl FnMut(&mut Self, FieldStart) -> Option<()>) -> Option<()> {
        let mut id = 0_i16;
        loop {
            let header = self.byte()?;
            if header == 0 {
                return Some(());
            }
            id = if header >> 4 == 0 {
                i16::try_from(self.integer()?).ok()?
            } else {
                id.checked_add(i16::from(header >> 4))?
            };
            visit(self, FieldStart { id, kind: header & 15 })?;
        }
    }

    pub fn skip(&mut self, field: FieldStart) -> Option<()> {
        self.skip_field(field, MAX_NESTING)
    }

    fn skip_field(&mut self, field: FieldStart, depth: u8) -> Option<()> {
        if matches!(field.kind, TRUE | FALSE) { Some(()) } else { self.skip_value(field.kind, depth) }
    }

    fn skip_value(&mut self, kind: u8, depth: u8) -> Option<()> {
        let depth = depth.checked_sub(1)?;
        match kind {
            TRUE | FALSE | 3 => self.byte().map(drop),
            4..=6 => self.varint().map(drop),
            7 => self.bytes(8).map(drop),
            8 => self.binary().map(drop),
            9 | 10 => {
                let (len, element) = self.list()?;
                (0..len).try_for_each(|_| self.skip_value(element, depth))
            }
            11 => {
                let len = self.varint()?;
                let kinds = if len == 0 { 0 } else { self.byte()? };
                (0..len).try_for_each(|_| self.skip_value(kinds >> 4, depth).and(self.skip_value(kinds & 15, depth)))
            }
            12 => self.fields(|thrift, field| thrift.skip_field(field, depth)),
            13 => self.bytes(16).map(drop),
            _ => None,
        }
    }
}
