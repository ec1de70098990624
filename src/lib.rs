//! parquetfs shows Parquet datasets as text files. `docs/architecture.md` has the map.
//!
//! A module imports only from those listed before it.

pub mod report;

pub mod units;

pub mod work;

pub mod cache;

pub mod store;

pub mod schema;

pub mod ingest;
