//! Numbers and dates as people write them, respelled as we do.

use std::io::Write;

use chrono::format::{Parsed, StrftimeItems};
use chrono::{Month, NaiveTime, SecondsFormat};

use crate::ingest::options::InputOptions;
use crate::ingest::read::{Form, Value};

/// One way to read all of a column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Notation {
    #[default]
    Plain,
    /// `1,234.5`
    DecimalPoint,
    /// `1.234,5`
    DecimalComma,
    /// `25/03/2024`. Like its rival, it also reads dates that start with the year or name the month.
    DayFirst,
    MonthFirst,
    /// The formats in the options.
    Formats,
    /// Reads only values whose meaning does not depend on the decimal mark.
    EitherMark,
    /// Reads only dates whose meaning does not depend on whether the day comes first.
    EitherOrder,
}

/// What the options say about notation.
#[derive(Clone, Debug, Default)]
pub struct Conventions {
    pub decimal_mark: Option<u8>,
    pub formats: Vec<String>,
}

impl Conventions {
    pub fn new(options: &InputOptions) -> Self {
        let formats = [&options.timestamp_format, &options.date_format].into_iter().flatten().cloned().collect();
        Self { decimal_mark: options.decimal_separator, formats }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Respelled {
    /// The notation has nothing to say about the value.
    Unchanged,
    Changed,
    /// The value contradicts the notation.
    Refused,
}

impl Notation {
    /// Where the value is `Changed`, `spelled` holds the result.
    pub fn respell(self, value: Value, conventions: &Conventions, spelled: &mut Vec<u8>) -> Respelled {
        spelled.clear();
        let changed = |result: Option<()>, otherwise| if result.is_some() { Respelled::Changed } else { otherwise };
        let text = value.text;
        match self {
            Self::Plain => Respelled::Unchanged,
            Self::DecimalPoint | Self::DecimalComma if !value.is_delimited() => Respelled::Unchanged,
            Self::DecimalPoint => number(text, b'.', b',', spelled),
            Self::DecimalComma => number(text, b',', b'.', spelled),
            Self::DayFirst | Self::MonthFirst if value.form == Form::JsonLiteral => Respelled::Unchanged,
            Self::DayFirst | Self::MonthFirst if matches!(text, [_, _, _, _, b'-', _, _, b'-', _, _, ..]) => {
                Respelled::Unchanged
            }
            Self::DayFirst | Self::MonthFirst => {
                changed(date(text, self == Self::DayFirst, spelled), Respelled::Refused)
            }
            Self::Formats => {
                let mut formats = conventions.formats.iter();
                changed(formats.find_map(|format| formatted(text, format, spelled)), Respelled::Unchanged)
            }
            Self::EitherMark | Self::EitherOrder => {
                let [first, second] = match self {
                    Self::EitherMark => [Self::DecimalPoint, Self::DecimalComma],
                    _ => [Self::DayFirst, Self::MonthFirst],
                };
                let mut rival = Vec::new();
                let outcome = first.respell(value, conventions, spelled);
                match (outcome, second.respell(value, conventions, &mut rival)) {
                    (Respelled::Refused, Respelled::Refused) => Respelled::Unchanged,
                    (_, Respelled::Refused) => outcome,
                    (Respelled::Refused, theirs) => {
                        *spelled = rival;
                        theirs
                    }
                    (_, theirs) if theirs == outcome && rival == *spelled => outcome,
                    _ => Respelled::Refused,
                }
            }
        }
    }

    /// What to tell a user whose value this notation cannot decide.
    pub fn doubt(self) -> Option<&'static str> {
        match self {
            Self::EitherMark => Some("could have a decimal point or a decimal comma; give --decimal-separator"),
            Self::EitherOrder => {
                Some("could have the day or the month first; give --date-format or --timestamp-format")
            }
            _ => None,
        }
    }
}

fn leading_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

/// Thousands may be set apart by `grouping`, an apostrophe or a kind of space.
fn number(text: &[u8], mark: u8, grouping: u8, spelled: &mut Vec<u8>) -> Respelled {
    let unsigned = text.strip_prefix(b"-").or_else(|| text.strip_prefix("\u{2212}".as_bytes()));
    let (first, mut rest) = leading_digits(unsigned.unwrap_or(text));
    if rest.is_empty() && text.len() <= first.len() + 1 {
        return Respelled::Unchanged;
    }
    spelled.extend(unsigned.map(|_| b'-'));
    spelled.extend_from_slice(first);
    let separators = [&[grouping], &b" "[..], b"'", "\u{a0}".as_bytes(), "\u{202f}".as_bytes(), "\u{2019}".as_bytes()];
    if let Some(separator) = separators.into_iter().find(|separator| rest.starts_with(separator)) {
        while let Some((group, after)) = rest.strip_prefix(separator).map(leading_digits) {
            if group.len() != 3 || !matches!(first, [b'1'..=b'9', ..]) || first.len() > 3 {
                return Respelled::Refused;
            }
            spelled.extend_from_slice(group);
            rest = after;
        }
    }
    if let Some(fraction) = rest.strip_prefix(&[mark]) {
        spelled.push(b'.');
        rest = fraction;
    }
    spelled.extend_from_slice(rest);
    if spelled == text {
        spelled.clear();
        return Respelled::Unchanged;
    }
    Respelled::Changed
}

/// A day, a month and a year of four digits, in any usual order, with a time after them or without.
fn date(text: &[u8], day_first: bool, spelled: &mut Vec<u8>) -> Option<()> {
    let mut rest = str::from_utf8(text).ok().filter(|text| (8..=64).contains(&text.len()))?;
    let mut part = || {
        let trimmed = rest.trim_start_matches(['/', '.', '-', ' ', ',']);
        let is_word = trimmed.starts_with(|first: char| first.is_ascii_alphabetic());
        let belongs = |next: char| if is_word { next.is_ascii_alphabetic() } else { next.is_ascii_digit() };
        rest = trimmed.trim_start_matches(belongs);
        &trimmed[..trimmed.len() - rest.len()]
    };
    let is_name = |part: &str| part.starts_with(|first: char| first.is_ascii_alphabetic());
    let (year, month, day) = match (part(), part(), part()) {
        _ if !text[0].is_ascii_alphanumeric() => return None,
        (year, month, day) if year.len() == 4 && !is_name(year) => (year, month, day),
        (month, day, year) if is_name(month) || !day_first && !is_name(day) => (year, month, day),
        (day, month, year) => (year, month, day),
    };
    // Groups of digits with only spaces between them are no date.
    if !is_name(month) && text[..text.len() - rest.len()].contains(&b' ') {
        return None;
    }
    let small = |part: &str| part.parse::<u32>().ok().filter(|_| part.len() <= 2);
    let month =
        small(month).filter(|month| *month <= 12).or_else(|| Some(month.parse::<Month>().ok()?.number_from_month()))?;
    let year = year.parse::<u32>().ok().filter(|value| year.len() == 4 && *value >= 1000)?;
    write!(spelled, "{year}-{month:02}-{:02}", small(day)?).ok()?;
    if rest.is_empty() {
        return Some(());
    }
    let time = rest.strip_prefix(',').unwrap_or(rest).strip_prefix([' ', 'T'])?;
    let twelve_hour =
        ["%I:%M:%S%.f %p", "%I:%M %p"].iter().find_map(|format| NaiveTime::parse_from_str(time, format).ok());
    match twelve_hour {
        Some(time) => write!(spelled, " {time}").ok(),
        None => write!(spelled, " {time}").ok(),
    }
}

fn formatted(text: &[u8], format: &str, spelled: &mut Vec<u8>) -> Option<()> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, str::from_utf8(text).ok()?, StrftimeItems::new(format)).ok()?;
    if parsed.hour_mod_12().is_some() && parsed.minute().is_none() {
        parsed.set_minute(0).ok()?;
    }
    let written = if parsed.offset().is_some() || parsed.timestamp().is_some() {
        write!(spelled, "{}", parsed.to_datetime().ok()?.to_rfc3339_opts(SecondsFormat::AutoSi, true))
    } else if parsed.hour_mod_12().is_some() {
        write!(spelled, "{}", parsed.to_naive_datetime_with_offset(0).ok()?)
    } else {
        write!(spelled, "{}", parsed.to_naive_date().ok()?)
    };
    written.ok()
}
