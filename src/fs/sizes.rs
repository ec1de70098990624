//! What size each caller is told.

use std::sync::Arc;
use std::time::Instant;

use super::handles::TextHandle;
use super::node::Inode;
use super::programs::Program;
use super::text_file::TextFile;
use super::{Attributes, Caller, Fs, superseded};
use crate::report::{Error, Kind, Result};
use crate::tree::Content;
use crate::units::parse_size;
use crate::view::{Purpose, Reader, View};

/// What a program that does not depend on the size sees until it is known, as in sysfs.
const PLACEHOLDER: u64 = 4096;
const STICKY: u16 = 0o1000;
/// A local view of up to this much Parquet is worth trying to measure for `ls -l`.
const SMALL_SOURCE_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Sizes")]
pub struct SizeOptions {
    /// A program that does not depend on file sizes, and so need not wait for them
    #[arg(long, value_name = "NAME")]
    pub streaming_program: Vec<String>,
    /// Make ls, cat and the other built-in streaming programs wait for exact sizes too
    #[arg(long)]
    pub exact_sizes: bool,
    /// How much one process may have downloaded to measure views that it does not go on to read
    #[arg(long, value_name = "SIZE", default_value = "10GiB", value_parser = parse_size)]
    pub measure_limit: u64,
}

impl Fs {
    pub(super) fn program(&self, caller: &Caller) -> Program {
        if self.replay.is_replayer(caller) { Program::Filter } else { Program::of(caller, &self.options.sizes) }
    }

    pub(super) fn text_attributes(
        &self,
        caller: &Caller,
        inode: &Inode,
        text: &TextFile,
        handle: Option<Arc<TextHandle>>,
    ) -> Result<Attributes> {
        if !self.is_current(inode) {
            text.state.lock().retired = true;
        }
        let through_cache = handle.as_ref().is_some_and(|handle| !handle.is_direct);
        let is_polling =
            text.size().is_some() && through_cache && handle.as_ref().is_some_and(|handle| handle.note_end());
        let mut program = None;
        let mut program = || *program.get_or_insert_with(|| self.program(caller));
        if text.is_retired() && !text.is_open() {
            return Err(superseded());
        } else if text.is_retired() && (is_polling || program() == Program::Follower) {
            return Err(replaced());
        }
        // A direct handle comes here only by seeking to the end.
        let seeks_end = handle.is_some() && !through_cache;
        if text.size().is_none()
            || !text.is_open() && !text.table.is_fresh(self.monitor.freshness())
            || text.is_behind() && !text.is_open()
        {
            match program() {
                program if program.needs_size() || seeks_end => {
                    self.retry_if_stale(caller, inode, text, || self.measure(caller, inode, text))?
                }
                program @ (Program::Lister | Program::Shell) => self.measure_if_cheap(caller, inode, text, program)?,
                _ => {}
            }
        }
        let mut attributes = Attributes { linked: !text.is_retired(), ..self.attributes(inode) };
        match text.view().and_then(|view| Some((view.size()?, view))) {
            Some((size, view)) => {
                attributes.size = size;
                // A seek to the end or an `mmap` goes by what the kernel holds, whatever we reply.
                if text.is_open() && !text.state.lock().kernel.settled && (seeks_end || program().needs_size()) {
                    self.raise_kernel_size(inode, text, &view, &caller.cancel)?;
                }
            }
            None => {
                (attributes.size, attributes.mode) =
                    (text.state.lock().kernel.floor.max(PLACEHOLDER), attributes.mode | STICKY)
            }
        }
        Ok(attributes)
    }

    /// An open handle keeps its view, whatever has become of the table.
    fn view_to_measure(&self, caller: &Caller, inode: &Inode, text: &TextFile) -> Result<Arc<View>> {
        match text.view().filter(|_| text.is_open()) {
            Some(view) => self.check_table(caller, &text.table).map(|()| view),
            None => self.view_for(caller, inode, text),
        }
    }

    pub(super) fn measure(&self, caller: &Caller, inode: &Inode, text: &TextFile) -> Result<()> {
        // New rows may come in while the earlier ones are measured.
        loop {
            self.measure_view(caller, inode, &self.view_to_measure(caller, inode, text)?)?;
            if text.size().is_some() {
                return Ok(());
            }
        }
    }

    pub(super) fn measure_view(&self, caller: &Caller, inode: &Inode, view: &Arc<View>) -> Result<()> {
        if view.size().is_none() {
            self.allowances.charge_download(
                caller,
                inode.number,
                view.bytes_to_measure(&caller.cancel)?,
                self.options.sizes.measure_limit,
            )?;
            view.measure(Purpose::Reading, &caller.cancel)?;
        }
        Ok(())
    }

    /// Lets `ls -l` show true sizes in ordinary folders. It never lists a table, or fetches remote data.
    fn measure_if_cheap(&self, caller: &Caller, inode: &Inode, text: &TextFile, program: Program) -> Result<()> {
        let (catalog, table) = (&self.engine.catalog, &text.table);
        let is_blank = table.file.as_ref().is_some_and(|file| file.is_blank());
        // `[ -s view ]` must be right, and only a view with no header can be empty.
        let has_header =
            !matches!(text.content, Content::Rows(format, _) if !self.engine.dialect.in_format(format).has_header());
        if is_blank || program == Program::Shell && !has_header {
            let looked = self
                .view_to_measure(caller, inode, text)
                .and_then(|view| Reader::new(view).look_past(0, &caller.cancel));
            return looked.or_else(|error| {
                if matches!(error.kind(), Kind::Superseded | Kind::Interrupted) { Err(error) } else { Ok(()) }
            });
        }
        let is_at_hand = match &table.file {
            Some(file) => {
                catalog.store().is_local() || matches!(text.content, Content::Rows(..)) && self.engine.has_index(file)
            }
            None => {
                catalog.store().is_local() && (table.known().is_some() || catalog.is_single_file())
                    || table.is_fresh(self.monitor.freshness()) && matches!(text.content, Content::Rows(..))
            }
        };
        let Some(time_left) = is_at_hand.then(|| self.allowances.time_left(caller)).flatten() else { return Ok(()) };
        let (began, hurried) = (Instant::now(), Caller { cancel: caller.cancel.within(time_left), ..caller.clone() });
        let view = self.view_to_measure(&hurried, inode, text);
        if let Ok(view) = &view
            && view.size_from_index(&hurried.cancel).is_none()
            && catalog.store().is_local()
            && view.source_bytes() <= SMALL_SOURCE_BYTES
        {
            // Whoever reads the view is told what is wrong with it.
            _ = view.measure(Purpose::SizeOnly, &hurried.cancel);
        }
        self.allowances.charge_time(caller, began.elapsed());
        view.map(drop).or_else(|error| if error.kind() == Kind::Superseded { Err(error) } else { Ok(()) })
    }
}

pub(super) fn replaced() -> Error {
    Error::new(Kind::Stale, "the table has changed by more than new rows; open the file again")
}
