//! Fits a stored column to the type that `--schema` declares for it.

use super::{Node, Shape, Type, find_name};
use crate::report::{Error, Result};

impl Node {
    /// Marks the leaves that need converting. Fails where no value could fit, or a field would be lost.
    pub fn conform(&mut self, declared: &Type) -> Result<()> {
        match (&mut self.shape, declared) {
            (Shape::Absent(ty), _) => *ty = declared.clone(),
            (_, Type::Variant) => {}
            (Shape::Leaf(leaf), _) if declared.spells_like(&leaf.ty) => {}
            (Shape::Leaf(leaf), _) if !declared.is_nested() => leaf.convert_to = Some(declared.clone()),
            // A nested value's text is JSON.
            (_, Type::Text { .. } | Type::Json) => {}
            (Shape::List(_, element), Type::List(ty)) => element.conform(ty)?,
            (Shape::Map(_, key, value), Type::Map(key_type, value_type)) => {
                key.conform(key_type)?;
                value.conform(value_type)?;
            }
            (Shape::Struct(stored), Type::Struct(fields)) => {
                let mut arranged = Vec::new();
                for field in fields {
                    let position = find_name(stored.iter().map(|(name, _)| name.as_str()), &field.name)?;
                    let mut node =
                        position.map_or_else(|| Node::absent(Type::Null), |position| stored.remove(position).1);
                    node.conform(&field.ty)?;
                    arranged.push((field.name.clone(), node));
                }
                if let Some((lost, _)) = stored.first() {
                    return Err(Error::corrupt(format_args!("its field {lost:?} has no place in {declared}")));
                }
                *stored = arranged;
            }
            _ => return Err(Error::corrupt(format_args!("{} does not fit {declared}", self.ty()))),
        }
        Ok(())
    }
}
