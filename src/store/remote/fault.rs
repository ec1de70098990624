//! Why a request failed, whether to repeat it, and what the user can do about it.
//!
//! Servers echo keys and signatures in their error pages, so nothing of a reply is kept but its
//! status, its error code and a region, and nothing of a URL but its host.

use std::error::Error as StdError;
use std::time::Duration;
use std::{fmt, iter};

use http::{HeaderMap, StatusCode};
use object_store::client::{HttpError, HttpErrorKind};

use crate::report::{Error, Kind};

#[derive(Clone, Debug)]
pub enum Fault {
    Refused(Refusal),
    Unreachable {
        server: String,
        reason: String,
        timed_out: bool,
    },
    Silent {
        server: String,
        limit: Duration,
    },
    Broken {
        server: String,
        reason: String,
    },
    /// Asking again would not help.
    Lasting(Error),
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: StatusCode,
    code: String,
    /// Where the server says that the bucket is.
    pub region: Option<String>,
}

impl Fault {
    pub fn refused(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let body = String::from_utf8_lossy(body);
        let word = |header: &str, element: &str| {
            let text = headers.get(header).and_then(|value| value.to_str().ok()).or_else(|| inside(&body, element))?;
            let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
            (plain && (1..64).contains(&text.len())).then(|| text.to_owned())
        };
        let code = word("x-ms-error-code", "Code").unwrap_or_default();
        let misdirected = matches!(status.as_u16(), 301 | 307 | 400);
        Self::Refused(Refusal { status, code, region: word("x-amz-bucket-region", "Region").filter(|_| misdirected) })
    }

    pub fn from_client(server: &str, error: &HttpError) -> Self {
        let server = server.to_owned();
        let reason = causes(error).last().map(ToString::to_string).unwrap_or_default();
        match error.kind() {
            HttpErrorKind::InvalidRequest => {
                Self::Lasting(Error::invalid(format_args!("cannot ask {server}: {reason}")))
            }
            HttpErrorKind::Connect => Self::Unreachable { server, reason, timed_out: false },
            HttpErrorKind::Timeout => Self::Unreachable { server, reason, timed_out: true },
            _ => Self::Broken { server, reason },
        }
    }

    /// The fault behind an error of the `object_store` client.
    pub fn behind(error: &object_store::Error) -> Self {
        if let Some(fault) = causes(error).find_map(|cause| cause.downcast_ref::<Self>()) {
            return fault.clone();
        }
        Self::Lasting(match error {
            object_store::Error::NotFound { .. } => Error::new(Kind::NotFound, "no such object"),
            object_store::Error::NotImplemented { .. } | object_store::Error::NotSupported { .. } => {
                Error::unsupported(error)
            }
            _ => Error::new(Kind::Unavailable, error),
        })
    }

    /// How many of `--retries` another try uses up. `None` if it is not worth making.
    pub fn retry_cost(&self) -> Option<u32> {
        match self {
            Self::Refused(refusal) => refusal.may_pass().then_some(1),
            Self::Silent { .. } | Self::Unreachable { timed_out: true, .. } => Some(2),
            Self::Unreachable { .. } | Self::Broken { .. } => Some(1),
            Self::Lasting(_) => None,
        }
    }

    pub fn to_error(&self) -> Error {
        let unavailable = |cause: fmt::Arguments| Error::new(Kind::Unavailable, cause);
        match self {
            Self::Refused(refusal) => refusal.to_error(),
            Self::Unreachable { server, reason, .. } => {
                unavailable(format_args!("cannot reach {server}: {reason}; check the address and the network"))
            }
            Self::Silent { server, limit } => unavailable(format_args!(
                "{server} did not answer within {limit:?}; if it is only slow, raise --read-timeout or --write-timeout"
            )),
            Self::Broken { server, reason } => unavailable(format_args!("the connection to {server} broke: {reason}")),
            Self::Lasting(error) => error.clone(),
        }
    }
}

impl Refusal {
    pub fn is_missing_bucket(&self) -> bool {
        matches!(self.code.as_str(), "NoSuchBucket" | "ContainerNotFound" | "FilesystemNotFound")
    }

    fn may_pass(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 429 | 500 | 502..=599)
            || matches!(
                self.code.as_str(),
                "InternalError" | "SlowDown" | "RequestTimeout" | "ConditionalRequestConflict" | "OperationAborted"
            )
    }

    fn to_error(&self) -> Error {
        let (kind, cause) = match (self.status.as_u16(), self.code.as_str()) {
            _ if self.is_missing_bucket() => (Kind::NotFound, "no such bucket; check its name and the endpoint"),
            _ if self.may_pass() => (Kind::Unavailable, "the server is failing or overloaded; try again later"),
            (_, "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "AuthenticationFailed" | "InvalidToken") => {
                (Kind::Denied, "the credentials were refused; check the key and its secret")
            }
            (_, "ExpiredToken" | "TokenRefreshRequired") => (Kind::Denied, "the credentials have expired; renew them"),
            (_, "RequestTimeTooSkewed") => (Kind::Denied, "this machine's clock is wrong; set it"),
            (_, "InvalidObjectState" | "BlobArchived") => (Kind::Denied, "the object is archived; restore it first"),
            (401 | 403, _) => (Kind::Denied, "access denied; check that the credentials are current and permit this"),
            (400, "") => (Kind::Denied, "the server rejected the request; check the credentials"),
            (404 | 410, _) => (Kind::NotFound, "not found; check the address"),
            (_, "BlobAlreadyExists") => (Kind::Exists, "the object exists"),
            (412 | 416, _) => (Kind::Stale, "the object has changed"),
            (301, _) | (_, "AuthorizationHeaderMalformed") => (Kind::Invalid, "wrong region; give it with --region"),
            (501, _) => (Kind::Unsupported, "the server does not support this request"),
            _ => (Kind::Unavailable, "the server rejected the request"),
        };
        let reply = format!("HTTP {} {}", self.status.as_u16(), self.code);
        Error::new(kind, format_args!("{cause} ({})", reply.trim_end()))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_error().fmt(f)
    }
}

impl StdError for Fault {}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.to_error()
    }
}

pub fn causes<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

/// The text of the first `element` in `xml`, still escaped.
pub fn inside<'a>(xml: &'a str, element: &str) -> Option<&'a str> {
    let (_, rest) = xml.split_once(&format!("<{element}>"))?;
    Some(rest.split_once('<')?.0)
}
