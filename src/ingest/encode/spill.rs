//! A nameless file for what does not fit in memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub offset: u64,
    pub length: usize,
}

#[derive(Debug)]
pub struct Spill {
    directory: PathBuf,
    /// Created when first needed, and its length.
    file: Mutex<(Option<Arc<File>>, u64)>,
}

impl Spill {
    pub fn new(directory: &Path) -> Self {
        Self { directory: directory.to_owned(), file: Mutex::default() }
    }

    pub fn append(&self, bytes: &[u8]) -> io::Result<Extent> {
        let (file, offset) = {
            let (file, length) = &mut *self.file.lock();
            let file = match file {
                Some(file) => file,
                None => file.insert(tempfile::tempfile_in(&self.directory)?.into()),
            };
            (file.clone(), std::mem::replace(length, *length + bytes.len() as u64))
        };
        file.write_all_at(bytes, offset)?;
        Ok(Extent { offset, length: bytes.len() })
    }

    pub fn read(&self, extent: Extent) -> io::Result<Vec<u8>> {
        let file = self.file.lock().0.clone().ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut bytes = vec![0; extent.length];
        file.read_exact_at(&mut bytes, extent.offset)?;
        Ok(bytes)
    }
}
