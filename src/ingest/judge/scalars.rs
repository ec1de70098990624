//! What a column's plain values allow: for each notation, the types that hold them all.

use super::Notation::{self, *};
use super::lossless::{self, ALL, CANDIDATES, DECIMAL, DECIMAL_DIGITS, NUMERIC, SIGNED, TEMPORAL, Types};
use super::{Conventions, Respelled, Verdict};
use crate::ingest::read::{DecimalCommas, Value};
use crate::schema::Type;
use crate::schema::parse::excerpt;

const NOTATIONS: [Notation; 6] = [Plain, DecimalPoint, DecimalComma, DayFirst, MonthFirst, Formats];

#[derive(Clone, Copy, Debug, Default)]
struct Reading {
    types: Types,
    /// The most digits before and after the point.
    digits: (usize, usize),
}

#[derive(Clone, Debug)]
pub struct Scalars {
    /// In the order of [`NOTATIONS`].
    readings: [Reading; 6],
    /// The first values whose meaning depends on the decimal mark, and on the order of day and month.
    by_mark: Option<Vec<u8>>,
    by_order: Option<Vec<u8>>,
    decimal_commas: DecimalCommas,
    words: Words,
    /// How many values have a type other than text.
    typed: u64,
}

/// The values that have no type. A single one is likely to stand for null, or to label a total.
#[derive(Clone, Debug, PartialEq)]
enum Words {
    None,
    One(Vec<u8>),
    Many,
}

impl Words {
    fn add(&mut self, word: &[u8]) {
        match self {
            Self::None if !word.iter().any(u8::is_ascii_digit) => *self = Self::One(word.to_vec()),
            Self::One(only) if only == word => {}
            _ => *self = Self::Many,
        }
    }
}

impl Scalars {
    pub fn new(conventions: &Conventions, decimal_commas: DecimalCommas) -> Self {
        let types = |notation| match notation {
            Plain => ALL,
            DecimalPoint if conventions.decimal_mark != Some(b',') => NUMERIC,
            DecimalComma if conventions.decimal_mark != Some(b'.') => NUMERIC,
            DayFirst | MonthFirst if conventions.formats.is_empty() => TEMPORAL,
            Formats if !conventions.formats.is_empty() => TEMPORAL,
            _ => 0,
        };
        let readings = NOTATIONS.map(|notation| Reading { types: types(notation), digits: (0, 0) });
        Self { readings, by_mark: None, by_order: None, decimal_commas, words: Words::None, typed: 0 }
    }

