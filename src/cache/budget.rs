//! How `--memory` is shared out.

/// The shares add up to 80%. The rest is for listings, inodes and the allocator's slack.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub total: usize,
}

impl Budget {
    pub const SMALLEST: usize = 32 << 20;

    fn percent(self, percent: usize) -> usize {
        self.total / 100 * percent
    }

    pub fn footers(self) -> usize {
        self.percent(10)
    }

    pub fn indexes(self) -> usize {
        self.percent(3)
    }

    /// Decompressed pages that a later segment needs too. A local source has the share for fetching to spare.
    pub fn pages(self, is_local: bool) -> usize {
        self.percent(20) + if is_local { self.fetched() / 2 } else { 0 }
    }

    /// Rendered text, read-ahead included.
    pub fn text(self) -> usize {
        self.percent(15)
    }

    /// Bytes from a remote store.
    pub fn fetched(self) -> usize {
        self.percent(17)
    }

    /// The most that one read may ask for. Each reader that waits holds up to this much.
    pub fn request(self) -> usize {
        1 << (self.total / 256).clamp(128 << 10, 1 << 20).ilog2()
    }

    /// What running jobs hold.
    pub fn jobs(self) -> usize {
        self.percent(15)
    }
}
