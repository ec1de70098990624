//! The size that the kernel holds for a text file.
//!
//! The kernel keeps one size for all readers of an inode, and ends `sendfile`, `mmap` and cached reads
//! there. So while a handle is open, that size is either exact, or a floor that is known to lie within
//! the text and past every page served so far. Raising it also voids any smaller size still on its way.
//!
//! A raise waits for the lock of the page that it ends in, which a read holds until we answer. So no
//! raise runs on the session thread or under a lock of ours, and a read raises only past its own pages.

use std::sync::Arc;

use super::Fs;
use super::node::Inode;
use super::text_file::TextFile;
use crate::report::Result;
use crate::view::{Reader, View};
use crate::work::Cancel;

/// A floor is a whole number of pages, since the kernel fills a page that the size cuts through with zeros.
fn page_size() -> u64 {
    // SAFETY: the call takes only an integer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

#[derive(Default)]
pub(super) struct KernelSize {
    /// No reply gives less. It is set before a raise, so that no reply can undo one.
    pub floor: u64,
    /// What the kernel is known to hold at least.
    landed: u64,
    /// How far pages have been served. They stay cached from one open to the next, and are read with no request.
    pub served: u64,
    /// Whether the kernel holds the exact size, and no reply under way can change that.
    pub settled: bool,
}

impl KernelSize {
    /// With no handle open, a placeholder may take the floor's place.
    pub fn release(&mut self) {
        (self.floor, self.landed) = (0, 0);
    }
}

/// How far the text must be known before the page cache may have it up to `end`.
pub(super) fn look_ahead_for(end: u64) -> u64 {
    (end + 1).next_multiple_of(page_size())
}

impl TextFile {
    /// No program sees this, since `getattr` follows every lookup. It only must not mislead the kernel.
    pub fn size_for_lookup(&self) -> u64 {
        self.size().unwrap_or_else(|| self.state.lock().kernel.floor)
    }

    /// Whether a reader that has been served up to `end` will ask for the rest, or there is none.
    pub fn kernel_reads_past(&self, end: u64, view: &View) -> bool {
        let state = self.state.lock();
        state.kernel.settled || state.kernel.landed > end || view.size().is_some_and(|size| end >= size)
    }
}

impl Fs {
    /// Readies the kernel for a new handle. Looking past the first page also shows that the text is longer than
    /// any placeholder, or else measures it. A `direct` handle may never use the page cache, so it gets the least.
    pub(super) fn raise_kernel_size_at_open(
        &self,
        inode: &Inode,
        text: &TextFile,
        reader: &Reader,
        direct: bool,
        cancel: &Cancel,
    ) -> Result<()> {
        let (view, least) = (reader.view(), look_ahead_for(text.state.lock().kernel.served));
        reader.look_past(least, cancel)?;
        if direct && view.known_len() > least {
            return self.raise_kernel_size_to(least, inode, text, view, cancel);
        }
        self.raise_kernel_size(inode, text, view, cancel)
    }

    /// Gives the kernel the exact size if that is known, and else as much as is known to lie within the text.
    pub(super) fn raise_kernel_size(
        &self,
        inode: &Inode,
        text: &TextFile,
        view: &Arc<View>,
        cancel: &Cancel,
    ) -> Result<()> {
        let known = view.known_len() / page_size() * page_size();
        self.raise_kernel_size_to(view.size().unwrap_or(known), inode, text, view, cancel)
    }

    fn raise_kernel_size_to(
        &self,
        size: u64,
        inode: &Inode,
        text: &TextFile,
        view: &Arc<View>,
        cancel: &Cancel,
    ) -> Result<()> {
        let is_exact = view.size() == Some(size);
        let mut state = text.state.lock();
        if state.kernel.settled || state.handles.is_empty() || !is_exact && state.kernel.landed >= size {
            return Ok(());
        }
        state.kernel.floor = state.kernel.floor.max(size);
        drop(state);
        if let Some(kernel) = self.kernel.get() {
            let last_byte =
                size.checked_sub(1).map(|last| Reader::new(view.clone()).read(last, 1, cancel)).transpose()?;
            kernel.raise_size(inode.number, size, &last_byte.unwrap_or_default().concat())?;
        }
        let mut state = text.state.lock();
        state.kernel.landed = state.kernel.landed.max(size).min(state.kernel.floor);
        state.kernel.settled |= is_exact && state.bound.as_ref().is_some_and(|(_, current)| Arc::ptr_eq(current, view));
        Ok(())
    }
}
