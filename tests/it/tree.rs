//! The names in a mount, and what each shows.

use std::fs;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array};

use crate::harness::Sandbox;
use crate::sample::{self, csv};

#[test]
fn files_mirrors_the_source_and_tables_repeats_at_every_level() {
    let sandbox = Sandbox::new();
    sandbox.add("data/zones.parquet", 0..2);
    sandbox.write("data/README.md", "hello");
    sandbox.write("data/trips/_SUCCESS", "");
    sandbox.add("data/trips/year=2024/part-0.parquet", 10..11);
    sandbox.add("data/trips/year=2025/part-0.parquet", 20..21);
    let mount = sandbox.mount("data", &[]);
    assert_eq!(mount.counter("directories_listed"), 0);
    assert_eq!(mount.names(""), ["errors.jsonl", "files", "status.json", "tables"]);
    assert_eq!(mount.names("files"), ["README.md", "trips", "zones.csv"]);
    assert_eq!(mount.counter("directories_listed"), 1);
    assert_eq!(mount.read("files/README.md"), "hello");
    assert_eq!(mount.read("files/zones.csv"), csv(0..2));
    assert_eq!(mount.read("files/trips/year=2024/part-0.csv"), "id,name,year\n10,name 79190,2024\n");

    let fixed = ["all.csv", "all.jsonl", "all.tsv", "columns", "schema.json", "schema.sql", "summary.txt"];
    assert_eq!(
        mount.names("tables/trips"),
        [&fixed[..], &["year=2024", "year=2024.csv", "year=2025", "year=2025.csv"]].concat()
    );
    assert_eq!(mount.names("tables/trips/year=2024/part-0.parquet"), fixed);
    assert_eq!(fs::read_link(mount.path("tables/trips/year=2025.csv")).unwrap().to_str(), Some("year=2025/all.csv"));
    assert_eq!(mount.read("tables/trips/all.tsv"), "id\tname\tyear\n10\tname 79190\t2024\n20\tname 58377\t2025\n");
    assert_eq!(
        mount.read("tables/trips/year=2025/all.jsonl"),
        "{\"id\":20,\"name\":\"name 58377\",\"year\":\"2025\"}\n"
    );
    assert_eq!(mount.read("tables/columns/year.txt"), "2024\n2025\n\n\n");
    assert_eq!(mount.read("tables/trips/columns/year,ID.csv"), "year,id\n2024,10\n2025,20\n");
    assert_eq!(sandbox.shell(&format!("grep -rh '^20,' {}", mount.point.display())), "20,name 58377,2025\n");
    assert_eq!(sandbox.run(&["cat", "data"]), mount.read("tables/all.csv"));

    let modified = |path: std::path::PathBuf| path.metadata().unwrap().modified().unwrap();
    assert_eq!(
        modified(mount.path("tables/trips/all.csv")),
        modified(sandbox.path("data/trips/year=2025/part-0.parquet"))
    );
}

#[test]
fn the_schema_files_come_from_footers_alone() {
    let sandbox = Sandbox::new();
    sandbox.add("orders/day=2024-03-01/code=007/a.parquet", 1..4);
    sandbox.add("orders/day=2024-03-02/code=12/a.parquet", 9..11);
    let mount = sandbox.mount("orders", &[]);
    let sql = "CREATE TABLE \"orders\" (\n  \"id\" BIGINT,\n  \"name\" TEXT,\n  \"day\" DATE,\n  \"code\" TEXT\n);\n";
    assert_eq!(mount.read("tables/schema.sql"), sql);
    let schema: serde_json::Value = serde_json::from_str(&mount.read("tables/schema.json")).unwrap();
    let id = serde_json::json!({"name": "id", "parquet": "REQUIRED INT64", "arrow": "Int64", "sql": "BIGINT", "partition_key": false});
    assert_eq!((&schema["columns"][0], &schema["columns"][2]["partition_key"]), (&id, &true.into()));
    let summary = Vec::from_iter(mount.read("tables/summary.txt").split_whitespace()).join(" ");
    assert!(
        summary.starts_with("rows: 5 files: 2")
            && summary.contains("id BIGINT 0 1 10 ")
            && summary.contains("day DATE 0 2024-03-01 2024-03-02"),
        "{summary}"
    );
    assert_eq!(mount.counter("pages_decoded"), 0);
}

