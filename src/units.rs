//! Sizes and durations as people write them on a command line.

use std::time::Duration;

/// `4096`, `512M`, `1.5GiB`. Every suffix is a power of 1024, in any letter case.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let wrong = || format!("{text:?} is not a size such as 4096, 512M or 10GiB");
    let (number, unit) = split_number(text).ok_or_else(wrong)?;
    let shift = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return Err(wrong()),
    };
    let bytes = number * (1u64 << shift) as f64;
    if bytes < u64::MAX as f64 { Ok(bytes as u64) } else { Err(format!("{text:?} is too large")) }
}

/// `200ms`, `5s`, `1.5m`, `2h`, `7d`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    /// Keeps `Instant + Duration` from overflowing.
    const LONGEST_SECONDS: f64 = u32::MAX as f64;
    let wrong = || format!("{text:?} is not a duration such as 200ms, 5s or 10m");
    let (number, unit) = split_number(text).ok_or_else(wrong)?;
    let seconds = match unit {
        "ms" => number / 1000.0,
        "" | "s" => number,
        "m" | "min" => number * 60.0,
        "h" => number * 3600.0,
        "d" => number * 86400.0,
        _ => return Err(wrong()),
    };
    if seconds <= LONGEST_SECONDS { Ok(Duration::from_secs_f64(seconds)) } else { Err(format!("{text:?} is too long")) }
}

fn split_number(text: &str) -> Option<(f64, &str)> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    Some((text[..text.len() - unit.len()].parse().ok()?, unit.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_powers_of_1024() {
        for (text, bytes) in [("0", 0), ("4096", 4096), ("1.5k", 1536), ("512M", 512 << 20), ("10GiB", 10 << 30)] {
            assert_eq!(parse_size(text), Ok(bytes));
        }
        for text in ["", "M", "-1", "1x", "1.2.3", "99999999999T"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_default_to_seconds() {
        for (text, millis) in [("200ms", 200), ("5", 5000), ("5s", 5000), ("1.5m", 90_000), ("2h", 7_200_000)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)));
        }
        for text in ["", "s", "-1s", "5 weeks", "99999999999d"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
