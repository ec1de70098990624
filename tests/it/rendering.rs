//! The fast renderer against the naive one, and what a read may cost.

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::array::{DictionaryArray, Float32Array, Float64Array, Int32Array, StringArray};
use fastrand::Rng;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::harness::Sandbox;
use crate::kernelless::Kernelless;
use crate::naive::Table;
use crate::sample::{self, rounds};

#[test]
fn random_slices_of_random_tables_match_the_naive_renderer() {
    for seed in rounds(60) {
        let (mut rng, sandbox) = (Rng::with_seed(seed), Sandbox::new());
        let rows = rng.choice([0, 1, 30, 700]).unwrap();
        let (table, split) = (Table::random(&mut rng, rows), rng.usize(..=rows));
        sandbox.write("data/1.parquet", table.parquet(&mut rng, 0..split));
        sandbox.write("data/2.parquet", table.parquet(&mut rng, split..rows));
        let segment_rows = format!("--segment-rows={}", rng.choice([3, 50, 1000]).unwrap());
        let (all, one, other) =
            (Vec::from_iter(0..table.names.len()), rng.usize(..table.names.len()), rng.usize(..table.names.len()));
        let mut views =
            Vec::from(["csv", "tsv", "jsonl"].map(|format| (format!("all.{format}"), table.render(format, &all))));
        views.push((format!("columns/c{one}.txt"), table.render("txt", &[one])));
        views.push((format!("columns/c{one}.csv"), table.render("csv", &[one])));
        views.push((format!("columns/c{other},c{one}.csv"), table.render("csv", &[other, one])));

        // First by reading, then by measuring, and then from the index that the measuring left.
        let (streaming, cache) = (Kernelless::streaming_option(), sandbox.path("cache"));
        for (cache, options) in [
            (None, vec![segment_rows.as_str(), &streaming]),
            (Some(&*cache), vec![&segment_rows, &streaming]),
            (Some(&cache), vec![&segment_rows]),
        ] {
            let fs = Kernelless::new(&sandbox.path("data"), cache, &options).unwrap();
            for (name, expected) in &views {
                let (file, expected) = (fs.open(&format!(".tables/{name}")).unwrap(), expected.as_bytes());
                if cache.is_some() {
                    assert_eq!(file.size().unwrap(), expected.len(), "seed {seed}, {name}");
                }
                let slices = (0..6).map(|_| (rng.usize(..expected.len() + 5), rng.usize(1..3000)));
                for (offset, len) in slices.chain(cache.is_none().then_some((0, expected.len() + 1))) {
                    let wanted = &expected[offset.min(expected.len())..(offset + len).min(expected.len())];
                    let found = file.read(offset, len).unwrap();
                    assert_eq!(
                        String::from_utf8_lossy(&found),
                        String::from_utf8_lossy(wanted),
                        "seed {seed}, {name} at {offset}"
                    );
                }
            }
        }
    }
}

