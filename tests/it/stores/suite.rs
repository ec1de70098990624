//! What every store must do, run over each one. `scripts/test-stores` provides the servers that are not embedded.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use object_store::ObjectStoreExt;
use parquetfs::report::{Kind, Result};
use parquetfs::store::{Entry, IfExists, Listing, RemoteOptions};
use parquetfs::work::{self, Cancel};

use super::s3::S3Server;
use super::{Opened, isolated, noise};
use crate::harness::skip;

const PART: usize = 5 << 20;

/// An empty directory in some store.
struct Backend {
    opened: Opened,
    /// Puts the files there that a test only reads.
    seeder: Option<Opened>,
    _keep: Box<dyn Send + Sync>,
}

fn remote(bucket: &str, options: RemoteOptions, directory: &str) -> Opened {
    Opened::new(&format!("{bucket}/{directory}"), &RemoteOptions { upload_part_size: PART as u64, ..options })
}

fn served(opened: Opened) -> Backend {
    Backend { opened, seeder: None, _keep: Box::new(()) }
}

fn fresh_name() -> String {
    uuid::Uuid::new_v4().to_string()
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).inspect_err(|_| skip(&format!("{name} is not set; scripts/test-stores sets it"))).ok()
}

fn minio_at(endpoint: &str, directory: &str) -> Option<Opened> {
    let (key, secret) = (variable("TEST_MINIO_KEY")?, variable("TEST_MINIO_SECRET")?);
    let variables =
        [("AWS_ENDPOINT_URL_S3", endpoint), ("AWS_ACCESS_KEY_ID", &key), ("AWS_SECRET_ACCESS_KEY", &secret)];
    Some(remote("s3://lake", isolated(&variables), directory))
}

impl Backend {
    fn local() -> Option<Self> {
        let directory = tempfile::tempdir().unwrap();
        let opened = Opened::new(&format!("file://{}", directory.path().display()), &isolated(&[]));
        Some(Self { opened, seeder: None, _keep: Box::new(directory) })
    }

    fn embedded_s3() -> Option<Self> {
        let server = S3Server::start();
        Some(Self { opened: remote("s3://lake", server.options(), "top"), seeder: None, _keep: Box::new(server) })
    }

    fn minio() -> Option<Self> {
        minio_at(&variable("TEST_MINIO_URL")?, &fresh_name()).map(served)
    }

    fn azurite() -> Option<Self> {
        let options = isolated(&[("AZURE_STORAGE_CONNECTION_STRING", &variable("TEST_AZURITE_CONNECTION")?)]);
        Some(served(remote("az://lake", options, &fresh_name())))
    }

    /// MinIO shares the listing and reading parts of GCS's XML API, and not its conditional writes.
    fn gcs_client() -> Option<Self> {
        let (endpoint, directory) = (variable("TEST_MINIO_URL")?, fresh_name());
        let seeder = minio_at(&endpoint, &directory);
        let options = RemoteOptions { endpoint_url: Some(endpoint), no_sign_request: true, ..isolated(&[]) };
        Some(Self { seeder, ..served(remote("gs://lake", options, &directory)) })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.opened.location.path.join(name).components().collect()
    }

    fn publish(&self, name: &str, bytes: &[u8], if_exists: IfExists) -> Result<()> {
        let mut staged = tempfile::NamedTempFile::new().unwrap();
        staged.write_all(bytes).unwrap();
        self.seeder.as_ref().unwrap_or(&self.opened).store.publish(staged.path(), &self.path(name), if_exists)
    }

    fn put(&self, name: &str, bytes: &[u8]) {
        self.publish(name, bytes, IfExists::Replace).unwrap();
    }

    fn get(&self, name: &str) -> Vec<u8> {
        self.opened.read_all(&self.opened.file(self.path(name))).unwrap()
    }

    fn list(&self, name: &str) -> Listing {
        self.opened.store.list(&self.path(name), &Cancel::default()).unwrap()
    }
}

