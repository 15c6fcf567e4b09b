//! The application's hold on a connection that is logged in.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::shared::{Shared, State, Topic};
use super::{Handle, Held};
use crate::Error;
use crate::connection::{ChannelId, Connection, Endpoint, Incoming, MAX_NAME, Purpose};
use crate::transport::{Outbox, Session};

/// How long a connection that is being closed waits for its peer.
const PATIENCE: Duration = Duration::from_mins(1);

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
        if let Purpose::Connect(to, from) | Purpose::Forwarded(to, from) = purpose {
            check_name(to.name()).and(check_name(&from.host))?;
        }
        let handle = self.handle(self.send(|connection, out| connection.open(purpose, out)).await?);
        handle.until(|channel, _| channel.poll_open()).await??;
        Ok(handle)
    }

    pub(crate) fn handle(&self, id: ChannelId) -> Arc<Handle> {
        Arc::new(Handle { link: self.clone(), id, failure: None })
    }

    /// Makes a global request, and waits for whether it has succeeded.
    pub(crate) async fn ask(&self, place: Option<&Endpoint>) -> Result<(Held, bool), Error> {
        place.map_or(Ok(()), |place| check_name(place.name()))?;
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

    /// Ends it, once nothing that was sent would be lost by that.
    pub(crate) async fn close(&self) {
        self.with(|state| state.is_leaving = true);
        let settled = self.until(Topic::Output, |state| {
            (!state.transport.outbox.is_holding() && !state.connection.is_settling()).then_some(())
        });
        // It ends either way.
        let _ = tokio::time::timeout(PATIENCE, settled).await;
        self.disconnect();
        self.ended().await;
    }

    /// Waits until a channel is closed, and does not keep it open.
    #[cfg(unix)]
    pub(crate) async fn closed(&self, id: ChannelId) -> Result<(), Error> {
        self.until(Topic::Channel(id), |state| {
            state.connection.channel(id).is_none_or(|it| it.is_closed()).then_some(())
        })
        .await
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

fn check_name(name: &str) -> Result<(), Error> {
    (name.len() <= MAX_NAME)
        .then_some(())
        .ok_or(Error::Invalid("the name of a host or a socket has more than 255 bytes"))
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Link")
    }
}
