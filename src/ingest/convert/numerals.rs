//! Columns of integers and doubles, read 64 at a time from the block's text. Unusual cells take the general way.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{Float64Type, Int64Type};

use super::Reading;
use crate::ingest::read::{Cells, Form};
use crate::schema::Type;
use crate::schema::numeral::{MOST_WORDS, Numeral, Written};
use crate::vectors::vectorized;

const AT_ONCE: usize = u64::BITS as usize;

/// What [`super::array`] gives for a column of `cells`, if its type has this shortcut and all of them fit it.
pub fn array(cells: &Cells, column: usize, ty: &Type, reading: Reading) -> Option<ArrayRef> {
    match ty {
        Type::Integer { bits: 64, signed: true } => read_column::<Int64Type>(cells, column, ty, reading),
        Type::Float { bits: 64 } => read_column::<Float64Type>(cells, column, ty, reading),
        _ => None,
    }
}

trait Number: ArrowPrimitiveType {
    fn read(numeral: Numeral) -> (Self::Native, bool);
}

impl Number for Int64Type {
    #[inline(always)]
    fn read(numeral: Numeral) -> (i64, bool) {
        numeral.integer()
    }
}

impl Number for Float64Type {
    #[inline(always)]
    fn read(numeral: Numeral) -> (f64, bool) {
        numeral.double()
    }
}

fn read_column<T: Number>(cells: &Cells, column: usize, ty: &Type, reading: Reading) -> Option<ArrayRef> {
    let mut numbers = vec![T::Native::default(); cells.rows().next_multiple_of(AT_ONCE)];
    let (mut present, mut unusual, mut is_short) = (Vec::new(), Vec::new(), true);
    for (first, numbers) in (0..).step_by(AT_ONCE).zip(numbers.as_chunks_mut().0) {
        let short = if is_short { vectorized!(|_| read::<T, 1>(cells, column, first, numbers)) } else { None };
        is_short = short.is_some();
        let mut rows = short.or_else(|| vectorized!(|_| read::<T, MOST_WORDS>(cells, column, first, numbers)))?;
        present.push(rows.present);
        while rows.unusual != 0 {
            unusual.push(first + rows.unusual.trailing_zeros() as usize);
            rows.unusual &= rows.unusual - 1;
        }
    }
    numbers.truncate(cells.rows());
    let values = Vec::from_iter(unusual.iter().map(|row| cells.value(*row, column)));
    for (row, number) in unusual.into_iter().zip(super::array(&values, ty, reading).ok()?.as_primitive::<T>()) {
        numbers[row] = number.unwrap_or_default();
        present[row / AT_ONCE] ^= u64::from(number.is_none()) << (row % AT_ONCE);
    }
    let nulls = NullBuffer::new(BooleanBuffer::new(present.into(), 0, numbers.len()));
    Some(Arc::new(PrimitiveArray::<T>::new(numbers.into(), Some(nulls).filter(|nulls| nulls.null_count() > 0))))
}

/// A bit for each row.
struct Rows {
    present: u64,
    unusual: u64,
}

/// Reads the rows from `first` on. `None` if one of them needs more `WORDS`, and there can be more.
#[inline(always)]
fn read<T: Number, const WORDS: usize>(
    cells: &Cells,
    column: usize,
    first: usize,
    numbers: &mut [T::Native; AT_ONCE],
) -> Option<Rows> {
    let (mut words, mut heads, mut forms) = ([[0; AT_ONCE]; WORDS], [0; AT_ONCE], [Form::Null; AT_ONCE]);
    let mut longest = 0;
    for (row, cell) in (0..AT_ONCE).zip(cells.cells_from(first, column)) {
        let written = Written::<WORDS>::at(cells.text(), cell.span());
        (heads[row], forms[row], longest) = (written.head, cell.form, longest.max(cell.span().len()));
        for (words, word) in words.iter_mut().zip(written.words) {
            words[row] = word;
        }
    }
    if WORDS < MOST_WORDS && longest > 8 * WORDS {
        return None;
    }
    let (mut present, mut usual) = (0, 0);
    for row in 0..AT_ONCE {
        let mut written = Written { head: heads[row], ..Written::<WORDS>::NOTHING };
        for (word, words) in written.words.iter_mut().zip(&words) {
            *word = words[row];
        }
        let (number, holds) = T::read(written.numeral());
        numbers[row] = number;
        present |= u64::from(!matches!(forms[row], Form::Null | Form::Blank)) << row;
        usual |= u64::from(holds & (forms[row] != Form::JsonString)) << row;
    }
    Some(Rows { present, unusual: present & !usual })
}
