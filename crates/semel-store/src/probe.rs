//! A window into a store, for tests.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

/// Lets a test move a store's clock instead of sleeping, and read the plan of every statement.
#[derive(Debug, Default)]
pub struct Probe {
    skipped_micros: AtomicU64,
    plans: Mutex<BTreeMap<String, String>>,
}

impl Probe {
    /// Moves the clock of every later transaction ahead.
    pub fn skip(&self, time: Duration) {
        self.skipped_micros.fetch_add(time.as_micros() as u64, Ordering::SeqCst);
    }

    /// Each statement that has run, with the plan that the engine chose for it.
    pub fn plans(&self) -> BTreeMap<String, String> {
        self.plans.lock().clone()
    }

    pub(crate) fn skipped(&self) -> Duration {
        Duration::from_micros(self.skipped_micros.load(Ordering::SeqCst))
    }

    pub(crate) fn has_plan(&self, sql: &str) -> bool {
        self.plans.lock().contains_key(sql)
    }

    pub(crate) fn add_plan(&self, sql: &str, plan: String) {
        self.plans.lock().insert(sql.to_owned(), plan);
    }
}
