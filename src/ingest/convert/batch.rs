//! One block of cells to one batch of stored columns, with each row's partition.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::ArrayRef;

use super::variant::{holds_variant, keeps_variants};
use super::{Misfit, Reading};
use crate::ingest::commit::push_partition;
use crate::ingest::judge::{Notation, Respelled};
use crate::ingest::plan::{Feed, Plan, Planned, Role};
use crate::ingest::read::json::{self, Item};
use crate::ingest::read::{Cells, Form, Source, Value};
use crate::report::{Error, Result};
use crate::schema::Type;
use crate::schema::parse::excerpt;
use crate::text::tags;

pub struct Batch {
    pub source: Arc<Source>,
    /// A column of row numbers is still null.
    pub columns: Vec<ArrayRef>,
    pub keys: Keys,
    pub empty_rows: usize,
}

/// Each row's directory below the destination. Empty where there are no partition keys.
#[derive(Default)]
pub struct Keys {
    pub directories: Vec<String>,
    pub of_row: Vec<u32>,
}

#[derive(Debug)]
pub enum Stop {
    Failed(Error),
    /// The plan does not hold for this block, but one made from all of the input may.
    Misjudged(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        let (Stop::Failed(error) | Stop::Misjudged(error)) = stop;
        error
    }
}

pub fn convert(cells: &Cells, plan: &Plan) -> Result<Batch, Stop> {
    if let Some(new) = cells.names.iter().find(|name| !plan.input_names.contains(*name)) {
        let error = Error::invalid("the input changed while it was read").in_file(&cells.source.name);
        return Err(Stop::Misjudged(error.in_column(new)));
    }
    let positions: HashMap<&str, usize> = cells.names.iter().map(String::as_str).zip(0..).collect();
    let (mut columns, mut keys, mut values) = (Vec::new(), Vec::new(), Vec::new());
    let mut earliest: Option<(usize, Stop)> = None;
    for column in &plan.columns {
        if let Some(array) = plain_numbers(cells, &positions, column, plan) {
            columns.push(array);
            continue;
        }
        let mut tagged = None;
        match &column.feed {
            Feed::Input(name) if let Some(&position) = positions.get(name.as_str()) => {
                cells.column(position, &mut values);
                tagged = cells.source.fields.get(position).map(|field| &field.ty).filter(|ty| holds_variant(ty));
            }
            _ if matches!(column.role, Role::Fixed(_)) => continue,
            Feed::InputName => {
                values = vec![Value { text: cells.source.name.as_bytes(), form: Form::Quoted }; cells.rows()]
            }
            _ => values = vec![Value::default(); cells.rows()],
        }
        let mut outcome = || {
            let (respelled, reading) = match tagged {
                Some(ty) if column.role == Role::Stored && keeps_variants(ty, &column.ty) => (None, Reading::Tagged),
                Some(_) => (Some(without_tags(&values)), Reading::Declared),
                None => (respell(&values, column, plan)?, Reading::of(column)),
            };
            let respelled_values = respelled.as_deref().map(json::values);
            let read = respelled_values.as_deref().unwrap_or(&values);
            let array = super::array(read, &column.ty, reading).map_err(|misfit| match respelled {
                Some(_) if tagged.is_none() => Misfit::new(misfit.row, values[misfit.row], &column.ty),
                _ => misfit,
            })?;
            match &column.role {
                Role::Stored
                    if array.null_count() > 0
                        && column.feed != Feed::RowNumber
                        && plan.never_null.contains(&column.name) =>
                {
                    let row = (0..array.len()).take_while(|row| array.is_valid(*row)).count();
                    return Err(Misfit { row, cause: "the table allows no null here".to_owned() });
                }
                Role::Stored => columns.push(array),
                Role::Key(depth) => keys.push((*depth, column, respelled.unwrap_or_else(|| borrowed(&values)))),
                Role::Fixed(value) => check_fixed(read, &column.ty, value.as_deref())?,
                Role::Padding => {}
            }
            Ok(())
        };
        if let Err(Misfit { row, cause }) = outcome()
            && earliest.as_ref().is_none_or(|(first, _)| row < *first)
        {
            let error = cells.locate(Error::invalid(cause).in_column(&column.name), row);
            let in_doubt = column.inferred || has_other_notation(values[row], plan);
            earliest = Some((row, if in_doubt { Stop::Misjudged(error) } else { Stop::Failed(error) }));
        }
    }
    if let Some((_, stop)) = earliest {
        return Err(stop);
    }
    keys.sort_by_key(|(depth, ..)| *depth);
    let keys = if keys.is_empty() { Keys::default() } else { partition(cells, &keys)? };
    Ok(Batch { source: cells.source.clone(), columns, keys, empty_rows: cells.empty_rows })
}

