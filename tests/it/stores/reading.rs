//! What listing and reading a bucket cost, in requests and bytes.

use std::fs;
use std::path::Path;
use std::time::Duration;

use parquetfs::cache::{Budget, DiskCache};
use parquetfs::report::Kind;
use parquetfs::store::{Entry, Object, ObjectReader, RemoteOptions, Surroundings};
use parquetfs::work::{self, Cancel};

use super::s3::S3Server;
use super::server::{Fault, Seen};
use super::suite::{names, sweep};
use super::{Opened, noise, surroundings};
use crate::harness::eventually;

const MIB: u64 = 1 << 20;

/// A server with one object, `file`.
fn serving(len: u64) -> (S3Server, Vec<u8>) {
    let (server, bytes) = (S3Server::start(), noise(len as usize, 1));
    server.put("file", bytes.clone());
    (server, bytes)
}

fn open(server: &S3Server, surroundings: Surroundings) -> (Opened, Box<dyn ObjectReader>) {
    let opened = Opened::within("s3://lake", &server.options(), surroundings).unwrap();
    let reader = opened.store.open(&opened.file("file")).unwrap();
    (opened, reader)
}

#[test]
fn ten_thousand_objects_cost_ten_pages_and_their_prefix_one_key() {
    let server = S3Server::start();
    (0..10_000).for_each(|number| server.put(&format!("many/{number}.parquet"), ""));
    let opened = Opened::new("s3://lake/many/", &server.options());
    assert_eq!(opened.store.list(&opened.location.path, &Cancel::default()).unwrap().files.len(), 10_000);
    assert_eq!((server.take().len(), opened.report.counters.requests.get()), (10, 10));
    assert!(matches!(opened.store.stat(&opened.location.path), Ok(Some(Entry::Directory))));
    assert!(server.take().iter().all(|seen| seen.bytes < 1000));

    let cancel = Cancel::default();
    let from_server = cancel.clone();
    server.inject(move |seen| (seen.number == 1).then(|| from_server.cancel()).map(|()| Fault::Hold));
    assert_eq!(opened.store.list(&opened.location.path, &cancel).unwrap_err().kind(), Kind::Interrupted);
    assert_eq!(server.take().len(), 2);
}

#[test]
fn markers_are_directories_and_odd_keys_are_noted() {
    let server = S3Server::start();
    for key in
        ["d/", "d/empty/", "d/both", "d/both/x", "d/a//b", "d/../up", "d/bell\x07", "d/new\nline/x", "/d", "d/end "]
    {
        server.put(key, "");
    }
    let opened = Opened::new("s3://lake", &server.options());
    let found = Vec::from_iter(sweep(&opened, Path::new("")).into_values());
    assert_eq!(found, [vec!["d/"], vec!["a/", "both", "both/", "empty/", "end "], vec![], vec!["x"], vec![]]);
    assert!(matches!(opened.store.stat(Path::new("d/empty")), Ok(Some(Entry::Directory))));
    assert_eq!(opened.file("d/both").size, 0);
    let noted = Vec::from_iter(opened.report.failures.recent().into_iter().filter_map(|failure| failure.source));
    for key in ["d/a//b", "d/../up", "d/bell\\u{7}", "d/new\\nline/x", "/d"] {
        assert!(noted.contains(&format!("s3://lake/{key}")), "{key} in {noted:?}");
    }
}

#[test]
fn permission_for_one_prefix_is_enough() {
    let server = S3Server::start();
    server.put("mine/locked", "x");
    let permitted = |seen: &Seen| seen.asks("prefix=mine%2F");
    server.inject(move |seen| (!permitted(seen)).then(|| Fault::error(403, "AccessDenied")));
    let opened = Opened::new("s3://lake/mine", &server.options());
    let stat = |path| opened.store.stat(Path::new(path));
    assert!(matches!(stat("mine"), Ok(Some(Entry::Directory))));
    assert!(matches!(stat("mine/_delta_log"), Ok(None)));
    assert_eq!(names(&opened.store.list(Path::new("mine"), &Cancel::default()).unwrap()), ["locked"]);
    for refused in ["mine/locked", "theirs", ""] {
        assert_eq!(stat(refused).unwrap_err().kind(), Kind::Denied);
    }
}

#[test]
fn a_miss_is_widened_only_as_far_as_wanted_and_missing() {
    let (server, _) = serving(MIB);
    let (_opened, mut reader) = open(&server, surroundings(None));
    for (range, wanted_until) in [(1000..1010, MIB), (2000..3000, MIB), (0..10, MIB), (500_000..500_010, 500_100)] {
        reader.read(range, wanted_until).unwrap();
    }
    assert_eq!(server.take_downloads(), [64 << 10, 1000, 100]);
    assert_eq!(reader.uncached(&[0..MIB, 5..10]), MIB - (64 << 10) - 1100);
    let (whole, part) = (reader.read(1000..2000, MIB).unwrap(), reader.read(1500..1600, MIB).unwrap());
    assert_eq!(whole[500..].as_ptr(), part.as_ptr());
}

