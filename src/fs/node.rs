//! What an inode stands for, and its attributes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use super::directories::DirectoryNode;
use super::live::LiveFile;
use super::text_file::TextFile;
use super::uploads::Upload;
use super::{Caller, Fs, superseded};
use crate::report::{Error, Result};
use crate::store::Object;

pub(super) type Inode = crate::tree::Inode<Node>;

pub(super) enum Node {
    Directory(DirectoryNode),
    Link(PathBuf),
    Text(TextFile),
    Passthrough(Arc<Object>),
    Live(LiveFile),
    Upload(Arc<Upload>),
    /// A name that is gone, shown only to the process that replays its removal.
    Ghost(FileKind),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Directory,
    File,
    Link,
}

#[derive(Clone, Debug)]
pub struct Attributes {
    pub inode: u64,
    pub kind: FileKind,
    pub size: u64,
    pub mode: u16,
    pub modified: SystemTime,
    pub uid: u32,
    pub gid: u32,
    /// False once the name stands for something else.
    pub linked: bool,
    /// Whether the kernel may keep the name for a while without asking again.
    pub name_is_cacheable: bool,
}

impl Node {
    pub fn kind(&self) -> FileKind {
        match self {
            Self::Directory(_) => FileKind::Directory,
            Self::Link(_) => FileKind::Link,
            Self::Ghost(kind) => *kind,
            Self::Text(_) | Self::Passthrough(_) | Self::Live(_) | Self::Upload(_) => FileKind::File,
        }
    }
}

impl Fs {
    /// As far as they are known with no waiting. A text file's size is fit only for a lookup's reply.
    pub(super) fn attributes(&self, inode: &Inode) -> Attributes {
        let (size, modified) = match &inode.node {
            Node::Directory(directory) => (4096, directory.modified()),
            Node::Link(target) => (target.as_os_str().len() as u64, None),
            Node::Text(text) => (text.size_for_lookup(), text.modified()),
            Node::Passthrough(object) => (object.size, Some(object.modified)),
            Node::Live(live) => live.size_and_time(),
            Node::Upload(upload) => (upload.size(), Some(SystemTime::now())),
            Node::Ghost(_) => (0, None),
        };
        let (kind, (uid, gid)) = (inode.node.kind(), self.options.access.owner());
        Attributes {
            inode: inode.number,
            mode: self.options.access.mode(kind),
            modified: modified.unwrap_or(self.mounted_at),
            linked: true,
            // On a shared mount, each user's right to a name is checked at each use.
            name_is_cacheable: !self.is_shared()
                && !matches!(inode.node, Node::Live(_) | Node::Upload(_) | Node::Ghost(_)),
            kind,
            size,
            uid,
            gid,
        }
    }

    /// `handle` comes with a seek to the end, or with a cached read that reaches it.
    pub fn getattr(self: &Arc<Self>, caller: &Caller, number: u64, handle: Option<u64>) -> Result<Attributes> {
        let inode = self.inode(number)?;
        match &inode.node {
            Node::Text(text) => {
                return self.text_attributes(caller, &inode, text, handle.and_then(|handle| self.handles.text(handle)));
            }
            Node::Live(live) => self.update_live(caller, live)?,
            Node::Directory(_) if !self.is_current(&inode) && !self.replay.is_replayer(caller) => {
                return Err(superseded());
            }
            Node::Directory(directory) => self.notice_directory(caller, directory),
            _ => {}
        }
        Ok(self.attributes(&inode))
    }

    pub fn read_link(&self, number: u64) -> Result<PathBuf> {
        match &self.inode(number)?.node {
            Node::Link(target) => Ok(target.clone()),
            _ => Err(Error::invalid("it is not a link")),
        }
    }

    /// The text in the views whose size is known, for `df`. The same rows in several views count once.
    pub fn bytes_in_use(&self) -> u64 {
        let texts = self.inodes.select(|node| matches!(node, Node::Text(_)));
        let sizes = texts.iter().filter_map(|inode| {
            if let Node::Text(text) = &inode.node { Some((text.table.file.is_some(), text.size()?)) } else { None }
        });
        let (of_files, of_tables): (Vec<_>, Vec<_>) = sizes.partition(|(is_of_file, _)| *is_of_file);
        of_tables.into_iter().map(|(_, size)| size).fold(of_files.into_iter().map(|(_, size)| size).sum(), u64::max)
    }
}
