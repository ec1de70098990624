//! Works through a view's runs on all cores: ahead of a reader, or to measure them all.
//!
//! Each sweep has workers of its own, so one that waits for a slow store holds up no other.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::agenda::{Agenda, Claim};
use super::prefetch::Prefetcher;
use super::{RunId, View};
use crate::report::{Error, Result, catch_panic};
use crate::work::{self, CANCEL_CHECK, Cancel};

/// Enough to ride out a job that decompresses large pages, and little enough to stay in the processor's cache.
const WINDOW_PER_CORE: usize = 8 << 20;
/// Read-ahead is at most this many times what the reader has read in a row.
const RAMP: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Task {
    ReadAhead,
    Measure { keep_text: bool },
}

pub(super) struct Sweep {
    pub view: Arc<View>,
    task: Task,
    state: Mutex<State>,
    prefetcher: Mutex<Prefetcher>,
    idle: Condvar,
}

#[derive(Default)]
struct State {
    agenda: Agenda,
    /// Bytes that the reader has read in a row.
    streak: usize,
    workers: usize,
    stopped: bool,
    error: Option<Error>,
}

impl Sweep {
    pub fn new(view: Arc<View>, task: Task) -> Arc<Self> {
        view.engine.sweeps.fetch_add(1, Relaxed);
        Arc::new(Self { view, task, state: Mutex::default(), prefetcher: Mutex::default(), idle: Condvar::new() })
    }

    /// Running jobs finish, and no more start.
    pub fn stop(&self) {
        if !std::mem::replace(&mut self.state.lock().stopped, true) {
            self.view.engine.sweeps.fetch_sub(1, Relaxed);
        }
    }

    fn fair_share(&self, bytes: usize) -> usize {
        bytes / 2 / self.view.engine.sweeps.load(Relaxed).max(1)
    }

    fn window(&self, state: &State) -> Option<usize> {
        // Wide tables have larger runs, and need room for a few of them too.
        let wanted = WINDOW_PER_CORE.max(2 * self.view.last_run_len.load(Relaxed)) * work::cores();
        let most = wanted.min(self.fair_share(self.view.engine.text.capacity()));
        (self.task == Task::ReadAhead).then(|| most.min(state.streak.saturating_mul(RAMP)))
    }

    /// Tells that the reader is at `position`, which it renders itself if no worker has.
    pub fn follow(self: &Arc<Self>, position: RunId, streak: usize) {
        let mut state = self.state.lock();
        state.streak = streak;
        state.agenda.pass(RunId { run: position.run + 1, ..position });
        // Waking a worker for each small run would cost more than the run.
        if self.window(&state).is_some_and(|window| state.agenda.claimed_weight <= window / 4 * 3) {
            self.hire(&mut state);
        }
    }

    pub fn start(self: &Arc<Self>) {
        self.hire(&mut self.state.lock());
    }

    pub fn wait(&self, cancel: &Cancel) -> Result<()> {
        let mut state = self.state.lock();
        while state.workers > 0 && state.error.is_none() {
            cancel.check()?;
            self.idle.wait_for(&mut state, CANCEL_CHECK);
        }
        state.error.clone().map_or(Ok(()), Err)
    }

    fn claim(&self, state: &mut State) -> Option<Claim> {
        let (window, heaviest) =
            (self.window(state), self.fair_share(self.view.engine.text.capacity()) / work::cores());
        if state.stopped || state.error.is_some() { None } else { state.agenda.claim(&self.view, window, heaviest) }
    }

    fn hire(self: &Arc<Self>, state: &mut State) {
        let (catalog, next) = (&self.view.engine.catalog, self.view.parts.get(state.agenda.next_file));
        let awaits_footers =
            !catalog.store().is_local() && next.is_some_and(|next| !catalog.decoder.has_footer(&next.file.object));
        // Neighbouring runs share pages, so one worker or another is often waiting for one.
        let most = (work::cores() + 1).max(if awaits_footers { catalog.store().concurrency() / 2 } else { 0 });
        while state.workers < most
            && let Some(claim) = self.claim(state)
        {
            state.workers += 1;
            let sweep = self.clone();
            work::spawn(move || sweep.work(claim));
        }
    }

    fn work(self: Arc<Self>, mut claim: Claim) {
        loop {
            let mut state = self.complete(claim);
            // A reader that lags may be waiting for this core. With a claim in hand, it could overtake us.
            if self.window(&state).is_some_and(|window| state.agenda.claimed_weight > window / 3) {
                MutexGuard::unlocked(&mut state, std::thread::yield_now);
            }
            let Some(next) = self.claim(&mut state) else {
                state.workers -= 1;
                self.idle.notify_all();
                return;
            };
            claim = next;
            self.hire(&mut state);
        }
    }

    /// Does one job on the reader's own thread, if there is one that cannot wait on a remote store.
    pub fn help(&self) -> bool {
        let claim = self.view.engine.catalog.store().is_local().then(|| self.claim(&mut self.state.lock()));
        claim.flatten().map(|claim| self.complete(claim)).is_some()
    }

    fn complete(&self, claim: Claim) -> MutexGuard<'_, State> {
        let result = catch_panic(|| self.perform(claim));
        let mut state = self.state.lock();
        if let Claim::Open(file) = claim {
            state.agenda.opened(&self.view, file);
        }
        // A reader meets the error when it gets there itself.
        state.error = state.error.take().or(result.err());
        state
    }

    fn perform(&self, claim: Claim) -> Result<()> {
        let view = &*self.view;
        let id = match claim {
            Claim::Open(file) => return view.open_file(file).map(drop),
            Claim::Run(id) if self.task != Task::ReadAhead && view.run_len(id).is_some() => return Ok(()),
            Claim::Run(id) => id,
        };
        self.prefetch(id);
        match self.task {
            Task::Measure { keep_text: false } => view.measure_run(id),
            _ => view.text(&view.piece(id, 0), true).map(drop),
        }
    }

    fn prefetch(&self, position: RunId) {
        let engine = &self.view.engine;
        if let Some(mut prefetcher) = self.prefetcher.try_lock().filter(|_| !engine.catalog.store().is_local()) {
            let earned =
                if self.task == Task::ReadAhead { self.state.lock().streak.saturating_mul(RAMP) } else { usize::MAX };
            // Well within what memory holds of downloads, or they would be evicted before their turn.
            let allowance = self.fair_share(engine.budget.fetched() / 4 * 3).min(earned) as u64;
            // The job that needs a file reports what is wrong with it.
            _ = prefetcher.advance(&self.view, position, allowance, self.task != Task::ReadAhead);
        }
    }
}
