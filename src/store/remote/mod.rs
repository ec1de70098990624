//! Object stores and web servers.

use super::{Location, Surroundings};
use crate::report::{Error, Result};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Object stores")]
pub struct RemoteOptions {}

pub fn open(_url: &str, _options: &RemoteOptions, _surroundings: &Surroundings) -> Result<Location> {
    Err(Error::unsupported("only local sources are supported"))
}
