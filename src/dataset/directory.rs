//! What one source directory holds at one moment.

use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use super::managed::Managed;
use super::{DataFile, natural_order};
use crate::cache::Fingerprint;
use crate::store::Object;

#[derive(Clone)]
pub enum Member {
    Data(Arc<DataFile>),
    /// Passed through unchanged.
    Other(Arc<Object>),
}

impl Member {
    pub fn object(&self) -> &Object {
        match self {
            Self::Data(file) => &file.object,
            Self::Other(object) => object,
        }
    }

    pub fn name(&self) -> &OsStr {
        self.object().path.file_name().unwrap_or_default()
    }

    pub fn identity(&self) -> Fingerprint {
        match self {
            Self::Data(file) => file.identity,
            Self::Other(object) => object.version,
        }
    }
}

#[derive(Clone, Default)]
pub struct Directory {
    /// In natural order, as `members` are.
    pub directories: Vec<OsString>,
    pub members: Vec<Member>,
    /// New files that are still being written.
    pub awaited: Vec<Object>,
    /// Writers' markers and summaries, such as `_SUCCESS` and `_metadata`.
    pub hidden: Vec<Object>,
    /// Set where a log or a summary file, and not the listing, decides what is here and below.
    pub(super) managed: Option<Arc<Managed>>,
}

impl Directory {
    pub(super) fn sort(&mut self) {
        self.directories.sort_unstable_by(|a, b| natural_order(a, b));
        self.directories.dedup();
        let mut named: Vec<_> = self.members.iter().map(|member| (member.name(), member)).collect();
        named.sort_unstable_by(|(a, _), (b, _)| natural_order(a, b));
        self.members = named.into_iter().map(|(_, member)| member.clone()).collect();
    }

    pub fn is_managed(&self) -> bool {
        self.managed.is_some()
    }

    pub fn hidden_file(&self, name: &str) -> Option<&Object> {
        self.hidden.iter().find(|object| object.path.ends_with(name))
    }

    pub fn data_files(&self) -> impl Iterator<Item = &Arc<DataFile>> {
        self.members.iter().filter_map(|member| if let Member::Data(file) = member { Some(file) } else { None })
    }

    /// Whether a reader would see no difference.
    pub fn shows_the_same_as(&self, other: &Self) -> bool {
        self.directories == other.directories
            && self.members.iter().map(Member::identity).eq(other.members.iter().map(Member::identity))
            && self.managed.as_ref().map(|managed| managed.identity)
                == other.managed.as_ref().map(|managed| managed.identity)
    }
}
