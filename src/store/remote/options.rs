//! What a user can set about a remote store.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use clap::{Args, FromArgMatches, value_parser};
use object_store::ClientOptions;

use crate::report::Error;
use crate::units::{parse_duration, parse_size};

/// How the full names of the clients' secret settings end.
const SECRET_ENDINGS: [&str; 5] = ["_key", "_token", "_secret", "_access_key_id", "_key_base64"];

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Object stores")]
pub struct RemoteOptions {
    /// The server to use instead of the cloud's own, such as http://127.0.0.1:9000
    #[arg(long, value_name = "URL")]
    pub endpoint_url: Option<String>,

    /// The AWS profile to take credentials, region and endpoint from
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,

    /// The S3 bucket's region [default: discovered]
    #[arg(long, value_name = "NAME")]
    pub region: Option<String>,

    /// Use no credentials, as for a public bucket
    #[arg(long)]
    pub no_sign_request: bool,

    /// Agree to pay for the requests to an S3 bucket that demands it
    #[arg(long)]
    pub requester_pays: bool,

    /// The longest wait for a connection
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_timeout)]
    pub connect_timeout: Duration,

    /// The longest silence while a reply is awaited or received
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_timeout)]
    pub read_timeout: Duration,

    /// The longest that one request of an upload may take
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse_timeout)]
    pub write_timeout: Duration,

    /// How often a failed request is repeated. A timeout counts twice
    #[arg(long, value_name = "N", default_value_t = 5)]
    pub retries: u16,

    /// The most requests under way at once
    #[arg(long, value_name = "N", default_value_t = 240, value_parser = value_parser!(u16).range(1..=1024))]
    pub max_requests: u16,

    /// A larger file is uploaded in parts of this size
    #[arg(long, value_name = "SIZE", default_value = "8M", value_parser = parse_part_size)]
    pub upload_part_size: u64,

    /// The most parts of one file that are uploaded at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(1..))]
    pub upload_concurrency: u16,

    /// A further setting of the object_store client. Secrets are refused. May be repeated
    // Checked when the store opens, because clap would print a refused value.
    #[arg(long = "store-option", value_name = "KEY=VALUE")]
    pub store_options: Vec<String>,

    #[arg(skip)]
    pub environment: Environment,
}

impl Default for RemoteOptions {
    fn default() -> Self {
        let nothing_given = Self::augment_args(clap::Command::new("")).get_matches_from([""]);
        Self::from_arg_matches(&nothing_given).expect("every option has a default")
    }
}

impl RemoteOptions {
    /// The transport times replies itself, since reads and writes need different limits.
    pub(super) fn client_options(&self) -> ClientOptions {
        ClientOptions::new()
            .with_user_agent(http::HeaderValue::from_static(concat!("parquetfs/", env!("CARGO_PKG_VERSION"))))
            .with_connect_timeout(self.connect_timeout)
            .with_timeout_disabled()
    }

    /// The `--store-option` pairs, as keys of one client. No error repeats a value.
    pub(super) fn parsed_store_options<Key: FromStr + AsRef<str>>(&self) -> Result<Vec<(Key, String)>, Error> {
        let parse = |option: &String| {
            let (name, value) = option.split_once('=').ok_or(Error::invalid("--store-option takes KEY=VALUE"))?;
            let refuse = |why: String| Error::invalid(format_args!("--store-option {name}: {why}"));
            let key: Key =
                name.to_ascii_lowercase().parse().map_err(|_| refuse("not a setting of this store".into()))?;
            if SECRET_ENDINGS.iter().any(|ending| key.as_ref().ends_with(ending)) {
                let variable = key.as_ref().to_ascii_uppercase();
                return Err(refuse(format!("any user can read a command line, so set {variable} instead")));
            }
            if holds_secret(value) {
                return Err(refuse("any user can read a command line, so the URL may hold no login or query".into()));
            }
            Ok((key, value.to_owned()))
        };
        self.store_options.iter().map(parse).collect()
    }

    /// The requests that work done ahead of a reader may occupy. The rest stay free for those who wait.
    pub(super) fn background_requests(&self) -> usize {
        (usize::from(self.max_requests) * 2 / 3).max(1)
    }
}

/// Where the clouds' variables, such as `AWS_ACCESS_KEY_ID`, come from.
#[derive(Clone, Default)]
pub enum Environment {
    #[default]
    Inherited,
    /// These variables alone: no configuration file is read and no metadata service is asked.
    Isolated(BTreeMap<String, String>),
}

impl Environment {
    pub(super) fn is_inherited(&self) -> bool {
        matches!(self, Self::Inherited)
    }

    /// An empty variable counts as unset.
    pub(super) fn variables(&self) -> BTreeMap<String, String> {
        let mut variables = match self {
            Self::Isolated(variables) => variables.clone(),
            Self::Inherited => std::env::vars_os()
                .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
                .collect(),
        };
        variables.retain(|_, value| !value.is_empty());
        variables
    }

    pub(super) fn get(&self, name: &str) -> Option<String> {
        self.variables().remove(name)
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_inherited() { "Inherited" } else { "Isolated" })
    }
}

/// Whether `text` is a URL with a login or a query.
pub(super) fn holds_secret(text: &str) -> bool {
    url::Url::parse(text).is_ok_and(|url| !url.username().is_empty() || url.password().or(url.query()).is_some())
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?).filter(|timeout| !timeout.is_zero()).ok_or_else(|| "a timeout cannot be 0".to_owned())
}

fn parse_part_size(text: &str) -> Result<u64, String> {
    let allowed = 5 << 20..=4000 << 20;
    Some(parse_size(text)?).filter(|size| allowed.contains(size)).ok_or_else(|| "a part holds 5M to 4000M".to_owned())
}
