//! The types whose text is short and needs no escaping: numbers, times and the like.

use super::floats::Doubles;
use super::sink::Sink;
use super::temporal::{self, Timestamps};
use super::{digits, floats};
use crate::schema::{Physical, Type, Unit};

/// Holds the longest text here, its quotes and trailing byte, and what its writer scribbles.
const ROOM: usize = 64;
const MAX_SCALE: u32 = 38;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compact {
    Boolean,
    Signed,
    Unsigned,
    Float,
    /// Stored as a little-endian integer, or as up to 16 big-endian bytes.
    Decimal {
        scale: usize,
        big_endian: bool,
    },
    Date,
    Time(Unit),
    Timestamp {
        unit: Unit,
        instant: bool,
    },
    Interval,
    Duration(Unit),
    Uuid,
}

/// What surrounds a compact value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub quoted: bool,
    pub in_json: bool,
    pub trail: u8,
}

impl Compact {
    pub fn of(physical: Physical, ty: &Type) -> Option<Self> {
        use Physical::{Double, FixedBytes, Float, Int32, Int64, Int96};
        Some(match (ty, physical) {
            (Type::Boolean, Physical::Boolean) => Self::Boolean,
            (Type::Integer { signed: true, .. }, Int32 | Int64) => Self::Signed,
            (Type::Integer { signed: false, .. }, Int32 | Int64) => Self::Unsigned,
            (Type::Float { .. }, Float | Double | FixedBytes(2)) => Self::Float,
            (&Type::Decimal { scale: scale @ ..=MAX_SCALE, .. }, Int32 | Int64 | FixedBytes(1..=16)) => {
                Self::Decimal { scale: scale as usize, big_endian: matches!(physical, FixedBytes(_)) }
            }
            (Type::Date, Int32) => Self::Date,
            (&Type::Time(unit), Int32 | Int64) => Self::Time(unit),
            (&Type::Timestamp { unit, instant }, Int64 | Int96) => Self::Timestamp { unit, instant },
            (Type::Interval, FixedBytes(12)) => Self::Interval,
            (&Type::Duration(unit), Int32 | Int64) => Self::Duration(unit),
            (Type::Uuid, FixedBytes(16)) => Self::Uuid,
            _ => return None,
        })
    }

    /// No cell is longer, quotes and trailing byte included.
    pub fn widest(self) -> usize {
        3 + match self {
            Self::Boolean => 5,
            Self::Date => 14,
            Self::Signed | Self::Unsigned => 20,
            Self::Float | Self::Time(_) => 26,
            _ => 42,
        }
    }

