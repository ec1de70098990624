//! The inodes that the kernel knows, for as long as it knows them.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::cache::Fingerprint;

pub const ROOT: u64 = 1;

pub struct Inode<T> {
    pub number: u64,
    pub parent: Option<Arc<Self>>,
    pub name: OsString,
    /// Of what the name stood for when this was made.
    pub identity: Fingerprint,
    pub node: T,
}

impl<T> Inode<T> {
    /// From the mount point.
    pub fn path(&self) -> PathBuf {
        self.parent.as_ref().map_or_else(PathBuf::new, |parent| parent.path().join(&self.name))
    }
}

pub struct Inodes<T>(Mutex<Known<T>>);

struct Known<T> {
    /// With how many lookups the kernel has yet to forget.
    by_number: HashMap<u64, (Arc<Inode<T>>, u64)>,
    /// The latest inode of each name.
    by_name: HashMap<(u64, OsString), u64>,
    /// Keeps a number from coming back for other contents.
    replacements: u64,
}

impl<T> Inodes<T> {
    pub fn new(node: T) -> Self {
        let root = Inode { number: ROOT, parent: None, name: OsString::new(), identity: Fingerprint(0), node };
        Self(Mutex::new(Known {
            by_number: HashMap::from([(ROOT, (Arc::new(root), 1))]),
            by_name: HashMap::new(),
            replacements: 0,
        }))
    }

    pub fn get(&self, number: u64) -> Option<Arc<Inode<T>>> {
        self.0.lock().by_number.get(&number).map(|(inode, _)| inode.clone())
    }

    pub fn named(&self, parent: u64, name: &OsStr) -> Option<Arc<Inode<T>>> {
        let known = self.0.lock();
        known.by_name.get(&(parent, name.to_owned())).map(|number| known.by_number[number].0.clone())
    }

    pub fn select(&self, wanted: impl Fn(&T) -> bool) -> Vec<Arc<Inode<T>>> {
        self.0
            .lock()
            .by_number
            .values()
            .filter(|(inode, _)| wanted(&inode.node))
            .map(|(inode, _)| inode.clone())
            .collect()
    }

    pub fn count(&self) -> usize {
        self.0.lock().by_number.len()
    }

    /// The number that a name has, or would get. A listing needs one without making an inode.
    pub fn number_for(&self, parent: u64, name: &OsStr, identity: Fingerprint) -> u64 {
        let latest = self.named(parent, name).filter(|inode| inode.identity == identity);
        latest.map_or_else(|| derive_number(parent, name, identity, 0), |inode| inode.number)
    }

    /// Counts a lookup of the name's inode, making a new one unless the latest has `identity` and is still `usable`.
    /// Both closures run under the table's lock.
    pub fn look_up(
        &self,
        parent: &Arc<Inode<T>>,
        name: &OsStr,
        identity: Fingerprint,
        usable: impl FnOnce(&T) -> bool,
        make: impl FnOnce() -> T,
    ) -> Arc<Inode<T>> {
        let mut guard = self.0.lock();
        let (known, key) = (&mut *guard, (parent.number, name.to_owned()));
        let mut salt = 0;
        if let Some((inode, lookups)) = known.by_name.get(&key).and_then(|number| known.by_number.get_mut(number)) {
            if inode.identity == identity && usable(&inode.node) {
                *lookups += 1;
                return inode.clone();
            }
            known.replacements += u64::from(inode.identity == identity);
            salt = if inode.identity == identity { known.replacements } else { 0 };
        }
        let first_choice = derive_number(parent.number, name, identity, salt);
        let number = (first_choice..).find(|number| !known.by_number.contains_key(number)).unwrap_or(first_choice);
        let inode =
            Arc::new(Inode { number, parent: Some(parent.clone()), name: name.to_owned(), identity, node: make() });
        known.by_name.insert(key, number);
        known.by_number.insert(number, (inode.clone(), 1));
        inode
    }

    /// Gives the inode if that was the last of its lookups.
    pub fn forget(&self, number: u64, count: u64) -> Option<Arc<Inode<T>>> {
        let mut known = self.0.lock();
        let (_, lookups) = known.by_number.get_mut(&number).filter(|_| number != ROOT)?;
        *lookups = lookups.saturating_sub(count);
        if *lookups > 0 {
            return None;
        }
        let (inode, _) = known.by_number.remove(&number)?;
        let key = (inode.parent.as_ref()?.number, inode.name.clone());
        if known.by_name.get(&key) == Some(&number) {
            known.by_name.remove(&key);
        }
        Some(inode)
    }
}

/// Under 2^53, so that programs which hold it in a double can tell files apart.
fn derive_number(parent: u64, name: &OsStr, identity: Fingerprint, salt: u64) -> u64 {
    (Fingerprint::of((parent, name, identity, salt)).0 as u64 >> 12) + ROOT + 1
}
