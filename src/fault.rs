//! The errors of all code that does I/O.
//!
//! A [`Fault`] is a problem of the server or of a service that it uses. A [`Failure`] is either a fault or the user's
//! own problem, such as a merge conflict or an error in their code.

use std::time::Duration;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    /// A temporary problem, such as a service that is down. It never counts towards a limit on attempts.
    #[error("{cause}")]
    Outage { cause: String, retry_after: Option<Duration> },
    /// Trying again is unlikely to help.
    #[error("{0}")]
    Broken(String),
}

/// The user's problem or ours. `E` describes the user's, and is by default a text for the pull request.
#[derive(Debug)]
pub enum Failure<E = String> {
    /// The user is told, and nothing is tried again.
    User(E),
    Fault(Fault),
}

impl<E, F: Into<Fault>> From<F> for Failure<E> {
    fn from(error: F) -> Self {
        Self::Fault(error.into())
    }
}

impl<E> Failure<E> {
    /// Converts to a caller's error type that can hold a fault. `user` converts the user's problem.
    pub fn into_error<T: From<Fault>>(self, user: impl FnOnce(E) -> T) -> T {
        match self {
            Self::User(problem) => user(problem),
            Self::Fault(fault) => fault.into(),
        }
    }

    pub fn map_user<U>(self, convert: impl FnOnce(E) -> U) -> Failure<U> {
        match self {
            Self::User(error) => Failure::User(convert(error)),
            Self::Fault(fault) => Failure::Fault(fault),
        }
    }
}

impl Failure {
    /// Shows the user a fault that trying again would not fix, so that the only fault left is an outage.
    pub fn show_if_broken(self) -> Self {
        match self {
            Self::Fault(Fault::Broken(text)) => Self::User(text),
            other => other,
        }
    }

    /// Treats the user's problem as a fault that trying again would not fix.
    pub fn into_fault(self) -> Fault {
        match self {
            Self::User(text) => Fault::Broken(text),
            Self::Fault(fault) => fault,
        }
    }
}

/// Separates the two kinds of failure, for a caller that records the user's problem as a result: `split(result)?`
/// passes a fault on, and gives either the value or the user's problem.
pub fn split<T, E>(result: Result<T, Failure<E>>) -> Result<Result<T, E>, Fault> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Failure::User(error)) => Ok(Err(error)),
        Err(Failure::Fault(fault)) => Err(fault),
    }
}

impl Fault {
    pub fn outage(cause: impl ToString) -> Self {
        Self::Outage { cause: cause.to_string(), retry_after: None }
    }

    pub fn broken(cause: impl ToString) -> Self {
        Self::Broken(cause.to_string())
    }

    /// Returns how long to wait after `failures` faults in a row: up to half a minute in an outage, else half an hour.
    pub fn backoff(&self, failures: u32) -> Duration {
        let doubled = |max: u32| Duration::from_millis(500 << failures.min(max));
        match self {
            Self::Outage { retry_after, .. } => retry_after.unwrap_or(doubled(6)),
            Self::Broken(_) => doubled(12),
        }
    }
}

/// A few more tries within eight seconds, for an answer that a forge works out in the background. They are bounded
/// because the answer may never come, and the pull request's later events wait meanwhile.
#[derive(Default)]
pub struct ShortRetries {
    used: u32,
}

impl ShortRetries {
    /// Waits until the next try is due, or returns `false` at once if none is left.
    pub async fn pause(&mut self) -> bool {
        if self.used == 5 {
            return false;
        }
        tokio::time::sleep(Duration::from_millis(250 << self.used)).await;
        self.used += 1;
        true
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{OutOfMemory, QuotaExceeded, ReadOnlyFilesystem, StorageFull, WouldBlock};
        let error = match error.downcast::<Self>() {
            Ok(fault) => return fault,
            Err(error) => error,
        };
        match error.kind() {
            StorageFull | QuotaExceeded | ReadOnlyFilesystem | OutOfMemory | WouldBlock => Self::outage(error),
            _ => Self::broken(error),
        }
    }
}

/// Runs blocking work on a thread of its own, so that it delays no async task.
pub async fn blocking<T, E>(work: impl FnOnce() -> Result<T, E> + Send + 'static) -> Result<T, E>
where
    T: Send + 'static,
    E: From<std::io::Error> + Send + 'static,
{
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?
}

/// Repeats `attempt` for as long as it ends in an outage. This is for results that must not be lost.
pub async fn retry_outages<T, F: Future<Output = Result<T, Fault>>>(attempt: impl Fn() -> F) -> Result<T, Fault> {
    let mut failures = 0;
    loop {
        match attempt().await {
            Err(fault @ Fault::Outage { .. }) => {
                tracing::warn!(%fault, "cannot store a result yet");
                tokio::time::sleep(fault.backoff(failures)).await;
                failures = failures.saturating_add(1);
            }
            result => return result,
        }
    }
}
