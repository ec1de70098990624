//! How each type is stored. Arrays hold the physical values; the Parquet schema says what they mean.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray, RecordBatch};
use arrow::datatypes::{
    DataType, Field as ArrowField, Fields, Int32Type, Int64Type, Schema, SchemaRef, TimeUnit as ArrowUnit,
};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::file::metadata::KeyValue;
use parquet::schema::types::{SchemaDescriptor, Type as ParquetType, TypePtr};

use crate::ingest::limits::{MAX_COLUMNS, MAX_NESTING, too_many_columns};
use crate::report::{Error, Kind, Result};
use crate::schema::{Field, Type, Unit};

const MAX_DECIMAL_PRECISION: u32 = 76;

pub struct Storage {
    pub parquet: SchemaDescriptor,
    pub arrow: SchemaRef,
    /// What the Parquet schema cannot say.
    pub notes: Vec<KeyValue>,
}

impl Storage {
    /// Where `model` has a column of the same name, says whether it may be null and how a decimal is stored.
    pub fn new(fields: &[Field], model: &[TypePtr]) -> Result<Self> {
        let model_of = |field: &Field| model.iter().find(|column| column.name() == field.name);
        let fixed_width = |field: &Field| match (&field.ty, model_of(field)?.as_ref()) {
            (&Type::Decimal { precision, .. }, &ParquetType::PrimitiveType { type_length, .. })
                if type_length >= decimal_width(precision) as i32 =>
            {
                Some(DataType::FixedSizeBinary(type_length))
            }
            _ => None,
        };
        let nullable = |field: &Field| !model_of(field).is_some_and(is_required);
        let column = |field: &Field| {
            let repetition = if nullable(field) { Repetition::OPTIONAL } else { Repetition::REQUIRED };
            let column =
                parquet_type(&field.name, &field.ty, repetition, 0).map_err(|error| error.in_column(&field.name))?;
            fixed_width(field).map_or(Ok(column), |stored| leaf(&field.name, &field.ty, stored, repetition))
        };
        let stored = |field: &Field| {
            ArrowField::new(&field.name, fixed_width(field).unwrap_or_else(|| stored_type(&field.ty)), nullable(field))
        };
        let root =
            ParquetType::group_type_builder("schema").with_fields(fields.iter().map(column).collect::<Result<_>>()?);
        let parquet = SchemaDescriptor::new(root.build()?.into());
        if parquet.num_columns() > MAX_COLUMNS {
            return Err(too_many_columns());
        }
        let plain = parquet_to_arrow_schema(&parquet, None)?;
        let noted =
            Fields::from_iter(plain.fields().iter().zip(fields).map(|(arrow, ours)| with_durations(arrow, &ours.ty)));
        let note = (noted != *plain.fields())
            .then(|| KeyValue::new(ARROW_SCHEMA_META_KEY.to_owned(), encode_arrow_schema(&Schema::new(noted))));
        Ok(Self {
            parquet,
            arrow: Schema::new(Fields::from_iter(fields.iter().map(stored))).into(),
            notes: note.into_iter().collect(),
        })
    }

    /// Takes arrays of each column's [`stored_type`].
    pub fn records(&self, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
        let fit = |(array, field): (ArrayRef, &Arc<ArrowField>)| match field.data_type() {
            DataType::FixedSizeBinary(width) if array.data_type() != field.data_type() => {
                widen_decimals(&array, *width as usize)
            }
            _ => array,
        };
        let columns = columns.into_iter().zip(self.arrow.fields()).map(fit).collect();
        RecordBatch::try_new(self.arrow.clone(), columns).map_err(Error::invalid)
    }
}

pub fn is_required(column: &TypePtr) -> bool {
    column.get_basic_info().has_repetition() && column.get_basic_info().repetition() == Repetition::REQUIRED
}

