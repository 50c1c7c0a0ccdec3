//! An entity's merged state.

use proptest::prelude::*;
use semel_core::inbox::{EventTime, MergeRule, State, Version};
use serde_json::{Value, json};

use super::{preset, seeded};

#[derive(Clone, Debug)]
struct Arrival {
    time: i64,
    id: Option<String>,
    body: String,
}

/// The state after `arrivals`, which goes through its stored form after each.
fn state_after(arrivals: &[Arrival], rule: &MergeRule) -> String {
    let (mut state, mut newest) = (State::default(), "");
    for Arrival { time, id, body } in arrivals {
        let version = Version::new(EventTime(*time), id.as_deref(), body.as_bytes());
        if state.absorb(&State::of_event(version, body, rule)) {
            newest = body;
        }
        state = serde_json::from_slice(&serde_json::to_vec(&state).unwrap()).unwrap();
    }
    state.render(newest, rule)
}

/// The state after `bodies`, which are given oldest first and arrive newest first.
fn merged(rule: &MergeRule, bodies: impl IntoIterator<Item = String>) -> String {
    let mut arrivals: Vec<_> =
        (0..).zip(bodies).map(|(time, body)| Arrival { time, id: None, body }).collect();
    arrivals.reverse();
    state_after(&arrivals, rule)
}

fn merged_cost(costs: &[Value]) -> Value {
    let bodies = costs.iter().map(|cost| json!({ "data": { "cost": cost } }).to_string());
    serde_json::from_str::<Value>(&merged(&preset("bird").merge_rule(), bodies)).unwrap()["data"]["cost"]
        .take()
}

/// Few times, so that ties are common, and costs that are partial or null.
fn history() -> impl Strategy<Value = Vec<Arrival>> {
    let part = || prop::option::of("[0-9]\\.[0-9]{1,5}");
    let cost = prop::option::of((part(), part()))
        .prop_map(|parts| parts.map(|(a, b)| json!({ "transaction_amount": a, "passthrough_amount": b })));
    prop::collection::vec((0..3_i64, any::<bool>(), cost), 1..7).prop_map(|events| {
        let arrivals = events.into_iter().enumerate().map(|(n, (time, has_id, cost))| Arrival {
            time,
            id: has_id.then(|| format!("e{n}")),
            body: json!({ "n": n, "data": { "cost": cost } }).to_string(),
        });
        arrivals.collect()
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_arrival_order_with_duplicates_gives_the_same_state(
        (once, shuffled) in history().prop_flat_map(|events| {
            (Just(events.clone()), Just([events.clone(), events].concat()).prop_shuffle())
        }),
    ) {
        let rule = preset("bird").merge_rule();
        let state = state_after(&shuffled, &rule);
        prop_assert_eq!(&state, &state_after(&once, &rule));
        let shown = serde_json::from_str::<Value>(&state).unwrap()["n"].as_u64().unwrap();
        prop_assert_eq!(Some(once[shown as usize].time), once.iter().map(|event| event.time).max());
    }
}

#[test]
fn a_cost_keeps_the_newest_value_of_each_part_and_is_summed_in_decimal() {
    let cost = merged_cost(&[
        json!({ "amount": "9.2", "currency_code": "EUR", "transaction_amount": "9", "passthrough_amount": "0.20000" }),
        json!({ "amount": "0.1", "transaction_amount": "0.1", "passthrough_amount": null }),
        Value::Null,
    ]);
    let expected = json!({
        "amount": "0.30000", "currency_code": "EUR", "transaction_amount": "0.1", "passthrough_amount": "0.20000",
    });
    assert_eq!(cost, expected);
}

#[test]
fn priced_at_zero_differs_from_not_priced() {
    let cost =
        merged_cost(&[json!({ "transaction_amount": "1.5" }), json!({ "transaction_amount": "0.00000" })]);
    assert_eq!(cost["amount"], "0.00000");
    assert_eq!(merged_cost(&[Value::Null, Value::Null]), Value::Null);
}

#[test]
fn a_part_that_is_no_decimal_leaves_the_senders_amount() {
    assert_eq!(merged_cost(&[json!({ "amount": "1.0", "transaction_amount": "n/a" })])["amount"], "1.0");
}

#[test]
fn a_merged_object_outlives_its_parent_and_numbers_keep_their_digits() {
    let rule = MergeRule { objects: vec!["/a/b".parse().unwrap()], cost: None };
    let bodies = [r#"{"a":{"b":{"x":0.10},"gone":1}}"#, r#"{"id":12345678901234567890123}"#];
    assert_eq!(
        merged(&rule, bodies.map(String::from)),
        r#"{"id":12345678901234567890123,"a":{"b":{"x":0.10}}}"#
    );
}

#[test]
fn the_greater_id_wins_a_tie() {
    let arrivals = ["2", "3", "1"].map(|id| Arrival { time: 0, id: Some(id.into()), body: id.into() });
    assert_eq!(state_after(&arrivals, &MergeRule::default()), "3");
}