/// What `cat` gives with each set of vector instructions, as far as this processor has it.
fn cat_with_all_vectors(sandbox: &mut Sandbox, arguments: &[&str]) -> [(&'static str, String); 3] {
    ["baseline", "avx2", "widest"].map(|vectors| {
        sandbox.set_env("PARQUETFS_VECTORS", vectors);
        (vectors, sandbox.run(&[&["cat"], arguments].concat()))
    })
}

#[test]
fn older_processors_match_the_naive_renderer_too() {
    for seed in rounds(15) {
        let (mut rng, mut sandbox) = (Rng::with_seed(seed), Sandbox::new());
        let (table, format) = (Table::random(&mut rng, 400), ["csv", "tsv", "jsonl"][seed as usize % 3]);
        sandbox.write("a.parquet", table.parquet(&mut rng, 0..400));
        let expected = table.render(format, &Vec::from_iter(0..table.names.len()));
        for (vectors, found) in cat_with_all_vectors(&mut sandbox, &["a.parquet", "--format", format]) {
            assert_eq!(found, expected, "seed {seed}, {vectors}");
        }
    }
}

#[test]
fn floats_of_every_size_are_spelled_as_zmij_spells_them() {
    let mut sandbox = Sandbox::new();
    for seed in rounds(1) {
        let mut rng = Rng::with_seed(seed);
        let powers = (-25..25)
            .map(|power| format!("1e{power}").parse().unwrap())
            .chain((-80..80).map(|power| 2_f64.powi(power)));
        let mut values: Vec<f64> =
            powers.flat_map(|value: f64| [value.next_down(), value, value.next_up(), -value, 0.0]).collect();
        for _ in 0..20_000 {
            // Few bits make ties, and few digits make short text.
            let bits = (rng.u64(1000..1080) << 52 | rng.u64(..1 << 52)) & u64::MAX << (rng.u32(..52) * rng.u32(..2));
            let digits = rng.i64(..) >> rng.u32(10..63);
            values.extend([f64::from_bits(bits), digits as f64 / 10_f64.powi(rng.i32(0..20))]);
        }
        let (mut wide, mut narrow) = (zmij::Buffer::new(), zmij::Buffer::new());
        let expected: Vec<_> =
            values.iter().map(|value| format!("{},{}", wide.format(*value), narrow.format(*value as f32))).collect();
        let singles = Arc::new(Float32Array::from_iter_values(values.iter().map(|value| *value as f32)));
        sandbox.write(
            "a.parquet",
            sample::parquet_of(vec![("x", Arc::new(Float64Array::from(values))), ("y", singles)], Default::default()),
        );
        for (vectors, found) in cat_with_all_vectors(&mut sandbox, &["a.parquet", "--no-header"]) {
            assert_eq!(
                found.lines().zip(&expected).find(|(found, expected)| found != expected),
                None,
                "seed {seed}, {vectors}"
            );
            assert_eq!(found.lines().count(), expected.len());
        }
    }
}

#[test]
fn long_stretches_of_nulls_keep_every_value_in_its_column() {
    let (mut rng, sandbox) = (Rng::with_seed(rounds(1).start), Sandbox::new());
    let column = |position: usize| {
        let one_in = if position.is_multiple_of(150) { 1 } else { 60 };
        Vec::from_iter((0..600).map(|_| (rng.u8(..one_in) == 0).then(|| rng.i32(..))))
    };
    let (columns, names): (Vec<_>, Vec<_>) =
        (1..400).map(column).zip(1..).map(|(values, n)| (values, format!("c{n}"))).unzip();
    let arrays =
        names.iter().zip(&columns).map(|(name, values)| (&**name, Arc::new(Int32Array::from(values.clone())) as _));
    sandbox.write("a.parquet", sample::parquet_of(arrays.collect(), Default::default()));
    let line = |row: usize| {
        Vec::from_iter(columns.iter().map(|values| values[row].map(|value| value.to_string()).unwrap_or_default()))
            .join(",")
            + "\n"
    };
    assert_eq!(sandbox.run(&["cat", "a.parquet", "--no-header"]), String::from_iter((0..600).map(line)));
}

#[test]
fn a_seek_after_a_remount_decodes_one_segment_of_one_huge_row_group() {
    let sandbox = Sandbox::new();
    sandbox.add("big.parquet", 0..100_000);
    let (expected, options) = (sample::csv(0..100_000), ["--segment-rows", "1000"]);
    sandbox.run(&[&["index", "big.parquet", "--format", "csv"], &options[..]].concat());

    let mount = sandbox.mount("big.parquet", &options);
    let mut found = [0; 100];
    std::fs::File::open(mount.path("files/big.csv")).unwrap().read_exact_at(&mut found, 1_500_000).unwrap();
    assert_eq!(found, expected.as_bytes()[1_500_000..][..100]);
    assert_eq!(mount.counter("segments_measured"), 0);
    // Of 100 segments, in jobs of two: the one that was read, and the last, which tells the kernel the size.
    assert!(mount.counter("segments_rendered") <= 4, "{}", mount.status());
    assert!(mount.counter("pages_decoded") <= 12, "{}", mount.status());
}

#[test]
fn one_pass_serves_a_table_its_partitions_and_its_columns() {
    let sandbox = Sandbox::new();
    sandbox.add("data/k=1/a.parquet", 0..50);
    sandbox.add("data/k=2/a.parquet", 50..80);
    let mount = sandbox.mount("data", &[]);
    mount.path("tables/all.csv").metadata().unwrap();
    let pages = mount.counter("pages_decoded");
    let size = |view: &str| mount.path(view).metadata().unwrap().len() as usize;
    assert_eq!(size("tables/k=2.csv"), "id,name,k\n".len() + sample::rows(50..80).len() + 30 * 2);
    assert_eq!(size("files/k=2/a.csv"), size("tables/k=2.csv"));
    assert_eq!(size("tables/columns/id.txt"), 10 * 2 + 70 * 3);
    assert_eq!(mount.counter("pages_decoded"), pages);
}

#[test]
fn a_columns_file_reads_no_other_column() {
    let sandbox = Sandbox::new();
    sandbox.add("big.parquet", 0..60_000);
    let metadata = parquet::file::metadata::ParquetMetaDataReader::new()
        .parse_and_finish(&std::fs::File::open(sandbox.path("big.parquet")).unwrap());
    let chunk = metadata.unwrap().row_group(0).column(0).compressed_size() as u64;
    let mount = sandbox.mount("big.parquet", &[]);
    assert_eq!(sandbox.shell(&format!("wc -l < {}", mount.path("tables/columns/id.txt").display())), "60000\n");
    let fetched = mount.counter("bytes_fetched");
    assert!(
        fetched < sandbox.path("big.parquet").metadata().unwrap().len() && fetched < chunk * 2,
        "{fetched} bytes for a chunk of {chunk}"
    );
}

#[test]
fn footers_that_outgrow_their_cache_are_not_all_read_twice() {
    let sandbox = Sandbox::new();
    let table = "pa.table({f'c{n}': [n] for n in range(40)})";
    sandbox.python(&format!("import pyarrow as pa, pyarrow.parquet as pq; pq.write_table({table}, 'a.parquet')"));
    sandbox.shell("mkdir data; for n in $(seq 200); do cp a.parquet data/$n.parquet; done");
    let mount = sandbox.mount("data", &["--memory", "32M"]);
    assert_eq!(sandbox.shell(&format!("cat {} | wc -l", mount.path("tables/all.csv").display())), "201\n");
    assert!((201..350).contains(&mount.counter("footers_read")), "{}", mount.counter("footers_read"));
}

#[test]
fn concurrent_readers_share_each_segment() {
    let sandbox = Sandbox::new();
    sandbox.add("big.parquet", 0..40_000);
    let mount = sandbox.mount("big.parquet", &["--segment-rows", "1000"]);
    let sums = sandbox.shell(&format!(
        "for _ in 1 2 3 4; do cat {} | md5sum & done | uniq -c",
        mount.path("files/big.csv").display()
    ));
    assert!(sums.trim().starts_with("4 "), "{sums}");
    assert_eq!(mount.counter("segments_rendered"), 40);
}

#[test]
fn text_that_the_footer_understates_is_held_in_pieces() {
    let (sandbox, long) = (Sandbox::new(), ["x".repeat(10_000), "y".repeat(9_999)]);
    let column = DictionaryArray::new(
        Int32Array::from_iter_values((0..3000).map(|row| row % 2)),
        Arc::new(StringArray::from(long.to_vec())),
    );
    let properties = WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None).build();
    sandbox.write("a.parquet", sample::parquet_of(vec![("text", Arc::new(column))], properties));
    let fs = Kernelless::new(&sandbox.path("a.parquet"), None, &["--segment-rows=3000"]).unwrap();
    let (file, expected) =
        (fs.open("files/a.csv").unwrap(), format!("text\n{}", format!("{}\n{}\n", long[0], long[1]).repeat(1500)));
    assert_eq!(file.size().unwrap(), expected.len());
    for offset in [29_000_000, 0, 4_000_000, 15_000_000] {
        assert!(
            file.read(offset, 2_000_000).unwrap()
                == expected.as_bytes()[offset..expected.len().min(offset + 2_000_000)]
        );
    }
    let status: serde_json::Value =
        serde_json::from_slice(&fs.open("status.json").unwrap().read(0, 1 << 20).unwrap()).unwrap();
    assert!(status["caches"]["text"]["bytes"].as_u64().unwrap() < 16 << 20, "{status}");
}
