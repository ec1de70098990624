//! A SOURCE with `*`, `**`, `?`, `[a-z]` or `{a,b}` in it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::report::{Error, Result};

pub struct Glob {
    whole: GlobMatcher,
    /// The pattern's first part, its first two parts and so on, up to one that may span directories.
    prefixes: Vec<GlobMatcher>,
}

impl Glob {
    /// The directory before the first wildcard, and the pattern below it. `None` if there is no wildcard.
    pub fn split(path: &Path) -> Result<Option<(PathBuf, Self)>> {
        let parts: Vec<_> = path.iter().collect();
        let Some(first) = parts.iter().position(|part| part.as_bytes().iter().any(|byte| b"*?[{".contains(byte)))
        else {
            return Ok(None);
        };
        let pattern: Vec<_> = parts[first..].iter().map(|part| part.to_string_lossy()).collect();
        let compile = |parts: usize| {
            GlobBuilder::new(&pattern[..parts].join("/"))
                .literal_separator(true)
                .build()
                .map(|glob| glob.compile_matcher())
        };
        let plain_parts = pattern.iter().take_while(|part| !part.contains("**")).count();
        let prefixes = (1..=plain_parts).map_while(|parts| compile(parts).ok()).collect();
        Ok(Some((
            parts[..first].iter().collect(),
            Self { whole: compile(pattern.len()).map_err(Error::invalid)?, prefixes },
        )))
    }

    pub fn names(&self, relative: &Path) -> bool {
        self.whole.is_match(relative)
    }

    /// A pattern that names a directory selects all below it.
    pub fn selects(&self, relative: &Path) -> bool {
        relative.ancestors().any(|path| !path.as_os_str().is_empty() && self.names(path))
    }

    pub fn may_lead_to_files(&self, directory: &Path) -> bool {
        self.prefixes.get(directory.iter().count() - 1).is_none_or(|prefix| prefix.is_match(directory))
    }
}
