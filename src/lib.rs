//! parquetfs shows Parquet datasets as text files. `docs/architecture.md` has the map.
//!
//! A module imports only from those listed before it.

#[cfg(not(all(target_os = "linux", target_endian = "little", target_pointer_width = "64")))]
compile_error!("parquetfs needs 64-bit little-endian Linux");

pub mod report;

pub mod units;

pub mod work;

mod vectors;

pub mod cache;

pub mod store;

pub mod schema;

pub mod decode;

pub mod text;

pub mod index;

pub mod dataset;

pub mod refresh;

pub mod view;

pub mod ingest;

pub mod tree;

pub mod fs;

pub mod fuse;

pub mod mount;

pub mod cli;
