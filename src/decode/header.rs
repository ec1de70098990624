//! A page's header.

use parquet::basic::Encoding;

use super::thrift::Thrift;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PageKind {
    /// Levels and values are compressed together, and a row may go on in the next page.
    DataV1,
    DataV2,
    Dictionary,
    #[default]
    Other,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PageHeader {
    pub kind: PageKind,
    /// The bytes of the header itself.
    pub len: usize,
    pub compressed_len: usize,
    pub uncompressed_len: usize,
    pub checksum: Option<u32>,
    /// Nulls included.
    pub values: usize,
    pub encoding: Option<Encoding>,
    /// Version 1: whether the repetition and the definition levels use the deprecated BIT_PACKED.
    pub bit_packed_levels: [bool; 2],
    /// Version 2: the bytes of the repetition and the definition levels.
    pub level_lens: [usize; 2],
    /// Version 2.
    pub rows: usize,
    pub stored_uncompressed: bool,
}

impl PageHeader {
    /// `None` if `bytes` hold no whole header.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        const BIT_PACKED: i64 = 4;
        let mut header = Self::default();
        let mut thrift = Thrift { rest: bytes };
        let mut required = 0;
        thrift.fields(|thrift, outer| {
            required += usize::from((1..=3).contains(&outer.id));
            match outer.id {
                1 => {
                    header.kind = match thrift.integer()? {
                        0 => PageKind::DataV1,
                        2 => PageKind::Dictionary,
                        3 => PageKind::DataV2,
                        _ => PageKind::Other,
                    }
                }
                2 => header.uncompressed_len = thrift.size()?,
                3 => header.compressed_len = thrift.size()?,
                4 => header.checksum = Some(thrift.integer()? as u32),
                5 | 7 | 8 => thrift.fields(|thrift, field| {
                    match (outer.id, field.id) {
                        (_, 1) => header.values = thrift.size()?,
                        (5 | 7, 2) | (8, 4) => {
                            let number = thrift.integer()?;
                            header.encoding = Encoding::VARIANTS.iter().copied().find(|known| *known as i64 == number);
                        }
                        (5, 3) => header.bit_packed_levels[1] = thrift.integer()? == BIT_PACKED,
                        (5, 4) => header.bit_packed_levels[0] = thrift.integer()? == BIT_PACKED,
                        (8, 3) => header.rows = thrift.size()?,
                        (8, 5) => header.level_lens[1] = thrift.size()?,
                        (8, 6) => header.level_lens[0] = thrift.size()?,
                        (8, 7) => header.stored_uncompressed = !field.is_true(),
                        _ => thrift.skip(field)?,
                    }
                    Some(())
                })?,
                _ => thrift.skip(outer)?,
            }
            Some(())
        })?;
        header.len = bytes.len() - thrift.rest.len();
        (required == 3).then_some(header)
    }
}
