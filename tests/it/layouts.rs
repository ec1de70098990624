//! Which files make a table: names, globs, layouts and table formats.

use crate::harness::Sandbox;
use crate::sample::{csv, rows};

fn ids(text: &str) -> String {
    Vec::from_iter(text.lines().skip(1).map(|line| line.split(',').next().unwrap())).join(" ")
}

#[test]
fn names_and_magic_decide_what_is_data() {
    let sandbox = Sandbox::new();
    let data = ["1.PARQUET", "2.parq", "3", "4.parquet.gz", "5.c000", "6.parquet/part.pq", "_k=v/7.bin"];
    let others = [
        "a.parquet.bak",
        "a.parquet.tmp",
        "a~",
        "a.bin",
        "_a.parquet",
        ".a.parquet",
        "a.parquet._COPYING_",
        "_k=v/a.inprogress",
    ];
    (1..).zip(data).for_each(|(id, name)| sandbox.add(&format!("data/{name}"), id..id + 1));
    others.iter().for_each(|name| sandbox.add(&format!("data/{name}"), 0..1));
    sandbox.write("data/LICENSE", "no magic here");
    assert_eq!(ids(&sandbox.run(&["cat", "data"])), "1 2 3 4 5 6 7");
    let report = String::from_utf8(sandbox.try_run(&["check", "data"]).stdout).unwrap();
    assert!(
        report.contains("a.bin: it lies among data files") && report.ends_with("7 files, 7 rows, 6 problems\n"),
        "{report}"
    );
    assert_eq!(sandbox.run(&["cat", "data/a.parquet.bak"]), csv(0..1));
}

#[test]
fn globs_and_layouts_choose_files_and_keys() {
    let sandbox = Sandbox::new();
    for (id, path) in
        (1..).zip(["k=a/x.parquet", "k=a/deep/y.parquet", "k=b/x.parquet", "k=c/x.parquet", "top[1].parquet"])
    {
        sandbox.add(&format!("data/{path}"), id..id + 1);
    }
    let cat = |source| ids(&sandbox.run(&["cat", source]));
    assert_eq!(
        [
            cat("data/*/x.parquet"),
            cat("data/**/y.*"),
            cat("data/k={a,c}"),
            cat("data/*.parquet"),
            cat("data/top[1].parquet")
        ],
        ["1 3 4", "2", "2 1 4", "5", "5"]
    );
    assert!(sandbox.run(&["cat", "data/*/x.parquet"]).starts_with("id,name,k\n"));
    assert_eq!(sandbox.run(&["cat", "data/k=b"]), csv(3..4));
    assert_eq!(sandbox.run(&["cat", "data", "--layout", "flat"]), csv(2..3) + &rows(1..2) + &rows(3..6));
    assert_eq!(sandbox.mount("data/k={a,b}/x.parquet", &[]).names("files"), ["k=a", "k=b"]);
    assert!(sandbox.fail(&["cat", "data/*.orc"]).contains("there are no Parquet files there"));
    assert!(sandbox.fail(&["cat", "data", "--layout", "single"]).contains("needs SOURCE to be one file"));
}

#[test]
fn iceberg_and_hudi_are_refused_by_name_and_fail_only_their_own_views() {
    let sandbox = Sandbox::new();
    for (table, marker) in [("Iceberg", "metadata/00000-a.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")] {
        sandbox.add(&format!("lake/{table}/data/a.parquet"), 0..1);
        sandbox.write(format!("lake/{table}/{marker}"), "{}");
        for source in ["lake", &format!("lake/{table}"), &format!("lake/{table}/data/a.parquet")] {
            assert!(sandbox.fail(&["cat", source]).contains(&format!("Apache {table} table")), "{source}");
        }
        assert_eq!(sandbox.run(&["cat", &format!("lake/{table}"), "--layout", "hive"]), csv(0..1));
    }
    sandbox.add("lake/plain/metadata/a.parquet", 5..6);
    let mount = sandbox.mount("lake", &[]);
    assert_eq!(std::fs::read(mount.path("files/Hudi/data/a.csv")).unwrap_err().raw_os_error(), Some(libc::EIO));
    assert_eq!(mount.read("tables/plain/all.csv"), csv(5..6));
}

pub const DELTA: &str =
    "import json, pyarrow as pa, pyarrow.parquet as pq\nfrom deltalake import DeltaTable, write_deltalake\n";

