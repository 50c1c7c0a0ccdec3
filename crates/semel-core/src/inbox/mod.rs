//! The rules for received webhooks: whether one is authentic, which event it is, and where it
//! stands among the other events of its entity.

mod event;
mod event_time;
mod json;
mod order;
pub mod providers;
mod secret;
mod state;
mod verifier;

pub use event::Event;
pub use event_time::EventTime;
pub use json::{InvalidPointer, Pointer};
pub use order::{Marks, Order, OrderRule, Position};
pub use secret::{InvalidSecret, Secret, SigningKey};
pub use state::{MergeRule, State, Version};
pub use verifier::{Refusal, Verifier};

crate::worded_enum! {
    /// Where a received event stands.
    pub enum EventStatus {
        /// It has yet to be handled.
        Pending = "pending",
        /// It was handled, or skipped as stale.
        Done = "done",
        /// Its attempts ran out. It stays until someone retries or discards it.
        Dead = "dead",
        /// Someone gave up on it.
        Discarded = "discarded",
    }
}
