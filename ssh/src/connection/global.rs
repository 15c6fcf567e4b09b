//! Requests about the whole connection (RFC 4254 sections 4 and 7.1): listening, and signs of life.

use std::collections::{HashMap, VecDeque};

use super::{Endpoint, Place};
use crate::Error;
use crate::transport::Outbox;
use crate::wire::{
    BoundPort, BoundPortBuilder, SshBodyBuilder, SshGlobalRequestGlobal as Global,
    SshGlobalRequestGlobalBuilder as GlobalBuilder,
};

/// The most ports that a peer may listen on, and the most replies that may wait behind one.
const MAX_LISTENERS: usize = 256;
const MAX_OWED: usize = 1024;

/// Names a global request, and the listener that it has made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(u64);

/// The global requests of both sides. Replies come in the order of the requests.
#[derive(Debug, Default)]
pub struct Globals {
    issued: u64,
    /// Our requests that are not answered, each with the place of a listener.
    awaited: VecDeque<(Ticket, Option<Endpoint>)>,
    /// Of those that the application still wants: whether they have succeeded.
    answers: HashMap<Ticket, Option<bool>>,
    owed: VecDeque<Owed>,
    listeners: HashMap<Ticket, Endpoint>,
    /// Those that the peer has cancelled, and the application still has.
    cancelled: HashMap<Ticket, Endpoint>,
}

#[derive(Debug)]
enum Owed {
    /// The application decides; the peer may want no reply.
    Listen(Ticket, Endpoint, bool),
    /// With the port, if the server has chosen it.
    Success(Option<u16>),
    Failure,
    Nothing,
}

impl Globals {
    /// Asks the peer to listen at `place`, or with none just for a reply.
    pub fn ask(&mut self, place: Option<Endpoint>, out: &mut Outbox) -> Ticket {
        let global = match &place {
            Some(Endpoint::Tcp(place)) => {
                GlobalBuilder::TcpipForward { address: &place.host, port: place.port.into() }
            }
            Some(Endpoint::Unix(path)) => GlobalBuilder::StreamlocalForward { path },
            None => GlobalBuilder::Other { name: "keepalive@openssh.com", data: &() },
        };
        out.send(&SshBodyBuilder::GlobalRequest { want_reply: true.into(), global });
        let ticket = self.ticket();
        self.awaited.push_back((ticket, place));
        self.answers.insert(ticket, None);
        ticket
    }

    /// Asks for a sign of life, unless several requests wait already.
    pub fn probe(&mut self, out: &mut Outbox) {
        if self.awaited.len() < 16 {
            let ticket = self.ask(None, out);
            self.answers.remove(&ticket);
        }
    }

    /// Whether our request has succeeded, once it is answered.
    pub fn poll_answer(&self, ticket: Ticket) -> Option<bool> {
        *self.answers.get(&ticket)?
    }

    /// Where the listener of `ticket` is, until it is cancelled.
    pub fn listener(&self, ticket: Ticket) -> Option<&Endpoint> {
        self.listeners.get(&ticket)
    }

    /// Grants the peer's request to listen, which is now done on `port`; or with none refuses it.
    pub fn decide(&mut self, ticket: Ticket, port: Option<u16>, out: &mut Outbox) {
        for owed in &mut self.owed {
            if let Owed::Listen(this, place, wanted) = owed
                && *this == ticket
            {
                self.listeners.extend(port.map(|port| (ticket, place.clone().with_port(port))));
                *owed = match port {
                    _ if !*wanted => Owed::Nothing,
                    Some(port) => Owed::Success(
                        matches!(place, Endpoint::Tcp(Place { port: 0, .. })).then_some(port),
                    ),
                    None => Owed::Failure,
                };
            }
        }
        self.pay(out);
    }

    /// The application is done with `ticket`.
    pub(super) fn release(&mut self, ticket: Ticket, out: &mut Outbox) {
        self.decide(ticket, None, out);
        self.cancelled.remove(&ticket);
        if let (Some(place), Some(_)) =
            (self.listeners.remove(&ticket), self.answers.remove(&ticket))
        {
            cancel(&place, out);
        }
    }

