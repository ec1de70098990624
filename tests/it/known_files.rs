//! Datasets and files whose text is known from elsewhere.

use std::fs;
use std::path::Path;

use parquet_variant::{Variant, VariantMetadata};
use serde_json::{Value, json};

use crate::harness::Sandbox;
use crate::sample::shared;

fn text_of(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[test]
fn every_case_gives_its_expected_text() {
    let (Some(cases), sandbox) = (shared("cases"), Sandbox::new()) else { return };
    for case in fs::read_dir(&cases).unwrap().map(|entry| entry.unwrap().path()) {
        let mount = sandbox.mount(text_of(&case.join("input")), &[]);
        assert_eq!(mount.read("tables/all.csv"), fs::read_to_string(case.join("expected.csv")).unwrap(), "{case:?}");
    }
    let deephaven = cases.join("deephaven-metadata-partitioned");
    let expected = fs::read_to_string(deephaven.join("expected.csv")).unwrap();
    assert_eq!(sandbox.run(&["cat", text_of(&deephaven.join("input")), "--layout", "metadata"]), expected);
    assert_eq!(sandbox.run(&["cat", text_of(&deephaven.join("input/_common_metadata"))]), expected);
    let stale = sandbox.fail(&["cat", text_of(&cases.join("stale-metadata/input/_metadata"))]);
    assert!(stale.contains("part.1.parquet: _metadata names this file, and it does not exist"), "{stale}");
}

#[test]
fn the_formats_test_files_give_their_expected_text() {
    let (Some(testing), sandbox) = (shared("parquet-testing"), Sandbox::new()) else { return };
    for expected in fs::read_dir(testing.join("expected")).unwrap().map(|entry| entry.unwrap().path()) {
        let file = testing.join("data").join(expected.file_name().unwrap()).with_extension("parquet");
        for segment_rows in ["65536", "7"] {
            let found = sandbox.run(&["cat", text_of(&file), "--segment-rows", segment_rows]);
            assert!(found == fs::read_to_string(&expected).unwrap(), "{file:?}");
        }
    }
    let data = |name: &str| testing.join("data").join(name).to_str().unwrap().to_owned();
    let map = sandbox.run(&["cat", &data("incorrect_map_schema.parquet"), "--format", "jsonl"]);
    assert_eq!(map, "{\"my_map\":{\"parent\":\"another\",\"name\":\"report\"}}\n");
    for corrupt in ["datapage_v1-corrupt-checksum.parquet", "rle-dict-uncompressed-corrupt-checksum.parquet"] {
        let error = sandbox.fail(&["cat", &data(corrupt)]);
        assert!(error.contains(corrupt) && error.contains("does not match its checksum"), "{error}");
    }
}

#[test]
fn geometries_give_the_wkt_that_is_stored_beside_them() {
    let (Some(testing), sandbox) = (shared("parquet-testing/data/geospatial"), Sandbox::new()) else { return };
    let mut compared = 0;
    for file in fs::read_dir(testing)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().unwrap() == "parquet")
    {
        for row in sandbox.run(&["cat", text_of(&file), "--format", "jsonl"]).lines() {
            let row: Value = serde_json::from_str(row).unwrap();
            let found = row.get("geometry").or(row.get("geography")).unwrap();
            let plain = |wkt: &str| {
                wkt.to_uppercase()
                    .replace(['(', ')', ','], " ")
                    .split_whitespace()
                    .map(str::to_owned)
                    .collect::<Vec<_>>()
            };
            if let (Some(expected), Some(found)) = (row["wkt"].as_str(), found.as_str()) {
                assert_eq!(plain(found), plain(expected), "{file:?}");
                compared += 1;
            }
        }
    }
    assert!(compared > 150, "{compared}");
}

fn expected_json(variant: Variant) -> Value {
    let number = |text: String| serde_json::from_str(&text).unwrap();
    match variant {
        Variant::Null => Value::Null,
        Variant::BooleanTrue | Variant::BooleanFalse => json!(variant.as_boolean()),
        Variant::Int8(_) | Variant::Int16(_) | Variant::Int32(_) | Variant::Int64(_) => json!(variant.as_int64()),
        Variant::Float(value) => number(format!("{value:?}")),
        Variant::Double(value) => json!(value),
        Variant::Decimal4(value) => number(value.to_string()),
        Variant::Decimal8(value) => number(value.to_string()),
        Variant::Decimal16(value) => number(value.to_string()),
        Variant::Date(date) => json!(date.to_string()),
        Variant::Time(time) => json!(time.format("%T%.6f").to_string()),
        Variant::TimestampMicros(at) => json!(at.format("%F %T%.6fZ").to_string()),
        Variant::TimestampNanos(at) => json!(at.format("%F %T%.9fZ").to_string()),
        Variant::TimestampNtzMicros(at) => json!(at.format("%F %T%.6f").to_string()),
        Variant::TimestampNtzNanos(at) => json!(at.format("%F %T%.9f").to_string()),
        Variant::Binary(bytes) => json!(format!("\\x{}", hex::encode(bytes))),
        Variant::Uuid(uuid) => json!(uuid.to_string()),
        Variant::String(_) | Variant::ShortString(_) => json!(variant.as_string()),
        Variant::List(list) => list.iter().map(expected_json).collect(),
        Variant::Object(object) => object.iter().map(|(name, value)| (name, expected_json(value))).collect(),
    }
}

