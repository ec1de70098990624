//! `parquetfs status`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use indicatif::HumanBytes;
use serde_json::Value;

use crate::mount::mounted_points;
use crate::report::{Error, Kind, Result};

const ERRORS_SHOWN: usize = 10;

/// Show a mount's counters and recent errors
#[derive(clap::Args)]
pub struct StatusCommand {
    /// [default: every parquetfs mount]
    mountpoint: Option<PathBuf>,
    /// Print status.json, with the recent errors added
    #[arg(long)]
    json: bool,
}

impl StatusCommand {
    pub fn run(self) -> Result<()> {
        let points = self.mountpoint.clone().map_or_else(mounted_points, |point| vec![point]);
        if points.is_empty() && !self.json {
            println!("parquetfs is not mounted anywhere");
        }
        for point in &points {
            match read_status(point) {
                Ok(status) if self.json => println!("{status:#}"),
                Ok(status) => println!("{}", for_people(point, &status)),
                Err(error) if self.mountpoint.is_none() => eprintln!("parquetfs: {error}"),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

fn read_status(point: &Path) -> Result<Value> {
    let not_ours = || Error::new(Kind::NotFound, "parquetfs is not mounted there").in_file(point.display());
    let read = |name: &str| {
        std::fs::read_to_string(point.join(name)).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => not_ours(),
            std::io::ErrorKind::NotConnected => Error::from(error)
                .and("the daemon has died; mount again, or run `parquetfs unmount`")
                .in_file(point.display()),
            _ => Error::from(error).in_file(point.display()),
        })
    };
    let mut status = serde_json::from_str(&read("status.json")?)
        .ok()
        .filter(|status: &Value| status["counters"].is_object())
        .ok_or_else(not_ours)?;
    status["recent_errors"] =
        read("errors.jsonl")?.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()).collect();
    Ok(status)
}

fn for_people(point: &Path, status: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or("-").replace(char::is_control, " ");
    let number = |value: &Value| value.as_u64().unwrap_or(0);
    let bytes = |value: &Value| HumanBytes(number(value));
    let (counters, memory, cache) = (&status["counters"], &status["memory"], &status["caches"]["text"]);
    let mut lines = vec![
        ("source", text(&status["source"])),
        ("daemon", format!("pid {}, since {}", status["pid"], text(&status["mounted_at"]))),
        ("memory", format!("{} resident, limit {}", bytes(&memory["resident_bytes"]), bytes(&memory["limit_bytes"]))),
        ("text cache", format!("{} hits, {} misses", cache["hits"], cache["misses"])),
        (
            "fetched",
            format!(
                "{} in {} requests, {} disk cache hits",
                bytes(&counters["bytes_fetched"]),
                counters["requests"],
                counters["disk_cache_hits"]
            ),
        ),
        ("served", format!("{}, {} files open", bytes(&counters["bytes_served"]), status["open_handles"])),
        ("last refresh", text(&status["last_refresh"])),
        ("errors", status["errors"].to_string()),
    ];
    let list = |name: &str| status[name].as_array().map_or(&[][..], Vec::as_slice);
    for pass in list("measuring") {
        let percent = 100 * number(&pass["done_bytes"]) / number(&pass["total_bytes"]).max(1);
        lines.push(("measuring", format!("{}: {percent}% of {}", text(&pass["view"]), bytes(&pass["total_bytes"]))));
    }
    let errors = list("recent_errors");
    for error in &errors[errors.len().saturating_sub(ERRORS_SHOWN)..] {
        lines.push(("", ["time", "view", "source", "cause"].map(|field| text(&error[field])).join("  ")));
    }
    lines
        .into_iter()
        .fold(point.display().to_string(), |mut all, (label, value)| (_ = write!(all, "\n  {label:13} {value}"), all).1)
}
