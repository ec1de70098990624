//! Which programs are known not to depend on a file's size. Any other caller waits for the exact one.
//!
//! A program is here only with a test on each of its GNU, BusyBox and uutils builds.

use std::fs;
use std::path::Path;

use super::{Caller, SizeOptions};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    /// Shows or ignores sizes, and opens nothing.
    Lister,
    /// Opens files for programs that it starts, which may be any.
    Shell,
    /// Reads to the end of file, in small pieces or with `sendfile`. The page cache serves it best.
    Filter,
    /// Reads in large pieces, and may stop early. Direct I/O serves it best, until the view is measured.
    DirectReader,
    /// The same, but reads a whole block before anything can stop it.
    Cat,
    /// Reads only the start, so the kernel should read no further.
    Head,
    /// Reads all of it once, in large pieces, and may trust the size. Cached pages would only double its copy.
    Copier,
    /// `tail -f`.
    Follower,
    Unknown,
}

impl Program {
    pub fn needs_size(self) -> bool {
        matches!(self, Self::Copier | Self::Follower | Self::Unknown)
    }

    pub fn of(caller: &Caller, options: &SizeOptions) -> Self {
        let read = |name| {
            fs::read(caller.proc_file(name))
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
                .unwrap_or_default()
        };
        let (command_line, executable) = (read("cmdline"), fs::read_link(caller.proc_file("exe")).unwrap_or_default());
        let words: Vec<&str> = command_line.split_terminator('\0').collect();
        let (executable, invoked) =
            (base_name(executable.to_str().unwrap_or_default()), words.first().map_or("", |word| base_name(word)));
        let task = || read("comm").trim_end().to_owned();
        let program = match executable {
            "busybox" | "coreutils" => {
                let words = &words[usize::from(invoked == executable)..];
                // BusyBox can run one applet inside another with no exec, and then changes only the task's name.
                let applet = words
                    .first()
                    .map(|word| base_name(word).trim_start_matches('-'))
                    .filter(|applet| [executable, applet].contains(&&*task()));
                match applet.map_or(Self::Unknown, |applet| classify(applet, &words[1..])) {
                    Self::Cat => Self::Filter,
                    Self::Copier => Self::Unknown,
                    program => program,
                }
            }
            _ => classify(executable, words.get(1..).unwrap_or_default()),
        };
        match program {
            Self::Follower => program,
            _ if options
                .streaming_program
                .iter()
                .any(|name| [executable, invoked, &task()].contains(&name.as_str())) =>
            {
                Self::DirectReader
            }
            _ if options.exact_sizes => Self::Unknown,
            _ => program,
        }
    }
}

fn base_name(path: &str) -> &str {
    Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn classify(name: &str, arguments: &[&str]) -> Program {
    let options = arguments.iter().copied().filter(|argument| argument.len() > 1 && argument.starts_with('-'));
    match name {
        "ls" | "tree" | "du" => Program::Lister,
        "find" if !arguments.iter().any(|word| matches!(*word, "-size" | "-empty" | "-printf" | "-fprintf")) => {
            Program::Lister
        }
        "sh" | "ash" | "dash" | "bash" | "zsh" | "fish" => Program::Shell,
        "cat" => Program::Cat,
        "grep" => Program::DirectReader,
        "cp" => Program::Copier,
        "head" if !has_negative_count(arguments) => Program::Head,
        "awk" | "gawk" | "mawk" | "sed" | "cut" | "tr" | "uniq" | "paste" | "nl" | "md5sum" | "sha256sum" => {
            Program::Filter
        }
        "wc" if options.clone().count() > 0 && options.clone().all(counts_lines_or_words) => Program::Filter,
        "tail" if options.clone().any(asks_to_follow) => Program::Follower,
        _ => Program::Unknown,
    }
}

/// `-n -5`, `-c-5` or `--lines=-5`. A bare `-5` counts from the start.
fn has_negative_count(arguments: &[&str]) -> bool {
    let takes_value = |option: &str| {
        option.starts_with("--") && !option.contains('=') || option.starts_with('-') && option.ends_with(['n', 'c'])
    };
    arguments.iter().any(|word| word.starts_with('-') && ["n-", "c-", "=-"].iter().any(|joined| word.contains(joined)))
        || arguments.array_windows().any(|[option, value]| takes_value(option) && value.trim_start().starts_with('-'))
}

fn counts_lines_or_words(option: &str) -> bool {
    matches!(option, "--lines" | "--words" | "--max-line-length")
        || option != "--" && option[1..].chars().all(|flag| "lwL".contains(flag))
}

fn asks_to_follow(option: &str) -> bool {
    option.strip_prefix("--").map_or(option.contains(['f', 'F']), |long| long.starts_with('f'))
}
