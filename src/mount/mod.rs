//! Threads, signals and wiring.

mod daemon;
mod points;
mod replayer;

use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;
use std::thread;

pub use daemon::{Readiness, inherited_descriptors, start_in_background};
pub use points::{mounted_points, prepare_point, unmount};
pub use replayer::{REPLAY_COMMAND, replay_from_stdin};
use tokio::signal::unix::{SignalKind, signal};

use crate::fs::Fs;
use crate::fuse::Session;
use crate::report::{Error, Result};
use crate::work;

/// Mounts `fs`, calls `on_ready`, and serves until it is unmounted or a signal says to stop.
pub fn serve(fs: &Arc<Fs>, source: &str, point: &Path, on_ready: impl FnOnce()) -> Result<()> {
    let runtime = work::runtime();
    let _inside = runtime.enter();
    let [mut interrupt, mut terminate] = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
    // A terminal that closes ends a foreground mount, unless `nohup` or a redirection has moved it off that terminal.
    let mut hangup = signal(SignalKind::hangup())?;
    let session = Session::mount(fs.clone(), source, point)
        .map_err(|error| points::explain_failed_mount(error, point, fs.is_shared()))?;
    let device = points::device_of(point);

    let (ended, session_end) = tokio::sync::oneshot::channel();
    thread::Builder::new().name("fuse".into()).spawn(move || ended.send(session.run()))?;
    let refresher = fs.clone();
    thread::Builder::new().name("refresh".into()).spawn(move || refresher.keep_fresh())?;
    let (announcer, mounted_on) = (fs.clone(), point.to_owned());
    thread::Builder::new()
        .name("events".into())
        .spawn(move || replayer::announce_changes(&announcer, &mounted_on, device))?;
    on_ready();

    let on_terminal = std::io::stderr().is_terminal();
    let session_result = runtime.block_on(async {
        tokio::select! {
            result = session_end => Some(result),
            _ = interrupt.recv() => None,
            _ = terminate.recv() => None,
            _ = hangup.recv(), if on_terminal => None,
        }
    });
    fs.stop();
    match session_result {
        Some(result) => result.unwrap_or_else(|_| Err(Error::invalid("the FUSE session ended unexpectedly"))),
        // Files that are still open get errors once this process is gone.
        None if points::device_of(point) == device => points::detach(point, true),
        None => Ok(()),
    }
}