#[test]
fn clashing_names_stay_apart() {
    let sandbox = Sandbox::new();
    let long = "n".repeat(252);
    for (number, name) in
        ["x.parquet", "y.parquet", "y.PQ", "columns/a.parquet", "all.csv/a.parquet", &format!("{long}.pq")]
            .into_iter()
            .enumerate()
    {
        sandbox.add(&format!("data/{name}"), number as i64..number as i64 + 1);
    }
    sandbox.write("data/x.csv", "plain");
    let mount = sandbox.mount("data", &[]);
    assert_eq!(mount.read("files/x.csv"), "plain");
    assert_eq!(mount.read("files/x.parquet.csv"), csv(0..1));
    assert_eq!((mount.read("files/y.parquet.csv"), mount.read("files/y.PQ.csv")), (csv(1..2), csv(2..3)));
    assert_eq!((mount.read("tables/columns_/all.csv"), mount.read("tables/all.csv_/all.csv")), (csv(3..4), csv(4..5)));
    let shortened = mount.names("files").into_iter().find(|name| name.starts_with("nnn")).unwrap();
    assert_eq!(mount.read(&format!("files/{shortened}")), csv(5..6));
}

#[test]
fn every_column_has_a_file() {
    let (sandbox, long) = (Sandbox::new(), "é".repeat(200));
    let names = ["a", "b", "a,b", "km/h", "100%", "two\nrows", "", "a", &long];
    let columns =
        names.iter().zip(0..).map(|(name, value)| (*name, Arc::new(Int32Array::from(vec![value])) as ArrayRef));
    sandbox.write("t.parquet", sample::parquet_of(columns.collect(), Default::default()));
    let mount = sandbox.mount("t.parquet", &["--format", "jsonl"]);
    let files = ["a", "b", "a,b", "km%2Fh", "100%25", "two%0Arows", "_1", "a_2", &format!("{}_1", "é".repeat(120))];
    for (value, file) in files.iter().enumerate() {
        assert_eq!(mount.read(&format!("tables/columns/{file}.txt")), format!("{value}\n"));
    }
    assert_eq!(mount.read("tables/columns/a,b.csv"), "\"a,b\"\n2\n");
    assert_eq!(mount.read("tables/columns/b,km%2Fh.tsv"), "b\tkm/h\n1\t3\n");
    assert!(mount.read("files/t.jsonl").contains(r#""":6,"a_2":7"#));
    assert_eq!(fs::read(mount.path("tables/columns/b,km-h.csv")).unwrap_err().kind(), std::io::ErrorKind::NotFound);
    assert!(mount.errors().contains("the nearest is \\\"km/h\\\""), "{}", mount.errors());
}

#[test]
fn writes_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.add("data/a.parquet", 0..2);
    let mount = sandbox.mount("data", &[]);
    let (view, new) = (mount.path("files/a.csv"), mount.path("files/b.csv"));
    let attempts = [
        fs::write(&view, "x"),
        fs::write(&new, "x"),
        fs::remove_file(&view),
        fs::create_dir(&new),
        fs::rename(&view, &new),
        fs::hard_link(&view, &new),
        std::os::unix::fs::symlink("a", &new),
        fs::set_permissions(&view, std::os::unix::fs::PermissionsExt::from_mode(0o777)),
    ];
    assert_eq!(attempts.map(|attempt| attempt.unwrap_err().raw_os_error()), [Some(libc::EROFS); 8]);
    assert_eq!(mount.read("files/a.csv"), csv(0..2));
}

#[test]
fn links_that_loop_and_a_mount_or_cache_inside_the_source_are_left_out() {
    let sandbox = Sandbox::new();
    sandbox.add("a.parquet", 0..2);
    sandbox.shell("mkdir sub; ln -s .. sub/up; ln -s ../mnt0/files sub/into; ln -s ../mnt0/tables/all.csv sub/view; ln -s ../a.parquet sub/b.parquet");
    let mount = sandbox.mount(".", &["--cache-dir", "cache"]);
    assert_eq!(mount.read("tables/all.csv"), csv(0..2) + &sample::rows(0..2));
    assert!(!mount.names("files").contains(&"mnt0".to_owned()) && mount.names("files/cache").is_empty());
}

#[test]
fn cat_ends_quietly_on_a_closed_pipe_and_reads_standard_input() {
    let sandbox = Sandbox::new();
    sandbox.add("a.parquet", 0..200_000);
    assert_eq!(sandbox.shell("set -o pipefail; $PARQUETFS cat a.parquet 2>&1 | head -n 2"), csv(0..1));
    assert_eq!(
        sandbox.shell("cat a.parquet | $PARQUETFS cat - --format tsv --columns name,id | tail -n 1"),
        "name 44570\t199999\n"
    );
    assert!(
        sandbox
            .shell("echo text, not Parquet | $PARQUETFS cat - 2>&1 || true")
            .starts_with("parquetfs: standard input: it does not end")
    );
    assert!(sandbox.shell("$PARQUETFS cat a.parquet 2>&1 > /dev/full || true").contains("No space left"));
}
