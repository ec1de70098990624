//! Choosing, naming and typing columns, and the text options.

use crate::harness::Sandbox;

/// `columns` is a Python dict of pyarrow arrays.
pub fn write_table(sandbox: &Sandbox, files: &[(&str, &str)]) {
    let mut script =
        "import os, datetime as dt, pyarrow as pa, pyarrow.parquet as pq\nfrom decimal import Decimal\n".to_owned();
    for (path, columns) in files {
        script += &format!(
            "os.makedirs(os.path.dirname('./{path}'), exist_ok=True); pq.write_table(pa.table({columns}), '{path}')\n"
        );
    }
    sandbox.python(&script);
}

fn drifting() -> Sandbox {
    let sandbox = Sandbox::new();
    write_table(
        &sandbox,
        &[
            ("data/hour=09/a.parquet", "{'Id': [1, 2], 'price': [1.5, None]}"),
            ("data/hour=10/a.parquet", "{'Id': [3], 'note': ['late']}"),
        ],
    );
    sandbox
}

#[test]
fn columns_are_selected_renamed_and_added() {
    let sandbox = drifting();
    let cat = |options: &str| sandbox.shell(&format!("$PARQUETFS cat data {options}"));
    assert_eq!(cat("--columns note,hour,id"), "note,hour,Id\n,09,1\n,09,2\nlate,10,3\n");
    assert_eq!(cat("--rename id=key,note=price,price=note"), "key,note,price,hour\n1,1.5,,09\n2,,,09\n3,,late,10\n");
    assert_eq!(cat("--rename id=key --columns key --row-number-column n"), "key,n\n1,1\n2,2\n3,1\n");
    assert_eq!(
        cat("--source-column file --columns file,id"),
        "file,Id\nhour=09/a.parquet,1\nhour=09/a.parquet,2\nhour=10/a.parquet,3\n"
    );
    let mount = sandbox.mount("data", &["--columns", "id,note"]);
    assert_eq!(mount.read("files/hour=09/a.csv"), "Id,note\n1,\n2,\n");

    sandbox.shell("mkdir empty");
    for command in [&["cat", "data"][..], &["index", "data"], &["check", "data"], &["mount", "data", "empty"]] {
        let error = sandbox.fail(&[command, &["--columns", "id,prise"]].concat());
        assert!(error.contains("there is no column \"prise\"; the nearest is \"price\""), "{error}");
    }
    assert!(sandbox.fail(&["cat", "data", "--rename", "id=note"]).contains("two columns the name \"note\""));
    assert!(sandbox.fail(&["cat", "data", "--source-column", "hour"]).contains("already a column \"hour\""));
}

#[test]
fn a_name_in_another_letter_case_must_be_unambiguous() {
    let sandbox = Sandbox::new();
    write_table(&sandbox, &[("a.parquet", "{'rate': [1], 'Rate': [2]}")]);
    assert_eq!(sandbox.run(&["cat", "a.parquet", "--columns", "Rate"]), "Rate\n2\n");
    assert!(
        sandbox.fail(&["cat", "a.parquet", "--columns", "RATE"]).contains("could mean the column \"rate\" or \"Rate\"")
    );
}

#[test]
fn a_schema_fixes_columns_order_and_types_and_spares_footers() {
    let sandbox = drifting();
    let sql = "-- for the importer\r\ncreate table if not exists shop.orders (\r\n  hour smallint not null,\r\n  PRICE numeric(6, 2) default 0,\r\n  `id` varchar(3),\r\n  primary key (id)\r\n);";
    sandbox.write("orders.sql", format!("\u{feff}{sql}"));
    let mount = sandbox.mount("data", &["--schema", "orders.sql"]);
    assert_eq!(mount.names("tables/columns"), ["PRICE.txt", "hour.txt", "id.txt"]);
    assert_eq!(mount.counter("footers_read"), 1);
    assert_eq!(mount.read("tables/all.csv"), "hour,PRICE,id\n9,1.50,1\n9,,2\n10,,3\n");
    assert_eq!(mount.read("files/hour=10/a.csv"), "hour,PRICE,id\n10,,3\n");
    assert_eq!(mount.read("tables/hour=10/all.jsonl"), "{\"hour\":10,\"PRICE\":null,\"id\":\"3\"}\n");

    sandbox.write("schema.json", mount.read("tables/schema.json"));
    assert_eq!(sandbox.run(&["cat", "data", "--schema", "schema.json"]), mount.read("tables/all.csv"));
    sandbox.write("bad.sql", "CREATE TABLE t (id MONEYS)");
    assert!(
        sandbox
            .fail(&["cat", "data", "--schema", "bad.sql"])
            .contains("bad.sql, column \"id\": the type MONEYS is not known")
    );
}

