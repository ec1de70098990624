//! The operations that would change something.

use std::ffi::OsStr;

use super::handles::Handle;
use super::{Attributes, Caller, FileKind, Fs, read_only};
use crate::report::Result;

impl Fs {
    /// `mknod`, `mkdir` and `symlink`.
    pub fn make(&self, caller: &Caller, parent: u64, name: &OsStr, _kind: FileKind) -> Result<Attributes> {
        if self.replay.is_replayer(caller) { self.replay_creation(caller, parent, name) } else { Err(read_only()) }
    }

    pub fn create(&self, _caller: &Caller, _parent: u64, _name: &OsStr) -> Result<(Attributes, u64)> {
        Err(read_only())
    }

    /// `unlink` and `rmdir`.
    pub fn remove(&self, caller: &Caller, _parent: u64, _name: &OsStr) -> Result<()> {
        if self.replay.is_replayer(caller) { Ok(()) } else { Err(read_only()) }
    }

    pub fn rename(&self, _caller: &Caller, _from: (u64, &OsStr), _to: (u64, &OsStr)) -> Result<()> {
        Err(read_only())
    }

    pub fn set_attributes(&self, _caller: &Caller, _number: u64, _size: Option<u64>) -> Result<Attributes> {
        Err(read_only())
    }

    pub fn write(&self, _caller: &Caller, handle: u64, _offset: u64, _data: &[u8]) -> Result<()> {
        if matches!(*self.handles.get(handle)?, Handle::Replay) { Ok(()) } else { Err(read_only()) }
    }

    pub fn bytes_free(&self) -> u64 {
        0
    }

    pub fn flush(&self, _caller: &Caller, _handle: u64) -> Result<()> {
        Ok(())
    }
}
