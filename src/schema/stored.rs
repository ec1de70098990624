//! How one file stores its columns: the tree of levels over its leaves, and what each leaf means.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit as ArrowUnit};
use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as PhysicalType};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::{Type as ParquetType, TypePtr};
use serde_json::Value as Json;

use super::{Field, Type, Unit};
use crate::cache::Fingerprint;
use crate::report::{Error, Result, catch_panic};

/// Levels of nesting in a schema. A list or a map takes two.
pub const MAX_DEPTH: usize = 120;
/// Leaf columns in a file.
pub const MAX_COLUMNS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Physical {
    Boolean,
    Int32,
    Int64,
    Int96,
    Float,
    Double,
    Bytes,
    FixedBytes(usize),
}

impl Physical {
    pub fn of(primitive: &ParquetType) -> Self {
        match (primitive.get_physical_type(), primitive) {
            (PhysicalType::BOOLEAN, _) => Self::Boolean,
            (PhysicalType::INT32, _) => Self::Int32,
            (PhysicalType::INT64, _) => Self::Int64,
            (PhysicalType::INT96, _) => Self::Int96,
            (PhysicalType::FLOAT, _) => Self::Float,
            (PhysicalType::DOUBLE, _) => Self::Double,
            (PhysicalType::FIXED_LEN_BYTE_ARRAY, ParquetType::PrimitiveType { type_length, .. }) => {
                Self::FixedBytes((*type_length).max(0) as usize)
            }
            _ => Self::Bytes,
        }
    }

    /// The bytes of one decoded value, where all have the same.
    pub fn width(self) -> Option<usize> {
        match self {
            Self::Boolean => Some(1),
            Self::Int32 | Self::Float => Some(4),
            Self::Int64 | Self::Double => Some(8),
            Self::Int96 => Some(12),
            Self::FixedBytes(width) => Some(width),
            Self::Bytes => None,
        }
    }

    /// The type of the stored value, with no annotation.
    pub fn raw_type(self) -> Type {
        match self {
            Self::Boolean => Type::Boolean,
            Self::Int32 => Type::signed(32),
            Self::Int64 => Type::signed(64),
            Self::Float => Type::Float { bits: 32 },
            Self::Double => Type::Float { bits: 64 },
            Self::Int96 | Self::Bytes | Self::FixedBytes(_) => Type::BINARY,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Leaf {
    /// The position among the file's leaves.
    pub index: usize,
    pub physical: Physical,
    pub ty: Type,
    /// The type that `--schema` asks for, where that takes a conversion.
    pub convert_to: Option<Type>,
}

/// The levels of a list or a map.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Repeated {
    /// The definition level from which it has an element.
    pub filled_at: u8,
    /// The repetition level that starts another element.
    pub continues_at: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    Leaf(Leaf),
    Struct(Vec<(String, Node)>),
    List(Repeated, Box<Node>),
    Map(Repeated, Box<Node>, Box<Node>),
    /// The fields `metadata`, `value` and `typed_value`.
    Variant(Vec<(String, Node)>),
    /// A field that the table has and this file lacks.
    Absent(Type),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub shape: Shape,
    /// The definition level from which the value is not null.
    pub defined_at: u8,
    pub leaves: Range<usize>,
    pub field_id: Option<i32>,
}

impl Node {
    pub fn absent(ty: Type) -> Self {
        Self { shape: Shape::Absent(ty), defined_at: u8::MAX, leaves: 0..0, field_id: None }
    }

    pub fn ty(&self) -> Type {
        match &self.shape {
            Shape::Leaf(leaf) => leaf.convert_to.as_ref().unwrap_or(&leaf.ty).clone(),
            Shape::Struct(fields) => {
                Type::Struct(fields.iter().map(|(name, node)| Field { name: name.clone(), ty: node.ty() }).collect())
            }
            Shape::List(_, element) => Type::List(element.ty().into()),
            Shape::Map(_, key, value) => Type::Map(key.ty().into(), value.ty().into()),
            Shape::Variant(_) => Type::Variant,
            Shape::Absent(ty) => ty.clone(),
        }
    }

    /// Visits this node and then, as they are afterwards, the nodes below it.
    pub fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Node)) {
        visit(self);
        match &mut self.shape {
            Shape::Struct(fields) | Shape::Variant(fields) => {
                fields.iter_mut().for_each(|(_, node)| node.visit_mut(visit))
            }
            Shape::List(_, element) => element.visit_mut(visit),
            Shape::Map(_, key, value) => [key, value].into_iter().for_each(|node| node.visit_mut(visit)),
            Shape::Leaf(_) | Shape::Absent(_) => {}
        }
    }

