//! Filesystem operations in our own types, testable with no kernel.
//!
//! Lock order: a text file's `transition`, then the inode table, then the file's `state`. Only
//! `transition` is held across a fetch or a call into the kernel, and no read takes it.

mod access;
mod allowances;
mod caller;
mod changes;
mod commits;
mod directories;
mod events;
mod handles;
mod kernel_size;
mod live;
mod node;
mod programs;
mod sizes;
mod text_file;
mod uploads;
mod writes;

use std::ffi::OsStr;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

pub use access::AccessOptions;
pub use caller::Caller;
pub use directories::ListedName;
pub use events::{Event, EventKind};
pub use handles::{Access, Caching, ReadRoute};
pub use node::{Attributes, FileKind};
use parking_lot::Mutex;
pub use sizes::SizeOptions;
pub use writes::Writing;

use self::allowances::Allowances;
use self::events::Replay;
use self::handles::Handles;
use self::node::{Inode, Node};
use crate::dataset::Folder;
use crate::refresh::{Monitor, RefreshOptions};
use crate::report::{Error, Kind, Result};
use crate::text::Format;
use crate::tree::{Inodes, TABLES};
use crate::view::Engine;

/// What we tell the kernel unasked.
pub trait Kernel: Send + Sync {
    /// Raises the size that it holds for a file, and voids the attributes of replies that are under way.
    /// `last_bytes` end at `size`. Waits for a read of their page to be answered.
    fn raise_size(&self, inode: u64, size: u64, last_bytes: &[u8]) -> Result<()>;
    /// Waits for reads of those pages to be answered.
    fn drop_pages(&self, inode: u64, from: u64);
    /// Asks it to forget inodes that nothing uses. Kernels before 6.18 do so only when short of memory.
    fn prune(&self, inodes: &[u64]);
    /// Waits for lookups in that directory to be answered.
    fn drop_name(&self, parent: u64, name: &OsStr);
}

#[derive(Clone, Debug, clap::Args)]
pub struct FsOptions {
    /// The format of the views in files/
    #[arg(long, default_value = "csv", help_heading = "Text")]
    pub format: Format,
    #[command(flatten)]
    pub sizes: SizeOptions,
    #[command(flatten)]
    pub refresh: RefreshOptions,
    #[command(flatten)]
    pub access: AccessOptions,
}

pub struct Fs {
    pub engine: Arc<Engine>,
    root: Arc<Folder>,
    options: FsOptions,
    /// Set by `--writable`.
    writing: Option<Writing>,
    monitor: Monitor,
    inodes: Inodes<Node>,
    handles: Handles,
    allowances: Allowances,
    replay: Replay,
    kept: Mutex<directories::Kept>,
    kernel: OnceLock<Box<dyn Kernel>>,
    mounted_at: SystemTime,
}

impl Fs {
    pub fn new(engine: Arc<Engine>, root: Arc<Folder>, options: FsOptions, writing: Option<Writing>) -> Arc<Self> {
        Arc::new(Self {
            monitor: Monitor::new(engine.catalog.clone(), options.refresh.clone()),
            inodes: Inodes::new(Node::root()),
            handles: Handles::default(),
            allowances: Allowances::default(),
            replay: Replay::default(),
            kept: Mutex::default(),
            kernel: OnceLock::new(),
            mounted_at: SystemTime::now(),
            engine,
            root,
            options,
            writing,
        })
    }

    pub fn attach(&self, kernel: Box<dyn Kernel>) {
        _ = self.kernel.set(kernel);
    }

    pub fn is_shared(&self) -> bool {
        self.options.access.allow_other
    }

    pub fn inode_count(&self) -> usize {
        self.inodes.count()
    }

    fn inode(&self, number: u64) -> Result<Arc<Inode>> {
        self.inodes.get(number).ok_or_else(superseded)
    }

    /// Puts an error that a program gets in the log and in `errors.jsonl`.
    pub fn explain(&self, caller: &Caller, inode: u64, name: Option<&OsStr>, error: &Error) {
        let is_routine = matches!(error.kind(), Kind::Interrupted | Kind::Superseded) || error.cause() == NO_SUCH_NAME;
        if let Some(inode) = self.inodes.get(inode).filter(|_| !is_routine && !self.replay.is_replayer(caller)) {
            let view = shown_path(&inode, name);
            self.engine.report().failures.record(error, Some(&view), Some(caller.uid));
        }
    }
}

/// A path in the mount, as users type it.
fn shown_path(inode: &Inode, name: Option<&OsStr>) -> String {
    let mut path = inode.path();
    path.extend(name);
    let path = path.to_string_lossy();
    path.strip_prefix(TABLES).map_or_else(|| path.to_string(), |below| format!("tables{below}"))
}

const NO_SUCH_NAME: &str = "there is no such name";

fn no_such_name() -> Error {
    Error::new(Kind::NotFound, NO_SUCH_NAME)
}

fn superseded() -> Error {
    Error::new(Kind::Superseded, "the name now stands for something else")
}

fn read_only() -> Error {
    Error::new(Kind::ReadOnly, "the mount is read-only; --writable lets new files in")
}
