//! Arguments and messages.

mod cat;
mod check;
mod fstab;
mod generate;
mod index;
mod logging;
mod mount;
mod progress;
mod source;
mod status;
mod write;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::report::Result;

const EXAMPLES: &str = "\
Examples:
  parquetfs mount trips/ ~/mnt && head ~/mnt/tables/all.csv
  parquetfs mount s3://bucket/prefix ~/lake --no-sign-request
  parquetfs cat 'logs/**/*.parquet' --columns time,message | grep ERROR
  parquetfs write orders.csv orders/ --partition-by day";

/// Parquet datasets as CSV, TSV and JSON Lines files
#[derive(Parser)]
#[command(name = "parquetfs", version, after_help = EXAMPLES, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Mount(Box<mount::MountCommand>),
    /// End a mount, a dead one included
    Unmount {
        mountpoint: PathBuf,
        /// Detach it even while programs are using it
        #[arg(long, short)]
        force: bool,
    },
    Status(status::StatusCommand),
    Cat(Box<cat::CatCommand>),
    Index(Box<index::IndexCommand>),
    Check(Box<check::CheckCommand>),
    Write(Box<write::WriteCommand>),
    #[command(hide = true, subcommand)]
    Generate(generate::GenerateCommand),
    #[command(hide = true, name = crate::mount::REPLAY_COMMAND)]
    ReplayEvents {
        mountpoint: PathBuf,
        device: u64,
    },
}

pub fn main() -> ExitCode {
    let cli = Cli::parse_from(fstab::translate(std::env::args_os().collect()));
    logging::quiet_panics();
    run(cli.command).unwrap_or_else(|error| {
        eprintln!("parquetfs: {error}");
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Mount(command) => return command.run(),
        Command::Unmount { mountpoint, force } => crate::mount::unmount(&mountpoint, force)?,
        Command::Status(command) => command.run()?,
        Command::Cat(command) => command.run()?,
        Command::Index(command) => command.run()?,
        Command::Check(command) => return Ok(command.run()),
        Command::Write(command) => command.run()?,
        Command::Generate(command) => command.run()?,
        Command::ReplayEvents { mountpoint, device } => crate::mount::replay_from_stdin(&mountpoint, device)?,
    }
    Ok(ExitCode::SUCCESS)
}
