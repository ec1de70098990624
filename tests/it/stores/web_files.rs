//! Files read from a web server.

use std::path::Path;

use parquetfs::report::Kind;
use parquetfs::store::RemoteOptions;
use parquetfs::work::Cancel;

use super::server::Fault;
use super::web::{Quirks, WebServer};
use super::{Opened, error_of, isolated, noise};

fn every_kind_of_server() -> impl Iterator<Item = (Quirks, WebServer)> {
    let quirks =
        |bits| Quirks { ignores_ranges: bits & 1 > 0, refuses_head: bits & 2 > 0, sends_no_etag: bits & 4 > 0 };
    (0..8).map(quirks).map(|quirks| (quirks, WebServer::start(quirks)))
}

fn open(server: &WebServer, rest: &str) -> Opened {
    Opened::new(&format!("{}/{rest}", server.url), &isolated(&[]))
}

#[test]
fn a_file_costs_one_download_on_any_server() {
    let bytes = noise(5_000_000, 1);
    for (quirks, server) in every_kind_of_server() {
        server.put("a b.parquet", bytes.clone());
        let opened = open(&server, "a%20b.parquet");
        let file = opened.file(&opened.location.path);
        assert!(opened.read_all(&file).unwrap() == bytes, "{quirks:?}");
        assert!((5_000_000..=5_000_001).contains(&server.take_downloads().iter().sum::<u64>()), "{quirks:?}");
        assert_eq!(opened.file("a b.parquet").version, file.version);
        assert_eq!(opened.report.counters.bytes_fetched.get(), 5_000_000);
    }
}

#[test]
fn a_replaced_file_is_stale_on_any_server() {
    for (quirks, server) in every_kind_of_server() {
        server.put("file", "first");
        let opened = open(&server, "file");
        let first = opened.file("file");
        server.put("file", "other");
        let second = opened.file("file");
        assert_eq!(opened.read_all(&first).unwrap_err().kind(), Kind::Stale, "{quirks:?}");
        assert_eq!(opened.read_all(&second).unwrap(), b"other");
    }
}

#[test]
fn neighbours_can_be_named_but_not_listed() {
    for (_, server) in every_kind_of_server() {
        server.put("set/k=a%2Fb/#1?.parquet", "rows");
        server.put("set/empty", "");
        let opened = open(&server, "set/_metadata");
        assert_eq!(opened.read_all(&opened.file("set/k=a%2Fb/#1?.parquet")).unwrap(), b"rows");
        assert_eq!(opened.file("set/empty").size, 0);
        assert!(opened.store.stat(Path::new("set/absent")).unwrap().is_none());
        assert!(opened.store.list(Path::new("set"), &Cancel::default()).unwrap_err().cause().contains("_metadata"));
        assert!(error_of(&format!("{}/set/", server.url), &isolated(&[])).cause().contains("_metadata"));
    }
}

#[test]
fn a_login_and_a_signature_are_sent_and_never_shown() {
    let server = WebServer::start(Quirks { refuses_head: true, ..Quirks::default() });
    server.put("file", "rows");
    let url = format!("{}/file?id=1&X-Amz-Signature=hush%2B", server.url.replace("://", "://me:hush@"));
    let opened = Opened::new(&url, &isolated(&[]));
    let file = opened.file("file");
    assert_eq!(opened.location.describe(), format!("{}/file", server.url));
    for seen in server.take() {
        assert!(seen.asks("id=1&X-Amz-Signature=hush%2B") && seen.header("authorization") == "Basic bWU6aHVzaA==");
    }
    assert_eq!(open(&server, "file?id=1&X-Amz-Signature=renewed").file("file").version, file.version);
    assert_ne!(open(&server, "file?id=2").file("file").version, file.version);

    let impatient = Opened::new(&url, &RemoteOptions { retries: 0, ..isolated(&[]) });
    for (fault, kind) in [(Fault::Reply(403, url.clone()), Kind::Denied), (Fault::Reset, Kind::Unavailable)] {
        server.inject(move |_| Some(fault.clone()));
        let error = impatient.read_all(&file).unwrap_err();
        assert!(error.kind() == kind && !format!("{error:?}").contains("hush"), "{error:?}");
    }
}
