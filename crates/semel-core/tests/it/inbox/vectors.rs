//! Requests that the providers' own verifiers accept or refuse. The `v1a` ones follow the
//! specification, since no reference library reads them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use semel_core::Timestamp;
use semel_core::inbox::Event;
use serde::Deserialize;

use super::{headers, preset, verifier};

#[derive(Deserialize)]
struct Vector {
    provider: String,
    case: String,
    #[serde(alias = "public_key")]
    secret: String,
    headers: BTreeMap<String, String>,
    body_base64: String,
    signed_at: Option<i64>,
    valid: bool,
    event_ids: Vec<String>,
    expected_response_body: Option<String>,
}

#[test]
fn every_vector_gets_its_verdict() {
    let vectors: Vec<Vector> = serde_json::from_str(include_str!("provider-vectors.json")).unwrap();
    assert_eq!(vectors.len(), 73);
    for vector in vectors {
        let name = format!("{} {}", vector.provider, vector.case);
        let verifier = verifier(preset(vector.provider.trim_end_matches("-v1a")), &vector.secret);
        let headers = headers(vector.headers.iter().map(|(name, value)| (&**name, &**value)));
        let body = STANDARD.decode(&vector.body_base64).unwrap();
        let event = Event::new(&headers, &body);

        let verdict = verifier.verify(&event, Timestamp::from_seconds(vector.signed_at.unwrap_or_default()));
        assert_eq!(verdict.is_ok(), vector.valid, "{name}: {verdict:?}");
        if vector.valid {
            assert_eq!(Vec::from_iter(verifier.provider.event_id(&event)), vector.event_ids, "{name}");
            assert_eq!(verifier.provider.handshake(&event), vector.expected_response_body, "{name}");
        }
    }
}
