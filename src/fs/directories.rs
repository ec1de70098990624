//! Looking names up, and listing them.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::events::Announced;
use super::handles::Handle;
use super::node::{Inode, Node};
use super::programs::Program;
use super::text_file::TextFile;
use super::{Attributes, Caller, FileKind, Fs, no_such_name, shown_path, superseded};
use crate::cache::Fingerprint;
use crate::dataset::{Directory, Folder, Freshness, Snapshot};
use crate::refresh::Table;
use crate::report::{Error, Kind, Result};
use crate::tree::{Child, Content, Entries, TABLES, projection};

/// What outlives its inode, since a new one could not find it out again: the order of a table's late files
/// and, with `--refresh off`, what each directory first held.
#[derive(Default)]
pub(super) struct Kept {
    tables: HashMap<PathBuf, Arc<Table>>,
    folders: HashMap<PathBuf, Arc<Folder>>,
}

pub(super) struct DirectoryNode {
    pub role: Role,
    entries: Mutex<Option<CachedEntries>>,
    pub announced: Mutex<Announced>,
}

struct CachedEntries {
    origin: Origin,
    entries: Arc<Entries>,
    changed_at: Option<SystemTime>,
}

pub(super) enum Role {
    Root,
    Files(Arc<Folder>),
    Table(Arc<Table>),
    Columns(Arc<Table>),
}

#[derive(Clone)]
enum Origin {
    Fixed,
    Directory(Arc<Directory>),
    Snapshot(Arc<Snapshot>),
}

pub struct ListedName {
    pub inode: u64,
    pub kind: FileKind,
    pub name: OsString,
}

impl Node {
    pub fn root() -> Self {
        Self::directory(Role::Root)
    }

    fn directory(role: Role) -> Self {
        Self::Directory(DirectoryNode { role, entries: Mutex::default(), announced: Mutex::default() })
    }
}

impl DirectoryNode {
    /// The source directory whose listing gives the names here.
    pub fn folder(&self) -> Option<&Arc<Folder>> {
        match &self.role {
            Role::Files(folder) => Some(folder),
            Role::Table(table) if table.file.is_none() => Some(&table.folder),
            _ => None,
        }
    }

    pub fn modified(&self) -> Option<SystemTime> {
        self.entries.lock().as_ref()?.changed_at
    }
}

pub(super) fn kind_of(child: &Child) -> FileKind {
    match child {
        Child::Link(_) => FileKind::Link,
        _ if child.is_directory() => FileKind::Directory,
        _ => FileKind::File,
    }
}

fn as_directory(inode: &Inode) -> Result<&DirectoryNode> {
    if let Node::Directory(directory) = &inode.node { Ok(directory) } else { Err(no_such_name()) }
}

impl Fs {
    fn entries_from(&self, node: &DirectoryNode, origin: Origin) -> Arc<Entries> {
        let mut cached = node.entries.lock();
        let mut changed_at = None;
        if let Some(CachedEntries { origin: earlier, entries, .. }) = &mut *cached {
            let same_names = match (&*earlier, &origin) {
                (Origin::Directory(a), Origin::Directory(b)) => Arc::ptr_eq(a, b) || a.shows_the_same_as(b),
                (Origin::Snapshot(a), Origin::Snapshot(b)) => Arc::ptr_eq(a, b) || a.columns == b.columns,
                _ => true,
            };
            if same_names {
                *earlier = origin;
                return entries.clone();
            }
            changed_at = Some(SystemTime::now());
        }
        let entries = Arc::new(match (&node.role, &origin) {
            (Role::Files(_), Origin::Directory(directory)) => Entries::of_files(directory, self.options.format),
            (_, Origin::Directory(directory)) => Entries::of_table(Some(directory)),
            (_, Origin::Snapshot(snapshot)) => Entries::of_columns(&snapshot.columns),
            (Role::Root, Origin::Fixed) => Entries::of_root(),
            (_, Origin::Fixed) => Entries::of_table(None),
        });
        node.announced.lock().begin(&entries);
        cached.insert(CachedEntries { origin, entries, changed_at }).entries.clone()
    }

