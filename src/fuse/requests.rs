//! Runs requests that may wait on other threads, and ends them when the user gives up.

use std::collections::HashMap;
use std::ffi::OsString;
use std::sync::Arc;

use fuser::{Errno, Request, RequestId};
use parking_lot::Mutex;

use super::errno;
use crate::fs::{Caller, Fs};
use crate::report::{Result, catch_panic};
use crate::work::{self, Cancel};

pub trait Fail: Send + 'static {
    fn fail(self, errno: Errno);
}

macro_rules! can_fail {
    ($($reply:ident)*) => {
        $(impl Fail for fuser::$reply {
            fn fail(self, errno: Errno) {
                self.error(errno);
            }
        })*
    };
}
can_fail!(ReplyAttr ReplyCreate ReplyData ReplyDirectory ReplyEmpty ReplyEntry ReplyOpen ReplyStatfs ReplyWrite);

pub struct Requests {
    pub fs: Arc<Fs>,
    waiting: Arc<Mutex<HashMap<RequestId, Waiting>>>,
}

struct Waiting {
    caller: Caller,
    abort: Box<dyn FnOnce() + Send>,
}

/// Who answers a request whose caller has given up.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Interrupted {
    AnsweredAtOnce,
    AnsweredByItsWork,
}

/// What a request is about, for the record of its failure.
pub struct Subject(pub u64, pub Option<OsString>);

impl Requests {
    pub fn new(fs: Arc<Fs>) -> Self {
        Self { fs, waiting: Arc::default() }
    }

    /// `answer` gets no reply if the caller has given up meanwhile, and must then undo the work.
    pub fn defer<R: Fail, T>(
        &self,
        request: &Request,
        reply: R,
        subject: Subject,
        work: impl FnOnce(&Arc<Fs>, &Caller) -> Result<T> + Send + 'static,
        answer: impl FnOnce(&Arc<Fs>, Option<R>, T) + Send + 'static,
    ) {
        self.start(request, reply, subject, Interrupted::AnsweredAtOnce, work, answer);
    }

    /// For short work, whose caller waits for the outcome even after a signal.
    pub fn defer_to_the_end<R: Fail>(
        &self,
        request: &Request,
        reply: R,
        subject: Subject,
        work: impl FnOnce(&Arc<Fs>, &Caller) -> Result<()> + Send + 'static,
        answer: impl FnOnce(R) + Send + 'static,
    ) {
        let answer = |_: &Arc<Fs>, reply: Option<R>, ()| _ = reply.map(answer);
        self.start(request, reply, subject, Interrupted::AnsweredByItsWork, work, answer);
    }

    fn start<R: Fail, T>(
        &self,
        request: &Request,
        reply: R,
        subject: Subject,
        interrupted: Interrupted,
        work: impl FnOnce(&Arc<Fs>, &Caller) -> Result<T> + Send + 'static,
        answer: impl FnOnce(&Arc<Fs>, Option<R>, T) + Send + 'static,
    ) {
        let (uid, gid) = (request.uid().unwrap_or(u32::MAX), request.gid().unwrap_or(u32::MAX));
        let (id, caller) =
            (request.request_id(), Caller { thread: request.pid(), uid, gid, cancel: Cancel::default() });
        let reply = Arc::new(Mutex::new(Some(reply)));
        let abortable = (interrupted == Interrupted::AnsweredAtOnce).then(|| reply.clone());
        let abort = Box::new(move || {
            abortable.and_then(|reply| reply.lock().take()).into_iter().for_each(|reply| reply.fail(Errno::EINTR));
        });
        self.waiting.lock().insert(id, Waiting { caller: caller.clone(), abort });
        let (fs, waiting) = (self.fs.clone(), self.waiting.clone());
        work::spawn(move || {
            // A link in the source has led our own listing back into the mount.
            let result = (!is_own_thread(caller.thread)).then(|| catch_panic(|| work(&fs, &caller)));
            waiting.lock().remove(&id);
            let reply = reply.lock().take();
            match (result, reply) {
                (Some(Ok(value)), reply) => answer(&fs, reply, value),
                (Some(Err(error)), Some(reply)) => {
                    fs.explain(&caller, subject.0, subject.1.as_deref(), &error);
                    reply.fail(errno(&error));
                }
                (None, Some(reply)) => reply.fail(Errno::ELOOP),
                (_, None) => {}
            }
        });
    }

    /// The kernel interrupts a request only once, so for a harmless signal we ask `fuser` to call again.
    pub fn interrupt(&self, id: RequestId) -> Result<(), Errno> {
        let caller = self.waiting.lock().get(&id).map(|waiting| waiting.caller.clone());
        let caller = caller.filter(Caller::is_told_to_stop).ok_or(Errno::EAGAIN)?;
        // It is closing its files, and must stay in `/proc` until we have asked there how it ended.
        if caller.is_dying_of_signal() {
            return Ok(());
        }
        caller.cancel.cancel();
        let waiting = self.waiting.lock().remove(&id);
        waiting.into_iter().for_each(|waiting| (waiting.abort)());
        Ok(())
    }
}

fn is_own_thread(thread: u32) -> bool {
    // SAFETY: the call takes only integers, and signal 0 only asks whether the thread exists.
    thread != 0 && unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), thread, 0) } == 0
}
