//! Tables go to text and back with their `schema.json`, and keep their values.

use std::fs;

use arrow::array::AsArray;
use fastrand::Rng;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet_variant::{Variant, VariantMetadata};

use super::{types, write};
use crate::harness::Sandbox;

type Generator = fn(&mut Rng) -> String;

fn string(text: impl ToString) -> String {
    serde_json::to_string(&text.to_string()).unwrap()
}

fn text(random: &mut Rng) -> String {
    const PIECES: [&str; 16] =
        ["a", "é", "🦀", ",", ";", "\"", "\n", "\r", "\t", " ", "\\", "\\N", "007", "null", "\\x", "{"];
    string(String::from_iter((0..random.usize(..5)).map(|_| PIECES[random.usize(..PIECES.len())])))
}

fn decimal(random: &mut Rng, precision: usize, scale: usize) -> String {
    let mut digits = |count: usize| String::from_iter((0..count).map(|_| random.char('1'..='9')));
    let number = digits(precision - scale) + if scale > 0 { "." } else { "" } + &digits(scale);
    if random.bool() { format!("-{number}") } else { number }
}

fn float<F: zmij::Float + Into<f64> + Copy>(value: F) -> String {
    let text = zmij::Buffer::new().format(value).to_owned();
    if value.into().is_finite() { text } else { string(text) }
}

fn date(random: &mut Rng, years: std::ops::Range<i32>) -> String {
    let year = random.i32(years);
    format!("{}{:04}-{:02}-{:02}", if year < 0 { "-" } else { "" }, year.abs(), random.u8(1..13), random.u8(1..29))
}

fn time(random: &mut Rng, digits: usize) -> String {
    let fraction = random.u32(..10_u32.pow(digits as u32));
    format!("{:02}:{:02}:{:02}.{fraction:0digits$}", random.u8(..24), random.u8(..60), random.u8(..60))
}

fn or_null(random: &mut Rng, value: Generator) -> String {
    if random.u8(..5) == 0 { "null".to_owned() } else { value(random) }
}

fn list(random: &mut Rng, element: Generator) -> String {
    format!("[{}]", Vec::from_iter((0..random.usize(..4)).map(|_| or_null(random, element))).join(","))
}

/// Each type, and values of it as JSON Lines spells them.
const COLUMNS: &[(&str, Generator)] = &[
    ("BOOLEAN", |r| r.bool().to_string()),
    ("TINYINT", |r| r.i8(..).to_string()),
    ("SMALLINT", |r| r.i16(..).to_string()),
    ("INTEGER", |r| r.i32(..).to_string()),
    ("BIGINT", |r| r.i64(..).to_string()),
    ("TINYINT UNSIGNED", |r| r.u8(..).to_string()),
    ("SMALLINT UNSIGNED", |r| r.u16(..).to_string()),
    ("INTEGER UNSIGNED", |r| r.u32(..).to_string()),
    ("BIGINT UNSIGNED", |r| r.u64(..).to_string()),
    ("REAL", |r| float(f32::from_bits(r.u32(..)))),
    ("DOUBLE", |r| {
        float([f64::from_bits(r.u64(..)), f64::from(r.i32(..)) / 1e3, -0.0, f64::NAN, f64::NEG_INFINITY][r.usize(..5)])
    }),
    ("DECIMAL(9,2)", |r| decimal(r, 9, 2)),
    ("DECIMAL(18,0)", |r| decimal(r, 18, 0)),
    ("DECIMAL(38,10)", |r| decimal(r, 38, 10)),
    ("DECIMAL(76,38)", |r| decimal(r, 76, 38)),
    ("DATE", |r| string(date(r, -20_000..20_000))),
    ("TIME(3)", |r| string(time(r, 3))),
    ("TIME(6)", |r| string(time(r, 6))),
    ("TIME(9)", |r| string(time(r, 9))),
    ("TIMESTAMP(3)", |r| string(date(r, -20_000..20_000) + " " + &time(r, 3))),
    ("TIMESTAMP(6) WITH TIME ZONE", |r| string(date(r, 1..9999) + " " + &time(r, 6) + "Z")),
    ("TIMESTAMP(9)", |r| string(date(r, 1678..2262) + " " + &time(r, 9))),
    ("INTERVAL", |r| string(format!("P{}M{}DT{}.004S", r.u32(1..12), r.u32(1..), r.u32(1..60)))),
    ("VARCHAR", text),
    ("JSON", |r| string(list(r, text))),
    ("UUID", |r| string(uuid::Uuid::from_u128(r.u128(..)))),
    ("VARBINARY", |r| string(format!("\\x{}", hex::encode(&r.u64(..).to_le_bytes()[r.usize(..9)..])))),
    ("ARRAY<ARRAY<VARCHAR>>", |r| list(r, |r| list(r, text))),
    ("MAP<INTEGER, DECIMAL(20,3)>", |r| format!("{{\"{}\":{}}}", r.i32(..), or_null(r, |r| decimal(r, 20, 3)))),
    ("ROW(\"a b\" VARCHAR, \"c\" ARRAY<DOUBLE>)", |r| {
        format!("{{\"a b\":{},\"c\":{}}}", or_null(r, text), list(r, |r| float(r.f64())))
    }),
    ("VARIANT", |r| match r.u8(..3) {
        0 => text(r),
        1 => decimal(r, 30, 2),
        _ => format!("{{\"a\":{},\"b\":{}}}", r.i64(..), list(r, |r| float(r.f64()))),
    }),
];