#[test]
fn a_prefetch_joins_near_ranges_and_splits_long_ones() {
    let (server, _) = serving(8 * MIB);
    let (_opened, mut reader) = open(&server, surroundings(None));
    let ranges = [0..100_000, 100_100..200_000, MIB..MIB + 1000, 2 * MIB..8 * MIB];
    server.inject(|seen| seen.is_download().then_some(Fault::Hold));
    reader.prefetch(&ranges);
    reader.prefetch(&ranges);
    assert_eq!(reader.uncached(&ranges), 0);
    eventually("all requests are under way", || server.seen().iter().filter(|seen| seen.is_download()).count() == 5);
    server.heal();
    ranges.into_iter().for_each(|range| drop(reader.read(range, 8 * MIB).unwrap()));
    assert!(server.seen().iter().all(|seen| !seen.is_download() || !seen.header("if-match").is_empty()));
    let mut downloads = server.take_downloads();
    downloads.sort_unstable();
    assert_eq!(downloads, [1000, 200_000, 2 * MIB, 2 * MIB, 2 * MIB]);
}

/// Reads overlapping ranges from many threads, then the whole.
fn read_at_random(opened: &Opened, bytes: &[u8]) {
    let (object, size) = (opened.file("file"), bytes.len() as u64);
    let read = |&step: &u64| {
        let start = step.wrapping_mul(0x9E37_79B9) % size;
        let end = size.min(start + step * step * 7 % 400_000);
        let mut reader = opened.store.open(&object)?;
        reader.prefetch(&[end..end + step % 3 * 100_000, start / 2..start / 2 + 999]);
        assert!(reader.read(start..end, size)? == bytes[start as usize..end as usize]);
        Ok(())
    };
    work::try_map(&Vec::from_iter(0..200), 8, read).unwrap();
    assert!(opened.read_all(&object).unwrap() == bytes);
    opened.store.flush();
}

fn cramped(surroundings: Surroundings) -> Surroundings {
    Surroundings { budget: Budget { total: Budget::SMALLEST }, ..surroundings }
}

#[test]
fn no_byte_is_downloaded_twice_even_after_a_restart() {
    let ((server, bytes), cache) = (serving(12 * MIB), tempfile::tempdir().unwrap());
    server.inject(|seen| Some(Fault::Delay(Duration::from_millis(seen.number as u64 % 5))));
    for expected in [12 * MIB, 0] {
        let (opened, mut reader) = open(&server, cramped(surroundings(Some(cache.path()))));
        assert_eq!(reader.uncached(&[0..MIB, MIB..12 * MIB]), expected);
        read_at_random(&opened, &bytes);
        assert_eq!(server.take_downloads().iter().sum::<u64>(), expected);
        assert_eq!(opened.report.counters.bytes_fetched.get(), expected);
        assert!(opened.report.counters.disk_cache_hits.get() > 0);
    }
}

#[test]
fn caches_that_are_too_small_cost_only_downloads() {
    let ((server, bytes), cache) = (serving(12 * MIB), tempfile::tempdir().unwrap());
    for capacity in [None, Some(0), Some(2 * MIB)] {
        let disk = capacity.map(|capacity| DiskCache::open(cache.path(), capacity).unwrap());
        let (opened, mut reader) = open(&server, Surroundings { disk, ..cramped(surroundings(None)) });
        read_at_random(&opened, &bytes);
        assert!(reader.uncached(&[0..MIB, MIB..12 * MIB]) > 6 * MIB);
    }
}

#[test]
fn a_damaged_cache_entry_is_replaced() {
    let ((server, bytes), cache) = (serving(1000), tempfile::tempdir().unwrap());
    let downloads_of_a_mount = || {
        let (opened, mut reader) = open(&server, surroundings(Some(cache.path())));
        assert_eq!(reader.read(0..10, 1000).unwrap(), bytes[..10]);
        opened.store.flush();
        server.take_downloads()
    };
    assert_eq!(downloads_of_a_mount(), [1000]);
    let only_child = |directory: &Path| fs::read_dir(directory).unwrap().next().unwrap().unwrap().path();
    fs::write(only_child(&only_child(&only_child(cache.path()))), [0; 1008]).unwrap();
    assert_eq!(downloads_of_a_mount(), [1000]);
    assert_eq!(downloads_of_a_mount(), [0; 0]);
}

#[test]
fn reads_overtake_prefetches_and_a_stuck_object() {
    let (server, bytes) = serving(100_000);
    server.put("stuck", bytes.clone());
    // So patient that nothing gets through because another request gave up.
    let options = RemoteOptions { max_requests: 12, read_timeout: Duration::from_secs(3600), ..server.options() };
    let opened = Opened::new("s3://lake", &options);
    let (file, stuck) = (opened.file("file"), opened.file("stuck"));
    server.take();
    server.inject(|seen| {
        (seen.uri.path() == "/lake/stuck" && seen.header("range") != "bytes=99000-99000").then_some(Fault::Hold)
    });
    let mut reader = opened.store.open(&stuck).unwrap();
    reader.prefetch(&Vec::from_iter((0..100).map(|step| step * 1000..step * 1000 + 1)));
    eventually("prefetches are stuck", || server.seen().len() >= 2);
    assert_eq!(reader.read(99_000..99_001, 99_001).unwrap(), bytes[99_000..99_001]);
    assert_eq!(opened.read_all(&file).unwrap(), bytes);
    assert_eq!(server.seen().len(), 4);
}

#[test]
fn an_object_with_no_etag_is_held_to_its_size() {
    let (server, _) = serving(10);
    let opened = Opened::new("s3://lake", &server.options());
    let unpinned = Object { etag: None, ..opened.file("file") };
    server.put("file", "one more byte");
    assert_eq!(opened.read_all(&unpinned).unwrap_err().kind(), Kind::Stale);
    server.put("file", "0123456789");
    assert_eq!(opened.read_all(&unpinned).unwrap(), b"0123456789");
}
