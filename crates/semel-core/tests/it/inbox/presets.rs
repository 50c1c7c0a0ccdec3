//! Where events name their entity and time.

use http::HeaderMap;
use semel_core::inbox::{Event, EventTime, OrderRule, Position};

use super::{headers, preset};

const TIME: &str = "2026-01-01T00:00:00Z";

/// The position of `body`, in which `TIME` stands for the time.
fn position(rule: &OrderRule, provider: &str, headers: &HeaderMap, body: &str) -> Option<Position> {
    rule.position(&*preset(provider), &Event::new(headers, body.replace("TIME", TIME).as_bytes()))
}

fn at(entity: &str) -> Option<Position> {
    Some(Position { entity: entity.into(), time: EventTime::parse(TIME).unwrap() })
}

#[test]
fn each_preset_knows_its_entity_and_time() {
    for (provider, entity, body) in [
        ("bird", "s1", r#"{"timestamp":"TIME","data":{"sms_id":"s1"}}"#),
        ("bird", "m1:r1", r#"{"timestamp":"TIME","data":{"recipient_id":"r1","email_id":"m1"}}"#),
        ("svix", "u1", r#"{"timestamp":1767225600000,"data":{"id":"u1"}}"#),
        ("svix", "m1", r#"{"created_at":"TIME","data":{"email_id":"m1"}}"#),
        ("stripe", "c1", r#"{"id":"e1","created":1767225600,"data":{"object":{"id":"c1","created":1}}}"#),
        ("stripe", "c1", r#"{"id":"e1","created":"TIME","related_object":{"id":"c1"}}"#),
        ("paddle", "c1", r#"{"occurred_at":"TIME","data":{"id":"c1"}}"#),
        ("github", "issue:7", r#"{"issue":{"id":7,"updated_at":"TIME"}}"#),
        ("github", "pull_request:7", r#"{"pull_request":{"id":7,"updated_at":"TIME"}}"#),
        ("github", "issue_comment:7", r#"{"issue":{"id":1},"comment":{"id":7,"updated_at":"TIME"}}"#),
        (
            "github",
            "discussion_comment:7",
            r#"{"discussion":{"id":1},"comment":{"id":7,"updated_at":"TIME"}}"#,
        ),
        ("github", "commit_comment:7", r#"{"comment":{"id":7,"updated_at":"TIME"}}"#),
        ("slack", "T:C:1.5", r#"{"team_id":"T","event_time":1767225600,"event":{"channel":"C","ts":"1.5"}}"#),
        (
            "slack",
            "T:C:1.5",
            r#"{"team_id":"T","event":{"channel":"C","ts":"9.9","message":{"ts":"1.5"},"event_ts":"1767225600.000000"}}"#,
        ),
    ] {
        assert_eq!(position(&OrderRule::default(), provider, &HeaderMap::new(), body), at(entity), "{body}");
    }
}

#[test]
fn shopify_has_its_shop_topic_and_time_in_either_family_of_headers() {
    for prefix in ["x-shopify", "shopify"] {
        let names = ["shop-domain", "topic", "triggered-at"].map(|name| format!("{prefix}-{name}"));
        let headers = headers(names.iter().map(String::as_str).zip(["shop.test", "orders/paid", TIME]));
        // A float could not hold this id.
        let found = position(&OrderRule::default(), "shopify", &headers, r#"{"id":9007199254740993}"#);
        assert_eq!(found, at("shop.test:orders:9007199254740993"));
    }
}

#[test]
fn a_form_is_read_through_its_payload_field() {
    let form = headers([("content-type", "application/x-www-form-urlencoded; charset=utf-8")]);
    let body = "payload=%7B%22issue%22%3A%7B%22id%22%3A7%2C+%22updated_at%22%3A%22TIME%22%7D%7D";
    assert_eq!(position(&OrderRule::default(), "github", &form, body), at("issue:7"));
}

#[test]
fn the_unsigned_content_type_cannot_change_an_events_id() {
    let json = r#" {"id":"real","note":"&payload=%7B%22id%22:%22forged%22%7D&"}"#;
    let form = "payload=%7B%22id%22:%22real%22%7D";
    for content_type in ["application/json", "application/x-www-form-urlencoded"] {
        let headers = headers([("content-type", content_type)]);
        for body in [json, &format!("\u{feff}{json}"), form] {
            let id = preset("stripe").event_id(&Event::new(&headers, body.as_bytes()));
            assert_eq!(id.as_deref(), Some("real"), "{content_type} {body}");
        }
    }
}

#[test]
fn pointers_replace_the_preset() {
    let entity = ["/a~1b", "/absent", "/list/1"].map(|pointer| pointer.parse().unwrap());
    let rule = OrderRule { entity: Some(entity.into()), time: "/at".parse().ok(), merge: None };
    let body = r#"{"a/b":"\u00e9","list":[1,2],"at":"TIME","created":1,"data":{"object":{"id":"c1"}}}"#;
    assert_eq!(position(&rule, "stripe", &HeaderMap::new(), body), at("é:2"));
}

#[test]
fn without_an_entity_or_a_time_an_event_is_unordered() {
    for body in [
        "",
        "not JSON",
        "[]",
        r#"{"timestamp":"TIME","data":{"sms_id":"s1"}"#,
        r#"{"timestamp":"TIME","data":{"sms_id":null}}"#,
        r#"{"timestamp":"TIME","data":{"sms_id":""}}"#,
        r#"{"timestamp":"yesterday","data":{"sms_id":"s1"}}"#,
        r#"{"data":{"sms_id":"s1"}}"#,
        &"[".repeat(100_000),
    ] {
        assert_eq!(position(&OrderRule::default(), "bird", &HeaderMap::new(), body), None, "{body:.80}");
    }
}
