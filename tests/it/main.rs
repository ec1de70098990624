//! The one integration test binary: each further one would link all of arrow again.

mod harness;
mod kernelless;
mod known_files;
mod naive;
mod rendering;
mod sample;
mod sizes;
mod stores;
mod tree;
mod writing;
