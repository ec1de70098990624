//! Decides which folders to list again, and when: at an event, or in their turn.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::Table;
use super::watcher::{Inbox, Watcher};
use crate::dataset::{Catalog, Folder, Freshness};
use crate::units::parse_duration;
use crate::work::Cancel;

/// Lets the events of one write gather, so that they cost one listing.
const SETTLE: Duration = Duration::from_millis(10);
/// Polling local directories takes at most one part in this many of the time.
const LOCAL_POLL_SHARE: u32 = 250;

#[derive(Clone, Copy, Debug)]
pub struct Interval(pub Option<Duration>);

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Refresh")]
pub struct RefreshOptions {
    /// How often to look for changes that no event tells of, or "off" to keep each directory as first seen
    #[arg(long, value_name = "TIME|off", default_value = "5s", value_parser = parse_interval)]
    pub refresh: Interval,
    /// The most requests a second that polling a remote source may make
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse_rate)]
    pub poll_rate: f64,
}

fn parse_interval(text: &str) -> Result<Interval, String> {
    match text {
        "off" => Ok(Interval(None)),
        _ => Ok(Interval(Some(
            Some(parse_duration(text)?).filter(|time| !time.is_zero()).ok_or("expected a time above zero, or off")?,
        ))),
    }
}

fn parse_rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (1e-6..=1e6).contains(rate)).ok_or("expected a number above zero")
}

/// What is in use, and so worth a remote store's requests.
#[derive(Default)]
pub struct Interest {
    /// Tables that are open. They come first.
    pub tables: Vec<Arc<Table>>,
    pub folders: Vec<Arc<Folder>>,
}

pub struct Monitor {
    catalog: Arc<Catalog>,
    options: RefreshOptions,
    inbox: Arc<Inbox>,
    state: Mutex<State>,
    stopped: AtomicBool,
    last_refresh: Mutex<Option<SystemTime>>,
}

struct State {
    /// Started with the first folder in use, so that mounting costs nothing.
    watcher: Option<Watcher>,
    /// Polling rests until then.
    next_poll: Instant,
    polls: u64,
}

impl Monitor {
    pub fn new(catalog: Arc<Catalog>, options: RefreshOptions) -> Self {
        let inbox = Arc::<Inbox>::default();
        if options.refresh.0.is_some() {
            let inbox = inbox.clone();
            catalog.on_listing(move || inbox.post(|_| {}));
        }
        let state = Mutex::new(State { watcher: None, next_poll: Instant::now(), polls: 0 });
        Self { catalog, options, inbox, state, stopped: AtomicBool::new(false), last_refresh: Mutex::default() }
    }

    pub fn is_on(&self) -> bool {
        self.options.refresh.0.is_some()
    }

    /// How old a listing may be when a program asks for it.
    pub fn freshness(&self) -> Freshness {
        Freshness::within(self.options.refresh.0)
    }

    pub fn last_refresh(&self) -> Option<SystemTime> {
        *self.last_refresh.lock()
    }

