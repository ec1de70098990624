//! Local disk, read directly: `object_store`'s own local store hides some names and fails on others.

use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use rustix::buffer::spare_capacity;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use url::Url;

use super::{Entry, IfExists, Listing, Object, ObjectReader, Store, Surroundings, stale};
use crate::cache::Fingerprint;
use crate::report::{Context, Error, Report, Result};
use crate::work::{self, Cancel};

/// Small reads are widened to this, since a system call costs more than the copy.
const SMALLEST_READ: u64 = 8 << 10;
/// A file up to this size is read in one call.
const READ_WHOLE: u64 = 64 << 10;
/// Lets the decoder pad a page without moving it.
const SPARE_CAPACITY: usize = 128;

pub struct LocalStore {
    report: Arc<Report>,
    excluded: Vec<PathBuf>,
}

impl LocalStore {
    pub fn new(surroundings: &Surroundings) -> Self {
        Self { report: surroundings.report.clone(), excluded: surroundings.excluded.clone() }
    }

    /// Whether following the link to a directory would walk in circles, or into the mount or cache.
    fn leads_astray(&self, link: &Path) -> bool {
        let Ok(target) = link.canonicalize() else { return true };
        let mut above = link.ancestors().skip(1).filter_map(|ancestor| ancestor.canonicalize().ok());
        self.excluded.iter().any(|excluded| target.starts_with(excluded))
            || above.any(|ancestor| ancestor.starts_with(&target))
    }
}

impl Store for LocalStore {
    fn is_local(&self) -> bool {
        true
    }

    fn concurrency(&self) -> usize {
        work::cores()
    }

    fn describe(&self, path: &Path) -> String {
        path.display().to_string()
    }

    fn stat(&self, path: &Path) -> Result<Option<Entry>> {
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => Ok(Some(Entry::Directory)),
            Ok(metadata) if metadata.is_file() => Ok(Some(Entry::File(object(path.to_owned(), &metadata)))),
            Ok(_) => Err(Error::invalid("not a regular file or a directory").in_file(path.display())),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(error).in_file(path.display()),
        }
    }

    fn list(&self, directory: &Path, cancel: &Cancel) -> Result<Listing> {
        self.report.counters.directories_listed.add(1);
        let mut listing = Listing::default();
        for entry in fs::read_dir(directory).in_file(directory.display())? {
            cancel.check()?;
            let entry = entry.in_file(directory.display())?;
            let path = entry.path();
            if self.excluded.contains(&path) {
                continue;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                listing.directories.push(entry.file_name());
                continue;
            }
            let own = match entry.metadata() {
                Err(error) if is_absent(&error) => continue,
                other => other.in_file(path.display())?,
            };
            match own.is_symlink().then(|| fs::metadata(&path)) {
                Some(Ok(target)) if target.is_dir() && !self.leads_astray(&path) => {
                    listing.directories.push(entry.file_name());
                }
                Some(Ok(target)) if target.is_file() => listing.files.push(object(path, &target)),
                // It leads back into the mount, or to itself.
                Some(Err(error)) if error.raw_os_error() == Some(libc::ELOOP) => {}
                // A dangling link stays listed, so that reading it fails rather than its rows vanishing.
                Some(Err(_)) => listing.files.push(object(path, &own)),
                None if own.is_file() => listing.files.push(object(path, &own)),
                _ => {}
            }
        }
        Ok(listing)
    }

    fn open(&self, object: &Object) -> Result<Box<dyn ObjectReader>> {
        Ok(Box::new(LocalReader {
            object: object.clone(),
            file: None,
            buffered: (0, Bytes::new()),
            report: self.report.clone(),
        }))
    }

    fn for_delta(&self, directory: &Path) -> Result<(Arc<dyn object_store::ObjectStore>, Url)> {
        let url = Url::from_directory_path(directory).map_err(|()| Error::invalid("not an absolute path"))?;
        Ok((Arc::new(object_store::local::LocalFileSystem::new()), url))
    }

    fn publish(&self, staged: &Path, path: &Path, if_exists: IfExists) -> Result<()> {
        let publish = || -> io::Result<()> {
            let parent = path.parent().unwrap_or(path);
            create_durably(parent)?;
            File::open(staged)?.sync_all()?;
            match if_exists {
                IfExists::Replace => fs::rename(staged, path)?,
                IfExists::Fail => match renameat_with(CWD, staged, CWD, path, RenameFlags::NOREPLACE) {
                    // NFS has no such rename, and a link is just as conditional.
                    Err(rustix::io::Errno::INVAL) => fs::hard_link(staged, path)?,
                    renamed => renamed?,
                },
            }
            File::open(parent)?.sync_all()
        };
        publish().in_file(path.display())
    }

    fn remove(&self, path: &Path) -> Result<()> {
        match fs::remove_file(path) {
            Err(error) if is_absent(&error) => Ok(()),
            removed => removed.in_file(path.display()),
        }
    }

    fn make_directory(&self, path: &Path) -> Result<()> {
        create_durably(path).in_file(path.display())
    }
}

