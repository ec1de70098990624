//! Files that other libraries write, and databases that load our text.

use crate::harness::Sandbox;

const WRITE_WITH_EACH_LIBRARY: &str = r#"
import datetime as dt, duckdb, fastparquet, pandas, polars, pyarrow as pa, pyarrow.parquet as pq
from decimal import Decimal
rows = range(3000)
def column(value): return [None if n % 7 == 3 else value(n) for n in rows]
table = pa.table({
    'i': column(lambda n: n * n - 500), 'f': column(lambda n: n / 8), 'b': column(lambda n: n % 3 == 0), 's': column(lambda n: f'é{n % 50}'),
    'at': pa.array(column(lambda n: dt.datetime(2024, 3, 1) + dt.timedelta(seconds=n, milliseconds=n)), pa.timestamp('us')),
})
spell = {'b': lambda value: str(value).lower(), 'at': lambda value: value.strftime('%F %T.%f')}
with open('expected.csv', 'w') as out:
    print(*table.column_names, sep=',', file=out)
    for row in table.to_pylist():
        print(*('' if value is None else spell.get(name, str)(value) for name, value in row.items()), sep=',', file=out)
def path(*parts): return 'out-' + '-'.join(map(str, parts)) + '.parquet'
for codec in ['none', 'snappy', 'gzip', 'brotli', 'zstd', 'lz4']:
    for version in ['1.0', '2.0']:
        pq.write_table(table, path('pyarrow', codec, version), compression=codec, data_page_version=version, use_dictionary=codec < 'n',
                       data_page_size=2000, write_batch_size=100, row_group_size=1100, write_page_checksum=True, write_page_index=codec == 'zstd')
    polars.from_arrow(table).write_parquet(path('polars', codec), compression=codec.replace('none', 'uncompressed'), row_group_size=1100)
    for version in ['V1', 'V2']:
        duckdb.sql(f"copy (from \"table\") to '{path('duckdb', codec, version)}' (compression {codec.replace('none', 'uncompressed')}, parquet_version {version})")
encodings = {'i': 'DELTA_BINARY_PACKED', 'f': 'BYTE_STREAM_SPLIT', 's': 'DELTA_BYTE_ARRAY', 'b': 'RLE'}
pq.write_table(table, path('pyarrow', 'encodings'), use_dictionary=False, column_encoding=encodings)
pq.write_table(table, path('pyarrow', 'int96'), use_deprecated_int96_timestamps=True)
frame = table.to_pandas(types_mapper={pa.int64(): pandas.Int64Dtype(), pa.bool_(): pandas.BooleanDtype()}.get).astype({'s': object})
for codec in [None, 'snappy', 'gzip', 'zstd', 'lz4']:
    fastparquet.write(path('fastparquet', codec), frame, compression=codec, row_group_offsets=1100)
fastparquet.write(path('fastparquet', 'int96'), frame.astype({'at': 'datetime64[ns]'}), times='int96')
fastparquet.write(path('fastparquet', 'category'), frame.astype({'s': 'category'}))
fastparquet.write(path('fastparquet', 'hive'), frame, file_scheme='hive', row_group_offsets=1100)
"#;

#[test]
fn files_from_other_writers_give_the_values_that_went_in() {
    let sandbox = Sandbox::new();
    sandbox.python(WRITE_WITH_EACH_LIBRARY);
    let expected = std::fs::read_to_string(sandbox.path("expected.csv")).unwrap();
    let files = sandbox.shell("ls -d out-* out-*hive*/_metadata");
    assert_eq!(files.lines().count(), 41);
    for file in files.lines() {
        let found = sandbox.run(&["cat", file, "--segment-rows", "700", "--timestamp-format", "%F %T%.6f"]);
        assert_eq!(found.lines().zip(expected.lines()).find(|(found, expected)| found != expected), None, "{file}");
        assert_eq!(found.len(), expected.len(), "{file}");
    }
}

#[test]
fn odd_types_from_other_writers_keep_their_meaning() {
    let sandbox = Sandbox::new();
    sandbox.python(
        r#"
import duckdb, fastparquet, json, numpy, pandas, polars, pyarrow as pa, pyarrow.parquet as pq, struct, datetime as dt
duckdb.sql("""copy (select interval '1 month 2 days 3.004 seconds' as span, [interval 14 months] as spans, 'b'::enum('a', 'b') as choice,
    '{"a": 1}'::json as doc, 18446744073709551615::ubigint as most, {'k': [1, 2]}::variant as anything, time '24:00:00' as late) to 'duckdb.parquet'""")
point = struct.pack('<BIdd', 1, 1, 1.5, -2)
table = pa.table({'wait': pa.array([-1500], pa.duration('ms')), 'waits': pa.array([[90]], pa.list_(pa.duration('s'))), 'half': pa.array([numpy.float16(0.1)]), 'void': [None], 'geometry': [point]})
pq.write_table(table.replace_schema_metadata({'geo': json.dumps({'columns': {'geometry': {'encoding': 'WKB'}}})}), 'pyarrow.parquet')
pq.write_table(pa.table({'far': pa.array([[dt.datetime(9999, 12, 31)]], pa.list_(pa.timestamp('us')))}), 'int96.parquet', use_deprecated_int96_timestamps=True)
polars.DataFrame({'wait': [dt.timedelta(days=2)], 'kind': polars.Series(['a'], dtype=polars.Categorical)}).write_parquet('polars.parquet')
fastparquet.write('fastparquet.parquet', pandas.DataFrame({'wait': pandas.to_timedelta(['2 days']).astype('timedelta64[ns]')}))
"#,
    );
    let row = |writer: &str| {
        sandbox.run(&["cat", &format!("{writer}.parquet"), "--format", "tsv", "--no-header"]).replace('\t', " | ")
    };
    assert_eq!(
        row("duckdb"),
        "P1M2DT3.004S | [\"P14M\"] | b | {\"a\": 1} | 18446744073709551615 | {\"k\":[1,2]} | 24:00:00.000000\n"
    );
    assert_eq!(row("pyarrow"), "-PT1.5S | [\"PT90S\"] | 0.099975586 |  | POINT(1.5 -2)\n");
    assert_eq!(row("int96"), "[\"9999-12-31 00:00:00.000000000\"]\n");
    assert_eq!([row("polars"), row("fastparquet")], ["PT172800S | a\n", "PT172800S\n"]);
}

