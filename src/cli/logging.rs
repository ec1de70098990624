//! Where log lines go. Only this crate's are kept, since a client library's may hold a signed URL.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::Path;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

use crate::report::{Context, Result};

pub enum Destination<'a> {
    Terminal,
    Journal,
    File(&'a Path),
}

/// `PARQUETFS_LOG=debug` shows more.
pub fn start(destination: Destination) -> Result<()> {
    let level = std::env::var("PARQUETFS_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    let writer = match destination {
        Destination::Terminal => BoxMakeWriter::new(io::stderr),
        Destination::Journal => BoxMakeWriter::new(|| Syslog),
        Destination::File(path) => BoxMakeWriter::new(
            File::options().create(true).append(true).mode(0o600).open(path).in_file(path.display())?,
        ),
    };
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_target(false)
        .with_ansi(false)
        .log_internal_errors(false);
    let lines = if matches!(destination, Destination::File(_)) { lines.boxed() } else { lines.without_time().boxed() };
    _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(lines.with_filter(Targets::new().with_target("parquetfs", level))),
    );
    Ok(())
}

/// A decoder's panic becomes an error that names its file, so the usual report would only confuse.
pub fn quiet_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| match crate::report::is_catching_panics() {
        true => tracing::debug!("{panic}"),
        false => {
            tracing::error!("{panic}");
            report(panic);
        }
    }));
}

/// The journal listens on the syslog socket. A line that it has no room for is dropped.
struct Syslog;

impl Write for Syslog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        const DAEMON_NOTICE: u8 = 3 << 3 | 5;
        let socket = UnixDatagram::unbound()?;
        socket.set_nonblocking(true)?;
        socket.send_to(
            &[format!("<{DAEMON_NOTICE}>parquetfs[{}]: ", std::process::id()).as_bytes(), line.trim_ascii()].concat(),
            "/dev/log",
        )?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
