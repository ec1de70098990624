//! Buckets and web servers through a mount.

use std::fs::{self, File};
use std::io::Read;

use serde_json::json;

use super::failures::passing_faults;
use super::s3::{KEY_ID, S3Server, SECRET};
use super::server::{Fault, Seen};
use super::web::{Quirks, WebServer};
use crate::harness::{Mount, Sandbox};

/// A file with one column, `n`, and its text.
fn numbers(sandbox: &Sandbox, range: std::ops::Range<u32>) -> (Vec<u8>, String) {
    let table = format!("pa.table({{'n': range({}, {})}})", range.start, range.end);
    sandbox.python(&format!("import pyarrow as pa, pyarrow.parquet as pq; pq.write_table({table}, 'numbers')"));
    let text = range.fold("n\n".to_owned(), |text, number| text + &number.to_string() + "\n");
    (fs::read(sandbox.path("numbers")).unwrap(), text)
}

fn errno_of_reading(mount: &Mount, view: &str) -> Option<i32> {
    fs::read(mount.path(view)).unwrap_err().raw_os_error()
}

/// Writes about 80 MB in 13 columns. Prints the size of the `zone` column's chunks and of the footer.
const TRIPS: &str = "
import numpy as np, pyarrow as pa, pyarrow.parquet as pq
rows, random = 300_000, np.random.default_rng(1)
columns = {'id': np.arange(rows), 'start': random.integers(0, 10**15, rows).astype('datetime64[us]')}
columns |= {name: random.integers(0, 250, rows) for name in 'zone a b c d e f'.split()}
columns |= {name: random.integers(0, 5000, rows) / 100 for name in 'fare tip toll'.split()}
columns['note'] = [random.bytes(120).hex() for _ in range(rows)]
pq.write_table(pa.table(columns), 'trips.parquet')
meta = pq.read_metadata('trips.parquet')
print(sum(meta.row_group(n).column(2).total_compressed_size for n in range(meta.num_row_groups)) + meta.serialized_size)
";

#[test]
fn a_reader_pays_once_and_only_for_what_it_looks_at() {
    let server = S3Server::start();
    let sandbox = server.sandbox();
    let column_and_footer: u64 = sandbox.python(TRIPS).trim().parse().unwrap();
    let bytes = fs::read(sandbox.path("trips.parquet")).unwrap();
    let size = bytes.len() as u64;
    assert!((75_000_000..90_000_000).contains(&size), "{size}");
    server.put("data/trips.parquet", bytes);

    let actions = [
        ("ls -lR files | grep -c trips.csv", "1", 0),
        ("head files/trips.csv | wc -l", "10", size / 10),
        ("cat tables/columns/zone.txt | wc -l", "300000", column_and_footer * 11 / 10),
        ("cat files/trips.csv | wc -l", "300001", size * 11 / 10),
        ("cp files/trips.csv ../copy; wc -l < ../copy", "300001", size * 11 / 10),
    ];
    for (number, (action, output, most)) in actions.into_iter().enumerate() {
        for most in [most, 0] {
            let mount = sandbox.mount("s3://lake/data", &["--cache-dir", &format!("cache{number}")]);
            assert_eq!(sandbox.shell(&format!("cd {}; {action}", mount.point.display())).trim(), output);
            drop(mount);
            let requests = server.seen().len();
            let fetched: u64 = server.take_downloads().iter().sum();
            println!("{action}: {fetched} of {size} bytes in {requests} requests, at most {most}");
            assert!(fetched <= most, "{action} fetched {fetched} bytes, more than {most}");
        }
    }

    // How much it has read ahead when it stops is a matter of timing, so it gets no second turn.
    let mount = sandbox.mount("s3://lake/data", &["--cache-dir", "cache"]);
    assert_eq!(sandbox.shell(&format!("grep -m 3 , {} | wc -l", mount.path("files/trips.csv").display())), "3\n");
    drop(mount);
    assert!(server.take_downloads().iter().sum::<u64>() < size / 5);
}