const TABLE_OF_ALL_TYPES: &str = r#"
import datetime as dt, os, uuid, pyarrow as pa, pyarrow.parquet as pq
from decimal import Decimal
def column(values, type=None): return pa.array([*values, None], type)
os.makedirs('all/day=2024-03-01/code=007')
pq.write_table(pa.table({
    'flag': column([True, False]), 'tiny': column([-128, 127], pa.int8()), 'most': column([0, 2**64 - 1], pa.uint64()),
    'real': column([0.1, float('-inf')], pa.float32()), 'double': column([1e21, float('nan')]),
    'money': column([Decimal('-0.05'), Decimal('1.00')]), 'wide': column([Decimal(10**50), Decimal(1)], pa.decimal256(60, 0)),
    'date': column([dt.date(1, 1, 1), dt.date(2024, 2, 29)]), 'ancient': column([-800_000, 0], pa.date32()),
    'time': column([dt.time(23, 59, 59, 999999), dt.time()]), 'micros': column([1, -1], pa.timestamp('us')),
    'instant': column([1, -1], pa.timestamp('ms', 'UTC')), 'nanos': column([1, -1], pa.timestamp('ns')), 'wait': column([1, -1], pa.duration('ns')),
    'text': column(['', ' two\nlines, "quoted" \\.']), 'Text': column(['\\N', 'NULL']), 'bytes': column([b'', b'\0\xff']),
    'key': column([uuid.UUID(int=1).bytes, bytes(16)], pa.uuid()), 'list': column([['a"', None], []]), 'row': column([{'x': 1.0}, {'x': None}]),
    'x"); DROP TABLE "all"; --': column([1, 2]), 'n' * 70 + 'a': column([1, 2]), 'n' * 70 + 'b': column([3, 4]),
}), 'all/day=2024-03-01/code=007/a.parquet')
"#;

/// Both databases print what they hold as CSV, and each value must mean what ours does.
const COMPARE_WITH_DATABASES: &str = r#"
import csv, datetime as dt, duckdb, math, struct
duckdb.sql(open('schema.sql').read())
duckdb.sql("set timezone = 'UTC'; copy \"all\" from 'all.csv' (header, allow_quoted_nulls false); copy \"all\" to 'duckdb.csv' (null '<null>')")
def meaning(name, text):
    if text == '<null>': return None
    if name == 'flag': return text[0]
    if name in ('real', 'double'): return struct.pack('f' if name == 'real' else 'd', abs(float(text)) if math.isnan(float(text)) else float(text))
    if name in ('micros', 'instant'): return dt.datetime.fromisoformat(text)
    return dt.time.fromisoformat(text) if name == 'time' else text
names, *ours = csv.reader(open('ours.csv', newline=''))
for database in ['duckdb.csv', 'postgres.csv']:
    _, *theirs = csv.reader(open(database, newline=''))
    for our_row, their_row in zip(ours, theirs, strict=True):
        for name, a, b in zip(names, our_row, their_row, strict=True):
            assert meaning(name, a) == meaning(name, b), (database, name, a, b)
print(len(ours), len(names))
"#;

#[test]
fn schema_sql_and_all_csv_load_into_postgresql_and_duckdb() {
    let sandbox = Sandbox::new();
    sandbox.python(TABLE_OF_ALL_TYPES);
    let mount = sandbox.mount("all", &[]);
    sandbox.shell(&format!(
        r#"cp {}/tables/{{schema.sql,all.csv}} .
        $PARQUETFS cat all --null '<null>' > ours.csv
        bin=$(ls -d /usr/lib/postgresql/*/bin | tail -n 1)
        server() {{ if [ "$(id -u)" = 0 ]; then setpriv --reuid nobody --regid nogroup --clear-groups "$@"; else "$@"; fi; }}
        chmod 755 .; mkdir -m 777 postgres
        server $bin/initdb --no-sync -U test -A trust -E UTF8 postgres/data > /dev/null
        server $bin/pg_ctl -D postgres/data -l postgres/log -w -o "-k $PWD/postgres -h '' -c fsync=off" start > /dev/null
        trap 'server $bin/pg_ctl -D postgres/data -m immediate stop > /dev/null' EXIT
        PGTZ=UTC $bin/psql -q -h $PWD/postgres -U test -d postgres -v ON_ERROR_STOP=1 -f schema.sql \
            -c '\copy "all" from all.csv csv header' -c "\copy \"all\" to postgres.csv csv header null '<null>'""#,
        mount.point.display()
    ));
    assert_eq!(sandbox.python(COMPARE_WITH_DATABASES), "3 25\n");
}
