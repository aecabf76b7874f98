//! A request that failed.

use http::StatusCode;

pub(super) struct Failure {
    /// `None` if no reply came.
    pub(super) status: Option<StatusCode>,
    /// Whether the server may have acted on the request.
    pub(super) is_in_doubt: bool,
    pub(super) message: String,
}

impl Failure {
    pub(super) fn unsent(message: String) -> Self {
        Self { status: None, is_in_doubt: false, message }
    }

    /// The failure of a request that had to come before ours, which therefore was not sent.
    pub(super) fn beforehand(self) -> Self {
        Self::unsent(self.message)
    }

    pub(super) fn is(&self, status: StatusCode) -> bool {
        self.status == Some(status)
    }
}
