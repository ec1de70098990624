//! The README's examples run, and print what it says.

use std::path::Path;

use crate::harness::{BINARY, Mount, Sandbox};

#[test]
fn the_readmes_examples_print_what_it_shows() {
    let sandbox = Sandbox::new();
    let _cleanup = Mount { point: sandbox.path("mnt") };
    let sessions =
        include_str!("../../README.md").split("```console\n").skip(1).map(|block| block.split("```").next().unwrap());
    let (commands, shown): (Vec<&str>, Vec<&str>) =
        sessions.flat_map(str::lines).partition(|line| line.starts_with("$ "));
    assert!(commands.len() >= 5);
    let script = Vec::from_iter(commands.iter().map(|command| &command[2..])).join("\n");
    let printed = sandbox.shell(&format!("PATH={}:$PATH\n{script}", Path::new(BINARY).parent().unwrap().display()));
    assert_eq!(Vec::from_iter(printed.lines()), shown);
}