/// Sorted, with a slash after each directory.
pub fn names(listing: &Listing) -> Vec<String> {
    let files = listing.files.iter().map(|file| file.path.file_name().unwrap().display().to_string());
    let mut names: Vec<_> =
        files.chain(listing.directories.iter().map(|name| format!("{}/", name.display()))).collect();
    names.sort();
    names
}

/// Checks that one sweep finds what listing each directory does, and gives the names by directory.
pub fn sweep(opened: &Opened, top: &Path) -> BTreeMap<PathBuf, Vec<String>> {
    let mut swept = opened.store.list_below(top, &Cancel::default()).unwrap();
    let (mut found, mut pending) = (BTreeMap::new(), vec![top.to_owned()]);
    while let Some(directory) = pending.pop() {
        let listing = opened.store.list(&directory, &Cancel::default()).unwrap();
        if let Some(swept) = &mut swept {
            let theirs = swept.remove(&directory).unwrap();
            let versions = |all: &Listing| BTreeMap::from_iter(all.files.iter().map(|file| (file.version, file.size)));
            assert_eq!((names(&theirs), versions(&theirs)), (names(&listing), versions(&listing)));
        }
        pending.extend(listing.directories.iter().map(|name| directory.join(name)));
        found.insert(directory, names(&listing));
    }
    assert!(swept.is_none_or(|left| left.is_empty()));
    found
}

fn stat_tells_files_directories_and_nothing_apart(backend: Backend) {
    backend.put("dir.parquet/sub/file", b"12345");
    let stat = |name| backend.opened.store.stat(&backend.path(name)).unwrap();
    assert!(matches!(stat("dir.parquet/sub/file"), Some(Entry::File(file)) if file.size == 5));
    for directory in ["", "dir.parquet", "dir.parquet/sub"] {
        assert!(matches!(stat(directory), Some(Entry::Directory)), "{directory}");
    }
    for absent in ["dir", "dir.parquet/su", "dir.parquet/sub/file.csv"] {
        assert!(stat(absent).is_none(), "{absent}");
    }
    assert!(matches!(
        backend.opened.store.stat(Path::new(if backend.opened.store.is_local() { "/" } else { "" })),
        Ok(Some(Entry::Directory))
    ));
}

fn listings_and_stat_agree(backend: Backend) {
    for name in ["a", "b/c", "b/d/e", "b2/f"] {
        backend.put(name, b"same");
    }
    let found = Vec::from_iter(sweep(&backend.opened, &backend.path("")).into_values());
    assert_eq!(found, [vec!["a", "b/", "b2/"], vec!["c", "d/"], vec!["e"], vec!["f"]]);
    let (listed, stated) = (backend.list("b").files.remove(0), backend.opened.file(backend.path("b/c")));
    assert_eq!((listed.version, &listed.path, listed.modified), (stated.version, &stated.path, stated.modified));
    assert_ne!(listed.version, backend.opened.file(backend.path("a")).version);
}

fn names_are_taken_literally(backend: Backend) {
    let mut awkward = ["a b", "a+b", "a%20b", "k=a%2Fb", "100%", "x#1", "why?", "*", "<&>'\"", "größe 日本", " lead"];
    awkward.sort_unstable();
    for name in awkward {
        backend.put(&format!("{name}/{name}"), name.as_bytes());
    }
    assert_eq!(sweep(&backend.opened, &backend.path("")).len(), awkward.len() + 1);
    for name in awkward {
        let listing = backend.list(name);
        assert_eq!(names(&listing), [name]);
        assert_eq!(backend.opened.read_all(&listing.files[0]).unwrap(), name.as_bytes());
    }
}

