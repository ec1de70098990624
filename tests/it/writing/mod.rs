//! `parquetfs write`.

mod bad_input;
mod bucket;
mod crashes;
mod destinations;
mod file_options;
mod inference;
mod layouts;
mod member;
mod round_trip;
mod saved_text;

use std::fs;
use std::path::Path;

use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquetfs::schema::FileSchema;

use crate::harness::Sandbox;

/// Runs `parquetfs write`, which must succeed, and gives what it says.
#[track_caller]
fn write(sandbox: &Sandbox, arguments: &[&str]) -> String {
    let output = sandbox.try_run(&[&["write"], arguments].concat());
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{arguments:?}: {said}");
    said
}

/// Runs `parquetfs write`, which must fail with each of `words` and change no file.
#[track_caller]
fn refuse(sandbox: &Sandbox, arguments: &[&str], words: &[&str]) {
    let before = files_in(sandbox, "");
    let said = sandbox.fail(&[&["write"], arguments].concat());
    assert!(words.iter().all(|word| said.contains(word)), "{arguments:?} said {said:?}, not {words:?}");
    assert_eq!(files_in(sandbox, ""), before);
}

/// Every file below `directory`, hidden ones included, sorted.
fn files_in(sandbox: &Sandbox, directory: &str) -> Vec<String> {
    fn walk(root: &Path, directory: &Path, found: &mut Vec<String>) {
        for path in fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()) {
            match path.is_dir() {
                true if path.ends_with(".cache") => {}
                true => walk(root, &path, found),
                false => found.push(path.strip_prefix(root).unwrap().to_str().unwrap().to_owned()),
            }
        }
    }
    let (root, mut found) = (sandbox.path(directory), Vec::new());
    walk(&root, &root, &mut found);
    found.sort();
    found
}

fn footer(sandbox: &Sandbox, file: &str) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(&fs::File::open(sandbox.path(file)).unwrap()).unwrap()
}

/// The file's column types, as SQL.
fn types(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let schema = FileSchema::new(footer(sandbox, file).file_metadata(), false).unwrap();
    schema.columns.iter().map(|column| column.node.ty().to_string()).collect()
}

/// What the text becomes: its column types, its rows as CSV, and what the command said.
#[track_caller]
fn convert(name: &str, text: impl AsRef<[u8]>, options: &[&str]) -> (Vec<String>, String, String) {
    let sandbox = Sandbox::new();
    sandbox.write(name, text);
    let said = write(&sandbox, &[&[name, "out.parquet"], options].concat());
    (types(&sandbox, "out.parquet"), sandbox.run(&["cat", "out.parquet"]), said)
}

/// CSV with a row for each number in `ids`, spread over `groups` values of `k`.
fn numbered(ids: std::ops::Range<usize>, groups: usize) -> String {
    "id,name,k\n".to_owned() + &String::from_iter(ids.map(|id| format!("{id},row {id},{}\n", id % groups)))
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_unstable();
    lines
}
