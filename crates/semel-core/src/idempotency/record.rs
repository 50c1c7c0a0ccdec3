//! What a request gets when its key is already on record.

use super::{Caller, Fingerprint};
use crate::digest::Digest;
use crate::error::{Code, Problem};
use crate::{Id, Prefix, Timestamp};

crate::worded_enum! {
    /// Where a key stands.
    pub enum KeyState {
        /// Its request is running, under a lease.
        Running = "running",
        /// Its request is over, and retries are answered from the record.
        Completed = "completed",
        /// Its request was sent, and nobody knows whether it took effect.
        Unknown = "unknown",
        /// It was unknown, and has been freed for a retry.
        Released = "released",
    }
}

impl KeyState {
    /// The state at `now`. A running key whose lease has lapsed is unknown without anyone having to
    /// write that down, since the node that would have done so is gone.
    #[must_use]
    pub fn at(self, lease_until: Timestamp, now: Timestamp) -> Self {
        if self == Self::Running && lease_until <= now { Self::Unknown } else { self }
    }
}

crate::worded_enum! {
    /// What a retry of an unknown key does.
    #[derive(Default)]
    pub enum OnUnknown {
        /// It is refused until an operator resolves the key.
        #[default]
        Hold = "hold",
        /// It runs. Only for upstreams that deduplicate on the key themselves.
        Retry = "retry",
    }
}

/// What the ledger knows of a key.
#[derive(Clone, Debug)]
pub struct Record {
    /// The record's id.
    pub id: Id,
    /// Its state, with the lease already judged.
    pub state: KeyState,
    /// When its window ends.
    pub expires_at: Timestamp,
    /// What the first caller showed.
    pub proof: Option<Digest>,
    /// What the first caller asked for.
    pub fingerprint: Fingerprint,
    /// The status of the answer, if one came.
    pub status: Option<u16>,
    /// Whether the answer is stored.
    pub has_answer: bool,
}

/// What to do with a request whose key is on record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ruling {
    /// The record no longer binds the key: take the key over and run.
    Run,
    /// The original is running.
    Wait,
    /// Answer from the record.
    Replay,
    /// Neither run nor replay.
    Refuse(Problem),
}

impl Ruling {
    /// The answer for a request that has waited as long as it may.
    pub fn still_running() -> Problem {
        let message =
            "The first request with this Idempotency-Key is still running. Retry with the same key.";
        Problem::new(Code::RequestInProgress, message)
    }
}

impl Record {
    /// Rules on a request that has this record's key and scope.
    pub fn rule(
        &self,
        caller: &Caller,
        request: &Fingerprint,
        on_unknown: OnUnknown,
        now: Timestamp,
    ) -> Ruling {
        if self.expires_at <= now || self.state == KeyState::Released {
            return Ruling::Run;
        }
        // First, so that a stranger learns nothing about the original request.
        if self.proof != caller.proof {
            return Ruling::Refuse(Problem::new(
                Code::CredentialChanged,
                "This Idempotency-Key was first used with other credentials, so the request was neither run \
                 nor replayed. Retry with the first credentials, or configure `scope` so that retries are \
                 recognized when credentials change.",
            ));
        }
        let differences = self.fingerprint.differences(request);
        if !differences.is_empty() {
            let parts = differences.join(" and ");
            return Ruling::Refuse(Problem::new(
                Code::IdempotencyKeyReuse,
                format!(
                    "This Idempotency-Key was first used with a different {parts}. A new request needs a new key."
                ),
            ));
        }
        match (self.state, on_unknown) {
            (KeyState::Running, _) => Ruling::Wait,
            (KeyState::Completed, _) if self.has_answer => Ruling::Replay,
            (KeyState::Completed, _) => Ruling::Refuse(self.not_retained()),
            (KeyState::Unknown, OnUnknown::Hold) => Ruling::Refuse(self.outcome_unknown()),
            (KeyState::Unknown, OnUnknown::Retry) | (KeyState::Released, _) => Ruling::Run,
        }
    }

    fn not_retained(&self) -> Problem {
        let status = self.status.map(|status| format!(" with status {status}")).unwrap_or_default();
        let message = format!(
            "The first request with this Idempotency-Key finished{status}, but its answer was not kept. \
             It was not run again."
        );
        Problem { original_status: self.status, ..Problem::new(Code::ResponseNotRetained, message) }
    }

    fn outcome_unknown(&self) -> Problem {
        let message = format!(
            "The first request with this Idempotency-Key was sent but never answered, so it may have taken \
             effect. It was not run again. An operator can resolve {}.",
            Prefix::KEY.format(self.id)
        );
        Problem::new(Code::OutcomeUnknown, message)
    }
}
