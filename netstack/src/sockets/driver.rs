//! The task that feeds the layers frames and time, and the lock that sockets share with it.
//!
//! A socket's call sends its own segments, so no write waits for the driver to be scheduled.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::ops::{Deref, DerefMut};
use std::os::fd::RawFd;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::io::unix::AsyncFd;
use tokio::time::Sleep;

use super::host::{Host, Interest, Layers};
use crate::{Error, Protocol, Time};

/// How long the driver sleeps when no timer is set.
const IDLE: Duration = Duration::from_hours(1);

/// The user's hold on a stack.
#[derive(Debug)]
pub(super) struct Handle(Arc<Mutex<Host>>);

/// Starts the driver of `host`.
pub(super) fn start(host: Host) -> io::Result<Arc<Handle>> {
    #[expect(
        deprecated,
        reason = "its successor is unsafe; `Driver` keeps the promise that it asks for"
    )]
    let readiness = AsyncFd::with_interest(host.device.as_raw_fd(), tokio::io::Interest::READABLE)?;
    let host = Arc::new(Mutex::new(host));
    let mut driver = Driver {
        readiness,
        alarm: Box::pin(tokio::time::sleep(Duration::ZERO)),
        planned: Time::ZERO,
        host: host.clone(),
    };
    tokio::spawn(poll_fn(move |cx| driver.poll(cx)));
    Ok(Arc::new(Handle(host)))
}

impl Handle {
    pub(super) fn host(&self) -> Locked<'_> {
        Locked(self.0.lock())
    }

    /// Makes a call that cannot wait, and sends what comes of it.
    pub(super) fn call<T>(
        &self,
        call: impl FnOnce(&mut Layers, Time) -> Result<T, Error>,
    ) -> io::Result<T> {
        Ok(self.host().call(call)??)
    }

    /// Makes a call, and if it would have to wait, wakes the task at `interest`.
    pub(super) fn poll<T>(
        &self,
        cx: &mut Context<'_>,
        interest: Interest,
        call: impl FnOnce(&mut Layers, Time) -> Result<T, Error>,
    ) -> Poll<io::Result<T>> {
        let budget = ready!(tokio::task::coop::poll_proceed(cx));
        let mut host = self.host();
        let now = host.now();
        let result = call(&mut host.layers, now);
        if matches!(result, Err(Error::WouldBlock)) {
            host.check()?;
            host.wait(interest, cx.waker());
            host.settle(now);
            return Poll::Pending;
        }
        budget.made_progress();
        host.settle(now);
        // What has arrived can be read from a stack that has failed.
        if matches!(interest, Interest::Write(_)) {
            host.check()?;
        }
        Poll::Ready(Ok(result?))
    }

    pub(super) async fn wait<T>(
        &self,
        interest: Interest,
        mut call: impl FnMut(&mut Layers, Time) -> Result<T, Error>,
    ) -> io::Result<T> {
        poll_fn(|cx| self.poll(cx, interest, &mut call)).await
    }

    /// Lets go of a socket, and of the tasks that have waited on it.
    pub(super) fn release(&self, interests: &[Interest], close: impl FnOnce(&mut Layers, Time)) {
        let mut host = self.host();
        let now = host.now();
        close(&mut host.layers, now);
        for &interest in interests {
            host.forget(interest);
        }
        host.settle(now);
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let mut host = self.host();
        host.held = false;
        host.wake_driver();
    }
}

/// The host under its lock. Tasks are woken after that is given up, as waking may drop a socket.
pub(super) struct Locked<'a>(MutexGuard<'a, Host>);

impl Locked<'_> {
    fn call<T>(&mut self, call: impl FnOnce(&mut Layers, Time) -> T) -> io::Result<T> {
        self.check()?;
        let now = self.now();
        let result = call(&mut self.layers, now);
        self.settle(now);
        Ok(result)
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        if !self.woken.is_empty() {
            let woken = std::mem::take(&mut self.woken);
            MutexGuard::unlocked(&mut self.0, || woken.into_iter().for_each(Waker::wake));
        }
    }
}

impl Deref for Locked<'_> {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.0
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Host {
        &mut self.0
    }
}

struct Driver {
    /// It is dropped before `host`, whose device is never replaced: the descriptor outlives it.
    readiness: AsyncFd<RawFd>,
    alarm: Pin<Box<Sleep>>,
    planned: Time,
    host: Arc<Mutex<Host>>,
}

impl Driver {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let mut host = Locked(self.host.lock());
        let now = host.now();
        host.driver = None;
        let mut more = false;
        match self.readiness.poll_read_ready(cx) {
            Poll::Ready(Ok(mut ready)) => {
                more = host.receive(now);
                if !more {
                    ready.clear_ready();
                    drop(ready);
                    more = self.readiness.poll_read_ready(cx).is_ready();
                }
            }
            Poll::Ready(Err(error)) => host.fail(ErrorKind::NetworkDown, error),
            // Tokio learns that the device is readable only when it has nothing else to do.
            Poll::Pending if host.behind => more = host.receive(now),
            Poll::Pending => {}
        }
        if host.layers.poll_timeout().is_some_and(|due| due <= now) {
            host.layers.handle_timeout(now);
        }
        host.settle(now);
        if host.check().is_err() || !host.held && !host.behind && host.layers.usage().draining == 0
        {
            return Poll::Ready(());
        }

        let due = host.layers.poll_timeout().unwrap_or(Time::NEVER).min(now + IDLE);
        if due < self.planned || self.alarm.is_elapsed() {
            self.planned = due;
            self.alarm
                .as_mut()
                .reset(host.start.checked_add(due.into()).unwrap_or(host.start).into());
        }
        more |= host.behind | self.alarm.as_mut().poll(cx).is_ready();
        host.driver = Some((cx.waker().clone(), self.planned));
        drop(host);
        if more {
            // The tasks that were woken run first.
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        Locked(self.host.lock()).orphan();
    }
}
