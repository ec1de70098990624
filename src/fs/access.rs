//! Who may see what on a shared mount. The kernel keeps everyone else out of an unshared one.
//!
//! Another user needs the mount's own modes, and the right to read the local source files themselves.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::unistd::{getegid, geteuid};

use super::directories::{DirectoryNode, Role};
use super::node::Node;
use super::{Caller, FileKind, Fs};
use crate::dataset::Folder;
use crate::refresh::Table;
use crate::report::{Error, Kind, Result};
use crate::store::Object;

const READ: u32 = 4;
const WRITE: u32 = 2;
const ENTER: u32 = 1;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Access")]
pub struct AccessOptions {
    /// Let other users in. They see only what they could read in a local source themselves
    #[arg(long)]
    pub allow_other: bool,
    /// The owner of all files [default: the user who mounts]
    #[arg(long)]
    pub uid: Option<u32>,
    /// The group of all files [default: that user's]
    #[arg(long)]
    pub gid: Option<u32>,
    /// The permissions of files
    #[arg(long, value_name = "OCTAL", default_value = "644", value_parser = parse_mode)]
    pub file_mode: u16,
    /// The permissions of directories
    #[arg(long, value_name = "OCTAL", default_value = "755", value_parser = parse_mode)]
    pub dir_mode: u16,
}

fn parse_mode(text: &str) -> Result<u16, &'static str> {
    u16::from_str_radix(text, 8).ok().filter(|mode| *mode <= 0o777).ok_or("expected octal permissions, such as 640")
}

impl AccessOptions {
    pub(super) fn owner(&self) -> (u32, u32) {
        (self.uid.unwrap_or_else(|| geteuid().as_raw()), self.gid.unwrap_or_else(|| getegid().as_raw()))
    }

    pub(super) fn mode(&self, kind: FileKind) -> u16 {
        match kind {
            FileKind::Directory => self.dir_mode,
            FileKind::File => self.file_mode,
            FileKind::Link => 0o777,
        }
    }
}

fn permits(caller: &Caller, mode: u32, (uid, gid): (u32, u32), wanted: u32) -> bool {
    let allows = |shift: u32| mode >> shift & wanted == wanted;
    if caller.uid == uid {
        allows(6)
    } else if allows(3) != allows(0) && caller.is_in_group(gid) {
        allows(3)
    } else {
        allows(0)
    }
}

/// It names no file, since the caller may have no right to know of it.
fn denied() -> Error {
    Error::new(Kind::Denied, "the mount's modes or the source's permissions keep this user out")
}

impl Fs {
    pub(super) fn is_trusted(&self, caller: &Caller) -> bool {
        !self.is_shared() || caller.uid == 0 || caller.uid == geteuid().as_raw()
    }

    fn check_mode(&self, caller: &Caller, kind: FileKind, wanted: u32) -> Result<()> {
        let access = &self.options.access;
        permits(caller, access.mode(kind).into(), access.owner(), wanted).then_some(()).ok_or_else(denied)
    }

    /// Checks `wanted` on a local path, and the right to enter each directory from the source's top down to it.
    fn check_source(
        &self,
        caller: &Caller,
        path: &Path,
        wanted: u32,
        is_expected: impl Fn(&Metadata) -> bool,
    ) -> Result<()> {
        let catalog = &self.engine.catalog;
        if !catalog.store().is_local() {
            return Ok(());
        }
        let allowed = |path: &Path, wanted: u32| {
            let metadata = fs::symlink_metadata(path).ok().filter(|metadata| !metadata.is_symlink())?;
            // An ACL can take away what the mode seems to give.
            let has_acl = rustix::fs::lgetxattr(path, "system.posix_acl_access", &mut [0_u8; 0][..]).is_ok();
            let owner = (metadata.uid(), metadata.gid());
            (permits(caller, metadata.mode(), owner, wanted) && (!has_acl || caller.uid == owner.0)).then_some(metadata)
        };
        let real = path.canonicalize().ok().filter(|real| real.starts_with(&catalog.root)).ok_or_else(denied)?;
        let mut above = real.ancestors().skip(1).take_while(|directory| directory.starts_with(&catalog.root));
        let passes = above.all(|directory| allowed(directory, ENTER).is_some())
            && allowed(&real, wanted).is_some_and(|found| is_expected(&found));
        passes.then_some(()).ok_or_else(denied)
    }

