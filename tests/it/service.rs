//! Starting, stopping and sharing a mount.

use std::fs;
use std::os::unix::net::UnixDatagram;

use crate::harness::{BINARY, Mount, Sandbox, eventually, skip};
use crate::refresh::Background;
use crate::sample::{csv, rounds};

const AS_NOBODY: &str = "setpriv --reuid nobody --regid nogroup --clear-groups";

fn with_data() -> (Sandbox, Mount) {
    let sandbox = Sandbox::new();
    sandbox.add("data/a.parquet", 0..3);
    fs::create_dir(sandbox.path("mnt")).unwrap();
    let cleanup = Mount { point: sandbox.path("mnt") };
    (sandbox, cleanup)
}

fn is_root() -> bool {
    let is_root = nix::unistd::geteuid().is_root();
    if !is_root {
        skip("it takes root to act as another user");
    }
    is_root
}

fn is_mounted(mount: &Mount) -> bool {
    fs::read_to_string("/proc/self/mountinfo").unwrap().contains(&format!(" {} ", mount.point.display()))
}

#[test]
fn a_mount_that_cannot_work_fails_with_the_reason() {
    let (sandbox, mount) = with_data();
    assert!(sandbox.fail(&["mount", "absent", "mnt"]).contains("absent: there is no such file or directory"));
    assert!(sandbox.fail(&["mount", "data", "absent"]).contains("make it with mkdir"));
    assert!(sandbox.fail(&["mount", "data", "data"]).contains("would hide its own source"));
    assert!(sandbox.fail(&["unmount", "mnt"]).contains("not mounted there"));
    sandbox.run(&["mount", "data", "mnt"]);
    assert!(sandbox.fail(&["mount", "data", "mnt"]).contains("the mount point is busy"));
    let open = fs::File::open(mount.path("files/a.csv")).unwrap();
    assert!(sandbox.fail(&["unmount", "mnt"]).contains("--force"));
    drop(open);
    eventually("the mount is idle", || sandbox.try_run(&["unmount", "mnt/"]).status.success());
    if is_root() {
        let error =
            sandbox.shell("unshare -m sh -c 'mount -t tmpfs none /dev; $PARQUETFS mount data mnt' 2>&1 || true");
        assert!(error.contains("there is no /dev/fuse"), "{error}");
    }
}

#[test]
fn the_daemon_holds_none_of_its_callers_pipes() {
    let (sandbox, mount) = with_data();
    sandbox.shell("timeout 20 sh -c '$PARQUETFS mount data mnt --log-file log 7>&1 2>&1 | cat'");
    assert_eq!(mount.read("files/a.csv"), csv(0..3));
    fs::write(mount.path("files/b.csv"), "").unwrap_err();
    assert!(sandbox.shell("cat log").contains("files/b.csv: the mount is read-only"));
    assert!(sandbox.run(&["status", "mnt"]).contains("the mount is read-only"));
}

#[test]
fn systemd_is_told_of_readiness_and_signals_unmount() {
    for signal in ["INT", "TERM"] {
        let (sandbox, mount) = with_data();
        let (socket, mut message) = (UnixDatagram::bind(sandbox.path("notify")).unwrap(), [0; 8]);
        socket.set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
        let _daemon =
            Background::start(&sandbox, "env NOTIFY_SOCKET=$PWD/notify $PARQUETFS mount data mnt --foreground");
        socket.recv(&mut message).unwrap();
        assert_eq!(&message, b"READY=1\n");
        let _in_use = fs::File::open(mount.path("files/a.csv")).unwrap();
        sandbox.shell(&format!("kill -{signal} {}", mount.status()["pid"]));
        eventually("the mount is gone", || !is_mounted(&mount));
    }
}

#[test]
fn a_killed_daemon_leaves_no_reader_stuck_and_its_mount_recovers() {
    let (sandbox, mount) = with_data();
    sandbox.add("data/b.parquet", 3..60_000);
    sandbox.write("expected", csv(0..60_000));
    let mut rng = fastrand::Rng::with_seed(rounds(1).start);
    for _ in rounds(4) {
        sandbox.run(&["mount", "data", "mnt", "--segment-rows", &rng.u32(500..503).to_string()]);
        let readers = "for reader in cat 'wc -c' 'busybox cat' tac; do timeout 60 $reader mnt/tables/all.csv > /dev/null 2>&1 || [ $? != 124 ] & done";
        let kill = format!(
            "cp data/b.parquet data/c.parquet; sleep 0.{:02}; kill -9 {}; rm data/c.parquet",
            rng.u8(..30),
            mount.status()["pid"]
        );
        sandbox.shell(&format!("{readers}; {kill}; for _ in 1 2 3 4; do wait -n || [ $? = 127 ]; done"));
        eventually("the mount is dead", || {
            sandbox.try_run(&["status", "mnt"]).stderr.windows(8).any(|part| part == b"has died")
        });
        sandbox.run(&["mount", "data", "mnt", "--segment-rows", "500"]);
        sandbox.shell(&format!("cmp expected mnt/tables/all.csv; kill -9 {}", mount.status()["pid"]));
        eventually("the dead mount is ended", || sandbox.try_run(&["unmount", "mnt"]).status.success());
        assert!(!is_mounted(&mount));
    }
}