    /// Writes the values in `bytes`, each of `width`, and gives their total length.
    pub fn write(self, bytes: &[u8], width: usize, frame: Frame, sink: &mut Sink) -> usize {
        macro_rules! each {
            (|$value:ident: $stored:ty, $out:ident| $spell:expr) => {{
                let values = bytes.as_chunks().0.iter().map(|value| <$stored>::from_le_bytes(*value));
                framed(
                    values,
                    frame,
                    sink,
                    #[inline(always)]
                    |$value, $out| $spell,
                )
            }};
        }
        // With the unit a constant, dividing by it takes only a multiplication.
        macro_rules! by_unit {
            ($unit:expr, $spell:expr) => {
                match $unit {
                    Unit::Seconds | Unit::Millis => by_unit!(@ Unit::Millis, $spell),
                    Unit::Micros => by_unit!(@ Unit::Micros, $spell),
                    Unit::Nanos => by_unit!(@ Unit::Nanos, $spell),
                }
            };
            (@ $unit:expr, $spell:expr) => {{
                const UNIT: Unit = $unit;
                $spell
            }};
        }
        let (mut timestamps, in_json) = (Timestamps::default(), frame.in_json);
        match (self, width) {
            (Self::Boolean, _) => each!(|value: u8, out| {
                out[..8].copy_from_slice([b"false   ", b"true    "][usize::from(value & 1)]);
                5 - usize::from(value & 1)
            }),
            (Self::Signed, 4) => each!(|value: i32, out| digits::signed(value.into(), out)),
            (Self::Signed, _) => each!(|value: i64, out| digits::signed(value, out)),
            (Self::Unsigned, 4) => each!(|value: u32, out| digits::unsigned(value.into(), out)),
            (Self::Unsigned, _) => each!(|value: u64, out| digits::unsigned(value, out)),
            (Self::Float, 2) => each!(|value: half::f16, out| floats::any(value.to_f32(), in_json, out)),
            (Self::Float, 4) => each!(|value: f32, out| floats::any(value, in_json, out)),
            (Self::Float, _) => {
                let few = bytes.as_chunks().0.chunks(floats::AT_ONCE).map(|values| {
                    let doubles = Doubles::new(values);
                    framed(
                        0..values.len(),
                        frame,
                        sink,
                        #[inline(always)]
                        |position, out| doubles.write(position, in_json, out),
                    )
                });
                few.sum()
            }
            (Self::Decimal { scale, big_endian: true }, _) => {
                let values = bytes.chunks_exact(width).map(digits::big_endian);
                framed(
                    values,
                    frame,
                    sink,
                    #[inline(always)]
                    |value, out| digits::decimal(value, scale, out),
                )
            }
            (Self::Decimal { scale, .. }, 4) => each!(|value: i32, out| digits::decimal(value.into(), scale, out)),
            (Self::Decimal { scale, .. }, _) => each!(|value: i64, out| digits::decimal(value.into(), scale, out)),
            (Self::Date, _) => each!(|value: i32, out| temporal::date(value.into(), out)),
            (Self::Time(_), 4) => each!(|value: i32, out| temporal::time(value.into(), Unit::Millis, out)),
            (Self::Time(unit), _) => by_unit!(unit, each!(|value: i64, out| temporal::time(value, UNIT, out))),
            (Self::Timestamp { instant, .. }, 12) => {
                let values = bytes.as_chunks().0.iter().map(|value| temporal::split_int96(*value));
                framed(
                    values,
                    frame,
                    sink,
                    #[inline(always)]
                    |value, out| timestamps.write(value, Unit::Nanos, instant, out),
                )
            }
            (Self::Timestamp { unit, instant }, _) => {
                by_unit!(
                    unit,
                    each!(|value: i64, out| timestamps.write(temporal::split(value, UNIT), UNIT, instant, out))
                )
            }
            (Self::Interval, _) => framed(bytes.as_chunks().0.as_chunks::<3>().0.iter(), frame, sink, |parts, out| {
                let [months, days, millis] = parts.map(u32::from_le_bytes);
                temporal::period(months, days, millis.into(), Unit::Millis, out)
            }),
            (Self::Duration(unit), 4) => each!(|value: i32, out| temporal::period(0, 0, value.into(), unit, out)),
            (Self::Duration(unit), _) => each!(|value: i64, out| temporal::period(0, 0, value, unit, out)),
            (Self::Uuid, _) => framed(bytes.as_chunks().0.iter(), frame, sink, |value, out| {
                uuid::Uuid::from_bytes(*value).hyphenated().encode_lower(out).len()
            }),
        }
    }
}

/// Not inlined, so that each type's loop has the registers to itself.
#[inline(never)]
fn framed<T>(
    values: impl ExactSizeIterator<Item = T>,
    Frame { quoted, trail, .. }: Frame,
    sink: &mut Sink,
    mut spell: impl FnMut(T, &mut [u8]) -> usize,
) -> usize {
    let quotes = usize::from(quoted);
    let after = if quoted { [b'"', trail] } else { [trail, 0] };
    sink.cells(
        values,
        |_| ROOM,
        #[inline(always)]
        |value, out| {
            if quoted {
                out[0] = b'"';
            }
            let end = quotes + spell(value, &mut out[quotes..][..ROOM - 1]);
            out[end..end + 2].copy_from_slice(&after);
            end + quotes + 1
        },
    )
}
