//! A Delta table's columns, and where each file stores them.

use std::sync::Arc;

use delta_kernel::Snapshot;
use delta_kernel::schema::{DataType, MetadataValue, PrimitiveType, StructField};
use delta_kernel::table_features::ColumnMappingMode;
use parking_lot::Mutex;

use crate::cache::Fingerprint;
use crate::report::Result;
use crate::schema::{Field, FileSchema, Node, Shape, StoredColumn, Type, Unit, find_name};

pub struct DeltaSchema {
    pub identity: Fingerprint,
    pub table_id: String,
    /// Without the partition columns.
    columns: Vec<StructField>,
    /// The partition columns below SOURCE.
    pub keys: Vec<DeltaKey>,
    mode: ColumnMappingMode,
    /// The last file schema seen and what it became, so that files go on sharing one.
    last_arranged: Mutex<Option<(Arc<FileSchema>, Arc<FileSchema>)>>,
}

pub struct DeltaKey {
    pub name: String,
    pub stored_name: String,
    pub ty: Type,
}

impl DeltaSchema {
    /// `keys_above` are the keys of the directories between the table and SOURCE.
    pub fn new(snapshot: &Snapshot, keys_above: &[String]) -> Result<Self> {
        let (schema, configuration) = (snapshot.schema(), snapshot.table_configuration());
        let (mode, partition_names) =
            (configuration.column_mapping_mode(), configuration.metadata().partition_columns());
        let partition_fields = partition_names
            .iter()
            .filter_map(|name| schema.fields().find(|field| field.name.eq_ignore_ascii_case(name)));
        let columns = schema
            .fields()
            .filter(|field| partition_fields.clone().all(|key| key.name != field.name))
            .cloned()
            .collect();
        let key = |field: &StructField| DeltaKey {
            name: field.name.clone(),
            stored_name: field.physical_name(mode).to_owned(),
            ty: type_of(&field.data_type),
        };
        Ok(Self {
            identity: Fingerprint::of((configuration.metadata().schema_string(), partition_names, mode as u8)),
            table_id: configuration.metadata().id().to_owned(),
            keys: partition_fields.clone().map(key).filter(|key| !keys_above.contains(&key.stored_name)).collect(),
            columns,
            mode,
            last_arranged: Mutex::default(),
        })
    }

    /// For a table with no file.
    pub fn fields(&self) -> Vec<Field> {
        let keys = self.keys.iter().map(|key| Field { name: key.name.clone(), ty: key.ty.clone() });
        self.columns.iter().map(field_of).chain(keys).collect()
    }

    /// The file's columns under the table's names and in its order, without those that it has dropped.
    pub fn arrange(&self, stored: &Arc<FileSchema>) -> Arc<FileSchema> {
        let mut last = self.last_arranged.lock();
        if let Some((_, arranged)) = last.as_ref().filter(|(before, _)| Arc::ptr_eq(before, stored)) {
            return arranged.clone();
        }
        let nodes: Vec<_> = stored.columns.iter().map(|column| (column.name.clone(), column.node.clone())).collect();
        let column = |field: &StructField| {
            let parquet = self.position(field, &nodes).and_then(|position| stored.columns[position].parquet.clone());
            StoredColumn { name: field.name.clone(), node: self.node(field, &nodes), parquet }
        };
        last.insert((stored.clone(), Arc::new(FileSchema::of(self.columns.iter().map(column).collect())))).1.clone()
    }

    fn position(&self, field: &StructField, stored: &[(String, Node)]) -> Option<usize> {
        match field.metadata.get("delta.columnMapping.id") {
            Some(MetadataValue::Number(id))
                if self.mode == ColumnMappingMode::Id && stored.iter().any(|(_, node)| node.field_id.is_some()) =>
            {
                stored.iter().position(|(_, node)| node.field_id.map(i64::from) == Some(*id))
            }
            _ => find_name(stored.iter().map(|(name, _)| name.as_str()), field.physical_name(self.mode)).ok()?,
        }
    }

    fn node(&self, field: &StructField, stored: &[(String, Node)]) -> Node {
        let Some(position) = self.position(field, stored) else { return Node::absent(type_of(&field.data_type)) };
        let mut node = stored[position].1.clone();
        self.arrange_node(&mut node, &field.data_type);
        node
    }

    fn arrange_node(&self, node: &mut Node, ty: &DataType) {
        match (&mut node.shape, ty) {
            (Shape::Struct(stored), DataType::Struct(fields)) => {
                *stored = fields.fields().map(|field| (field.name.clone(), self.node(field, stored))).collect();
            }
            (Shape::Struct(parts), DataType::Variant(_)) => node.shape = Shape::Variant(std::mem::take(parts)),
            (Shape::List(_, element), DataType::Array(array)) => self.arrange_node(element, array.element_type()),
            (Shape::Map(_, key, value), DataType::Map(map)) => {
                self.arrange_node(key, map.key_type());
                self.arrange_node(value, map.value_type());
            }
            (Shape::Leaf(leaf), DataType::Primitive(PrimitiveType::String)) if leaf.ty == Type::BINARY => {
                leaf.ty = Type::TEXT
            }
            _ => {}
        }
    }
}

fn field_of(field: &StructField) -> Field {
    Field { name: field.name.clone(), ty: type_of(&field.data_type) }
}

fn type_of(ty: &DataType) -> Type {
    match ty {
        DataType::Array(array) => Type::List(type_of(array.element_type()).into()),
        DataType::Map(map) => Type::Map(type_of(map.key_type()).into(), type_of(map.value_type()).into()),
        DataType::Struct(fields) => Type::Struct(fields.fields().map(field_of).collect()),
        DataType::Variant(_) => Type::Variant,
        DataType::Primitive(primitive) => match primitive {
            PrimitiveType::Boolean => Type::Boolean,
            PrimitiveType::Byte => Type::signed(8),
            PrimitiveType::Short => Type::signed(16),
            PrimitiveType::Integer => Type::signed(32),
            PrimitiveType::Long => Type::signed(64),
            PrimitiveType::Float => Type::Float { bits: 32 },
            PrimitiveType::Double => Type::Float { bits: 64 },
            PrimitiveType::Decimal(decimal) => {
                Type::Decimal { precision: decimal.precision().into(), scale: decimal.scale().into() }
            }
            PrimitiveType::Binary => Type::BINARY,
            PrimitiveType::Date => Type::Date,
            PrimitiveType::Timestamp => Type::Timestamp { unit: Unit::Micros, instant: true },
            PrimitiveType::TimestampNtz => Type::Timestamp { unit: Unit::Micros, instant: false },
            _ => Type::TEXT,
        },
    }
}
