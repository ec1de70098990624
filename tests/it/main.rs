//! The one integration test binary: each further one would link all of arrow again.

mod harness;
mod stores;
mod writing;
