//! A request that failed.

use datafusion::common::DataFusionError;
use http::StatusCode;

use crate::runtime::ErrorKind;

pub(super) const TOKEN_EXPIRED: u16 = 419;

pub(super) struct Failure {
    /// `None` if no reply came.
    pub(super) status: Option<StatusCode>,
    /// Whether the server may have acted on the request.
    pub(super) is_in_doubt: bool,
    pub(super) kind: ErrorKind,
    pub(super) message: String,
}

impl Failure {
    pub(super) fn unsent(kind: ErrorKind, message: String) -> Self {
        Self { status: None, is_in_doubt: false, kind, message }
    }

    pub(super) fn sent(status: Option<StatusCode>, is_in_doubt: bool, message: String) -> Self {
        let kind = match status.map(|status| status.as_u16()) {
            Some(401 | 403 | TOKEN_EXPIRED) => ErrorKind::Denied,
            Some(404) => ErrorKind::NotFound,
            Some(409) => ErrorKind::AlreadyExists,
            Some(405 | 406 | 501) => ErrorKind::Unsupported,
            None | Some(408 | 429 | 500..) => ErrorKind::Unavailable,
            Some(_) => ErrorKind::Invalid,
        };
        Self { status, is_in_doubt, kind, message }
    }

    /// The failure of a request that had to come before ours, which therefore was not sent.
    pub(super) fn beforehand(self) -> Self {
        // OAuth answers wrong credentials with 400.
        Self::unsent(if self.kind == ErrorKind::Invalid { ErrorKind::Denied } else { self.kind }, self.message)
    }

    /// Whether the server has said this, and has done nothing.
    pub(super) fn is(&self, status: StatusCode) -> bool {
        self.status == Some(status) && !self.is_in_doubt
    }

    /// Whether the server might take the request in another form. Servers say so in many ways.
    pub(super) fn may_be_of_form(&self) -> bool {
        !self.is_in_doubt && self.status.is_some_and(|status| matches!(status.as_u16(), 400 | 405 | 406 | 422 | 501))
    }
}

impl From<Failure> for DataFusionError {
    fn from(failure: Failure) -> Self {
        failure.kind.error(failure.message)
    }
}
