//! What a member keeps from one view to the next.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;

use super::cost;
use crate::layers::{Contacts, Standing};
use crate::transport::{Courier, Random, Secret};
use crate::{Config, Event, Member, MemberId, Properties, Transmit};

/// The application is refused more casts, or more sends, while so many bytes of them wait.
const OUTBOX: u64 = 256 << 10;
/// Senders are held back while the application has so many bytes to read.
const UNREAD: u64 = 4 << 20;

pub(crate) struct Memory {
    pub(crate) config: Config,
    pub(crate) me: Member,
    pub(crate) born: Duration,
    pub(crate) random: Random,
    pub(crate) courier: Courier,
    pub(crate) contacts: Contacts,
    pub(crate) standing: Standing,
    /// Whether this member counts towards a primary view.
    pub(crate) votes: bool,
    /// The properties that this member has asked for, and that its later casts wait for.
    pub(crate) switch: Option<Properties>,
    pub(crate) leaving: bool,
    /// Whether the application has stopped taking events.
    pub(crate) deserted: bool,
    pub(crate) casts: Queue<Outgoing>,
    pub(crate) sends: Queue<(MemberId, Bytes)>,
    pub(crate) events: Queue<Event>,
    pub(crate) transmits: VecDeque<Transmit>,
}

/// A switch keeps its place among the casts, so that each has the guarantees it was made under.
pub(crate) enum Outgoing {
    Cast(Bytes),
    Switch(Properties),
}

impl Outgoing {
    pub(crate) fn payload(self) -> Option<Bytes> {
        if let Self::Cast(payload) = self { Some(payload) } else { None }
    }
}

impl Memory {
    pub(crate) fn new(config: Config, seed: &Secret, born: Duration) -> Self {
        let mut random = Random::new(seed);
        let id = MemberId(u64::from_be_bytes(random.draw()).max(1));
        let (key, others) = (config.key.clone(), config.other_keys.clone());
        Self {
            me: Member { id, address: config.address },
            courier: Courier::new(config.name.clone(), random.draw(), key, others),
            contacts: Contacts::default(),
            standing: Standing::new(config.state_version, random.draw()),
            votes: config.founder,
            switch: None,
            leaving: false,
            deserted: false,
            casts: Queue::new(OUTBOX),
            sends: Queue::new(OUTBOX),
            events: Queue::new(UNREAD),
            transmits: VecDeque::new(),
            random,
            born,
            config,
        }
    }
}

/// A queue that knows when it holds too many bytes. Heeding that is up to its users.
pub(crate) struct Queue<T> {
    items: VecDeque<T>,
    bytes: u64,
    limit: u64,
}

impl<T: Size> Queue<T> {
    fn new(limit: u64) -> Self {
        Self { items: VecDeque::new(), bytes: 0, limit }
    }

    #[inline]
    pub(crate) fn push(&mut self, item: T) {
        self.bytes = self.bytes.saturating_add(cost(item.size()));
        self.items.push_back(item);
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<T> {
        let item = self.items.pop_front()?;
        self.bytes = self.bytes.saturating_sub(cost(item.size()));
        Some(item)
    }

    pub(crate) fn front(&self) -> Option<&T> {
        self.items.front()
    }

    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.bytes >= self.limit
    }
}

/// The bytes of payload that something holds.
pub(crate) trait Size {
    fn size(&self) -> usize;
}

impl Size for Outgoing {
    fn size(&self) -> usize {
        if let Self::Cast(payload) = self { payload.len() } else { 0 }
    }
}

impl Size for (MemberId, Bytes) {
    fn size(&self) -> usize {
        self.1.len()
    }
}

impl Size for Event {
    fn size(&self) -> usize {
        match self {
            Self::Cast(delivery) | Self::Send(delivery) => delivery.payload.len(),
            Self::State(state) => state.len(),
            Self::View(_) | Self::StateWanted(_) | Self::Left { .. } => 0,
        }
    }
}
