//! Sorts a listing's files into data, other files, litter, and files that are still being written.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::sync::Arc;
use std::time::SystemTime;

use super::names::{Verdict, is_hidden, judge, partition_key};
use super::{Catalog, DataFile, Directory, Folder, Member};
use crate::decode::{ends_with_footer, starts_with_magic};
use crate::report::{Error, Kind, Result};
use crate::store::{Listing, Object, is_open_for_writing};
use crate::work::{self, Cancel};

enum Sorted {
    Member(Member),
    Awaited(Object),
    Gone,
}

impl Catalog {
    /// Reuses what `previous` knew of files that have not changed.
    pub(super) fn sort_listing(
        &self,
        folder: &Folder,
        listing: Listing,
        previous: Option<&Directory>,
        cancel: &Cancel,
    ) -> Result<Directory> {
        let mut directory = Directory { directories: listing.directories, ..Directory::default() };
        directory.directories.retain(|name| !is_hidden(name, true) && self.may_lead_to_files(&folder.path.join(name)));
        let before: HashMap<&OsStr, &Member> =
            previous.iter().flat_map(|previous| &previous.members).map(|member| (member.name(), member)).collect();
        let in_partition = folder.path.file_name().and_then(partition_key).is_some();

        let mut new = Vec::new();
        for object in listing.files {
            let name = object.path.file_name().unwrap_or_default();
            let (earlier, named) = (before.get(name).copied(), self.names_file(&object.path));
            let verdict = if self.only_file.is_some() { Verdict::Data } else { judge(name, in_partition || named) };
            if is_hidden(name, false) && self.only_file.is_none() {
                directory.hidden.push(object);
            } else if let Some(same) = earlier.filter(|earlier| earlier.object().version == object.version) {
                directory.members.push(same.clone());
            } else if self.selects(&object.path) {
                new.push((object, verdict, earlier));
            }
        }
        // Only a look inside a remote file is worth another thread.
        let in_doubt = new.iter().filter(|(_, verdict, _)| *verdict == Verdict::InDoubt).count();
        let width = if self.store().is_local() { 1 } else { in_doubt.min(self.store().concurrency()) };
        for sorted in work::try_map(&new, width, |(object, verdict, earlier)| {
            cancel.check()?;
            match self.sort_file(folder, object, *verdict, *earlier, previous.is_some()) {
                // Changed since the listing, so another look is due.
                Err(error) if error.kind() == Kind::Stale => {
                    Ok(earlier.cloned().map_or(Sorted::Awaited(object.clone()), Sorted::Member))
                }
                Err(error) if error.kind() == Kind::NotFound => Ok(Sorted::Gone),
                sorted => sorted,
            }
        })? {
            match sorted {
                Sorted::Member(member) => directory.members.push(member),
                Sorted::Awaited(object) => directory.awaited.push(object),
                Sorted::Gone => {}
            }
        }
        directory.sort();
        Ok(directory)
    }

    fn sort_file(
        &self,
        folder: &Folder,
        object: &Object,
        verdict: Verdict,
        earlier: Option<&Member>,
        seen_before: bool,
    ) -> Result<Sorted> {
        let was_data = matches!(earlier, Some(Member::Data(file)) if !file.is_blank());
        let may_be_unfinished = self.store().is_local() && self.is_within_grace(object.modified);
        let is_data = match verdict {
            Verdict::Data => true,
            Verdict::Other => false,
            Verdict::InDoubt if object.size < 4 => was_data || may_be_unfinished && self.is_new(object, seen_before),
            // A file that we may not read could hold rows, so it must fail its tables.
            Verdict::InDoubt => starts_with_magic(self.store(), object)
                .or_else(|error| if error.kind() == Kind::Denied { Ok(true) } else { Err(error) })?,
        };
        if !is_data {
            return Ok(Sorted::Member(Member::Other(Arc::new(object.clone()))));
        }
        let mut file = DataFile::new(object.clone(), folder.keys.clone(), None);
        if was_data && object.size == 0 {
            file = file.broken(
                Error::corrupt("it held rows and is now empty: it is being rewritten, or was cut short")
                    .in_file(self.store().describe(&object.path)),
            );
        } else if !was_data && may_be_unfinished && self.only_file.is_none() {
            let unfinished = ends_with_footer(self.store(), object)
                .map_or_else(|error| error.kind() == Kind::Stale, |finished| !finished);
            if unfinished && self.is_new(object, seen_before) {
                return Ok(Sorted::Awaited(object.clone()));
            }
        }
        Ok(Sorted::Member(Member::Data(Arc::new(file))))
    }

    fn is_within_grace(&self, modified: SystemTime) -> bool {
        modified.elapsed().unwrap_or_else(|ahead| ahead.duration()) < self.grace
    }

    /// A file that was there from the start, and that nobody is writing, is not on its way: it is broken.
    fn is_new(&self, object: &Object, seen_before: bool) -> bool {
        seen_before
            || object.born.is_some_and(|born| born >= self.started)
            || is_open_for_writing(&object.path) != Some(false)
    }
}
