//! Turns a finished upload into a Parquet file of the table around it.

use std::sync::Arc;

use super::Fs;
use super::uploads::{Intent, RENAME_WAIT, Stage, State, Upload};
use crate::cache::Budget;
use crate::dataset::{Description, Folder, Freshness, Snapshot, partition_key};
use crate::ingest::{self, Input, Member, Origin, Request};
use crate::report::{Error, Kind, Result};
use crate::schema::Field;
use crate::store::Location;
use crate::text::Format;
use crate::work::{CANCEL_CHECK, Cancel};

/// How many files of a plain directory are asked whether the new one is of their kind.
const NEIGHBOURS_ASKED: usize = 32;

impl Fs {
    /// Once this returns `Ok`, the data is durable and its view is in the directory.
    pub(super) fn commit(&self, upload: &Upload, state: &mut State, cancel: &Cancel) -> Result<()> {
        let (Stage::Receiving, Intent::Publish(name, format)) = (&state.stage, &state.intent) else {
            return if let Stage::Failed(error) = &state.stage { Err(error.clone()) } else { Ok(()) };
        };
        match self.publish(upload, name, *format, cancel) {
            Ok(()) => {
                state.stage = Stage::Committed;
                state.drop_text();
                self.engine.report().counters.files_written.add(1);
                _ = upload.folder.directory(Freshness::now(), &Cancel::default());
                Ok(())
            }
            Err(error) => {
                let kept = state
                    .keep_text()
                    .map_or(String::new(), |path| format!(", and the text is kept as {}", path.display()));
                let error = error.in_file(&upload.shown_as).and(format_args!("nothing was written{kept}"));
                state.stage = Stage::Failed(error.clone());
                Err(error)
            }
        }
    }

    fn publish(&self, upload: &Upload, name: &str, format: Format, cancel: &Cancel) -> Result<()> {
        let writing = self.writing.as_ref().ok_or_else(super::read_only)?;
        let member = self.member_of(&upload.folder, cancel)?;
        let _one_at_a_time = cancel.lock(&writing.converting)?;
        let published = ingest::write(&Request {
            inputs: &[Input { name: upload.shown_as.clone(), format, origin: Origin::File(upload.file.clone()) }],
            destination: &Location {
                store: self.engine.catalog.decoder.store.clone(),
                path: upload.folder.path.join(name),
            },
            member: Some(&member),
            options: &writing.options,
            budget: Budget { total: (self.engine.budget.total / 4).max(Budget::SMALLEST) },
            cancel,
            progress: &|_| {},
        })?;
        published.notes.iter().for_each(|note| tracing::info!("{}: {note}", upload.shown_as));
        Ok(())
    }

    /// A partition's file takes its table's schema. A plain directory may hold unrelated files, so there
    /// the new one takes the types only of a file with the same columns.
    fn member_of(&self, folder: &Arc<Folder>, cancel: &Cancel) -> Result<Member> {
        let mut member = Member {
            keys: folder.keys.iter().map(|key| (key.name.clone(), key.value.clone())).collect(),
            ..Member::default()
        };
        let is_partition = |folder: &&Arc<Folder>| folder.path.file_name().and_then(partition_key).is_some();
        if let Some(outermost) =
            std::iter::successors(Some(folder), |folder| folder.parent.as_ref()).take_while(is_partition).last()
        {
            let top = outermost.parent.as_ref().unwrap_or(outermost);
            let mut files = top.walk(self.monitor.freshness(), cancel)?.files;
            files.retain(|file| file.keys.len() == folder.keys.len());
            let snapshot = Snapshot::new(top, files, cancel)?;
            let columns =
                Description::new(top, String::new(), &snapshot, &self.engine.dialect.spelling(), cancel)?.columns;
            let stored = columns.into_iter().filter(|column| !column.parquet.is_empty());
            member.fields = Some(Vec::from_iter(stored.map(|column| Field { name: column.name, ty: column.ty })))
                .filter(|fields| !fields.is_empty());
            return Ok(member);
        }
        let directory = folder.directory(self.monitor.freshness(), cancel)?;
        for file in Vec::from_iter(directory.data_files().filter(|file| !file.is_blank()))
            .into_iter()
            .rev()
            .take(NEIGHBOURS_ASKED)
        {
            if let Ok(outline) = file.outline(&self.engine.catalog.decoder) {
                member.neighbours.push(
                    outline
                        .schema
                        .columns
                        .iter()
                        .map(|column| Field { name: column.name.clone(), ty: column.node.ty() })
                        .collect(),
                );
            }
        }
        Ok(member)
    }

    /// For the mount's end: waits for the commits that closing has started, and keeps the text of the rest.
    pub(super) fn finish_uploads(&self) {
        let is_closed =
            |upload: &Arc<Upload>| upload.state.lock().intent != Intent::Temporary && !self.handles.holds(upload);
        while self.uploads().iter().any(|(_, upload)| is_closed(upload)) {
            std::thread::sleep(CANCEL_CHECK);
        }
        self.report_unfinished_uploads(true);
    }

    /// Tells of uploads that nothing has committed. `for_good` is for the mount's end, and keeps their text.
    pub(super) fn report_unfinished_uploads(&self, for_good: bool) {
        for (_, upload) in self.uploads() {
            let Some(mut state) = (if for_good { Some(upload.state.lock()) } else { upload.state.try_lock() }) else {
                continue;
            };
            let is_abandoned = state.handles == 0 && state.last_used.elapsed() > RENAME_WAIT && !state.is_reported;
            if matches!(state.stage, Stage::Receiving) && upload.size() > 0 && (for_good || is_abandoned) {
                state.is_reported = true;
                let path = if for_good { state.keep_text() } else { state.spool_path().map(ToOwned::to_owned) };
                let what = if state.intent == Intent::Temporary { "renamed" } else { "closed" };
                let cause = format!(
                    "it was never {what}, so it is not in the source; its text is kept as {}",
                    path.unwrap_or_default().display()
                );
                self.engine.report().failures.record(
                    &Error::new(Kind::Invalid, cause),
                    Some(&upload.shown_as),
                    Some(upload.opener.uid),
                );
            }
        }
    }
}
