//! Telling this node's workers which lanes a commit gave work to.

use std::collections::HashSet;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct Wakeups(Mutex<Vec<Weak<Subscription>>>);

impl Wakeups {
    pub(crate) fn subscribe(&self) -> Arc<Subscription> {
        let subscription = Arc::default();
        let mut all = self.0.lock();
        all.retain(|subscription| subscription.strong_count() > 0);
        all.push(Arc::downgrade(&subscription));
        subscription
    }

    pub(crate) fn wake(&self, lanes: &[Arc<str>]) {
        if lanes.is_empty() {
            return;
        }
        for subscription in self.0.lock().iter().filter_map(Weak::upgrade) {
            subscription.lanes.lock().extend(lanes.iter().cloned());
            subscription.notify.notify_one();
        }
    }
}

/// The lanes that have been woken since a worker last looked.
#[derive(Debug, Default)]
pub struct Subscription {
    lanes: Mutex<HashSet<Arc<str>>>,
    notify: Notify,
}

impl Subscription {
    /// Waits until there may be something to [`take`](Self::take).
    pub async fn changed(&self) {
        self.notify.notified().await;
    }

    /// The woken lanes.
    pub fn take(&self) -> HashSet<Arc<str>> {
        std::mem::take(&mut self.lanes.lock())
    }
}
