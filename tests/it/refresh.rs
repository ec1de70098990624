//! Sources that change while they are mounted.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::process::{Child, Stdio};

use fastrand::Rng;
use parquetfs::report::Kind;

use crate::harness::{Mount, Sandbox, eventually};
use crate::kernelless::Kernelless;
use crate::layouts::DELTA;
use crate::sample::{self, csv, rounds, rows};

/// A program that runs beside the test, with all its output in a file.
pub struct Background<'a> {
    sandbox: &'a Sandbox,
    child: Child,
}

impl<'a> Background<'a> {
    pub fn start(sandbox: &'a Sandbox, script: &str) -> Self {
        let child = sandbox
            .command("bash")
            .args(["-c", &format!("exec > out-$$ 2>&1; exec {script}")])
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        Self { sandbox, child }
    }

    pub fn output(&self) -> String {
        fs::read_to_string(self.sandbox.path(format!("out-{}", self.child.id()))).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_for(&self, expected: &str) {
        eventually(&format!("the output is {} bytes", expected.len()), || self.output().len() >= expected.len());
        assert_eq!(self.output(), expected);
    }

    #[track_caller]
    pub fn wait_for_part(&self, part: &str) {
        eventually(&format!("the output has {part:?}"), || self.output().contains(part));
    }
}

impl Drop for Background<'_> {
    fn drop(&mut self) {
        _ = self.child.kill().and(self.child.wait());
    }
}

#[track_caller]
fn wait_for_text(mount: &Mount, view: &str, expected: &str) {
    eventually(&format!("{view} is up to date"), || {
        fs::read_to_string(mount.path(view)).is_ok_and(|text| text == expected)
    });
}

#[test]
fn followers_get_each_new_row_once_and_then_estale() {
    let sandbox = Sandbox::new();
    sandbox.add("data/5.parquet", 0..3);
    let mount = sandbox.mount("data", &[]);
    let view = mount.path("tables/all.csv").display().to_string();
    sandbox.write("follow.py", "import sys, time\nfile = open(sys.argv[1])\nwhile True:\n    print(file.read(), end='', flush=True)\n    time.sleep(0.05)");
    let scripts = [
        format!("tail -s 0.05 -n +1 -f {view}"),
        format!("$PYTHON follow.py {view}"),
        "$PARQUETFS cat data --follow".to_owned(),
    ];
    let followers = scripts.map(|script| Background::start(&sandbox, &script));
    for (name, ids) in [
        ("data/5.parquet", 0..3),
        ("data/9.parquet", 3..9000),
        ("data/1.parquet", 9000..9005),
        ("data/sub/0.parquet", 9005..9006),
    ] {
        if ids.start > 0 {
            sandbox.add(name, ids.clone());
        }
        followers.iter().for_each(|follower| follower.wait_for(&csv(0..ids.end)));
    }
    assert_eq!(mount.read("tables/columns/id.txt"), (0..9006).map(|id| format!("{id}\n")).collect::<String>());
    assert_eq!(mount.counter("footers_read"), 4);

    fs::remove_file(sandbox.path("data/9.parquet")).unwrap();
    followers[..2].iter().for_each(|follower| follower.wait_for_part("Stale file handle"));
    followers[2].wait_for_part("cannot be followed");
    wait_for_text(&mount, "tables/all.csv", &(csv(9000..9005) + &rows(0..3) + &rows(9005..9006)));
}

#[test]
fn a_reader_keeps_its_snapshot_across_a_compaction() {
    let sandbox = Sandbox::new();
    sandbox.add("data/1.parquet", 0..10);
    sandbox.add("data/2.parquet", 10..20);
    let mount = sandbox.mount("data", &[]);
    let (mut file, mut text) = (File::open(mount.path("tables/all.csv")).unwrap(), String::new());
    (&mut file).take(20).read_to_string(&mut text).unwrap();
    sandbox.add("data/3.parquet", 0..20);
    wait_for_text(&mount, "tables/all.csv", &(csv(0..20) + &rows(0..20)));
    sandbox.shell("rm data/1.parquet data/2.parquet");
    wait_for_text(&mount, "tables/all.csv", &csv(0..20));
    file.read_to_string(&mut text).unwrap();
    assert_eq!(text, csv(0..20));
}

