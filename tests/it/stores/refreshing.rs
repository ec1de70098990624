//! A bucket that changes while it is mounted.

use super::s3::S3Server;
use super::server::Fault;
use crate::harness::eventually;
use crate::refresh::Background;
use crate::sample::{self, csv};

const BRISK: [&str; 4] = ["--refresh", "100ms", "--poll-rate", "50"];

#[test]
fn followers_and_watchers_learn_of_new_objects_by_polling() {
    let server = S3Server::start();
    let sandbox = server.sandbox();
    server.put("data/b/5.parquet", sample::parquet(0..3));
    server.put("data/c/5.parquet", sample::parquet(3..4));
    let mount = sandbox.mount("s3://lake/data", &BRISK);
    let tail = Background::start(&sandbox, &format!("tail -s 0.05 -n +1 -f {}/tables/all.csv", mount.point.display()));
    let inotify = Background::start(
        &sandbox,
        &format!("inotifywait -m -e close_write --format %f {}/files/b", mount.point.display()),
    );
    tail.wait_for(&csv(0..4));
    inotify.wait_for_part("Watches established");
    for (key, ids) in [("data/b/9.parquet", 4..20_000), ("data/a/1.parquet", 20_000..20_002)] {
        server.put(key, sample::parquet(ids.clone()));
        tail.wait_for(&csv(0..ids.end));
    }
    inotify.wait_for_part("9.csv");

    server.inject(|seen| seen.is_listing().then(|| Fault::error(403, "AccessDenied")));
    eventually("the failed listing is recorded", || mount.errors().contains("the last good listing stays"));
    assert_eq!(mount.read("tables/all.csv"), csv(0..20_002));
    server.heal();
    server.put("data/c/6.parquet", sample::parquet(20_002..20_003));
    tail.wait_for(&csv(0..20_003));
    server.put("data/b/5.parquet", sample::parquet(0..1));
    tail.wait_for_part("Stale file handle");
}

#[test]
fn polling_stays_within_its_rate() {
    let server = S3Server::start();
    let sandbox = server.sandbox();
    (0..20).for_each(|number| server.put(&format!("data/{number}/a.parquet"), sample::parquet(0..1)));
    let mount = sandbox.mount("s3://lake/data", &["--refresh", "100ms", "--poll-rate", "5"]);
    sandbox.shell(&format!("ls -R {}/files", mount.point.display()));
    let began = std::time::Instant::now();
    server.take();
    eventually("it has polled a few times", || server.seen().len() >= 8);
    let polls = server.seen().len() as f64;
    assert!(polls <= 2.0 + 5.0 * began.elapsed().as_secs_f64(), "{polls}");
}

#[test]
fn text_is_copied_into_a_bucket() {
    let server = S3Server::start();
    let sandbox = server.sandbox();
    server.put("data/day=1/a.parquet", sample::parquet(0..1));
    sandbox.write("new.csv", csv(5..8));
    let mount = sandbox.mount("s3://lake/data", &["--writable"]);
    sandbox.shell(&format!("mkdir {0}/files/day=2; cp new.csv {0}/files/day=2/", mount.point.display()));
    assert_eq!(sandbox.run(&["cat", "s3://lake/data/day=2/new.parquet"]), csv(5..8));
    assert_eq!(mount.read("tables/columns/day.txt"), "1\n2\n2\n2\n");
}
