//! A packet's way through a node, and that of its errors.
//!
//! Every packet that is sent, to a neighbour or to this node, loses a unit of its bound in `launch`.
//! Only errors have a bound of their own, and they cause no packet.

use std::time::Duration;

use melange_nodeos::{Address, Domain};
use mpl_runtime::Build;

use super::{Call, Event, Item, Name, State, count};
use crate::marshal::entry_of;
use crate::wire::application::ReplyBodyBuilder;
use crate::wire::packet::{
    PlanPacket, PlanPacketBuilder, PlanPacketEditor, PlanPacketKind as Kind, Report, ReportBuilder,
};
use crate::{BuiltIn, Exception, Host, Value};

/// The largest resource bound.
pub const MAX_BOUND: u32 = 10_000_000;
/// The hops that an error may take to its source.
pub(super) const ERROR_BOUND: u32 = 4096;
/// How much of a chunk an error quotes, if the links allow.
const QUOTED: usize = 128;
/// What a packet and an error take beyond their names and their chunk.
const HEADER: usize = 24;
const REPORT: usize = 6;
const LONGEST_PAUSE: Duration = Duration::from_millis(1600);

/// What a packet inherits from its parent.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub(crate) source: Host,
    pub(crate) session: u64,
    pub(crate) handler: &'a str,
    pub(crate) kind: Kind,
}

impl<'a> Origin<'a> {
    fn of(packet: &PlanPacket<'a>) -> Self {
        Self {
            source: Host(packet.source()),
            session: packet.session(),
            handler: packet.handler(),
            kind: packet.kind(),
        }
    }

    /// The size of a packet's header.
    pub(crate) fn overhead(&self, route: &str) -> usize {
        HEADER.saturating_add(route.len()).saturating_add(self.handler.len())
    }

    pub(crate) fn packet(
        &self,
        to: Host,
        bound: u32,
        route: &str,
        chunk: &[u8],
    ) -> Result<Vec<u8>, Exception> {
        let mut bytes = vec![0; self.overhead(route).saturating_add(chunk.len())];
        let Self { source, session, handler, kind } = *self;
        let packet = PlanPacketBuilder {
            kind,
            destination: to.0,
            bound,
            source: source.0,
            session,
            route,
            handler,
            chunk: &chunk,
            ..Default::default()
        };
        packet.build(&mut bytes)?;
        Ok(bytes)
    }
}

impl State {
    pub(super) fn handle_packet(
        &mut self,
        domain: &Domain,
        interface: usize,
        from: Address,
        payload: &mut [u8],
    ) {
        let Some(header) = PlanPacket::parse(payload).ok().filter(|it| it.bound() <= MAX_BOUND)
        else {
            return count(&mut self.counters.dropped);
        };
        if header.destination() == self.host.0 {
            return self.arrive(domain, &header, self.links.sender(interface, from));
        }
        match self.launch(domain, payload, Duration::ZERO) {
            Ok(()) => count(&mut self.counters.forwarded),
            Err(exception) => self.fail_packet(domain, payload, &exception),
        }
    }

    pub(super) fn inject(
        &mut self,
        domain: &Domain,
        origin: Origin<'_>,
        to: Host,
        bound: u32,
        chunk: &[u8],
    ) {
        if to == self.host {
            return self.evaluate(domain, origin, (bound, None), chunk);
        }
        let sent = origin
            .packet(to, bound, "defaultRoute", chunk)
            .and_then(|mut it| self.launch(domain, &mut it, Duration::ZERO));
        if let Err(exception) = sent {
            self.fail(domain, origin, chunk, &exception);
        }
    }