#[test]
fn a_conversion_is_exact_or_an_error() {
    let stamp = "pa.array([1_709_294_400_000_001], pa.timestamp('us'))";
    let conversions = [
        ("pa.array([2**63 - 1], pa.uint64())", "BIGINT", Some("9223372036854775807")),
        ("pa.array([2**63], pa.uint64())", "BIGINT", None),
        ("[255]", "TINYINT UNSIGNED", Some("255")),
        ("[-1]", "INT UNSIGNED", None),
        ("[2**53]", "DOUBLE PRECISION", Some("9007199254740992.0")),
        ("[2**53 + 1]", "DOUBLE", None),
        ("[0.1]", "REAL", Some("0.1")),
        ("[0.1 + 0.2]", "REAL", None),
        ("[3.0]", "INTEGER", Some("3")),
        ("[3.5]", "INTEGER", None),
        ("[float('nan')]", "DECIMAL(5,2)", None),
        ("[Decimal('-0.50')]", "DECIMAL(2,1)", Some("-0.5")),
        ("[Decimal('0.55')]", "DECIMAL(9,1)", None),
        ("[100]", "DECIMAL(4,2)", None),
        ("['héllo']", "CHAR(5)", Some("héllo")),
        ("['héllo']", "VARCHAR(4)", None),
        ("['a']", "VARBINARY", Some("\\x61")),
        ("[b'ab']", "BINARY(1)", None),
        ("['TRUE']", "BOOLEAN", Some("true")),
        ("[2]", "BOOLEAN", None),
        ("[bytes(range(16))]", "UUID", Some("00010203-0405-0607-0809-0a0b0c0d0e0f")),
        ("['2024-02-29']", "DATE", Some("2024-02-29")),
        ("['2023-02-29']", "DATE", None),
        ("[dt.date(2024, 3, 1)]", "TIMESTAMP(3)", Some("2024-03-01 00:00:00.000")),
        (stamp, "TIMESTAMP(9)", Some("2024-03-01 12:00:00.000001000")),
        (stamp, "TIMESTAMP(3)", None),
        (stamp, "DATE", None),
        (stamp, "TIMESTAMP WITH TIME ZONE", None),
        ("['2024-03-01T13:00:00+01:00']", "TIMESTAMP WITH TIME ZONE", Some("2024-03-01 12:00:00.000000Z")),
        ("[dt.time(1, 2, 3)]", "TIME(3)", Some("01:02:03.000")),
        ("['P1Y2DT1M']", "INTERVAL", Some("P12M2DT60S")),
        ("[[1, None]]", "ARRAY<DECIMAL(3,1)>", Some("\"[1.0,null]\"")),
        ("[[1000]]", "TINYINT[]", None),
        ("[[1]]", "INTEGER", None),
        (
            "[{'a': 1, 'b': 2}]",
            "ROW(B INT, c INT, a VARCHAR)",
            Some("\"{\"\"B\"\":2,\"\"c\"\":null,\"\"a\"\":\"\"1\"\"}\""),
        ),
        ("[{'a': 1, 'b': 2}]", "ROW(a INT)", None),
        (
            "pa.array([[('k', 1)]], pa.map_(pa.string(), pa.int8()))",
            "MAP(VARCHAR, DOUBLE)",
            Some("\"{\"\"k\"\":1.0}\""),
        ),
        ("[[1]]", "VARIANT", Some("[1]")),
    ];
    let (sandbox, paths) =
        (Sandbox::new(), Vec::from_iter((0..conversions.len()).map(|number| format!("{number}.parquet"))));
    let tables = conversions.map(|(values, ..)| format!("{{'v': {values}}}"));
    write_table(&sandbox, &Vec::from_iter(paths.iter().map(String::as_str).zip(tables.iter().map(String::as_str))));
    for ((values, ty, expected), path) in conversions.into_iter().zip(&paths) {
        sandbox.write("t.sql", format!("CREATE TABLE t (v {ty})"));
        let command = ["cat", path, "--schema", "t.sql", "--no-header"];
        match expected {
            Some(expected) => assert_eq!(sandbox.run(&command).trim_end(), expected, "{values} as {ty}"),
            None => assert!(
                [path, "column \"v\""].iter().all(|part| sandbox.fail(&command).contains(part)),
                "{values} as {ty}"
            ),
        }
    }
}

