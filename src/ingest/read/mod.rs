//! Inputs to cells: decoding, cutting into blocks of whole rows, and finding fields on all cores.

mod blocks;
mod cells;
mod delimited;
mod dialect;
mod input;
pub mod json;
mod pipeline;
mod quotes;
mod sample;
mod stored;

pub use cells::{Cells, DecimalCommas, Form, Source, Value};
pub use dialect::UNNAMED;
pub use input::{Input, Origin, format_of_name};
pub use pipeline::Reader;

use crate::text::Format;
