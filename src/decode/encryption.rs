//! Parquet modular encryption. The crate opens the footer; it offers no way to open one page, so that is here.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use aes_gcm::AesGcm;
use aes_gcm::aead::consts::U12;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::aes::{Aes128, Aes192, Aes256};
use bytes::Bytes;
use ctr::Ctr32BE;
use ctr::cipher::{KeyIvInit, StreamCipher};
use parquet::encryption::decrypt::FileDecryptionProperties;
use parquet::file::column_crypto_metadata::ColumnCryptoMetaData;
use serde::Deserialize;

use super::thrift::Thrift;
use crate::report::{Context, Error, Result};

const NONCE_LEN: usize = 12;

pub struct Keys(Arc<FileDecryptionProperties>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyFile {
    footer: String,
    #[serde(default)]
    columns: HashMap<String, String>,
    aad_prefix: Option<String>,
}

impl Keys {
    /// No error quotes the file, since that would show a key.
    pub fn read(path: &Path) -> Result<Self> {
        let form = || {
            let form = r#"expected a key, or {"footer": KEY, "columns": {"NAME": KEY}, "aad_prefix": "TEXT"}"#;
            Error::invalid(format_args!("{form}, where a key is 32, 48 or 64 hex digits")).in_file(path.display())
        };
        let key = |digits: &str| {
            hex::decode(digits.trim()).ok().filter(|key| matches!(key.len(), 16 | 24 | 32)).ok_or_else(form)
        };
        let text = std::fs::read_to_string(path).in_file(path.display())?;
        let file = match text.trim_start().starts_with('{') {
            true => serde_json::from_str(&text).map_err(|_| form())?,
            false => KeyFile { footer: text, columns: HashMap::new(), aad_prefix: None },
        };
        let mut builder = FileDecryptionProperties::builder(key(&file.footer)?);
        for (name, digits) in &file.columns {
            builder = builder.with_column_key(name, key(digits)?);
        }
        if let Some(prefix) = file.aad_prefix {
            builder = builder.with_aad_prefix(prefix.into_bytes());
        }
        Ok(Self(builder.build()?))
    }
}

pub struct FileCipher {
    keys: Arc<FileDecryptionProperties>,
    file_aad: Vec<u8>,
    /// Whether page bodies use AES-CTR rather than AES-GCM.
    counter_mode: bool,
}

/// Which encrypted piece of a column chunk is meant.
#[derive(Clone, Copy)]
pub struct Module {
    pub group: usize,
    pub leaf: usize,
    /// `None` for the dictionary.
    pub data_page: Option<usize>,
    pub header: bool,
}

impl FileCipher {
    /// `None` for a file that is not encrypted.
    pub fn new(keys: &Keys, footer: &[u8], encrypted_footer: bool) -> Option<Self> {
        let algorithm_field = if encrypted_footer { 1 } else { 8 };
        let mut cipher = None;
        Thrift { rest: footer }.fields(|thrift, field| {
            if field.id != algorithm_field {
                return thrift.skip(field);
            }
            thrift.fields(|thrift, algorithm| {
                let (mut stored_prefix, mut unique) = (None, &[][..]);
                thrift.fields(|thrift, field| match field.id {
                    1 => thrift.binary().map(|prefix| stored_prefix = Some(prefix)),
                    2 => thrift.binary().map(|bytes| unique = bytes),
                    _ => thrift.skip(field),
                })?;
                let prefix = keys.0.aad_prefix().map(Vec::as_slice).or(stored_prefix).unwrap_or_default();
                cipher = Some(Self {
                    keys: keys.0.clone(),
                    file_aad: [prefix, unique].concat(),
                    counter_mode: algorithm.id == 2,
                });
                Some(())
            })
        });
        cipher
    }

    pub fn properties(&self) -> Arc<FileDecryptionProperties> {
        self.keys.clone()
    }

    pub fn key(&self, column: &ColumnCryptoMetaData) -> Option<Vec<u8>> {
        let key = match column {
            ColumnCryptoMetaData::ENCRYPTION_WITH_FOOTER_KEY => self.keys.footer_key(None),
            ColumnCryptoMetaData::ENCRYPTION_WITH_COLUMN_KEY(own) => {
                self.keys.column_key(&own.path_in_schema.join("."), None)
            }
        };
        key.ok().map(|key| key.into_owned())
    }

    /// `stored` is a length, a nonce and the ciphertext.
    pub fn decrypt(&self, key: &[u8], module: Module, stored: &[u8]) -> Result<Bytes> {
        let kind = u8::from(module.data_page.is_none()) + if module.header { 4 } else { 2 };
        let mut aad = [&self.file_aad[..], &[kind]].concat();
        for ordinal in [module.group, module.leaf].into_iter().chain(module.data_page) {
            aad.extend_from_slice(&(ordinal as u16).to_le_bytes());
        }
        let opened = stored.get(4..).and_then(<[u8]>::split_first_chunk::<NONCE_LEN>).and_then(|(nonce, msg)| {
            macro_rules! open_with {
                ($aes:ty) => {
                    if self.counter_mode && !module.header {
                        let mut plain = msg.to_vec();
                        let counter = [&nonce[..], &1_u32.to_be_bytes()].concat();
                        Ctr32BE::<$aes>::new_from_slices(key, &counter).ok()?.apply_keystream(&mut plain);
                        Some(plain)
                    } else {
                        AesGcm::<$aes, U12>::new_from_slice(key)
                            .ok()?
                            .decrypt(nonce.into(), Payload { msg, aad: &aad })
                            .ok()
                    }
                };
            }
            match key.len() {
                16 => open_with!(Aes128),
                24 => open_with!(Aes192),
                _ => open_with!(Aes256),
            }
        });
        opened
            .map(Bytes::from)
            .ok_or_else(|| Error::unsupported("a page does not decrypt: the key is wrong or the file was altered"))
    }
}
