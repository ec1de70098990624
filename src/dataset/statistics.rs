//! A column's nulls, minimum and maximum, as far as footers tell them.

use num_bigint::BigInt;
use parquet::file::metadata::ColumnChunkMetaData;

use crate::schema::parse::SECONDS_PER_DAY;
use crate::schema::{Leaf, Physical, Type};
use crate::text::{Spelling, plain_text};

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub struct Bound {
    /// Orders values of different types and units. `exact` then orders those of one type that it cannot.
    roughly: f64,
    exact: BigInt,
    bytes: Vec<u8>,
    pub text: String,
}

impl Bound {
    pub fn of_text(text: &str) -> Self {
        let roughly = text.parse::<f64>().ok().filter(|number| number.is_finite()).unwrap_or(f64::MAX);
        Self { roughly, exact: text.parse().unwrap_or_default(), bytes: text.into(), text: text.to_owned() }
    }

    fn of_value(leaf: &Leaf, stored: &[u8]) -> Option<Self> {
        let text = plain_text(leaf, stored, Spelling::default())?;
        let exact = match (&leaf.ty, leaf.physical) {
            (Type::Integer { signed: false, .. }, _) => BigInt::from_bytes_le(num_bigint::Sign::Plus, stored),
            (_, Physical::Int32 | Physical::Int64) => BigInt::from_signed_bytes_le(stored),
            (Type::Decimal { .. }, _) => BigInt::from_signed_bytes_be(stored),
            _ => BigInt::ZERO,
        };
        let count = || exact.to_string().parse::<f64>().ok();
        let roughly = match leaf.ty {
            Type::Integer { .. } | Type::Decimal { .. } | Type::Float { .. } => {
                text.parse().ok().filter(|number: &f64| !number.is_nan())?
            }
            Type::Date => count()? * SECONDS_PER_DAY as f64,
            Type::Time(unit) | Type::Timestamp { unit, .. } | Type::Duration(unit) => {
                count()? / unit.per_second() as f64
            }
            _ => f64::MAX,
        };
        Some(Self { roughly, exact, bytes: stored.to_vec(), text })
    }
}

#[derive(Clone, Debug)]
pub struct Statistics {
    /// `None` where some footer does not say.
    pub nulls: Option<u64>,
    pub range: Range,
}

#[derive(Clone, Debug)]
pub enum Range {
    NoValues,
    Known(Box<[Bound; 2]>),
    Unknown,
}

impl Statistics {
    pub const UNKNOWN: Self = Self { nulls: None, range: Range::Unknown };

    /// For `rows` rows that all have one value, or none.
    pub fn constant(value: Option<Bound>, rows: u64) -> Self {
        match value.filter(|_| rows > 0) {
            Some(value) => Self { nulls: Some(0), range: Range::Known([value.clone(), value].into()) },
            None => Self { nulls: Some(rows), range: Range::NoValues },
        }
    }

    pub fn of_chunk(leaf: &Leaf, chunk: &ColumnChunkMetaData) -> Self {
        let required = chunk.column_descr().max_def_level() == 0;
        let nulls =
            if required { Some(0) } else { chunk.statistics().and_then(|statistics| statistics.null_count_opt()) };
        // Old writers compared everything as signed, and some types have no order.
        let signed = matches!(
            leaf.physical,
            Physical::Boolean | Physical::Int32 | Physical::Int64 | Physical::Float | Physical::Double
        ) && !matches!(leaf.ty, Type::Integer { signed: false, .. });
        let ordered = leaf.physical != Physical::Int96 && !matches!(leaf.ty, Type::Interval | Type::Geometry { .. });
        let bounds = chunk
            .statistics()
            .filter(|statistics| ordered && (signed || !statistics.is_min_max_deprecated()))
            .and_then(|statistics| {
                Some([
                    Bound::of_value(leaf, statistics.min_bytes_opt()?)?,
                    Bound::of_value(leaf, statistics.max_bytes_opt()?)?,
                ])
            });
        let range = match bounds {
            _ if chunk.num_values() == 0 || nulls == Some(chunk.num_values() as u64) => Range::NoValues,
            Some(bounds) => Range::Known(bounds.into()),
            None => Range::Unknown,
        };
        Self { nulls, range }
    }

    pub fn add(&mut self, other: Self) {
        self.nulls = self.nulls.zip(other.nulls).map(|(ours, theirs)| ours.saturating_add(theirs));
        match (&mut self.range, other.range) {
            (Range::Known(ours), Range::Known(theirs)) => {
                let [min, max] = *theirs;
                if min < ours[0] {
                    ours[0] = min;
                }
                if max > ours[1] {
                    ours[1] = max;
                }
            }
            (Range::Unknown, _) | (_, Range::NoValues) => {}
            (ours, theirs) => *ours = theirs,
        }
    }
}