#[test]
fn it_mounts_from_fstab() {
    let (sandbox, mount) = with_data();
    if !is_root() {
        return;
    }
    let line = format!(
        "{} {} fuse.parquetfs defaults,nofail,x-systemd.foo=1,format=tsv,no_header,columns=\"name,id\" 0 0",
        sandbox.path("data").display(),
        mount.point.display()
    );
    sandbox.write("fstab", line + "\n");
    // `mount` finds its helpers only in /sbin, so this one is put there in a mount namespace of its own.
    let script = "mkdir sbin; ln -s $PARQUETFS sbin/mount.fuse.parquetfs
        unshare -m sh -ec 'mount --bind sbin /sbin; mount --fstab fstab $PWD/mnt; head -n 1 mnt/files/a.tsv; umount mnt'";
    assert_eq!(sandbox.shell(script), "name 0\t0\n");
    assert_eq!(sandbox.shell("$PARQUETFS data mnt -o rw,format=jsonl,dev,suid; ls mnt/files"), "a.jsonl\n");
}

#[test]
fn an_ordinary_user_mounts_through_fusermount3_and_nobody_else_gets_in() {
    let (sandbox, _cleanup) = with_data();
    if !is_root() {
        return;
    }
    // Some machines keep /dev/fuse from ordinary users, so the test has a device node of its own.
    sandbox.write("as-user", "set -e; ./parquetfs mount data mnt; cat mnt/files/a.csv; inotifywait -q -t 20 -e create --format %f mnt/files & sleep 0.5; cp data/a.parquet data/b.parquet; wait");
    let script = format!(
        "ln {BINARY} parquetfs 2> /dev/null || cp {BINARY} parquetfs; chown -R nobody data mnt; chown nobody .; mkdir dev
        unshare -m sh -ec 'mount -t tmpfs none dev; mknod -m 666 dev/fuse c 10 229; mount --bind dev/fuse /dev/fuse
            trap \"umount -l mnt 2> /dev/null || true\" EXIT
            {AS_NOBODY} sh as-user; ls mnt 2>&1 | grep -o denied; {AS_NOBODY} ./parquetfs unmount mnt; ls mnt'"
    );
    assert_eq!(sandbox.shell(&script), csv(0..3) + "b.csv\ndenied\n");
}

#[test]
fn a_shared_mount_shows_others_only_what_the_source_would() {
    let (sandbox, mount) = with_data();
    if !is_root() {
        return;
    }
    for path in [
        "data/open/a.parquet",
        "data/locked/secret.parquet",
        "data/mixed/secret.parquet",
        "data/listed/a.parquet",
        "outside/a.parquet",
    ] {
        sandbox.add(path, 0..3);
    }
    sandbox.write("data/locked/broken.parquet", "not parquet");
    sandbox.shell("chmod 755 .; chmod 700 data/locked; chmod 600 data/mixed/*; setfacl -m u:nobody:- data/listed/a.parquet; ln -s ../outside data/link");
    sandbox.run(&["mount", "data", "mnt", "--allow-other", "--uid", "7", "--file-mode", "444"]);
    // What the owner has read is cached, in the daemon and in the kernel.
    sandbox.shell("cat mnt/files/*/*.csv mnt/tables/mixed/* mnt/tables/mixed/columns/* > /dev/null 2>&1 || true");
    let as_nobody = |command: &str| sandbox.shell(&format!("{AS_NOBODY} {command} 2>&1 || true"));
    assert_eq!(
        as_nobody("cat mnt/files/open/a.csv") + &as_nobody("stat -c '%u %a' mnt/tables/open/all.csv"),
        csv(0..3) + "7 444\n"
    );
    let views = [
        "files/locked/secret.csv",
        "files/mixed/secret.csv",
        "files/listed/a.csv",
        "files/link/a.csv",
        "tables/mixed/summary.txt",
        "tables/all.csv",
    ];
    for command in views
        .map(|view| format!("cat mnt/{view}"))
        .iter()
        .map(String::as_str)
        .chain(["ls mnt/files/locked", "ls mnt/tables/mixed/columns"])
    {
        assert!(as_nobody(command).ends_with("Permission denied\n"), "{command}: {}", as_nobody(command));
    }
    assert!(
        mount.errors().contains("broken.parquet")
            && !as_nobody("cat mnt/errors.jsonl mnt/status.json").contains("/data")
    );
    assert!(as_nobody("cat mnt/errors.jsonl").contains("keep this user out"));

    let private = sandbox.mount("data", &[]);
    assert!(as_nobody(&format!("ls {}", private.point.display())).ends_with("Permission denied\n"));
    let closed = sandbox.mount("data", &["--allow-other", "--dir-mode", "750"]);
    assert!(as_nobody(&format!("cat {}/files/a.csv", closed.point.display())).ends_with("Permission denied\n"));
}
