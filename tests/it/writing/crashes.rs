//! Writers that die at each step, and writers that meet, on local disk.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parquetfs::cache::Budget;
use parquetfs::ingest::{self, Input, LayoutOptions, MANIFEST_PREFIX, Request, WriteOptions};
use parquetfs::report::{Error, Kind, Result};
use parquetfs::store::{Entry, IfExists, Listing, LocalStore, Location, Object, ObjectReader, Store, Surroundings};
use parquetfs::work::Cancel;

use super::{files_in, numbered, sorted_lines, write};
use crate::harness::{BINARY, Sandbox, eventually};

/// Asks `before` about each change, by its number.
struct Watched {
    disk: LocalStore,
    changes: AtomicUsize,
    before: Box<dyn Fn(usize) -> Result<()> + Send + Sync>,
}

impl Store for Watched {
    fn is_local(&self) -> bool {
        true
    }

    fn concurrency(&self) -> usize {
        1
    }

    fn describe(&self, path: &Path) -> String {
        self.disk.describe(path)
    }

    fn stat(&self, path: &Path) -> Result<Option<Entry>> {
        self.disk.stat(path)
    }

    fn list(&self, directory: &Path, cancel: &Cancel) -> Result<Listing> {
        self.disk.list(directory, cancel)
    }

    fn open(&self, object: &Object) -> Result<Box<dyn ObjectReader>> {
        self.disk.open(object)
    }

    fn for_delta(&self, directory: &Path) -> Result<(Arc<dyn object_store::ObjectStore>, url::Url)> {
        self.disk.for_delta(directory)
    }

    fn publish(&self, staged: &Path, path: &Path, if_exists: IfExists) -> Result<()> {
        (self.before)(self.changes.fetch_add(1, SeqCst))?;
        self.disk.publish(staged, path, if_exists)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        (self.before)(self.changes.fetch_add(1, SeqCst))?;
        self.disk.remove(path)
    }

    fn make_directory(&self, path: &Path) -> Result<()> {
        self.disk.make_directory(path)
    }
}

/// Writes `new.csv` to `out`, partitioned and with summaries.
fn write_watched(
    sandbox: &Sandbox,
    mode: &str,
    before: impl Fn(usize) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    let budget = Budget { total: Budget::SMALLEST };
    let disk = LocalStore::new(&Surroundings { report: Arc::default(), budget, disk: None, excluded: Vec::new() });
    let store = Arc::new(Watched { disk, changes: AtomicUsize::new(0), before: Box::new(before) });
    let layout = LayoutOptions {
        append: mode == "--append",
        overwrite: mode == "--overwrite",
        partition_by: vec!["k".to_owned()],
        metadata_files: true,
        ..LayoutOptions::default()
    };
    let request = Request {
        inputs: &[Input::from_path(&sandbox.path("new.csv"), None)],
        destination: &Location { store, path: sandbox.path("out") },
        member: None,
        options: &WriteOptions { layout, ..WriteOptions::default() },
        budget,
        cancel: &Cancel::default(),
        progress: &|_| {},
    };
    ingest::write(&request).map(drop)
}

/// Each way to write, the rows that are there first, and those that must be there afterwards.
pub const MODES: [(&str, std::ops::Range<usize>, std::ops::Range<usize>); 3] =
    [("--partition-by=k", 0..0, 4..8), ("--append", 0..4, 0..8), ("--overwrite", 0..4, 4..8)];

pub fn prepare(sandbox: &Sandbox, destination: &str, old: &std::ops::Range<usize>) {
    sandbox.write("new.csv", numbered(4..8, 2));
    sandbox.write("old.csv", numbered(old.clone(), 2));
    write(sandbox, &["old.csv", destination, "--partition-by", "k"]);
}

#[track_caller]
pub fn assert_rows(sandbox: &Sandbox, source: &str, ids: &std::ops::Range<usize>) {
    assert_eq!(sorted_lines(&sandbox.run(&["cat", source])), sorted_lines(&numbered(ids.clone(), 2)));
}

fn failure() -> Error {
    Error::new(Kind::NoSpace, "injected")
}