    pub(super) fn check_directory(&self, caller: &Caller, directory: &DirectoryNode, listing: bool) -> Result<()> {
        if self.is_trusted(caller) {
            return Ok(());
        }
        let wanted = if listing { READ | ENTER } else { ENTER };
        self.check_mode(caller, FileKind::Directory, wanted)?;
        match (directory.folder(), &directory.role) {
            (Some(folder), _) => self.check_source(caller, &folder.path, wanted, |_| true),
            (None, Role::Columns(table)) => self.check_table(caller, table),
            (None, _) => Ok(()),
        }
    }

    pub(super) fn check_writing(&self, caller: &Caller, folder: &Folder) -> Result<()> {
        if self.is_trusted(caller) {
            return Ok(());
        }
        self.check_mode(caller, FileKind::Directory, WRITE | ENTER)?;
        self.check_source(caller, &folder.path, WRITE | ENTER, |_| true)
    }

    pub(super) fn check_file(&self, caller: &Caller, object: &Object) -> Result<()> {
        if self.is_trusted(caller) {
            return Ok(());
        }
        self.check_mode(caller, FileKind::File, READ)?;
        // What was listed, and perhaps cached, must be the very file that the check saw.
        self.check_source(caller, &object.path, READ, |found| object.is_described_by(found))
    }

    /// Comes before any footer is read, so that no error tells of a file that the caller may not see.
    pub(super) fn check_table(&self, caller: &Caller, table: &Table) -> Result<()> {
        if self.is_trusted(caller) {
            return Ok(());
        }
        if let Some(file) = &table.file {
            return self.check_file(caller, &file.object);
        }
        self.check_mode(caller, FileKind::File, READ)?;
        if !self.engine.catalog.store().is_local() {
            return Ok(());
        }
        let walk = table.folder.walk(self.monitor.freshness(), &caller.cancel);
        let walk = walk.map_err(|error| if error.kind() == Kind::Interrupted { error } else { denied() })?;
        walk.folders
            .iter()
            .try_for_each(|(folder, _)| self.check_source(caller, &folder.path, READ | ENTER, |_| true))?;
        walk.files.iter().try_for_each(|file| self.check_file(caller, &file.object))
    }

    /// The rows of the view that a caller is about to get. They may be newer than those that [`Self::check_table`] saw.
    pub(super) fn check_view(&self, caller: &Caller, view: &crate::view::View) -> Result<()> {
        if self.is_trusted(caller) {
            Ok(())
        } else {
            view.files().try_for_each(|file| self.check_file(caller, &file.object))
        }
    }

    /// For `access` and `chdir`. `wanted` has the bits of read, write and execute.
    pub fn check_access(&self, caller: &Caller, number: u64, wanted: u32) -> Result<()> {
        let inode = self.inode(number)?;
        match &inode.node {
            Node::Directory(_) if wanted & WRITE != 0 => self.writable_folder(caller, &inode).map(drop),
            Node::Upload(_) => Ok(()),
            _ if wanted & WRITE != 0 => Err(self.refusal_to_change()),
            Node::Directory(directory) if wanted != 0 => self.check_directory(caller, directory, wanted & READ != 0),
            _ if wanted & ENTER != 0 && self.options.access.file_mode & 0o111 == 0 => Err(denied()),
            Node::Text(text) if wanted != 0 => self.check_table(caller, &text.table),
            Node::Passthrough(object) if wanted != 0 => self.check_file(caller, object),
            _ => Ok(()),
        }
    }
}