#[test]
fn a_delta_log_decides_files_and_partition_values() {
    let sandbox = Sandbox::new();
    sandbox.python(&format!(
        "{DELTA}
write_deltalake('lake/t', pa.table({{'p': ['a b/c', 'x', None], 'id': [1, 2, 3]}}), partition_by=['p'])
write_deltalake('lake/t', pa.table({{'p': ['x'], 'id': [4]}}), mode='append')
DeltaTable('lake/t').delete('id = 2')
DeltaTable('lake/t').create_checkpoint()
write_deltalake('lake/t', pa.table({{'p': ['y'], 'id': [5], 'new': [True]}}), mode='append', schema_mode='merge')
import os
for version in range(2): os.remove(f'lake/t/_delta_log/{{version:020}}.json')"
    ));
    let expected = "id,new,p\n3,,\n1,,a b/c\n4,,x\n5,true,y\n";
    assert_eq!(sandbox.run(&["cat", "lake/t"]), expected);
    assert_eq!(sandbox.run(&["cat", "lake/t/p=x"]), "id,new\n4,\n");
    let mount = sandbox.mount("lake", &[]);
    assert_eq!(mount.read("tables/t/all.csv"), expected);
    assert_eq!(sandbox.shell(&format!("cat {}/files/t/p=x/*", mount.point.display())), "id,new,p\n4,,x\n");
    let refusals = sandbox.shell("for file in lake/t/p=x/*; do $PARQUETFS cat $file 2>&1 || true; done");
    assert_eq!(refusals.matches("whose log does not count it").count(), 1, "{refusals}");
}

/// `deltalake` writes neither deletion vectors nor nested column mapping, so this follows the protocol by hand.
const MAPPED_TABLE: &str = r#"
import os, struct, zlib
def field(name, stored, number, type):
    return {'name': name, 'type': type, 'nullable': True, 'metadata': {'delta.columnMapping.id': number, 'delta.columnMapping.physicalName': stored}}
os.makedirs('t/_delta_log'); os.makedirs('t/zz')
pq.write_table(pa.table({'col-9': ['dropped'] * 3000, 'col-1': range(3000), 'col-2': [{'col-3': [n, n]} for n in range(3000)]}), 't/zz/a.parquet', data_page_size=500, write_batch_size=100)
deleted = [0, 2, *range(5, 2998)]
bitmap = struct.pack('<iqIIIHHI', 1681511377, 1, 0, 12346, 1, 0, len(deleted) - 1, 16) + struct.pack(f'<{len(deleted)}H', *deleted)
open('t/vector.bin', 'wb').write(b'\x01' + struct.pack('>I', len(bitmap)) + bitmap + struct.pack('>I', zlib.crc32(bitmap)))
inner = {'type': 'struct', 'fields': [field('pair', 'col-3', 3, {'type': 'array', 'elementType': 'long', 'containsNull': True})]}
schema = {'type': 'struct', 'fields': [field('id', 'col-1', 1, 'long'), field('nest', 'col-2', 2, inner), field('part', 'col-4', 4, 'string')]}
vector = {'storageType': 'p', 'pathOrInlineDv': 'file://' + os.path.abspath('t/vector.bin'), 'offset': 1, 'sizeInBytes': len(bitmap), 'cardinality': len(deleted)}
features = ['deletionVectors', 'columnMapping', *EXTRA]
actions = [
    {'protocol': {'minReaderVersion': 3, 'minWriterVersion': 7, 'readerFeatures': features, 'writerFeatures': features}},
    {'metaData': {'id': 'x', 'format': {'provider': 'parquet', 'options': {}}, 'schemaString': json.dumps(schema), 'partitionColumns': ['part'],
                  'configuration': {'delta.columnMapping.mode': 'name', 'delta.columnMapping.maxColumnId': '9'}, 'createdTime': 1}},
    {'add': {'path': 'zz/a.parquet', 'partitionValues': {'col-4': '007'}, 'size': os.path.getsize('t/zz/a.parquet'), 'modificationTime': 1, 'dataChange': True, 'deletionVector': vector}},
]
open(f't/_delta_log/{0:020}.json', 'w').write('\n'.join(map(json.dumps, actions)))
"#;

#[test]
fn deleted_rows_stay_deleted_and_columns_are_mapped() {
    let sandbox = Sandbox::new();
    sandbox.python(&format!("{DELTA}EXTRA = []{MAPPED_TABLE}"));
    let row = |id: i32| format!("{id},\"{{\"\"pair\"\":[{id},{id}]}}\",007\n");
    let expected = "id,nest,part\n".to_owned() + &[1, 3, 4, 2998, 2999].map(row).concat();
    for segment_rows in ["65536", "65536", "2"] {
        let mount = sandbox.mount("t", &["--segment-rows", segment_rows]);
        assert_eq!([mount.read("files/zz/a.csv"), mount.read("tables/all.csv")], [&*expected; 2]);
        assert!(mount.read("tables/summary.txt").starts_with("rows:  5\n"));
    }
    assert_eq!(
        sandbox.run(&["cat", "t/zz/a.parquet", "--columns", "id", "--row-number-column", "n"]),
        "id,n\n1,2\n3,4\n4,5\n2998,2999\n2999,3000\n"
    );
    std::fs::remove_file(sandbox.path("t/vector.bin")).unwrap();
    assert!(sandbox.fail(&["cat", "t", "--on-error", "skip"]).contains("its deleted rows are not known"));
}

#[test]
fn an_unknown_delta_feature_is_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.python(&format!("{DELTA}EXTRA = ['rowShuffling']{MAPPED_TABLE}"));
    let error = sandbox.fail(&["cat", "t"]);
    assert!(error.contains("rowShuffling"), "{error}");
}
