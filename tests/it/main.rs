//! The one integration test binary: each further one would link all of arrow again.

mod damage;
mod harness;
mod kernelless;
mod known_files;
mod layouts;
mod load;
mod naive;
mod other_tools;
mod readme;
mod refresh;
mod rendering;
mod sample;
mod service;
mod shaping;
mod sizes;
mod stores;
mod tree;
mod writable;
mod writing;
