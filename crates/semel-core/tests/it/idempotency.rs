//! Properties of keys, scopes, rulings, paths, stored answers, ids and pages.

use std::collections::BTreeSet;

use http::{HeaderMap, HeaderName, Method, StatusCode, Uri};
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use semel_core::digest::Salt;
use semel_core::error::Code;
use semel_core::idempotency::{
    Answer, Caller, Cause, Fingerprint, InvalidKey, Key, KeyDigest, KeyState, OnUnknown, PathRules, Record,
    Ruling, Settlement,
};
use semel_core::page::{Cursor, Page, PageRequest};
use semel_core::{Id, Prefix, Timestamp};

const SALT: Salt = Salt::new([7; 32]);
const CREDENTIAL: &str =
    "cookie|(x-)?(auth|token|session|key|secret|cert|user|tenant|workspace|organization|account)(-id)?";

fn headers(fields: &[(impl AsRef<str>, impl AsRef<str>)]) -> HeaderMap {
    let parse =
        |name: &str, value: &str| (name.parse::<HeaderName>().unwrap(), value.as_bytes().try_into().unwrap());
    fields.iter().map(|(name, value)| parse(name.as_ref(), value.as_ref())).collect()
}

fn presumed(door: &str, key: &str, fields: &[(&str, &str)]) -> Caller {
    Caller::presumed(&SALT, door, &Key::parse(key).unwrap(), &Uri::from_static("/"), &headers(fields))
}

fn fingerprint(body: &str) -> Fingerprint {
    Fingerprint::new(&SALT, &Method::POST, &Uri::from_static("/"), body.as_bytes())
}

fn answers() -> impl Strategy<Value = Answer> {
    let fields = || vec(("x-[a-c]", "[ -~é]{0,20}"), 0..6).prop_map(|fields| headers(&fields));
    (200u16..500, fields(), vec(any::<u8>(), 0..200), fields()).prop_map(
        |(status, headers, body, trailers)| Answer {
            status: StatusCode::from_u16(status).unwrap(),
            headers,
            body: body.into(),
            trailers,
        },
    )
}

