//! Pages of keys to directories.
//!
//! The client fails a whole page on one key that is no path, and takes the folder marker `a/` for
//! a file `a`. So `mend` first renames both kinds to a [`PLACEHOLDER`] in the deepest directory
//! that they imply, and `Tree` keeps that directory and leaves the placeholder out.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use object_store::path::PathPart;
use quick_xml::escape::{escape, unescape};

use crate::report::{Error, Kind, Result};
use crate::store::remote::fault::inside;
use crate::store::{Listing, Object};

/// Also the name of the empty object that keeps a new directory in being.
pub const PLACEHOLDER: &str = ".parquetfs-directory";

/// The elements that hold a key or a prefix, in the dialect of S3 and GCS and in that of Azure.
const DIALECTS: [(&str, &[&str]); 2] = [("ListBucketResult", &["Key", "Prefix"]), ("EnumerationResults", &["Name"])];

/// Calls `note` with each key that cannot be shown.
pub fn mend(page: &[u8], note: impl Fn(&str)) -> Result<String> {
    let page = String::from_utf8_lossy(page);
    // The client would take any other document, such as a proxy's login page, for an empty directory.
    let is_root = |root: &str| page.trim_end().strip_suffix('>').is_some_and(|page| page.ends_with(root));
    let Some((_, elements)) = DIALECTS.iter().find(|(root, _)| is_root(root)) else {
        return Err(Error::new(Kind::Unavailable, "the reply is not a listing; check the endpoint"));
    };
    if inside(&page, "IsTruncated") == Some("true") && inside(&page, "NextContinuationToken").is_none_or(str::is_empty)
    {
        return Err(Error::unsupported("the server cut a listing short; it must support ListObjectsV2"));
    }
    let mut mended = String::with_capacity(page.len());
    for piece in page.split_inclusive('<') {
        let (tag, text) = piece.strip_suffix('<').and_then(|piece| piece.split_once('>')).unwrap_or_default();
        let (element, attributes) = tag.split_once(' ').unwrap_or((tag, ""));
        if !elements.contains(&element) || text.is_empty() || attributes.ends_with('/') {
            mended.push_str(piece);
            continue;
        }
        let key = match attributes.contains("Encoded=\"true\"") {
            true => percent_encoding::percent_decode_str(text).decode_utf8_lossy(),
            // A reference that XML forbids stands for a control character.
            false => unescape(text).unwrap_or_else(|_| text.replace('&', "\0").into()),
        };
        let is_prefix = element == "Prefix" || mended.ends_with("<BlobPrefix><");
        let usable = usable_directories(&key);
        let name = &key[usable.len()..];
        if is_usable(name) || is_prefix && name.is_empty() {
            mended.push_str(piece);
            continue;
        }
        if !name.is_empty() {
            note(&key);
        }
        mended.extend([element, ">", &escape(usable), PLACEHOLDER, "<"]);
    }
    Ok(mended)
}

fn is_usable(name: &str) -> bool {
    !name.is_empty() && PathPart::parse(name).is_ok()
}

/// The longest start of `key` that is made of usable names, each with its slash.
fn usable_directories(key: &str) -> &str {
    let directories = key.split_inclusive('/').take_while(|part| part.strip_suffix('/').is_some_and(is_usable));
    &key[..directories.map(str::len).sum()]
}

/// The listings of one directory and of those found below it.
pub struct Tree {
    root: PathBuf,
    pub listings: HashMap<PathBuf, Listing>,
}

impl Tree {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), listings: HashMap::from([(root.to_owned(), Listing::default())]) }
    }

    pub fn add_file(&mut self, object: Object) {
        let listing = object.path.parent().and_then(|parent| self.add_directory(parent));
        if let Some(listing) = listing.filter(|_| !object.path.ends_with(PLACEHOLDER)) {
            listing.files.push(object);
        }
    }

    /// `None` for what is no directory below the root.
    pub fn add_directory(&mut self, path: &Path) -> Option<&mut Listing> {
        if !self.listings.contains_key(path) {
            let name = path.file_name().filter(|&name| name != PLACEHOLDER && path.starts_with(&self.root))?;
            self.add_directory(path.parent()?)?.directories.push(name.to_owned());
            self.listings.insert(path.to_owned(), Listing::default());
        }
        self.listings.get_mut(path)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn markers_and_unusable_keys_become_placeholders() {
        let page = |entry: &str| format!("<EnumerationResults><Blobs>{entry}</Blobs></EnumerationResults>");
        let noted = RefCell::new(Vec::new());
        for (given, wanted) in [
            ("<Blob><Name>a&amp;b/c</Name></Blob>", "<Blob><Name>a&amp;b/c</Name></Blob>"),
            ("<BlobPrefix><Name>a/</Name></BlobPrefix>", "<BlobPrefix><Name>a/</Name></BlobPrefix>"),
            ("<Blob><Name>a&amp;b/</Name></Blob>", "<Blob><Name>a&amp;b/*</Name></Blob>"),
            ("<Blob><Name>a/../b</Name></Blob>", "<Blob><Name>a/*</Name></Blob>"),
            ("<Blob><Name>a/&#1;</Name></Blob>", "<Blob><Name>a/*</Name></Blob>"),
            ("<Blob><Name Encoded=\"true\">a%2F%02</Name></Blob>", "<Blob><Name>a/*</Name></Blob>"),
        ] {
            let mended = mend(page(given).as_bytes(), |key| noted.borrow_mut().push(key.to_owned())).unwrap();
            assert_eq!(mended, page(&wanted.replace('*', PLACEHOLDER)));
        }
        assert_eq!(noted.into_inner().len(), 3);
    }

    #[test]
    fn what_is_not_a_whole_listing_is_an_error() {
        let no_way_on = "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>";
        for page in ["", "<html></html>", "<ListBucketResult><Contents>", no_way_on] {
            assert!(mend(page.as_bytes(), |_| ()).is_err(), "{page}");
        }
    }
}
