//! Telling an entity's older events from its newer ones.

use std::cmp::Ordering;

use super::providers::Provider;
use super::{Event, EventTime, MergeRule, Pointer};
use crate::Id;

/// Where a source's events name their entity and time. What is left out comes from the provider.
#[derive(Clone, Debug, Default)]
pub struct OrderRule {
    /// The values found here, joined with `:`, name the entity.
    pub entity: Option<Vec<Pointer>>,
    /// Where the event's time is.
    pub time: Option<Pointer>,
    /// The objects that are combined member by member in the entity's state.
    pub merge: Option<Vec<Pointer>>,
}

/// An event's place in its entity's history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    /// What the event is about.
    pub entity: String,
    /// When it happened.
    pub time: EventTime,
}

impl OrderRule {
    /// The event's place. Without both an entity and a time it has none, and is unordered.
    pub fn position(&self, provider: &dyn Provider, event: &Event<'_>) -> Option<Position> {
        let entity = match &self.entity {
            Some(pointers) => event.joined_fields(pointers.iter().map(Pointer::as_str)),
            None => provider.entity(event),
        }?;
        let time = match &self.time {
            Some(pointer) => event.time(&[pointer.as_str()]),
            None => provider.time(event),
        }?;
        Some(Position { entity, time })
    }

    /// How the source's events are combined into a state.
    pub fn merge_rule(&self, provider: &dyn Provider) -> MergeRule {
        let preset = provider.merge_rule();
        match &self.merge {
            Some(objects) => MergeRule { objects: objects.clone(), ..preset },
            None => preset,
        }
    }
}

crate::worded_enum! {
    /// An event's time against that of the newest other event of its entity ever attempted.
    pub enum Order {
        /// It is newer, or there is no other.
        Latest = "latest",
        /// They happened at the same instant.
        Tie = "tie",
        /// It is older.
        Stale = "stale",
    }
}

/// What an entity's attempts have left behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marks {
    /// The time of the newest event attempted.
    pub newest: EventTime,
    /// That event, unless several share the time.
    pub sole_holder: Option<Id>,
    /// The time of the newest event that is done.
    pub newest_done: Option<EventTime>,
}

impl Marks {
    /// The marks of an entity whose first attempt is about to be made.
    pub fn first(event: Id, time: EventTime) -> Self {
        Self { newest: time, sole_holder: Some(event), newest_done: None }
    }

    /// Notes an attempt at `event`, and says where it stands.
    pub fn attempt(&mut self, event: Id, time: EventTime) -> Order {
        match time.cmp(&self.newest) {
            Ordering::Less => Order::Stale,
            Ordering::Equal if self.sole_holder != Some(event) => {
                self.sole_holder = None;
                Order::Tie
            }
            _ => {
                (self.newest, self.sole_holder) = (time, Some(event));
                Order::Latest
            }
        }
    }

    /// Whether an event that is strictly newer than `time` is done.
    pub fn supersedes(&self, time: EventTime) -> bool {
        self.newest_done.is_some_and(|done| done > time)
    }
}
