//! Delta Lake: `delta_kernel` replays the log, which gives the live files and their deleted rows.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, UNIX_EPOCH};

use delta_kernel::scan::state::{DvInfo, ScanFile};
use delta_kernel::{Engine, KernelError, Snapshot};
use delta_kernel_default_engine::DefaultEngineBuilder;
use percent_encoding::percent_decode_str;
use url::Url;

use super::delta_schema::DeltaSchema;
use super::managed::path_inside;
use super::{Catalog, DataFile, Directory, Key};
use crate::cache::Fingerprint;
use crate::report::{Context, Error, Kind, Result, catch_panic};
use crate::store::Object;
use crate::work::Cancel;

#[derive(Clone)]
pub struct DeltaLog {
    engine: Arc<dyn Engine>,
    /// Differs when the log is made anew and reaches the same version.
    identity: Fingerprint,
    pub schema: Arc<DeltaSchema>,
}

pub struct DeltaFile {
    pub identity: Fingerprint,
    pub schema: Arc<DeltaSchema>,
    deletions: Option<Box<Deletions>>,
}

struct Deletions {
    vector: DvInfo,
    engine: Arc<dyn Engine>,
    table: Url,
    rows: OnceLock<Vec<u64>>,
}

impl DeltaFile {
    pub fn deleted_rows(&self) -> Result<&[u64]> {
        let Some(Deletions { vector, engine, table, rows }) = self.deletions.as_deref() else { return Ok(&[]) };
        if let Some(rows) = rows.get() {
            return Ok(rows);
        }
        let read = catch_panic(|| vector.get_row_indexes(&**engine, table).map_err(from_kernel));
        let read = read.map_err(|error| error.with_kind(Kind::Unavailable).and("its deleted rows are not known"))?;
        Ok(rows.get_or_init(|| read.unwrap_or_default()))
    }
}

fn from_kernel(error: KernelError) -> Error {
    let mut error = &error;
    while let KernelError::Backtraced { source, .. } = error {
        error = source;
    }
    match error {
        // Its text may hold a signed URL.
        KernelError::ObjectStore(_) | KernelError::Reqwest(_) => {
            Error::new(Kind::Unavailable, "the store did not give the Delta log")
        }
        KernelError::IOError(_) | KernelError::FileNotFound(_) => {
            Error::new(Kind::Unavailable, format_args!("the Delta log cannot be read: {error}"))
        }
        _ => Error::unsupported(format_args!("the Delta log cannot be used: {error}")),
    }
}

impl Catalog {
    /// The part of the table at `table` that lies in `top`.
    pub(super) fn read_delta(
        &self,
        table: &Path,
        top: &Path,
        previous: Option<&Directory>,
        cancel: &Cancel,
    ) -> Result<Directory> {
        catch_panic(|| self.replay_log(table, top, previous, cancel)).in_file(self.store().describe(table))
    }

    fn replay_log(&self, table: &Path, top: &Path, previous: Option<&Directory>, cancel: &Cancel) -> Result<Directory> {
        let managed = previous.and_then(|previous| previous.managed.as_deref());
        let earlier = managed.and_then(|managed| managed.delta.as_ref());
        let mut commits: Vec<_> =
            self.store().list(&table.join("_delta_log"), cancel)?.files.iter().map(|file| file.version).collect();
        commits.sort_unstable();
        let identity = Fingerprint::of(commits);
        if let Some(previous) = previous.filter(|_| earlier.is_some_and(|earlier| earlier.identity == identity)) {
            return Ok(previous.clone());
        }

        let (store, url) = self.store().for_delta(table)?;
        let engine = earlier
            .map_or_else(|| Arc::new(DefaultEngineBuilder::new(store).build()) as _, |earlier| earlier.engine.clone());
        let snapshot = Snapshot::builder_for(&url).build(&*engine).map_err(from_kernel)?;
        let schema = Arc::new(DeltaSchema::new(&snapshot, &self.keys_above(table))?);
        let scan = snapshot.scan_builder().without_row_transforms().build().map_err(from_kernel)?;
        let mut live: Vec<ScanFile> = Vec::new();
        for batch in scan.scan_metadata(&*engine).map_err(from_kernel)? {
            cancel.check()?;
            live = batch.and_then(|batch| batch.visit_scan_files(live, Vec::push)).map_err(from_kernel)?;
        }

        let mut files = Vec::new();
        for entry in live {
            let relative =
                percent_decode_str(entry.path.strip_prefix(url.as_str()).unwrap_or(&entry.path)).decode_utf8_lossy();
            let path = path_inside(table, &relative)?;
            if !path.starts_with(top) || !self.selects(&path) {
                continue;
            }
            // The protocol reads an empty partition value as null.
            let value = |stored: &str| entry.partition_values.get(stored).filter(|value| !value.is_empty()).cloned();
            let keys =
                schema.keys.iter().map(|key| Key { name: key.name.clone(), value: value(&key.stored_name) }).collect();
            let identity =
                Fingerprint::of((schema.identity, entry.dv_info.has_vector().then(|| format!("{:?}", entry.dv_info))));
            let deletions = entry.dv_info.has_vector().then(|| {
                Box::new(Deletions {
                    vector: entry.dv_info.clone(),
                    engine: engine.clone(),
                    table: url.clone(),
                    rows: OnceLock::new(),
                })
            });
            let file =
                |object| DataFile::new(object, keys, Some(DeltaFile { identity, schema: schema.clone(), deletions }));
            files.push(if self.store().is_local() {
                self.named_file(&path, "the Delta log", file)?
            } else {
                // A table never rewrites a file, so the log's word saves a request for each.
                let modified = UNIX_EPOCH + Duration::from_millis(entry.modification_time.max(0) as u64);
                let version = Fingerprint::of((&schema.table_id, self.store().describe(&path), entry.size, modified));
                file(Object { path, size: entry.size.max(0) as u64, modified, born: None, etag: None, version })
            });
        }
        Ok(self.manage(top, files, Some(DeltaLog { engine, identity, schema }), managed))
    }
}
