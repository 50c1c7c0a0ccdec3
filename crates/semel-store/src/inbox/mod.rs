//! Received webhooks.
//!
//! [`Accept`] commits an event's id, its payload, its job and its entity's state together, so an
//! event is either a duplicate for good or not there at all. The unique index on the id decides
//! between concurrent copies.
//!
//! ```text
//!  pending ──► done ───────┐
//!     ▲  └───► dead ──► discarded
//!     └── retry, from any of them
//! ```
//!
//! An event is pending exactly while it has a job. Only done and discarded events are pruned.

mod accept;
mod events;
mod repair;
mod state;
mod subjects;

use std::sync::Arc;

pub use accept::{Accept, Accepted, NewEvent};
pub use events::{EventFilter, EventInfo, Payload, find, list, payload};
pub use repair::{discard, retry};
use semel_core::digest::{Digest, Salt};
pub use state::state;
pub use subjects::{Delivery, InboxJobs};

use crate::prune::Expiry;

const LANE_PREFIX: &str = "inbox/";

/// The lane of a source's jobs.
pub fn lane_of(source: &str) -> Arc<str> {
    format!("{LANE_PREFIX}{source}").into()
}

/// The source whose jobs are in `lane`.
pub fn source_of(lane: &str) -> Option<&str> {
    lane.strip_prefix(LANE_PREFIX)
}

fn id_digest(salt: &Salt, source: &str, event_id: &str) -> Digest {
    salt.digest("event id", [source.as_bytes(), event_id.as_bytes()])
}

fn entity_digest(salt: &Salt, source: &str, entity: &str) -> Digest {
    salt.digest("entity", [source.as_bytes(), entity.as_bytes()])
}

pub(crate) const EXPIRIES: &[Expiry] = &[
    Expiry {
        due: "SELECT id FROM semel.inbox_events WHERE finished_at <= $1 ORDER BY finished_at",
        cutoff: |now, retention| now - retention.history,
        deletes: &[
            "DELETE FROM semel.inbox_events WHERE id = $1",
            "DELETE FROM semel.inbox_payloads WHERE id = $1",
            "DELETE FROM semel.attempts WHERE job = $1",
        ],
    },
    Expiry {
        due: "SELECT digest FROM semel.inbox_ids WHERE kept_from <= $1 ORDER BY kept_from",
        cutoff: |now, retention| now - retention.event_ids,
        deletes: &["DELETE FROM semel.inbox_ids WHERE digest = $1"],
    },
    Expiry {
        due: "SELECT digest FROM semel.inbox_states WHERE last_event_at <= $1 ORDER BY last_event_at",
        cutoff: |now, retention| now - retention.event_ids,
        deletes: &["DELETE FROM semel.inbox_states WHERE digest = $1"],
    },
    Expiry {
        due: "SELECT digest FROM semel.inbox_marks WHERE attempted_at <= $1 ORDER BY attempted_at",
        cutoff: |now, retention| now - retention.event_ids,
        deletes: &["DELETE FROM semel.inbox_marks WHERE digest = $1"],
    },
];
