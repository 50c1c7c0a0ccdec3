//! GitHub: `X-Hub-Signature-256: sha256=…` over the body. The id is not signed.

use http::HeaderMap;

use super::{Encoding, Provider, Signed, set, single_hmac};
use crate::Timestamp;
use crate::inbox::{Event, EventTime, Refusal, SigningKey};

const SIGNATURE: &str = "x-hub-signature-256";
const OLD_SIGNATURE: &str = "x-hub-signature";

/// The objects that have an `updated_at`, the only time in GitHub's events. An event about a
/// comment carries its issue too, so the narrower objects come first.
const OBJECTS: [&str; 7] =
    ["comment", "pull_request", "issue", "discussion", "workflow_run", "check_suite", "milestone"];

#[derive(Debug)]
pub(super) struct GitHub;

/// The kind and id of each object in the event. The event is about the first.
fn objects(event: &Event<'_>) -> impl Iterator<Item = (&'static str, String)> {
    OBJECTS.into_iter().filter_map(|object| Some((object, event.field(&format!("/{object}/id"))?)))
}

impl Provider for GitHub {
    fn read(&self, event: &Event<'_>) -> Result<Signed, Refusal> {
        Ok(Signed { hmacs: single_hmac(event, SIGNATURE, "sha256=", Encoding::Hex)?, ..Signed::default() })
    }

    fn sign(&self, headers: &mut HeaderMap, body: &[u8], key: &SigningKey, _: Timestamp) {
        set(headers, SIGNATURE, format!("sha256={}", hex::encode(key.sign(b"", body))));
        if headers.contains_key(OLD_SIGNATURE) {
            set(headers, OLD_SIGNATURE, format!("sha1={}", hex::encode(key.sign_sha1(body))));
        }
    }

    fn event_id(&self, event: &Event<'_>) -> Option<String> {
        event.header("x-github-delivery").map(str::to_owned)
    }

    /// Ids are unique only within a kind of object, and each kind has its own kind of comment.
    fn entity(&self, event: &Event<'_>) -> Option<String> {
        let mut objects = objects(event);
        Some(match objects.next()? {
            ("comment", id) => format!("{}_comment:{id}", objects.next().map_or("commit", |(kind, _)| kind)),
            (kind, id) => format!("{kind}:{id}"),
        })
    }

    fn time(&self, event: &Event<'_>) -> Option<EventTime> {
        event.time(&[&format!("/{}/updated_at", objects(event).next()?.0)])
    }
}
