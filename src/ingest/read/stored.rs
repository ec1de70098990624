//! Inputs that come from a store: Parquet tables, read as our own text, and text files in a bucket.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};

use super::input::Text;
use super::{Format, Input, Origin};
use crate::dataset::{Catalog, DatasetOptions, Folder, Snapshot};
use crate::ingest::existing::describe;
use crate::report::{Error, Kind, Result};
use crate::schema::{Field, UniqueNames};
use crate::store::{Entry, Location, Surroundings};
use crate::text::{Dialect, TextOptions};
use crate::view::{Engine, Reader, View};
use crate::work::Cancel;

pub(super) const NULL: &str = "\\N";
const READ_BYTES: usize = 1 << 20;

impl Input {
    /// A Parquet file, directory or glob, with its column types.
    pub fn from_table(source: &Location, surroundings: &Surroundings, cancel: &Cancel) -> Result<Self> {
        let catalog = Catalog::open(source, &DatasetOptions::default(), surroundings)?;
        let folder = Folder::root(&catalog);
        let snapshot = Snapshot::of_folder(&folder, cancel)?;
        let columns = describe(&folder, &snapshot, cancel)?;
        if columns.is_empty() {
            return Err(Error::new(Kind::NotFound, "there are no Parquet files there").in_file(source.describe()));
        }
        let names = UniqueNames { max_bytes: usize::MAX, ignore_case: false }
            .assign(&Vec::from_iter(columns.iter().map(|column| &column.name)));
        let fields = names.into_iter().zip(columns).map(|(name, column)| Field { name, ty: column.ty }).collect();
        let (surroundings, cancel) = (surroundings.clone(), cancel.clone());
        let open = move || {
            let null = Some(NULL.to_owned());
            let dialect =
                Dialect::new(TextOptions { no_header: true, null, tags_variants: true, ..TextOptions::default() })?;
            let (engine, name) = (Engine::new(catalog.clone(), dialect, &surroundings), catalog.description.clone());
            let reader =
                Reader::new(View::new(&engine, name, &snapshot.files, snapshot.columns.clone(), Format::Csv).into());
            let cancel = cancel.clone();
            Ok(pieces(move |offset| reader.read(offset, READ_BYTES, &cancel)))
        };
        Ok(Self {
            name: source.describe(),
            format: Format::Csv,
            origin: Origin::Table { fields, open: Arc::new(open) },
        })
    }

    /// One text file in any store.
    pub fn from_object(source: &Location, format: Format) -> Result<Self> {
        let Some(Entry::File(object)) = source.store.stat(&source.path)? else {
            return Err(Error::new(Kind::NotFound, "there is no such file").in_file(source.describe()));
        };
        let (store, size) = (source.store.clone(), object.size);
        let open = move || {
            let mut reader = store.open(&object)?;
            Ok(pieces(move |offset| match offset..size.min(offset + READ_BYTES as u64) {
                range if range.is_empty() => Ok(Vec::new()),
                range => Ok(vec![reader.read(range, size)?]),
            }))
        };
        Ok(Self { name: source.describe(), format, origin: Origin::Object { size, open: Arc::new(open) } })
    }
}

/// `fetch` gives the next bytes from an offset, and none at the end.
fn pieces(fetch: impl FnMut(u64) -> Result<Vec<Bytes>> + Send + 'static) -> Text {
    Box::new(Pieces { fetch, offset: 0, fetched: VecDeque::new() })
}

struct Pieces<F> {
    fetch: F,
    offset: u64,
    fetched: VecDeque<Bytes>,
}

impl<F: FnMut(u64) -> Result<Vec<Bytes>>> Read for Pieces<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.fetched.is_empty() {
            let pieces = (self.fetch)(self.offset).map_err(io::Error::other)?;
            self.fetched.extend(pieces.into_iter().filter(|piece| !piece.is_empty()));
        }
        let Some(piece) = self.fetched.front_mut() else { return Ok(0) };
        let length = piece.len().min(buffer.len());
        piece.copy_to_slice(&mut buffer[..length]);
        self.fetched.pop_front_if(|piece| piece.is_empty());
        self.offset += length as u64;
        Ok(length)
    }
}