#[test]
fn a_scan_with_no_room_on_disk_keeps_what_it_fetched_ahead() {
    let server = S3Server::start();
    let sandbox = server.sandbox();
    sandbox.python(TRIPS);
    let bytes = fs::read(sandbox.path("trips.parquet")).unwrap();
    let size = bytes.len() as u64;
    server.put("trips.parquet", bytes);

    let mount = sandbox.mount("s3://lake/trips.parquet", &["--cache-size", "0", "--memory", "256M"]);
    assert_eq!(sandbox.shell(&format!("cat {} | wc -l", mount.path("files/trips.csv").display())).trim(), "300001");
    let fetched: u64 = server.take_downloads().iter().sum();
    // Dictionaries are asked for again once memory has dropped them.
    assert!(fetched <= size * 5 / 4, "{fetched} of {size} bytes");
}

#[test]
fn ten_thousand_objects_list_whole_with_no_request_for_any() {
    let server = S3Server::start();
    (0..10_000).for_each(|number| server.put(&format!("many/{number}.parquet"), "unread"));
    let sandbox = server.sandbox();
    let mount = sandbox.mount("s3://lake/many", &["--refresh", "off"]);
    assert_eq!(sandbox.shell(&format!("ls -l {} | grep -c csv", mount.path("files").display())), "10000\n");
    let seen = server.take();
    assert!(seen.len() < 20 && !seen.iter().any(Seen::is_download), "{} requests", seen.len());
}

#[test]
fn a_small_file_costs_one_request() {
    let server = S3Server::start();
    let sandbox = server.sandbox();
    let (bytes, _) = numbers(&sandbox, 0..10);
    (0..1000).for_each(|number| server.put(&format!("set/k={}/{number}.parquet", number % 100), bytes.clone()));
    assert_eq!(sandbox.run(&["cat", "s3://lake/set"]).lines().count(), 1 + 10_000);
    let requests = server.seen().len();
    assert_eq!(server.take_downloads(), [bytes.len() as u64; 1000]);
    assert!(requests < 1020, "{requests}");
    assert_eq!(sandbox.run(&["cat", "s3://lake/set/k=7/?07.parquet"]).lines().count(), 1 + 9 * 10);
}

#[test]
fn a_delta_log_in_a_bucket_decides_which_files_are_live() {
    let server = S3Server::start();
    let sandbox = server.sandbox();
    let (bytes, text) = numbers(&sandbox, 0..3);
    let schema = json!({"type": "struct", "fields": [{"name": "n", "type": "long", "nullable": true, "metadata": {}}]});
    let commit = [
        json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}),
        json!({"metaData": {"id": "1", "format": {"provider": "parquet", "options": {}},
            "schemaString": schema.to_string(), "partitionColumns": [], "configuration": {}}}),
        json!({"add": {"path": "li%20ve.parquet", "size": bytes.len(), "partitionValues": {},
            "modificationTime": 1, "dataChange": true}}),
    ];
    server.put("a b%/_delta_log/00000000000000000000.json", commit.map(|action| action.to_string()).join("\n"));
    server.put("a b%/li ve.parquet", bytes.clone());
    server.put("a b%/dead.parquet", bytes);
    assert_eq!(sandbox.run(&["cat", "s3://lake/a b%"]), text);
}

#[test]
fn awkward_keys_work_and_an_unusable_one_is_only_reported() {
    let server = S3Server::start();
    let sandbox = server.sandbox();
    let (bytes, text) = numbers(&sandbox, 0..3);
    let names = ["100%", "a b", "a%20b", "a+b", "größe", "x#1"];
    names.iter().for_each(|name| server.put(&format!("top #1/{name}.parquet"), bytes.clone()));
    ["", "marker/", "/odd", "bell\x07"].iter().for_each(|key| server.put(&format!("top #1/{key}"), ""));
    ["both.parquet", "both.parquet/inner.parquet"]
        .iter()
        .for_each(|key| server.put(&format!("top #1/d/{key}"), bytes.clone()));

    let mount = sandbox.mount("s3://lake/top #1", &[]);
    let mut expected = Vec::from_iter(names.iter().map(|name| format!("{name}.csv")));
    for view in expected.iter().map(String::as_str).chain(["d/both.csv", "d/both.parquet/inner.csv"]) {
        assert_eq!(mount.read(&format!("files/{view}")), text);
    }
    expected.extend(["d".to_owned(), "marker".to_owned()]);
    expected.sort();
    assert_eq!(mount.names("files"), expected);
    assert_eq!(mount.read("tables/all.csv").lines().count(), 1 + 8 * 3);
    assert!(mount.errors().contains("top #1//"), "{}", mount.errors());
}