/// The page that a store would cut from `ids`.
fn page(ids: &BTreeSet<Id>, request: PageRequest) -> Page<Id> {
    let nearest: Vec<_> = match request.cursor {
        Cursor::First => ids.iter().rev().collect(),
        Cursor::After(id) => ids.range(..id).rev().collect(),
        Cursor::Before(id) => ids.iter().filter(|other| **other > id).collect(),
    };
    Page::cut(nearest.into_iter().take(request.limit + 1).map(|id| (*id, *id)).collect(), request)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_quoted_key_is_the_bare_key(key in "[!#-~]([ -~]{0,253}[!-~])?") {
        let quoted = format!("\"{}\"", key.replace('\\', "\\\\").replace('"', "\\\""));
        let both = headers(&[("idempotency-key", &key), ("idempotency-key", &quoted)]);
        let parsed = Key::from_headers(&both).unwrap().unwrap();
        prop_assert_eq!(parsed.as_str(), key);
    }

    #[test]
    fn a_key_is_measured_in_characters(character in "[aé😀]", length in 250usize..260) {
        let error = Key::parse(&character.repeat(length)).err();
        prop_assert_eq!(error, (length > 255).then_some(InvalidKey::TooLong));
    }

    #[test]
    fn blank_and_unprintable_keys_are_refused(blank in " {0,3}|\" {0,3}\"", control in "a[\\x00-\\x1f\\x7f]b") {
        prop_assert_eq!(Key::parse(&blank), Err(InvalidKey::Empty));
        prop_assert_eq!(Key::parse(&control), Err(InvalidKey::NotText));
    }

    #[test]
    fn a_digest_tells_keys_and_scopes_apart(a in ("[ab]", 0u8..2), b in ("[ab]", 0u8..2)) {
        let digest = |(key, scope): &(String, u8)| KeyDigest::new(&SALT, &Key::parse(key).unwrap(), &[*scope; 16]);
        prop_assert_eq!(digest(&a) == digest(&b), a == b);
        let (lowest, highest) = KeyDigest::range(&SALT, &Key::parse(&a.0).unwrap());
        prop_assert_eq!((lowest..=highest).contains(&digest(&b)), a.0 == b.0);
    }

    #[test]
    fn only_a_random_uuid_is_shared_between_credentials(bytes: [u8; 16], version in 0u8..9, variant in 0u8..4) {
        let mut bytes = bytes;
        (bytes[6], bytes[8]) = (version << 4 | bytes[6] & 0x0f, variant << 6 | bytes[8] & 0x3f);
        let key = uuid::Uuid::from_bytes(bytes).to_string();
        let [one, two] = ["one", "two"].map(|token| presumed("door", &key, &[("authorization", token)]));
        prop_assert_eq!(one.scope == two.scope, variant == 2 && matches!(version, 4 | 7));
        prop_assert_ne!(one.proof, two.proof);
        prop_assert_ne!(one.scope, presumed("other", &key, &[("authorization", "one")]).scope);
    }

    #[test]
    fn every_credential_is_part_of_the_proof(name in CREDENTIAL, one in "[a-m]{1,8}", two in "[n-z]{1,8}") {
        let (name, one, two) = (name.as_str(), one.as_str(), two.as_str());
        let variants: [&[_]; 5] =
            [&[], &[(name, one)], &[(name, two)], &[(name, one), (name, two)], &[(name, two), (name, one)]];
        let proofs = BTreeSet::from(variants.map(|fields| presumed("door", "k", fields).proof));
        prop_assert_eq!(proofs.len(), variants.len());
    }

    #[test]
    fn the_proof_ignores_what_changes_between_tries(
        name in "user-agent|idempotency-key|x-request-id|traceparent|date|x-forwarded-for",
        host in "shop\\.test|\\[::1\\]",
        port: u16,
    ) {
        let first = [("host", host.as_str()), ("x-tenant", "t"), ("cookie", "a=1; b=2")];
        let host = format!("{}:{port}", host.to_uppercase());
        let retry = [("cookie", "a=1"), ("cookie", "b=2"), (&name, "new"), ("x-tenant", "t"), ("host", &host)];
        prop_assert_eq!(presumed("door", "k", &first), presumed("door", "k", &retry));
    }

    #[test]
    fn trusted_scopes_do_not_run_together(a in ("a{0,2}", "a{0,2}"), b in ("a{0,2}", "a{0,2}")) {
        let caller = |(door, identity): &(String, String)| Caller::trusted(&SALT, door, identity.as_bytes());
        prop_assert_eq!(caller(&a) == caller(&b), a == b);
    }

    #[test]
    fn a_ruling_never_runs_twice_and_never_leaks(
        state in select(vec![KeyState::Running, KeyState::Completed, KeyState::Unknown, KeyState::Released]),
        on_unknown in select(vec![OnUnknown::Hold, OnUnknown::Retry]),
        now in 6i64..12,
        same_proof in proptest::bool::weighted(0.8),
        same_request in proptest::bool::weighted(0.8),
        has_answer: bool,
    ) {
        let caller = |token| presumed("door", "k", &[("cookie", token)]);
        let record = Record {
            id: Id::MIN,
            state,
            expires_at: Timestamp::from_micros(10),
            proof: caller("first").proof,
            fingerprint: fingerprint("first"),
            status: Some(201),
            has_answer,
        };
        let which = |same| if same { "first" } else { "other" };
        let (caller, request) = (caller(which(same_proof)), fingerprint(which(same_request)));
        let ruling = record.rule(&caller, &request, on_unknown, Timestamp::from_micros(now));

        let binds = now < 10 && state != KeyState::Released;
        let is_retry = binds && same_proof && same_request;
        let may_repeat = state == KeyState::Unknown && on_unknown == OnUnknown::Retry;
        let refused = |code| matches!(&ruling, Ruling::Refuse(problem) if problem.code == code);
        prop_assert_eq!(ruling == Ruling::Run, !binds || (is_retry && may_repeat));
        prop_assert_eq!(ruling == Ruling::Replay, is_retry && state == KeyState::Completed && has_answer);
        prop_assert_eq!(ruling == Ruling::Wait, is_retry && state == KeyState::Running);
        prop_assert_eq!(refused(Code::CredentialChanged), binds && !same_proof);
        prop_assert_eq!(refused(Code::IdempotencyKeyReuse), binds && same_proof && !same_request);
        prop_assert_eq!(refused(Code::OutcomeUnknown), is_retry && state == KeyState::Unknown && !may_repeat);
    }

    #[test]
    fn every_spelling_of_a_path_needs_a_key(
        path in "/{1,2}(\\./|x/\\.\\./)?(p|P|%70)ay(/{1,2}[a-z]{0,3}){0,2}",
        other in "/(pays|x/pay|pay/\\.\\./x|pa)",
    ) {
        let mut rules = PathRules::default();
        rules.require("/pay/*");
        prop_assert!(rules.requires_key(&path) && !rules.requires_key(&other));
    }

    #[test]
    fn a_pattern_means_the_same_to_both_rules(pattern in "\\*?(/[ab*]){1,2}", path in "(/[ab]){1,3}") {
        let mut rules = PathRules::default();
        rules.require(&pattern);
        rules.exclude(&pattern);
        prop_assert_eq!(rules.requires_key(&path), rules.excludes(&path));
    }

    #[test]
    fn only_the_exact_spelling_is_excluded(
        path in "/login(/[a-z]{0,3}){0,2}",
        other in "/Login|//login|/logins|/login/(\\.|%2e){2};?/pay",
    ) {
        let mut rules = PathRules::default();
        rules.exclude("/login/*");
        prop_assert!(rules.excludes(&path) && !rules.excludes(&other));
    }

    #[test]
    fn a_stored_answer_is_the_answer_without_private_headers(answer in answers()) {
        let mut sent = answer.clone();
        let private = [("set-cookie", "a=b"), ("connection", "x-hop"), ("x-hop", "1"), ("keep-alive", "1")];
        sent.headers.extend(headers(&private));
        sent.trailers.extend(headers(&private));
        prop_assert_eq!(Answer::decode(&sent.encode().into()), Some(answer));
    }

    #[test]
    fn a_stored_answer_that_ends_before_its_body_is_refused(answer in answers(), cut: Index) {
        let mut stored = answer.encode();
        stored.truncate(cut.index(stored.len() - answer.body.len()));
        prop_assert_eq!(Answer::decode(&stored.into()), None);
    }

    #[test]
    fn an_id_keeps_its_value_and_order_as_text(a: [u8; 16], b: [u8; 16]) {
        let (a, b) = (Id::from_bytes(a), Id::from_bytes(b));
        let text = Prefix::KEY.format(a);
        prop_assert_eq!(Prefix::KEY.parse(&text.to_uppercase()), Some(a));
        prop_assert_eq!(text.cmp(&Prefix::KEY.format(b)), a.cmp(&b));
        prop_assert_eq!(Prefix::CURSOR.parse(&text), None);
    }

    #[test]
    fn malformed_ids_are_refused(text in "key_([0-7]{0,25}|[0-7]{27}|[89a-h][0-7]{25}|[0-7]{25}[ilou_-])") {
        prop_assert_eq!(Prefix::KEY.parse(&text), None);
    }

    #[test]
    fn pages_cover_a_list_once_in_either_direction(
        ids in btree_set(any::<[u8; 16]>().prop_map(Id::from_bytes), 0..20),
        limit in 1usize..8,
    ) {
        let limit = limit.to_string();
        let ask = |after: Option<&str>, before: Option<&str>| {
            page(&ids, PageRequest::parse(Some(&limit), after, before).unwrap())
        };
        let mut current = ask(None, None);
        prop_assert!(current.prev_cursor.is_none());
        let mut listed = current.data.clone();
        while let Some(cursor) = &current.next_cursor {
            let next = ask(Some(cursor), None);
            prop_assert_eq!(&ask(None, next.prev_cursor.as_deref()).data, &current.data);
            listed.extend(&next.data);
            current = next;
        }
        prop_assert!(listed.iter().eq(ids.iter().rev()));
    }
}

#[test]
fn every_status_has_its_settlement() {
    for code in 200..600 {
        let status = StatusCode::from_u16(code).unwrap();
        let expected = match code {
            502 => Some(Settlement::Unknown(Some(status), Cause::UpstreamStatus)),
            307 | 308 | 401 | 403 | 408 | 425 | 429 | 500.. => Some(Settlement::Free),
            _ => None,
        };
        assert_eq!(Settlement::of_status(status, &[StatusCode::BAD_GATEWAY]), expected);
    }
}

#[test]
fn a_lease_ends_at_its_deadline() {
    let at = |state: KeyState, now| state.at(Timestamp::from_micros(10), Timestamp::from_micros(now));
    assert_eq!((at(KeyState::Running, 9), at(KeyState::Running, 10)), (KeyState::Running, KeyState::Unknown));
    assert_eq!(at(KeyState::Completed, 10), KeyState::Completed);
}
