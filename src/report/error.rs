//! The one error type: a kind that callers act on, and words for whoever must fix it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    NotFound,
    /// The store or the source's permissions refuse.
    Denied,
    /// The version that was listed is gone.
    Stale,
    /// The name now stands for another inode. The kernel looks it up again, so no program sees this.
    Superseded,
    ReadOnly,
    /// The operation is never allowed here, whoever asks.
    NotPermitted,
    Exists,
    /// An option or written text does not fit.
    Invalid,
    TooLarge,
    NoSpace,
    TooManyHandles,
    /// The source's bytes are at fault, so trying again gives the same result.
    Corrupt,
    /// Sound data that we refuse to read, or have no key for.
    Unsupported,
    /// A fault that may pass, such as a timeout.
    Unavailable,
    Interrupted,
}

/// A position in a file, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Row(u64),
    Line(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Details {
    kind: Kind,
    cause: String,
    file: Option<String>,
    place: Option<Place>,
    column: Option<String>,
}

impl Error {
    #[cold]
    pub fn new(kind: Kind, cause: impl fmt::Display) -> Self {
        Self(Box::new(Details { kind, cause: cause.to_string(), file: None, place: None, column: None }))
    }

    pub fn corrupt(cause: impl fmt::Display) -> Self {
        Self::new(Kind::Corrupt, cause)
    }

    pub fn invalid(cause: impl fmt::Display) -> Self {
        Self::new(Kind::Invalid, cause)
    }

    pub fn unsupported(cause: impl fmt::Display) -> Self {
        Self::new(Kind::Unsupported, cause)
    }

    /// Names the file, unless a caller nearer to the fault already has.
    pub fn in_file(mut self, file: impl fmt::Display) -> Self {
        self.0.file.get_or_insert_with(|| file.to_string());
        self
    }

    /// For a file that stands in for the one that the user knows.
    pub fn renaming_file(mut self, from: &str, to: &str) -> Self {
        self.0.file.iter_mut().filter(|file| *file == from).for_each(|file| to.clone_into(file));
        self
    }

    pub fn in_column(mut self, column: &str) -> Self {
        self.0.column.get_or_insert_with(|| column.to_owned());
        self
    }

    pub fn at(mut self, place: Place) -> Self {
        self.0.place = Some(place);
        self
    }

    /// Adds a consequence or a remedy to the cause.
    pub fn and(mut self, remark: impl fmt::Display) -> Self {
        self.0.cause = format!("{}; {remark}", self.0.cause);
        self
    }

    pub fn with_kind(mut self, kind: Kind) -> Self {
        self.0.kind = kind;
        self
    }

    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    pub fn place(&self) -> Option<Place> {
        self.0.place
    }

    pub fn column(&self) -> Option<&str> {
        self.0.column.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.place().map(|place| match place {
            Place::Row(row) => format!("row {row}"),
            Place::Line(line) => format!("line {line}"),
        });
        let position: Vec<&str> = self.file().into_iter().chain(place.as_deref()).collect();
        match (position.join(" "), self.column()) {
            (position, None) if position.is_empty() => {}
            (position, None) => write!(f, "{position}: ")?,
            (position, Some(column)) if position.is_empty() => write!(f, "column {column:?}: ")?,
            (position, Some(column)) => write!(f, "{position}, column {column:?}: ")?,
        }
        f.write_str(self.cause())
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind as Io;
        let kind = match error.kind() {
            Io::NotFound | Io::NotADirectory => Kind::NotFound,
            Io::PermissionDenied => Kind::Denied,
            Io::AlreadyExists => Kind::Exists,
            Io::StorageFull | Io::QuotaExceeded => Kind::NoSpace,
            Io::FileTooLarge => Kind::TooLarge,
            Io::ReadOnlyFilesystem => Kind::ReadOnly,
            Io::StaleNetworkFileHandle => Kind::Stale,
            _ => Kind::Unavailable,
        };
        error.downcast::<Error>().unwrap_or_else(|error| Self::new(kind, error))
    }
}

impl From<nix::Error> for Error {
    fn from(errno: nix::Error) -> Self {
        io::Error::from(errno).into()
    }
}

impl From<parquet::errors::ParquetError> for Error {
    fn from(error: parquet::errors::ParquetError) -> Self {
        use parquet::errors::ParquetError::{External, General};
        match error {
            General(cause) => Self::corrupt(cause),
            External(cause) => cause.downcast::<io::Error>().map_or_else(Self::corrupt, |io| (*io).into()),
            other => Self::corrupt(other),
        }
    }
}

pub trait Context<T> {
    fn in_file(self, file: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn in_file(self, file: impl fmt::Display) -> Result<T> {
        self.map_err(|error| error.into().in_file(file))
    }
}

thread_local!(static CATCHING: Cell<bool> = const { Cell::new(false) });

/// Whether a panic on this thread would become an error.
pub fn is_catching_panics() -> bool {
    CATCHING.get()
}

/// Runs code that damaged bytes can make panic.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let was_catching = CATCHING.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(was_catching);
    outcome.unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::corrupt(format_args!("the decoder failed: {}", message.unwrap_or("no reason given"))))
    })
}
