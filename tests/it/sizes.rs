//! No program gets a short or padded file, whether or not it waits for the size.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::harness::{Mount, Sandbox, eventually};
use crate::sample::{self, rounds};

/// Each must give from the view `$F` what it gives from a plain copy. `$B` names a build of the tools.
const TOOLS: &[&str] = &[
    "$B cat $F",
    "$B cat $F | cat",
    "$B cat < $F",
    "$B cat $F > copy; cat copy",
    "{ head -c 200000 | wc -c; $B cat; } < $F",
    "$B head $F",
    "$B head -n 90000 $F",
    "$B head -n -5 $F",
    "$B head -n -5 < $F",
    "$B head -c -5 $F",
    "$B head -c-5 $F",
    "$B tail $F",
    "$B tail -c 5000 < $F",
    "$B tac $F",
    "$B wc -l $F | cut -d' ' -f1",
    "$B wc -l < $F",
    "$B wc -w < $F",
    "$B wc -c < $F",
    "$B wc -lc < $F",
    "$B wc -c $F | cut -d' ' -f1",
    "$B cut -d, -f2 $F",
    "$B tr a b < $F",
    "$B uniq $F",
    "$B paste $F $F",
    "$B nl $F",
    "$B md5sum < $F",
    "$B sha256sum $F | cut -c-64",
    "$B sort $F",
    "$B split -l 9000 $F part; cat part*",
    "$B test -s $F; $B stat -c %s $F",
    "$B cp $F copy; cat copy",
    "$B ls -l $F > /dev/null; $B du $F > /dev/null; $B cat $F",
];

/// uutils has none of these.
const TEXT_TOOLS: &[&str] = &[
    "$B grep -c 7 $F",
    "$B grep 99 < $F",
    "$B awk -F, '{ sum += $1 } END { print NR, sum }' $F",
    "$B sed s/name/n/ $F",
    "$B sed -n '$p' $F",
    "$B find $F -size +1000c -size -4096c -o -size +100k | wc -l",
    "$B find $F -name '*.csv' -exec cat {} +",
    "$B tar -C $(dirname $F) -cf - $(basename $F) | tar -xOf -",
    "$B gzip -c $F | gzip -d",
    "$B sh -c \"[ -s $F ] && { read -r first; read -r second; echo \\$second; wc -c; } < $F\"",
];

const OTHER_PROGRAMS: &[&str] = &[
    "rg -c 7 $F",
    "rg --mmap 99 $F",
    "rsync $F copy; cat copy",
    "gawk 'END { print NR }' $F; mawk 'END { print NR }' $F",
    "tree -s $(dirname $F) > /dev/null; cat $F",
    "[ -s $F ] && echo \"$(< $F)\"",
    "mapfile lines < $F; echo ${#lines[@]}",
    "zsh -c '[[ -s $F ]] && print -r -- \"$(< $F)\"'",
    "fish -c 'test -s $F; and string collect < $F'",
    "sqlite3 :memory: \".import --csv $F t\" 'select count(*), sum(id) from t'",
    "node -e 'process.stdout.write(require(\"fs\").readFileSync(process.env.F))' | cat",
    "$PYTHON -c 'import os; print(os.path.getsize(os.environ[\"F\"]))'",
    "$PYTHON -c 'import os, shutil; shutil.copyfile(os.environ[\"F\"], \"copy\")'; cat copy",
    "$PYTHON -c 'import os; print(os.lseek(0, 0, os.SEEK_END))' < $F",
    "$PYTHON mapped.py $F",
    "$PYTHON mapped.py < $F",
    "$PYTHON sent.py $F",
    "$PYTHON sent.py < $F",
];

const DATA_TOOLS: &[&str] = &[
    "$PYTHON -c 'import os, duckdb; print(duckdb.read_csv(os.environ[\"F\"]).aggregate(\"count(*), sum(id)\").fetchall())'",
    "$PYTHON -c 'import os, polars; print(polars.read_csv(os.environ[\"F\"])[\"id\"].sum())'",
    "$PYTHON -c 'import os, pyarrow.csv; print(pyarrow.csv.read_csv(os.environ[\"F\"]).num_rows)'",
    "$PYTHON -c 'import os, pandas; print(len(pandas.read_csv(os.environ[\"F\"])))'",
];

/// Long enough to be far from measured at its open, and shorter than the placeholder.
const ROW_COUNTS: [i64; 2] = [30_000, 100];

