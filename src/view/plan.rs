//! How one file becomes text in one view, and what the index already knows of its lengths.

use std::sync::Arc;

use parking_lot::Mutex;

use super::View;
use crate::cache::{Fingerprint, Weigh};
use crate::dataset::{DataFile, Resolved};
use crate::decode::ParquetFile;
use crate::index::{FileLengths, Geometry};
use crate::report::{Error, Result};
use crate::schema::{Column, FileSchema, Origin};
use crate::text::{FieldSource, RowPlan};

const PLAN_BYTES_PER_COLUMN: usize = 800;

pub struct FilePlan {
    pub rows: Arc<RowPlan>,
    pub geometry: Geometry,
    /// All but a column's own spelling that its lengths depend on.
    circumstances: Fingerprint,
}

impl FilePlan {
    /// What each column's lengths are filed under in the index.
    pub fn index_keys(&self) -> Vec<Fingerprint> {
        self.rows.length_keys.iter().map(|key| Fingerprint(key.0 ^ self.circumstances.0)).collect()
    }
}

impl Weigh for RowPlan {
    fn weight(&self) -> usize {
        (1 + self.leaves.len()) * PLAN_BYTES_PER_COLUMN
    }
}

impl View {
    pub(super) fn describe(&self, file: &DataFile) -> String {
        self.engine.catalog.store().describe(&file.object.path)
    }

    pub(super) fn tolerate(&self, file: &DataFile, error: Error) -> Result<()> {
        self.engine.catalog.tolerate(error.in_file(self.describe(file)))
    }

    pub(super) fn plan(&self, position: usize) -> Result<(Arc<ParquetFile>, FilePlan)> {
        let (part, catalog) = (&self.parts[position], &self.engine.catalog);
        let (file, (parquet, outline)) = (&*part.file, part.file.open(&catalog.decoder)?);
        let plan = || {
            // Files with one schema and the same keys share a plan, unless it names them or may have faults to report.
            let is_own =
                self.columns.iter().any(|column| column.origin == Origin::SourcePath || column.declared.is_some());
            let key =
                Fingerprint::of((self.shape, outline.schema.identity, &file.keys, is_own.then_some(file.identity)));
            let rows = self.engine.plans.get_or_load(&key, || self.row_plan(file, &outline.schema))?;
            let geometry = match part.lengths.get() {
                Some(lengths) => lengths.lock().geometry,
                None => Geometry::new(&parquet, &rows.leaves, rows.literal_len(), catalog.segment_rows)?,
            };
            let circumstances = Fingerprint::of((file.deletions(), catalog.on_error, catalog.segment_rows));
            Ok(FilePlan { rows, geometry, circumstances })
        };
        let plan = plan().map_err(|error: Error| error.in_file(self.describe(file)))?;
        parquet.restore_page_maps_once(|| self.engine.index.restore_page_maps(&parquet));
        Ok((parquet, plan))
    }

    fn row_plan(&self, file: &DataFile, schema: &FileSchema) -> Result<RowPlan> {
        let null = || FieldSource::Constant { text: None, convert_to: None };
        let source = |column: &Column, resolved| -> Result<FieldSource> {
            Ok(match resolved {
                Resolved::Stored(_, mut node) => {
                    match column.declared.as_ref().map_or(Ok(()), |declared| node.conform(declared)) {
                        Ok(()) => FieldSource::Stored(node),
                        Err(error) => self.tolerate(file, error.in_column(&column.name)).map(|()| null())?,
                    }
                }
                Resolved::Key(key) => {
                    FieldSource::Constant { text: key.value.clone(), convert_to: column.declared.clone() }
                }
                Resolved::SourcePath(path) => FieldSource::Constant { text: Some(path), convert_to: None },
                Resolved::RowNumber => FieldSource::RowNumber,
                Resolved::Missing => null(),
            })
        };
        let resolved = self.columns.iter().zip(self.engine.catalog.resolve(&self.columns, file, schema)?);
        let fields: Vec<_> =
            resolved.map(|(column, resolved)| Ok((&*column.name, source(column, resolved)?))).collect::<Result<_>>()?;
        self.dialect.plan(&fields, &self.keys, &|error| self.tolerate(file, error))
    }

    /// Reads the file's footer if need be, and takes its lengths from the index if they are all there.
    pub(super) fn open_file(&self, position: usize) -> Result<&Mutex<FileLengths>> {
        let (part, catalog) = (&self.parts[position], &self.engine.catalog);
        if let Some(lengths) = part.lengths.get() {
            return Ok(lengths);
        }
        let lengths = match part.file.outline(&catalog.decoder) {
            Err(error) => catalog.tolerate(error).map(|()| FileLengths::default())?,
            Ok(_) => self.indexed_lengths(&part.file, &self.plan(position)?.1)?,
        };
        Ok(part.lengths.get_or_init(|| Arc::new(Mutex::new(lengths))))
    }

    fn indexed_lengths(&self, file: &DataFile, plan: &FilePlan) -> Result<FileLengths> {
        let (index, geometry) = (self.engine.index.load(file.object.version), plan.geometry);
        let columns = plan
            .index_keys()
            .into_iter()
            .map(|key| index.lengths(key).filter(|lengths| lengths.len() == geometry.segments()));
        let Some(columns) = columns.collect::<Option<Vec<_>>>() else { return Ok(FileLengths::unmeasured(geometry)) };
        let deleted = file.deleted_rows().map_err(|error| error.in_file(self.describe(file)))?;
        Ok(FileLengths::measured(geometry, |run| {
            let rows = geometry.run_rows(run..run + 1);
            let deleted =
                deleted.partition_point(|row| *row < rows.end) - deleted.partition_point(|row| *row < rows.start);
            let cells: u64 = columns.iter().flat_map(|lengths| &lengths[geometry.run_segments(run)]).sum();
            cells + (rows.end - rows.start - deleted as u64) * plan.rows.literal_len() as u64
        }))
    }
}
