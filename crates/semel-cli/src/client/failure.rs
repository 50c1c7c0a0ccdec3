//! How a command ends when it does not succeed.

use std::process::ExitCode;

use semel_client::{Error, ErrorKind};

use super::output::note;

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Whoever read the output has all that they want.
    ClosedPipe = 0,
    Other = 1,
    Usage = 2,
    NotFound = 3,
    Auth = 4,
    Conflict = 5,
    GaveUp = 6,
    Interrupted = 130,
}

#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    message: String,
    advice: Vec<String>,
}

impl Failure {
    pub fn new(exit: Exit, message: impl Into<String>) -> Self {
        Self { exit, message: message.into(), advice: Vec::new() }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Exit::Usage, message)
    }

    pub fn other(message: impl Into<String>) -> Self {
        Self::new(Exit::Other, message)
    }

    /// Adds a line that says what to do.
    pub fn advise(mut self, line: impl Into<String>) -> Self {
        self.advice.push(line.into());
        self
    }

    pub fn report(self) -> ExitCode {
        if self.exit != Exit::ClosedPipe {
            note(&format!("semel: {}", self.message));
            self.advice.iter().for_each(|line| note(line));
        }
        ExitCode::from(self.exit as u8)
    }
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        let exit = match error.kind() {
            ErrorKind::Invalid(_) => Exit::Usage,
            ErrorKind::GaveUp { .. } => Exit::GaveUp,
            ErrorKind::Refused(response) => match response.status.as_u16() {
                // A gateway with `errors = "ietf"` gives a reused key 422.
                _ if response.error().is_some_and(|error| error.code == "E01005") => Exit::Conflict,
                400 | 413 | 422 => Exit::Usage,
                404 | 410 => Exit::NotFound,
                401 | 403 => Exit::Auth,
                409 | 412 | 428 => Exit::Conflict,
                _ => Exit::Other,
            },
            _ => Exit::Other,
        };
        Self::new(exit, error.to_string())
    }
}