    /// Our listener that a connection to `place` is for. Servers do not all repeat the name.
    pub(super) fn find(&self, place: &Endpoint) -> Option<Ticket> {
        let by_port = self.listeners.iter().filter(|(_, own)| own.shares(place));
        by_port.max_by_key(|(_, own)| *own == place).map(|(ticket, _)| *ticket)
    }

    /// Handles a request, and gives it back if the application must decide.
    pub(super) fn handle_request(
        &mut self,
        request: &Global<'_>,
        wanted: bool,
        may_listen: bool,
        out: &mut Outbox,
    ) -> Result<Option<(Ticket, Endpoint)>, Error> {
        if self.owed.len() >= MAX_OWED {
            return Err(Error::Protocol("too many global requests wait"));
        }
        let place = match *request {
            Global::TcpipForward { address, port }
            | Global::CancelTcpipForward { address, port } => {
                Place::on_wire(address, port).map(Endpoint::Tcp)
            }
            Global::StreamlocalForward { path } | Global::CancelStreamlocalForward { path } => {
                Endpoint::unix_on_wire(path)
            }
            Global::Other { .. } => None,
        };
        let success = match (place.filter(|_| may_listen), request) {
            (
                Some(place),
                Global::CancelTcpipForward { .. } | Global::CancelStreamlocalForward { .. },
            ) => {
                let before = self.cancelled.len();
                self.cancelled.extend(self.listeners.extract_if(|_, own| *own == place));
                self.cancelled.len() > before
            }
            (Some(place), _)
                if self
                    .listeners
                    .len()
                    .saturating_add(self.cancelled.len())
                    .saturating_add(self.undecided())
                    < MAX_LISTENERS =>
            {
                let ticket = self.ticket();
                self.owed.push_back(Owed::Listen(ticket, place.clone(), wanted));
                return Ok(Some((ticket, place)));
            }
            _ => false,
        };
        self.owed.extend(wanted.then_some(if success {
            Owed::Success(None)
        } else {
            Owed::Failure
        }));
        self.pay(out);
        Ok(None)
    }

    /// Handles a reply, which has data if it is a success. One that answers nothing is dropped.
    pub(super) fn handle_reply(&mut self, data: Option<&[u8]>, out: &mut Outbox) {
        let Some((ticket, place)) = self.awaited.pop_front() else { return };
        let place = place.zip(data).and_then(|(place, data)| match place {
            Endpoint::Tcp(Place { port: 0, .. }) => {
                Some(place.with_port(BoundPort::parse(data).ok()?.port().try_into().ok()?))
            }
            _ => Some(place),
        });
        match (self.answers.get_mut(&ticket), place) {
            (Some(answer), place) => {
                *answer = Some(place.is_some());
                self.listeners.extend(place.map(|place| (ticket, place)));
            }
            (None, Some(place)) => cancel(&place, out),
            (None, None) => {}
        }
    }

    fn undecided(&self) -> usize {
        self.owed.iter().filter(|owed| matches!(owed, Owed::Listen(..))).count()
    }

    /// Whether a listener that is cancelled may still have `place`.
    pub(super) fn is_closing(&self, place: &Endpoint) -> bool {
        self.cancelled.values().any(|own| own.shares(place))
    }

    fn pay(&mut self, out: &mut Outbox) {
        while let Some(owed) = self.owed.pop_front_if(|owed| !matches!(owed, Owed::Listen(..))) {
            match owed {
                Owed::Success(Some(port)) => out.send(&SshBodyBuilder::RequestSuccess {
                    data: &BoundPortBuilder { port: port.into() },
                }),
                Owed::Success(None) => out.send(&SshBodyBuilder::RequestSuccess { data: &() }),
                Owed::Failure => out.send(&SshBodyBuilder::RequestFailure),
                Owed::Listen(..) | Owed::Nothing => {}
            }
        }
    }

    fn ticket(&mut self) -> Ticket {
        self.issued = self.issued.wrapping_add(1);
        Ticket(self.issued)
    }
}

fn cancel(place: &Endpoint, out: &mut Outbox) {
    let global = match place {
        Endpoint::Tcp(place) => {
            GlobalBuilder::CancelTcpipForward { address: &place.host, port: place.port.into() }
        }
        Endpoint::Unix(path) => GlobalBuilder::CancelStreamlocalForward { path },
    };
    out.send(&SshBodyBuilder::GlobalRequest { want_reply: false.into(), global });
}
