//! Damaged sources and caches: an error that names the file, and never a crash or wrong text.

use std::fs::{self, File};
use std::io::Read;
use std::sync::Arc;

use fastrand::Rng;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use parquetfs::schema::{parse, parse_type};

use crate::harness::Sandbox;
use crate::kernelless::Kernelless;
use crate::naive::Table;
use crate::sample::{self, csv, rounds};

#[test]
fn a_bad_file_fails_only_the_views_that_need_it() {
    let (sandbox, whole) = (Sandbox::new(), sample::parquet(0..50_000));
    sandbox.add("data/good/a.parquet", 0..3);
    sandbox.write("data/cut/a.parquet", &whole[..whole.len() / 2]);
    let mut scribbled = whole.clone();
    scribbled[whole.len() * 9 / 10..][..2000].fill(0xff);
    sandbox.write("data/scribbled/a.parquet", scribbled);
    let mount = sandbox.mount("data", &["--segment-rows", "2000"]);
    for view in ["files/cut/a.csv", "files/scribbled/a.csv", "tables/all.csv", "tables/cut/schema.sql"] {
        assert_eq!(fs::read(mount.path(view)).unwrap_err().raw_os_error(), Some(libc::EIO), "{view}");
        assert!(
            mount.errors().contains(&format!(
                "\"view\":\"{view}\",\"source\":\"{}/data/",
                sandbox.path("").canonicalize().unwrap().display()
            )),
            "{}",
            mount.errors()
        );
    }
    for reader in ["cat", "busybox cat", "wc -l", "cat <"] {
        let script = format!(
            "{reader} {} > /dev/null 2>&1 && echo passed || echo failed",
            mount.path("files/scribbled/a.csv").display()
        );
        assert_eq!(sandbox.shell(&script), "failed\n", "{reader}");
    }
    assert_eq!(
        sandbox.shell(&format!(
            "ls -l {0}/files/cut > /dev/null; head -n 2 {0}/files/scribbled/a.csv",
            mount.point.display()
        )),
        csv(0..1)
    );
    assert_eq!(mount.read("tables/good/all.csv"), csv(0..3));
    assert!(sandbox.fail(&["cat", "data/cut"]).contains("cut/a.parquet: it does not end with a Parquet footer"));
}

#[test]
fn a_file_that_changes_under_a_read_gives_estale() {
    let sandbox = Sandbox::new();
    sandbox.add("a.parquet", 0..900_000);
    let mount = sandbox.mount("a.parquet", &["--memory", "32M"]);
    let (mut file, mut text) = (File::open(mount.path("files/a.csv")).unwrap(), Vec::new());
    let (original, modified) = (
        fs::read(sandbox.path("a.parquet")).unwrap(),
        sandbox.path("a.parquet").metadata().unwrap().modified().unwrap(),
    );
    // The same size and the same modification time.
    sandbox
        .write("a.parquet", original.iter().map(|byte| if *byte == b'7' { b'8' } else { *byte }).collect::<Vec<_>>());
    File::open(sandbox.path("a.parquet")).unwrap().set_modified(modified).unwrap();
    assert_eq!(file.read_to_end(&mut text).unwrap_err().raw_os_error(), Some(libc::ESTALE));
    assert!(csv(0..900_000).as_bytes().starts_with(&text));
}

fn mutate(rng: &mut Rng, bytes: &mut [u8]) {
    for _ in 0..rng.usize(1..4) {
        // Half the damage goes to the end, where the footer is.
        let from = if rng.bool() { 0 } else { bytes.len() * 3 / 4 };
        let at = rng.usize(from..bytes.len());
        match rng.u8(..5) {
            0 => bytes[at] = rng.u8(..),
            1 => {
                bytes[at..].iter_mut().take(5).zip([0xfe, 0xff, 0xff, 0xff, 0x07]).for_each(|(byte, huge)| *byte = huge)
            }
            2 => bytes[at] = bytes[at].wrapping_add(2),
            _ => bytes[at] ^= 1 << rng.u8(..8),
        }
    }
}

/// An abort or a runaway allocation would take the test binary down. `scripts/stress` also caps its memory.
#[test]
fn mutated_files_give_text_of_the_measured_size_or_an_error() {
    let (sandbox, mut refused) = (Sandbox::new(), 0);
    for seed in rounds(25) {
        let mut rng = Rng::with_seed(seed);
        let whole = Table::random(&mut rng, 40).parquet(&mut rng, 0..40);
        for _ in 0..40 {
            let mut damaged = whole.clone();
            mutate(&mut rng, &mut damaged);
            let fs = Kernelless::new(&sandbox.write("a.parquet", damaged), None, &["--refresh=off"]).unwrap();
            for view in ["all.csv", "summary.txt"] {
                match fs.open(&format!(".tables/{view}")).and_then(|file| Ok((file.size()?, file.read(0, 1 << 26)?))) {
                    Ok((size, text)) => assert!(
                        text.len() == size.min(1 << 26) && (size > 1 << 26 || str::from_utf8(&text).is_ok()),
                        "seed {seed}"
                    ),
                    Err(error) => {
                        assert!(error.file().is_some_and(|file| file.ends_with("a.parquet")), "seed {seed}: {error}");
                        refused += 1;
                    }
                }
            }
        }
    }
    assert!(refused > 0);
}

