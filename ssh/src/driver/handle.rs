//! The application's hold on a channel, and on a global request.

use std::future::poll_fn;
use std::task::{Context, Poll};

use super::Link;
use super::shared::Topic;
use crate::Error;
use crate::connection::{ChannelId, ChannelState, Exit, Ticket};
use crate::transport::Outbox;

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
            state.forget(self.id);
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
        self.link.with(|state| {
            state.connection.release_ticket(self.ticket, &mut state.transport.outbox);
            state.wake(Topic::Connection);
        });
    }
}
