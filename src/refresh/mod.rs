//! Noticing change; the difference between two snapshots.

mod monitor;
mod table;
mod watcher;

pub use monitor::{Interest, Monitor, RefreshOptions};
pub use table::Table;
