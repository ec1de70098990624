//! Which ranges of one object are at hand or on their way, and which requests would get the rest. No I/O.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tokio::sync::Notify;

use crate::report::Result;

/// A wider gap costs more than the request that it would save.
const WIDEST_JOINED_GAP: u64 = 128 << 10;
/// Joining ranges may add one byte in this many.
const WASTE_RATIO: u64 = 16;

/// One request's bytes.
#[derive(Clone)]
pub struct Extent {
    pub range: Range<u64>,
    pub state: State,
}

#[derive(Clone)]
pub enum State {
    /// Being downloaded, or downloaded and not yet written to disk.
    InFlight(Arc<Flight>),
    /// In the disk cache, and perhaps in memory too.
    OnDisk,
    /// Unless it has been evicted since.
    InMemory,
}

#[derive(Default)]
pub struct Flight {
    pub outcome: OnceLock<Result<Bytes>>,
    /// Signalled once a reader waits, which takes the request out of the queue of prefetches.
    pub awaited: Notify,
}

/// Extents by their start. No two overlap.
#[derive(Default)]
pub struct Extents(BTreeMap<u64, Extent>);

impl Extents {
    /// The extents that hold some of `range`, in order.
    pub fn touching(&self, range: &Range<u64>) -> impl Iterator<Item = &Extent> {
        let first = self.0.range(..=range.start).next_back().filter(|(_, extent)| extent.range.end > range.start);
        let start = first.map_or(range.start, |(start, _)| *start);
        let end = if range.is_empty() { start } else { range.end };
        self.0.range(start..end).map(|(_, extent)| extent)
    }

    /// The parts of `range` that no extent holds, in order.
    pub fn gaps(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        let mut gaps = Vec::new();
        let mut covered_until = range.start;
        for extent in self.touching(range) {
            gaps.push(covered_until..extent.range.start);
            covered_until = extent.range.end;
        }
        gaps.push(covered_until..range.end);
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }

    pub fn is_vacant(&self, range: &Range<u64>) -> bool {
        self.touching(range).next().is_none()
    }

    /// `range` must be vacant, or be that of an extent.
    pub fn set(&mut self, range: Range<u64>, state: State) {
        self.0.insert(range.start, Extent { range, state });
    }

    pub fn remove(&mut self, range: &Range<u64>) {
        self.0.remove(&range.start);
    }

    /// Joins those of the ordered `gaps` that lie close together with nothing at hand between them.
    pub fn join_nearby(&self, gaps: Vec<Range<u64>>) -> Vec<Range<u64>> {
        let mut spare = total_len(&gaps) / WASTE_RATIO;
        let mut joined: Vec<Range<u64>> = Vec::new();
        for gap in gaps {
            match joined.last_mut() {
                Some(last)
                    if gap.start - last.end <= spare.min(WIDEST_JOINED_GAP)
                        && self.is_vacant(&(last.end..gap.start)) =>
                {
                    spare -= gap.start - last.end;
                    last.end = gap.end;
                }
                _ => joined.push(gap),
            }
        }
        joined
    }
}

/// The same bytes, up to `size`, as ordered ranges that neither overlap nor touch.
pub fn normalize(ranges: &[Range<u64>], size: u64) -> Vec<Range<u64>> {
    let mut ranges: Vec<_> = ranges.iter().map(|range| range.start..range.end.min(size)).collect();
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let merges = next.start <= kept.end;
        if merges {
            kept.end = kept.end.max(next.end);
        }
        merges
    });
    ranges
}

/// Cuts a range that is not empty into the fewest equal pieces of at most `longest` bytes.
pub fn split(range: Range<u64>, longest: u64) -> impl Iterator<Item = Range<u64>> {
    let len = range.end - range.start;
    let step = len.div_ceil(len.div_ceil(longest));
    range.clone().step_by(step as usize).map(move |start| start..range.end.min(start + step))
}

pub fn total_len(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding(ranges: &[Range<u64>]) -> Extents {
        let mut extents = Extents::default();
        ranges.iter().for_each(|range| extents.set(range.clone(), State::OnDisk));
        extents
    }

    #[test]
    fn gaps_are_exactly_the_bytes_that_no_extent_holds() {
        let held = [2..4, 4..5, 8..11];
        for (start, end) in (0..13).flat_map(|start| (start..13).map(move |end| (start, end))) {
            let missing: Vec<u64> = (start..end).filter(|byte| !held.iter().any(|held| held.contains(byte))).collect();
            assert_eq!(holding(&held).gaps(&(start..end)).into_iter().flatten().collect::<Vec<_>>(), missing);
        }
    }

    #[test]
    fn only_small_vacant_gaps_are_joined() {
        let gaps = vec![0..1000, 1010..2000, 2010..3000, 4000..5000];
        assert_eq!(holding(&[2004..2006, 9000..9001]).join_nearby(gaps), [0..2000, 2010..3000, 4000..5000]);
    }

    #[test]
    fn ranges_are_merged_clipped_and_split_evenly() {
        assert_eq!(normalize(&[8..30, 0..3, 1..2, 3..5, 6..6, 40..50], 20), [0..5, 8..20]);
        assert_eq!(split(10..21, 5).collect::<Vec<_>>(), [10..14, 14..18, 18..21]);
    }
}
