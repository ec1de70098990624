//! Copying text into a mount.

use std::fs;
use std::io::Write;
use std::os::fd::IntoRawFd;

use crate::harness::{Mount, Sandbox, eventually};
use crate::layouts::DELTA;
use crate::sample::csv;

/// `mnt` is the mount's `files/`.
fn writable() -> (Sandbox, Mount) {
    let sandbox = Sandbox::new();
    sandbox.add("data/old.parquet", 0..3);
    sandbox.write("new.csv", "code,price\n007,1.25\n");
    let mount = sandbox.mount("data", &["--writable"]);
    sandbox.shell("ln -s mnt0/files mnt");
    (sandbox, mount)
}

fn source_files(sandbox: &Sandbox) -> String {
    sandbox.shell("cd data; find . -type f | cut -c3- | sort | xargs")
}

/// The errno of `close`, which is where a conversion reports.
fn write_and_close(path: &std::path::Path, text: &str) -> Option<i32> {
    let mut file = fs::File::create(path).unwrap();
    file.write_all(text.as_bytes()).unwrap();
    nix::unistd::close(file.into_raw_fd()).err().map(|errno| errno as i32)
}

#[test]
fn everyday_ways_of_copying_make_parquet() {
    let (sandbox, mount) = writable();
    sandbox.shell(
        "cp new.csv mnt/a.csv; cp -p new.csv mnt/b.csv; cat new.csv > mnt/c.csv; { head -n 1 new.csv; tail -n 1 new.csv; } > mnt/d.csv
        cp new.csv e.csv; mv e.csv mnt/; mkdir -p local/sub mnt/made; cp new.csv local/sub/f.csv; rsync -a local/ mnt/
        cp new.csv mnt/g.csv.tmp; mv mnt/g.csv.tmp mnt/g.csv; tr , '\\t' < new.csv > mnt/made/h.tsv
        echo '{\"code\": \"007\", \"price\": 1.25}' > mnt/i.jsonl",
    );
    let names = ["a", "b", "c", "d", "e", "g", "i", "made/h", "old", "sub/f"];
    assert_eq!(source_files(&sandbox), names.map(|name| format!("{name}.parquet")).join(" ") + "\n");
    for name in names.iter().filter(|name| **name != "old") {
        assert_eq!(mount.read(&format!("files/{name}.csv")), "code,price\n007,1.25\n", "{name}");
    }
    assert_eq!(mount.errors(), "");
}

#[test]
fn a_new_file_takes_its_tables_schema_and_must_agree_with_its_partition() {
    let (sandbox, mount) = writable();
    sandbox.add("data/t/day=2/a.parquet", 0..1);
    sandbox.shell("mkdir mnt/t/day=3; printf 'name,day,id\\n5,3,1\\n' > mnt/t/day=3/a.csv; printf 'NAME,id\\n5,1\\n' > mnt/alike.csv");
    assert_eq!(mount.read("tables/t/day=3/all.jsonl"), "{\"id\":1,\"name\":\"5\",\"day\":\"3\"}\n");
    assert_eq!(mount.read("tables/alike.parquet/all.jsonl"), "{\"id\":1,\"name\":\"5\"}\n");
    assert_eq!(write_and_close(&mount.path("files/t/day=3/b.csv"), "id,name,day\n1,a,3\n2,b,4\n"), Some(libc::EINVAL));
    assert_eq!(write_and_close(&mount.path("files/t/day=3/c.csv"), "id,name\n1,a\n12x,b\n"), Some(libc::EINVAL));
    assert_eq!(mount.names("files/t/day=3"), ["a.csv"]);

    let record: serde_json::Value = serde_json::from_str(mount.errors().lines().last().unwrap()).unwrap();
    assert_eq!(
        (&record["view"], &record["line"], &record["column"]),
        (&"files/t/day=3/c.csv".into(), &3.into(), &"id".into())
    );
    let kept = record["cause"].as_str().unwrap().split("kept as ").nth(1).unwrap();
    assert_eq!(fs::read_to_string(kept).unwrap(), "id,name\n1,a\n12x,b\n");
}

