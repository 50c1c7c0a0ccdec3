//! Signing, freshness and secrets.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use proptest::prelude::*;
use semel_core::inbox::providers::{self, Encoding, Hmac, Provider, ProviderName};
use semel_core::inbox::{Event, InvalidSecret, Refusal, Verifier};
use semel_core::{Timestamp, Word};

use super::{headers, preset, seeded, verifier};

const SECRET: &str = "whsec_c2VjcmV0";
const NOW: Timestamp = Timestamp::from_seconds(1_767_225_600);

fn hmac(prefix: &str, encoding: Encoding) -> Arc<dyn Provider> {
    let (header, prefix) = ("x-signature".parse().unwrap(), prefix.parse().unwrap());
    Arc::new(Hmac { header, prefix, encoding, id: None })
}

fn every_provider() -> impl Iterator<Item = Arc<dyn Provider>> {
    let presets = ProviderName::ALL.iter().filter_map(|name| providers::preset(*name));
    presets.chain([hmac("", Encoding::Hex), hmac("HMAC ", Encoding::Base64)])
}

fn sign(provider: &dyn Provider, secret: &str, mut headers: HeaderMap, body: &[u8]) -> HeaderMap {
    headers.insert("webhook-id", "e1".parse().unwrap());
    provider.sign(&mut headers, body, &provider.secret(secret).unwrap().into_signing_key().unwrap(), NOW);
    headers
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_is_signed_verifies_until_a_byte_or_the_secret_changes(
        mut body in prop::collection::vec(any::<u8>(), 1..64),
        changed in any::<prop::sample::Index>(),
    ) {
        for provider in every_provider() {
            let headers = sign(&*provider, SECRET, HeaderMap::new(), &body);
            let verify = |secret, body: &[u8]| {
                verifier(Arc::clone(&provider), secret).verify(&Event::new(&headers, body), NOW).map(drop)
            };
            prop_assert_eq!(verify(SECRET, &body), Ok(()), "{:?}", provider);
            prop_assert_eq!(verify("whsec_b3RoZXI=", &body), Err(Refusal::BadSignature));
            *changed.get_mut(&mut body) ^= 1;
            prop_assert_eq!(verify(SECRET, &body), Err(Refusal::BadSignature));
        }
    }

    #[test]
    fn a_made_up_header_is_refused(value in "(v1|v1a|v0|t|ts|h1|sha256|[=,; ]|-?[0-9]{1,25}|[a-f]{2}){0,8}") {
        for provider in every_provider() {
            let genuine = sign(&*provider, SECRET, HeaderMap::new(), b"{}");
            let verifier = verifier(provider, SECRET);
            for name in genuine.keys().filter(|name| *name != "webhook-id") {
                let mut headers = genuine.clone();
                headers.insert(name, value.parse().unwrap());
                let verdict = verifier.verify(&Event::new(&headers, b"{}"), NOW);
                prop_assert!(verdict.is_err(), "{}", name);
            }
        }
    }
}

#[test]
fn a_timestamp_passes_up_to_the_tolerance_either_way() {
    let (limit, second) = (Verifier::DEFAULT_TOLERANCE, Duration::from_secs(1));
    for name in ["standard-webhooks", "bird", "svix", "stripe", "slack", "paddle"] {
        let headers = sign(&*preset(name), SECRET, HeaderMap::new(), b"{}");
        let at = |now| verifier(preset(name), SECRET).verify(&Event::new(&headers, b"{}"), now);
        assert_eq!(at(NOW + limit), Ok(second), "{name}");
        assert_eq!(at(NOW - limit), Ok(limit * 2 + second), "{name}");
        assert_eq!(at(NOW + limit + second), Err(Refusal::TooOld(limit + second)), "{name}");
        assert_eq!(at(NOW - limit - second), Err(Refusal::TooNew(limit + second)), "{name}");
    }
}

#[test]
fn signing_afresh_replaces_every_signature_that_came() {
    let cases = [
        ("svix", ["svix-signature", "svix-timestamp"]),
        ("github", ["x-hub-signature-256", "x-hub-signature"]),
        ("shopify", ["x-shopify-hmac-sha256", "shopify-hmac-sha256"]),
    ];
    for (name, signatures) in cases {
        let old = headers(signatures.map(|header| (header, "old")).into_iter().chain([("svix-id", "e1")]));
        let fresh = sign(&*preset(name), SECRET, old, b"{}");
        assert!(fresh.values().all(|value| value != "old"), "{fresh:?}");
        assert!(verifier(preset(name), SECRET).verify(&Event::new(&fresh, b"{}"), NOW).is_ok(), "{name}");
    }
}

/// Test case 2 of RFC 4231 and of RFC 2202.
#[test]
fn plain_hmacs_match_the_published_values() {
    let body = b"what do ya want for nothing?";
    let generic = sign(&*hmac("sha256=", Encoding::Hex), "Jefe", HeaderMap::new(), body);
    assert_eq!(
        generic["x-signature"],
        "sha256=5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
    );
    let github = sign(&*preset("github"), "Jefe", headers([("x-hub-signature", "old")]), body);
    assert_eq!(github["x-hub-signature"], "sha1=effcdf6ae5eb2fa2d27416d5f184df9c259a7c79");
}

#[test]
fn an_unsigned_id_cannot_stand_in_for_a_signed_one() {
    let headers = sign(&*preset("svix"), SECRET, headers([("svix-id", "unsigned")]), b"{}");
    assert_eq!(preset("svix").event_id(&Event::new(&headers, b"{}")).unwrap(), "e1");
}

#[test]
fn an_unusable_secret_is_refused() {
    for provider in every_provider() {
        assert_eq!(provider.secret(" \n").unwrap_err(), InvalidSecret::Empty, "{provider:?}");
    }
    for (name, secret, why) in [
        ("stripe", "whsec_", InvalidSecret::Empty),
        ("bird", "whsec_", InvalidSecret::Empty),
        ("svix", "whsec_not base64!", InvalidSecret::NotBase64),
        ("standard-webhooks", "whpk_c2hvcnQ=", InvalidSecret::BadPublicKey),
        ("standard-webhooks", "whsk_c2VjcmV0", InvalidSecret::PrivateKey),
    ] {
        assert_eq!(preset(name).secret(secret).unwrap_err(), why, "{name} {secret}");
    }
}
