//! Going into the background, and telling whoever waits that the mount is ready.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use nix::unistd::{ForkResult, dup2_stderr, dup2_stdin, dup2_stdout, fork, setsid};

use crate::report::{Error, Kind, Result};

const READY: &[u8] = b"\0";

/// Who waits for the mount: the process that started the daemon, systemd, or nobody.
#[derive(Default)]
pub struct Readiness {
    starter: Option<io::PipeWriter>,
}

/// Forks. The parent gets `None` once the child is ready, or the child's error. Must run before any thread starts.
pub fn start_in_background() -> Result<Option<Readiness>> {
    let (mut outcome, starter) = io::pipe()?;
    // SAFETY: the process has one thread, so the child may do anything.
    if let ForkResult::Parent { .. } = unsafe { fork() }? {
        drop(starter);
        let mut message = Vec::new();
        outcome.read_to_end(&mut message)?;
        return match &message[..] {
            READY => Ok(None),
            [] => Err(Error::new(Kind::Unavailable, "the daemon ended before the mount was ready; try --foreground")),
            cause => Err(Error::new(Kind::Unavailable, String::from_utf8_lossy(cause))),
        };
    }
    Ok(Some(Readiness { starter: Some(starter) }))
}

/// The descriptors above the standard three. Call it before opening any.
pub fn inherited_descriptors() -> Vec<i32> {
    let listed: Vec<i32> = std::fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    // The listing's own descriptor is closed by now.
    listed
        .into_iter()
        .filter(|descriptor| *descriptor > 2 && std::fs::read_link(format!("/proc/self/fd/{descriptor}")).is_ok())
        .collect()
}

impl Readiness {
    /// Until now the daemon has kept its starter's terminal and descriptors, so that Ctrl-C ends a slow
    /// start and `--schema <(...)` can be read. Here it lets go of them all.
    pub fn ready(&mut self, inherited: &[i32]) {
        _ = std::env::set_current_dir("/");
        if let Some(socket) = std::env::var_os("NOTIFY_SOCKET") {
            _ = notify_systemd(&socket);
        }
        let Some(mut starter) = self.starter.take() else { return };
        _ = setsid();
        if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
            _ = dup2_stdin(&null).and(dup2_stdout(&null)).and(dup2_stderr(&null));
        }
        for descriptor in inherited.iter().filter(|descriptor| **descriptor != starter.as_raw_fd()) {
            _ = nix::unistd::close(*descriptor);
        }
        _ = starter.write_all(READY);
    }

    /// True if a starter was still waiting, and now has the error to show.
    pub fn failed(&mut self, error: &Error) -> bool {
        self.starter.take().is_some_and(|mut starter| write!(starter, "{error}").is_ok())
    }
}

fn notify_systemd(socket: &OsStr) -> io::Result<usize> {
    let address = socket
        .as_bytes()
        .strip_prefix(b"@")
        .map_or_else(|| SocketAddr::from_pathname(socket), SocketAddr::from_abstract_name)?;
    UnixDatagram::unbound()?.send_to_addr(b"READY=1\n", &address)
}