#[test]
fn a_delta_table_appends_at_commits_and_a_compaction_repeats_no_row() {
    let sandbox = Sandbox::new();
    let commit =
        |id: i32| sandbox.python(&format!("{DELTA}write_deltalake('t', pa.table({{'id': [{id}]}}), mode='append')"));
    commit(1);
    let mount = sandbox.mount("t", &[]);
    let tail = Background::start(&sandbox, &format!("tail -s 0.05 -f {}/tables/all.csv", mount.point.display()));
    tail.wait_for("id\n1\n");
    sandbox.add("t/uncommitted.parquet", 7..8);
    commit(2);
    tail.wait_for("id\n1\n2\n");
    sandbox.python(&format!("{DELTA}DeltaTable('t').optimize.compact()"));
    tail.wait_for_part("Stale file handle");
    assert!(tail.output().starts_with("id\n1\n2\ntail: "));
    assert_eq!((mount.read("tables/all.csv").len(), mount.names("files").len()), ("id\n1\n2\n".len(), 1));
}

#[test]
fn a_file_being_written_is_awaited_only_within_the_grace() {
    let (sandbox, bytes) = (Sandbox::new(), sample::parquet(3..6));
    sandbox.add("data/1.parquet", 0..3);
    let mount = sandbox.mount("data", &["--grace", "3s", "--refresh", "200ms"]);
    assert_eq!(mount.read("tables/all.csv"), csv(0..3));
    sandbox.write("data/2.parquet", &bytes[..50]);
    sandbox.write("data/_temporary/0/3.parquet", &bytes);
    sandbox.write("data/marker.txt", "");
    eventually("the directory is listed again", || mount.names("files") == ["1.csv", "marker.txt"]);
    assert_eq!((mount.read("tables/all.csv"), mount.errors()), (csv(0..3), String::new()));
    eventually("the grace is over", || fs::read(mount.path("tables/all.csv")).is_err());
    sandbox.write("data/2.parquet", &bytes);
    wait_for_text(&mount, "tables/all.csv", &csv(0..6));

    // A rewrite in place starts by emptying the file.
    sandbox.write("data/1.parquet", "");
    eventually("the table fails", || {
        fs::read_to_string(mount.path("tables/all.csv")).inspect(|text| assert_eq!(*text, csv(0..6))).is_err()
    });
    sandbox.write("data/1.parquet", sample::parquet(1..3));
    wait_for_text(&mount, "tables/all.csv", &csv(1..6));
}

#[test]
fn the_last_good_state_stays_while_the_source_is_gone() {
    let sandbox = Sandbox::new();
    sandbox.add("data/k=1/a.parquet", 0..1);
    let mount = sandbox.mount("data", &["--refresh", "100ms"]);
    let before = mount.read("tables/all.csv");
    fs::rename(sandbox.path("data"), sandbox.path("away")).unwrap();
    eventually("the failure is recorded", || mount.errors().contains("the last good listing stays"));
    assert_eq!((mount.names("files/k=1"), mount.read("tables/all.csv")), (vec!["a.csv".to_owned()], before));
    sandbox.add("data/b.parquet", 5..6);
    wait_for_text(&mount, "tables/all.csv", &csv(5..6));
}

#[test]
fn refresh_off_keeps_directories_and_other_layouts_refresh_too() {
    let sandbox = Sandbox::new();
    sandbox.add("data/a.parquet", 0..1);
    let summarize = "import glob, pyarrow.parquet as pq\nparts = [(pq.read_metadata(path), path[5:]) for path in sorted(glob.glob('data/*.parquet'))]\n\
                     [part.set_file_path(path) for part, path in parts]\npq.write_metadata(pq.read_schema('data/a.parquet'), 'data/_metadata', [part for part, _ in parts])";
    sandbox.python(&format!(
        "import pyarrow.parquet as pq; pq.write_table(pq.read_table('data/a.parquet'), 'data/a.parquet')\n{summarize}"
    ));
    let frozen = sandbox.mount("data", &["--refresh", "off"]);
    let [glob, summary, single] =
        ["data/*.parquet", "data/_metadata", "data/a.parquet"].map(|source| sandbox.mount(source, &[]));
    [&frozen, &glob, &summary, &single].iter().for_each(|mount| assert_eq!(mount.read("tables/all.csv"), csv(0..1)));
    sandbox.add("data/b.parquet", 1..2);
    wait_for_text(&glob, "tables/all.csv", &csv(0..2));
    assert_eq!((summary.read("tables/all.csv"), frozen.names("files")), (csv(0..1), vec!["a.csv".to_owned()]));
    sandbox.python(&format!(
        "import pyarrow.parquet as pq; pq.write_table(pq.read_table('data/b.parquet'), 'data/b.parquet')\n{summarize}"
    ));
    wait_for_text(&summary, "tables/all.csv", &csv(0..2));
    sandbox.add("data/a.parquet", 7..9);
    wait_for_text(&single, "files/a.csv", &csv(7..9));
}