/// To big-endian integers of `width` bytes, which hold every value.
fn widen_decimals(array: &ArrayRef, width: usize) -> ArrayRef {
    let mut stored = Vec::with_capacity(array.len() * width);
    let mut push = |bytes: &[u8]| {
        stored.extend(std::iter::repeat_n(if bytes[0] < 0x80 { 0 } else { 0xFF }, width.saturating_sub(bytes.len())));
        stored.extend_from_slice(&bytes[bytes.len().saturating_sub(width)..]);
    };
    (0..array.len()).for_each(|row| match array.data_type() {
        DataType::Int32 => push(&array.as_primitive::<Int32Type>().value(row).to_be_bytes()),
        DataType::Int64 => push(&array.as_primitive::<Int64Type>().value(row).to_be_bytes()),
        _ => push(array.as_fixed_size_binary().value(row)),
    });
    Arc::new(FixedSizeBinaryArray::new(width as i32, stored.into(), array.nulls().cloned()))
}

/// The bytes that hold so many digits and a sign.
pub fn decimal_width(precision: u32) -> usize {
    ((f64::from(precision) * std::f64::consts::LOG2_10 + 1.0) / 8.0).ceil() as usize
}

pub fn variant_fields() -> Fields {
    ["metadata", "value"].into_iter().map(|name| ArrowField::new(name, DataType::Binary, false)).collect()
}

fn stored_fields(fields: &[Field]) -> Fields {
    fields.iter().map(|field| ArrowField::new(&field.name, stored_type(&field.ty), true)).collect()
}

pub fn stored_type(ty: &Type) -> DataType {
    match ty {
        Type::Boolean => DataType::Boolean,
        Type::Integer { bits: ..=32, .. } | Type::Decimal { precision: ..=9, .. } | Type::Date => DataType::Int32,
        Type::Time(Unit::Seconds | Unit::Millis) => DataType::Int32,
        Type::Integer { .. } | Type::Decimal { precision: ..=18, .. } => DataType::Int64,
        Type::Time(_) | Type::Timestamp { .. } | Type::Duration(_) => DataType::Int64,
        Type::Float { bits: 64 } => DataType::Float64,
        Type::Float { bits: 32 } => DataType::Float32,
        Type::Float { .. } => DataType::FixedSizeBinary(2),
        Type::Decimal { precision, .. } => DataType::FixedSizeBinary(decimal_width(*precision) as i32),
        Type::Interval => DataType::FixedSizeBinary(12),
        Type::Uuid => DataType::FixedSizeBinary(16),
        Type::Null | Type::Text { .. } | Type::Json | Type::Binary { .. } | Type::Geometry { .. } => DataType::Binary,
        Type::List(element) => DataType::List(ArrowField::new("element", stored_type(element), true).into()),
        Type::Map(key, value) => {
            let pair = vec![
                ArrowField::new("key", stored_type(key), false),
                ArrowField::new("value", stored_type(value), true),
            ];
            DataType::Map(ArrowField::new_struct("key_value", pair, false).into(), false)
        }
        Type::Struct(fields) => DataType::Struct(stored_fields(fields)),
        Type::Variant => DataType::Struct(variant_fields()),
    }
}

fn annotation(ty: &Type) -> Option<LogicalType> {
    let unit = |unit: Unit| match unit {
        Unit::Seconds | Unit::Millis => TimeUnit::MILLIS,
        Unit::Micros => TimeUnit::MICROS,
        Unit::Nanos => TimeUnit::NANOS,
    };
    Some(match *ty {
        Type::Integer { bits: 32 | 64, signed: true } => return None,
        Type::Boolean | Type::Float { bits: 32 | 64 } | Type::Binary { .. } | Type::Struct(_) => return None,
        Type::Interval | Type::Duration(_) => return None,
        Type::Integer { bits, signed } => LogicalType::integer(bits as i8, signed),
        Type::Float { .. } => LogicalType::Float16,
        Type::Decimal { precision, scale } => LogicalType::decimal(scale as i32, precision as i32),
        Type::Date => LogicalType::Date,
        Type::Time(ours) => LogicalType::time(false, unit(ours)),
        Type::Timestamp { unit: ours, instant } => LogicalType::timestamp(instant, unit(ours)),
        // As text, a column with no value yet takes whatever is appended later.
        Type::Null | Type::Text { .. } => LogicalType::String,
        Type::Json => LogicalType::Json,
        Type::Uuid => LogicalType::Uuid,
        Type::Geometry { edges: None, ref crs } => LogicalType::geometry(crs.clone()),
        Type::Geometry { edges, ref crs } => LogicalType::geography(crs.clone(), edges),
        Type::List(_) => LogicalType::List,
        Type::Map(..) => LogicalType::Map,
        Type::Variant => LogicalType::variant(Some(1)),
    })
}

