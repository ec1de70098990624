//! Object stores and web servers.
//!
//! `bucket` and `web` say what to ask for, `transport` carries every request, and `downloads`
//! sees to it that no byte is asked for twice. No secret gets into an error or a fingerprint.

mod bucket;
mod downloads;
mod fault;
mod options;
mod transport;
mod web;

pub use options::{Environment, RemoteOptions};

use super::{Location, Surroundings, url_scheme};
use crate::report::{Error, Result};
use bucket::Cloud;

pub fn open(url: &str, options: &RemoteOptions, surroundings: &Surroundings) -> Result<Location> {
    let scheme = url_scheme(url).unwrap_or_default().to_ascii_lowercase();
    let cloud = match scheme.as_str() {
        "http" | "https" => return web::open(url, options, surroundings),
        "s3" | "s3a" => Cloud::Amazon,
        "gs" | "gcs" => Cloud::Google,
        "az" | "abfs" | "abfss" => Cloud::Azure,
        _ => {
            let known = "s3://, gs://, az://, abfss://, https://, http:// or file://";
            return Err(Error::invalid(format_args!("{scheme}:// is not a known kind of store; use {known}")));
        }
    };
    bucket::open(cloud, url, options, surroundings)
}
