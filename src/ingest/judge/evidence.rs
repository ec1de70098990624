//! What has been seen of each column. Evidence from blocks merges, so blocks are judged in parallel.

use indexmap::IndexMap;

use super::scalars::Scalars;
use super::{Conventions, Notation};
use crate::ingest::limits::{MAX_COLUMNS, MAX_NESTING, too_many_columns};
use crate::ingest::read::{Cells, DecimalCommas, Form, Value, json};
use crate::report::Result;
use crate::schema::{Field, Type};

/// Objects with more keys than this are a lookup table, not a record.
const MAX_STRUCT_FIELDS: usize = 500;

#[derive(Clone, Debug, Default)]
pub enum Evidence {
    #[default]
    OnlyNulls,
    /// Text, unless other values give the column a type in which these are null.
    OnlyBlanks,
    Scalars(Box<Scalars>),
    Lists(Box<Evidence>),
    Objects(IndexMap<String, Evidence>),
    /// Arrays and objects that no one nested type holds.
    Json,
    /// Nested values among plain ones.
    Mixed,
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub ty: Type,
    pub notation: Notation,
    /// False where further values could change the verdict although they fit its type.
    pub settled: bool,
    /// For a column that an option could give a type.
    pub why_text: Option<String>,
}

impl Verdict {
    pub fn of(ty: Type) -> Self {
        Self { ty, notation: Notation::Plain, settled: true, why_text: None }
    }
}

struct Observer<'a> {
    conventions: &'a Conventions,
    decimal_commas: DecimalCommas,
    spelled: Vec<u8>,
}

impl Observer<'_> {
    fn observe(&mut self, evidence: &mut Evidence, value: Value, depth: usize) {
        let Some(value) = value.typed() else {
            if value.form != Form::Null {
                evidence.merge(Evidence::OnlyBlanks);
            }
            return;
        };
        let opener = value.text.first().filter(|_| value.form == Form::JsonNested);
        if let Evidence::OnlyNulls | Evidence::OnlyBlanks = evidence {
            *evidence = match opener {
                None => Evidence::Scalars(Scalars::new(self.conventions, self.decimal_commas).into()),
                Some(_) if depth >= MAX_NESTING => Evidence::Json,
                Some(b'[') => Evidence::Lists(Box::default()),
                Some(_) => Evidence::Objects(IndexMap::new()),
            };
        }
        let fits = match (&mut *evidence, opener) {
            (Evidence::Scalars(scalars), None) => return scalars.observe(value, self.conventions, &mut self.spelled),
            (Evidence::Lists(element), Some(b'[')) => json::elements(value.text)
                .map(|items| items.iter().for_each(|item| self.observe(element, item.value(), depth + 1)))
                .is_ok(),
            (Evidence::Objects(fields), Some(b'{')) => self.observe_object(fields, value, depth),
            (Evidence::Mixed | Evidence::Scalars(_), _) | (_, None) => return *evidence = Evidence::Mixed,
            _ => false,
        };
        if !fits {
            *evidence = Evidence::Json;
        }
    }

    fn observe_object(&mut self, fields: &mut IndexMap<String, Evidence>, object: Value, depth: usize) -> bool {
        let Ok(members) = json::members(object.text) else { return false };
        let mut positions = Vec::with_capacity(members.len());
        for (key, item) in &members {
            let position = fields.get_index_of(&**key);
            let position = position.unwrap_or_else(|| fields.insert_full(key.to_string(), Evidence::OnlyNulls).0);
            self.observe(&mut fields[position], item.value(), depth + 1);
            positions.push(position);
        }
        positions.sort_unstable();
        fields.len() <= MAX_STRUCT_FIELDS && positions.windows(2).all(|pair| pair[0] != pair[1])
    }
}

impl Evidence {
    fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::OnlyNulls) => {}
            (Self::OnlyNulls | Self::OnlyBlanks, other) => *self = other,
            (_, Self::OnlyBlanks) => {}
            (Self::Scalars(ours), Self::Scalars(theirs)) => ours.merge(*theirs),
            (Self::Lists(ours), Self::Lists(theirs)) => ours.merge(*theirs),
            (Self::Objects(ours), Self::Objects(theirs)) => {
                merge_by_name(ours, theirs);
                if ours.len() > MAX_STRUCT_FIELDS {
                    *self = Self::Json;
                }
            }
            (Self::Mixed | Self::Scalars(_), _) | (_, Self::Mixed | Self::Scalars(_)) => *self = Self::Mixed,
            _ => *self = Self::Json,
        }
    }

    pub fn verdict(&self, conventions: &Conventions) -> Verdict {
        // Only whole columns are respelled.
        let inner = |evidence: &Self| match evidence.verdict(conventions) {
            verdict @ Verdict { notation: Notation::Plain, .. } => verdict,
            Verdict { settled, .. } => Verdict { settled, ..Verdict::of(Type::TEXT) },
        };
        match self {
            Self::OnlyNulls => Verdict::of(Type::Null),
            Self::OnlyBlanks => Verdict { settled: false, ..Verdict::of(Type::TEXT) },
            Self::Scalars(scalars) => scalars.verdict(conventions),
            Self::Lists(element) => {
                let element = inner(element);
                Verdict { ty: Type::List(element.ty.into()), ..element }
            }
            Self::Objects(fields) if fields.is_empty() => Verdict { settled: false, ..Verdict::of(Type::Json) },
            Self::Objects(fields) => {
                let verdicts: Vec<_> = fields.values().map(inner).collect();
                let settled = verdicts.iter().all(|verdict| verdict.settled);
                let field = |(name, verdict): (&String, Verdict)| Field { name: name.clone(), ty: verdict.ty };
                Verdict { settled, ..Verdict::of(Type::Struct(fields.keys().zip(verdicts).map(field).collect())) }
            }
            Self::Json => Verdict::of(Type::Json),
            Self::Mixed => Verdict::of(Type::TEXT),
        }
    }
}

fn merge_by_name(ours: &mut IndexMap<String, Evidence>, theirs: IndexMap<String, Evidence>) {
    theirs.into_iter().for_each(|(name, evidence)| ours.entry(name).or_default().merge(evidence));
}

/// The evidence for every column of the inputs, in order of first appearance.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub columns: IndexMap<String, Evidence>,
    pub decimal_commas: DecimalCommas,
}

impl Survey {
    pub fn of(cells: &Cells, conventions: &Conventions) -> Self {
        let mut observer = Observer { conventions, decimal_commas: cells.source.decimal_commas, spelled: Vec::new() };
        let mut values = Vec::new();
        let column = |(index, name): (usize, &String)| {
            let mut evidence = Evidence::OnlyNulls;
            cells.column(index, &mut values);
            values.iter().for_each(|value| observer.observe(&mut evidence, *value, 0));
            (name.clone(), evidence)
        };
        Self {
            columns: cells.names.iter().enumerate().map(column).collect(),
            decimal_commas: cells.source.decimal_commas,
        }
    }

    pub fn merge(&mut self, other: Self) -> Result<()> {
        merge_by_name(&mut self.columns, other.columns);
        self.decimal_commas = self.decimal_commas.max(other.decimal_commas);
        if self.columns.len() > MAX_COLUMNS { Err(too_many_columns()) } else { Ok(()) }
    }
}
