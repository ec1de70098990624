//! Writing where something already is.

use super::{files_in, numbered, refuse, sorted_lines, types, write};
use crate::harness::Sandbox;

#[test]
fn existing_data_needs_append_or_overwrite() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "v\n1\n");
    sandbox.write("b.csv", "v\n2\n");
    for destination in ["out", "out.parquet"] {
        write(&sandbox, &["a.csv", destination]);
        refuse(&sandbox, &["b.csv", destination], &["--overwrite"]);
        write(&sandbox, &["b.csv", destination, "--overwrite"]);
        assert_eq!(sandbox.run(&["cat", destination]), "v\n2\n");
    }
    refuse(&sandbox, &["a.csv", "b.csv", "--overwrite"], &["b.csv", "is a file"]);
}

#[test]
fn appended_rows_take_the_schema_and_keys_and_come_last() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "zip,price,note,k\n00501,1.5,x,1\n");
    sandbox.write("b.csv", "K,Price,zip\n1,2,10001\n2,3,10002\n");
    write(&sandbox, &["a.csv", "out", "--partition-by", "k"]);
    write(&sandbox, &["b.csv", "out", "--append"]);
    assert_eq!(sandbox.run(&["cat", "out"]), "zip,price,note,k\n00501,1.5,x,1\n10001,2.0,,1\n10002,3.0,,2\n");
    for file in files_in(&sandbox, "out") {
        assert_eq!(types(&sandbox, &format!("out/{file}")), ["VARCHAR", "DOUBLE", "VARCHAR"]);
    }
    sandbox.write("extra.csv", "zip,colour,k\n1,red,1\n");
    sandbox.write("misfit.csv", "price,k\nfree,1\n");
    sandbox.write("keyless.csv", "price\n1\n");
    refuse(&sandbox, &["extra.csv", "out", "--append"], &["\"colour\"", "no such column"]);
    refuse(&sandbox, &["misfit.csv", "out", "--append"], &["line 2", "\"free\"", "DOUBLE"]);
    refuse(&sandbox, &["keyless.csv", "out", "--append"], &["\"k\"", "partition key"]);
    refuse(&sandbox, &["a.csv", "out", "--append", "--partition-by", "zip"], &["partitioned by k"]);
}

#[test]
fn overwriting_removes_only_data_in_the_partitions_that_it_writes() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "v,k\n1,a b\n2,c\n");
    sandbox.write("b.csv", "v,k\n3,a b\n");
    write(&sandbox, &["a.csv", "out", "--partition-by", "k"]);
    // Spark leaves a space as it is.
    sandbox.shell("mv out/k=a%20b 'out/k=a b'; echo kept > 'out/k=a b/notes.txt'; touch out/_SUCCESS");
    write(&sandbox, &["b.csv", "out", "--overwrite", "--base-name", "data"]);
    assert_eq!(
        files_in(&sandbox, "out"),
        ["_SUCCESS", "k=a b/notes.txt", "k=a%20b/data.parquet", "k=c/part-0.parquet"]
    );
    write(&sandbox, &["a.csv", "out", "--overwrite", "--base-name", "data"]);
    assert_eq!(sandbox.run(&["cat", "out"]), "v,k\n1,a b\n2,c\n");
}

#[test]
fn summary_files_stay_true() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", numbered(0..6, 2));
    sandbox.write("b.csv", numbered(6..9, 3));
    let through_metadata = "import pyarrow.dataset as ds, pyarrow.parquet as pq
assert pq.read_schema('out/_common_metadata').names == ['id', 'name']
print(sorted(ds.parquet_dataset('out/_metadata').to_table()['id'].to_pylist()))";
    write(&sandbox, &["a.csv", "out", "--partition-by", "k", "--metadata-files"]);
    write(&sandbox, &["b.csv", "out", "--append"]);
    assert_eq!(sandbox.python(through_metadata), "[0, 1, 2, 3, 4, 5, 6, 7, 8]\n");
    write(&sandbox, &["b.csv", "out", "--overwrite"]);
    assert_eq!(sandbox.python(through_metadata), "[6, 7, 8]\n");
    assert_eq!(sorted_lines(&sandbox.run(&["cat", "out/_metadata"])), sorted_lines(&numbered(6..9, 3)));
}

#[test]
fn rows_join_a_summarised_table_that_pyarrow_wrote() {
    let sandbox = Sandbox::new();
    sandbox.python(
        "import decimal, pyarrow as pa, pyarrow.parquet as pq
schema = pa.schema([pa.field('id', pa.int32(), nullable=False), ('price', pa.decimal128(6, 2)), ('tags', pa.list_(pa.string()))])
footers = []
pq.write_to_dataset(pa.table([[1], [decimal.Decimal('1.50')], [['a']]], schema), 'out', basename_template='part-{i}.parquet', metadata_collector=footers)
pq.write_metadata(schema, 'out/_metadata', metadata_collector=footers)",
    );
    sandbox.write("in.csv", "id,price,tags\n2,-3.25,[]\n");
    write(&sandbox, &["in.csv", "out", "--append"]);
    let read =
        "import pyarrow.dataset as ds\nprint(*ds.parquet_dataset('out/_metadata').to_table().to_pydict().values())";
    assert_eq!(sandbox.python(read), "[1, 2] [Decimal('1.50'), Decimal('-3.25')] [['a'], []]\n");
    sandbox.write("null.csv", "id,price,tags\n,1,[]\n");
    refuse(&sandbox, &["null.csv", "out", "--append"], &["\"id\"", "null"]);
}

#[test]
fn managed_tables_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "v\n1\n");
    sandbox.write("delta/_delta_log/00000000000000000000.json", "{}");
    sandbox.write("iceberg/metadata/v1.metadata.json", "{}");
    sandbox.write("iceberg/data/keep.txt", "");
    sandbox.write("hudi/.hoodie/hoodie.properties", "");
    for (table, kind) in [("delta", "Delta"), ("iceberg", "Iceberg"), ("hudi", "Hudi")] {
        for inside in ["", "/data/k=1", "/new.parquet"] {
            refuse(&sandbox, &["in.csv", &format!("{table}{inside}"), "--overwrite"], &[kind]);
        }
    }
}
