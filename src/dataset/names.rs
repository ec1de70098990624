//! What a name in the source says: whether it is data, whether it is a partition, and its order.

use std::cmp::Ordering;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use percent_encoding::{CONTROLS, percent_decode, percent_encode};

use super::Key;

const NULL_PARTITION: &[u8] = b"__HIVE_DEFAULT_PARTITION__";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Data,
    /// Data if it has the Parquet magic.
    InDoubt,
    Other,
}

fn strip_suffix_in_any_case<'a>(name: &'a [u8], suffix: &str) -> Option<&'a [u8]> {
    let (stem, end) = name.split_at_checked(name.len().checked_sub(suffix.len())?)?;
    end.eq_ignore_ascii_case(suffix.as_bytes()).then_some(stem)
}

/// The name without its Parquet extension, if it has one.
pub fn parquet_stem(name: &OsStr) -> Option<&OsStr> {
    [".parquet", ".parq", ".pq"]
        .iter()
        .find_map(|suffix| strip_suffix_in_any_case(name.as_bytes(), suffix))
        .map(OsStr::from_bytes)
}

/// Writers' markers, staging areas and sidecars.
pub fn is_hidden(name: &OsStr, is_directory: bool) -> bool {
    let bytes = name.as_bytes();
    bytes.starts_with(b".")
        || bytes.starts_with(b"_") && !(is_directory && partition_key(name).is_some())
        || bytes.ends_with(b"_$folder$")
        || bytes.ends_with(b"._COPYING_")
}

/// `chosen` is for a file in a `key=value` directory, or one that a glob names.
pub fn judge(name: &OsStr, chosen: bool) -> Verdict {
    let bytes = name.as_bytes();
    if parquet_stem(name).is_some() {
        return Verdict::Data;
    }
    let is_temporary =
        [".bak", ".tmp", ".inprogress", "~"].iter().any(|suffix| strip_suffix_in_any_case(bytes, suffix).is_some());
    let looks_like_data = match bytes.iter().rposition(|byte| *byte == b'.').map(|dot| &bytes[dot + 1..]) {
        None => true,
        Some([b'c', digits @ ..]) if digits.len() >= 3 && digits.iter().all(u8::is_ascii_digit) => true,
        Some(_) => bytes.windows(9).any(|part| part.eq_ignore_ascii_case(b".parquet.")),
    };
    if (looks_like_data || chosen) && !is_temporary { Verdict::InDoubt } else { Verdict::Other }
}

pub fn partition_key(directory: &OsStr) -> Option<Key> {
    let bytes = directory.as_bytes();
    let equals = bytes.iter().position(|byte| *byte == b'=').filter(|at| *at > 0)?;
    // Escapes that do not make UTF-8 were not meant as escapes.
    let decode = |text: &[u8]| match (percent_decode(text).decode_utf8(), str::from_utf8(text)) {
        (Ok(decoded), _) => decoded.into_owned(),
        (_, Ok(text)) => text.to_owned(),
        _ => percent_encode(text, CONTROLS).to_string(),
    };
    let value = &bytes[equals + 1..];
    Some(Key { name: decode(&bytes[..equals]), value: (value != NULL_PARTITION).then(|| decode(value)) })
}

/// Byte order, but runs of digits compare as numbers.
pub fn natural_order(a: &OsStr, b: &OsStr) -> Ordering {
    fn take_number<'a>(rest: &mut &'a [u8]) -> (usize, &'a [u8]) {
        let (digits, after) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        *rest = after;
        let digits = &digits[digits.iter().take_while(|digit| **digit == b'0').count()..];
        (digits.len(), digits)
    }
    let (mut left, mut right) = (a.as_bytes(), b.as_bytes());
    loop {
        let order = match (left.first(), right.first()) {
            (None, None) => return a.cmp(b),
            (Some(b'0'..=b'9'), Some(b'0'..=b'9')) => take_number(&mut left).cmp(&take_number(&mut right)),
            _ => left.split_off_first().cmp(&right.split_off_first()),
        };
        if order.is_ne() {
            return order;
        }
    }
}
