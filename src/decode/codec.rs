//! Decompression. A page's claimed size is not trusted with memory until the codec makes it plausible.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{Cursor, Read};

use parquet::basic::Compression;

use crate::report::{Error, Kind, Result};

/// No block codec here can expand a byte to more than this many.
const MAX_BLOCK_RATIO: usize = 256;

/// Appends exactly `len` bytes to `out`, and leaves room for `spare` more.
pub fn decompress(codec: Compression, input: &[u8], len: usize, spare: usize, out: &mut Vec<u8>) -> Result<()> {
    let failed = |cause: &dyn Display| {
        let name = format!("{codec:?}").split('(').next().unwrap_or_default().to_lowercase();
        Error::corrupt(format_args!("a {name} page does not decompress: {cause}"))
    };
    let is_block_codec =
        matches!(codec, Compression::SNAPPY | Compression::LZ4 | Compression::LZ4_RAW | Compression::LZO);
    if is_block_codec && len / MAX_BLOCK_RATIO > input.len() {
        return Err(failed(&format_args!("{} bytes cannot hold the {len} that it claims", input.len())));
    }
    out.try_reserve_exact(len + spare)
        .map_err(|_| Error::new(Kind::TooLarge, format_args!("no memory for a page of {len} bytes")))?;
    if len == 0 {
        return Ok(());
    }
    let start = out.len();
    if is_block_codec {
        out.resize(start + len, 0);
    }
    let written = match codec {
        Compression::UNCOMPRESSED => stream(input, len, out),
        Compression::GZIP(_) => stream(flate2::bufread::MultiGzDecoder::new(input), len, out),
        Compression::BROTLI(_) => stream(brotli::Decompressor::new(input, 1 << 16), len, out),
        Compression::ZSTD(_) => zstd(input, out),
        Compression::SNAPPY => {
            snap::raw::Decoder::new().decompress(input, &mut out[start..]).map_err(|error| error.to_string())
        }
        Compression::LZ4_RAW => lz4_block(input, &mut out[start..]),
        // Writers have put three framings under this one name.
        Compression::LZ4 => hadoop_frames(input, &mut out[start..], lz4_block).or_else(|_| {
            let framed = lz4_flex::frame::FrameDecoder::new(input).read_exact(&mut out[start..]);
            framed.map(|()| len).or_else(|_| lz4_block(input, &mut out[start..]))
        }),
        Compression::LZO => {
            hadoop_frames(input, &mut out[start..], lzo_block).or_else(|_| lzo_block(input, &mut out[start..]))
        }
    };
    match written {
        Ok(written) if written == len => Ok(()),
        Ok(written) => Err(failed(&format_args!("it gives {written} bytes, and its header says {len}"))),
        Err(cause) => Err(failed(&cause)),
    }
}

type Written = Result<usize, String>;

fn stream(decoder: impl Read, len: usize, out: &mut Vec<u8>) -> Written {
    decoder.take(len as u64 + 1).read_to_end(out).map_err(|error| error.to_string())
}

fn zstd(input: &[u8], out: &mut Vec<u8>) -> Written {
    thread_local!(static CONTEXT: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default());
    let mut end = Cursor::new(out);
    end.set_position(end.get_ref().len() as u64);
    CONTEXT.with_borrow_mut(|context| context.decompress_to_buffer(input, &mut end)).map_err(|error| error.to_string())
}

fn lz4_block(input: &[u8], out: &mut [u8]) -> Written {
    lz4_flex::block::decompress_into(input, out).map_err(|error| error.to_string())
}

fn lzo_block(input: &[u8], out: &mut [u8]) -> Written {
    lzo::decompress_into(input, out).map_err(|error| format!("{error:?}"))
}

/// Each frame is its big-endian size once decompressed, then length-prefixed blocks that fill it.
fn hadoop_frames(mut input: &[u8], out: &mut [u8], block: fn(&[u8], &mut [u8]) -> Written) -> Written {
    let broken = || "its framing is broken".to_owned();
    let length = |input: &mut &[u8]| Some(u32::from_be_bytes(input.split_off(..4)?.try_into().ok()?) as usize);
    let mut written = 0;
    while !input.is_empty() {
        let frame_end =
            length(&mut input).map(|len| written + len).filter(|end| *end <= out.len()).ok_or_else(broken)?;
        while written < frame_end {
            let compressed = length(&mut input).and_then(|len| input.split_off(..len)).ok_or_else(broken)?;
            written += block(compressed, &mut out[written..frame_end])?;
        }
    }
    if written == out.len() { Ok(written) } else { Err(broken()) }
}
