//! One snapshot as one file: measure, read at an offset, read ahead.
//!
//! A read gives the right bytes or an error. It is short only at the end of the view.

mod agenda;
mod engine;
mod job;
mod layout;
mod measure;
mod plan;
mod prefetch;
mod reader;
mod sweep;

pub use engine::Engine;
pub use layout::View;
pub use measure::{Progress, Purpose};
pub use reader::{Reader, Scan};

/// A run of one of a view's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct RunId {
    file: usize,
    run: usize,
}
