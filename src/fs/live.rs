//! `status.json` and `errors.jsonl`. An inode's text only ever grows, so its size can be exact.

use std::ffi::OsStr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use chrono::{DateTime, SecondsFormat, Utc};
use parking_lot::Mutex;
use serde_json::json;

use super::node::{Inode, Node};
use super::programs::Program;
use super::sizes::replaced;
use super::{Attributes, Caller, Fs, superseded};
use crate::report::Result;
use crate::tree::{Child, Live};

/// For this long, a program that has looked at the status gets that same text when it opens it.
const STAT_TO_OPEN: Duration = Duration::from_millis(200);

pub(super) struct LiveFile {
    kind: Live,
    /// What the text shows depends on who asks.
    uid: u32,
    state: Mutex<State>,
}

struct State {
    text: Bytes,
    modified: SystemTime,
    /// The thread that the text was made for, until it opens the file.
    awaited_reader: Option<u32>,
}

impl LiveFile {
    pub fn size_and_time(&self) -> (u64, Option<SystemTime>) {
        let state = self.state.lock();
        (state.text.len() as u64, Some(state.modified))
    }

    /// False if `text` is not what is here and more.
    fn grow_to(&self, text: &Bytes) -> bool {
        let mut state = self.state.lock();
        let grows = text.starts_with(&state.text);
        if grows && text.len() > state.text.len() {
            (state.text, state.modified) = (text.clone(), SystemTime::now());
        }
        grows || state.text.starts_with(text)
    }
}

impl Fs {
    pub(super) fn lookup_live(&self, caller: &Caller, root: &Arc<Inode>, name: &OsStr, kind: Live) -> Attributes {
        let text = self.live_text(caller, kind);
        let usable = |node: &Node| {
            let Node::Live(live) = node else { return false };
            let is_awaited = |state: &State| {
                state.awaited_reader == Some(caller.thread)
                    && state.modified.elapsed().is_ok_and(|age| age < STAT_TO_OPEN)
            };
            live.uid == caller.uid && (live.grow_to(&text) || kind == Live::Status && is_awaited(&live.state.lock()))
        };
        let state =
            Mutex::new(State { text: text.clone(), modified: SystemTime::now(), awaited_reader: Some(caller.thread) });
        let make = || Node::Live(LiveFile { kind, uid: caller.uid, state });
        self.attributes(&self.inodes.look_up(root, name, Child::Live(kind).identity(), usable, make))
    }

    pub(super) fn update_live(&self, caller: &Caller, live: &LiveFile) -> Result<()> {
        let outgrown =
            live.kind == Live::Errors && live.uid == caller.uid && !live.grow_to(&self.live_text(caller, live.kind));
        if outgrown && self.program(caller) == Program::Follower { Err(replaced()) } else { Ok(()) }
    }

    pub(super) fn open_live(&self, caller: &Caller, live: &LiveFile) -> Result<()> {
        live.state.lock().awaited_reader = None;
        if live.uid == caller.uid { Ok(()) } else { Err(superseded()) }
    }

    pub(super) fn read_live(&self, caller: &Caller, inode: &Inode, offset: u64, len: usize) -> Result<Bytes> {
        let Node::Live(live) = &inode.node else { return Err(superseded()) };
        if offset >= live.size_and_time().0 {
            self.update_live(caller, live)?;
        }
        let text = live.state.lock().text.clone();
        let start = (offset as usize).min(text.len());
        Ok(text.slice(start..(start + len).min(text.len())))
    }

    fn live_text(&self, caller: &Caller, kind: Live) -> Bytes {
        let (report, trusted) = (self.engine.report(), self.is_trusted(caller));
        if kind == Live::Errors {
            let visible =
                report.failures.recent().into_iter().filter(|failure| trusted || failure.user == Some(caller.uid));
            return visible.map(|failure| format!("{}\n", json!(failure))).collect::<String>().into();
        }
        let time = |at: SystemTime| DateTime::<Utc>::from(at).to_rfc3339_opts(SecondsFormat::Millis, true);
        let caches: serde_json::Map<_, _> =
            self.engine.cache_usage().into_iter().map(|(name, usage)| (name.to_owned(), json!(usage))).collect();
        let mut passes = self.engine.passes_under_way();
        if !trusted {
            passes.iter_mut().for_each(|pass| pass.view.clear());
        }
        let status = json!({
            "version": env!("CARGO_PKG_VERSION"),
            "pid": std::process::id(),
            "source": trusted.then_some(&self.engine.catalog.description),
            "mounted_at": time(self.mounted_at),
            "last_refresh": self.monitor.last_refresh().map(time),
            "memory": { "limit_bytes": self.engine.budget.total, "resident_bytes": resident_bytes() },
            "caches": caches,
            "counters": report.counters,
            "measuring": passes,
            "inodes": self.inodes.count(),
            "open_handles": self.handles.count(),
            "errors": report.failures.total(),
        });
        format!("{status:#}\n").into()
    }
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: u64 =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}