#[test]
fn a_replaced_or_removed_object_is_estale() {
    let server = S3Server::start();
    let sandbox = server.sandbox();
    let (bytes, _) = numbers(&sandbox, 0..3);
    ["replaced.parquet", "removed.parquet"].iter().for_each(|key| server.put(key, bytes.clone()));
    let mount = sandbox.mount("s3://lake", &["--refresh", "off"]);
    assert_eq!(mount.names("files").len(), 2);
    server.put("replaced.parquet", numbers(&sandbox, 3..6).0);
    server.delete("removed.parquet");
    for view in ["files/replaced.csv", "files/removed.csv"] {
        assert_eq!(errno_of_reading(&mount, view), Some(libc::ESTALE), "{}", mount.errors());
    }
}

#[test]
fn a_refusal_is_eacces_and_a_failed_listing_is_no_empty_directory() {
    let server = S3Server::start();
    let mut sandbox = server.sandbox();
    sandbox.set_env("PARQUETFS_LOG", "trace");
    let (bytes, text) = numbers(&sandbox, 0..3);
    ["a.parquet", "sub/b.parquet"].iter().for_each(|key| server.put(key, bytes.clone()));
    let mount = sandbox.mount("s3://lake", &["--retries", "1", "--log-file", "log"]);
    assert_eq!(mount.names("files"), ["a.csv", "sub"]);
    let errno_of_listing = || {
        let names = fs::read_dir(mount.path("files/sub")).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        names.unwrap_err().raw_os_error()
    };
    for (status, code, errno) in [(403, "AccessDenied", libc::EACCES), (503, "SlowDown", libc::EIO)] {
        let page = format!("<Error><Code>{code}</Code><Message>{KEY_ID} {SECRET}</Message></Error>");
        server.inject(move |_| Some(Fault::Reply(status, page.clone())));
        assert_eq!((errno_of_reading(&mount, "files/a.csv"), errno_of_listing()), (Some(errno), Some(errno)));
        assert!(mount.errors().contains(code));
    }
    server.heal();
    assert_eq!((mount.read("files/a.csv"), mount.read("files/sub/b.csv")), (text.clone(), text));
    assert_shown_nowhere(&sandbox, &mount, &[KEY_ID, SECRET]);
}

#[test]
fn a_mount_that_cannot_work_fails_with_the_reason() {
    let server = S3Server::start();
    let mut sandbox = server.sandbox();
    fs::create_dir(sandbox.path("mnt")).unwrap();
    let says = |sandbox: &Sandbox, url, words: &str| {
        let message = sandbox.fail(&["mount", url, "mnt", "--retries", "0"]);
        assert!(message.contains(words), "{message}");
    };
    says(&sandbox, "s3://pond", "no such bucket");
    says(&sandbox, "s3://lake/absent", "s3://lake/absent");
    says(&sandbox, "ftp://127.0.0.1/x", "s3://");
    sandbox.set_env("AWS_SECRET_ACCESS_KEY", "wrong");
    says(&sandbox, "s3://lake", "credentials were refused");
    server.inject(|_| Some(Fault::Reset));
    says(&sandbox, "s3://lake", "127.0.0.1");
}

#[track_caller]
fn assert_shown_nowhere(sandbox: &Sandbox, mount: &Mount, secrets: &[&str]) {
    let point = mount.point.display();
    let shown = sandbox.shell(&format!(
        "cd {point}; cat status.json errors.jsonl /proc/self/mountinfo; $PARQUETFS status {point}; ls -lR files tables/
         cat tables/summary.txt tables/schema.*; cd; cat log; find .cache
         find .cache -type f -exec cat {{}} + | tr -cd '[:print:]'"
    ));
    assert!(fs::read_to_string(sandbox.path("log")).unwrap().contains("AccessDenied"));
    assert!(!secrets.iter().any(|secret| shown.contains(secret)), "{shown}");
}