    /// Ends the current wait.
    pub fn wake(&self) {
        self.inbox.post(|_| {});
    }

    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
        self.wake();
    }

    /// Waits for an event or a poll, at most `limit`, and lists what may have changed. Gives the folders
    /// that have changed, whoever listed them, or `None` once stopped.
    pub fn step(&self, limit: Duration, interest: impl FnOnce() -> Interest) -> Option<HashSet<PathBuf>> {
        let mut state = self.state.lock();
        let until_poll =
            self.options.refresh.0.map_or(limit, |_| state.next_poll.saturating_duration_since(Instant::now()));
        let woken = self.inbox.wait(limit.min(until_poll));
        if woken {
            std::thread::sleep(SETTLE);
        }
        let touched = self.inbox.take();
        if let Some(interval) = self.options.refresh.0 {
            if self.catalog.store().is_local() && woken {
                self.answer_events(&mut state, touched.directories, touched.everything);
            }
            if Instant::now() >= state.next_poll {
                let rest = if self.catalog.store().is_local() {
                    self.poll_local(&mut state, interval)
                } else {
                    self.poll_remote(&mut state, interval, interest())
                };
                state.next_poll = Instant::now() + rest;
            }
        }
        (!self.stopped.load(Relaxed)).then(|| self.catalog.take_changed())
    }

    fn relist(&self, folder: &Folder, freshness: Freshness) {
        match folder.directory(freshness, &Cancel::default()) {
            Ok(_) => *self.last_refresh.lock() = Some(SystemTime::now()),
            Err(error) => self.catalog.decoder.report.failures.note(&error),
        }
    }

    /// The listed folders that answer for themselves.
    fn owners(&self) -> Vec<Arc<Folder>> {
        let mut folders = self.catalog.live_folders();
        folders.retain(|folder| folder.owner().path == folder.path && folder.checked_at().is_some());
        folders
    }

    fn answer_events(&self, state: &mut State, mut touched: HashSet<PathBuf>, everything: bool) {
        let owners = self.owners();
        let by_directory: HashMap<PathBuf, &Arc<Folder>> = owners
            .iter()
            .flat_map(|folder| {
                [Some(folder.path.clone()), folder.delta_log()].into_iter().flatten().map(move |path| (path, folder))
            })
            .collect();
        let watcher = state.watcher.get_or_insert_with(|| Watcher::new(self.inbox.clone()));
        // What happened between a directory's listing and its watch raised no event.
        let newly_watched = watcher.watch_only(&by_directory.keys().cloned().collect());
        touched.extend(newly_watched.into_iter().filter(|path| by_directory[path].may_have_changed(path)));
        let now = Freshness::now();
        for (path, folder) in by_directory.iter().filter(|(path, _)| everything || touched.contains(*path)) {
            watcher.renew(path);
            self.relist(folder, now);
        }
    }

    /// The safety net, for network filesystems and for watches that could not be had. Gives how long to rest.
    fn poll_local(&self, state: &mut State, interval: Duration) -> Duration {
        let (began, freshness) = (Instant::now(), Freshness::within(Some(interval / 2)));
        for folder in self.owners().iter().filter(|folder| folder.checked_at().is_some_and(|at| !freshness.allows(at)))
        {
            let generation = folder.generation();
            self.relist(folder, freshness);
            if let Some(watcher) = state.watcher.as_mut().filter(|_| folder.generation() != generation) {
                watcher.renew(&folder.path);
            }
        }
        interval.max(began.elapsed() * LOCAL_POLL_SHARE)
    }

    /// Lists the one thing that has waited longest, and gives how long to rest for what that cost.
    fn poll_remote(&self, state: &mut State, interval: Duration, interest: Interest) -> Duration {
        let (freshness, requests) =
            (Freshness::within(Some(interval)), &self.catalog.decoder.report.counters.listing_requests);
        let (before, is_due) = (requests.get(), |at: Option<Instant>| at.is_none_or(|at| !freshness.allows(at)));
        let table = interest
            .tables
            .iter()
            .filter(|table| table.checked_at().is_some_and(|at| is_due(Some(at))))
            .min_by_key(|table| table.checked_at());
        let folder = interest
            .folders
            .iter()
            .filter(|folder| is_due(folder.checked_at()))
            .min_by_key(|folder| folder.checked_at());
        state.polls += 1;
        match (table, folder) {
            // Directories get an occasional turn, or a busy table would hide their changes for ever.
            (Some(table), _) if folder.is_none() || !state.polls.is_multiple_of(4) => {
                if table.snapshot(freshness, &Cancel::default()).is_ok() {
                    *self.last_refresh.lock() = Some(SystemTime::now());
                }
            }
            (_, Some(folder)) => self.relist(folder, freshness),
            _ => return (interval / 5).min(Duration::from_secs(1)),
        }
        Duration::from_secs_f64((requests.get() - before).max(1) as f64 / self.options.poll_rate)
    }
}
