//! The layers with their device, and the tasks that wait on them.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, ErrorKind};
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::device::{Device, MAX_FRAME};
use crate::ip::Ip;
use crate::link::AnyLink;
use crate::tcp::{ConnectionId, Event, ListenerId, Tcp};
use crate::udp::{SocketId, Udp};
use crate::{Protocol, Time};

/// The most that is read before TCP acknowledges it and the readers run.
const BATCH_FRAMES: usize = 64;
const BATCH_BYTES: usize = 256 << 10;
/// How long the end of the runtime waits for a peer that acknowledges nothing.
const LINGER: Duration = Duration::from_secs(5);

pub(super) type Layers = Tcp<Udp<Ip<AnyLink>>>;

/// What a task waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Interest {
    Accept(ListenerId),
    Read(ConnectionId),
    Write(ConnectionId),
    Receive(SocketId),
    Failure,
}

pub(super) struct Host {
    pub(super) layers: Layers,
    pub(super) device: Box<dyn Device>,
    pub(super) start: Instant,
    buffer: Box<[u8]>,
    waiting: BTreeMap<Interest, Vec<Waker>>,
    /// The tasks to wake once the lock is given up.
    pub(super) woken: Vec<Waker>,
    failure: Option<(ErrorKind, String)>,
    /// The driver, and the time at which it will next run by itself.
    pub(super) driver: Option<(Waker, Time)>,
    /// Whether the user still has the stack or a socket.
    pub(super) held: bool,
    orphaned: bool,
}

impl Host {
    pub(super) fn new(layers: Layers, device: Box<dyn Device>) -> Self {
        let (buffer, waiting) = (vec![0; MAX_FRAME].into(), BTreeMap::new());
        Self {
            layers,
            device,
            start: Instant::now(),
            buffer,
            waiting,
            woken: Vec::new(),
            failure: None,
            driver: None,
            held: true,
            orphaned: false,
        }
    }

    pub(super) fn now(&self) -> Time {
        self.start.elapsed().into()
    }

    /// The reason why the stack has failed, if it has.
    pub(super) fn check(&self) -> io::Result<()> {
        match &self.failure {
            Some((kind, cause)) => Err(io::Error::new(*kind, cause.clone())),
            None if self.orphaned => {
                Err(io::Error::new(ErrorKind::NetworkDown, "the stack's runtime has ended"))
            }
            None => Ok(()),
        }
    }

    pub(super) fn fail(&mut self, kind: ErrorKind, cause: impl fmt::Display) {
        self.failure
            .get_or_insert_with(|| (kind, format!("{}: {cause}", self.device.profile().name)));
        self.woken.extend(std::mem::take(&mut self.waiting).into_values().flatten());
        self.wake_driver();
    }

    /// The driver has ended, so that a task which waits would wait for ever.
    pub(super) fn orphan(&mut self) {
        self.orphaned = true;
        self.woken.extend(std::mem::take(&mut self.waiting).into_values().flatten());
    }

    pub(super) fn wake_driver(&mut self) {
        self.woken.extend(self.driver.take().map(|(waker, _)| waker));
    }

    pub(super) fn wait(&mut self, interest: Interest, waker: &Waker) {
        let wakers = self.waiting.entry(interest).or_default();
        if !wakers.iter().any(|other| other.will_wake(waker)) {
            wakers.push(waker.clone());
        }
    }

    pub(super) fn forget(&mut self, interest: Interest) {
        self.waiting.remove(&interest);
    }

    /// Handles a batch of frames. False if the device has no more.
    pub(super) fn receive(&mut self, now: Time) -> bool {
        let mut bytes = 0usize;
        for _ in 0..BATCH_FRAMES {
            match self.device.receive(&mut self.buffer) {
                Ok(frame) => {
                    bytes = bytes.saturating_add(frame.bytes.len());
                    self.layers.handle_frame(now, frame);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
                Err(error) => {
                    self.device_failed(&error);
                    return false;
                }
            }
            // An answer that is ready, such as a ping's, does not wait for the rest.
            if self.layers.wire().is_busy() {
                self.transmit(now);
            }
            if bytes >= BATCH_BYTES {
                break;
            }
        }
        true
    }

    fn transmit(&mut self, now: Time) {
        while let Some(frame) = self.layers.poll_transmit(now) {
            if let Err(error) = self.device.transmit(&frame) {
                return self.device_failed(&error);
            }
        }
    }

    fn device_failed(&mut self, error: &io::Error) {
        match error.raw_os_error() {
            Some(libc::EBADFD | libc::EFAULT | libc::ECONNREFUSED | libc::ENOTCONN) => {
                self.fail(ErrorKind::NetworkDown, "the device is gone");
            }
            _ => self.fail(error.kind(), error),
        }
    }

    /// Sends all that is ready, and finds the tasks that can go on.
    pub(super) fn settle(&mut self, now: Time) {
        self.transmit(now);
        if let Err(error) = self.device.flush() {
            self.device_failed(&error);
        }
        if let Some((address, other)) = self.layers.lower().lower().conflict() {
            self.fail(
                ErrorKind::AddrInUse,
                format_args!("the address {address} is in use by {other}"),
            );
        }
        while let Some(event) = self.layers.poll_event() {
            match event {
                Event::Acceptable(id) => self.wake(Interest::Accept(id)),
                Event::Readable(id) => self.wake(Interest::Read(id)),
                Event::Writable(id) => self.wake(Interest::Write(id)),
                Event::Urgent(_) => {}
            }
        }
        while let Some(id) = self.layers.lower_mut().poll_event() {
            self.wake(Interest::Receive(id));
        }
        if self
            .driver
            .as_ref()
            .zip(self.layers.poll_timeout())
            .is_some_and(|((_, planned), due)| due < *planned)
        {
            self.wake_driver();
        }
    }

    fn wake(&mut self, interest: Interest) {
        if let Some(wakers) = self.waiting.get_mut(&interest) {
            self.woken.append(wakers);
        }
    }
}

/// The system finishes a program's streams after it has ended. Here no one else can.
impl Drop for Host {
    fn drop(&mut self) {
        let mut progress = (self.layers.usage().draining, self.now());
        while self.layers.usage().draining > 0
            && self.failure.is_none()
            && self.now() - progress.1 < LINGER
        {
            let now = self.now();
            self.layers.handle_timeout(now);
            if !self.receive(now) {
                std::thread::sleep(Duration::from_micros(200));
            }
            self.settle(now);
            if self.layers.usage().draining < progress.0 {
                progress = (self.layers.usage().draining, now);
            }
        }
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("device", self.device.profile()).finish_non_exhaustive()
    }
}
