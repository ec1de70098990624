//! Translates between `fuser`'s calls and ours. The session thread answers only what needs no wait.

use std::ffi::OsStr;
use std::io::IoSlice;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fuser::*;

use super::requests::{Requests, Subject};
use crate::fs::{Access, Attributes, Caching, Caller, FileKind, Fs, ReadRoute};
use crate::report::{Result, catch_panic};

/// The kernel keeps no attributes: each caller must be told a size of its own.
const ATTRIBUTE_LIFE: Duration = Duration::ZERO;
const NAME_LIFE: Duration = Duration::from_secs(1);
/// Programs size their reads by this.
const BLOCK_BYTES: u32 = 1 << 20;

pub struct Adapter(Requests);

impl Adapter {
    pub fn new(fs: Arc<Fs>) -> Self {
        Self(Requests::new(fs))
    }

    fn entry(&self, request: &Request, reply: ReplyEntry, parent: INodeNo, name: &OsStr, make: Option<FileKind>) {
        let (subject, name) = (Subject(parent.0, Some(name.to_owned())), name.to_owned());
        let work = move |fs: &Arc<Fs>, caller: &Caller| match make {
            Some(kind) => fs.make(caller, parent.0, &name, kind),
            None => fs.lookup(caller, parent.0, &name),
        };
        self.0.defer(request, reply, subject, work, |fs, reply, found| match reply {
            Some(reply) => {
                reply.entry_with_ttls(&ATTRIBUTE_LIFE, &name_life(&found), &file_attr(&found), Generation(0))
            }
            None => fs.forget(found.inode, 1),
        });
    }

    fn attributes(
        &self,
        request: &Request,
        reply: ReplyAttr,
        inode: INodeNo,
        work: impl FnOnce(&Arc<Fs>, &Caller) -> Result<Attributes> + Send + 'static,
    ) {
        self.0.defer(request, reply, Subject(inode.0, None), work, |_, reply, attributes| {
            reply.into_iter().for_each(|reply| reply.attr(&ATTRIBUTE_LIFE, &file_attr(&attributes)));
        });
    }

    fn opened(
        &self,
        request: &Request,
        reply: ReplyOpen,
        inode: INodeNo,
        work: impl FnOnce(&Arc<Fs>, &Caller) -> Result<(u64, FopenFlags)> + Send + 'static,
    ) {
        self.0.defer(request, reply, Subject(inode.0, None), work, |fs, reply, (handle, flags)| match reply {
            Some(reply) => reply.opened(FileHandle(handle), flags),
            None => fs.release(handle),
        });
    }

    fn done(
        &self,
        request: &Request,
        reply: ReplyEmpty,
        subject: Subject,
        work: impl FnOnce(&Arc<Fs>, &Caller) -> Result<()> + Send + 'static,
    ) {
        self.0.defer(request, reply, subject, work, |_, reply, ()| reply.into_iter().for_each(ReplyEmpty::ok));
    }
}

fn name_life(attributes: &Attributes) -> Duration {
    if attributes.name_is_cacheable { NAME_LIFE } else { Duration::ZERO }
}

fn file_type(kind: FileKind) -> FileType {
    match kind {
        FileKind::Directory => FileType::Directory,
        FileKind::File => FileType::RegularFile,
        FileKind::Link => FileType::Symlink,
    }
}

fn file_attr(attributes: &Attributes) -> FileAttr {
    let &Attributes { inode, kind, size, mode, modified, uid, gid, linked, .. } = attributes;
    FileAttr {
        ino: INodeNo(inode),
        size,
        blocks: size.div_ceil(512),
        atime: modified,
        mtime: modified,
        ctime: modified,
        crtime: modified,
        kind: file_type(kind),
        perm: mode,
        // For a directory, 1 tells `find` that the number of subdirectories is unknown.
        nlink: linked.into(),
        uid,
        gid,
        rdev: 0,
        blksize: BLOCK_BYTES,
        flags: 0,
    }
}

fn send(reply: ReplyData, pieces: &[Bytes]) {
    // One `writev` takes at most 1,024 slices, and a view of tiny files can have more.
    if pieces.len() > 512 {
        return reply.data(&pieces.concat());
    }
    reply.data_vectored(&Vec::from_iter(pieces.iter().map(|piece| IoSlice::new(piece))));
}

