//! Lets `mount -t fuse.parquetfs SOURCE DIR -o a=b,c` and `/etc/fstab` reach `parquetfs mount`.

use std::ffi::OsString;
use std::path::Path;

use clap::CommandFactory;

/// These mean something to `mount` or to systemd, and nothing to us.
const NOT_OURS: [&str; 22] = [
    "ro", "rw", "defaults", "auto", "noauto", "user", "users", "nouser", "owner", "group", "nofail", "_netdev", "dev",
    "nodev", "suid", "nosuid", "exec", "noexec", "atime", "noatime", "relatime", "comment",
];

/// Gives other command lines back as they are.
pub fn translate(words: Vec<OsString>) -> Vec<OsString> {
    let invoked_as = words.first().and_then(|program| Path::new(program).file_name()?.to_str()).unwrap_or_default();
    // With no helper of our own installed, mount.fuse3 runs `parquetfs SOURCE DIR -o OPTIONS`.
    let is_bare_helper =
        words.get(3).is_some_and(|word| word == "-o") && super::Cli::command().find_subcommand(&words[1]).is_none();
    let is_helper = invoked_as.starts_with("mount.") || is_bare_helper;
    if !is_helper && words.get(1).is_none_or(|command| command != "mount") {
        return words;
    }
    let mut translated: Vec<OsString> = vec!["parquetfs".into(), "mount".into()];
    let mut words = words.into_iter().skip(if is_helper { 1 } else { 2 });
    let mut read_only = false;
    while let Some(word) = words.next() {
        match word.to_str() {
            Some("-o") => {
                for option in split_options(&words.next().unwrap_or_default().to_string_lossy()) {
                    read_only |= option == "ro";
                    translated.extend(to_argument(&option));
                }
            }
            Some("-t" | "-N") if is_helper => drop(words.next()),
            Some("-n" | "-s" | "-v") if is_helper => {}
            // `mount --fake` must mount nothing.
            Some("-f") if is_helper => std::process::exit(0),
            _ => translated.push(word),
        }
    }
    translated.retain(|word| !(read_only && word == "--writable"));
    translated
}

/// At commas outside double quotes, which are dropped.
fn split_options(list: &str) -> Vec<String> {
    let mut quoted = false;
    let at_comma = |letter: char| {
        quoted ^= letter == '"';
        letter == ',' && !quoted
    };
    list.split(at_comma).map(|option| option.replace('"', "")).collect()
}

fn to_argument(option: &str) -> Option<OsString> {
    let (name, value) = option.split_at(option.find('=').unwrap_or(option.len()));
    let is_ours = !name.is_empty() && !NOT_OURS.contains(&name) && !name.to_ascii_lowercase().starts_with("x-");
    is_ours.then(|| format!("--{}{value}", name.replace('_', "-")).into())
}
