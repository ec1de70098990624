//! Mount points: checking one before a mount, and ending a mount, dead or alive.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::mount::{MntFlags, umount2};

use crate::fuse::SUBTYPE;
use crate::report::{Context, Error, Kind, Result};

/// How long `unmount` waits for the daemon to write its cache and exit.
const EXIT_WAIT: Duration = Duration::from_secs(30);

struct Mounted {
    point: PathBuf,
    device: u64,
    is_ours: bool,
}

/// From the mount table, which answers even for a mount that is dead.
fn mounts() -> Vec<Mounted> {
    let table = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
    let parse = |line: &[u8]| {
        let fields: Vec<&[u8]> = line.split(|byte| *byte == b' ').collect();
        let (major, minor) = str::from_utf8(fields.get(2)?).ok()?.split_once(':')?;
        let kind = fields.iter().skip_while(|field| **field != b"-").nth(1)?;
        let is_ours = kind.strip_prefix(b"fuse.") == Some(SUBTYPE.as_bytes());
        Some(Mounted {
            point: unescape(fields.get(4)?),
            device: libc::makedev(major.parse().ok()?, minor.parse().ok()?),
            is_ours,
        })
    };
    table.split(|byte| *byte == b'\n').filter_map(parse).collect()
}

/// The table writes spaces and the like as `\040`.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for (octal, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        path.push(octal.iter().fold(0_u8, |sum, digit| sum << 3 | digit & 7));
        path.extend_from_slice(rest);
    }
    OsString::from_vec(path).into()
}

fn mounted_on(point: &Path) -> Option<Mounted> {
    mounts().into_iter().rfind(|mounted| mounted.point == point)
}

pub fn device_of(point: &Path) -> Option<u64> {
    mounted_on(point).map(|mounted| mounted.device)
}

pub fn mounted_points() -> Vec<PathBuf> {
    mounts().into_iter().filter(|mounted| mounted.is_ours).map(|mounted| mounted.point).collect()
}

/// The path as the mount table spells it, found without touching a mount that may be dead.
fn resolve(point: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(point)?;
    let by_parent = absolute
        .parent()
        .zip(absolute.file_name())
        .and_then(|(parent, name)| Some(parent.canonicalize().ok()?.join(name)));
    by_parent.filter(|path| mounted_on(path).is_some()).map_or_else(|| Ok(absolute.canonicalize()?), Ok)
}

fn is_dead(point: &Path) -> bool {
    nix::sys::statfs::statfs(point).is_err_and(|errno| matches!(errno, Errno::ENOTCONN | Errno::ECONNABORTED))
}

/// Checks the mount point, clears it of a parquetfs mount that has died, and gives its full path.
pub fn prepare_point(given: &Path) -> Result<PathBuf> {
    let refuse = |kind, cause: &str| Error::new(kind, cause).in_file(given.display());
    let point = resolve(given).map_err(|error| match error.kind() {
        Kind::NotFound => refuse(Kind::NotFound, "the mount point does not exist; make it with mkdir"),
        _ => error.in_file(given.display()),
    })?;
    while mounted_on(&point).is_some_and(|mounted| mounted.is_ours) && is_dead(&point) {
        detach(&point, true)?;
    }
    match mounted_on(&point) {
        Some(Mounted { is_ours: true, .. }) => Err(refuse(
            Kind::Exists,
            "the mount point is busy: parquetfs is already mounted there; end that with `parquetfs unmount`",
        )),
        // An automount point or a container's volume is a mount too, and is meant to be mounted on.
        Some(_) if point.read_dir().is_ok_and(|mut names| names.next().is_some()) => Err(refuse(
            Kind::Exists,
            "the mount point is busy: another filesystem is mounted there; choose an empty directory",
        )),
        _ if !point.is_dir() => Err(refuse(Kind::Invalid, "the mount point is not a directory")),
        _ => Ok(point),
    }
}

pub fn explain_failed_mount(error: io::Error, point: &Path, shared: bool) -> Error {
    let remedy = match std::fs::File::options().read(true).write(true).open("/dev/fuse").map_err(|error| error.kind()) {
        Err(io::ErrorKind::NotFound) => {
            "there is no /dev/fuse: run `modprobe fuse`, or start the container with `--device /dev/fuse --cap-add SYS_ADMIN`"
        }
        Err(_) => "this user may not open /dev/fuse: it should have mode 666",
        Ok(_) if error.kind() == io::ErrorKind::NotFound => "fusermount3 is missing: install the fuse3 package",
        Ok(_) if shared => "--allow-other needs root, or the line user_allow_other in /etc/fuse.conf",
        Ok(_) => "the user must be able to write to the mount point, and a container needs `--cap-add SYS_ADMIN`",
    };
    Error::new(Kind::Unavailable, format_args!("cannot mount: {}", error.to_string().trim_end()))
        .and(remedy)
        .in_file(point.display())
}

/// A `lazy` detach succeeds while programs are still using the mount.
pub fn detach(point: &Path, lazy: bool) -> Result<()> {
    let failure =
        match umount2(point, MntFlags::UMOUNT_NOFOLLOW | if lazy { MntFlags::MNT_DETACH } else { MntFlags::empty() }) {
            Ok(()) => return Ok(()),
            Err(Errno::EPERM) => {
                let output = Command::new("fusermount3")
                    .arg(if lazy { "-uz" } else { "-u" })
                    .arg("--")
                    .arg(point)
                    .output()
                    .in_file("fusermount3")?;
                if output.status.success() {
                    return Ok(());
                }
                String::from_utf8_lossy(&output.stderr).trim_end().to_owned()
            }
            Err(errno) => errno.desc().to_owned(),
        };
    Err(Error::new(Kind::Unavailable, format_args!("cannot unmount: {failure}")).in_file(point.display()))
}

/// Returns once the daemon has finished, so that a new mount finds its cache complete.
pub fn unmount(given: &Path, force: bool) -> Result<()> {
    let point = resolve(given).in_file(given.display())?;
    if !mounted_on(&point).is_some_and(|mounted| mounted.is_ours) {
        return Err(Error::invalid("parquetfs is not mounted there").in_file(given.display()));
    }
    let status: Option<serde_json::Value> =
        std::fs::read(point.join("status.json")).ok().and_then(|text| serde_json::from_slice(&text).ok());
    // The id may be another process's, if the daemon is in another pid namespace.
    let serves_fuse = |process: &PathBuf| {
        let mut descriptors = process.join("fd").read_dir().into_iter().flatten().flatten();
        descriptors.any(|descriptor| descriptor.path().read_link().is_ok_and(|file| file == Path::new("/dev/fuse")))
    };
    let daemon = status.map(|status| PathBuf::from(format!("/proc/{}", status["pid"]))).filter(serves_fuse);
    // The replay of an event holds the mount for a moment.
    let attempt = || detach(&point, is_dead(&point));
    let detached = (0..10)
        .fold(attempt(), |result, _| result.or_else(|_| (std::thread::sleep(Duration::from_millis(20)), attempt()).1));
    if let Err(error) = detached {
        return if force {
            detach(&point, true)
        } else {
            Err(error.and("leave it and close its files, or use --force"))
        };
    }
    let deadline = Instant::now() + EXIT_WAIT;
    while daemon.as_ref().is_some_and(|process| process.join("exe").read_link().is_ok()) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}