#[test]
fn mutated_types_and_values_never_panic_their_parsers() {
    let types = [
        "ROW(\"a\" MAP<VARCHAR(3), ARRAY<DECIMAL(10,2)>>, b TIMESTAMP(3) WITH TIME ZONE[])",
        "INTERVAL DAY TO SECOND(9)",
    ];
    let values = [
        "-2024-02-29T23:59:59.123456789+01:30:15",
        "-P1Y2M3W4DT5H6M7.5S",
        "-123456789012345678901234567890.5e-3",
        "24:00:00.000",
    ];
    let (mut rng, mut parsed) = (Rng::with_seed(rounds(1).start), 0);
    for _ in rounds(5000) {
        let mut text = rng.choice(types.iter().chain(&values).collect::<Vec<_>>()).unwrap().as_bytes().to_vec();
        for _ in 0..rng.usize(..4) {
            let (at, from) = (rng.usize(..text.len()), rng.usize(..text.len()));
            let piece = if rng.bool() {
                b"9999999999".to_vec()
            } else {
                text[from..].iter().take(rng.usize(1..6)).copied().collect()
            };
            text.splice(at..at + rng.usize(..2), piece);
        }
        if let Ok(ty) = parse_type(&String::from_utf8_lossy(&text)) {
            assert_eq!(parse_type(&ty.to_string()).unwrap(), ty);
        }
        let unit = parquetfs::schema::Unit::Nanos;
        let span = parse::Span::parse(&text)
            .and_then(|span| span.as_duration(unit).map(drop).or(span.as_interval().map(drop)));
        let others = [
            parse::moment(&text).and_then(|moment| moment.in_unit(unit)).map(drop),
            parse::time(&text).map(drop),
            parse::integer(&text).map(drop),
        ];
        parsed += others.into_iter().chain([span, parse::exact_float::<f32>(&text).map(drop)]).flatten().count();
    }
    assert!(parsed > 0);
}

#[test]
fn flipped_bits_in_the_index_change_no_output() {
    let sandbox = Sandbox::new();
    let (source, cache) = (sandbox.write("a.parquet", sample::parquet(0..7000)), sandbox.path("cache"));
    let mut rng = Rng::with_seed(rounds(1).start);
    for _ in rounds(20) {
        let fs = Kernelless::new(&source, Some(&cache), &["--segment-rows=500"]).unwrap();
        let (file, expected) = (fs.open("files/a.csv").unwrap(), csv(0..7000));
        assert!(
            file.size().unwrap() == expected.len()
                && file.read(70_000, 1 << 20).unwrap() == expected.as_bytes()[70_000..]
        );
        assert!(
            fs.surroundings.report.failures.total() == 0
                && fs.surroundings.report.counters.segments_rendered.get() == 14
        );
        drop(file);
        drop(fs);
        let entry = sandbox.path(sandbox.shell("find cache -name index").trim());
        let mut stored = fs::read(&entry).unwrap();
        let (at, bit) = (rng.usize(..stored.len()), rng.u8(..8));
        stored[at] ^= 1 << bit;
        fs::write(entry, stored).unwrap();
    }
}

fn with_schema(message: &str) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(message).unwrap());
    SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap().into_inner().unwrap()
}

#[test]
fn a_file_that_claims_too_much_is_refused_under_a_cap_on_memory_and_time() {
    let sandbox = Sandbox::new();
    let refusal = |bytes: Vec<u8>| {
        sandbox.write("a.parquet", bytes);
        sandbox.shell("ulimit -d 1500000 -t 20; $PARQUETFS cat a.parquet 2>&1 > /dev/null && exit 1; [ $? = 1 ]")
    };
    let nested = format!("message m {{ {} optional int32 a; {} }}", "optional group g { ".repeat(130), "}".repeat(130));
    assert!(refusal(with_schema(&nested)).contains("120 levels of nesting"));
    let wide: String = (0..100_001).map(|number| format!("optional int32 c{number};")).collect();
    assert!(refusal(with_schema(&format!("message m {{ {wide} }}"))).contains("100000 columns"));

    let mut bytes = sample::parquet(0..1000);
    let end = bytes.len();
    bytes[end - 8..end - 4].fill(0x7f);
    assert!(refusal(bytes).contains("its footer claims 2139062143 bytes"));

    // The first page header's second field is its uncompressed size, here in two bytes. Five take its place.
    for (claim, message) in [
        ([0xfe, 0xff, 0xff, 0xff, 0x0f], "the limit is 1280 MiB"),
        ([0x80, 0x80, 0x80, 0x80, 0x08], "cannot hold the 1073741824"),
    ] {
        let mut bytes = sample::parquet(0..1000);
        let header = bytes[..60].to_vec();
        bytes[7..60].copy_from_slice(&[&claim, &header[9..57]].concat());
        let found = refusal(bytes.clone());
        assert!(found.contains("a.parquet") && (found.contains(message) || found.contains("damaged")), "{found}");
    }
}