const WATCHDOG: &str = "import os, sys
from watchdog.events import FileSystemEventHandler
from watchdog.observers import Observer
class Show(FileSystemEventHandler):
    def on_any_event(self, event):
        if event.event_type in ('created', 'modified', 'closed', 'deleted') and not event.is_directory:
            rows = len(open(event.src_path).readlines()) if event.event_type == 'closed' else ''
            print(event.event_type, os.path.relpath(event.src_path, sys.argv[1]), rows, flush=True)
observer = Observer(); observer.schedule(Show(), sys.argv[1], recursive=True); observer.start()
print('ready', flush=True); observer.join()";

#[test]
fn watchers_get_real_events() {
    let sandbox = Sandbox::new();
    sandbox.add("data/old.parquet", 0..1);
    let mount = sandbox.mount("data", &[]);
    sandbox.write("watch.py", WATCHDOG);
    let point = mount.point.display();
    let inotify = Background::start(
        &sandbox,
        &format!("env -C {point} inotifywait -m -r -e create,modify,close_write,delete --format '%e %w%f' files"),
    );
    let watchdog = Background::start(&sandbox, &format!("$PYTHON watch.py {point}/files"));
    inotify.wait_for_part("Watches established");
    watchdog.wait_for("ready\n");
    let mut expected = inotify.output();
    let mut expect = |lines: &[&str]| {
        inotify.wait_for({
            expected += &(lines.join("\n") + "\n");
            &expected
        })
    };

    sandbox.add("data/new.parquet", 0..5000);
    expect(&["CREATE files/new.csv", "MODIFY files/new.csv", "CLOSE_WRITE,CLOSE files/new.csv"]);
    watchdog.wait_for("ready\ncreated new.csv \nmodified new.csv \nclosed new.csv 5001\n");
    sandbox.add("data/new.parquet", 0..2);
    expect(&["MODIFY files/new.csv", "CLOSE_WRITE,CLOSE files/new.csv"]);
    watchdog.wait_for_part("closed new.csv 3\n");
    sandbox.add("staged/a.parquet", 0..1);
    fs::rename(sandbox.path("staged"), sandbox.path("data/k=1")).unwrap();
    expect(&[
        "CREATE,ISDIR files/k=1",
        "CREATE files/k=1/a.csv",
        "MODIFY files/k=1/a.csv",
        "CLOSE_WRITE,CLOSE files/k=1/a.csv",
    ]);
    watchdog.wait_for_part("closed k=1/a.csv 2\n");
    fs::remove_dir_all(sandbox.path("data/k=1")).unwrap();
    expect(&["DELETE files/k=1/a.csv", "DELETE,ISDIR files/k=1"]);
    fs::remove_file(sandbox.path("data/old.parquet")).unwrap();
    expect(&["DELETE files/old.csv"]);
    watchdog.wait_for_part("deleted old.csv");
    assert_eq!((sandbox.shell("ls -A data"), mount.errors()), ("new.parquet\n".to_owned(), String::new()));
}

#[test]
fn refresh_off_keeps_a_directory_that_the_kernel_has_forgotten() {
    let sandbox = Sandbox::new();
    sandbox.add("data/sub/a.parquet", 0..1);
    let fs = Kernelless::new(&sandbox.path("data"), None, &["--refresh=off"]).unwrap();
    fs.open("files/sub/a.csv").unwrap();
    sandbox.add("data/sub/b.parquet", 1..2);
    assert_eq!(fs.fs.inode_count(), 1);
    assert_eq!(fs.open(".tables/all.csv").unwrap().read(0, 100).unwrap(), csv(0..1).as_bytes());
}