fn parquet_type(name: &str, ty: &Type, repetition: Repetition, depth: usize) -> Result<TypePtr> {
    let group = |name: &str, repetition, annotation, fields| -> Result<TypePtr> {
        let group = ParquetType::group_type_builder(name).with_repetition(repetition).with_logical_type(annotation);
        Ok(group.with_fields(fields).build()?.into())
    };
    let optional = |name: &str, ty: &Type| parquet_type(name, ty, Repetition::OPTIONAL, depth + 1);
    let required = |name: &str, ty: &Type| parquet_type(name, ty, Repetition::REQUIRED, depth + 1);
    let children = match ty {
        _ if depth > MAX_NESTING => {
            return Err(Error::new(Kind::TooLarge, format_args!("the type nests more than {MAX_NESTING} levels deep")));
        }
        Type::Decimal { precision, .. } if *precision > MAX_DECIMAL_PRECISION => {
            return Err(Error::invalid(format_args!(
                "a decimal is written with at most {MAX_DECIMAL_PRECISION} digits"
            )));
        }
        Type::List(element) => vec![group("list", Repetition::REPEATED, None, vec![optional("element", element)?])?],
        Type::Map(key, value) => {
            vec![group(
                "key_value",
                Repetition::REPEATED,
                None,
                vec![required("key", key)?, optional("value", value)?],
            )?]
        }
        Type::Struct(fields) => fields.iter().map(|field| optional(&field.name, &field.ty)).collect::<Result<_>>()?,
        Type::Variant => vec![required("metadata", &Type::BINARY)?, required("value", &Type::BINARY)?],
        _ => return leaf(name, ty, stored_type(ty), repetition),
    };
    group(name, repetition, annotation(ty), children)
}

fn leaf(name: &str, ty: &Type, stored: DataType, repetition: Repetition) -> Result<TypePtr> {
    let (physical, length) = match stored {
        DataType::Boolean => (Physical::BOOLEAN, -1),
        DataType::Int32 => (Physical::INT32, -1),
        DataType::Int64 => (Physical::INT64, -1),
        DataType::Float32 => (Physical::FLOAT, -1),
        DataType::Float64 => (Physical::DOUBLE, -1),
        DataType::FixedSizeBinary(length) => (Physical::FIXED_LEN_BYTE_ARRAY, length),
        _ => (Physical::BYTE_ARRAY, -1),
    };
    let leaf = ParquetType::primitive_type_builder(name, physical).with_repetition(repetition).with_length(length);
    let leaf = match *ty {
        Type::Decimal { precision, scale } => leaf.with_precision(precision as i32).with_scale(scale as i32),
        Type::Interval => leaf.with_converted_type(ConvertedType::INTERVAL),
        _ => leaf,
    };
    Ok(leaf.with_logical_type(annotation(ty)).build()?.into())
}

/// Parquet has no duration, so readers look for one in the embedded Arrow schema.
fn with_durations(field: &ArrowField, ty: &Type) -> ArrowField {
    let each = |fields: &Fields, types: Vec<&Type>| {
        DataType::Struct(fields.iter().zip(types).map(|(field, ty)| with_durations(field, ty)).collect())
    };
    let data_type = match (field.data_type(), ty) {
        (_, Type::Duration(Unit::Seconds)) => DataType::Duration(ArrowUnit::Second),
        (_, Type::Duration(Unit::Millis)) => DataType::Duration(ArrowUnit::Millisecond),
        (_, Type::Duration(Unit::Micros)) => DataType::Duration(ArrowUnit::Microsecond),
        (_, Type::Duration(Unit::Nanos)) => DataType::Duration(ArrowUnit::Nanosecond),
        (DataType::List(inner), Type::List(element)) => DataType::List(with_durations(inner, element).into()),
        (DataType::Map(entries, sorted), Type::Map(..)) => {
            DataType::Map(Arc::new(with_durations(entries, ty)), *sorted)
        }
        (DataType::Struct(pair), Type::Map(key, value)) => each(pair, vec![key, value]),
        (DataType::Struct(fields), Type::Struct(ours)) => each(fields, ours.iter().map(|field| &field.ty).collect()),
        (unchanged, _) => unchanged.clone(),
    };
    field.clone().with_data_type(data_type)
}
