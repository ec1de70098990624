//! The process behind a request, as `/proc` tells of it.

use std::fs;
use std::path::PathBuf;

use nix::unistd::geteuid;

use crate::work::Cancel;

#[derive(Clone)]
pub struct Caller {
    /// A thread's id. 0 for a thread outside our pid namespace, of which nothing can be learned.
    pub thread: u32,
    pub uid: u32,
    pub gid: u32,
    pub cancel: Cancel,
}

impl Caller {
    pub(super) fn proc_file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.thread).into()
    }

    /// The values of some lines of `status`.
    fn status<const N: usize>(&self, names: [&str; N]) -> [String; N] {
        let status = fs::read(self.proc_file("status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        names.map(|name| {
            status
                .lines()
                .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
                .unwrap_or_default()
                .trim()
                .to_owned()
        })
    }

    pub(super) fn process(&self) -> u32 {
        self.status(["Tgid"])[0].parse().unwrap_or(self.thread)
    }

    /// A numbered field of `stat`, as proc(5) counts them.
    fn stat_field(id: u32, number: usize) -> Option<u64> {
        let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
        let after_name = &stat[stat.iter().rposition(|byte| *byte == b')')? + 1..];
        str::from_utf8(after_name).ok()?.split_whitespace().nth(number - 3)?.parse().ok()
    }

    pub(super) fn process_key(&self) -> (u32, u64) {
        const START_TIME: usize = 22;
        let process = self.process();
        (process, Self::stat_field(process, START_TIME).unwrap_or(self.uid.into()))
    }

    /// A process that is killed still closes its files, which must not pass for finishing them.
    pub fn is_dying_of_signal(&self) -> bool {
        const FLAGS: usize = 9;
        const PF_SIGNALED: u64 = 0x400;
        const EXIT_CODE: usize = 52;
        // The other threads of a process that exits normally have the flag too. Their exit code names no
        // signal, but reads as 0 to a daemon that may not inspect them.
        let may_inspect = geteuid().is_root() || geteuid().as_raw() == self.uid;
        Self::stat_field(self.thread, FLAGS).is_some_and(|flags| flags & PF_SIGNALED != 0)
            && !(may_inspect && Self::stat_field(self.thread, EXIT_CODE).is_some_and(|code| code & 0x7f == 0))
    }

    pub(super) fn is_in_group(&self, gid: u32) -> bool {
        self.gid == gid || self.status(["Groups"])[0].split_whitespace().any(|group| group.parse() == Ok(gid))
    }

    /// Whether a signal that is pending means that the user wants the wait to end. Any handled signal
    /// interrupts a request, and failing `stat` for a SIGCHLD or a SIGWINCH would look random.
    pub fn is_told_to_stop(&self) -> bool {
        let masks = self.status(["SigPnd", "ShdPnd", "SigBlk"]).map(|mask| u64::from_str_radix(&mask, 16).ok());
        let [Some(own), Some(shared), Some(blocked)] = masks else { return true };
        let stopping = [libc::SIGKILL, libc::SIGINT, libc::SIGTERM, libc::SIGQUIT, libc::SIGHUP];
        stopping.iter().any(|signal| (own | shared) & !blocked & 1 << (signal - 1) != 0)
    }
}