#[test]
fn a_burst_of_ten_thousand_files_is_announced_whole() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("data")).unwrap();
    let (mount, bytes) = (sandbox.mount("data", &[]), sample::parquet(0..1));
    let inotify =
        Background::start(&sandbox, &format!("inotifywait -m -e create --format %f {}/files", mount.point.display()));
    inotify.wait_for_part("Watches established");
    (0..10_000).for_each(|number| _ = sandbox.write(format!("data/{number}.parquet"), &bytes));
    for count in (1000..=10_000).step_by(1000) {
        eventually("more files are announced", || inotify.output().matches(".csv").count() >= count);
    }
    let output = inotify.output();
    assert_eq!(
        std::collections::HashSet::<&str>::from_iter(output.lines().filter(|line| line.ends_with(".csv"))).len(),
        10_000
    );
}

/// The model is the set of files. A handle must show one set that there has been, with each file's rows whole.
#[test]
fn each_handle_sees_one_version_or_estale_under_random_changes() {
    for seed in rounds(6) {
        let (mut rng, sandbox) = (Rng::with_seed(seed), Sandbox::new());
        sandbox.add("data/keep.parquet", 0..100);
        let fs = Kernelless::new(
            &sandbox.path("data"),
            None,
            &["--refresh=1ms", "--segment-rows=30", &Kernelless::streaming_option()],
        )
        .unwrap();
        let refresher = fs.fs.clone();
        let refresher = std::thread::spawn(move || refresher.keep_fresh());
        let mut files = BTreeMap::from([("keep".to_owned(), 0)]);
        let sorted =
            |firsts: &mut dyn Iterator<Item = i64>| Vec::from_iter(std::collections::BTreeSet::from_iter(firsts));
        let (mut versions, mut handles) = (vec![vec![0]], Vec::new());
        for step in 1..120 {
            let name = format!("{}{}", rng.choice(["", "sub/"]).unwrap(), rng.u8(..3));
            match rng.u8(..10) {
                0 | 1 => {
                    sandbox.add(&format!("data/{name}.parquet"), step * 100..step * 100 + 100);
                    files.insert(name, step * 100);
                }
                2 if files.remove(&name).is_some() => {
                    fs::remove_file(sandbox.path(format!("data/{name}.parquet"))).unwrap()
                }
                3 | 4 => handles.extend(
                    fs.open(".tables/all.csv")
                        .inspect_err(|error| assert!(matches!(error.kind(), Kind::Stale | Kind::Superseded), "{error}"))
                        .map(|file| (file, Vec::new())),
                ),
                _ if handles.is_empty() => {}
                _ => {
                    let (file, mut text) = handles.swap_remove(rng.usize(..handles.len()));
                    match file.read(text.len(), rng.usize(1..6000)) {
                        Ok(piece) if piece.is_empty() => {
                            let text = String::from_utf8(text).unwrap();
                            let firsts = Vec::from_iter(
                                text.lines()
                                    .skip(1)
                                    .step_by(100)
                                    .map(|line| line.split(',').next().unwrap().parse().unwrap()),
                            );
                            assert_eq!(
                                text,
                                firsts
                                    .iter()
                                    .fold(sample::HEADER.to_owned(), |all, first| all + &rows(*first..first + 100)),
                                "seed {seed}"
                            );
                            let shown = sorted(&mut firsts.iter().copied());
                            assert!(
                                shown.len() == firsts.len() && versions.contains(&shown),
                                "seed {seed}: {firsts:?} never was"
                            );
                        }
                        Ok(piece) => {
                            text.extend(piece);
                            handles.push((file, text));
                        }
                        Err(error) => assert_eq!(error.kind(), Kind::Stale, "seed {seed}: {error}"),
                    }
                }
            }
            versions.push(sorted(&mut files.values().copied()));
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        handles.clear();
        let lines = |text: Vec<u8>| text.iter().filter(|byte| **byte == b'\n').count();
        eventually("the table is up to date", || {
            fs.open(".tables/all.csv")
                .and_then(|file| file.read(0, 1 << 20))
                .is_ok_and(|text| lines(text) == 1 + 100 * files.len())
        });
        assert_eq!(fs.fs.inode_count(), 1, "seed {seed}: forgotten inodes are freed");
        fs.fs.stop();
        refresher.join().unwrap();
    }
}
