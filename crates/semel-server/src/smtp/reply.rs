//! Replies, and Semel's errors as replies.

use semel::{Code, Problem};

const LONGEST_TEXT: usize = 480;

/// One reply line, without its line break.
#[derive(Clone, Debug)]
pub(super) struct Reply(pub String);

/// A client's text can stand in a reply, so it is cut down to one line of printable ASCII.
impl<T: AsRef<str>> From<T> for Reply {
    fn from(text: T) -> Self {
        let printable =
            |character: char| if character.is_ascii_graphic() || character == ' ' { character } else { '?' };
        Self(text.as_ref().chars().take(LONGEST_TEXT).map(printable).collect())
    }
}

impl Reply {
    pub(super) fn is_error(&self) -> bool {
        self.0.starts_with(['4', '5'])
    }

    pub(super) fn of_problem(problem: &Problem) -> Self {
        Self::of_error(problem.code.code(), &problem.message)
    }

    /// What passes by itself is a 4xx, so that the client sends the message again.
    pub(super) fn of_error(code: &str, message: &str) -> Self {
        let known =
            Code::ALL.iter().copied().find(|known| known.code() == code).unwrap_or(Code::InternalError);
        let (status, known) = match known {
            Code::IdempotencyKeyReuse | Code::InvalidRequest => ("554 5.6.0", known),
            Code::ValidationError | Code::Forbidden | Code::NotFound => ("550 5.7.1", known),
            Code::Unauthorized => ("530 5.7.0", known),
            Code::PayloadTooLarge => ("552 5.3.4", known),
            Code::RateLimited => ("452 4.7.0", known),
            // As over HTTP: what a write could not read, it could not read before running.
            Code::ServiceUnavailable => ("451 4.3.0", Code::IdempotencyUnavailable),
            _ => ("451 4.3.0", known),
        };
        format!("{status} {} {}: {message}", known.code(), known.name()).into()
    }
}
