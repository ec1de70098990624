//! The schemas seen last. The files of a table mostly have one, which is then parsed and stored once.

use std::sync::Arc;

use parking_lot::Mutex;
use parquet::file::metadata::{FileMetaData, KeyValue};
use parquet::schema::types::SchemaDescPtr;

use crate::cache::Fingerprint;
use crate::report::Result;
use crate::schema::FileSchema;

const REMEMBERED: usize = 8;

#[derive(Default)]
pub struct Schemas {
    /// By the schema's bytes in the footer.
    parsed: Mutex<Vec<(Fingerprint, SchemaDescPtr)>>,
    interpreted: Mutex<Vec<Interpreted>>,
}

struct Interpreted {
    parsed: SchemaDescPtr,
    /// They can change what a column means.
    notes: Option<Vec<KeyValue>>,
    schema: Arc<FileSchema>,
}

fn remember<T>(recent: &Mutex<Vec<T>>, newest: T) {
    let mut recent = recent.lock();
    recent.truncate(REMEMBERED - 1);
    recent.insert(0, newest);
}

impl Schemas {
    pub fn parsed(&self, bytes: Fingerprint) -> Option<SchemaDescPtr> {
        self.parsed.lock().iter().find(|(known, _)| *known == bytes).map(|(_, parsed)| parsed.clone())
    }

    pub fn remember_parsed(&self, bytes: Fingerprint, parsed: SchemaDescPtr) {
        remember(&self.parsed, (bytes, parsed));
    }

    pub fn interpret(&self, metadata: &FileMetaData, binary_as_text: bool) -> Result<Arc<FileSchema>> {
        let (parsed, notes) = (metadata.schema_descr_ptr(), metadata.key_value_metadata());
        let find = |is_same: &dyn Fn(&Interpreted) -> bool| {
            self.interpreted.lock().iter().find(|known| is_same(known)).map(|known| known.schema.clone())
        };
        if let Some(schema) = find(&|known| Arc::ptr_eq(&known.parsed, &parsed) && known.notes.as_ref() == notes) {
            return Ok(schema);
        }
        let schema = FileSchema::new(metadata, binary_as_text)?;
        let schema = find(&|known| *known.schema == schema).unwrap_or_else(|| Arc::new(schema));
        remember(&self.interpreted, Interpreted { parsed, notes: notes.cloned(), schema: schema.clone() });
        Ok(schema)
    }
}
