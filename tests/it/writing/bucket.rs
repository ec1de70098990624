//! Writers that are killed at each request, and writers that meet, on S3.

use std::collections::BTreeSet;
use std::process::{Child, Stdio};
use std::sync::Arc;

use http::Method;
use parking_lot::Mutex;

use super::crashes::{MODES, assert_rows, prepare};
use super::{numbered, write};
use crate::harness::{BINARY, Sandbox, eventually};
use crate::stores::s3::S3Server;
use crate::stores::server::Fault;

const TABLE: &str = "s3://lake/out";

/// Starts a write, and returns once its change number `step` is held at the server, or it has ended.
fn start_held(server: &S3Server, sandbox: &Sandbox, mode: &str, step: usize) -> Child {
    let changes = Arc::new(Mutex::new(BTreeSet::new()));
    let counted = changes.clone();
    server.inject(move |seen| {
        let mut changes = counted.lock();
        if !matches!(seen.method, Method::GET | Method::HEAD) {
            changes.insert(seen.number);
        }
        changes.iter().skip(step).any(|number| *number == seen.number).then_some(Fault::Hold)
    });
    let mut command = sandbox.command(BINARY);
    let mut writer = command.args(["write", "new.csv", TABLE, mode]).stderr(Stdio::null()).spawn().unwrap();
    eventually("the writer is held or done", || changes.lock().len() > step || writer.try_wait().unwrap().is_some());
    writer
}

/// Gives the requests so far this fault, and lets later ones pass.
fn fail_earlier_requests(server: &S3Server, fault: Fault) {
    let count = server.seen().len();
    server.inject(move |seen| (seen.number < count).then(|| fault.clone()));
}

#[test]
fn running_a_killed_write_again_leaves_each_row_once() {
    for (mode, old, expected) in MODES {
        for step in 0.. {
            let server = S3Server::start();
            let sandbox = server.sandbox();
            prepare(&sandbox, TABLE, &old);
            let mut writer = start_held(&server, &sandbox, mode, step);
            writer.kill().unwrap();
            if writer.wait().unwrap().success() {
                assert!(step >= 4, "{mode} took only {step} steps");
                assert_rows(&sandbox, TABLE, &expected);
                break;
            }
            fail_earlier_requests(&server, Fault::Reset);
            write(&sandbox, &["new.csv", TABLE, mode]);
            assert_rows(&sandbox, TABLE, &expected);
            sandbox.run(&["check", TABLE]);
        }
    }
}

#[test]
fn a_rival_spares_a_live_write() {
    for step in 0..4 {
        let server = S3Server::start();
        let sandbox = server.sandbox();
        prepare(&sandbox, TABLE, &(0..4));
        sandbox.write("rival.csv", numbered(8..12, 2));
        let mut writer = start_held(&server, &sandbox, "--append", step);
        fail_earlier_requests(&server, Fault::Hold);
        write(&sandbox, &["rival.csv", TABLE, "--append"]);
        server.heal();
        assert!(writer.wait().unwrap().success());
        assert_rows(&sandbox, TABLE, &(0..12));
    }
}

#[test]
fn text_and_parquet_are_read_from_a_bucket() {
    let server = S3Server::start();
    let sandbox = server.sandbox();
    server.put("in.csv", numbered(0..4, 2));
    write(&sandbox, &["s3://lake/in.csv", "s3://lake/one.parquet"]);
    write(&sandbox, &["s3://lake/one.parquet", TABLE, "--partition-by", "k", "--metadata-files"]);
    assert_rows(&sandbox, "s3://lake/out/_metadata", &(0..4));
}
