//! The types whose text is short and needs no escaping: numbers, times and the like.

use super::frame::{Frame, Output};
use super::sink::Sink;
use super::{decimals, floats, temporal};
use crate::schema::{Physical, Type, Unit};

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
        let output = &mut Output { frame, sink, len: 0 };
        let (fours, eights) = (bytes.as_chunks::<4>().0, bytes.as_chunks::<8>().0);
        let (int32, int64) =
            (|value: &_| i64::from(i32::from_le_bytes(*value)), |value: &_| i64::from_le_bytes(*value));
        let signed = |number: i64| (number < 0, number.unsigned_abs());
        let scale = if let Self::Decimal { scale, .. } = self { scale } else { 0 };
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
        match (self, width) {
            (Self::Boolean, _) => output.cells(bytes.iter(), |value, out| {
                out[..8].copy_from_slice([b"false   ", b"true    "][usize::from(value & 1)]);
                5 - usize::from(value & 1)
            }),
            (Self::Decimal { big_endian: true, .. }, _) => decimals::write_big_endian(bytes, width, scale, output),
            (Self::Signed | Self::Decimal { .. }, 4) => {
                decimals::write_narrow(fours, |value| signed(int32(value)), scale, output)
            }
            (Self::Signed | Self::Decimal { .. }, _) => {
                decimals::write_narrow(eights, |value| signed(int64(value)), scale, output)
            }
            (Self::Unsigned, 4) => {
                decimals::write_narrow(fours, |value| (false, u32::from_le_bytes(*value).into()), 0, output)
            }
            (Self::Unsigned, _) => {
                decimals::write_narrow(eights, |value| (false, u64::from_le_bytes(*value)), 0, output)
            }
            (Self::Float, 2) => {
                floats::write(bytes.as_chunks().0, |value| half::f16::from_le_bytes(*value).to_f32(), output)
            }
            (Self::Float, 4) => floats::write(fours, |value| f32::from_le_bytes(*value), output),
            (Self::Float, _) => floats::write(eights, |value| f64::from_le_bytes(*value), output),
            (Self::Date, _) => temporal::write_dates(fours, output),
            (Self::Time(_), 4) => temporal::write_times(fours, int32, Unit::Millis, output),
            (Self::Time(unit), _) => by_unit!(unit, temporal::write_times(eights, int64, UNIT, output)),
            (Self::Timestamp { instant, .. }, 12) => temporal::write_timestamps(
                bytes.as_chunks().0,
                |value| temporal::split_int96(*value),
                Unit::Nanos,
                instant,
                output,
            ),
            (Self::Timestamp { unit, instant }, _) => by_unit!(
                unit,
                temporal::write_timestamps(eights, |value| temporal::split(int64(value), UNIT), UNIT, instant, output)
            ),
            (Self::Interval, _) => output.cells(fours.as_chunks::<3>().0.iter(), |parts, out| {
                let [months, days, millis] = parts.map(u32::from_le_bytes);
                temporal::period(months, days, millis.into(), Unit::Millis, out)
            }),
            (Self::Duration(unit), 4) => {
                output.cells(fours.iter(), |value, out| temporal::period(0, 0, int32(value), unit, out))
            }
            (Self::Duration(unit), _) => {
                output.cells(eights.iter(), |value, out| temporal::period(0, 0, int64(value), unit, out))
            }
            (Self::Uuid, _) => output.cells(bytes.as_chunks().0.iter(), |value, out| {
                uuid::Uuid::from_bytes(*value).hyphenated().encode_lower(out).len()
            }),
        }
        output.len
    }
}