    /// Sends a packet one hop. One for this node is evaluated after `delay`.
    pub(crate) fn launch(
        &mut self,
        domain: &Domain,
        bytes: &mut [u8],
        delay: Duration,
    ) -> Result<(), Exception> {
        let bound = PlanPacket::parse(bytes)?.bound().checked_sub(1);
        let bound = bound.ok_or_else(|| {
            BuiltIn::NotEnoughRB.because("the packet has no bound left for its next hop")
        })?;
        PlanPacketEditor::parse(bytes)?.set_bound(bound);
        let packet = PlanPacket::parse(bytes)?;
        let (to, origin) = (Host(packet.destination()), Origin::of(&packet));
        if to == self.host {
            let (name, end) =
                (Name::Later(self.soft.next_serial()), domain.now().saturating_add(delay));
            return self.soft.put(domain, origin, name, Item::Later(bytes.to_vec()), end);
        }
        let dev = self.route(domain, packet.route(), to, origin)?;
        let link = self.links.get(dev)?;
        if bytes.len() > link.mtu {
            let (size, next, mtu) = (bytes.len(), self.hosts.name(link.host), link.mtu);
            return Err(BuiltIn::TooLarge.because(format!(
                "the packet has {size} bytes, and the link to {next} takes {mtu}"
            )));
        }
        if domain.send(link.packets, bytes).is_err() {
            count(&mut self.counters.dropped);
        }
        Ok(())
    }

    /// Sends a copy of `packet`, and keeps it for the other tries.
    pub(crate) fn transmit_reliably(
        &mut self,
        domain: &Domain,
        name: &Name,
        packet: &[u8],
        (tries, pause): (u32, Duration),
    ) -> Result<(), Exception> {
        let next = pause.saturating_mul(2).min(LONGEST_PAUSE);
        let item = Item::Unacknowledged {
            packet: packet.to_vec(),
            tries: tries.saturating_sub(1),
            pause: next,
        };
        let origin = Origin::of(&PlanPacket::parse(packet)?);
        self.soft.put(domain, origin, name.clone(), item, domain.now().saturating_add(pause))?;
        self.launch(domain, &mut packet.to_vec(), Duration::ZERO)
            .inspect_err(|_| drop(self.soft.remove(name)))
    }

    pub(super) fn run_task(&mut self, domain: &Domain, name: &Name, item: Item) {
        match item {
            Item::Later(bytes) => {
                if let Ok(packet) = PlanPacket::parse(&bytes) {
                    self.arrive(domain, &packet, None);
                }
            }
            Item::Unacknowledged { packet, tries, pause } => {
                let sent = match tries {
                    0 => {
                        Err(BuiltIn::NotAcknowledged.because("the last transmission had no answer"))
                    }
                    _ => self.transmit_reliably(domain, name, &packet, (tries, pause)),
                };
                sent.unwrap_or_else(|exception| self.fail_packet(domain, &packet, &exception));
            }
            Item::Bytes(_) | Item::Hop(_) | Item::Count(_) => {}
        }
    }

    fn arrive(&mut self, domain: &Domain, packet: &PlanPacket<'_>, from: Option<u16>) {
        let origin = Origin::of(packet);
        match origin.kind {
            Kind::ACTIVE => self.evaluate(domain, origin, (packet.bound(), from), packet.chunk()),
            Kind::ABORT => self.evaluate(domain, origin, (0, from), packet.chunk()),
            _ => match Report::parse(packet.chunk()) {
                Ok(report) => {
                    let exception = Exception::new(report.exception(), report.detail().to_owned());
                    self.handle_error(
                        domain,
                        origin,
                        (Host(report.host()), report.chunk()),
                        &exception,
                    );
                }
                Err(_) => count(&mut self.counters.dropped),
            },
        }
    }

    fn evaluate(
        &mut self,
        domain: &Domain,
        origin: Origin<'_>,
        (bound, from): (u32, Option<u16>),
        chunk: &[u8],
    ) {
        count(&mut self.counters.evaluated);
        if self.trace {
            self.observe(Event::Evaluating { entry: entry_of(chunk), bound });
        }
        match Call::new(self, domain, origin, (bound, from), chunk.len()).evaluate(chunk) {
            Err(exception) if !exception.is_abort() => self.fail(domain, origin, chunk, &exception),
            _ => {}
        }
    }