impl Filesystem for Adapter {
    fn init(&mut self, _request: &Request, config: &mut KernelConfig) -> std::io::Result<()> {
        let wanted = InitFlags::FUSE_PARALLEL_DIROPS
            | InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP
            | InitFlags::FUSE_ATOMIC_O_TRUNC
            | InitFlags::FUSE_CACHE_SYMLINKS
 // Or the kernel would drop a view's pages each time that it learns of more of its size.
 | InitFlags::FUSE_EXPLICIT_INVAL_DATA;
        _ = config.add_capabilities(wanted & config.capabilities());
        // `fuser` sets the largest read to match.
        _ = config.set_max_write(self.0.fs.engine.budget.request() as u32);
        // Read-ahead that waits for a slow file must leave room for that of others.
        _ = config.set_max_background(1024);
        Ok(())
    }

    fn interrupt(&self, _request: &Request, id: RequestId) -> Result<(), Errno> {
        self.0.interrupt(id)
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.entry(request, reply, parent, name, None);
    }

    fn forget(&self, _request: &Request, inode: INodeNo, lookups: u64) {
        self.0.fs.forget(inode.0, lookups);
    }

    fn getattr(&self, request: &Request, inode: INodeNo, handle: Option<FileHandle>, reply: ReplyAttr) {
        self.attributes(request, reply, inode, move |fs, caller| {
            fs.getattr(caller, inode.0, handle.map(|handle| handle.0))
        });
    }

    fn setattr(
        &self,
        request: &Request,
        inode: INodeNo,
        changes: SetAttr,
        _: Option<FileHandle>,
        _: bool,
        reply: ReplyAttr,
    ) {
        self.attributes(request, reply, inode, move |fs, caller| fs.set_attributes(caller, inode.0, changes.size));
    }

    fn readlink(&self, _request: &Request, inode: INodeNo, reply: ReplyData) {
        match self.0.fs.read_link(inode.0) {
            Ok(target) => reply.data(target.as_os_str().as_bytes()),
            Err(error) => reply.error(super::errno(&error)),
        }
    }

    fn access(&self, request: &Request, inode: INodeNo, mask: AccessFlags, reply: ReplyEmpty) {
        // Being told no is the answer to a question, and no failure to record.
        let ask = move |fs: &Arc<Fs>, caller: &Caller| Ok(fs.check_access(caller, inode.0, mask.bits() as u32));
        self.0.defer(request, reply, Subject(inode.0, None), ask, |_, reply, answer| match (reply, answer) {
            (Some(reply), Ok(())) => reply.ok(),
            (Some(reply), Err(error)) => reply.error(super::errno(&error)),
            (None, _) => {}
        });
    }

    fn open(&self, request: &Request, inode: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let access = match flags.acc_mode() {
            _ if flags.0 & libc::O_TRUNC != 0 => Access::Truncate,
            OpenAccMode::O_RDONLY => Access::Read,
            _ => Access::Write,
        };
        self.opened(request, reply, inode, move |fs, caller| {
            let (handle, caching) = fs.open(caller, inode.0, access)?;
            let caching = match caching {
                Caching::Keep => FopenFlags::FOPEN_KEEP_CACHE,
                Caching::Direct => FopenFlags::FOPEN_KEEP_CACHE | FopenFlags::FOPEN_DIRECT_IO,
                Caching::Never => FopenFlags::FOPEN_DIRECT_IO,
            };
            Ok((handle, if access == Access::Read { caching | FopenFlags::FOPEN_NOFLUSH } else { caching }))
        });
    }

    fn read(
        &self,
        request: &Request,
        inode: INodeNo,
        handle: FileHandle,
        offset: u64,
        len: u32,
        _: OpenFlags,
        owner: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let route = if owner.is_some() { ReadRoute::Direct } else { ReadRoute::PageCache };
        if let Ok(Some(pieces)) = catch_panic(|| self.0.fs.read(None, handle.0, offset, len as usize, route)) {
            return send(reply, &pieces);
        }
        let read = move |fs: &Arc<Fs>, caller: &Caller| fs.read(Some(caller), handle.0, offset, len as usize, route);
        self.0.defer(request, reply, Subject(inode.0, None), read, |_, reply, pieces| {
            reply.into_iter().for_each(|reply| send(reply, pieces.as_deref().unwrap_or_default()));
        });
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.0.fs.release(handle.0);
        reply.ok();
    }

    fn opendir(&self, request: &Request, inode: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        self.opened(request, reply, inode, move |fs, caller| {
            Ok((fs.open_directory(caller, inode.0)?, FopenFlags::empty()))
        });
    }