/// Each script gets a file that nothing has touched.
fn compare_with_plain_copies(scripts: &[String]) {
    let sandbox = Sandbox::new();
    let descriptor = "import mmap, os, sys\nfd = os.open(sys.argv[1], os.O_RDONLY) if sys.argv[1:] else 0\n";
    sandbox.write("mapped.py", format!("{descriptor}sys.stdout.buffer.write(mmap.mmap(fd, 0, prot=mmap.PROT_READ))"));
    sandbox.write("sent.py", format!("{descriptor}while os.sendfile(1, fd, None, 1 << 20): pass"));
    for rows in ROW_COUNTS {
        let parquet = sample::parquet(0..rows);
        sandbox.write(format!("plain/{rows}/all.csv"), sample::csv(0..rows));
        (0..scripts.len()).for_each(|number| _ = sandbox.write(format!("data/{rows}-{number}/a.parquet"), &parquet));
    }
    let mount = sandbox.mount("data", &["--segment-rows", "2000"]);
    for (number, script) in scripts.iter().enumerate() {
        for rows in ROW_COUNTS {
            let on = |file: String| sandbox.shell(&format!("rm -f copy part*; export F={file}; {script}"));
            let view = format!("{}/tables/{rows}-{number}/all.csv", mount.point.display());
            // As an earlier `ls -l` would, this leaves the placeholder in the kernel.
            assert!(sandbox.shell(&format!("ls -l {view}")).starts_with("-rw-r--r-T"));
            let (found, expected) = (on(view), on(format!("plain/{rows}/all.csv")));
            assert!(
                !expected.is_empty() && found == expected,
                "`{script}` on {rows} rows gave {} bytes, not {}",
                found.len(),
                expected.len()
            );
        }
    }
    assert_eq!(mount.errors(), "");
}

fn in_build(build: &str, scripts: &[&[&str]]) -> Vec<String> {
    scripts.concat().iter().map(|script| script.replace("$B", build)).collect()
}

#[test]
fn gnu_tools_get_what_a_plain_copy_gives() {
    compare_with_plain_copies(&in_build("", &[TOOLS, TEXT_TOOLS]));
}

#[test]
fn busybox_tools_get_what_a_plain_copy_gives() {
    let mut scripts = in_build("busybox", &[TOOLS, TEXT_TOOLS]);
    // Debian builds it without `split`.
    scripts.retain(|script| !script.contains("busybox split"));
    compare_with_plain_copies(&scripts);
}

#[test]
fn uutils_tools_get_what_a_plain_copy_gives() {
    compare_with_plain_copies(&in_build("coreutils", &[TOOLS]));
}

#[test]
fn other_programs_get_what_a_plain_copy_gives() {
    compare_with_plain_copies(&in_build("", &[OTHER_PROGRAMS]));
}

#[test]
fn data_tools_get_what_a_plain_copy_gives() {
    compare_with_plain_copies(&in_build("", &[DATA_TOOLS]));
}

#[test]
fn no_read_is_short_while_ls_races_the_first_open() {
    const READERS: [&str; 7] = [
        "cat $F",
        "busybox cat $F",
        "coreutils cat $F",
        "busybox cat < $F",
        "cp $F /dev/stdout",
        "sed '' $F",
        "tail -n +1 < $F",
    ];
    for _ in rounds(1) {
        let sandbox = Sandbox::new();
        let (counts, files) = ([12_000, 100], [sample::parquet(0..12_000), sample::parquet(0..100)]);
        (0..140).for_each(|number| _ = sandbox.write(format!("data/{number}/a.parquet"), &files[number % 2]));
        let mount = sandbox.mount("data", &["--segment-rows", "1000"]);
        for number in 0..140 {
            let view = format!("{}/tables/{number}/all.csv", mount.point.display());
            let racing = "ls -l $(yes $F | head -n 150) > /dev/null";
            let found = sandbox.shell(&format!("F={view}; {racing} & {racing} & {} | cat; wait", READERS[number % 7]));
            assert!(
                found == sample::csv(0..counts[number % 2]),
                "`{}` gave {} bytes",
                READERS[number % 7],
                found.len()
            );
        }
    }
}

fn size_in_ls(sandbox: &Sandbox, mount: &Mount, view: &str) -> (bool, usize) {
    let line = sandbox.shell(&format!("ls -l {}", mount.path(view).display()));
    (line.as_bytes()[9] == b'T', line.split_whitespace().nth(4).unwrap().parse().unwrap())
}

#[test]
fn listing_and_head_measure_nothing_and_a_whole_read_measures() {
    let sandbox = Sandbox::new();
    sandbox.add("data/a.parquet", 0..100_000);
    let mount = sandbox.mount("data", &["--segment-rows", "2000"]);
    assert_eq!(size_in_ls(&sandbox, &mount, "tables/all.csv"), (true, 4096));
    assert_eq!(mount.counter("footers_read"), 0);
    assert_eq!(sandbox.shell(&format!("head -n 3 {}/tables/all.csv", mount.point.display())), sample::csv(0..2));
    assert!(mount.counter("segments_rendered") <= 4 && mount.counter("segments_measured") == 0, "{}", mount.status());

    sandbox.shell(&format!("cat {}/tables/all.csv > /dev/null", mount.point.display()));
    assert_eq!(size_in_ls(&sandbox, &mount, "tables/all.csv"), (false, sample::csv(0..100_000).len()));
    assert_eq!(mount.counter("segments_measured"), 0);
}

