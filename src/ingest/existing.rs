//! What is at the destination already.

use std::path::{Path, PathBuf};

use crate::cache::Budget;
use crate::report::Result;
use crate::schema::Field;
use crate::store::{Location, Object};
use crate::work::Cancel;

pub struct Table {
    pub fields: Vec<Field>,
}

pub fn refuse_managed_table(_: &Location, _: &Cancel) -> Result<()> {
    Ok(())
}
pub fn data_files(_: &Location, _: &Cancel) -> Result<Vec<Object>> {
    Ok(Vec::new())
}
pub fn partition_of(directory: &Path) -> PathBuf {
    directory.to_owned()
}
pub fn partition_keys(_: &Location, _: &[Object]) -> Result<Vec<String>> {
    Ok(Vec::new())
}
pub fn table(_: &Location, _: &[Object], _: Budget, _: &Cancel) -> Result<Option<Table>> {
    Ok(None)
}
