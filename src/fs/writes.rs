//! The operations that would change something. With `--writable`, new text files and directories can be
//! made in `files/`. Nothing that the source holds is ever overwritten, truncated or deleted.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::directories::{DirectoryNode, Role};
use super::handles::Handle;
use super::node::{Inode, Node};
use super::uploads::{Intent, Stage, Upload};
use super::{Attributes, Caller, FileKind, Fs, read_only, shown_path};
use crate::cache::Fingerprint;
use crate::dataset::{Folder, Freshness, is_hidden};
use crate::ingest::WriteOptions;
use crate::report::{Error, Kind, Result};
use crate::work::Cancel;

pub struct Writing {
    pub(super) options: WriteOptions,
    spool_directory: PathBuf,
    /// By directory inode and name, until they are committed, removed or have failed.
    uploads: Mutex<BTreeMap<(u64, OsString), Arc<Upload>>>,
    /// Conversions take turns, which bounds their memory.
    pub(super) converting: Mutex<()>,
}

impl Writing {
    pub fn new(options: WriteOptions, spool_directory: PathBuf) -> Self {
        Self { options, spool_directory, uploads: Mutex::default(), converting: Mutex::default() }
    }
}

fn not_permitted(cause: &str) -> Error {
    Error::new(Kind::NotPermitted, cause)
}

impl Fs {
    pub(super) fn refusal_to_change(&self) -> Error {
        match self.writing {
            Some(_) => {
                not_permitted("only new files can be written, in files/; existing data is never changed or removed")
            }
            None => read_only(),
        }
    }

    pub(super) fn uploads(&self) -> Vec<((u64, OsString), Arc<Upload>)> {
        self.writing.iter().flat_map(|writing| writing.uploads.lock().clone()).collect()
    }

    fn upload_named(&self, parent: u64, name: &OsStr) -> Option<Arc<Upload>> {
        self.writing.as_ref()?.uploads.lock().get(&(parent, name.to_owned())).cloned()
    }

    fn unlist(&self, upload: &Arc<Upload>) {
        self.writing.iter().for_each(|writing| writing.uploads.lock().retain(|_, other| !Arc::ptr_eq(other, upload)));
    }

    pub(super) fn lookup_upload(&self, parent: &Arc<Inode>, name: &OsStr) -> Option<Attributes> {
        let upload = self.upload_named(parent.number, name)?;
        let identity = Fingerprint::of(Arc::as_ptr(&upload));
        Some(self.attributes(&self.inodes.look_up(parent, name, identity, |_| true, || Node::Upload(upload))))
    }

    /// The source directory that the caller may add to through `parent`.
    pub(super) fn writable_folder(&self, caller: &Caller, parent: &Inode) -> Result<(&Writing, Arc<Folder>)> {
        let (Some(writing), Node::Directory(DirectoryNode { role: Role::Files(folder), .. })) =
            (&self.writing, &parent.node)
        else {
            return Err(self.refusal_to_change());
        };
        self.check_writing(caller, folder)?;
        if folder.directory(self.monitor.freshness(), &caller.cancel)?.is_managed()
            || folder.owner().path != folder.path
        {
            return Err(not_permitted("it lies in a Delta table, which only its own tools can add to"));
        }
        Ok((writing, folder.clone()))
    }

    /// Fails early for a name that the source has. Publishing is conditional all the same.
    fn check_free(&self, folder: &Folder, intent: &Intent) -> Result<()> {
        match intent {
            Intent::Publish(name, _) if self.engine.catalog.store().stat(&folder.path.join(name))?.is_some() => {
                Err(Error::new(Kind::Exists, format_args!("{name} exists, and the mount never overwrites data")))
            }
            _ => Ok(()),
        }
    }

    pub fn create(&self, caller: &Caller, parent: u64, name: &OsStr) -> Result<(Attributes, u64)> {
        let parent = self.inode(parent)?;
        let ((writing, folder), intent) = (self.writable_folder(caller, &parent)?, Intent::of(name)?);
        self.check_free(&folder, &intent)?;
        let opener = Caller { thread: caller.process(), ..caller.clone() };
        let upload =
            Arc::new(Upload::new(&writing.spool_directory, folder, shown_path(&parent, Some(name)), intent, opener)?);
        let handle = self.handles.add(Handle::Upload(upload.clone()))?;
        writing.uploads.lock().insert((parent.number, name.to_owned()), upload);
        Ok((self.lookup(caller, parent.number, name)?, handle))
    }

    pub(super) fn open_upload(&self, caller: &Caller, upload: &Arc<Upload>, truncate: bool) -> Result<Handle> {
        self.check_uploader(caller, upload)?;
        if truncate {
            upload.change(caller.process(), |file| file.set_len(0))?;
        }
        upload.state.lock().handles += 1;
        Ok(Handle::Upload(upload.clone()))
    }

    fn check_uploader(&self, caller: &Caller, upload: &Upload) -> Result<()> {
        if self.is_trusted(caller) || caller.uid == upload.opener.uid {
            Ok(())
        } else {
            Err(not_permitted("another user is writing it"))
        }
    }

