use super::{footer, numbered, write};
use crate::harness::Sandbox;

#[test]
fn row_groups_follow_the_options() {
    let sandbox = Sandbox::new();
    let text = "id,k\n".to_owned()
        + &String::from_iter((0..100_000).map(|id| format!("{id},{}\n", ["a", "", "a"][id / 45_000])));
    sandbox.write("in.csv", &text);
    let cases: [(&[&str], &[i64]); 4] = [
        (&["--max-rows-per-group", "40000"], &[40_000, 40_000, 20_000]),
        (&["--row-groups", "1"], &[100_000]),
        (&["--row-groups", "3"], &[33_333, 33_333, 33_334]),
        (&["--row-group-by", "k"], &[45_000, 45_000, 10_000]),
    ];
    for (options, expected) in cases {
        write(&sandbox, &[&["in.csv", "out.parquet", "--overwrite"], options].concat());
        let sizes = Vec::from_iter(footer(&sandbox, "out.parquet").row_groups().iter().map(|group| group.num_rows()));
        assert_eq!(sizes, expected);
        assert!(sandbox.run(&["cat", "out.parquet"]) == text);
    }
}

#[test]
fn a_row_group_larger_than_memory_is_whole() {
    let sandbox = Sandbox::new();
    let text = "id,text\n".to_owned() + &String::from_iter((0..3000).map(|id| format!("{id},{id:x<4000}\n")));
    sandbox.write("in.csv", &text);
    write(&sandbox, &["in.csv", "out.parquet", "--memory", "32M", "--compression", "none"]);
    assert_eq!(footer(&sandbox, "out.parquet").num_row_groups(), 1);
    assert!(sandbox.run(&["cat", "out.parquet"]) == text);
}

#[test]
fn dictionaries_indexes_and_statistics_are_written() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", numbered(0..5000, 3));
    let columns = |options: &[&str]| {
        write(&sandbox, &[&["in.csv", "out.parquet", "--overwrite"], options].concat());
        footer(&sandbox, "out.parquet").row_group(0).columns().to_vec()
    };
    let usual = columns(&[]);
    assert_eq!(
        Vec::from_iter(usual.iter().map(|column| column.dictionary_page_offset().is_some())),
        [false, false, true]
    );
    for column in &usual {
        assert!(
            column.statistics().is_some()
                && column.column_index_offset().is_some()
                && column.offset_index_offset().is_some()
        );
    }
    let chosen =
        columns(&["--dictionary", "name", "--no-dictionary", "k", "--index-columns", "id", "--page-size", "1k"]);
    assert_eq!(
        Vec::from_iter(chosen.iter().map(|column| column.dictionary_page_offset().is_some())),
        [false, true, false]
    );
    assert_eq!(
        Vec::from_iter(chosen.iter().map(|column| column.bloom_filter_offset().is_some())),
        [true, false, false]
    );
    assert!(chosen[0].offset_index_length() > usual[0].offset_index_length(), "smaller pages are more pages");
    let probe = "import duckdb\nfor id in 77, 9999: print(duckdb.sql(f\"select bloom_filter_excludes from parquet_bloom_probe('out.parquet', 'id', {id})\").fetchall())";
    assert_eq!(sandbox.python(probe), "[(False,)]\n[(True,)]\n");
}
