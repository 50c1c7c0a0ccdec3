//! The rules of the job queue: when a job is tried again, and how much a destination is given.

mod lane;
mod pool;
mod rate;
mod schedule;

pub use lane::{Admission, Breaker, Lane, LanePolicy};
pub use pool::Pool;
pub use rate::{InvalidRate, Rate};
pub use schedule::{Fate, Outcome, Schedule};