#[test]
fn running_a_dead_write_again_leaves_each_row_once() {
    for (mode, old, expected) in MODES {
        for step in 0.. {
            let sandbox = Sandbox::new();
            prepare(&sandbox, "out", &old);
            // A dead writer changes nothing more, so it cannot clean up either.
            if write_watched(&sandbox, mode, move |change| if change < step { Ok(()) } else { Err(failure()) }).is_ok()
            {
                assert!(step >= 6, "{mode} took only {step} steps");
                break;
            }
            if step > 0 {
                let checked = sandbox.try_run(&["check", "out"]);
                let said = String::from_utf8([checked.stdout, checked.stderr].concat()).unwrap();
                assert!(!checked.status.success() && said.contains(MANIFEST_PREFIX), "{mode} {step}: {said}");
            }
            write(&sandbox, &["new.csv", "out", mode, "--metadata-files"]);
            assert_rows(&sandbox, "out", &expected);
            assert_rows(&sandbox, "out/_metadata", &expected);
            sandbox.run(&["check", "out"]);
        }
    }
}

#[test]
fn a_write_that_fails_while_publishing_undoes_itself() {
    for step in 0..6 {
        let sandbox = Sandbox::new();
        prepare(&sandbox, "out", &(0..4));
        let outcome =
            write_watched(&sandbox, "--append", move |change| if change == step { Err(failure()) } else { Ok(()) });
        assert_eq!(outcome.unwrap_err().kind(), Kind::NoSpace);
        assert_rows(&sandbox, "out", &(0..4));
        sandbox.run(&["check", "out"]);
    }
}

#[test]
fn a_rival_at_any_step_spares_a_live_write() {
    for step in 0..6 {
        let sandbox = Arc::new(Sandbox::new());
        prepare(&sandbox, "out", &(0..4));
        sandbox.write("rival.csv", numbered(8..12, 2));
        let shared = sandbox.clone();
        let rival = move |change| {
            if change == step {
                write(&shared, &["rival.csv", "out", "--append"]);
            }
            Ok(())
        };
        write_watched(&sandbox, "--append", rival).unwrap();
        assert_rows(&sandbox, "out", &(0..12));
        assert_rows(&sandbox, "out/_metadata", &(0..12));
    }
}

#[test]
fn the_loser_of_a_race_for_a_new_table_takes_nothing_with_it() {
    let sandbox = Arc::new(Sandbox::new());
    prepare(&sandbox, "out", &(0..0));
    sandbox.write("rival.csv", numbered(8..12, 2));
    let shared = sandbox.clone();
    let rival = move |change| {
        if change == 1 {
            write(&shared, &["rival.csv", "out", "--partition-by", "k"]);
        }
        Ok(())
    };
    assert_eq!(write_watched(&sandbox, "", rival).unwrap_err().kind(), Kind::Exists);
    assert_rows(&sandbox, "out", &(8..12));
}

#[test]
fn a_killed_process_shows_no_data_and_its_files_are_swept() {
    use std::io::Write;
    let sandbox = Sandbox::new();
    sandbox.write("t.sql", "CREATE TABLE t (id BIGINT, name TEXT, k BIGINT)");
    sandbox.write("new.csv", numbered(0..4, 2));
    let mut command = sandbox.command(BINARY);
    let mut writer =
        command.args(["write", "-", "out", "--stream", "--schema", "t.sql"]).stdin(Stdio::piped()).spawn().unwrap();
    writer.stdin.as_mut().unwrap().write_all(numbered(0..100, 2).as_bytes()).unwrap();
    eventually("a file is staged", || files_in(&sandbox, "").len() > 2);
    writer.kill().unwrap();
    writer.wait().unwrap();
    assert!(!sandbox.path("out").exists());
    write(&sandbox, &["new.csv", "out"]);
    assert_eq!(files_in(&sandbox, ""), ["new.csv", "out/part-0.parquet", "t.sql"]);
}

#[test]
fn ctrl_c_ends_a_write_that_waits_on_its_pipe_and_leaves_nothing() {
    use nix::sys::signal::{Signal, kill};
    let sandbox = Sandbox::new();
    let entries = || std::fs::read_dir(sandbox.path("")).unwrap().count();
    let mut command = sandbox.command(BINARY);
    let mut writer = command.args(["write", "-", "out"]).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let _open_pipe = writer.stdin.take();
    eventually("staging has begun", || entries() > 0);
    kill(nix::unistd::Pid::from_raw(writer.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(writer.wait().unwrap().code(), Some(1));
    assert_eq!(entries(), 0);
}
