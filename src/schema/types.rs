//! What a value means, however it is stored. A type prints as SQL that `--schema` reads back.

use std::fmt;

use parquet::basic::EdgeInterpolationAlgorithm;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unit {
    /// Only durations are stored in whole seconds.
    Seconds,
    Millis,
    Micros,
    Nanos,
}

impl Unit {
    pub const fn digits(self) -> u32 {
        match self {
            Self::Seconds => 0,
            Self::Millis => 3,
            Self::Micros => 6,
            Self::Nanos => 9,
        }
    }

    pub const fn per_second(self) -> i64 {
        10_i64.pow(self.digits())
    }

    /// The coarsest of Parquet's units that holds so many fraction digits.
    pub fn holding(digits: u32) -> Option<Self> {
        [Self::Millis, Self::Micros, Self::Nanos].into_iter().find(|unit| unit.digits() >= digits)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub name: String,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// A column that only ever holds nulls.
    Null,
    Boolean,
    Integer {
        bits: u8,
        signed: bool,
    },
    Float {
        bits: u8,
    },
    Decimal {
        precision: u32,
        scale: u32,
    },
    Date,
    Time(Unit),
    /// An instant is in UTC. Otherwise the value is a wall clock's reading, in no zone.
    Timestamp {
        unit: Unit,
        instant: bool,
    },
    /// Months, days and milliseconds, none negative.
    Interval,
    /// A signed length of time.
    Duration(Unit),
    Text {
        max_chars: Option<u32>,
    },
    Json,
    Uuid,
    Binary {
        max_bytes: Option<u32>,
    },
    /// Stored as WKB.
    Geometry {
        /// `None` for straight lines on a plane.
        edges: Option<EdgeInterpolationAlgorithm>,
        /// The coordinate reference system. `None` is longitude and latitude.
        crs: Option<String>,
    },
    List(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Struct(Vec<Field>),
    Variant,
}

impl Type {
    pub const TEXT: Self = Self::Text { max_chars: None };
    pub const BINARY: Self = Self::Binary { max_bytes: None };

    /// The format's word for a reference system that is not known.
    pub const UNKNOWN_CRS: &str = "srid:0";

    pub const fn signed(bits: u8) -> Self {
        Self::Integer { bits, signed: true }
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::List(_) | Self::Map(..) | Self::Struct(_) | Self::Variant)
    }

    pub fn has_another_crs(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Geometry { crs, .. }, Self::Geometry { crs: theirs, .. }) if crs != theirs)
    }

    /// The values of an integer type.
    pub fn integer_range(bits: u8, signed: bool) -> std::ops::RangeInclusive<i128> {
        if signed { -(1 << (bits - 1))..=(1 << (bits - 1)) - 1 } else { 0..=(1 << bits) - 1 }
    }

    /// Whether every value of `other` is also one of this type, with the same text.
    pub fn spells_like(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::Null)
            | (Self::Interval, Self::Duration(_))
            | (Self::Float { bits: 32 }, Self::Float { bits: 16 }) => true,
            (&Self::Integer { bits, signed }, &Self::Integer { bits: their_bits, signed: their_sign }) => {
                let (ours, theirs) = (Self::integer_range(bits, signed), Self::integer_range(their_bits, their_sign));
                ours.contains(theirs.start()) && ours.contains(theirs.end())
            }
            (Self::Decimal { precision, scale }, Self::Decimal { precision: theirs, scale: their_scale }) => {
                scale == their_scale && precision >= theirs
            }
            (Self::Text { max_chars: None }, Self::Text { .. } | Self::Json) => true,
            (Self::Binary { max_bytes: None }, Self::Binary { .. }) => true,
            (Self::Geometry { .. }, Self::Geometry { .. }) => true,
            _ => self == other,
        }
    }
}

pub(super) fn quote_identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null | Self::Text { max_chars: None } => f.write_str("VARCHAR"),
            Self::Text { max_chars: Some(chars) } => write!(f, "VARCHAR({chars})"),
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Integer { bits, signed } => {
                let name = match bits {
                    8 => "TINYINT",
                    16 => "SMALLINT",
                    32 => "INTEGER",
                    _ => "BIGINT",
                };
                write!(f, "{name}{}", if *signed { "" } else { " UNSIGNED" })
            }
            Self::Float { bits: 64 } => f.write_str("DOUBLE"),
            Self::Float { .. } => f.write_str("REAL"),
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision},{scale})"),
            Self::Date => f.write_str("DATE"),
            Self::Time(unit) => write!(f, "TIME({})", unit.digits()),
            Self::Timestamp { unit, instant } => {
                write!(f, "TIMESTAMP({}){}", unit.digits(), if *instant { " WITH TIME ZONE" } else { "" })
            }
            Self::Interval => f.write_str("INTERVAL"),
            Self::Duration(unit) => write!(f, "INTERVAL DAY TO SECOND({})", unit.digits()),
            Self::Json => f.write_str("JSON"),
            Self::Uuid => f.write_str("UUID"),
            Self::Binary { max_bytes: None } => f.write_str("VARBINARY"),
            Self::Binary { max_bytes: Some(bytes) } => write!(f, "VARBINARY({bytes})"),
            Self::Geometry { edges, .. } => f.write_str(if edges.is_some() { "GEOGRAPHY" } else { "GEOMETRY" }),
            Self::List(element) => write!(f, "ARRAY<{element}>"),
            Self::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Self::Struct(fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|field| format!("{} {}", quote_identifier(&field.name), field.ty)).collect();
                write!(f, "ROW({})", fields.join(", "))
            }
            Self::Variant => f.write_str("VARIANT"),
        }
    }
}
