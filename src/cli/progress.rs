//! A progress bar on standard error, shown only on a terminal.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

pub fn bar(label: &str, total_bytes: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}").expect("the template is valid");
    ProgressBar::new(total_bytes).with_style(style).with_message(label.to_owned())
}

/// Runs `work`, and meanwhile moves the bar to wherever `done_bytes` says.
pub fn watching<T>(bar: &ProgressBar, done_bytes: impl Fn() -> u64 + Send, work: impl FnOnce() -> T) -> T {
    std::thread::scope(|scope| {
        let (_working, finished) = channel::<()>();
        scope.spawn(move || {
            while finished.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                bar.set_position(done_bytes());
            }
        });
        work()
    })
}
