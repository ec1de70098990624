//! A bucket's URL, taken apart. The key is literal: nothing in it is decoded.

use std::path::{Path, PathBuf};

use object_store::path::Path as Key;

use crate::report::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cloud {
    Amazon,
    Google,
    Azure,
}

pub struct Address {
    pub cloud: Cloud,
    /// The URL of the bucket, such as `s3://lake` or `abfss://lake@account.dfs.core.windows.net`.
    pub root: String,
    pub bucket: String,
}

impl Address {
    pub fn parse(cloud: Cloud, url: &str) -> Result<(Self, PathBuf)> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        let (bucket, host) = match authority.split_once('@') {
            Some(parts) if cloud == Cloud::Azure => parts,
            _ => (authority, ""),
        };
        let is_name = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_$".contains(&byte));
        let is_signed =
            key.split_once('?').is_some_and(|(_, query)| query.contains("sig=") || query.contains("Signature="));
        // The URL is not repeated, because what is wrong with it is often a password.
        if bucket.trim_matches('.').is_empty() || !is_name(bucket) || !is_name(host) || is_signed {
            let form = format!("write the URL as {scheme}://BUCKET/KEY");
            return Err(Error::invalid(form).and("credentials belong in the environment, a server in --endpoint-url"));
        }
        let root = format!("{}://{authority}", scheme.to_ascii_lowercase());
        let address = Self { cloud, root, bucket: bucket.to_owned() };
        let path = PathBuf::from(key.trim_matches('/'));
        key_of(&path).map_err(|error| error.in_file(address.describe(&path)))?;
        Ok((address, path))
    }

    pub fn describe(&self, path: &Path) -> String {
        if path.as_os_str().is_empty() { self.root.clone() } else { format!("{}/{}", self.root, path.display()) }
    }
}

pub fn key_of(path: &Path) -> Result<Key> {
    path.to_str().and_then(|text| Key::parse(text).ok()).ok_or_else(unusable_key)
}

pub fn unusable_key() -> Error {
    Error::invalid("a key must be UTF-8 with no control character, and no part of it may be empty, `.` or `..`")
}
