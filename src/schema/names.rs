//! Matching the names that users type, and telling equal names apart.

use std::collections::HashSet;

use crate::report::{Error, Result};

/// The position of the name that equals `wanted`, else of the only one that does in any letter case.
pub fn find_name<'a>(names: impl Iterator<Item = &'a str> + Clone, wanted: &str) -> Result<Option<usize>> {
    if let Some(exact) = names.clone().position(|name| name == wanted) {
        return Ok(Some(exact));
    }
    let folded = wanted.to_lowercase();
    let mut alike = names.enumerate().filter(|(_, name)| name.to_lowercase() == folded);
    let Some((position, first)) = alike.next() else { return Ok(None) };
    match alike.find(|(_, other)| *other != first) {
        Some((_, second)) => Err(Error::invalid(format_args!(
            "{wanted:?} could mean the column {first:?} or {second:?}; give it in its exact letter case"
        ))),
        None => Ok(Some(position)),
    }
}

pub fn no_such_column<'a>(names: impl Iterator<Item = &'a str>, wanted: &str) -> Error {
    let folded = wanted.to_lowercase();
    let error = Error::invalid(format_args!("there is no column {wanted:?}"));
    match names.min_by_key(|name| strsim::damerau_levenshtein(&name.to_lowercase(), &folded)) {
        Some(nearest) => error.and(format_args!("the nearest is {nearest:?}")),
        None => error,
    }
}

/// Gives repeated, empty and over-long names a suffix that depends only on the names and their order.
pub struct UniqueNames {
    pub max_bytes: usize,
    pub ignore_case: bool,
}

impl UniqueNames {
    pub fn assign(&self, names: &[impl AsRef<str>]) -> Vec<String> {
        let mut taken = HashSet::new();
        let mut claim = |name: &str| taken.insert(if self.ignore_case { name.to_lowercase() } else { name.to_owned() });
        // Names that are fine keep themselves, even where a suffix would have produced them.
        let kept: Vec<bool> = names
            .iter()
            .map(AsRef::as_ref)
            .map(|name| (1..=self.max_bytes).contains(&name.len()) && claim(name))
            .collect();
        let mut assigned = Vec::with_capacity(names.len());
        let mut next_suffix = std::collections::HashMap::new();
        for (name, kept) in names.iter().map(AsRef::as_ref).zip(kept) {
            let mut candidate = name.to_owned();
            let stem = &name[..name.floor_char_boundary(self.max_bytes.saturating_sub(8))];
            while !kept && (candidate == name || !claim(&candidate)) {
                let suffix = next_suffix.entry(stem).or_insert(if stem == name && !name.is_empty() { 1 } else { 0 });
                *suffix += 1;
                candidate = format!("{stem}_{suffix}");
            }
            assigned.push(candidate);
        }
        assigned
    }
}
