//! Cells to Arrow arrays of the stored values, a column at a time.

mod batch;
mod nested;
mod numerals;
mod scalar;
mod variant;

use arrow::array::ArrayRef;
pub use batch::{Batch, Keys, Stop, convert};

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

/// An `inferred` type refuses values that a declared one would take, such as `007` for an integer.
fn array(values: &[Value], ty: &Type, inferred: bool) -> Result<ArrayRef, Misfit> {
    match ty {
        Type::List(_) | Type::Map(..) | Type::Struct(_) => nested::array(values, ty, inferred),
        Type::Variant => variant::array(values),
        _ if inferred => scalar::inferred(values, ty),
        _ => scalar::declared(values, ty),
    }
}