#[test]
fn ls_shows_true_sizes_in_an_ordinary_folder() {
    let sandbox = Sandbox::new();
    sandbox.add("data/a.parquet", 0..10);
    let mount = sandbox.mount("data", &[]);
    // Each `ls` has an allowance of time, which a busy machine may use up.
    eventually("ls shows the size", || {
        size_in_ls(&sandbox, &mount, "files/a.csv") == (false, sample::csv(0..10).len())
    });
}

#[test]
fn options_change_who_waits() {
    let sandbox = Sandbox::new();
    sandbox.add("data/a.parquet", 0..10);
    let exact = sandbox.mount("data", &["--exact-sizes"]);
    assert_eq!(size_in_ls(&sandbox, &exact, "tables/all.csv"), (false, sample::csv(0..10).len()));
    let streaming = sandbox.mount("data", &["--streaming-program", "stat"]);
    assert_eq!(sandbox.shell(&format!("stat -c %s {}/tables/all.csv", streaming.point.display())), "4096\n");
    assert_eq!(fs::metadata(streaming.path("tables/all.csv")).unwrap().permissions().mode() & 0o7777, 0o644);
}

#[test]
fn sendfile_is_whole_on_a_direct_handle_too() {
    let sandbox = Sandbox::new();
    sandbox.add("data/a.parquet", 0..30_000);
    let mount = sandbox.mount("data", &["--segment-rows", "1000", "--streaming-program", "python"]);
    let script = format!(
        "import os\nfd = os.open('{}/tables/all.csv', os.O_RDONLY)\nwhile os.sendfile(1, fd, None, 1 << 20): pass",
        mount.point.display()
    );
    assert!(sandbox.python(&script) == sample::csv(0..30_000));
    assert_eq!(mount.counter("segments_measured"), 0);
}

#[test]
fn pages_that_an_earlier_reader_left_in_the_kernel_do_not_end_a_file() {
    let sandbox = Sandbox::new();
    sandbox.add("data/1.parquet", 0..3000);
    let mount = sandbox.mount("data", &[]);
    let read = || sandbox.shell(&format!("uniq {}/tables/all.csv", mount.point.display()));
    assert!(read() == sample::csv(0..3000));
    sandbox.add("data/2.parquet", 3000..6000);
    eventually("the new rows show", || {
        let text = read();
        assert!(text == sample::csv(0..3000) || text == sample::csv(0..6000), "{} bytes", text.len());
        text.len() > sample::csv(0..3000).len()
    });
}

#[test]
fn a_shell_can_tell_an_empty_view() {
    let sandbox = Sandbox::new();
    sandbox.add("data/a.parquet", 0..0);
    let mount = sandbox.mount("data", &[]);
    let script = "for view in all.jsonl all.csv; do [ -s $view ] && echo some || echo empty; done";
    assert_eq!(sandbox.shell(&format!("cd {}/tables; {script}", mount.point.display())), "empty\nsome\n");
}

#[test]
fn ctrl_c_ends_the_wait_and_the_pass_and_a_harmless_signal_does_not() {
    let sandbox = Sandbox::new();
    // A few kilobytes that take hours to measure.
    sandbox.python("import pyarrow as pa, pyarrow.parquet as pq; pq.write_table(pa.table({'a': pa.nulls(20_000_000, pa.int8())}), 'a.parquet')");
    sandbox.shell("mkdir data; for n in $(seq 3000); do ln a.parquet data/$n.parquet; done");
    let mount = sandbox.mount("data", &[]);
    // A test run that a shell put in the background would inherit an ignored SIGINT.
    let script = "import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGWINCH, lambda *_: 0)
os.stat(sys.argv[1])";
    let mut command = sandbox.command(sandbox.shell("printf %s $PYTHON"));
    let mut waiting = command
        .args(["-c", script])
        .arg(mount.path("tables/all.csv"))
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let measuring = || mount.status()["measuring"][0]["view"] == "tables/all.csv";
    eventually("the pass shows in the status", measuring);

    sandbox.shell(&format!("kill -WINCH {}; sleep 0.3", waiting.id()));
    assert!(waiting.try_wait().unwrap().is_none() && measuring());
    sandbox.shell(&format!("kill -INT {}", waiting.id()));
    eventually("the program ends", || waiting.try_wait().unwrap().is_some());
    eventually("the pass stops", || !measuring());
}
