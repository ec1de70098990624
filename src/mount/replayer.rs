//! The process that replays changes as system calls on the mount, so that inotify watchers see them.
//!
//! It is a process and not a thread, since a killed daemon would wait for ever on its own request.

use std::ffi::OsStr;
use std::io::{self, BufRead, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, fstat, mkdirat, mknodat, open, openat, symlinkat, unlinkat};

use crate::fs::{Event, EventKind, FileKind, Fs};
use crate::report::Result;

pub const REPLAY_COMMAND: &str = "replay-events";
/// A program that looks a new name up at the wrong moment makes the replay of its creation fail.
const ATTEMPTS: usize = 5;
const DONE: u8 = b'+';
const TRY_AGAIN: u8 = b'?';

/// Runs until the filesystem is stopped. The process starts with the first event.
pub fn announce_changes(fs: &Fs, point: &Path, device: Option<u64>) {
    let mut replayer: Option<Child> = None;
    while let Some(events) = fs.next_events() {
        for event in events {
            let mut replay = || -> io::Result<()> {
                let child = match &mut replayer {
                    Some(child) => child,
                    None => replayer.insert(start(point, device.unwrap_or(0))?),
                };
                fs.set_replayer(child.id());
                for _ in 0..ATTEMPTS {
                    if fs.replay(&event, || send(child, &event))? == DONE {
                        break;
                    }
                }
                Ok(())
            };
            if let Err(error) = replay() {
                tracing::warn!("watchers were not told of {}: {error}", event.path.display());
                // Waiting frees the id, so it must be disowned first.
                fs.set_replayer(0);
                replayer.take().map(|mut child| child.kill().and(child.wait()));
            }
        }
    }
}

fn start(point: &Path, device: u64) -> io::Result<Child> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("parquetfs").arg(REPLAY_COMMAND).arg(point).arg(device.to_string());
    command.env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()
}

fn send(child: &mut Child, event: &Event) -> io::Result<u8> {
    let action = match event.kind {
        EventKind::Created(FileKind::File) => b'f',
        EventKind::Created(FileKind::Directory) => b'd',
        EventKind::Created(FileKind::Link) => b'l',
        EventKind::Written => b'w',
        EventKind::Removed(FileKind::Directory) => b'D',
        EventKind::Removed(_) => b'F',
    };
    let (requests, answers) = child.stdin.as_mut().zip(child.stdout.as_mut()).expect("both are pipes");
    requests.write_all(&[&[action], event.path.as_os_str().as_bytes(), b"\0"].concat())?;
    let mut answer = [0];
    answers.read_exact(&mut answer).map(|()| answer[0])
}

/// The replay process's whole life. It ends with its daemon, whose pipe it reads.
pub fn replay_from_stdin(point: &Path, device: u64) -> Result<()> {
    let mut answers = io::stdout().lock();
    for request in io::stdin().lock().split(0) {
        let Some((action, path)) =
            request?.split_first().map(|(action, path)| (*action, OsStr::from_bytes(path).to_owned()))
        else {
            continue;
        };
        let raced = replay(point, device, action, &path) == Err(rustix::io::Errno::EXIST);
        answers.write_all(&[if raced { TRY_AGAIN } else { DONE }])?;
        answers.flush()?;
    }
    Ok(())
}

fn replay(point: &Path, device: u64, action: u8, path: &OsStr) -> rustix::io::Result<()> {
    let root = open(point, OFlags::PATH | OFlags::DIRECTORY, Mode::empty())?;
    // Once the mount is gone, the same path leads to a real directory.
    if fstat(&root)?.st_dev != device {
        return Err(rustix::io::Errno::NODEV);
    }
    let write = || {
        rustix::io::pwrite(openat(&root, path, OFlags::WRONLY | OFlags::NOFOLLOW, Mode::empty())?, b"\n", 0).map(drop)
    };
    match action {
        b'f' => mknodat(&root, path, FileType::RegularFile, Mode::RUSR, 0).and_then(|()| write()),
        b'd' => mkdirat(&root, path, Mode::RWXU),
        b'l' => symlinkat("all.csv", &root, path),
        b'w' => write(),
        b'D' => unlinkat(&root, path, AtFlags::REMOVEDIR),
        _ => unlinkat(&root, path, AtFlags::empty()),
    }
}