struct LocalReader {
    object: Object,
    /// Opened by the first read: a job whose pages are all cached needs no file.
    file: Option<File>,
    buffered: (u64, Bytes),
    report: Arc<Report>,
}

impl LocalReader {
    fn read_verified(&mut self, range: Range<u64>) -> Result<Bytes> {
        let path = &self.object.path;
        let file = match &self.file {
            Some(file) => file,
            None => match open_without_blocking(path) {
                Err(error) if is_absent(&error) && !path.is_symlink() => return Err(stale()),
                opened => self.file.insert(opened?),
            },
        };
        let len = (range.end - range.start) as usize;
        let mut bytes = Vec::with_capacity(len + SPARE_CAPACITY);
        while bytes.len() < len {
            let offset = range.start + bytes.len() as u64;
            if rustix::io::pread(file, spare_capacity(&mut bytes), offset).map_err(io::Error::from)? == 0 {
                break;
            }
        }
        // Checked after the read, so that a change during it is caught too.
        if !self.object.is_described_by(&file.metadata()?) {
            return Err(stale());
        }
        if bytes.len() < len {
            return Err(Error::corrupt("a range lies past the end of the file"));
        }
        bytes.truncate(len);
        self.report.counters.bytes_fetched.add(len as u64);
        Ok(bytes.into())
    }
}

impl ObjectReader for LocalReader {
    fn read(&mut self, range: Range<u64>, wanted_until: u64) -> Result<Bytes> {
        let (start, bytes) = &self.buffered;
        if range.start < *start || range.end > start + bytes.len() as u64 {
            let widened = match self.object.size {
                size @ ..=READ_WHOLE => 0..size.max(range.end),
                _ => range.start..wanted_until.min(range.start + SMALLEST_READ).max(range.end),
            };
            let bytes = self.read_verified(widened.clone()).in_file(self.object.path.display())?;
            if widened == range && range.end - range.start > SMALLEST_READ {
                return Ok(bytes);
            }
            self.buffered = (widened.start, bytes);
        }
        let (start, bytes) = &self.buffered;
        Ok(bytes.slice((range.start - start) as usize..(range.end - start) as usize))
    }
}

fn object(path: PathBuf, metadata: &Metadata) -> Object {
    Object {
        size: metadata.len(),
        modified: metadata.modified().unwrap_or(UNIX_EPOCH),
        born: metadata.created().ok(),
        etag: None,
        version: version(&path, metadata),
        path,
    }
}

/// Includes the change time, because a writer can set the modification time back.
fn version(path: &Path, metadata: &Metadata) -> Fingerprint {
    let times = [metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec()];
    Fingerprint::of((path.as_os_str(), metadata.ino(), metadata.len(), times))
}

impl Object {
    /// Whether `metadata` is of this very version of a local file.
    pub fn is_described_by(&self, metadata: &Metadata) -> bool {
        version(&self.path, metadata) == self.version
    }
}

/// A file that was swapped for a named pipe must not hang its reader.
fn open_without_blocking(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

fn create_durably(directory: &Path) -> io::Result<()> {
    let Some(parent) = directory.parent().filter(|_| !directory.is_dir()) else { return Ok(()) };
    create_durably(parent)?;
    match fs::create_dir(directory) {
        Err(error) if !directory.is_dir() => Err(error),
        _ => File::open(parent)?.sync_all(),
    }
}

/// Makes the path absolute and resolves links in the directories that exist.
pub(super) fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let existing = path.ancestors().find(|ancestor| ancestor.is_dir()).unwrap_or(Path::new("/"));
    let rest = path.strip_prefix(existing).unwrap_or(&path);
    Ok(existing.canonicalize()?.components().chain(rest.components()).collect())
}

/// Whether some process has the file open for writing. `None` where the kernel will not say.
pub fn is_open_for_writing(path: &Path) -> Option<bool> {
    const F_SETSIG: libc::c_int = 10;
    let file = open_without_blocking(path).ok()?;
    // The kernel refuses a read lease while a writer exists, and closing the file ends it. Should
    // a writer come in between, SIGURG is ignored by default where SIGIO would end this process.
    // SAFETY: both calls take only integers and a descriptor that is open.
    let leased = unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG);
        libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK)
    };
    match leased {
        0 => Some(false),
        _ => (nix::Error::last() == nix::Error::EAGAIN).then_some(true),
    }
}