    fn readdir(&self, request: &Request, inode: INodeNo, handle: FileHandle, offset: u64, reply: ReplyDirectory) {
        // No entry takes fewer bytes.
        let most = reply.remaining_capacity() / 32;
        let list =
            move |fs: &Arc<Fs>, caller: &Caller| fs.read_directory(caller, inode.0, handle.0, offset as usize, most);
        self.0.defer(request, reply, Subject(inode.0, None), list, move |_, reply, names| {
            let Some(mut reply) = reply else { return };
            _ = names
                .iter()
                .zip(offset + 1..)
                .find(|(listed, next)| reply.add(INodeNo(listed.inode), *next, file_type(listed.kind), &listed.name));
            reply.ok();
        });
    }

    fn releasedir(&self, _: &Request, _: INodeNo, handle: FileHandle, _: OpenFlags, reply: ReplyEmpty) {
        self.0.fs.release(handle.0);
        reply.ok();
    }

    fn statfs(&self, _request: &Request, _inode: INodeNo, reply: ReplyStatfs) {
        let (used, free, inodes) = (
            self.0.fs.bytes_in_use().div_ceil(4096).max(1),
            self.0.fs.bytes_free() / 4096,
            self.0.fs.inode_count() as u64,
        );
        reply.statfs(used + free, free, free, inodes + free, free, 4096, 255, 4096);
    }

    fn mknod(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        _: FileType,
        _: Mode,
        _: Mode,
        _: u32,
        _: Owner,
        _: &[SecurityContext],
        reply: ReplyEntry,
    ) {
        self.entry(request, reply, parent, name, Some(FileKind::File));
    }

    fn mkdir(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        _: Mode,
        _: Mode,
        _: Owner,
        _: &[SecurityContext],
        reply: ReplyEntry,
    ) {
        self.entry(request, reply, parent, name, Some(FileKind::Directory));
    }

    fn symlink(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        _: &Path,
        _: Owner,
        _: &[SecurityContext],
        reply: ReplyEntry,
    ) {
        self.entry(request, reply, parent, name, Some(FileKind::Link));
    }

    fn link(&self, request: &Request, _: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.entry(request, reply, parent, name, Some(FileKind::Link));
    }

    fn create(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        _: Mode,
        _: Mode,
        _: OpenFlags,
        _: bool,
        _: Owner,
        _: &[SecurityContext],
        reply: ReplyCreate,
    ) {
        let (subject, name) = (Subject(parent.0, Some(name.to_owned())), name.to_owned());
        let create = move |fs: &Arc<Fs>, caller: &Caller| fs.create(caller, parent.0, &name);
        self.0.defer(request, reply, subject, create, |fs, reply, (created, handle)| match reply {
            Some(reply) => reply.created(
                &Duration::ZERO,
                &file_attr(&created),
                Generation(0),
                FileHandle(handle),
                FopenFlags::FOPEN_DIRECT_IO,
            ),
            None => {
                fs.release(handle);
                fs.forget(created.inode, 1);
            }
        });
    }

    fn write(
        &self,
        request: &Request,
        inode: INodeNo,
        handle: FileHandle,
        offset: u64,
        data: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let (data, len) = (data.to_vec(), data.len() as u32);
        let write = move |fs: &Arc<Fs>, caller: &Caller| fs.write(caller, handle.0, offset, &data);
        // A writer that was let go could be killed and gone before it is known to have written.
        self.0.defer_to_the_end(request, reply, Subject(inode.0, None), write, move |reply| reply.written(len));
    }

    fn flush(&self, request: &Request, inode: INodeNo, handle: FileHandle, _: LockOwner, reply: ReplyEmpty) {
        self.done(request, reply, Subject(inode.0, None), move |fs, caller| fs.flush(caller, handle.0));
    }

    fn fsync(&self, _: &Request, _: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        reply.ok();
    }

    fn unlink(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let (subject, name) = (Subject(parent.0, Some(name.to_owned())), name.to_owned());
        self.done(request, reply, subject, move |fs, caller| fs.remove(caller, parent.0, &name));
    }

    fn rmdir(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.unlink(request, parent, name, reply);
    }

    fn rename(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        to_parent: INodeNo,
        to_name: &OsStr,
        _: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let (subject, name, to_name) =
            (Subject(to_parent.0, Some(to_name.to_owned())), name.to_owned(), to_name.to_owned());
        self.done(request, reply, subject, move |fs, caller| {
            fs.rename(caller, (parent.0, &name), (to_parent.0, &to_name))
        });
    }
}
