//! Batches of values to text and to text lengths, by one set of spelling rules.
//!
//! Rows are made a block at a time and a column at a time, so a type is dispatched on once for
//! hundreds of cells. Measuring runs the same code with a sink that only counts.

mod column;
mod compact;
mod decimals;
mod dialect;
mod digits;
mod elaborate;
mod escape;
mod floats;
mod frame;
mod leaf;
mod nested;
mod rows;
mod sink;
pub mod tags;
mod temporal;
mod variant;

pub use dialect::{Dialect, Format, Spelling, TextOptions, parse_delimiter, parse_strftime};
pub use elaborate::plain_text;
pub use rows::{FieldSource, Renderer, RowPlan};

use crate::report::{Error, Result};

/// Told of each value that has no text. If it returns `Ok`, the value becomes null.
pub type OnFault<'a> = &'a dyn Fn(Error) -> Result<()>;