    /// Shows the stored values, whatever they are annotated as.
    pub fn make_raw(&mut self) {
        self.visit_mut(&mut |node| match &mut node.shape {
            Shape::Leaf(leaf) => leaf.ty = leaf.physical.raw_type(),
            Shape::Variant(fields) => node.shape = Shape::Struct(std::mem::take(fields)),
            _ => {}
        });
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredColumn {
    pub name: String,
    pub node: Node,
    /// `None` for a column that the table has and this file lacks.
    pub parquet: Option<TypePtr>,
}

#[derive(Debug, PartialEq)]
pub struct FileSchema {
    pub columns: Vec<StoredColumn>,
    /// Equal for schemas whose columns are read in the same way.
    pub identity: Fingerprint,
}

impl FileSchema {
    pub fn of(columns: Vec<StoredColumn>) -> Self {
        Self {
            identity: Fingerprint::of(Vec::from_iter(columns.iter().map(|column| (&column.name, &column.node)))),
            columns,
        }
    }

    pub fn new(metadata: &FileMetaData, binary_as_text: bool) -> Result<Self> {
        let mut builder = Builder { metadata, binary_as_text, next_leaf: 0, arrow_leaves: None, in_variant: false };
        let mut columns = Vec::new();
        for field in metadata.schema().get_fields() {
            let node = builder.field(field, Levels::default()).map_err(|error| error.in_column(field.name()))?;
            columns.push(StoredColumn { name: field.name().to_owned(), node, parquet: Some(Arc::clone(field)) });
        }
        Self::apply_writer_notes(&mut columns, metadata);
        Ok(Self::of(columns))
    }

    /// GeoParquet and fastparquet say what some columns mean only in their key-value metadata.
    fn apply_writer_notes(columns: &mut [StoredColumn], metadata: &FileMetaData) {
        let note = |key: &str, telltale: &str| -> Json {
            let text = key_value(metadata, key).filter(|text| text.contains(telltale));
            text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
        };
        let (geo, pandas) = (note("geo", "WKB"), note("pandas", "timedelta64"));
        for StoredColumn { name, node, .. } in columns {
            let Shape::Leaf(leaf) = &mut node.shape else { continue };
            let geometry = &geo["columns"][&*name];
            let is_timedelta = |column: &Json| {
                column["name"] == *name && column["numpy_type"].as_str().is_some_and(|ty| ty.starts_with("timedelta64"))
            };
            match leaf.ty {
                Type::Binary { .. } | Type::Text { .. }
                    if geometry["encoding"] == "WKB" && leaf.physical == Physical::Bytes =>
                {
                    let crs = geometry.get("crs").map(|crs| match crs {
                        Json::Null => Type::UNKNOWN_CRS.to_owned(),
                        Json::String(name) => name.clone(),
                        definition => definition.to_string(),
                    });
                    leaf.ty = Type::Geometry { edges: (geometry["edges"] == "spherical").then(Default::default), crs };
                }
                Type::Time(unit)
                    if pandas["columns"].as_array().is_some_and(|columns| columns.iter().any(is_timedelta)) =>
                {
                    leaf.ty = Type::Duration(unit);
                }
                _ => {}
            }
        }
    }
}

fn key_value<'a>(metadata: &'a FileMetaData, key: &str) -> Option<&'a str> {
    metadata.key_value_metadata()?.iter().find(|pair| pair.key == key)?.value.as_deref()
}

#[derive(Clone, Copy, Default)]
struct Levels {
    definition: u8,
    repetition: u8,
}

impl Levels {
    fn repeated(self) -> (Self, Repeated) {
        let inside = Self { definition: self.definition + 1, repetition: self.repetition + 1 };
        (inside, Repeated { filled_at: inside.definition, continues_at: inside.repetition })
    }
}

