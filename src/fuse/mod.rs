//! The only user of `fuser`, and the only place that picks an errno.

mod adapter;
mod requests;

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use fuser::{Config, Errno, INodeNo, MountOption, Notifier, SessionACL};

use self::adapter::Adapter;
use crate::fs::{Fs, Kernel};
use crate::report::{Error, Kind, Result};

pub const SUBTYPE: &str = "parquetfs";

pub struct Session(fuser::Session<Adapter>);

impl Session {
    /// `source` is what the mount table shows.
    pub fn mount(fs: Arc<Fs>, source: &str, point: &Path) -> std::io::Result<Self> {
        let mut config = Config::default();
        // Not `ro`: the kernel would then refuse the replay of events.
        config.mount_options = vec![
            MountOption::FSName(source.to_owned()),
            MountOption::Subtype(SUBTYPE.to_owned()),
            MountOption::NoDev,
            MountOption::NoSuid,
            MountOption::NoAtime,
        ];
        config.acl = if fs.is_shared() { SessionACL::All } else { SessionACL::Owner };
        let session = fuser::Session::new(Adapter::new(fs.clone()), point, &config)?;
        fs.attach(Box::new(Notifications(session.notifier())));
        Ok(Self(session))
    }

    /// Serves requests until the filesystem is unmounted.
    pub fn run(self) -> Result<()> {
        Ok(self.0.run()?)
    }
}

struct Notifications(Notifier);

impl Kernel for Notifications {
    fn raise_size(&self, inode: u64, size: u64, last_bytes: &[u8]) -> Result<()> {
        const ATTRIBUTES_ONLY: i64 = -1;
        self.0.inval_inode(INodeNo(inode), ATTRIBUTES_ONLY, 0)?;
        // A store moves the size up to where it ends, but only if it has a byte.
        Ok(self.0.store(INodeNo(inode), size - last_bytes.len() as u64, last_bytes)?)
    }

    fn drop_pages(&self, inode: u64, from: u64) {
        // It fails only for an inode that the kernel has dropped, pages and all.
        _ = self.0.inval_inode(INodeNo(inode), from as i64, 0);
    }

    fn prune(&self, inodes: &[u64]) {
        _ = self.0.prune(&Vec::from_iter(inodes.iter().copied().map(INodeNo)));
    }

    fn drop_name(&self, parent: u64, name: &OsStr) {
        _ = self.0.inval_entry(INodeNo(parent), name);
    }
}

fn errno(error: &Error) -> Errno {
    match error.kind() {
        // A name that is there, and whose data is not, has not simply gone missing.
        Kind::NotFound if error.file().is_some() => Errno::EIO,
        Kind::NotFound => Errno::ENOENT,
        Kind::Denied => Errno::EACCES,
        Kind::Stale | Kind::Superseded => Errno::ESTALE,
        Kind::ReadOnly => Errno::EROFS,
        Kind::NotPermitted => Errno::EPERM,
        Kind::Exists => Errno::EEXIST,
        Kind::Invalid => Errno::EINVAL,
        Kind::TooLarge => Errno::EFBIG,
        Kind::NoSpace => Errno::ENOSPC,
        Kind::TooManyHandles => Errno::ENFILE,
        Kind::Interrupted => Errno::EINTR,
        Kind::Corrupt | Kind::Unsupported | Kind::Unavailable => Errno::EIO,
    }
}
