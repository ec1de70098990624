//! The names in `columns/`: one file for each column, and unlisted projections such as `a,b.csv`.

use std::collections::HashSet;
use std::ffi::OsStr;

use super::{Child, Content, Entries, MAX_NAME_BYTES};
use crate::report::{Kind, Result};
use crate::schema::{Column, UniqueNames, find_name, no_such_column};
use crate::text::Format;

/// The columns' file names, without an extension.
fn stems(columns: &[Column]) -> Vec<String> {
    let escape = |letter: char| match letter {
        _ if letter == '/' || letter == '%' || letter.is_control() => {
            letter.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect()
        }
        _ => letter.to_string(),
    };
    let escaped: Vec<String> = columns.iter().map(|column| column.name.chars().map(escape).collect()).collect();
    UniqueNames { max_bytes: MAX_NAME_BYTES - ".jsonl".len(), ignore_case: false }.assign(&escaped)
}

impl Entries {
    pub fn of_columns(columns: &[Column]) -> Self {
        let mut entries = Self::default();
        for (stem, column) in stems(columns).into_iter().zip(columns) {
            entries.add(
                stem + ".txt",
                Child::Text(Content::Rows(Format::Column, Some(vec![column.clone()]))),
                &HashSet::new(),
            );
        }
        entries
    }
}

/// `None` for a name that is not of the form `a,b.csv`.
pub fn projection(columns: &[Column], name: &OsStr) -> Result<Option<Child>> {
    let Some((list, extension)) = name.to_str().and_then(|name| name.rsplit_once('.')) else { return Ok(None) };
    let Some(format) = Format::OF_TABLES.into_iter().find(|format| format.extension() == extension) else {
        return Ok(None);
    };
    let (stems, names) = (stems(columns), columns.iter().map(|column| column.name.as_str()));
    let by_stem = |wanted: &str| stems.iter().position(|stem| stem == wanted);
    let find = |wanted: &str| {
        let decoded = percent_encoding::percent_decode_str(wanted).decode_utf8_lossy();
        let position =
            by_stem(wanted).map_or_else(|| find_name(names.clone(), &decoded), |position| Ok(Some(position)));
        position?.map(|position| columns[position].clone()).ok_or_else(|| no_such_column(names.clone(), &decoded))
    };
    let picked: Result<Vec<Column>> = if by_stem(list).is_some() {
        vec![find(list)].into_iter().collect()
    } else {
        list.split(',').map(find).collect()
    };
    Ok(Some(Child::Text(Content::Rows(format, Some(picked.map_err(|error| error.with_kind(Kind::NotFound))?)))))
}