#[test]
fn existing_data_is_never_changed_and_other_names_are_refused() {
    let (sandbox, mount) = writable();
    sandbox.python(&format!("{DELTA}write_deltalake('data/delta', pa.table({{'id': [1]}}))"));
    eventually("the table shows", || mount.names("files").contains(&"delta".to_owned()));
    sandbox.write("report.pdf", "%PDF");
    let before = source_files(&sandbox);
    let attempts = [
        "cp new.csv mnt/old.csv",
        "cat new.csv >> mnt/old.csv",
        "cp new.csv mnt/old.tsv",
        "truncate -s 0 mnt/old.csv",
        "rm -f mnt/old.csv",
        "mv mnt/old.csv mnt/other.csv",
        "rsync -I new.csv mnt/old.csv",
        "mv report.pdf mnt/",
        "cp new.csv mnt/_hidden.csv",
        "cp new.csv mnt/delta/",
        "cp new.csv mnt0/tables/",
    ];
    for attempt in attempts {
        assert_eq!(
            sandbox.shell(&format!("({attempt}) 2> /dev/null && echo done || echo refused")),
            "refused\n",
            "{attempt}"
        );
    }
    assert_eq!((source_files(&sandbox), mount.read("files/old.csv")), (before, csv(0..3)));
    assert!(sandbox.path("report.pdf").exists());
}

#[test]
fn only_the_openers_close_commits_and_a_killed_writer_publishes_nothing() {
    let (sandbox, mount) = writable();
    let script = "import os, signal, subprocess, sys
file = os.open('mnt/' + sys.argv[1], os.O_WRONLY | os.O_CREAT)
os.write(file, b'id\\n1\\n'); os.fsync(file)
subprocess.run(['true'], pass_fds=[file])
assert not os.path.exists('data/' + sys.argv[1].replace('csv', 'parquet'))
if sys.argv[1] == 'killed.csv': os.kill(os.getpid(), signal.SIGTERM)
os.close(os.dup(file))
try: os.write(file, b'2\\n')
except PermissionError: print('late write refused')";
    sandbox.write("write.py", script);
    assert_eq!(
        sandbox.shell("$PYTHON write.py whole.csv; $PYTHON write.py killed.csv || true"),
        "late write refused\n"
    );
    sandbox.shell(
        "{ sh -c 'echo id; echo 1; kill -9 $$' || true; } > mnt/child-killed.csv 2> /dev/null; touch mnt/empty.csv",
    );
    sandbox.shell("{ (sleep 0.2; cat new.csv) & } > mnt/handed-on.csv; wait");
    eventually("the file that its opener left is committed", || {
        mount.names("files") == ["handed-on.csv", "old.csv", "whole.csv"] && mount.counter("files_written") == 2
    });
    assert_eq!(
        (source_files(&sandbox), mount.read("files/whole.csv")),
        ("handed-on.parquet old.parquet whole.parquet\n".to_owned(), "id\n1\n".to_owned())
    );
}

#[test]
fn writers_that_are_killed_on_a_busy_machine_publish_nothing() {
    let (sandbox, _mount) = writable();
    sandbox.shell(
        "for shell in $(seq 8); do
            for turn in $(seq 100); do
                { sh -c 'echo id; echo 1; kill -9 $$' || true; } > mnt/$shell-$turn.csv
            done 2> /dev/null &
        done; wait",
    );
    assert_eq!(source_files(&sandbox), "old.parquet\n");
}

#[test]
fn a_temporary_file_that_is_never_renamed_is_kept_and_reported() {
    let (sandbox, mount) = writable();
    sandbox.shell("cp new.csv mnt/a.csv.part; cp new.csv mnt/b.csv.tmp; rm mnt/b.csv.tmp; cmp new.csv mnt/a.csv.part");
    assert_eq!(mount.names("files"), ["a.csv.part", "old.csv"]);
    eventually("it is reported", || mount.errors().contains("it was never renamed"));
    drop(mount);
    assert_eq!(
        (sandbox.shell("cat .cache/parquetfs/*/uploads/*a.csv.part"), source_files(&sandbox)),
        ("code,price\n007,1.25\n".to_owned(), "old.parquet\n".to_owned())
    );
}