    /// `mknod`, `mkdir` and `symlink`.
    pub fn make(&self, caller: &Caller, parent: u64, name: &OsStr, kind: FileKind) -> Result<Attributes> {
        if self.replay.is_replayer(caller) {
            return self.replay_creation(caller, parent, name);
        }
        let (_, folder) = self.writable_folder(caller, &*self.inode(parent)?)?;
        if kind != FileKind::Directory || is_hidden(name, true) {
            return Err(not_permitted(
                "only text files and directories can be made, and none with a name that readers skip",
            ));
        }
        self.engine.catalog.store().make_directory(&folder.path.join(name))?;
        folder.directory(Freshness::now(), &caller.cancel)?;
        self.lookup(caller, parent, name)
    }

    pub fn write(&self, caller: &Caller, handle: u64, offset: u64, data: &[u8]) -> Result<()> {
        match &*self.handles.get(handle)? {
            Handle::Replay => Ok(()),
            Handle::Upload(upload) => upload.change(caller.process(), |file| file.write_all_at(data, offset)),
            _ => Err(self.refusal_to_change()),
        }
    }

    /// Times, modes and owners are accepted and not kept, so that `cp -p` and `rsync -a` succeed.
    pub fn set_attributes(self: &Arc<Self>, caller: &Caller, number: u64, size: Option<u64>) -> Result<Attributes> {
        let inode = self.inode(number)?;
        match (&inode.node, size) {
            (Node::Upload(upload), Some(size)) if size != upload.size() => {
                self.check_uploader(caller, upload)?;
                upload.change(caller.process(), |file| file.set_len(size))?;
            }
            (Node::Upload(_), _) => {}
            // The kernel takes the size in this reply on trust, so it must be exact.
            (Node::Text(text), None) if self.writing.is_some() => self.measure(caller, &inode, text)?,
            (_, None) if self.writing.is_some() => {}
            _ => return Err(self.refusal_to_change()),
        }
        Ok(self.attributes(&inode))
    }

    /// Runs for each descriptor that any process closes.
    pub fn flush(&self, caller: &Caller, handle: u64) -> Result<()> {
        let Handle::Upload(upload) = &*self.handles.get(handle)? else { return Ok(()) };
        let (process, mut state) = (caller.process(), upload.state.lock());
        let is_opener = process == upload.opener.thread;
        if matches!(state.stage, Stage::Receiving)
            && (is_opener || state.writers.contains(&process))
            && caller.is_dying_of_signal()
        {
            state.stage = Stage::Failed(
                Error::new(Kind::Unavailable, "its writer was killed; nothing was written").in_file(&upload.shown_as),
            );
            state.drop_text();
        }
        let due = is_opener && upload.size() > 0 || !matches!(state.stage, Stage::Receiving);
        let result = if due { self.commit(upload, &mut state, &caller.cancel) } else { Ok(()) };
        if !matches!(state.stage, Stage::Receiving) {
            self.unlist(upload);
        }
        result
    }

    /// Commits for an opener that has left the closing to others. No program hears how that goes.
    pub(super) fn release_upload(&self, upload: &Arc<Upload>) {
        let mut state = upload.state.lock();
        (state.handles, state.last_used) = (state.handles - 1, Instant::now());
        if state.handles > 0 || state.intent == Intent::Temporary && matches!(state.stage, Stage::Receiving) {
            return self.monitor.wake();
        }
        if matches!(state.stage, Stage::Receiving)
            && upload.size() > 0
            && let Err(error) = self.commit(upload, &mut state, &Cancel::default())
        {
            self.engine.report().failures.record(&error, Some(&upload.shown_as), Some(upload.opener.uid));
        }
        self.unlist(upload);
    }

    /// `unlink` and `rmdir`.
    pub fn remove(&self, caller: &Caller, parent: u64, name: &OsStr) -> Result<()> {
        if self.replay.is_replayer(caller) {
            return Ok(());
        }
        let upload = self.upload_named(parent, name).ok_or_else(|| self.refusal_to_change())?;
        self.check_uploader(caller, &upload)?;
        let mut state = upload.state.lock();
        if matches!(state.stage, Stage::Committed) {
            return Err(self.refusal_to_change());
        }
        state.stage = Stage::Failed(not_permitted("it was removed, and nothing was written"));
        state.drop_text();
        self.unlist(&upload);
        Ok(())
    }

    pub fn rename(
        &self,
        caller: &Caller,
        (parent, name): (u64, &OsStr),
        (new_parent, new_name): (u64, &OsStr),
    ) -> Result<()> {
        let upload =
            self.upload_named(parent, name).filter(|_| parent == new_parent).ok_or_else(|| self.refusal_to_change())?;
        self.check_uploader(caller, &upload)?;
        let (intent, mut state) = (Intent::of(new_name)?, upload.state.lock());
        state.check_receiving()?;
        if intent == Intent::Temporary {
            return Err(not_permitted("a temporary file can be renamed only to its final name"));
        }
        if let Ok(taken) = self.lookup(caller, parent, new_name) {
            self.forget(taken.inode, 1);
            return Err(Error::new(Kind::Exists, "the name is taken, and the mount never overwrites data"));
        }
        self.check_free(&upload.folder, &intent)?;
        state.intent = intent;
        let committed = self.commit(&upload, &mut state, &caller.cancel);
        self.unlist(&upload);
        committed
    }

    /// What uploads have room for, for `df`.
    pub fn bytes_free(&self) -> u64 {
        let space = self.writing.as_ref().and_then(|writing| rustix::fs::statvfs(&writing.spool_directory).ok());
        space.map_or(0, |space| space.f_bavail * space.f_frsize)
    }
}
