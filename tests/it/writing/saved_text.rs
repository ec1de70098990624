//! Text as people and spreadsheets save it.

use super::convert;

const CLEAN: &str = "id,name,price,day\n1,Zoë,1234.5,2024-03-25\n2,\"Doe, J\",-0.25,2024-03-01\n";

fn with_days(first: &str, second: &str) -> Vec<u8> {
    CLEAN.replace("2024-03-25", first).replace("2024-03-01", second).into()
}

#[test]
fn ordinary_variants_give_the_clean_result() {
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{CLEAN}").encode_utf16().flat_map(unit).collect();
    let variants: Vec<(Vec<u8>, &[&str])> = vec![
        (format!("\u{feff}{CLEAN}").into(), &[]),
        (CLEAN.replace('\n', "\r\n").into(), &[]),
        (CLEAN.replace('\n', "\r").into(), &[]),
        (CLEAN.trim_end().into(), &[]),
        (utf16(u16::to_le_bytes), &[]),
        (utf16(u16::to_be_bytes), &[]),
        (CLEAN.chars().map(|letter| letter as u8).collect(), &["--encoding", "windows-1252"]),
        (format!("\n{}", CLEAN.replace('\n', "\n\n")).into(), &[]),
        (format!("{CLEAN},,,\n").into(), &["--skip-empty-rows"]),
        (CLEAN.replace('\n', ",\n").into(), &[]),
        (format!("Orders, March\n{CLEAN}").into(), &[]),
        (format!("Orders,,,\n,,,\n{CLEAN}").into(), &[]),
        (format!("a,b,c,d\n{CLEAN}").into(), &["--skip-lines", "1"]),
        ("id;name;price;day\n1;Zoë;1.234,5;25.03.2024\n2;Doe, J;-0,25;01.03.2024\n".into(), &[]),
        ("sep=|\nid|name|price|day\n1|Zoë|1234.5|2024-03-25\n2|Doe, J|-0.25|2024-03-01\n".into(), &[]),
        (
            "id\tname\tprice\tday\n1\tZoë\t1234,5\t2024-03-25\n2\tDoe, J\t-0,25\t2024-03-01\n".into(),
            &["--decimal-separator", ","],
        ),
        ("id, name, price, day\n1, Zoë, 1234.5, 2024-03-25\n2, \"Doe, J\", -0.25, 2024-03-01\n".into(), &[]),
        (CLEAN.replace("1234.5", "\"1,234.50\"").into(), &[]),
        (with_days("3/25/2024", "3/1/2024"), &[]),
        (with_days("2024/03/25", "2024/03/01"), &[]),
        (with_days("25-Mar-2024", "\"March 1, 2024\""), &[]),
        (with_days("250324", "010324"), &["--date-format", "%d%m%y"]),
    ];
    let (clean_types, ..) = convert("in.csv", CLEAN, &[]);
    assert_eq!(clean_types, ["BIGINT", "VARCHAR", "DOUBLE", "DATE"]);
    for (text, options) in variants {
        let (types, rows, _) = convert("in.csv", &text, options);
        assert_eq!((&types, rows.as_str()), (&clean_types, CLEAN), "{:?}", String::from_utf8_lossy(&text));
    }
}

#[test]
fn what_has_two_meanings_stays_text_and_names_the_option() {
    let (types, rows, said) = convert("in.csv", "day;amount\n03/04/2024;1.234\n05/06/2024;800\n", &[]);
    assert_eq!(types, ["VARCHAR", "VARCHAR"]);
    assert_eq!(rows, "day,amount\n03/04/2024,1.234\n05/06/2024,800\n");
    assert!(said.contains("--date-format") && said.contains("--decimal-separator"), "{said}");
}

#[test]
fn guesses_about_rows_are_told() {
    assert!(convert("in.csv", format!("Orders\n{CLEAN}"), &[]).2.contains("took line 2 for the header"));
    assert!(convert("in.csv", "1,a\n2,b\n", &[]).2.contains("--no-header"));
    let (_, rows, said) = convert("in.csv", "a,b\n1,2\n,\n", &[]);
    assert_eq!(rows, "a,b\n1,2\n,\n");
    assert!(said.contains("--skip-empty-rows"));
}

#[test]
fn options_say_what_is_null_and_what_is_data() {
    let (types, rows, _) = convert("in.csv", "1,NA\nNA,\"NA\"\n", &["--no-header", "--null", "NA"]);
    assert_eq!((types[0].as_str(), rows.as_str()), ("BIGINT", "column1,column2\n1,\n,NA\n"));
    assert_eq!(convert("in.tsv", "a\tb\n\\N\t\n", &["--null", "\\N"]).1, "a,b\n,\"\"\n");
}

#[test]
fn backslashes_in_tsv_are_escapes_only_if_all_of_them_can_be() {
    assert_eq!(convert("in.tsv", "a\tb\nx\\ty\\\\\t\"\n", &[]).1, "a,b\nx\ty\\,\"\"\"\"\n");
    assert_eq!(convert("in.tsv", "a\tb\nC:\\temp\tC:\\Users\n", &[]).1, "a,b\nC:\\temp,C:\\Users\n");
}

#[test]
fn tsv_from_other_programs_is_understood() {
    let quoted = "a\tb\n\"say \"\"hi\"\"\"\t\"two\nlines\"\n";
    assert_eq!(convert("in.tsv", quoted, &[]).1, quoted.replace('\t', ","));
    assert_eq!(convert("in.tsv", "a\tb\n\"hi\"\t1\n", &[]).1, "a,b\n\"\"\"hi\"\"\",1\n");
    assert_eq!(convert("in.tsv", "a;b\n1;2\n", &[]).1, "a,b\n1,2\n");
    let (types, _, said) = convert("in.tsv", "price\tcount\n1,5\t12.000\n", &[]);
    assert_eq!(types, ["VARCHAR", "VARCHAR"]);
    assert_eq!(said.matches("--decimal-separator").count(), 2, "{said}");
}

#[test]
fn a_quote_inside_an_unquoted_field_is_text() {
    let text = "size,note\n".to_owned() + &"5\" nail,\"two\nlines\"\n".repeat(30_000);
    assert_eq!(convert("in.csv", &text, &[]).1, text.replace("5\" nail", "\"5\"\" nail\""));
}
