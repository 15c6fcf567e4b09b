//! What the layers of one view share, and all that they can do.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use mpl_runtime::Build;

use super::{Charter, Clock, Memory, Message, Mode, Name, Signal};
use crate::layers::bottom::FrameBodyBuilder;
use crate::rank::{PerRank, Rank, Ranks};
use crate::transport::{Link, To};
use crate::{Event, Member, MemberId, Properties, Refusal, Transmit, View};

/// Senders are held back while this member keeps so many bytes that others may still need.
const UNSTABLE: u64 = 8 << 20;

pub(crate) struct Context {
    pub(crate) charter: Charter,
    pub(crate) clock: Clock,
    pub(crate) roster: Roster,
    pub(crate) tally: Tally,
    pub(crate) gate: Gate,
    pub(crate) link: Link,
    pub(crate) memory: Box<Memory>,
    /// The view to enter, once there is one.
    pub(crate) next: Option<Charter>,
    /// The layer that is running: its height, and its name.
    pub(super) at: (usize, Name),
    pub(super) hops: VecDeque<Hop>,
    pub(super) signals: VecDeque<Signal>,
}

/// A message on its way to the layer at some height.
pub(super) enum Hop {
    Up(usize, Message),
    Down(usize, Message),
}

/// The members, as this one sees them now.
pub(crate) struct Roster {
    pub(crate) me: Rank,
    pub(crate) all: Ranks,
    /// With their latest addresses, by `Migrate`.
    pub(crate) members: PerRank<Member>,
    /// When each was last heard in this view, by `Bottom`.
    pub(crate) heard: PerRank<Option<Duration>>,
    /// By `Slander`. It only grows, and nothing more is taken from those in it.
    pub(crate) failed: Ranks,
    /// By `Elect`.
    pub(crate) leader: Rank,
    /// The IP multicast group, while it reaches everyone, by `Reach`.
    pub(crate) multicast: Option<SocketAddr>,
}

/// How far the messages have got.
pub(crate) struct Tally {
    /// `counts[member][sender]` casts have reached `member` with no gap. `Mnak` keeps this
    /// member's row, and `Stable` the others.
    pub(crate) counts: PerRank<PerRank<u64>>,
    /// For each sender, the casts that every member has, by `Stable`.
    pub(crate) stable: PerRank<u64>,
    /// The bytes that `Mnak` has taken in, and those of them that it has let go.
    pub(crate) logged: u64,
    pub(crate) freed: u64,
    /// The senders whose casts, and sends, have had gaps since flow control last looked.
    pub(crate) lossy_casts: Ranks,
    pub(crate) lossy_sends: Ranks,
}

/// What holds back the application's messages. They wait outside the stack, in no view as yet.
#[derive(Default)]
pub(crate) struct Gate {
    /// The application has been told of the view.
    pub(crate) announced: bool,
    /// The view is ending, so no layer starts a reliable message. By `Sync`.
    pub(crate) blocked: bool,
    /// No cast will ever pass in this view. By `Primary` and `Xfer`.
    pub(crate) shut: bool,
    /// The members that cannot be sent to for now. By `Pt2ptw`.
    pub(crate) starved: Ranks,
    /// The layers that hold back casts, and those that have messages still to get across.
    holding: u32,
    busy: u32,
}

impl Roster {
    /// Those that have not failed.
    pub(crate) fn live(&self) -> Ranks {
        self.all.without(self.failed)
    }

    /// Those, but for this member.
    pub(crate) fn others(&self) -> Ranks {
        self.live().without(self.me)
    }

    pub(crate) fn leads(&self) -> bool {
        self.leader == self.me
    }

    pub(crate) fn rank_of(&self, id: MemberId) -> Option<Rank> {
        self.all.into_iter().find(|&rank| self.members[rank].id == id)
    }

    /// A rank from the wire.
    pub(crate) fn rank(&self, number: u8) -> Result<Rank, Refusal> {
        self.all.numbered(number).ok_or(Refusal::Invalid("a rank that is not in the view"))
    }

    /// A value for each member from the wire.
    pub(crate) fn vector(
        &self,
        values: impl Iterator<Item = u64>,
    ) -> Result<PerRank<u64>, Refusal> {
        let values: PerRank<u64> = values.collect();
        let fits = values.values().len() == self.members.values().len();
        fits.then_some(values).ok_or(Refusal::Invalid("a vector that does not fit the view"))
    }

    /// A default value for each member.
    pub(crate) fn each<T: Default>(&self) -> PerRank<T> {
        self.all.map(|_| T::default()).collect()
    }
}

impl Context {
    /// The context of a view, or the memory back if this member is not in it.
    pub(super) fn new(
        charter: Charter,
        memory: Box<Memory>,
        now: Duration,
    ) -> Result<Self, Box<Memory>> {
        let members: PerRank<Member> = charter.view.members.iter().copied().collect();
        let all = members.ranks();
        let Some(me) = all.into_iter().find(|&rank| members[rank].id == memory.me.id) else {
            return Err(memory);
        };
        let heard = all.map(|_| None).collect();
        let (none, leader) = (Ranks::default(), Rank::FIRST);
        let roster = Roster { me, all, members, heard, failed: none, leader, multicast: None };
        let counts = all.map(|_| roster.each()).collect();
        Ok(Self {
            clock: Clock { now, wake: None, timeout: memory.config.timeout },
            tally: Tally {
                counts,
                stable: roster.each(),
                logged: 0,
                freed: 0,
                lossy_casts: none,
                lossy_sends: none,
            },
            gate: Gate::default(),
            link: Link::new(&charter.view, me, &charter.secret, memory.config.datagram_size),
            next: None,
            at: (0, Name::BOTTOM),
            hops: VecDeque::new(),
            signals: VecDeque::new(),
            charter,
            roster,
            memory,
        })
    }

