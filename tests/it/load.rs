//! Many readers at once, while files arrive and are replaced.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::harness::{Sandbox, eventually, stdout_of_success};
use crate::sample::{self, rounds};

const READERS: u64 = 64;
const MEMORY_MIB: u64 = 64;
const SLACK_MIB: u64 = 64;
/// Each file holds one block of this many ids.
const BLOCK: i64 = 3000;

/// Whole blocks and nothing else, each at most once.
fn assert_whole(text: &[u8], blocks: &[String]) {
    let mut rest = text.strip_prefix(sample::HEADER.as_bytes()).unwrap();
    let mut seen = Vec::new();
    while !rest.is_empty() {
        let first: i64 = str::from_utf8(rest.split(|byte| *byte == b',').next().unwrap()).unwrap().parse().unwrap();
        assert!(!seen.contains(&first), "block {first} is repeated");
        seen.push(first);
        let block = blocks[(first / BLOCK) as usize].as_bytes();
        let wrong = (0..block.len()).find(|at| rest.get(*at) != Some(&block[*at]));
        let wrong = wrong.map(|at| (text.len() - rest.len() + at, rest.get(at)));
        assert_eq!(wrong, None, "the offset and the byte, in {} bytes", text.len());
        rest = &rest[block.len()..];
    }
}

fn unless_stale<T>(result: io::Result<T>) -> Option<T> {
    result.inspect_err(|error| assert!(matches!(error.raw_os_error(), Some(libc::ESTALE)), "{error}")).ok()
}

#[test]
fn many_readers_get_no_wrong_byte_and_leave_nothing_behind() {
    let (sandbox, seconds) = (Sandbox::new(), rounds(4).count() as u64);
    let ids = |block: usize| block as i64 * BLOCK..(block as i64 + 1) * BLOCK;
    let (blocks, files): (Vec<_>, Vec<_>) =
        (0..24).map(|block| (sample::rows(ids(block)), sample::parquet(ids(block)))).unzip();
    // Slot n holds block n or block n + 12, so that no two files ever hold the same.
    let put = |slot: usize, other: bool| {
        let staged = sandbox.write("data/live/.staged", &files[slot + 12 * usize::from(other)]);
        fs::rename(staged, sandbox.path(format!("data/live/{slot}.parquet"))).unwrap();
    };
    (0..4).for_each(|slot| put(slot, false));
    let big_rows = 200_000 * (seconds as i64 / 10).clamp(1, 40);
    sandbox.add("data/big.parquet", 0..big_rows);
    let (big, mount) = (sample::csv(0..big_rows), sandbox.mount("data", &["--memory", &format!("{MEMORY_MIB}M")]));
    let daemon = format!("/proc/{}", mount.status()["pid"]);
    let descriptors = || fs::read_dir(format!("{daemon}/fd")).unwrap().count();
    let (descriptors_before, deadline, reads) =
        (descriptors(), Instant::now() + Duration::from_secs(seconds), AtomicU64::new(0));

    // Any path but an absolute one makes this process fork, which would cost more than the reads.
    let run = |words: &[&str], view| sandbox.command("/usr/bin/env").args(words).arg(view).output().unwrap();
    let read_once = |rng: &mut Rng| -> Option<()> {
        let view = mount.path(if rng.bool() {
            "tables/live/all.csv".to_owned()
        } else {
            format!("files/live/{}.csv", rng.usize(..4))
        });
        match rng.u8(..40) {
            0 => assert!(stdout_of_success(run(&["cat"], mount.path("files/big.csv"))) == big),
            1..8 => {
                let output = run(&[rng.choice(["cat", "paste"])?], view);
                let stale = String::from_utf8_lossy(&output.stderr).contains("Stale file handle");
                (!stale).then(|| assert_whole(stdout_of_success(output).as_bytes(), &blocks));
            }
            8..16 => {
                let (mut file, mut text) = (unless_stale(File::open(view))?, Vec::new());
                let size = unless_stale(file.metadata())?.len();
                assert_eq!(unless_stale(file.read_to_end(&mut text))? as u64, size);
                assert_whole(&text, &blocks);
            }
            16..24 => assert!(unless_stale(view.metadata())?.len() > 4096),
            _ => {
                let (file, offset, mut found) =
                    (File::open(mount.path("files/big.csv")).unwrap(), rng.usize(..big.len() - 4096), [0; 4096]);
                file.read_exact_at(&mut found, offset as u64).unwrap();
                assert!(found == big.as_bytes()[offset..][..4096]);
                // Otherwise the kernel would soon answer everything itself.
                _ = rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed);
            }
        }
        reads.fetch_add(1, Relaxed);
        Some(())
    };
    let mut heads = Vec::new();
    std::thread::scope(|scope| {
        for seed in 0..READERS {
            let (mut rng, read_once) = (Rng::with_seed(rounds(1).start * READERS + seed), &read_once);
            scope.spawn(move || {
                std::iter::repeat_with(|| read_once(&mut rng)).take_while(|_| Instant::now() < deadline).count()
            });
        }
        let mut rng = Rng::with_seed(rounds(1).start);
        while Instant::now() < deadline {
            put(rng.usize(..12), rng.bool());
            let began = Instant::now();
            assert_eq!(stdout_of_success(run(&["head", "-n", "2"], mount.path("files/big.csv"))), sample::csv(0..1));
            heads.push(began.elapsed());
            std::thread::sleep(Duration::from_millis(200));
        }
    });

    eventually("every handle is closed", || mount.status()["open_handles"] == 0);
    eventually("replaced inodes are freed", || mount.status()["inodes"].as_u64().unwrap() < 60);
    eventually("descriptors are closed", || descriptors() <= descriptors_before + 8);
    let status = fs::read_to_string(format!("{daemon}/status")).unwrap();
    let peak_mib = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse::<u64>()
        .unwrap()
        >> 10;
    heads.sort();
    println!(
        "{} reads, peak {peak_mib} MiB, head: median {:?}, worst {:?}",
        reads.load(Relaxed),
        heads[heads.len() / 2],
        heads[heads.len() - 1]
    );
    // An unoptimised build's own code takes more than the slack.
    assert!(
        reads.load(Relaxed) >= READERS && (cfg!(debug_assertions) || peak_mib <= MEMORY_MIB + SLACK_MIB),
        "{peak_mib} MiB"
    );
}
