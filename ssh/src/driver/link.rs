//! The machines of a connection that is logged in, as its task and the application share them.

use std::collections::HashMap;
use std::fmt;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use crate::Error;
use crate::connection::{
    ChannelId, ChannelState, Connection, Exit, Incoming, Place, Purpose, Ticket,
};
use crate::transport::{Outbox, Session, Transport};

pub(super) struct Shared(Mutex<State>);

pub(crate) struct State {
    pub transport: Transport,
    pub connection: Connection,
    /// Why it has ended, or is ending.
    pub(super) end: Option<Error>,
    /// Whether the task is over.
    pub(super) is_done: bool,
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

    fn register(&mut self, topic: Topic, cx: &Context<'_>) {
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
            end: None,
            is_done: false,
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

/// The application's hold on a connection, which ends with the last one.
#[derive(Clone)]
pub(crate) struct Link(Arc<Owner>);

struct Owner(Arc<Shared>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.with(|state| state.close(Error::Closed));
    }
}

impl Link {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self(Owner(shared).into())
    }

    pub(crate) fn with<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        self.0.0.with(action)
    }

    pub(crate) fn act<T>(&self, action: impl FnOnce(&mut Connection, &mut Outbox) -> T) -> T {
        self.with(|state| action(&mut state.connection, &mut state.transport.outbox))
    }

    async fn until<T>(
        &self,
        topic: Topic,
        mut step: impl FnMut(&mut State) -> Option<T>,
    ) -> Result<T, Error> {
        poll_fn(|cx| {
            self.with(|state| {
                step(state).map_or_else(|| state.wait(&[topic], cx), |done| Poll::Ready(Ok(done)))
            })
        })
        .await
    }

    /// Waits until `step` gives something. It is tried after each message that is about no channel.
    pub(crate) async fn watch<T>(
        &self,
        mut step: impl FnMut(&mut Connection) -> Option<T>,
    ) -> Result<T, Error> {
        self.until(Topic::Connection, |state| step(&mut state.connection)).await
    }

    /// Runs `send` once there is room for a request.
    pub(crate) async fn send<T>(
        &self,
        mut send: impl FnMut(&mut Connection, &mut Outbox) -> T,
    ) -> Result<T, Error> {
        self.until(Topic::Output, |state| {
            state
                .transport
                .outbox
                .has_room()
                .then(|| send(&mut state.connection, &mut state.transport.outbox))
        })
        .await
    }

    pub(crate) async fn incoming(
        &self,
        wanted: impl Fn(&Incoming) -> bool,
    ) -> Result<Incoming, Error> {
        self.watch(|connection| connection.poll_incoming(&wanted)).await
    }

    pub(crate) async fn open(&self, purpose: Purpose<'_>) -> Result<Arc<Handle>, Error> {
        if let Purpose::Connect(to, from) | Purpose::Forwarded(to, from) = purpose
            && to.host.len().max(from.host.len()) > 255
        {
            return Err(Error::Invalid("the name of a host has more than 255 bytes"));
        }
        let handle = self.handle(self.send(|connection, out| connection.open(purpose, out)).await?);
        handle.until(|channel, _| channel.poll_open()).await??;
        Ok(handle)
    }

    pub(crate) fn handle(&self, id: ChannelId) -> Arc<Handle> {
        Arc::new(Handle { link: self.clone(), id, failure: None })
    }

    /// Makes a global request, and waits for whether it has succeeded.
    pub(crate) async fn ask(&self, place: Option<&Place>) -> Result<(Held, bool), Error> {
        let held = Held {
            ticket: self
                .send(|connection, out| connection.globals.ask(place.cloned(), out))
                .await?,
            link: self.clone(),
        };
        let success = self.watch(|connection| connection.globals.poll_answer(held.ticket)).await?;
        Ok((held, success))
    }

    pub(crate) fn session(&self) -> Option<Session> {
        self.with(|state| state.transport.session().cloned())
    }

    /// Starts a key exchange, and waits for the end of one.
    pub(crate) async fn rekey(&self) -> Result<(), Error> {
        let count = |state: &mut State| state.transport.session().map(|session| session.exchanges);
        let before = self.with(|state| state.transport.rekey().map(|()| count(state)))?;
        self.until(Topic::Output, |state| (count(state) > before).then_some(())).await
    }

    pub(crate) fn disconnect(&self) {
        self.with(|state| state.close(Error::Closed));
    }

    /// Waits until the task is over, and gives the cause.
    pub(crate) async fn ended(&self) -> Error {
        let step = |state: &mut State, cx: &Context<'_>| {
            state.register(Topic::Connection, cx);
            state.end.clone().filter(|_| state.is_done).map_or(Poll::Pending, Poll::Ready)
        };
        poll_fn(|cx| self.with(|state| step(state, cx))).await
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Link")
    }
}

/// A channel, which is closed or refused when this is dropped.
#[derive(Debug)]
pub(crate) struct Handle {
    pub link: Link,
    pub id: ChannelId,
    pub(super) failure: Option<String>,
}

impl Handle {
    pub(crate) fn act<T>(
        &self,
        action: impl FnOnce(&mut ChannelState, &mut Outbox) -> T,
    ) -> Option<T> {
        self.link.act(|connection, out| Some(action(connection.channel(self.id)?, out)))
    }

    /// Tries `step`, which may also be waiting for room to `send`.
    pub(super) fn poll<T>(
        &self,
        cx: &Context<'_>,
        sends: bool,
        step: impl FnOnce(&mut ChannelState, &mut Outbox) -> Option<T>,
    ) -> Poll<Result<T, Error>> {
        self.link.with(|state| {
            let channel = state.connection.channel(self.id).ok_or(Error::Closed)?;
            match step(channel, &mut state.transport.outbox) {
                Some(done) => Poll::Ready(Ok(done)),
                None if sends
                    && !state.transport.outbox.has_room_for_data(channel.last_batch()) =>
                {
                    state.wait(&[Topic::Channel(self.id), Topic::Output], cx)
                }
                None => state.wait(&[Topic::Channel(self.id)], cx),
            }
        })
    }

    pub(crate) async fn until<T>(
        &self,
        mut step: impl FnMut(&mut ChannelState, &mut Outbox) -> Option<T>,
    ) -> Result<T, Error> {
        poll_fn(|cx| self.poll(cx, false, &mut step)).await
    }

    pub(crate) fn finish(&self, exit: &Exit) {
        self.act(|channel, out| channel.finish(exit, out));
        self.link.with(|state| state.wake(Topic::Channel(self.id)));
    }

    /// Runs `send` once there is room for a request.
    pub(crate) async fn send(
        &self,
        send: impl Fn(&mut ChannelState, &mut Outbox) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.link
            .send(|connection, out| send(connection.channel(self.id).ok_or(Error::Closed)?, out))
            .await?
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.link.with(|state| {
            state.connection.release(self.id, self.failure.as_deref(), &mut state.transport.outbox);
            state.wake(Topic::Channel(self.id));
            state.waiting.remove(&Topic::Channel(self.id));
        });
    }
}

/// A global request, which is cancelled or refused when this is dropped.
#[derive(Debug)]
pub(crate) struct Held {
    pub link: Link,
    pub ticket: Ticket,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.link.act(|connection, out| connection.release_ticket(self.ticket, out));
    }
}