    pub(crate) fn has(&self, property: Properties) -> bool {
        self.charter.view.properties.contains(property)
    }

    /// The view with the members that remain, at their latest addresses.
    pub(crate) fn remaining(&self) -> View {
        let members = self.roster.live().map(|rank| self.roster.members[rank]).collect();
        View { members, primary: false, ..self.charter.view }
    }

    /// For each sender, the casts that this member has.
    pub(crate) fn counts(&self) -> &PerRank<u64> {
        &self.tally.counts[self.roster.me]
    }

    #[inline]
    pub(crate) fn up(&mut self, message: Message) {
        self.hops.push_back(Hop::Up(self.at.0.saturating_add(1), message));
    }

    #[inline]
    pub(crate) fn down(&mut self, message: Message) {
        self.hops.push_back(Hop::Down(self.at.0.saturating_sub(1), message));
    }

    pub(crate) fn signal(&mut self, signal: Signal) {
        self.signals.push_back(signal);
    }

    /// Casts reliably to the running layer at every member, unless the view is ending.
    pub(crate) fn cast(&mut self, header: &impl Build) {
        self.originate(Message::new(Mode::Cast, self.roster.me, self.at.1, Bytes::new()), header);
    }

    /// Sends reliably to the running layer at one member, unless the view is ending.
    pub(crate) fn send(&mut self, to: Rank, header: &impl Build, body: Bytes) {
        self.originate(Message::new(Mode::Send, to, self.at.1, body), header);
    }

    fn originate(&mut self, mut message: Message, header: &impl Build) {
        if !self.gate.blocked {
            message.push(header);
            self.down(message);
        }
    }

    /// Tells the running layer at other members of the view, unreliably.
    pub(crate) fn gossip(&mut self, to: To, content: &dyn Build) {
        self.link.pack(to, &FrameBodyBuilder::Gossip { layer: self.at.1, content });
    }

    /// Gossips to the leader, if that is another member. A wish that is told before the view is
    /// blocked shares a datagram with `Sync`'s report, so the next view is not made without it.
    pub(crate) fn tell_leader(&mut self, content: &dyn Build) {
        if !self.roster.leads() {
            self.gossip(To::One(self.roster.leader), content);
        }
    }

    /// Tells a layer at a member of any view, unreliably.
    pub(crate) fn notify(&mut self, to: Member, layer: Name, content: &dyn Build) {
        self.post((Some(to.id), to.address), layer, content);
    }

    /// Like [`notify`](Self::notify), to whoever is at an address if no id is given.
    pub(crate) fn post(
        &mut self,
        to: (Option<MemberId>, SocketAddr),
        layer: Name,
        content: &dyn Build,
    ) {
        let memory = &mut *self.memory;
        memory.transmits.extend(memory.courier.seal(memory.me, to, layer, content));
    }

    /// Seals what has been packed, for the driver to send.
    pub(crate) fn transmit(&mut self) {
        while let Some((to, bytes, segment)) = self.link.poll_run() {
            let address = |rank| self.roster.members[rank].address;
            let to: Vec<_> = match (to, self.roster.multicast) {
                (To::One(rank), _) => vec![address(rank)],
                (To::All, None) => self.roster.others().map(address).collect(),
                (To::All | To::Multicast, _) => self.memory.config.multicast.into_iter().collect(),
            };
            if !to.is_empty() {
                self.memory.transmits.push_back(Transmit { to, bytes, segment });
            }
        }
    }

    /// Tells the application of the view.
    pub(crate) fn announce(&mut self, primary: bool) {
        (self.gate.announced, self.charter.view.primary) = (true, primary);
        self.memory.events.push(Event::View(self.charter.view.clone()));
    }

    /// Sets whether the running layer holds back the application's casts.
    #[inline]
    pub(crate) fn hold_casts(&mut self, hold: bool) {
        self.gate.holding = self.marked(self.gate.holding, hold);
    }

    /// Sets whether the running layer has messages to get across before the view may end.
    pub(crate) fn set_busy(&mut self, busy: bool) {
        self.gate.busy = self.marked(self.gate.busy, busy);
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.gate.busy != 0
    }

    /// Whether this member has as much in hand as it should.
    #[inline]
    pub(crate) fn is_congested(&self) -> bool {
        self.has(Properties::FLOW)
            && (self.memory.events.is_full()
                || self.tally.logged.abs_diff(self.tally.freed) > UNSTABLE)
    }

    /// Whether the application may send, and whether it may cast.
    #[inline]
    pub(super) fn admits(&self, mode: Mode) -> bool {
        let open = self.gate.announced && !self.gate.blocked && !self.is_congested();
        open && (mode == Mode::Send || self.gate.holding == 0 && self.memory.switch.is_none())
    }

    #[inline]
    fn marked(&self, layers: u32, set: bool) -> u32 {
        let bit = 1u32.wrapping_shl(self.at.1.0.into());
        if set { layers | bit } else { layers & !bit }
    }
}
