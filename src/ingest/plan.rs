//! Which columns are written, from which of the input's, and as what.

use std::collections::{HashMap, HashSet};

use super::judge::{Conventions, Evidence, Notation, Survey, Verdict};
use super::read::{DecimalCommas, UNNAMED};
use crate::report::{Error, Result};
use crate::schema::{Field, Origin, Shaping, Type, find_name, no_such_column, widen};

/// What is known about the columns before any text is read.
#[derive(Default)]
pub struct Expectations {
    pub shaping: Shaping,
    pub conventions: Conventions,
    /// The stored columns of the table that the rows join.
    pub table: Option<Vec<Field>>,
    /// The columns of inputs that have types of their own.
    pub typed_inputs: Vec<Field>,
    pub partition_by: Vec<String>,
    /// Directories already spell the keys, so their letter case wins over the input's.
    pub keys_exist: bool,
    /// The partition keys that the destination's path already gives.
    pub fixed_keys: Vec<(String, Option<String>)>,
    pub never_null: HashSet<String>,
    /// With no `table`, the rows join the first of these that has just their columns.
    pub neighbours: Vec<Vec<Field>>,
}

impl Expectations {
    /// The names that an input's columns have by position, if it has no header.
    pub fn known_names(&self) -> Vec<String> {
        if self.shaping.is_declared() {
            return self.shaping.source_names().into_iter().map(str::to_owned).collect();
        }
        let Some(table) = &self.table else { return Vec::new() };
        let stored = table.iter().map(|field| &field.name);
        let keys = self.partition_by.iter().chain(self.fixed_keys.iter().map(|(name, _)| name));
        stored.clone().chain(keys.filter(|key| stored.clone().all(|name| name != *key))).cloned().collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Feed {
    /// The input's column of this name. Null in an input that lacks it.
    Input(String),
    Nulls,
    InputName,
    RowNumber,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Stored,
    /// The partition key at this depth.
    Key(usize),
    /// Must have this value in every row, and is not stored.
    Fixed(Option<String>),
    /// The empty column that a delimiter at the end of each line makes.
    Padding,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Planned {
    pub name: String,
    pub ty: Type,
    /// An inferred type takes only values that lose nothing in it.
    pub inferred: bool,
    pub notation: Notation,
    pub feed: Feed,
    pub role: Role,
}

pub struct Plan {
    pub columns: Vec<Planned>,
    /// Every column that the inputs are known to have.
    pub input_names: HashSet<String>,
    pub never_null: HashSet<String>,
    pub conventions: Conventions,
    /// Whether any further input that fits the plan would have led to the same one.
    pub settled: bool,
    pub notes: Vec<String>,
}

impl Plan {
    pub fn new(survey: &Survey, expected: &Expectations) -> Result<Self> {
        let mut plan = Self {
            columns: Vec::new(),
            input_names: survey.columns.keys().cloned().collect(),
            conventions: expected.conventions.clone(),
            never_null: expected.never_null.clone(),
            settled: true,
            notes: Vec::new(),
        };
        let mut columns = plan.shape(survey, expected)?;
        assign_roles(&mut columns, survey, expected)?;
        let stored = columns.iter().filter(|column| column.role == Role::Stored);
        let names: HashSet<String> = stored.map(|column| column.name.to_lowercase()).collect();
        let is_alike = |fields: &&Vec<Field>| {
            fields.len() == names.len() && fields.iter().all(|field| names.contains(&field.name.to_lowercase()))
        };
        if let Some(table) = expected.table.as_ref().or(expected.neighbours.iter().find(is_alike)) {
            columns = join_table(columns, table, &expected.typed_inputs)?;
        }
        for column in &mut columns {
            plan.judge(column, survey, expected);
        }
        if !columns.iter().any(|column| column.role == Role::Stored) {
            let cause = if columns.iter().all(|column| column.role == Role::Padding) {
                "the input is empty"
            } else {
                "every column is a partition key"
            };
            return Err(Error::invalid(format_args!("{cause}, so there is no column to store")));
        }
        Ok(Self { columns, ..plan })
    }

    pub fn stored(&self) -> Vec<Field> {
        let stored = self.columns.iter().filter(|column| column.role == Role::Stored);
        stored.map(|column| Field { name: column.name.clone(), ty: column.ty.clone() }).collect()
    }

    /// Applies `--schema`, `--columns` and `--rename`.
    fn shape(&mut self, survey: &Survey, expected: &Expectations) -> Result<Vec<Planned>> {
        let shaping = &expected.shaping;
        let names = survey.columns.keys().map(|name| name.trim_start_matches(UNNAMED));
        let positions: HashMap<&str, usize> = names.clone().zip(0..).collect();
        if positions.len() < survey.columns.len() {
            return Err(Error::invalid("a column with no name would get the name of another, such as column1"));
        }
        let find = |name: &str| positions.get(name).map_or_else(|| find_name(names.clone(), name), |at| Ok(Some(*at)));
        let mut unused = vec![true; positions.len()];
        let mut columns = Vec::new();
        for column in shaping.columns(&Vec::from_iter(names.clone().map(|name| (name, 0))))? {
            let (feed, declared) = match &column.origin {
                Origin::SourcePath => (Feed::InputName, Some(Type::TEXT)),
                Origin::RowNumber => (Feed::RowNumber, Some(Type::signed(64))),
                Origin::Exact { name, repeat } | Origin::Typed { name, repeat } => {
                    let position = if *repeat == 0 { find(name)? } else { find(&format!("{name}_{}", repeat + 1))? };
                    let input = position.and_then(|position| survey.columns.get_index(position));
                    if let Some(position) = position {
                        unused[position] = false;
                    }
                    (input.map_or(Feed::Nulls, |(name, _)| Feed::Input(name.clone())), column.declared)
                }
            };
            let (inferred, ty) = (declared.is_none(), declared.unwrap_or(Type::Null));
            columns.push(Planned {
                name: column.name,
                ty,
                inferred,
                notation: Notation::Plain,
                feed,
                role: Role::Stored,
            });
        }
        let unused: Vec<&str> = names.clone().zip(unused).filter(|(_, unused)| *unused).map(|(name, _)| name).collect();
        let missing = shaping.source_names().into_iter().find(|name| matches!(find(name), Ok(None)));
        // A schema's column may be absent. But with another left over, one of the two is misspelled.
        if let Some(missing) = missing.filter(|_| !shaping.is_declared() || !unused.is_empty()) {
            let candidates = if shaping.is_declared() { unused } else { names.collect() };
            return Err(no_such_column(candidates.into_iter(), missing).and("see --rename and --no-header"));
        }
        if let Some(twin) = unused.iter().find(|name| columns.iter().any(|ours| ours.name.eq_ignore_ascii_case(name)))
            && shaping.is_declared()
        {
            return Err(Error::invalid("the inputs spell this name in more than one letter case").in_column(twin));
        }
        if shaping.is_declared() && !unused.is_empty() {
            self.notes.push(format!("left out columns that the schema does not select: {}", unused.join(", ")));
        }
        Ok(columns)
    }

    fn judge(&mut self, column: &mut Planned, survey: &Survey, expected: &Expectations) {
        let Feed::Input(input) = &column.feed else { return };
        let verdict = survey.columns[input].verdict(&self.conventions);
        let own_types = expected.typed_inputs.iter().filter(|field| field.name == *input).map(|field| field.ty.clone());
        if let Some(ty) = own_types.reduce(|a, b| widen(&a, &b)) {
            // A declared type cannot name a reference system.
            let is_same_geometry = matches!((&column.ty, &ty), (Type::Geometry { edges: a, .. }, Type::Geometry { edges: b, .. }) if a.is_some() == b.is_some());
            if std::mem::take(&mut column.inferred) || is_same_geometry {
                column.ty = ty;
            }
            return;
        }
        if !column.inferred {
            column.notation = self.notation_for(&column.ty, &verdict, survey.decimal_commas);
            self.settled &= verdict.settled || column.notation == Notation::Plain;
            return;
        }
        self.settled &= verdict.settled;
        if let Some(reason) = &verdict.why_text {
            self.notes.push(format!("column {:?} stays text: {reason}", column.name));
        }
        column.notation = if verdict.ty == Type::TEXT { Notation::Plain } else { verdict.notation };
        column.ty = verdict.ty;
    }

    /// A declared type says what the values are, yet not how they are written.
    fn notation_for(&self, declared: &Type, verdict: &Verdict, decimal_commas: DecimalCommas) -> Notation {
        use Notation::*;
        match (declared, verdict.notation) {
            (Type::Integer { .. } | Type::Float { .. } | Type::Decimal { .. }, found) => {
                match (self.conventions.decimal_mark, found) {
                    (Some(b','), _) => DecimalComma,
                    (Some(_), _) => DecimalPoint,
                    (None, DecimalPoint | DecimalComma | EitherMark) => found,
                    (None, _)
                        if decimal_commas == DecimalCommas::Likely
                            && !matches!(verdict.ty, Type::Float { .. } | Type::Decimal { .. }) =>
                    {
                        EitherMark
                    }
                    (None, _) => Plain,
                }
            }
            (Type::Date | Type::Timestamp { .. }, _) if !self.conventions.formats.is_empty() => Formats,
            (Type::Date | Type::Timestamp { .. }, found @ (DayFirst | MonthFirst | EitherOrder)) => found,
            (Type::Date | Type::Timestamp { .. }, _) if verdict.ty == Type::TEXT => EitherOrder,
            _ => Plain,
        }
    }
}

fn assign_roles(columns: &mut [Planned], survey: &Survey, expected: &Expectations) -> Result<()> {
    let find = |columns: &[Planned], name: &str| find_name(columns.iter().map(|column| column.name.as_str()), name);
    for (name, value) in &expected.fixed_keys {
        if let Some(position) = find(columns, name)? {
            columns[position].role = Role::Fixed(value.clone());
        }
    }
    for (depth, name) in expected.partition_by.iter().enumerate() {
        let names = columns.iter().map(|column| column.name.as_str());
        let position = find(columns, name)?.ok_or_else(|| no_such_column(names, name).and("it is a partition key"))?;
        let column = &mut columns[position];
        if column.role != Role::Stored || column.feed == Feed::RowNumber {
            return Err(Error::invalid("cannot be a partition key here").in_column(name));
        }
        column.role = Role::Key(depth);
        if expected.keys_exist {
            column.name.clone_from(name);
        }
    }
    for column in columns.iter_mut().rev().filter(|column| column.role == Role::Stored) {
        match &column.feed {
            Feed::Input(name)
                if column.inferred
                    && name.starts_with(UNNAMED)
                    && matches!(survey.columns[name], Evidence::OnlyNulls) =>
            {
                column.role = Role::Padding;
            }
            _ => break,
        }
    }
    Ok(())
}

/// Gives the stored columns the table's names, order and types.
fn join_table(columns: Vec<Planned>, table: &[Field], typed_inputs: &[Field]) -> Result<Vec<Planned>> {
    let absent = |field: &Field| Planned {
        name: field.name.clone(),
        ty: field.ty.clone(),
        inferred: false,
        notation: Notation::Plain,
        feed: Feed::Nulls,
        role: Role::Stored,
    };
    let mut joined: Vec<Planned> = table.iter().map(absent).collect();
    let names = table.iter().map(|field| field.name.as_str());
    for column in columns {
        let position = find_name(names.clone(), &column.name)?;
        match position.map(|position| &mut joined[position]) {
            Some(ours) if ours.feed == Feed::Nulls => {
                let is_source = |field: &&Field| matches!(&column.feed, Feed::Input(input) if *input == field.name);
                if typed_inputs.iter().filter(is_source).any(|field| field.ty.has_another_crs(&ours.ty)) {
                    let cause = "its coordinate reference system is not the table's, and coordinates are not converted";
                    return Err(Error::invalid(cause).in_column(&column.name));
                }
                ours.feed = column.feed.clone();
                // A column that has held only nulls has no type to keep.
                if ours.ty == Type::Null {
                    (ours.ty, ours.inferred) = (column.ty.clone(), column.inferred);
                }
            }
            _ if column.role == Role::Stored => {
                let error = Error::invalid("the table has no such column; see --columns and --rename");
                return Err(error.in_column(&column.name));
            }
            _ => {}
        }
        if column.role != Role::Stored {
            joined.push(column);
        }
    }
    Ok(joined)
}
