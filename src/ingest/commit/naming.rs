//! The names of partition directories and of data files.

use std::fmt::Write;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::report::{Error, Kind, Result};
use crate::schema::parse::excerpt;

const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
const MAX_NAME_BYTES: usize = 255;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const EXTENSION: &str = ".parquet";

/// Adds `key=value` to a relative path. Any text comes back, and none can leave the directory.
pub fn push_partition(directory: &mut String, key: &str, value: Option<&[u8]>) -> Result<()> {
    let key = percent_encode(key.as_bytes(), if key.starts_with('.') { NON_ALPHANUMERIC } else { ESCAPED });
    let mut name = format!("{key}=");
    match value {
        None => name += NULL_PARTITION,
        // Readers take these for null, or for an unfinished copy.
        Some(text)
            if text == NULL_PARTITION.as_bytes()
                || text.eq_ignore_ascii_case(b"null")
                || text.ends_with(b"_COPYING_") =>
        {
            text.iter().for_each(|byte| _ = write!(name, "%{byte:02X}"));
        }
        Some(text) => name.extend(percent_encode(text, ESCAPED)),
    }
    if name.len() > MAX_NAME_BYTES {
        let value = excerpt(value.unwrap_or_default());
        let cause = format!("{value} makes a directory name of more than {MAX_NAME_BYTES} bytes");
        return Err(Error::new(Kind::TooLarge, cause));
    }
    directory.extend((!directory.is_empty()).then_some('/'));
    *directory += &name;
    Ok(())
}

/// A `--base-name`.
pub struct Template(String);

impl Template {
    pub fn new(text: &str) -> Result<Self> {
        let template = Self(text.strip_suffix(EXTENSION).unwrap_or(text).to_owned());
        let problem = match template.name(0, "0", "a=0") {
            name if name.contains(['{', '}']) => "may hold only {i}, {uuid} and {partitions} in braces",
            name if name.contains(['/', '\0']) => "cannot hold a slash",
            name if name.starts_with(['.', '_']) => {
                "cannot be empty or start with . or _, since readers skip such files"
            }
            _ => return Ok(template),
        };
        Err(Error::invalid(format_args!("--base-name {problem}")))
    }

    pub fn is_numbered(&self) -> bool {
        self.0.contains("{i}")
    }

    pub fn is_unique(&self) -> bool {
        self.0.contains("{uuid}")
    }

    pub fn name(&self, number: u64, uuid: &str, directory: &str) -> String {
        fill(&self.0, uuid, directory).replace("{i}", &number.to_string()) + EXTENSION
    }

    /// The number in a name that starts like ours, so that new files can sort after it.
    pub fn number_in(&self, name: &str, directory: &str) -> Option<u64> {
        let rest = name.strip_prefix(&fill(self.0.split_once("{i}")?.0, "", directory))?;
        rest[..rest.find(|next: char| !next.is_ascii_digit())?].parse::<u64>().ok().filter(|number| *number < 1 << 62)
    }
}

fn fill(template: &str, uuid: &str, directory: &str) -> String {
    template.replace("{uuid}", uuid).replace("{partitions}", &directory.replace('/', "_"))
}