    pub fn observe(&mut self, value: Value, conventions: &Conventions, spelled: &mut Vec<u8>) {
        if self.words == Words::Many && self.readings.iter().all(|reading| reading.types == 0) {
            return;
        }
        let plain = Reading::of(value);
        match plain.types {
            0 => self.words.add(value.text),
            _ => self.typed += 1,
        }
        for (reading, notation) in self.readings.iter_mut().zip(NOTATIONS).filter(|(reading, _)| reading.types != 0) {
            reading.merge(match notation.respell(value, conventions, spelled) {
                Respelled::Unchanged => plain,
                Respelled::Changed => Reading::of(Value { text: spelled, ..value }),
                Respelled::Refused => Reading::default(),
            });
        }
        let rivals = [(EitherMark, DecimalPoint, DecimalComma), (EitherOrder, DayFirst, MonthFirst)];
        for ((either, first, second), example) in rivals.into_iter().zip([&mut self.by_mark, &mut self.by_order]) {
            if example.is_none()
                && self.readings[first as usize].types != 0
                && self.readings[second as usize].types != 0
                && either.respell(value, conventions, spelled) == Respelled::Refused
            {
                *example = Some(value.text.to_vec());
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.readings.iter_mut().zip(other.readings).for_each(|(ours, theirs)| ours.merge(theirs));
        self.by_mark = self.by_mark.take().or(other.by_mark);
        self.by_order = self.by_order.take().or(other.by_order);
        self.decimal_commas = self.decimal_commas.max(other.decimal_commas);
        self.typed += other.typed;
        match other.words {
            Words::None => {}
            Words::One(word) => self.words.add(&word),
            Words::Many => self.words = Words::Many,
        }
    }

    fn ty(&self, notation: Notation) -> Option<Type> {
        let Reading { types, digits: (whole, scale) } = self.readings[notation as usize];
        match CANDIDATES.get(types.trailing_zeros() as usize)? {
            Type::Decimal { .. } if whole + scale > DECIMAL_DIGITS as usize => None,
            &Type::Decimal { precision, .. } => Some(Type::Decimal { precision, scale: scale as u32 }),
            ty => Some(ty.clone()),
        }
    }

    pub fn verdict(&self, conventions: &Conventions) -> Verdict {
        let fits = |notation: Notation| self.ty(notation).is_some();
        let whole = |notation: Notation| self.readings[notation as usize].types & SIGNED != 0;
        let read_as = |notation, settled| Verdict {
            ty: self.ty(notation).unwrap_or(Type::TEXT),
            notation,
            settled,
            why_text: None,
        };
        let undecided = |notation: Notation, example: &Option<Vec<u8>>| Verdict {
            notation,
            settled: false,
            why_text: example
                .as_deref()
                .zip(notation.doubt())
                .map(|(example, doubt)| format!("{} {doubt}", excerpt(example))),
            ..Verdict::of(Type::TEXT)
        };
        let commas_in_question = self.decimal_commas != DecimalCommas::Unlikely;
        let mark_given = conventions.decimal_mark.is_some();
        let marks_disagree = fits(DecimalPoint) && fits(DecimalComma) && self.by_mark.is_some();
        match () {
            () if fits(Formats) => read_as(Formats, true),
            () if mark_given && fits(DecimalComma) => read_as(DecimalComma, true),
            () if marks_disagree && (commas_in_question || !fits(Plain)) => undecided(EitherMark, &self.by_mark),
            // Under a decimal comma, `1.5` is no number.
            () if conventions.decimal_mark == Some(b',') && self.readings[Plain as usize].types & NUMERIC != 0 => {
                Verdict { notation: DecimalComma, ..Verdict::of(Type::TEXT) }
            }
            () if fits(Plain) => read_as(Plain, !commas_in_question || whole(Plain) || !fits(DecimalComma)),
            // Groups of three digits with no fraction may be a list, an address or a phone number.
            () if fits(DecimalPoint) && (mark_given || !whole(DecimalPoint)) => {
                read_as(DecimalPoint, !fits(DecimalComma))
            }
            // `1,2` is a list as often as a number, unless semicolons show that the comma is taken.
            () if fits(DecimalComma) && self.decimal_commas == DecimalCommas::Likely && !whole(DecimalComma) => {
                read_as(DecimalComma, true)
            }
            () if fits(DecimalPoint) => Verdict { ty: Type::TEXT, ..read_as(DecimalPoint, false) },
            () if fits(DecimalComma) => Verdict {
                ty: Type::TEXT,
                why_text: (!whole(DecimalComma))
                    .then(|| "if its commas are decimal, give --decimal-separator ,".to_owned()),
                ..read_as(DecimalComma, self.decimal_commas != DecimalCommas::Likely)
            },
            () if fits(DayFirst) && fits(MonthFirst) && self.by_order.is_some() => {
                undecided(EitherOrder, &self.by_order)
            }
            () if fits(DayFirst) => read_as(DayFirst, !fits(MonthFirst)),
            () if fits(MonthFirst) => read_as(MonthFirst, true),
            () => Verdict { why_text: self.stray_word(), ..Verdict::of(Type::TEXT) },
        }
    }

    fn stray_word(&self) -> Option<String> {
        let Words::One(word) = &self.words else { return None };
        (self.typed > 1 && !word.is_empty())
            .then(|| format!("it holds {}; if that means no value, see --null", excerpt(word)))
    }
}

impl Reading {
    fn of(value: Value) -> Self {
        let types = lossless::types_of(value);
        let number = (types & DECIMAL != 0).then(|| lossless::decimal(value)).flatten();
        Self { types, digits: number.map_or((0, 0), |number| (number.whole.len(), number.fraction.len())) }
    }

    fn merge(&mut self, other: Self) {
        self.types &= other.types;
        self.digits = (self.digits.0.max(other.digits.0), self.digits.1.max(other.digits.1));
    }
}
