//! Man pages and shell completions, for packaging.

use std::path::PathBuf;

use clap::CommandFactory;

use super::Cli;
use crate::report::{Context, Result};

#[derive(clap::Subcommand)]
pub enum GenerateCommand {
    Man { directory: PathBuf },
    Completions { shell: clap_complete::Shell },
}

impl GenerateCommand {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Man { directory } => {
                clap_mangen::generate_to(Cli::command(), &directory).in_file(directory.display())?
            }
            Self::Completions { shell } => {
                clap_complete::generate(shell, &mut Cli::command(), "parquetfs", &mut std::io::stdout())
            }
        }
        Ok(())
    }
}