#[test]
fn shredded_variants_give_their_values_or_a_clear_error() {
    let (Some(directory), sandbox) = (shared("parquet-testing/shredded_variant"), Sandbox::new()) else { return };
    let cases: Vec<Value> = serde_json::from_slice(&fs::read(directory.join("cases.json")).unwrap()).unwrap();
    for (case, name) in cases.iter().filter_map(|case| Some((case, case["parquet_file"].as_str()?))) {
        let output = sandbox.try_run(&["cat", text_of(&directory.join(name)), "--format", "jsonl"]);
        if case["error_message"].is_string() || name.contains("INVALID") && !output.status.success() {
            let error = String::from_utf8(output.stderr).unwrap();
            assert!(
                !output.status.success() && error.contains(name) && error.contains("the variant is not valid"),
                "{name}: {error}"
            );
            continue;
        }
        let expected_files =
            case["variant_files"].as_array().cloned().unwrap_or_else(|| vec![case["variant_file"].clone()]);
        let expected = expected_files.iter().map(|file| {
            let Some(bytes) = file.as_str().map(|file| fs::read(directory.join(file)).unwrap()) else {
                return Value::Null;
            };
            let metadata = VariantMetadata::try_new(&bytes).unwrap();
            expected_json(Variant::try_new_with_metadata(metadata.clone(), &bytes[metadata.size()..]).unwrap())
        });
        let rows = crate::harness::stdout_of_success(output);
        let found = rows.lines().map(|row| serde_json::from_str::<Value>(row).unwrap()["var"].take());
        assert_eq!(Vec::from_iter(found), Vec::from_iter(expected), "{name}");
    }
}

#[test]
fn encrypted_files_open_with_their_keys() {
    let (Some(data), sandbox) = (shared("parquet-testing/data"), Sandbox::new()) else { return };
    let file = |name: &str| data.join(format!("{name}.parquet.encrypted")).to_str().unwrap().to_owned();
    let columns =
        json!({"double_field": hex::encode("1234567890123450"), "float_field": hex::encode("1234567890123451")});
    sandbox.write("keys", json!({"footer": hex::encode("0123456789012345"), "columns": columns}).to_string());
    sandbox.write(
        "prefixed",
        json!({"footer": hex::encode("0123456789012345"), "columns": columns, "aad_prefix": "tester"}).to_string(),
    );
    sandbox.write("wrong", "00".repeat(16));
    let doubles: String = (0..50).map(|row| format!("{:?}\n", f64::from(row) * 1.111_111_1)).collect();
    let names =
        ["", "_aad", "_ctr", "_disable_aad_storage"].map(|suffix| format!("encrypt_columns_and_footer{suffix}"));
    for name in names.iter().map(String::as_str).chain(["encrypt_columns_plaintext_footer", "uniform_encryption"]) {
        let mount =
            sandbox.mount(&file(name), &["--key-file", if name.contains("disable") { "prefixed" } else { "keys" }]);
        assert_eq!(mount.read("tables/columns/double_field.txt"), doubles, "{name}");
        assert_eq!(mount.read("tables/all.csv").lines().count(), 51, "{name}");
        assert!(sandbox.fail(&["cat", &file(name)]).contains("encrypted; give its key"), "{name}");
        assert!(sandbox.fail(&["cat", &file(name), "--key-file", "wrong"]).contains("do not open it"), "{name}");
    }
    assert!(
        sandbox
            .run(&["cat", &file("encrypt_columns_plaintext_footer"), "--columns", "boolean_field"])
            .starts_with("boolean_field\ntrue\nfalse\n")
    );
    assert!(
        sandbox
            .fail(&["cat", &file("external_key_material_java"), "--key-file", "keys"])
            .contains("keys that a KMS wraps are not supported")
    );
    assert_eq!(sandbox.shell("grep -rlE '1\\.1111111|0123456789012345' .cache || true"), "");

    sandbox.write("long", hex::encode("01234567890123456789012345678901"));
    assert_eq!(
        sandbox
            .run(&["cat", &file("aes256/uniform_encryption"), "--key-file", "long", "--columns", "double_field"])
            .lines()
            .count(),
        51
    );
}
