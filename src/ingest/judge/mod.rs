//! Decides what columns mean. A column gets a type only if every value keeps its meaning in it.

mod evidence;
pub mod lossless;
mod notation;
mod scalars;

pub use evidence::{Evidence, Survey, Verdict};
pub use notation::{Conventions, Notation, Respelled};
