use super::convert;

#[test]
fn a_column_gets_a_type_only_if_every_value_keeps_its_meaning() {
    let cases: &[(&[&str], &str)] = &[
        (&["1", "-9223372036854775808", "9223372036854775807"], "BIGINT"),
        (&["1", "18446744073709551615"], "BIGINT UNSIGNED"),
        (&["-1", "18446744073709551615"], "DECIMAL(38,0)"),
        (&["1", "123456789012345678901234567890123456789"], "VARCHAR"),
        (&["10001", "00501"], "VARCHAR"),
        (&["+14155550123"], "VARCHAR"),
        (&["12e3", "7"], "VARCHAR"),
        (&["1.5", "0.30000000000000004", "1e+21", "-0.0", "NaN", "-inf"], "DOUBLE"),
        (&["0.5", "1234567890123456789.0"], "DECIMAL(38,1)"),
        (&["0.12345678901234567890123"], "DECIMAL(38,23)"),
        (&["1e+999"], "VARCHAR"),
        (&["true", "false"], "BOOLEAN"),
        (&["y", "n"], "VARCHAR"),
        (&["2024-02-29", "0001-01-01"], "DATE"),
        (&["2023-02-29"], "VARCHAR"),
        (&["12:30"], "VARCHAR"),
        (&["12:30:00.000000"], "TIME(6)"),
        (&["2024-03-01 12:00:00.000001"], "TIMESTAMP(6)"),
        (&["2024-03-01 12:00:00.000000001Z"], "TIMESTAMP(9) WITH TIME ZONE"),
        (&["2024-03-01 12:00:00Z", "2024-03-01 12:00:00"], "VARCHAR"),
        (&["9999-01-01 00:00:00.000000001"], "VARCHAR"),
        (&["1", "\"\"", ""], "VARCHAR"),
        (&["\"1,234\"", "5"], "VARCHAR"),
        (&["\"1,2\"", "5"], "VARCHAR"),
        (&["03/04/2024"], "VARCHAR"),
    ];
    let cell = |values: &[&str], row: usize| values[row % values.len()].to_owned();
    let line = |row: usize| Vec::from_iter(cases.iter().map(|(values, _)| cell(values, row))).join(",") + "\n";
    let header = Vec::from_iter((0..cases.len()).map(|column| format!("c{column}"))).join(",") + "\n";
    let text = header + &String::from_iter((0..6).map(line));
    let (types, rows, _) = convert("in.csv", &text, &[]);
    assert_eq!(types, Vec::from_iter(cases.iter().map(|(_, ty)| *ty)));
    assert_eq!(rows, text);
}

#[test]
fn the_last_row_of_a_long_input_counts() {
    let rows = String::from_iter((0..30_000).map(|id| format!("{id},{id},,{id},03/04/2024,1.50\n")));
    let text = format!("word,fraction,late,whole,day,price\n{rows}oops,0.5,7,1,25/04/2024,n/a\n");
    let (types, rows, said) = convert("in.csv", text, &[]);
    assert_eq!(types, ["VARCHAR", "DOUBLE", "BIGINT", "BIGINT", "DATE", "VARCHAR"]);
    assert_eq!(rows.lines().count(), 30_002);
    assert_eq!(rows.lines().nth(2), Some("1,1.0,,1,2024-04-03,1.50"));
    assert_eq!(rows.lines().last(), Some("oops,0.5,7,1,2024-04-25,n/a"));
    assert!(said.contains("\"n/a\"") && said.contains("--null"), "{said}");
}

#[test]
fn json_lines_keep_their_kinds_and_digits() {
    let text = r#"{"id":9007199254740993,"code":"12","tags":["a"],"point":{"x":1},"any":[1],"mixed":1}
{"point":{"y":0.5},"id":2,"code":"7","tags":[],"any":{"a":1},"mixed":"one"}
"#;
    let (types, rows, _) = convert("in.jsonl", text, &[]);
    assert_eq!(types, ["BIGINT", "VARCHAR", "ARRAY<VARCHAR>", r#"ROW("x" BIGINT, "y" DOUBLE)"#, "JSON", "VARCHAR"]);
    let expected = r#"id,code,tags,point,any,mixed
9007199254740993,12,"[""a""]","{""x"":1,""y"":null}",[1],1
2,7,[],"{""x"":null,""y"":0.5}","{""a"":1}",one
"#;
    assert_eq!(rows, expected);
}

#[test]
fn keys_that_first_appear_late_become_columns() {
    let text = "{\"a\":1,\"o\":{\"x\":1}}\n".repeat(40_000) + "{\"b\":true,\"o\":{\"y\":\"z\"}}\n";
    let (types, rows, _) = convert("in.jsonl", text, &[]);
    assert_eq!(types, ["BIGINT", r#"ROW("x" BIGINT, "y" VARCHAR)"#, "BOOLEAN"]);
    assert_eq!(rows.lines().last(), Some(r#","{""x"":null,""y"":""z""}",true"#));
}

#[test]
fn columns_are_selected_renamed_and_added() {
    let options = ["--columns", "c,a", "--rename", "a=x", "--source-column", "file", "--row-number-column", "n"];
    assert_eq!(convert("in.csv", "a,b,c\n1,2,3\n4,5,6\n", &options).1, "c,x,file,n\n3,1,in.csv,1\n6,4,in.csv,2\n");
}

#[test]
fn repeated_and_empty_names_lose_no_column() {
    assert_eq!(convert("in.csv", ",a,a\n1,2,3\n", &[]).1, "column1,a,a_2\n1,2,3\n");
}
