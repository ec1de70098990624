//! Fetches and parses a file's footer.

use std::sync::Arc;

use bytes::Bytes;
use parquet::DecodeResult;
use parquet::file::metadata::{
    PageIndexPolicy, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataPushDecoder, ParquetStatisticsPolicy,
};

use super::encryption::{FileCipher, Keys};
use super::schemas::Schemas;
use super::thrift::Thrift;
use crate::cache::Fingerprint;
use crate::report::{Error, Result, catch_panic};
use crate::schema::{MAX_COLUMNS, MAX_DEPTH};
use crate::store::{Object, Store};

const MAX_FOOTER_BYTES: u64 = 256 << 20;
const MAGIC: &[u8] = b"PAR1";
const ENCRYPTED_MAGIC: &[u8] = b"PARE";
/// The footer's length and the magic.
const TAIL_LEN: u64 = 8;
/// A remote file up to this size comes whole with its footer, which saves a second request.
const FETCH_WHOLE: u64 = 256 << 10;

pub struct Footer {
    pub metadata: ParquetMetaData,
    pub cipher: Option<FileCipher>,
}

fn is_magic(bytes: &[u8]) -> bool {
    bytes == MAGIC || bytes == ENCRYPTED_MAGIC
}

pub fn starts_with_magic(store: &dyn Store, object: &Object) -> Result<bool> {
    Ok(object.size >= 4 && is_magic(&store.open(object)?.read(0..4, 4)?))
}

/// Whether a writer has finished the file.
pub fn ends_with_footer(store: &dyn Store, object: &Object) -> Result<bool> {
    let size = object.size;
    Ok(size >= TAIL_LEN + 4 && is_magic(&store.open(object)?.read(size - 4..size, size)?))
}

pub fn read_metadata(store: &dyn Store, object: &Object, keys: Option<&Keys>) -> Result<ParquetMetaData> {
    catch_panic(|| read(store, object, keys, &Schemas::default())).map(|footer| footer.metadata)
}

pub fn read(store: &dyn Store, object: &Object, keys: Option<&Keys>, schemas: &Schemas) -> Result<Footer> {
    let size = object.size;
    let no_footer = || {
        Error::corrupt("it does not end with a Parquet footer: it is cut short, still being written, or not Parquet")
    };
    if size < TAIL_LEN + 4 {
        return Err(no_footer());
    }
    let guess =
        if size <= FETCH_WHOLE && !store.is_local() { size } else { (size / 4096).clamp(16 << 10, 1 << 20).min(size) };
    let mut reader = store.open(object)?;
    let mut end = reader.read(size - guess..size, size)?;
    let (len, magic) = end[end.len() - TAIL_LEN as usize..].split_at(4);
    if !is_magic(magic) {
        return Err(no_footer());
    }
    let encrypted = magic == ENCRYPTED_MAGIC;
    let len = u64::from(u32::from_le_bytes(len.try_into().expect("the slice has 4 bytes")));
    if len + TAIL_LEN > size || len > MAX_FOOTER_BYTES {
        let limit = MAX_FOOTER_BYTES >> 20;
        return Err(Error::corrupt(format_args!(
            "its footer claims {len} bytes, in a file of {size}; the limit is {limit} MiB"
        )));
    }
    end = match guess.checked_sub(len + TAIL_LEN) {
        Some(surplus) => end.slice(surplus as usize..),
        None => reader.read(size - len - TAIL_LEN..size, size)?,
    };
    if encrypted && keys.is_none() {
        return Err(Error::unsupported("it is encrypted; give its keys with --key-file"));
    }
    let schema_bytes = (!encrypted).then(|| check_schema_limits(&end)).transpose()?;
    let known_schema = schema_bytes.and_then(|bytes| schemas.parsed(bytes));
    let mut options = ParquetMetaDataOptions::new().with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll);
    known_schema.iter().for_each(|known| options.set_schema(known.clone()));
    let options = Arc::new(options);
    let cipher = keys.and_then(|keys| FileCipher::new(keys, &end, encrypted));
    let decode = |bytes: Bytes| {
        let mut decoder = ParquetMetaDataPushDecoder::try_new(size)?
            .with_page_index_policy(PageIndexPolicy::Skip)
            .with_metadata_options(Some(options.clone()))
            .with_file_decryption_properties(cipher.as_ref().map(FileCipher::properties));
        decoder.push_range(size - bytes.len() as u64..size, bytes)?;
        decoder.try_decode()
    };
    match decode(end.clone()).or_else(|error| without_private_fields(&end).map_or(Err(error), decode)) {
        Ok(DecodeResult::Data(metadata)) => {
            if let (Some(bytes), None) = (schema_bytes, known_schema) {
                schemas.remember_parsed(bytes, metadata.file_metadata().schema_descr_ptr());
            }
            Ok(Footer { metadata, cipher })
        }
        Ok(_) => Err(no_footer()),
        Err(error) if cipher.is_some() => Err(Error::unsupported(format_args!(
            "the keys in --key-file do not open it ({}); keys that a KMS wraps are not supported",
            Error::from(error).cause()
        ))),
        Err(error) => Err(Error::corrupt(format_args!("its footer is damaged: {}", Error::from(error).cause()))),
    }
}

