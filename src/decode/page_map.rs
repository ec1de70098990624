//! Where the pages of one column chunk lie. It grows as headers are read, and the index keeps it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageLocation {
    pub offset: u64,
    /// Header included.
    pub len: u64,
    /// Counted from the start of the row group.
    pub first_row: u64,
    /// How many rows start in the page.
    pub rows: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PageMap {
    pub dictionary: Option<PageLocation>,
    pub pages: Vec<PageLocation>,
    /// The header after the last one read.
    pub next_offset: Option<u64>,
    pub levels_seen: u64,
}

impl PageMap {
    pub fn rows_seen(&self) -> u64 {
        self.pages.last().map_or(0, |page| page.first_row + page.rows)
    }

    /// The position of the page in which `row` starts, if that is known yet.
    pub fn find(&self, row: u64) -> Option<usize> {
        Some(self.pages.partition_point(|page| page.first_row + page.rows <= row))
            .filter(|position| *position < self.pages.len())
    }

    pub fn to_words(&self) -> Vec<u64> {
        let dictionary = self.dictionary.map_or([0, 0], |page| [page.offset, page.len]);
        let pages = self.pages.iter().flat_map(|page| [page.offset, page.len, page.rows]);
        [self.next_offset.unwrap_or(0), self.levels_seen].into_iter().chain(dictionary).chain(pages).collect()
    }

    pub fn from_words(words: &[u64]) -> Option<Self> {
        let (&[next_offset, levels_seen, offset, len], pages) = words.split_first_chunk()?;
        let dictionary = (len > 0).then_some(PageLocation { offset, len, first_row: 0, rows: 0 });
        let mut map = Self { dictionary, pages: Vec::new(), next_offset: Some(next_offset), levels_seen };
        for &[offset, len, rows] in pages.as_chunks().0 {
            map.pages.push(PageLocation { offset, len, first_row: map.rows_seen(), rows });
        }
        Some(map)
    }
}
