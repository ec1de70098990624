use std::io::Write;
use std::process::Stdio;

use super::{files_in, numbered, sorted_lines, types, write};
use crate::harness::{BINARY, Sandbox, eventually};

#[test]
fn other_readers_get_the_right_values_from_every_layout_and_codec() {
    let sandbox = Sandbox::new();
    let row = |id: i32| {
        format!("{id},{},{}.25,2024-01-{:02},k{}\n", ["", "\"\"", "é"][id as usize % 3], id, id % 28 + 1, id % 4)
    };
    sandbox.write("in.csv", "id,name,price,day,k\n".to_owned() + &String::from_iter((0..500).map(row)));
    let layouts: [&[&str]; 3] = [&[], &["--max-rows-per-file", "150"], &["--partition-by", "k", "--metadata-files"]];
    for codec in ["snappy", "zstd", "gzip", "brotli", "lz4_raw", "none"] {
        for (number, layout) in layouts.iter().enumerate() {
            let destination = format!("out/{codec}{number}{}", if number == 0 { ".parquet" } else { "" });
            write(&sandbox, &[&["in.csv", &destination, "--compression", codec], *layout].concat());
        }
    }
    let checked = sandbox.python(
        r#"
import datetime, glob, duckdb, polars, pyarrow.dataset as ds
expected = [(i, [None, "", "é"][i % 3], i + 0.25, datetime.date(2024, 1, i % 28 + 1), f"k{i % 4}") for i in range(500)]
rows = lambda table: [tuple(row.values()) for row in table.to_pylist()]
for path in glob.glob("out/*"):
    pattern = path if path.endswith(".parquet") else path + "/**/*.parquet"
    results = [
        rows(ds.dataset(path, partitioning="hive").to_table()),
        duckdb.sql(f"select * from read_parquet('{pattern}')").fetchall(),
        polars.read_parquet(pattern, hive_partitioning=True).rows(),
    ]
    if path.endswith("2"):
        results.append(rows(ds.parquet_dataset(path + "/_metadata", partitioning="hive").to_table()))
    for result in results:
        assert sorted(result) == expected, path
        print(end=".")
"#,
    );
    assert_eq!(checked.len(), 6 * 10);
}

#[test]
fn files_are_split_and_named_in_row_order() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", numbered(0..25, 2));
    write(&sandbox, &["in.csv", "flat", "--max-rows-per-file", "2"]);
    assert_eq!(files_in(&sandbox, "flat").len(), 13);
    assert_eq!(sandbox.run(&["cat", "flat"]), numbered(0..25, 2));
    write(
        &sandbox,
        &["in.csv", "keyed", "--partition-by", "k", "--max-rows-per-file", "12", "--base-name", "{partitions}-{i}"],
    );
    assert_eq!(files_in(&sandbox, "keyed"), ["k=0/k=0-0.parquet", "k=0/k=0-1.parquet", "k=1/k=1-0.parquet"]);
}

#[test]
fn any_partition_value_comes_back_and_none_leaves_the_destination() {
    let sandbox = Sandbox::new();
    let values = [
        "../../x",
        "..",
        "a/b",
        "a%2Fb",
        "a=b",
        "007",
        "é ü",
        "",
        "\"\"",
        "NULL",
        "__HIVE_DEFAULT_PARTITION__",
        "\"a\nb\"",
        "x._COPYING_",
    ];
    let text =
        "v,k\n".to_owned() + &String::from_iter(values.iter().zip(0..).map(|(value, row)| format!("{row},{value}\n")));
    sandbox.write("in.csv", &text);
    write(&sandbox, &["in.csv", "deep/out", "--partition-by", "k"]);
    assert_eq!(sorted_lines(&sandbox.run(&["cat", "deep/out"])), sorted_lines(&text));
    assert_eq!(files_in(&sandbox, "deep/out").len(), values.len());
    assert_eq!(files_in(&sandbox, "").len(), values.len() + 1);
}