struct Builder<'a> {
    metadata: &'a FileMetaData,
    binary_as_text: bool,
    next_leaf: usize,
    /// The leaf types in the embedded Arrow schema, read when first needed.
    arrow_leaves: Option<Vec<DataType>>,
    in_variant: bool,
}

fn repetition(field: &ParquetType) -> Repetition {
    let info = field.get_basic_info();
    if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED }
}

impl Builder<'_> {
    fn field(&mut self, field: &ParquetType, levels: Levels) -> Result<Node> {
        match repetition(field) {
            Repetition::REQUIRED => self.value(field, levels),
            Repetition::OPTIONAL => self.value(field, Levels { definition: levels.definition + 1, ..levels }),
            Repetition::REPEATED => {
                let (inside, repeated) = levels.repeated();
                let element = self.value(field, inside)?;
                let (leaves, field_id) = (element.leaves.clone(), element.field_id);
                Ok(Node {
                    shape: Shape::List(repeated, element.into()),
                    defined_at: levels.definition,
                    leaves,
                    field_id,
                })
            }
        }
    }

    /// One value of `field`, whose own repetition is already counted in `levels`.
    fn value(&mut self, field: &ParquetType, levels: Levels) -> Result<Node> {
        let first_leaf = self.next_leaf;
        let info = field.get_basic_info();
        let shape = if field.is_primitive() {
            let physical = Physical::of(field);
            let ty = self.leaf_type(field, physical);
            self.next_leaf += 1;
            Shape::Leaf(Leaf { index: first_leaf, physical, ty, convert_to: None })
        } else {
            self.group(field, levels)?
        };
        let field_id = info.has_id().then(|| info.id());
        Ok(Node { shape, defined_at: levels.definition, leaves: first_leaf..self.next_leaf, field_id })
    }

    /// Follows the format's backward-compatibility rules for lists and maps.
    fn group(&mut self, group: &ParquetType, levels: Levels) -> Result<Shape> {
        let info = group.get_basic_info();
        let entries = match group.get_fields() {
            [only] if repetition(only) == Repetition::REPEATED => Some(only.as_ref()),
            _ => None,
        };
        let (inside, repeated) = levels.repeated();
        let parts = entries.filter(|entries| entries.is_group()).map_or(&[][..], ParquetType::get_fields);
        let is_variant = matches!(info.logical_type_ref(), Some(LogicalType::Variant { .. }));
        Ok(match (info.converted_type(), entries, parts) {
            (ConvertedType::LIST, Some(entries), [element])
                if repetition(element) != Repetition::REPEATED
                    && entries.name() != "array"
                    && entries.name() != format!("{}_tuple", group.name()) =>
            {
                Shape::List(repeated, self.field(element, inside)?.into())
            }
            (ConvertedType::LIST, Some(element), _) => Shape::List(repeated, self.value(element, inside)?.into()),
            (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, _, [key]) => {
                Shape::List(repeated, self.field(key, inside)?.into())
            }
            (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, _, [key, value]) => {
                Shape::Map(repeated, self.field(key, inside)?.into(), self.field(value, inside)?.into())
            }
            _ => {
                let outer = self.in_variant;
                self.in_variant |= is_variant;
                let named = |field: &TypePtr| Ok((field.name().to_owned(), self.field(field, levels)?));
                let fields = group.get_fields().iter().map(named).collect::<Result<_, Error>>()?;
                self.in_variant = outer;
                if is_variant { Shape::Variant(fields) } else { Shape::Struct(fields) }
            }
        })
    }

    /// A definition that lies in the file's key-value metadata is taken out of it, so that the type stands alone.
    fn crs(&self, stated: Option<&str>) -> Option<String> {
        let definition = stated.and_then(|crs| key_value(self.metadata, crs.strip_prefix("projjson:")?));
        definition.or(stated).filter(|crs| !matches!(*crs, "" | "OGC:CRS84")).map(str::to_owned)
    }

    fn leaf_type(&mut self, field: &ParquetType, physical: Physical) -> Type {
        use ConvertedType as Old;
        let info = field.get_basic_info();
        let unit = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => Unit::Millis,
            TimeUnit::MICROS => Unit::Micros,
            TimeUnit::NANOS => Unit::Nanos,
        };
        let integer = |bits, signed| Type::Integer { bits, signed };
        match (info.logical_type_ref(), info.converted_type()) {
            (Some(LogicalType::Unknown), _) => Type::Null,
            (Some(LogicalType::Time(time)), _) => Type::Time(unit(&time.unit)),
            (Some(LogicalType::Timestamp(stamp)), _) => {
                Type::Timestamp { unit: unit(&stamp.unit), instant: stamp.is_adjusted_to_u_t_c }
            }
            (Some(LogicalType::Uuid), _) => Type::Uuid,
            (Some(LogicalType::Float16), _) => Type::Float { bits: 16 },
            (Some(LogicalType::Geometry(plane)), _) => {
                Type::Geometry { edges: None, crs: self.crs(plane.crs.as_deref()) }
            }
            (Some(LogicalType::Geography(globe)), _) => {
                Type::Geometry { edges: Some(globe.algorithm.unwrap_or_default()), crs: self.crs(globe.crs.as_deref()) }
            }
            // The crate fills in the converted type wherever a logical type has one.
            (_, Old::UTF8 | Old::ENUM) => Type::TEXT,
            (_, Old::JSON) => Type::Json,
            (_, Old::DECIMAL) => {
                Type::Decimal { precision: field.get_precision().max(1) as u32, scale: field.get_scale().max(0) as u32 }
            }
            (_, Old::DATE) => Type::Date,
            (_, Old::TIME_MILLIS) => Type::Time(Unit::Millis),
            (_, Old::TIME_MICROS) => Type::Time(Unit::Micros),
            (_, Old::TIMESTAMP_MILLIS) => Type::Timestamp { unit: Unit::Millis, instant: true },
            (_, Old::TIMESTAMP_MICROS) => Type::Timestamp { unit: Unit::Micros, instant: true },
            (_, Old::INTERVAL) => Type::Interval,
            (_, Old::INT_8) => integer(8, true),
            (_, Old::INT_16) => integer(16, true),
            (_, Old::UINT_8) => integer(8, false),
            (_, Old::UINT_16) => integer(16, false),
            (_, Old::UINT_32) => integer(32, false),
            (_, Old::UINT_64) => integer(64, false),
            (None, Old::NONE) => match physical {
                Physical::Int96 => Type::Timestamp { unit: Unit::Nanos, instant: false },
                Physical::Bytes | Physical::FixedBytes(_) if self.binary_as_text && !self.in_variant => Type::TEXT,
                Physical::Int64 => self.arrow_duration().unwrap_or(Type::signed(64)),
                _ => physical.raw_type(),
            },
            _ => physical.raw_type(),
        }
    }

    /// Parquet has no duration, so Arrow writers store a bare INT64 and note its unit.
    fn arrow_duration(&mut self) -> Option<Type> {
        let metadata = self.metadata;
        let leaves = self.arrow_leaves.get_or_insert_with(|| {
            let mut leaves = Vec::new();
            if key_value(metadata, parquet::arrow::ARROW_SCHEMA_META_KEY).is_some()
                && let Ok(schema) = arrow_schema(metadata)
            {
                schema.fields().filter_leaves(|_, field| {
                    leaves.push(field.data_type().clone());
                    false
                });
            }
            leaves
        });
        let unit = match leaves.get(self.next_leaf).filter(|_| leaves.len() == metadata.schema_descr().num_columns())? {
            DataType::Duration(ArrowUnit::Second) => Unit::Seconds,
            DataType::Duration(ArrowUnit::Millisecond) => Unit::Millis,
            DataType::Duration(ArrowUnit::Microsecond) => Unit::Micros,
            DataType::Duration(ArrowUnit::Nanosecond) => Unit::Nanos,
            _ => return None,
        };
        Some(Type::Duration(unit))
    }
}

pub fn arrow_schema(metadata: &FileMetaData) -> Result<arrow::datatypes::Schema> {
    catch_panic(|| Ok(parquet::arrow::parquet_to_arrow_schema(metadata.schema_descr(), metadata.key_value_metadata())?))
}