#[test]
fn a_presigned_url_is_read_and_its_signature_shown_nowhere() {
    let server = S3Server::start();
    let mut sandbox = Sandbox::new();
    sandbox.set_env("PARQUETFS_LOG", "trace");
    let (bytes, text) = numbers(&sandbox, 0..1000);
    server.put("a b.parquet", bytes);
    let url = server.presign("a b.parquet");
    let mount = sandbox.mount(&url, &["--log-file", "log"]);
    server.inject(|_| Some(Fault::error(403, "AccessDenied")));
    assert_eq!(errno_of_reading(&mount, "files/a b.csv"), Some(libc::EACCES));
    server.heal();
    assert_eq!((mount.read("files/a b.csv"), mount.read("tables/all.csv")), (text.clone(), text));
    assert_shown_nowhere(&sandbox, &mount, &[KEY_ID, url.split_once("X-Amz-Signature=").unwrap().1]);
}

#[test]
fn a_web_server_holds_a_dataset_that_metadata_names() {
    let (server, sandbox) = (WebServer::start(Quirks { ignores_ranges: true, ..Quirks::default() }), Sandbox::new());
    sandbox.python(
        "import pyarrow as pa, pyarrow.parquet as pq
table, parts = pa.table({'n': [1, 2], 'k': ['a', 'b']}), []
pq.write_to_dataset(table, 'set', partition_cols=['k'], basename_template='{i}.parquet', metadata_collector=parts)
pq.write_metadata(table.select(['n']).schema, 'set/_metadata', metadata_collector=parts)",
    );
    for path in ["set/_metadata", "set/k=a/0.parquet", "set/k=b/0.parquet"] {
        server.put(path, fs::read(sandbox.path(path)).unwrap());
    }
    let mount = sandbox.mount(&format!("{}/set/_metadata", server.url), &[]);
    assert_eq!(mount.read("tables/all.csv"), "n,k\n1,a\n2,b\n");
}

#[test]
fn measuring_stops_at_the_limit_before_it_downloads() {
    let server = S3Server::start();
    let sandbox = server.sandbox();
    let (bytes, text) = numbers(&sandbox, 0..200_000);
    let size = bytes.len() as u64;
    server.put("big.parquet", bytes);
    let mount = sandbox.mount("s3://lake", &["--measure-limit", "200K"]);
    assert_eq!(fs::metadata(mount.path("files/big.csv")).unwrap_err().raw_os_error(), Some(libc::EFBIG));
    assert!(mount.errors().contains("--measure-limit") && server.take_downloads().iter().sum::<u64>() < size / 4);
    assert!(sandbox.shell(&format!("cat {}", mount.path("files/big.csv").display())) == text);
}

#[test]
fn a_fault_in_any_request_gives_the_right_bytes_or_an_error_and_then_passes() {
    let server = S3Server::start();
    let sandbox = server.sandbox();
    server.put("set/k=1/a.parquet", numbers(&sandbox, 0..20_000).0);
    server.put("set/k=2/b.parquet", numbers(&sandbox, 20_000..20_003).0);
    let expected = (0..20_003).fold("n,k\n".to_owned(), |text, n| text + &format!("{n},{}\n", 1 + n / 20_000));

    let (mut mounts, mut errors) = (0, 0);
    for fault in passing_faults().into_iter().chain([Fault::error(403, "AccessDenied")]) {
        for k in 0.. {
            mounts += 1;
            let options = ["--retries", "0", "--refresh", "off", "--cache-dir", &format!("cache{mounts}")];
            let mount = sandbox.mount("s3://lake/set", &options);
            server.take();
            let injected = fault.clone();
            server.inject(move |seen| (seen.number == k).then(|| injected.clone()));
            let mut text = String::new();
            let read = File::open(mount.path("tables/all.csv")).and_then(|mut file| file.read_to_string(&mut text));
            assert!(
                if read.is_ok() { text == expected } else { expected.starts_with(&text) },
                "{fault:?} in request {k}"
            );
            errors += usize::from(read.is_err());
            let requests = server.take().len();
            server.heal();
            assert!(mount.read("tables/all.csv") == expected, "after {fault:?} in request {k}");
            if requests <= k {
                break;
            }
        }
    }
    assert!(errors > 0);
}
