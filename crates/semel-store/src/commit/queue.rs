//! Where operations wait for a committer.

use std::collections::VecDeque;
use std::future::Future;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::task::TaskTracker;

use super::batch::{Batch, Ticket, Waiter};
use super::committer::Committer;
use super::{Operation, Sharing, Urgency};
use crate::engine::Engine;
use crate::queue::Wakeups;
use crate::{Error, Fault};

/// How long new work waits for the store. The caller is promised an answer within 3 s.
pub(crate) const PATIENCE: Duration = Duration::from_millis(2500);
/// New work is refused at once when the head of the queue has waited this long.
const OVERLOADED_AFTER: Duration = Duration::from_secs(2);

/// A store's queues. With a single writer there is one; otherwise operations that do not share a
/// transaction have a queue, and committers, of their own.
#[derive(Default)]
pub(crate) struct Queues {
    main: Arc<Queue>,
    unshared: Option<Arc<Queue>>,
    committers: TaskTracker,
    pub wakeups: Arc<Wakeups>,
}

impl Queues {
    /// A committer for operations with this `sharing`, to be run until the store closes.
    pub(crate) fn committer(
        &mut self,
        sharing: Sharing,
        engine: Arc<dyn Engine>,
    ) -> impl Future<Output = ()> + use<> {
        let queue =
            if sharing == Sharing::Always { &self.main } else { self.unshared.get_or_insert_default() };
        let committer = Committer::new(engine, Arc::clone(&self.wakeups));
        self.committers.track_future(committer.serve(Arc::clone(queue)))
    }

    pub(crate) async fn submit<O: Operation>(
        &self,
        operation: O,
        urgency: Urgency,
    ) -> Result<O::Output, Error> {
        let (queue, shared) = match (&self.unshared, O::SHARING) {
            (_, Sharing::Always) | (None, Sharing::WithSingleWriter) => (&self.main, true),
            (None, Sharing::Never) => (&self.main, false),
            (Some(unshared), _) => (unshared, false),
        };
        let ticket = Arc::new(Ticket::default());
        let (reply, answer) = oneshot::channel();
        queue
            .push(operation, Waiter { ticket: Arc::clone(&ticket), reply }, shared, urgency)
            .map_err(Error::NotRun)?;

        let answer = match urgency {
            Urgency::New => tokio::time::timeout(PATIENCE, answer).await,
            Urgency::Finishing => Ok(answer.await),
        };
        let fault = match answer {
            Ok(Ok(result)) => return result,
            Ok(Err(_)) => Fault::Closed,
            Err(_) => Fault::TimedOut,
        };
        Err(if ticket.withdraw() { Error::NotRun(fault) } else { Error::InDoubt(fault) })
    }

    /// Refuses further work. The committers finish what waits, and stop.
    pub(crate) fn close(&self) {
        for queue in [Some(&self.main), self.unshared.as_ref()].into_iter().flatten() {
            queue.state.lock().closed = true;
            queue.filled.notify_waiters();
        }
        self.committers.close();
    }

    pub(crate) async fn stopped(&self) {
        self.committers.wait().await;
    }
}

#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<State>,
    filled: Notify,
}

#[derive(Default)]
struct State {
    batches: VecDeque<Batch>,
    closed: bool,
}

impl Queue {
    fn push<O: Operation>(
        &self,
        operation: O,
        waiter: Waiter<O::Output>,
        shared: bool,
        urgency: Urgency,
    ) -> Result<(), Fault> {
        let mut state = self.state.lock();
        if state.closed {
            return Err(Fault::Closed);
        }
        let late = |oldest: &Batch| oldest.opened_at.elapsed() > OVERLOADED_AFTER;
        if urgency == Urgency::New && state.batches.front().is_some_and(late) {
            return Err(Fault::Overloaded);
        }
        let newest_shared = state.batches.iter_mut().rev().find(|batch| shared && batch.is_shared());
        if let Some(batch) = newest_shared.filter(|batch| !batch.is_full()) {
            batch.push(operation, waiter);
        } else {
            let mut batch = Batch::new(shared);
            batch.push(operation, waiter);
            state.batches.push_back(batch);
            drop(state);
            self.filled.notify_one();
        }
        Ok(())
    }

    /// The oldest batch, or nothing once the queue is closed and empty.
    pub(super) async fn pop(&self) -> Option<Batch> {
        loop {
            let mut filled = std::pin::pin!(self.filled.notified());
            filled.as_mut().enable();
            {
                let mut state = self.state.lock();
                if state.closed || !state.batches.is_empty() {
                    return state.batches.pop_front();
                }
            }
            filled.await;
        }
    }
}