/// Some writers gave field numbers of a column's metadata to uses of their own, before the format took
/// them. This leaves those fields out. We need none of them to read a value.
fn without_private_fields(footer: &[u8]) -> Option<Bytes> {
    const PATH_TO_COLUMN_METADATA: [i16; 3] = [4, 1, 3];
    const LAST_OLD_FIELD: i16 = 13;
    fn find(thrift: &mut Thrift, path: &[i16], tails: &mut Vec<[usize; 2]>) -> Option<()> {
        let (mut kept_until, mut is_cut) = (thrift.rest.len(), false);
        thrift.fields(|thrift, field| match path {
            [next] if field.id == *next => find(thrift, &[], tails),
            [next, rest @ ..] if field.id == *next => (0..thrift.list()?.0).try_for_each(|_| find(thrift, rest, tails)),
            _ => thrift.skip(field).map(|()| {
                is_cut |= path.is_empty() && field.id > LAST_OLD_FIELD;
                kept_until = if is_cut { kept_until } else { thrift.rest.len() };
            }),
        })?;
        // Positions count from the end. The struct's stop byte stays.
        tails.extend(is_cut.then_some([kept_until, thrift.rest.len() + 1]));
        Some(())
    }
    let (metadata, mut tails) = (footer.strip_suffix(MAGIC)?.split_last_chunk::<4>()?.0, Vec::new());
    find(&mut Thrift { rest: metadata }, &PATH_TO_COLUMN_METADATA, &mut tails)?;
    let bounds: Vec<usize> = [metadata.len()].into_iter().chain(tails.into_iter().flatten()).chain([0]).collect();
    let kept = bounds.chunks(2).map(|span| &metadata[metadata.len() - span[0]..metadata.len() - span[1]]);
    let kept = Vec::from_iter(kept).concat();
    Some([&kept, &(kept.len() as u32).to_le_bytes()[..], MAGIC].concat().into())
}

/// The crate builds the schema by recursion, and a stack overflow cannot be caught.
/// Gives the fingerprint of the schema's bytes.
fn check_schema_limits(footer: &[u8]) -> Result<Fingerprint> {
    const SCHEMA: i16 = 2;
    const CHILDREN: i16 = 5;
    let mut verdict = Err(Error::corrupt("its footer is damaged: the schema cannot be read"));
    Thrift { rest: footer }.fields(|thrift, field| {
        if field.id != SCHEMA {
            return thrift.skip(field);
        }
        let (elements, _) = thrift.list()?;
        // How many children each open group still expects.
        let mut open: Vec<usize> = Vec::new();
        let mut leaves = 0;
        for _ in 0..elements {
            let mut children = 0;
            thrift.fields(|thrift, field| {
                if field.id == CHILDREN { thrift.size().map(|count| children = count) } else { thrift.skip(field) }
            })?;
            while open.pop_if(|expected| *expected == 0).is_some() {}
            if let Some(expected) = open.last_mut() {
                *expected -= 1;
            }
            match children {
                0 => leaves += 1,
                _ if children < elements => open.push(children),
                _ => return None,
            }
            if open.len() > MAX_DEPTH || leaves > MAX_COLUMNS {
                let limits =
                    format!("its schema is over the limit of {MAX_COLUMNS} columns or {MAX_DEPTH} levels of nesting");
                verdict = Err(Error::corrupt(limits));
                return None;
            }
        }
        verdict = Ok(Fingerprint::of(&footer[..footer.len() - thrift.rest.len()]));
        None
    });
    verdict
}
