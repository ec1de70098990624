//! One pass over all inputs: blocks are worked on by every core, and their results come in order.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;

use parking_lot::Mutex;

use super::blocks::{Block, Blocks};
use super::{Cells, Input};
use crate::ingest::limits::Shares;
use crate::ingest::options::InputOptions;
use crate::report::{Context, Error, Kind, Result, catch_panic};
use crate::work::{self, CANCEL_CHECK, Cancel};

#[derive(Clone)]
pub struct Reader {
    pub inputs: Arc<[Input]>,
    pub options: InputOptions,
    /// The columns of a schema, which name those of text that has no header.
    pub known_names: Vec<String>,
    /// Hands on rows as they arrive, without waiting for a full block.
    pub eager: bool,
    pub shares: Shares,
}

/// A result on its way, and the size of its block.
type Pending<R> = (Receiver<Result<R>>, usize);

/// Dropping it ends the pass. Its threads are not joined, since one may be waiting on a pipe.
pub struct Pass<R> {
    /// Ends with `None`, which tells a finished pass from a thread that died.
    pending: Receiver<Option<Pending<R>>>,
    /// Gives the sizes of blocks back to the thread that reads ahead.
    taken: Sender<usize>,
    consumed: Arc<AtomicU64>,
}

impl Reader {
    /// Runs `job` on each of the first `blocks`.
    pub fn pass<R: Send + 'static>(
        &self,
        mut blocks: usize,
        job: impl Fn(Cells) -> Result<R> + Send + Sync + 'static,
    ) -> Pass<R> {
        let (announce, pending) = channel();
        let (taken, returned) = channel();
        let (offer, offered) = channel::<(Block, Sender<Result<R>>)>();
        let shared = Arc::new((Mutex::new(offered), job));
        for _ in 0..work::cores() {
            let shared = shared.clone();
            thread::spawn(move || {
                let next = || shared.0.lock().recv();
                while let Ok((block, reply)) = next()
                    && reply.send(catch_panic(|| shared.1(block.tokenise()?))).is_ok()
                {}
            });
        }
        let (reader, consumed) = (self.clone(), Arc::new(AtomicU64::new(0)));
        let pass = Pass { pending, taken, consumed: consumed.clone() };
        thread::spawn(move || {
            let mut ahead = 0;
            let outcome = reader.cut(&consumed, |block| {
                let (reply, result) = channel();
                ahead += block.len();
                announce.send(Some((result, block.len()))).ok()?;
                offer.send((block, reply)).ok()?;
                while ahead > reader.shares.read_ahead() {
                    ahead -= returned.recv().ok()?;
                }
                blocks -= 1;
                (blocks > 0).then_some(())
            });
            let failure = outcome.err().map(|error| {
                let (reply, result) = channel();
                _ = reply.send(Err(error));
                (result, 0)
            });
            _ = announce.send(failure);
        });
        pass
    }

    /// Stops early once `hand_on` gives `None`.
    fn cut(&self, consumed: &Arc<AtomicU64>, mut hand_on: impl FnMut(Block) -> Option<()>) -> Result<()> {
        for (position, input) in self.inputs.iter().enumerate() {
            let mut blocks = Blocks::open(self, position, consumed.clone()).in_file(&input.name)?;
            while let Some(block) = blocks.next_block().in_file(&input.name)? {
                if hand_on(block).is_none() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

impl<R> Pass<R> {
    pub fn next(&self, cancel: &Cancel) -> Result<Option<R>> {
        let Some((result, size)) = wait(&self.pending, cancel)? else { return Ok(None) };
        let result = wait(&result, cancel)?;
        _ = self.taken.send(size);
        result.map(Some)
    }

    /// The bytes taken from the inputs so far.
    pub fn consumed(&self) -> u64 {
        self.consumed.load(Relaxed)
    }
}

fn wait<T>(receiver: &Receiver<T>, cancel: &Cancel) -> Result<T> {
    loop {
        cancel.check()?;
        match receiver.recv_timeout(CANCEL_CHECK) {
            Ok(value) => return Ok(value),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Err(Error::new(Kind::Unavailable, "reading stopped early")),
        }
    }
}
