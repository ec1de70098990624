//! A text offset to its segment and pages.
//!
//! The index holds each column's text length in each segment of a file. Any view made of those
//! columns adds them up, so one pass serves a table, its partitions and its columns.

mod geometry;
mod lengths;
mod stored;

pub use geometry::Geometry;
pub use lengths::{Cut, FileLengths, Located, RunLengths};
pub use stored::Index;
