//! Scratch directories, the binary under test, and mounts that clean up after themselves.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub const BINARY: &str = env!("CARGO_BIN_EXE_parquetfs");

/// A scratch directory with a cache of its own. Commands run inside it.
pub struct Sandbox {
    root: tempfile::TempDir,
    environment: Vec<(String, String)>,
    mounts_made: AtomicU32,
}

impl Sandbox {
    pub fn new() -> Self {
        Self { root: tempfile::tempdir().unwrap(), environment: Vec::new(), mounts_made: AtomicU32::new(0) }
    }

    pub fn set_env(&mut self, name: &str, value: &str) {
        self.environment.push((name.to_owned(), value.to_owned()));
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(relative)
    }

    /// Creates the file and its directories.
    pub fn write(&self, relative: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Sees none of the developer's cloud credentials, and never asks a metadata service for any.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.root.path()).stdin(Stdio::null());
        command.envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH"));
        command.env("HOME", self.root.path()).env("XDG_CACHE_HOME", self.path(".cache")).env("LC_ALL", "C.UTF-8");
        command.env("AWS_EC2_METADATA_DISABLED", "true").env("PARQUETFS", BINARY).env("PYTHON", python());
        command.envs(self.environment.iter().map(|(name, value)| (name, value)));
        command
    }

    pub fn try_run(&self, arguments: &[&str]) -> Output {
        self.command(BINARY).args(arguments).output().unwrap()
    }

    /// Runs `parquetfs`, which must succeed, and gives its standard output.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        stdout_of_success(self.try_run(arguments))
    }

    /// Runs `parquetfs`, which must fail, and gives its standard error.
    #[track_caller]
    pub fn fail(&self, arguments: &[&str]) -> String {
        let output = self.try_run(arguments);
        assert!(output.status.code().is_some_and(|code| code != 0), "{arguments:?} ended with {}", output.status);
        String::from_utf8_lossy(&output.stderr).into_owned()
    }

    /// Runs a bash script, which must succeed. `$PARQUETFS` and `$PYTHON` are set.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        stdout_of_success(self.command("bash").args(["-euc", script]).output().unwrap())
    }

    /// Runs a Python script that may use the packages in `scripts/requirements.txt`.
    #[track_caller]
    pub fn python(&self, script: &str) -> String {
        let output = self.command(python()).args(["-c", script]).output();
        stdout_of_success(output.expect("no Python environment: run scripts/test, which makes one"))
    }

    #[track_caller]
    pub fn mount(&self, source: &str, options: &[&str]) -> Mount {
        let point = self.path(format!("mnt{}", self.mounts_made.fetch_add(1, Relaxed)));
        fs::create_dir(&point).unwrap();
        let mount = Mount { point };
        self.run(&[&["mount", source, mount.point.to_str().unwrap()], options].concat());
        mount
    }
}

pub struct Mount {
    pub point: PathBuf,
}

impl Mount {
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.point.join(relative)
    }

    #[track_caller]
    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap_or_else(|error| panic!("{relative}: {error}\n{}", self.errors()))
    }

    /// The names in a directory, sorted.
    #[track_caller]
    pub fn names(&self, relative: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(relative)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn errors(&self) -> String {
        fs::read_to_string(self.path("errors.jsonl")).unwrap_or_default()
    }

    pub fn status(&self) -> serde_json::Value {
        serde_json::from_str(&self.read("status.json")).unwrap()
    }

    pub fn counter(&self, name: &str) -> u64 {
        self.status()["counters"][name].as_u64().unwrap()
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        _ = Command::new(BINARY).args(["unmount", "--force"]).arg(&self.point).output();
    }
}

fn python() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("target/venv/bin/python")
}

#[track_caller]
pub fn stdout_of_success(output: Output) -> String {
    assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Waits for something that happens in the background. The limit is generous: it is no measure of speed.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Says so on the terminal, past the test runner's capture, when a prerequisite is missing.
pub fn skip(reason: &str) {
    use std::io::Write;
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    _ = writeln!(std::io::stderr(), "SKIPPED {test}: {reason}");
}