fn ranges_hold_the_right_bytes(backend: Backend) {
    let bytes = noise(3_000_000, 1);
    backend.put("file", &bytes);
    backend.put("empty", b"");
    let mut reader = backend.opened.store.open(&backend.opened.file(backend.path("file"))).unwrap();
    reader.prefetch(&[100_000..200_000, 1_000_000..1_000_001]);
    for range in [2_999_992..3_000_000, 0..1, 150_000..250_000, 7..7, 0..3_000_000] {
        assert!(reader.read(range.start as u64..range.end as u64, 3_000_000).unwrap() == bytes[range]);
    }
    assert_eq!(reader.read(2_999_999..3_000_001, 3_000_001).unwrap_err().kind(), Kind::Corrupt);
    assert_eq!(backend.get("empty"), b"");
}

fn a_replaced_or_removed_file_is_stale(backend: Backend) {
    backend.put("file", b"first");
    let first = backend.list("").files.remove(0);
    backend.put("file", b"other");
    assert_eq!(backend.opened.read_all(&first).unwrap_err().kind(), Kind::Stale);
    let second = backend.opened.file(&first.path);
    assert_ne!(first.version, second.version);
    for _ in 0..2 {
        backend.seeder.as_ref().unwrap_or(&backend.opened).store.remove(&second.path).unwrap();
    }
    assert_eq!(backend.opened.read_all(&second).unwrap_err().kind(), Kind::Stale);
}

fn delta_kernel_sees_the_same_files(backend: Backend) {
    backend.put("k=a%2Fb c#/_delta_log/0.json", b"{}");
    let (store, table) = backend.opened.store.for_delta(&backend.path("k=a%2Fb c#")).unwrap();
    let get = |name: &str| {
        let key = object_store::path::Path::from_url_path(table.join(name).unwrap().path()).unwrap();
        work::runtime().block_on(async { store.get(&key).await?.bytes().await })
    };
    assert_eq!(get("_delta_log/0.json").unwrap(), "{}");
    assert!(matches!(get("_delta_log/1.json"), Err(object_store::Error::NotFound { .. })));
}

fn one_of_two_writers_wins(backend: Backend) {
    for (name, len) in [("small", 100), ("in-parts", PART + 100)] {
        let contents = [noise(len, 1), noise(len, 2)];
        let outcomes = work::try_map(&contents, 2, |bytes| Ok(backend.publish(name, bytes, IfExists::Fail))).unwrap();
        let winner = outcomes.iter().position(Result::is_ok).unwrap_or_else(|| panic!("{outcomes:?}"));
        assert_eq!(outcomes[1 - winner].as_ref().unwrap_err().kind(), Kind::Exists);
        assert!(backend.get(name) == contents[winner]);
        backend.put(name, &contents[1 - winner]);
        assert!(backend.get(name) == contents[1 - winner]);
    }
    assert_eq!(names(&backend.list("")), ["in-parts", "small"]);
}

fn a_new_directory_is_listed_and_empty(backend: Backend) {
    backend.opened.store.make_directory(&backend.path("a/b")).unwrap();
    let found = Vec::from_iter(sweep(&backend.opened, &backend.path("")).into_values());
    assert_eq!(found, [vec!["a/"], vec!["b/"], vec![]]);
    assert!(matches!(backend.opened.store.stat(&backend.path("a/b")), Ok(Some(Entry::Directory))));
}

macro_rules! run_on {
    ($backends:tt: $($test:ident),*) => { $(run_on!(@one $test $backends);)* };
    (@one $test:ident [$($backend:ident),*]) => {
        mod $test {
            $(#[test]
            fn $backend() {
                if let Some(backend) = super::Backend::$backend() {
                    super::$test(backend);
                }
            })*
        }
    };
}

run_on!([local, embedded_s3, minio, azurite, gcs_client]:
    stat_tells_files_directories_and_nothing_apart,
    listings_and_stat_agree,
    names_are_taken_literally,
    ranges_hold_the_right_bytes,
    a_replaced_or_removed_file_is_stale,
    delta_kernel_sees_the_same_files
);
run_on!([local, embedded_s3, minio, azurite]: one_of_two_writers_wins, a_new_directory_is_listed_and_empty);