/// `None` for any other column, and for one with a fault, which the general way then explains.
fn plain_numbers(cells: &Cells, positions: &HashMap<&str, usize>, column: &Planned, plan: &Plan) -> Option<ArrayRef> {
    let (Feed::Input(name), Role::Stored, Notation::Plain) = (&column.feed, &column.role, column.notation) else {
        return None;
    };
    super::numerals::array(cells, *positions.get(name.as_str())?, &column.ty, Reading::of(column))
        .filter(|array| array.null_count() == 0 || !plan.never_null.contains(&column.name))
}

fn borrowed<'a>(values: &[Value<'a>]) -> Vec<Item<'a>> {
    values.iter().map(|value| Item { text: Cow::Borrowed(value.text), form: value.form }).collect()
}

fn without_tags(values: &[Value]) -> Vec<Item<'static>> {
    values.iter().map(|value| Item { text: Cow::Owned(tags::remove(value.text)), form: value.form }).collect()
}

/// `None` where the column is written as we would write it.
fn respell<'a>(values: &[Value<'a>], column: &Planned, plan: &Plan) -> Result<Option<Vec<Item<'a>>>, Misfit> {
    if column.notation == Notation::Plain {
        return Ok(None);
    }
    let (mut items, mut spelled) = (borrowed(values), Vec::new());
    for (row, (item, value)) in items.iter_mut().zip(values).enumerate() {
        let Some(value) = value.typed() else { continue };
        match column.notation.respell(value, &plan.conventions, &mut spelled) {
            Respelled::Unchanged => {}
            Respelled::Changed => item.text = Cow::Owned(spelled.clone()),
            Respelled::Refused => {
                let doubt = column.notation.doubt().map(|doubt| format!("{} {doubt}", excerpt(value.text)));
                return Err(doubt.map_or_else(|| Misfit::new(row, value, &column.ty), |cause| Misfit { row, cause }));
            }
        }
    }
    Ok(Some(items))
}

fn has_other_notation(value: Value, plan: &Plan) -> bool {
    let changes =
        |notation: Notation| notation.respell(value, &plan.conventions, &mut Vec::new()) == Respelled::Changed;
    [Notation::DecimalPoint, Notation::DecimalComma, Notation::DayFirst, Notation::MonthFirst].into_iter().any(changes)
}

/// A key's value is its text, so that `007` stays `007`.
fn key_text<'a>(value: Value<'a>, ty: &Type) -> Option<&'a [u8]> {
    match ty {
        Type::Text { .. } => (value.form != Form::Null).then_some(value.text),
        _ => value.typed().map(|value| value.text).filter(|text| !text.is_empty()),
    }
}

fn check_fixed(values: &[Value], ty: &Type, fixed: Option<&str>) -> Result<(), Misfit> {
    let fixed = fixed.map(str::as_bytes);
    let Some(row) = values.iter().position(|value| key_text(*value, ty) != fixed) else { return Ok(()) };
    let show = |text: Option<&[u8]>| text.map_or("null".to_owned(), excerpt);
    let cause = format!("{} does not belong in the directory for {}", show(key_text(values[row], ty)), show(fixed));
    Err(Misfit { row, cause })
}

fn partition(cells: &Cells, keys: &[(usize, &Planned, Vec<Item>)]) -> Result<Keys> {
    let mut found = Keys { directories: Vec::new(), of_row: Vec::with_capacity(cells.rows()) };
    let mut numbers: HashMap<Vec<Option<&[u8]>>, u32> = HashMap::new();
    let mut texts = Vec::new();
    for row in 0..cells.rows() {
        texts.clear();
        texts.extend(keys.iter().map(|(_, column, items)| key_text(items[row].value(), &column.ty)));
        let number = numbers.get(&texts).copied().unwrap_or(found.directories.len() as u32);
        if number as usize == found.directories.len() {
            let mut directory = String::new();
            for ((_, column, _), text) in keys.iter().zip(&texts) {
                push_partition(&mut directory, &column.name, *text)
                    .map_err(|error| cells.locate(error.in_column(&column.name), row))?;
            }
            found.directories.push(directory);
            numbers.insert(texts.clone(), number);
        }
        found.of_row.push(number);
    }
    Ok(found)
}
