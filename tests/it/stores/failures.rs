//! Stores that fail or refuse, and settings that are wrong.

use std::path::Path;
use std::time::Duration;

use http::Method;
use parquetfs::report::{Error, Kind, Result};
use parquetfs::store::{IfExists, RemoteOptions};
use parquetfs::work::Cancel;

use super::s3::{KEY_ID, S3Server, SECRET};
use super::server::{Fault, Seen};
use super::{Opened, error_of, isolated, noise};

#[track_caller]
fn assert_says(error: &Error, kind: Kind, words: &[&str]) {
    assert!(error.kind() == kind && words.iter().all(|word| error.to_string().contains(word)), "{error:?}");
    assert!(![KEY_ID, SECRET].iter().any(|secret| error.to_string().contains(secret)), "{error:?}");
}

pub fn passing_faults() -> [Fault; 5] {
    [Fault::error(503, "SlowDown"), Fault::error(429, ""), Fault::Reset, Fault::LoseReply, Fault::CutShort]
}

/// Lists the bucket and reads its first file.
fn browse(opened: &Opened) -> Result<Vec<u8>> {
    opened.read_all(&opened.store.list(Path::new(""), &Cancel::default())?.files[0])
}

#[test]
fn a_passing_fault_in_any_request_is_retried_or_else_reported_and_forgotten() {
    let (server, bytes) = (S3Server::start(), noise(3 << 20, 1));
    server.put("file", bytes.clone());
    for (fault, k) in passing_faults().into_iter().flat_map(|fault| [0, 1, 2].map(|k| (fault.clone(), k))) {
        for retries in [0, 1] {
            let opened = Opened::new("s3://lake", &RemoteOptions { retries, ..server.options() });
            server.take();
            let fault = fault.clone();
            server.inject(move |seen| (seen.number == k).then(|| fault.clone()));
            match browse(&opened) {
                Ok(read) => assert!(read == bytes && retries == 1),
                Err(error) => assert_eq!((error.kind(), retries), (Kind::Unavailable, 0), "{error}"),
            }
            server.heal();
            assert!(browse(&opened).unwrap() == bytes);
        }
    }
}

#[test]
fn a_silent_server_is_tried_three_times() {
    let server = S3Server::start();
    server.inject(|_| Some(Fault::Hold));
    let opened =
        Opened::new("s3://lake", &RemoteOptions { read_timeout: Duration::from_millis(50), ..server.options() });
    let error = opened.store.stat(Path::new("file.parquet")).unwrap_err();
    assert_says(&error, Kind::Unavailable, &["s3://lake/file.parquet", "127.0.0.1", "--read-timeout"]);
    assert_eq!(opened.report.counters.requests.get(), 3);
}

#[test]
fn a_refusal_is_not_retried_and_its_page_is_not_repeated() {
    let server = S3Server::start();
    server.put("file", "x");
    let opened = Opened::new("s3://lake", &server.options());
    let file = opened.file("file");
    server.take();
    server.inject(|_| Some(Fault::Reply(403, format!("<Error><Code>AccessDenied</Code><Id>{KEY_ID}</Id></Error>"))));
    assert_says(&opened.read_all(&file).unwrap_err(), Kind::Denied, &["s3://lake/file", "AccessDenied"]);
    assert_says(&browse(&opened).unwrap_err(), Kind::Denied, &["access denied"]);
    assert_eq!(server.take().len(), 2);
    server.inject(|_| Some(Fault::Reply(200, "<html>Please log in</html>".into())));
    assert_says(&browse(&opened).unwrap_err(), Kind::Unavailable, &["not a listing"]);
}

#[test]
fn a_store_that_cannot_be_used_says_why() {
    let server = S3Server::start();
    for url in ["s3://pond", "s3://pond/dir", "S3A://pond/file.parquet"] {
        assert_says(&error_of(url, &server.options()), Kind::Unavailable, &["://pond", "no such bucket"]);
    }
    let at_server = |variables| RemoteOptions { endpoint_url: Some(server.url.clone()), ..isolated(variables) };
    let wrong = at_server(&[("AWS_ACCESS_KEY_ID", KEY_ID), ("AWS_SECRET_ACCESS_KEY", "wrong")]);
    assert_says(&error_of("s3://lake/a.parquet", &wrong), Kind::Denied, &["credentials were refused"]);
    server.take();
    let nobody = at_server(&[("AZURE_STORAGE_ACCOUNT", "account")]);
    for (url, fix) in [("s3://lake", "--profile"), ("gs://lake", "gcloud"), ("az://lake", "AZURE_STORAGE_ACCOUNT_KEY")]
    {
        assert_says(&error_of(url, &nobody), Kind::Denied, &["no credentials", fix, "--no-sign-request"]);
    }
    assert!(server.take().is_empty());

    // Bound, so that no other program has the port, and not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let dead = RemoteOptions { endpoint_url: Some(format!("http://{address}")), retries: 1, ..server.options() };
    assert_says(&error_of("s3://lake", &dead), Kind::Unavailable, &["cannot reach", &address, "refused"]);
}