#[test]
fn skipping_makes_bad_values_null_and_leaves_broken_files_out() {
    let sandbox = Sandbox::new();
    let invalid = "pa.array([b'ok', b'\\xff', None, b'ok']).view(pa.string())";
    write_table(&sandbox, &[("data/a.parquet", &format!("{{'n': [1, 2, 300, 4], 's': {invalid}}}"))]);
    sandbox.write("data/b.parquet", "PAR1 and then nothing");
    sandbox.write("t.sql", "CREATE TABLE t (n TINYINT, s TEXT)");
    let error = sandbox.fail(&["cat", "data/a.parquet"]);
    assert!(error.contains("a.parquet row 2, column \"s\"") && error.contains("--raw"), "{error}");
    assert_eq!(
        sandbox.run(&["cat", "data/a.parquet", "--raw", "s", "--columns", "s", "--null", "-"]),
        "s\n\\x6f6b\n\\xff\n-\n\\x6f6b\n"
    );

    let mount = sandbox.mount("data", &["--schema", "t.sql", "--on-error", "skip"]);
    assert_eq!(mount.read("tables/all.csv"), "n,s\n1,ok\n2,\n,\n4,ok\n");
    assert_eq!(mount.read("tables/columns/n.txt"), "1\n2\n\n4\n");
    let records: Vec<serde_json::Value> =
        mount.errors().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let mut places = Vec::from_iter(records.iter().map(|record| format!("{} {}", record["row"], record["column"])));
    places.sort();
    assert_eq!(places, ["2 \"s\"", "3 \"n\"", "null null"]);
    let stderr = sandbox.try_run(&["cat", "data", "--on-error", "skip"]).stderr;
    assert_eq!(String::from_utf8(stderr).unwrap().lines().count(), 2);

    let checked = sandbox.try_run(&["check", "data", "--schema", "t.sql", "--json"]);
    let report: serde_json::Value = serde_json::from_slice(&checked.stdout).unwrap();
    assert_eq!((checked.status.code(), report["problems"].as_array().unwrap().len()), (Some(1), 3), "{report}");
    assert_eq!(sandbox.run(&["check", "data/a.parquet", "--quick"]), "1 files, 4 rows, 0 problems\n");
    assert_eq!(sandbox.try_run(&["check", "nowhere"]).status.code(), Some(2));
}

#[test]
fn text_options_change_the_spelling() {
    let sandbox = Sandbox::new();
    let at = "pa.array([1_719_835_200_500_000, None], pa.timestamp('us', 'UTC'))";
    write_table(
        &sandbox,
        &[(
            "a.parquet",
            &format!(
                "{{'=n': [-1.5, None], 's': ['=1+1', 'NULL'], 'day': [dt.date(2024, 7, 1), None], 'at': {at}, 'b': [b'hi', b'']}}"
            ),
        )],
    );
    let cat = |options: &str| sandbox.shell(&format!("$PARQUETFS cat a.parquet {options}"));
    assert_eq!(
        cat("--no-header --null NULL --delimiter ';'"),
        "-1.5;=1+1;2024-07-01;2024-07-01 12:00:00.500000Z;\\x6869\nNULL;\"NULL\";NULL;NULL;\\x\n"
    );
    assert_eq!(
        cat("--columns =n,day --delimiter - --crlf --bom"),
        "\u{feff}=n-day\r\n\"-1.5\"-\"2024-07-01\"\r\n-\r\n"
    );
    assert_eq!(cat("--columns =n,b --quote-all --binary-as-text"), "\"=n\",\"b\"\n\"-1.5\",\"hi\"\n,\"\"\n");
    assert_eq!(
        cat("--columns day,at --date-format '%b %e, %Y' --time-zone Europe/Oslo"),
        "day,at\n\"Jul  1, 2024\",2024-07-01 14:00:00.500000+02:00\n,\n"
    );
    assert_eq!(
        cat("--columns at --timestamp-format '%H%M %Z' --time-zone Asia/Kolkata --format jsonl"),
        "{\"at\":\"1730 IST\"}\n{\"at\":null}\n"
    );
    assert_eq!(
        cat("--columns at,day --raw at,day --format tsv --null '\\N'"),
        "at\tday\n1719835200500000\t19905\n\\N\t\\N\n"
    );
    assert_eq!(
        cat("--columns =n,s,at --dialect excel"),
        "\u{feff}'=n,s,at\r\n-1.5,'=1+1,2024-07-01 12:00:00.500\r\n,NULL,\r\n"
    );
}
