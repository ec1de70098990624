//! Errors, counters and the log of recent failures.

mod counters;
mod error;
mod failures;

pub use counters::{Counter, Counters};
pub use error::{Context, Error, Kind, Place, Result, catch_panic, is_catching_panics};
pub use failures::{Failure, Failures};

/// What one mount or command tells about itself.
#[derive(Default)]
pub struct Report {
    pub counters: Counters,
    pub failures: Failures,
}
