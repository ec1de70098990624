//! Expands the encodings other than PLAIN and dictionary into PLAIN. Numbers go through the parquet crate.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{DataType, DoubleType, FloatType, Int32Type, Int64Type};
use parquet::errors::Result as ParquetResult;
use parquet::schema::types::{ColumnDescriptor, Type as ParquetType};

use super::thrift::Thrift;
use super::{MAX_PAGE_BYTES, PADDING};
use crate::report::{Error, Kind, Result};
use crate::schema::Physical;

/// Appends the `count` values in `encoded` to `out`.
pub fn expand(encoding: Encoding, physical: Physical, encoded: Bytes, count: usize, out: &mut Vec<u8>) -> Result<()> {
    check_size(count.saturating_mul(physical.width().unwrap_or(4)))?;
    if count == 0 {
        return Ok(());
    }
    let mut append = |bytes: &[u8]| out.extend_from_slice(bytes);
    match (encoding, physical) {
        (Encoding::DELTA_LENGTH_BYTE_ARRAY | Encoding::DELTA_BYTE_ARRAY, Physical::Bytes | Physical::FixedBytes(_)) => {
            return delta_strings(encoding, physical, encoded, count, out);
        }
        (Encoding::BYTE_STREAM_SPLIT, Physical::FixedBytes(width)) if encoded.len() == count * width => {
            out.extend((0..count).flat_map(|value| encoded[value..].iter().step_by(count)));
        }
        (_, Physical::Int32) => append(bytemuck::cast_slice(&numbers::<Int32Type>(encoding, encoded, count)?)),
        (_, Physical::Int64) => append(bytemuck::cast_slice(&numbers::<Int64Type>(encoding, encoded, count)?)),
        (_, Physical::Float) => append(bytemuck::cast_slice(&numbers::<FloatType>(encoding, encoded, count)?)),
        (_, Physical::Double) => append(bytemuck::cast_slice(&numbers::<DoubleType>(encoding, encoded, count)?)),
        _ => return Err(Error::corrupt(format_args!("a page does not hold {physical:?} values in {encoding}"))),
    }
    Ok(())
}

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_PAGE_BYTES {
        let cause = format!("a page claims {bytes} bytes, and the limit is {} MiB", MAX_PAGE_BYTES >> 20);
        return Err(Error::new(Kind::Corrupt, cause));
    }
    Ok(())
}

fn numbers<T: DataType>(encoding: Encoding, encoded: Bytes, count: usize) -> Result<Vec<T::T>> {
    let column = ParquetType::primitive_type_builder("value", T::get_physical_type()).build()?;
    let descriptor = ColumnDescriptor::new(Arc::new(column), 0, 0, "value".into());
    let page = Page::DataPage {
        buf: encoded,
        num_values: count as u32,
        encoding,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    };
    let mut reader = ColumnReaderImpl::<T>::new(Arc::new(descriptor), Box::new(OnePage(Some(page))));
    let mut values = Vec::new();
    // In steps, so that memory follows what the page really holds.
    while values.len() < count {
        if reader.read_records((count - values.len()).min(1 << 17), None, None, &mut values)?.0 == 0 {
            return Err(too_short());
        }
    }
    Ok(values)
}

fn too_short() -> Error {
    Error::corrupt("a page has fewer values than it claims")
}

/// The crate would allocate each string by itself, so only the lengths go through it.
fn delta_strings(
    encoding: Encoding,
    physical: Physical,
    mut encoded: Bytes,
    count: usize,
    out: &mut Vec<u8>,
) -> Result<()> {
    const SHORT: usize = 64;
    let mut next_lengths = || {
        let len = delta_stream_len(&encoded).ok_or_else(too_short)?;
        numbers::<Int32Type>(Encoding::DELTA_BINARY_PACKED, encoded.split_to(len), count)
    };
    let shared_lens = if encoding == Encoding::DELTA_BYTE_ARRAY { next_lengths()? } else { Vec::new() };
    let own_lens = next_lengths()?;
    let lens = own_lens.iter().enumerate().map(|(position, own)| {
        (shared_lens.get(position).map_or(0, |shared| *shared as u32 as usize), *own as u32 as usize)
    });
    // Before their sum is trusted with memory.
    let (mut total, mut stored, mut previous_len) = (4 * count, 0, 0);
    for (shared_len, own_len) in lens.clone() {
        stored += own_len;
        if shared_len > previous_len || stored > encoded.len() {
            return Err(too_short());
        }
        previous_len = shared_len + own_len;
        total += previous_len;
    }
    check_size(total)?;
    let (mut rest, mut end, mut previous) = (&encoded[..], out.len(), 0);
    out.reserve_exact(total + PADDING);
    out.resize(end + total + SHORT, 0);
    for (shared_len, own_len) in lens {
        let len = shared_len + own_len;
        match physical.width() {
            None => {
                out[end..end + 4].copy_from_slice(&(len as u32).to_le_bytes());
                end += 4;
            }
            Some(width) if width != len => return Err(Error::corrupt("a fixed-length value has another length")),
            Some(_) => {}
        }
        // A copy of fixed size needs no call.
        match shared_len {
            0 => {}
            1..=16 => {
                let short: [u8; 16] = *out[previous..].first_chunk().expect("room was made");
                out[end..end + 16].copy_from_slice(&short);
            }
            _ => out.copy_within(previous..previous + shared_len, end),
        }
        let to = &mut out[end + shared_len..];
        match rest.first_chunk::<SHORT>() {
            Some(short) if own_len <= SHORT => *to.first_chunk_mut().expect("room was made") = *short,
            _ => to[..own_len].copy_from_slice(&rest[..own_len]),
        }
        (rest, previous, end) = (&rest[own_len..], end, end + len);
    }
    out.truncate(end);
    Ok(())
}

/// The bytes of the DELTA_BINARY_PACKED stream that `encoded` starts with.
fn delta_stream_len(encoded: &[u8]) -> Option<usize> {
    let mut stream = Thrift { rest: encoded };
    let (block_values, miniblocks, count) = (stream.varint()?, stream.varint()?, stream.varint()?);
    let miniblock_values = block_values.checked_div(miniblocks).filter(|values| (1..1 << 32).contains(values))?;
    stream.varint()?;
    let mut left = count.saturating_sub(1);
    while left > 0 {
        stream.varint()?;
        for width in stream.bytes(miniblocks as usize)? {
            if left > 0 {
                stream.bytes((miniblock_values * u64::from(*width) / 8) as usize)?;
                left = left.saturating_sub(miniblock_values);
            }
        }
    }
    Some(encoded.len() - stream.rest.len())
}

struct OnePage(Option<Page>);

impl Iterator for OnePage {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageReader for OnePage {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        Ok(self.0.take())
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        let levels = self.0.as_ref().map(|page| page.num_values() as usize);
        Ok(levels.map(|levels| PageMetadata { num_rows: None, num_levels: Some(levels), is_dict: false }))
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.0 = None;
        Ok(())
    }
}