/// Types that have several spellings, so that only a second trip must leave the text as it is.
const RESPELLED: &[(&str, Generator)] = &[
    ("INTERVAL DAY TO SECOND(0)", |r| string(format!("PT{}S", r.i64(..)))),
    ("ARRAY<INTERVAL DAY TO SECOND(9)>", |r| list(r, |r| string(format!("PT{}S", decimal(r, 18, 9))))),
    ("GEOMETRY", |r| string(format!("LINESTRING Z ({} {} 1, 2 3 4)", r.f64(), r.i32(..)))),
    ("GEOGRAPHY", |r| string(format!("POINT ({} {})", r.f64(), r.f64()))),
];

/// Writes random rows, takes them through each format, and gives them as they went in and came out.
fn travel(columns: &[(&str, Generator)], seed: u64) -> (String, String) {
    let (sandbox, random) = (Sandbox::new(), &mut Rng::with_seed(seed));
    let definitions = Vec::from_iter(columns.iter().zip(0..).map(|((ty, _), column)| format!("c{column} {ty}")));
    sandbox.write("t.sql", format!("CREATE TABLE t ({})", definitions.join(", ")));
    let row = |_| {
        let members =
            columns.iter().zip(0..).map(|((_, value), column)| format!("\"c{column}\":{}", or_null(random, *value)));
        format!("{{{}}}\n", Vec::from_iter(members).join(","))
    };
    let rows = String::from_iter((0..300).map(row));
    sandbox.write("in.jsonl", &rows);
    write(&sandbox, &["in.jsonl", "table/first.parquet", "--schema", "t.sql"]);
    let declared = Vec::from_iter(columns.iter().map(|(ty, _)| *ty));
    assert_eq!(types(&sandbox, "table/first.parquet"), declared);
    sandbox.write("schema.json", sandbox.mount("table", &[]).read("tables/schema.json"));
    let first = sandbox.run(&["cat", "table", "--format", "jsonl"]);
    let check = |arguments: &[&str]| {
        write(&sandbox, &[arguments, &["back.parquet", "--overwrite"]].concat());
        assert_eq!(types(&sandbox, "back.parquet"), declared);
        let back = sandbox.run(&["cat", "back.parquet", "--format", "jsonl"]);
        assert_eq!(back.lines().count(), 300, "{arguments:?}");
        first.lines().zip(back.lines()).for_each(|(first, back)| assert_eq!(first, back, "{arguments:?}, seed {seed}"));
    };
    // TSV, and CSV of one column, need a marker to tell null from the empty string.
    let marker: &[&str] = &["--null", "\\N"];
    for (format, options) in [("csv", if columns.len() == 1 { marker } else { &[] }), ("tsv", marker), ("jsonl", &[])] {
        let name = format!("text.{format}");
        sandbox.write(&name, sandbox.run(&[&["cat", "table", "--format", format], options].concat()));
        check(&[&["--schema", "schema.json", &name], options].concat());
    }
    check(&["table"]);
    (rows, first)
}

