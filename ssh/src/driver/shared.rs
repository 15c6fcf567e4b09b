//! The machines of a connection that is logged in, under their lock, and who waits for them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use super::pacer::Pacer;
use crate::Error;
use crate::connection::{ChannelId, Connection, Ticket};
use crate::transport::Transport;

pub(super) struct Shared(Mutex<State>);

pub(crate) struct State {
    pub transport: Transport,
    pub connection: Connection,
    pub(super) pacer: Pacer<Ticket>,
    /// Why it has ended, or is ending.
    pub(super) end: Option<Error>,
    /// Whether the task is over.
    pub(super) is_done: bool,
    /// Whether the application waits to end it.
    pub(super) is_leaving: bool,
    /// The number of batches that are written.
    pub(super) written: u64,
    /// The task, while it waits for something to send; and while only the end would concern it.
    pub(super) task: Option<Waker>,
    pub(super) closer: Option<Waker>,
    waiting: HashMap<Topic, Vec<Waker>>,
    /// To be woken once the lock is free.
    due: Vec<Waker>,
}

/// What a task waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Topic {
    Channel(ChannelId),
    /// For a batch to leave, or a key exchange to end.
    Output,
    /// For a message that is about no channel, or asks for a decision.
    Connection,
}

impl State {
    pub(super) fn wake(&mut self, topic: Topic) {
        if let Some(wakers) = self.waiting.get_mut(&topic) {
            self.due.append(wakers);
        }
    }

    /// Wakes those that wait for a channel, which the application has released.
    pub(super) fn forget(&mut self, id: ChannelId) {
        self.due.extend(self.waiting.remove(&Topic::Channel(id)).into_iter().flatten());
    }

    /// Ends it for the application. The first cause counts.
    pub(super) fn close(&mut self, cause: Error) {
        if self.end.is_none() {
            self.transport.disconnect(&cause);
            self.end = Some(cause);
        }
        self.due.extend(
            self.waiting
                .drain()
                .flat_map(|(_, wakers)| wakers)
                .chain(self.task.take())
                .chain(self.closer.take()),
        );
    }

    /// Waits for one of `topics`, unless the connection has ended.
    pub(super) fn wait<T>(&mut self, topics: &[Topic], cx: &Context<'_>) -> Poll<Result<T, Error>> {
        if let Some(cause) = &self.end {
            return Poll::Ready(Err(cause.clone()));
        }
        for topic in topics {
            self.register(*topic, cx);
        }
        Poll::Pending
    }

    pub(super) fn register(&mut self, topic: Topic, cx: &Context<'_>) {
        let wakers = self.waiting.entry(topic).or_default();
        // Looking at all would cost time by the square of the channels.
        if !wakers.iter().rev().take(8).any(|it| it.will_wake(cx.waker())) {
            wakers.push(cx.waker().clone());
        }
        // Some are of calls that were cancelled. The others come back.
        if wakers.len() > 1 << 16 {
            self.wake(topic);
        }
    }
}

impl Shared {
    pub(super) fn new(transport: Transport, connection: Connection) -> Arc<Self> {
        let state = State {
            transport,
            connection,
            pacer: Pacer::new(),
            end: None,
            is_done: false,
            is_leaving: false,
            written: 0,
            task: None,
            closer: None,
            waiting: HashMap::new(),
            due: Vec::new(),
        };
        Arc::new(Self(state.into()))
    }

    /// Runs `action` under the lock, and then wakes those that it gave something to do.
    pub(super) fn with<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        let mut state: MutexGuard<'_, _> = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = action(&mut state);
        let task = if state.transport.outbox.is_empty() { None } else { state.task.take() };
        let due = std::mem::take(&mut state.due);
        drop(state);
        due.into_iter().chain(task).for_each(Waker::wake);
        outcome
    }
}
