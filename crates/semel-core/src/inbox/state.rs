//! An entity's state: its newest event, with the partial data of older ones merged in.
//!
//! Every part of the state is a maximum over the events seen, so neither their order nor duplicates
//! can change the result.

use std::collections::BTreeMap;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{EventTime, Pointer, json};

/// Which objects are combined member by member.
#[derive(Clone, Debug, Default)]
pub struct MergeRule {
    /// Where they are.
    pub objects: Vec<Pointer>,
    /// An object among them whose `amount` is the sum of its members that end in `_amount`.
    pub cost: Option<&'static str>,
}

/// Orders the events of one entity totally: by time, then by id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(EventTime, String);

impl Version {
    /// An event without an id is known by its body, since an id of ours would depend on arrival.
    pub fn new(time: EventTime, event_id: Option<&str>, body: &[u8]) -> Self {
        Self(time, event_id.map_or_else(|| hex::encode(Sha256::digest(body)), str::to_owned))
    }
}

/// One member of a merged object. The derived order is the rule: any value beats null, and then
/// the newer one wins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Member {
    present: bool,
    version: Version,
    json: String,
}

/// All of an entity's state but the newest event's body, which is stored beside it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    newest: Option<Version>,
    objects: BTreeMap<String, BTreeMap<String, Member>>,
}

impl State {
    /// The state of an entity that has had only this event.
    pub fn of_event(version: Version, body: &str, rule: &MergeRule) -> Self {
        let object = |pointer: &Pointer| {
            let members =
                json::members(json::find(body, pointer.as_str())?)?.into_iter().map(|(name, value)| {
                    let json = value.get().to_owned();
                    (name, Member { present: json != "null", version: version.clone(), json })
                });
            Some((pointer.as_str().to_owned(), members.collect()))
        };
        Self { objects: rule.objects.iter().filter_map(object).collect(), newest: Some(version) }
    }

    /// Merges `other` in. Returns whether its newest event, and so its body, is now the newest.
    pub fn absorb(&mut self, other: &Self) -> bool {
        for (pointer, members) in &other.objects {
            let kept = self.objects.entry(pointer.clone()).or_default();
            for (name, member) in members {
                if kept.get(name).is_none_or(|kept| kept < member) {
                    kept.insert(name.clone(), member.clone());
                }
            }
        }
        let newer = other.newest > self.newest;
        if newer {
            self.newest.clone_from(&other.newest);
        }
        newer
    }

    /// The state as JSON, given the newest event's `body`. A body that is not JSON becomes a string.
    pub fn render(&self, body: &str, rule: &MergeRule) -> String {
        if serde_json::from_str::<serde::de::IgnoredAny>(body).is_err() {
            return serde_json::Value::from(body).to_string();
        }
        self.objects.iter().fold(body.to_owned(), |state, (pointer, members)| {
            let total = (rule.cost == Some(pointer)).then(|| total(members)).flatten();
            let mut values: BTreeMap<_, _> =
                members.iter().map(|(name, member)| (name.as_str(), member.json.as_str())).collect();
            values.extend(total.as_deref().map(|total| ("amount", total)));
            json::replace(&state, pointer, &json::object(values.into_iter()))
        })
    }
}

/// The sum of a cost's parts as a JSON string, at the widest of their scales.
fn total(cost: &BTreeMap<String, Member>) -> Option<String> {
    let parts = cost.iter().filter(|(name, member)| name.ends_with("_amount") && member.present);
    let parts: Vec<Decimal> = parts
        .map(|(_, member)| Decimal::from_str_exact(&json::scalar(&member.json)?).ok())
        .collect::<Option<_>>()?;
    let mut sum = parts.iter().try_fold(Decimal::ZERO, |sum, part| sum.checked_add(*part))?;
    sum.rescale(parts.iter().map(Decimal::scale).max()?);
    Some(format!("\"{sum}\""))
}