    fn fail_packet(&mut self, domain: &Domain, bytes: &[u8], exception: &Exception) {
        if let Ok(packet) = PlanPacket::parse(bytes) {
            self.fail(domain, Origin::of(&packet), packet.chunk(), exception);
        }
    }

    /// Tells the source that `chunk` has failed here.
    fn fail(&mut self, domain: &Domain, origin: Origin<'_>, chunk: &[u8], exception: &Exception) {
        count(&mut self.counters.failed);
        if self.trace {
            self.observe(Event::Failed(exception));
        }
        let quoted = chunk.get(..QUOTED).unwrap_or(chunk);
        let reported = match (origin.kind, origin.source == self.host) {
            (Kind::ACTIVE, true) => {
                return self.handle_error(domain, origin, (self.host, quoted), exception);
            }
            (Kind::ACTIVE, false) => self.send_error(domain, origin, quoted, exception),
            (_, true) => self.tell_error(domain, origin, (self.host, entry_of(chunk)), exception),
            (_, false) => Ok(()),
        };
        if reported.is_err() {
            count(&mut self.counters.dropped);
        }
    }

    /// An error fits the smallest MTU, unless its names alone do not.
    fn send_error(
        &mut self,
        domain: &Domain,
        origin: Origin<'_>,
        chunk: &[u8],
        exception: &Exception,
    ) -> Result<(), Exception> {
        let (name, route) = (exception.name(), "defaultRoute");
        let room = super::Neighbour::MTUS
            .start()
            .saturating_sub([origin.overhead(route), REPORT, name.len()].iter().sum());
        let detail = start_of(
            exception.detail(),
            room.saturating_sub(entry_of(chunk).len().saturating_add(1)),
        );
        let chunk = chunk.get(..room.saturating_sub(detail.len())).unwrap_or(chunk);
        let report = ReportBuilder {
            host: self.host.0,
            exception: name,
            detail,
            chunk: &chunk,
            ..Default::default()
        };
        let mut packet = Origin { kind: Kind::ERROR, ..origin }.packet(
            origin.source,
            ERROR_BOUND,
            route,
            &report.to_bytes()?,
        )?;
        self.launch(domain, &mut packet, Duration::ZERO)
    }

    /// At the source, calls the handler. Without one, or if it fails, the application is told.
    fn handle_error(
        &mut self,
        domain: &Domain,
        origin: Origin<'_>,
        (host, chunk): (Host, &[u8]),
        exception: &Exception,
    ) {
        let origin = Origin { kind: Kind::ERROR, ..origin };
        let mut errors = vec![((host, entry_of(chunk)), exception.clone())];
        if !origin.handler.is_empty() {
            let arguments =
                [Value::Exn(exception.name().into()), Value::Host(host), Value::Blob(chunk.into())];
            let code = self.sessions.handler_code(origin.session);
            let size = code.as_ref().map_or(0, |code| code.len());
            match Call::new(self, domain, origin, (0, None), size)
                .handle(code.as_deref(), &arguments)
            {
                Ok(_) => return,
                Err(second) => errors.push(((self.host, origin.handler), second)),
            }
        }
        if !errors
            .iter()
            .all(|(place, exception)| self.tell_error(domain, origin, *place, exception).is_ok())
        {
            count(&mut self.counters.dropped);
        }
    }

    fn tell_error(
        &mut self,
        domain: &Domain,
        origin: Origin<'_>,
        (host, entry): (Host, &str),
        exception: &Exception,
    ) -> Result<(), Exception> {
        let (detail, host) =
            (start_of(exception.detail(), 255), &self.hosts.name(host).to_string());
        let body = ReplyBodyBuilder::Failed { exception: exception.name(), detail, entry, host };
        self.sessions.tell(domain, origin.session, body, 1024)
    }
}

fn start_of(text: &str, size: usize) -> &str {
    text.get(..text.floor_char_boundary(size)).unwrap_or_default()
}