    fn entries(&self, caller: &Caller, node: &DirectoryNode) -> Result<Arc<Entries>> {
        let freshness = if self.replay.is_replayer(caller) { Freshness::Any } else { self.monitor.freshness() };
        let origin = match (node.folder(), &node.role) {
            (Some(folder), _) => Origin::Directory(folder.directory(freshness, &caller.cancel)?),
            (None, Role::Columns(table)) => Origin::Snapshot(self.snapshot_for(caller, table)?),
            (None, _) => Origin::Fixed,
        };
        Ok(self.entries_from(node, origin))
    }

    /// The names as last seen, if they ever were. This never waits.
    pub(super) fn known_entries(&self, node: &DirectoryNode) -> Option<Arc<Entries>> {
        let origin = match (node.folder(), &node.role) {
            (Some(folder), _) => Origin::Directory(folder.known()?),
            (None, Role::Columns(table)) => Origin::Snapshot(table.known()?.ok()?),
            (None, _) => Origin::Fixed,
        };
        Some(self.entries_from(node, origin))
    }

    /// Whether the inode's path still leads to it, as far as is known.
    pub(super) fn is_current(&self, inode: &Inode) -> bool {
        let Some(parent) = &inode.parent else { return true };
        let Ok(directory) = as_directory(parent) else { return false };
        let is_here = match self.known_entries(directory).as_ref().map(|entries| entries.get(&inode.name)) {
            Some(Some(child)) => child.identity() == inode.identity,
            // A name that is not listed.
            _ => matches!(directory.role, Role::Root | Role::Columns(_)),
        };
        is_here && self.is_current(parent)
    }

    pub fn lookup(&self, caller: &Caller, parent: u64, name: &OsStr) -> Result<Attributes> {
        let parent = self.inode(parent)?;
        if let Some(staged) = self.lookup_for_replay(caller, &parent, name) {
            return staged;
        }
        let directory = as_directory(&parent)?;
        self.check_directory(caller, directory, false)?;
        if let Some(upload) = self.lookup_upload(&parent, name) {
            return Ok(upload);
        }
        let entries = self.entries(caller, directory)?;
        let child = match (entries.get(name), &directory.role) {
            (Some(Child::Live(live)), _) => return Ok(self.lookup_live(caller, &parent, name, *live)),
            (Some(child), _) => child.clone(),
            (None, Role::Root) if name == TABLES => Child::Table(None),
            (None, Role::Columns(table)) => {
                projection(&self.snapshot_for(caller, table)?.columns, name)?.ok_or_else(no_such_name)?
            }
            (None, _) => return Err(no_such_name()),
        };
        let usable =
            |node: &Node| !matches!(node, Node::Text(text) if text.is_retired()) && !matches!(node, Node::Ghost(_));
        let inode = self.inodes.look_up(&parent, name, child.identity(), usable, || {
            self.node_for(directory, &child, shown_path(&parent, Some(name)))
        });
        if let Node::Directory(directory) = &inode.node {
            self.notice_directory(caller, directory);
        }
        Ok(self.attributes(&inode))
    }

    fn node_for(&self, parent: &DirectoryNode, child: &Child, shown_as: String) -> Node {
        let above = parent.folder().unwrap_or(&self.root);
        let folder =
            |name: &Option<OsString>| name.as_ref().map_or_else(|| self.root.clone(), |name| above.child(name));
        let table = || match &parent.role {
            Role::Table(table) | Role::Columns(table) => table.clone(),
            Role::Root | Role::Files(_) => unreachable!("only a table's directories hold its files"),
        };
        match child {
            Child::Files(name) => Node::directory(Role::Files(folder(name))),
            Child::Table(name) => {
                let folder = folder(name);
                let kept = self.kept.lock().tables.remove(&folder.path);
                Node::directory(Role::Table(kept.unwrap_or_else(|| Table::new(folder, None))))
            }
            Child::TableOfFile(file) => Node::directory(Role::Table(Table::new(above.clone(), Some(file.clone())))),
            Child::Columns => Node::directory(Role::Columns(table())),
            Child::Link(target) => Node::Link(target.clone()),
            Child::Text(content) => Node::Text(TextFile::new(table(), content.clone(), shown_as)),
            Child::FileAsText(file, format) => Node::Text(TextFile::new(
                Table::new(above.clone(), Some(file.clone())),
                Content::Rows(*format, None),
                shown_as,
            )),
            Child::Passthrough(object) => Node::Passthrough(object.clone()),
            Child::Live(_) => unreachable!("live files have a lookup of their own"),
        }
    }