#[test]
fn partitions_that_outgrow_memory_keep_their_rows_in_order() {
    let sandbox = Sandbox::new();
    let row = |id: usize| format!("{id},{id:0>200}x,{}\n", id % 300);
    sandbox.write("in.csv", "id,name,k\n".to_owned() + &String::from_iter((0..45_000).map(row)));
    sandbox.shell("ulimit -n 64; $PARQUETFS write - out --partition-by k --memory 32M < in.csv");
    let expected = (0..300).flat_map(|key| (key..45_000).step_by(300)).map(row);
    assert!(sandbox.run(&["cat", "out"]) == "id,name,k\n".to_owned() + &String::from_iter(expected));
}

#[test]
fn inputs_of_different_kinds_are_joined_by_name() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "x,y\n1,a\n");
    sandbox.write("b.jsonl", "{\"z\":true,\"x\":2.5}\n");
    sandbox.shell("printf 'y\\tx\\nc\\t3\\n' | gzip > c.tsv.gz; $PARQUETFS write a.csv b.jsonl c.tsv.gz out.parquet");
    assert_eq!(sandbox.run(&["cat", "out.parquet"]), "x,y,z\n1.0,a,\n2.5,,true\n3.0,c,\n");
}

#[test]
fn a_header_alone_makes_a_table_with_no_rows() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "a,b\n");
    write(&sandbox, &["in.csv", "out"]);
    assert_eq!(sandbox.run(&["cat", "out"]), "a,b\n");
}

#[test]
fn parquet_is_repartitioned_with_its_types() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "code,small,k\n12,1,7\n\"\",2,8\n,3,7\n\"\\N\",,7\n");
    sandbox.write("t.sql", "CREATE TABLE t (code TEXT, small TINYINT, k INTEGER)");
    write(&sandbox, &["in.csv", "keyed", "--schema", "t.sql", "--partition-by", "k"]);
    write(&sandbox, &["keyed", "one.parquet", "--compression", "zstd"]);
    assert_eq!(types(&sandbox, "one.parquet"), ["VARCHAR", "TINYINT", "INTEGER"]);
    assert_eq!(sandbox.run(&["cat", "one.parquet"]), sandbox.run(&["cat", "keyed"]));
    write(&sandbox, &["one.parquet", "one.parquet", "--overwrite", "--columns", "small"]);
    assert_eq!(sandbox.run(&["cat", "one.parquet", "--null", "-"]), "small\n1\n3\n-\n2\n");
}

#[test]
fn a_stream_publishes_while_its_pipe_is_open_and_counts_its_rows_on_failure() {
    let sandbox = Sandbox::new();
    sandbox.write("t.sql", "CREATE TABLE t (id INTEGER, name TEXT, k INTEGER)");
    let arguments = ["write", "-", "out", "--stream", "--schema", "t.sql", "--max-rows-per-file", "2"];
    let mut writer =
        sandbox.command(BINARY).args(arguments).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut pipe = writer.stdin.take().unwrap();
    pipe.write_all(numbered(0..5, 2).as_bytes()).unwrap();
    eventually("two files appear", || sandbox.path("out/part-1.parquet").exists());
    pipe.write_all(b"five,x,1\n").unwrap();
    let said = String::from_utf8(writer.wait_with_output().unwrap().stderr).unwrap();
    assert!(said.contains("line 7") && said.contains("4 rows were published"), "{said}");
    assert_eq!(sandbox.run(&["cat", "out"]), numbered(0..4, 2));
}

#[test]
fn a_stream_of_json_lines_may_start_blank_and_bring_keys_late() {
    let sandbox = Sandbox::new();
    sandbox.write("t.sql", "CREATE TABLE t (a INTEGER, b TEXT, k TEXT)");
    let early = "\n".repeat(300_000) + &"{\"a\":1,\"k\":\"x\"}\n".repeat(20_000);
    sandbox.write("in.jsonl", early + "{\"b\":\"late\",\"k\":\"y\"}\n");
    write(&sandbox, &["in.jsonl", "out", "--stream", "--schema", "t.sql", "--partition-by", "k"]);
    assert!(sandbox.run(&["cat", "out"]) == "a,b,k\n".to_owned() + &"1,,x\n".repeat(20_000) + ",late,y\n");
}
