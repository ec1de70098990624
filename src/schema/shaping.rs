//! Which columns a table shows, under which names and types.

use std::collections::HashMap;
use std::path::PathBuf;

use super::{Field, Type, find_name, no_such_column, read_schema_file};
use crate::report::{Error, Result};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Columns")]
pub struct ShapingOptions {
    /// Only these columns, in this order
    #[arg(long, value_name = "A,B")]
    pub columns: Vec<String>,
    /// Give a column another name
    #[arg(long, value_name = "OLD=NEW")]
    pub rename: Vec<String>,
    /// Fix the columns, their order and their types, from a schema.json or a SQL CREATE TABLE
    #[arg(long, value_name = "FILE")]
    pub schema: Option<PathBuf>,
    /// Add a column with each row's file
    #[arg(long, value_name = "NAME")]
    pub source_column: Option<String>,
    /// Add a column with each row's number in its file, from 1
    #[arg(long, value_name = "NAME")]
    pub row_number_column: Option<String>,
}

/// Where a column's values come from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// The file's column or partition key of exactly this name. `repeat` tells equal names apart.
    Exact {
        name: String,
        repeat: usize,
    },
    /// A name that the user typed, to be matched in each file.
    Typed {
        name: String,
        repeat: usize,
    },
    SourcePath,
    RowNumber,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Column {
    pub name: String,
    pub origin: Origin,
    /// The type that `--schema` gives it.
    pub declared: Option<Type>,
}

#[derive(Debug, Default)]
pub struct Shaping {
    selected: Vec<String>,
    /// Old name, new name.
    renames: Vec<(String, String)>,
    declared: Option<Vec<Field>>,
    added: Vec<Column>,
}

impl Shaping {
    pub fn new(options: &ShapingOptions) -> Result<Self> {
        let rename = |pair: String| match pair.split_once('=') {
            Some((old, new)) => Ok((old.to_owned(), new.to_owned())),
            None => Err(Error::invalid(format_args!("--rename needs OLD=NEW, not {pair:?}"))),
        };
        let added = [(&options.source_column, Origin::SourcePath), (&options.row_number_column, Origin::RowNumber)];
        Ok(Self {
            selected: split_names(&options.columns)?,
            renames: split_names(&options.rename)?.into_iter().map(rename).collect::<Result<_>>()?,
            declared: options.schema.as_deref().map(read_schema_file).transpose()?,
            added: added
                .into_iter()
                .filter_map(|(name, origin)| Some(Column { name: name.clone()?, origin, declared: None }))
                .collect(),
        })
    }

    /// Whether the columns are known without looking at any file.
    pub fn is_declared(&self) -> bool {
        self.declared.is_some()
    }

    /// The names given in options that must match a column of the source.
    pub fn source_names(&self) -> Vec<&str> {
        let shown = match &self.declared {
            Some(fields) => fields.iter().map(|field| field.name.as_str()).collect(),
            None => Vec::from_iter(self.selected.iter().map(String::as_str)),
        };
        let is_ours = |name: &str| {
            let ours = self.renames.iter().map(|(_, new)| new).chain(self.added.iter().map(|column| &column.name));
            !matches!(find_name(ours.map(String::as_str), name), Ok(None))
        };
        shown
            .into_iter()
            .filter(|name| !is_ours(name))
            .chain(self.renames.iter().map(|(old, _)| old.as_str()))
            .collect()
    }

    /// The name in the source of the column that `name` means.
    pub fn stored_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.rename_of(name).ok().flatten().map_or(name, |(old, _)| old)
    }

    /// The columns of a table whose files have the names in `found`, each with its repeat number.
    /// A selected name that these files lack is a column of nulls, since other files have it.
    pub fn columns(&self, found: &[(&str, usize)]) -> Result<Vec<Column>> {
        let mut columns = match &self.declared {
            Some(fields) => self.declared_columns(fields)?,
            None => self.renamed(found)?,
        };
        for added in &self.added {
            match columns.iter().find(|column| column.name == added.name || column.origin == added.origin) {
                None => columns.push(added.clone()),
                Some(column) if column.origin == added.origin => {}
                Some(_) => return Err(Error::invalid(format_args!("there is already a column {:?}", added.name))),
            }
        }
        if self.selected.is_empty() {
            return Ok(columns);
        }
        let names = columns.iter().map(|column| column.name.as_str());
        let mut selected = Vec::new();
        for wanted in &self.selected {
            let position = match (find_name(names.clone(), wanted)?, self.rename_of(wanted)?) {
                (None, Some((_, new))) => find_name(names.clone(), new)?,
                (position, _) => position,
            };
            selected.push(match position {
                Some(position) => columns[position].clone(),
                None if self.is_declared() => return Err(no_such_column(names, wanted)),
                None => self.typed(wanted, 0, None)?,
            });
        }
        let unnamed: Vec<_> =
            self.added.iter().filter(|added| selected.iter().all(|column| column.origin != added.origin)).collect();
        selected.extend(unnamed.into_iter().cloned());
        Ok(selected)
    }

    fn declared_columns(&self, fields: &[Field]) -> Result<Vec<Column>> {
        let mut repeats = HashMap::new();
        let column = |field: &Field| {
            let repeat = *repeats.entry(field.name.clone()).and_modify(|repeat| *repeat += 1).or_insert(0);
            self.typed(&field.name, repeat, Some(field.ty.clone()))
        };
        fields.iter().map(column).collect()
    }

    fn renamed(&self, found: &[(&str, usize)]) -> Result<Vec<Column>> {
        let exact = |&(name, repeat): &(&str, usize)| Column {
            name: name.to_owned(),
            origin: Origin::Exact { name: name.to_owned(), repeat },
            declared: None,
        };
        let mut columns: Vec<Column> = found.iter().map(exact).collect();
        let mut renamed = Vec::new();
        for (old, new) in &self.renames {
            if let Some(position) = find_name(found.iter().map(|(name, _)| *name), old)? {
                columns[position].name.clone_from(new);
                renamed.push(new);
            }
        }
        match renamed.into_iter().find(|new| columns.iter().filter(|column| column.name == **new).count() > 1) {
            Some(new) => Err(Error::invalid(format_args!("--rename would give two columns the name {new:?}"))),
            None => Ok(columns),
        }
    }

    /// The rename that `name` stands for, as its new name or else as its old one.
    fn rename_of(&self, name: &str) -> Result<Option<&(String, String)>> {
        let position = match find_name(self.renames.iter().map(|(_, new)| new.as_str()), name)? {
            None => find_name(self.renames.iter().map(|(old, _)| old.as_str()), name)?,
            position => position,
        };
        Ok(position.map(|position| &self.renames[position]))
    }

    fn typed(&self, name: &str, repeat: usize, declared: Option<Type>) -> Result<Column> {
        if let Some(position) = find_name(self.added.iter().map(|column| column.name.as_str()), name)? {
            return Ok(self.added[position].clone());
        }
        let (stored, shown) = self.rename_of(name)?.map_or((name, name), |(old, new)| (old, new));
        Ok(Column { name: shown.to_owned(), origin: Origin::Typed { name: stored.to_owned(), repeat }, declared })
    }
}

/// Each list is one CSV record, so `"a,b",c` is two names.
pub fn split_names(lists: &[String]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for list in lists {
        let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(list.as_bytes());
        for record in reader.records() {
            names.extend(record.map_err(Error::invalid)?.iter().map(str::to_owned));
        }
    }
    Ok(names)
}