    /// A program that may be about to watch a directory never lists it, and a change can only be told
    /// against a listing. Local ones are made now; remote ones wait for their turn to be polled.
    pub(super) fn notice_directory(&self, caller: &Caller, directory: &DirectoryNode) {
        let Some(folder) =
            directory.folder().filter(|_| self.monitor.is_on() && directory.announced.lock().is_unnoticed())
        else {
            return;
        };
        let options = super::SizeOptions { exact_sizes: false, ..self.options.sizes.clone() };
        if !self.replay.is_replayer(caller) && Program::of(caller, &options).needs_size() {
            directory.announced.lock().notice();
            if folder.catalog.store().is_local() {
                _ = self.entries(caller, directory);
            }
        }
    }

    pub fn forget(&self, number: u64, lookups: u64) {
        let Some(inode) = self.inodes.forget(number, lookups) else { return };
        match as_directory(&inode).map(|directory| &directory.role) {
            Ok(Role::Table(table))
                if table.file.is_none()
                    && (!self.monitor.is_on() || table.is_out_of_order())
                    && self.is_current(&inode) =>
            {
                self.kept.lock().tables.insert(table.folder.path.clone(), table.clone());
            }
            Ok(Role::Files(folder)) if !self.monitor.is_on() => {
                self.kept.lock().folders.insert(folder.path.clone(), folder.clone());
            }
            _ => {}
        }
    }

    /// The handle lists the names as they are now.
    pub fn open_directory(&self, caller: &Caller, number: u64) -> Result<u64> {
        let inode = self.inode(number)?;
        let directory = as_directory(&inode).map_err(|_| Error::new(Kind::Invalid, "it is not a directory"))?;
        if !self.is_current(&inode) {
            return Err(superseded());
        }
        self.check_directory(caller, directory, true)?;
        self.handles.add(Handle::Directory(Mutex::new((self.entries(caller, directory)?, false))))
    }

    /// Up to `most` names, after the first `offset`.
    pub fn read_directory(
        &self,
        caller: &Caller,
        number: u64,
        handle: u64,
        offset: usize,
        most: usize,
    ) -> Result<Vec<ListedName>> {
        let (inode, handle) = (self.inode(number)?, self.handles.get(handle)?);
        let Handle::Directory(listing) = &*handle else { return Err(superseded()) };
        let entries = {
            let (entries, was_read) = &mut *listing.lock();
            // A program that rewinds wants to see what is new.
            if offset == 0 && std::mem::replace(was_read, true) {
                *entries = self.entries(caller, as_directory(&inode)?)?;
            }
            entries.clone()
        };
        let dots = [(".", number), ("..", inode.parent.as_ref().map_or(number, |parent| parent.number))];
        let listed = |position: usize| match position.checked_sub(dots.len()).map(|position| &entries.listed[position])
        {
            Some((name, child)) => ListedName {
                inode: self.inodes.number_for(number, name, child.identity()),
                kind: kind_of(child),
                name: name.clone(),
            },
            None => ListedName { inode: dots[position].1, kind: FileKind::Directory, name: dots[position].0.into() },
        };
        let known = dots.len() + entries.listed.len();
        let uploads =
            self.uploads().into_iter().filter(|((parent, name), _)| *parent == number && entries.get(name).is_none());
        let uploads = uploads.map(|((_, name), _)| ListedName {
            inode: self.inodes.number_for(number, &name, Fingerprint(0)),
            kind: FileKind::File,
            name,
        });
        Ok((offset..known).map(listed).chain(uploads.skip(offset.saturating_sub(known))).take(most).collect())
    }
}
