//! Cells to Arrow arrays of the stored values, a column at a time.

mod batch;
mod nested;
mod numerals;
mod scalar;
mod variant;

use arrow::array::ArrayRef;
pub use batch::{Batch, Keys, Stop, convert};

use super::plan::Planned;
use super::read::Value;
use crate::schema::Type;
use crate::schema::parse;

/// A value that is not of its column's type.
#[derive(Debug)]
pub struct Misfit {
    pub row: usize,
    pub cause: String,
}

impl Misfit {
    #[cold]
    fn new(row: usize, value: Value, ty: &Type) -> Self {
        Self { row, cause: parse::misfit(value.text, ty) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reading {
    Declared,
    /// Refuses values that a declared type would take, such as `007` for an integer.
    Inferred,
    /// As declared, where the scalars of variants have [`crate::text::tags`].
    Tagged,
}

impl Reading {
    fn of(column: &Planned) -> Self {
        if column.inferred { Self::Inferred } else { Self::Declared }
    }
}

fn array(values: &[Value], ty: &Type, reading: Reading) -> Result<ArrayRef, Misfit> {
    match ty {
        Type::List(_) | Type::Map(..) | Type::Struct(_) => nested::array(values, ty, reading),
        Type::Variant => variant::array(values, reading == Reading::Tagged),
        _ if reading == Reading::Inferred => scalar::inferred(values, ty),
        _ => scalar::declared(values, ty),
    }
}
