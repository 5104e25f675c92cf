use kube::core::Status;
use std::time::Duration;

/// Why a request or a cycle failed.
#[derive(Clone, Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the message of each variant documents it")]
pub enum Error {
    #[error("cannot set up the connection to the cluster: {0}")]
    Config(String),
    #[error("cannot reach the API server at {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("cannot {action}: timed out after {}s", .waited.as_secs())]
    Timeout { action: String, waited: Duration },
    #[error("RBAC permission denied: cannot {action}: {message}")]
    Forbidden { action: String, message: String },
    #[error("cannot {action}: {} (HTTP {})", .status.message, .status.code)]
    Refused { action: String, status: Box<Status>, retry_after: Option<Duration> },
    #[error("cannot {action}: {cause}")]
    Decode { action: String, cause: String },
    #[error("the cache has been stale for {}s: {cause}", .waited.as_secs())]
    Stale { waited: Duration, cause: String },
    #[error("cannot serve HTTPS: {0}")]
    Serve(String),
    #[error("cannot query Prometheus: {0}")]
    Prometheus(String),
    #[error("cannot write the snapshot: {0}")]
    Output(String),
    #[error("cannot drain: {0}")]
    Drain(String),
    #[error("the leader lease was lost before the cycle had ended")]
    LeaseLost,
    #[error("{count} of the evictions failed; the first: {first}")]
    Evictions { count: usize, first: Box<Error> },
}

impl Error {
    pub(crate) fn decode(action: &str, cause: impl ToString) -> Self {
        Self::Decode { action: action.to_owned(), cause: cause.to_string() }
    }
    pub(crate) fn code(&self) -> Option<u16> {
        match self {
            Self::Forbidden { .. } => Some(403),
            Self::Refused { status, .. } => Some(status.code),
            _ => None,
        }
    }

    /// Whether the API server is unreachable, as opposed to rejecting one request.
    pub(crate) fn is_connection_failure(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Timeout { .. } | Self::Stale { .. })
    }

    /// Whether the same request may succeed a moment later.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. }) || matches!(self.code(), Some(429 | 500..))
    }

    /// Describes the error without any server's text or address, which may identify the caller.
    pub(crate) fn describe_anonymously(&self) -> String {
        match self {
            Self::Forbidden { action, .. } => format!("cannot {action}: RBAC permission denied"),
            Self::Refused { action, status, .. } => format!("cannot {action}: HTTP {}", status.code),
            Self::Decode { action, .. } => format!("cannot {action}: failed to decode the response"),
            Self::Unreachable { .. } => "cannot reach the API server".to_owned(),
            Self::Prometheus(_) => "cannot query Prometheus".to_owned(),
            other => other.to_string(),
        }
    }

    /// Returns the retry delay that the server requested.
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused { retry_after, .. } => *retry_after,
            _ => None,
        }
    }
}