#[test]
fn the_region_is_discovered_unless_it_was_given() {
    let server = S3Server::start();
    server.put("file.parquet", "x");
    server.inject(|seen| {
        let page = "<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-north-1</Region></Error>";
        (!seen.header("authorization").contains("/eu-north-1/")).then(|| Fault::Reply(400, page.into()))
    });
    let opened = Opened::new("s3://lake", &server.options());
    assert_eq!(opened.read_all(&opened.file("file.parquet")).unwrap(), b"x");
    let wrong = RemoteOptions { region: Some("us-west-2".into()), ..server.options() };
    assert_says(&error_of("s3://lake/file.parquet", &wrong), Kind::Invalid, &["us-west-2", "--region eu-north-1"]);
}

#[test]
fn options_reach_the_request() {
    let server = S3Server::start();
    let store_options = vec!["user_agent=probe".to_owned()];
    let paying = Opened::new("s3://lake", &RemoteOptions { requester_pays: true, store_options, ..server.options() });
    paying.store.stat(Path::new("")).unwrap();
    let seen = server.take().remove(0);
    assert_eq!((seen.header("x-amz-request-payer"), seen.header("user-agent")), ("requester", "probe"));
    let unsigned = RemoteOptions { no_sign_request: true, ..server.options() };
    assert_eq!(error_of("s3://lake", &unsigned).kind(), Kind::Denied);
    assert_eq!(server.take()[0].header("authorization"), "");
}

#[test]
fn secrets_on_the_command_line_are_refused_and_not_repeated() {
    let server = S3Server::start();
    for (url, key, fix) in [
        ("s3://lake", "secret_access_key", "AWS_SECRET_ACCESS_KEY"),
        ("s3://lake", "TOKEN", "AWS_SESSION_TOKEN"),
        ("s3://lake", "sse_customer_key_base64", "AWS_SSE_CUSTOMER_KEY_BASE64"),
        ("s3://lake", "role_arn", "no effect"),
        ("s3://lake", "misspelt", "not a setting"),
        ("gs://lake", "service_account_key", "GOOGLE_SERVICE_ACCOUNT_KEY"),
        ("az://lake", "sas_token", "AZURE_STORAGE_SAS_KEY"),
        ("az://lake", "client_secret", "CLIENT_SECRET"),
    ] {
        let options = RemoteOptions { store_options: vec![format!("{key}={SECRET}")], ..server.options() };
        assert_says(&error_of(url, &options), Kind::Invalid, &[key, fix]);
    }
    let endpoint_url = Some(server.url.replace("://", &format!("://me:{SECRET}@")));
    assert_says(&error_of("s3://lake", &RemoteOptions { endpoint_url, ..server.options() }), Kind::Invalid, &["login"]);
    for url in [format!("s3://{KEY_ID}:{SECRET}@lake/x"), format!("az://lake/x?sv=1&sig={SECRET}")] {
        assert_says(&error_of(&url, &server.options()), Kind::Invalid, &["BUCKET/KEY"]);
    }
    assert!(server.take().is_empty());
}

fn publish(server: &S3Server, key: &str, bytes: &[u8]) -> Result<()> {
    let staged = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&staged, bytes).unwrap();
    let options = RemoteOptions { upload_part_size: 1000, retries: 1, ..server.options() };
    Opened::new("s3://lake", &options).store.publish(staged.path(), Path::new(key), IfExists::Fail)
}

#[test]
fn an_upload_survives_the_loss_of_any_reply() {
    let server = S3Server::start();
    // One request, or one for each of two parts between a first and a last.
    for (len, k) in [(10, 0), (1500, 0), (1500, 1), (1500, 2), (1500, 3)] {
        server.take();
        server.inject(move |seen| (seen.number == k).then_some(Fault::LoseReply));
        let key = format!("{len}-{k}");
        publish(&server, &key, &noise(len, 1)).unwrap();
        assert_eq!(server.get(&key).unwrap(), noise(len, 1));
    }
}

#[test]
fn a_failed_upload_is_aborted() {
    let server = S3Server::start();
    server.inject(|seen| seen.asks("partNumber=2").then(|| Fault::error(500, "InternalError")));
    assert_eq!(publish(&server, "file", &noise(2500, 1)).unwrap_err().kind(), Kind::Unavailable);
    let completes = |seen: &Seen| seen.method == Method::POST && seen.asks("uploadId");
    server.inject(move |seen| completes(seen).then(|| Fault::error(200, "InternalError")));
    assert_eq!(publish(&server, "file", &noise(2500, 1)).unwrap_err().kind(), Kind::Unavailable);
    assert_eq!((server.get("file"), server.unfinished_uploads()), (None, 0));
}