#[test]
fn every_type_survives_every_format() {
    for seed in 0..2 {
        let (written, read) = travel(COLUMNS, seed);
        written.lines().zip(read.lines()).for_each(|(written, read)| assert_eq!(written, read, "seed {seed}"));
    }
    let (written, read) = travel(RESPELLED, 0);
    assert_eq!(written.matches("null").count(), read.matches("null").count());
}

#[test]
fn a_table_of_one_column_survives() {
    let (written, read) = travel(&[("VARCHAR", text)], 0);
    assert_eq!(written, read);
    assert_eq!(super::convert("in.csv", "n\n1\n\"\"\n3\n", &[]).0, ["BIGINT"]);
    for name in ["in.csv", "in.tsv"] {
        assert_eq!(super::convert(name, "n\n1\n\n3\n", &[]).1, "n\n1\n\"\"\n3\n");
    }
}

#[test]
fn other_readers_understand_the_annotations() {
    let sandbox = Sandbox::new();
    sandbox.write("t.sql", "CREATE TABLE t (u UUID, i INTERVAL, v VARIANT, m MAP<TEXT, INT>, d INTERVAL DAY TO SECOND(3), w DECIMAL(50,2), g GEOMETRY)");
    let row = r#"{"u":"00112233-4455-6677-8899-aabbccddeeff","i":"P14M2DT3S","v":{"a":[1,"x"]},"m":{"k":1},"d":"-PT1.5S","w":-1.25,"g":"POINT (1 2)"}"#;
    sandbox.write("in.jsonl", row);
    write(&sandbox, &["in.jsonl", "a.parquet", "--schema", "t.sql", "--columns", "u,i,v,m"]);
    write(&sandbox, &["in.jsonl", "b.parquet", "--schema", "t.sql", "--columns", "d,w,g"]);
    let read = sandbox.python(
        "import duckdb, pyarrow.parquet as pq
print(*duckdb.sql(\"select u::text, i::text, v::json, m from 'a.parquet'\").fetchall()[0], sep='|')
row = pq.read_table('b.parquet').to_pylist()[0]
print(row['d'].total_seconds(), row['w'], row['g'].hex())",
    );
    let expected = "00112233-4455-6677-8899-aabbccddeeff|1 year 2 months 2 days 00:00:03|{\"a\":[1,\"x\"]}|{'k': 1}
-1.5 -1.25 0101000000000000000000f03f0000000000000040\n";
    assert_eq!(read, expected);
}

#[test]
fn a_geometry_from_parquet_keeps_its_reference_system() {
    let Some(files) = crate::sample::shared("parquet-testing/data/geospatial") else { return };
    let (sandbox, file) =
        (Sandbox::new(), |name: &str| files.join(format!("crs-{name}.parquet")).display().to_string());
    let type_in = |name: &str| {
        let column = format!("pyarrow.parquet.read_metadata('{name}').schema.column(1).logical_type");
        sandbox.python(&format!("import pyarrow.parquet; print({column})"))
    };
    write(&sandbox, &[&file("srid"), "named.parquet"]);
    assert_eq!(type_in("named.parquet"), "Geometry(crs=srid:5070)\n");
    write(&sandbox, &[&file("projjson"), "defined.parquet"]);
    assert!(type_in("defined.parquet").contains("Conus Albers"));
    write(&sandbox, &[&file("srid"), &file("default"), "mixed.parquet"]);
    assert_eq!(type_in("mixed.parquet"), "Geometry(crs=srid:0)\n");

    write(&sandbox, &[&file("srid"), "table"]);
    write(&sandbox, &[&file("srid"), "table", "--append"]);
    assert!(sandbox.fail(&["write", &file("default"), "table", "--append"]).contains("reference system"));
}

#[test]
fn a_variant_from_parquet_keeps_the_type_of_each_value() {
    let Some(directory) = crate::sample::shared("parquet-testing/shredded_variant") else { return };
    let (sandbox, read) = (Sandbox::new(), |name: &str| fs::read(directory.join(name)).unwrap());
    let (mut inputs, mut expected) = (Vec::new(), Vec::new());
    for case in serde_json::from_slice::<Vec<serde_json::Value>>(&read("cases.json")).unwrap() {
        if let (Some(input), Some(value)) = (case["parquet_file"].as_str(), case["variant_file"].as_str())
            && !input.contains("INVALID")
        {
            inputs.push(directory.join(input).display().to_string());
            expected.push(read(value));
        }
    }
    let inputs = Vec::from_iter(inputs.iter().map(String::as_str));
    write(&sandbox, &[&inputs[..], &["all.parquet"]].concat());
    let reader = ParquetRecordBatchReaderBuilder::try_new(fs::File::open(sandbox.path("all.parquet")).unwrap());
    let rows = reader.unwrap().build().unwrap().next().unwrap().unwrap();
    assert!(rows.num_rows() == expected.len() && expected.len() > 100);
    let part = |name: &str, row| rows["var"].as_struct()[name].as_binary::<i32>().value(row);
    for (row, bytes) in expected.iter().enumerate() {
        let metadata = VariantMetadata::try_new(bytes).unwrap();
        let expected = Variant::try_new_with_metadata(metadata.clone(), &bytes[metadata.size()..]).unwrap();
        let found = Variant::try_new(part("metadata", row), part("value", row)).unwrap();
        assert_eq!(format!("{found:?}"), format!("{expected:?}"), "{}", inputs[row]);
    }

    sandbox.write("t.sql", "CREATE TABLE t (id INT, var JSON)");
    write(&sandbox, &["all.parquet", "json.parquet", "--schema", "t.sql"]);
    assert_eq!(sandbox.run(&["cat", "json.parquet"]), sandbox.run(&["cat", "all.parquet"]));
}

#[test]
fn usual_and_unusual_numbers_mix_with_any_vector_instructions() {
    let (mut sandbox, mut random) = (Sandbox::new(), Rng::with_seed(8));
    let (mut text, mut expected) = ("short,long,float\n".to_owned(), "short,long,float\n".to_owned());
    for _ in 0..1000 {
        let float = (random.f64() - 0.5) * 10_f64.powi(random.i32(-12..25));
        let (short, long) = (random.i16(..), random.i64(..) >> random.u8(..64));
        let cells = [short.to_string(), long.to_string(), zmij::Buffer::new().format(float).to_owned()];
        for (cell, after) in cells.iter().zip([",", ",", "\n"]) {
            let (written, read) = match random.u8(..12) {
                0 if after == "," => (String::new(), ""),
                1 if after == "," => (" ".to_owned(), ""),
                2 => (format!("{cell} "), &**cell),
                3 => (format!("\"{cell}\""), &**cell),
                _ => (cell.clone(), &**cell),
            };
            (text, expected) = (text + &written + after, expected + read + after);
        }
    }
    sandbox.write("in.csv", text);
    for vectors in ["baseline", "avx2", "widest"] {
        sandbox.set_env("PARQUETFS_VECTORS", vectors);
        write(&sandbox, &["in.csv", "out.parquet", "--overwrite"]);
        assert_eq!(types(&sandbox, "out.parquet"), ["BIGINT", "BIGINT", "DOUBLE"]);
        assert_eq!(sandbox.run(&["cat", "out.parquet"]), expected, "{vectors}");
    }
}
