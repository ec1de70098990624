use super::{numbered, refuse};
use crate::harness::Sandbox;

/// A file's name and text, the options, and the words of the error.
type Case<'a> = (&'a str, &'a [u8], &'a [&'a str], &'a [&'a str]);

#[test]
fn errors_name_the_file_line_column_and_value() {
    let sandbox = Sandbox::new();
    sandbox.write("t.sql", "CREATE TABLE t (a TINYINT, b DECIMAL(4,2), c DATE)");
    let typed: &[&str] = &["--schema", "t.sql"];
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(50_000), "]".repeat(49_999));
    let wide = Vec::from_iter((0..10_001).map(|column| format!("c{column}"))).join(",");
    let cases: &[Case] = &[
        ("short.csv", b"a,b\n\"x\ny\",2\n3\n", &[], &["short.csv line 4", "column \"b\"", "\"3\""]),
        ("long.csv", b"a,b\n1,2\n3,4,5\n", &[], &["long.csv line 3", "3 fields"]),
        ("names.csv", b"name\nSmith, J\nDoe, K\n", &[], &["names.csv line 2", "2 fields"]),
        ("open.csv", b"a,b\n1,2\n3,\"four\n5,6\n", &[], &["open.csv line 3", "never closed", "four"]),
        ("inner.csv", b"a,b\n1,\"say \"hi\"\"\n", &[], &["inner.csv line 2", "column \"b\"", "doubled"]),
        ("latin.csv", b"a\nok\ncaf\xe9\n", &[], &["latin.csv line 3", "--encoding"]),
        ("wide16.csv", b"a\0,\0b\0\n\0", &[], &["wide16.csv", "--encoding"]),
        ("empty.csv", b"", &[], &["empty.csv", "empty"]),
        ("range.csv", b"a,b,c\n1,,\n128,,\n", typed, &["range.csv line 3", "column \"a\"", "\"128\"", "TINYINT"]),
        ("scale.csv", b"a,b,c\n1,1.005,\nx,,\n", typed, &["scale.csv line 2", "column \"b\"", "\"1.005\""]),
        ("order.csv", b"a,b,c\n1,1,03/04/2024\n", typed, &["order.csv line 2", "03/04/2024", "--date-format"]),
        ("day.csv", b"a,b,c\n1,1,25/03/2024\n1,1,soon\n", typed, &["day.csv line 3", "\"soon\" does not fit DATE"]),
        ("mark.csv", b"a;b;c\n1.000;1;\n", typed, &["mark.csv line 2", "1.000", "--decimal-separator"]),
        ("typo.csv", b"a,bb,c\n1,1,\n", typed, &["no column \"b\"", "\"bb\""]),
        ("cut.jsonl", b"{\"a\":1}\n{\"a\":\n", &[], &["cut.jsonl line 2", "JSON object"]),
        ("twice.jsonl", b"{\"a\":1,\"a\":2}\n", &[], &["twice.jsonl line 1", "column \"a\"", "twice"]),
        ("deep.jsonl", deep.as_bytes(), &[], &["deep.jsonl line 1"]),
        ("wide.csv", wide.as_bytes(), &[], &["wide.csv", "10000 columns"]),
    ];
    for (name, text, options, words) in cases {
        sandbox.write(name, text);
        refuse(&sandbox, &[&[name, "out"], *options].concat(), words);
    }
    refuse(&sandbox, &["absent.csv", "out"], &["absent.csv"]);
}

#[test]
fn a_fault_after_many_files_publishes_none() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", numbered(0..60_000, 3) + "1,2\n");
    refuse(&sandbox, &["in.csv", "out", "--max-rows-per-file", "5000"], &["in.csv line 60002"]);
    assert!(!sandbox.path("out").exists());
}

#[test]
fn an_unclosed_quote_does_not_swallow_memory() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "a,b\n1,\"x\n".to_owned() + &"2,y\n".repeat(1_500_000));
    refuse(&sandbox, &["in.csv", "out", "--memory", "32M"], &["in.csv line 2", "never closed", "4 MiB"]);
}

#[test]
fn options_that_cannot_work_say_why() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", numbered(0..3, 2));
    sandbox.write("long.csv", format!("k,v\n{},1\n", "x".repeat(300)));
    let cases: &[(&[&str], &str)] = &[
        (&["in.csv", "out", "--compression", "lzo"], "other readers"),
        (&["in.csv", "out", "--compression", "lz4"], "lz4_raw"),
        (&["in.csv", "out", "--compression", "zstd", "--compression-level", "99"], "--compression-level"),
        (&["in.csv", "out", "--partition-by", "kk"], "the nearest is \"k\""),
        (&["in.csv", "out", "--partition-by", "id,name,k"], "no column to store"),
        (&["in.csv", "out", "--base-name", "../x{i}"], "slash"),
        (&["in.csv", "out", "--base-name", "x", "--max-rows-per-file", "1"], "{i}"),
        (&["in.csv", "out", "--stream"], "--schema"),
        (&["in.csv", "out.parquet", "--partition-by", "k"], "needs a directory"),
        (&["long.csv", "out", "--partition-by", "k"], "255 bytes"),
    ];
    for (arguments, words) in cases {
        refuse(&sandbox, arguments, &[words]);
    }
}

#[test]
fn a_full_disk_leaves_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", numbered(0..20_000, 3));
    let said = sandbox.shell("trap '' XFSZ; ulimit -f 16; ! $PARQUETFS write in.csv out.parquet 2>&1");
    assert!(said.contains("out.parquet") && said.contains("too large"), "{said}");
    assert_eq!(super::files_in(&sandbox, ""), ["in.csv"]);
}
