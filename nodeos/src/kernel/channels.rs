//! The tables of interfaces and channels.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use slotmap::SlotMap;

use super::turn::{Reader, Upcall};
use super::{DomainId, Interface, Kernel};
use crate::bucket::Bucket;
use crate::queue::Queue;
use crate::spec::Layer;
use crate::{
    Address, Counts, Error, Input, InputId, InterfaceId, Key, Outbox, Output, OutputId,
    Reservation, Spec,
};

/// What a channel takes from the pool, beyond its buffers, and what each of its keys and senders does.
const CHANNEL_COST: usize = 512;
const TEST_COST: usize = 64;

#[derive(Default)]
pub(crate) struct Channels {
    pub(super) interfaces: SlotMap<InterfaceId, Interface>,
    pub(super) inputs: SlotMap<InputId, Inlet>,
    pub(super) outputs: SlotMap<OutputId, Outlet>,
    pub(super) outbox: Outbox,
    /// How often the outbox has been emptied.
    pub(super) flushes: u64,
    /// The frame that filters are shown.
    pub(super) frame: Vec<u8>,
}

pub(super) struct Inlet {
    pub(super) owner: DomainId,
    interface: InterfaceId,
    pub(super) input: Input,
    pub(super) waiting: Queue<Address>,
    /// Absent while a turn has it.
    reader: Option<Box<Reader>>,
    /// Whether its domain has a job for it, or a turn.
    pub(super) scheduled: bool,
    pub(super) spliced: Option<OutputId>,
    pub(super) counts: Counts,
    closed: Arc<AtomicBool>,
    _room: Reservation,
}

pub(super) struct Outlet {
    pub(super) owner: DomainId,
    pub(super) interface: InterfaceId,
    pub(super) output: Output,
    pub(super) bucket: Bucket,
    _room: Reservation,
}

impl Inlet {
    fn precedence(&self) -> impl Ord + use<> {
        let Input { spec, filter, keys, senders, .. } = &self.input;
        let bits = keys.iter().map(Key::bits).fold(0, u32::saturating_add);
        Reverse((spec.layer.depth(), filter.is_some(), bits, senders.is_some()))
    }

    /// Whether no packet would be left for `other`, or for this one.
    fn is_like(&self, other: &Input) -> bool {
        let own = &self.input;
        own.filter.is_none()
            && other.filter.is_none()
            && (&own.spec, &own.keys, &own.senders) == (&other.spec, &other.keys, &other.senders)
    }
}

impl Channels {
    pub(crate) fn add_interface(&mut self, interface: Interface) -> Result<InterfaceId, Error> {
        if self.interfaces.values().any(|other| other.name == interface.name) {
            return Err(Error::NameTaken(interface.name));
        }
        Ok(self.interfaces.insert(interface))
    }

    pub(crate) fn splice(
        &mut self,
        owner: DomainId,
        input: InputId,
        output: Option<OutputId>,
    ) -> Result<(), Error> {
        if let Some(output) = output {
            let Output { spec, to, .. } = &self.outlet(owner, output)?.output;
            if to.is_none() && spec.layer != Layer::Frame {
                return Err(Error::BadDestination);
            }
        }
        self.inlet(owner, input)?.spliced = output;
        Ok(())
    }

    pub(crate) fn counts(&mut self, owner: DomainId, input: InputId) -> Result<Counts, Error> {
        Ok(self.inlet(owner, input)?.counts)
    }

    pub(crate) fn take_outbox(&mut self, outbox: &mut Outbox) {
        outbox.0.refill(&mut self.outbox.0);
        self.flushes = self.flushes.wrapping_add(1);
    }

    pub(super) fn has_output(&self) -> bool {
        !self.outbox.0.is_empty()
    }

    pub(super) fn run_interface_timers(&mut self, now: Duration) {
        for (id, interface) in &mut self.interfaces {
            interface.run_timers(now, id, &mut self.outbox);
        }
    }

    /// Gives a turn the upcall of a channel, and the packets that wait.
    pub(super) fn lend(&mut self, input: InputId) -> Option<Box<Reader>> {
        let inlet = self.inputs.get_mut(input)?;
        let mut reader = inlet.reader.take()?;
        if reader.packets.is_empty() {
            reader.packets.refill(&mut inlet.waiting);
        }
        Some(reader)
    }

    /// True if the channel has more packets.
    pub(super) fn give_back(
        &mut self,
        input: InputId,
        reader: Box<Reader>,
        remains: &mut Vec<Box<dyn Send>>,
    ) -> bool {
        let Some(inlet) = self.inputs.get_mut(input) else {
            remains.push(reader);
            return false;
        };
        inlet.scheduled = !reader.packets.is_empty() || !inlet.waiting.is_empty();
        inlet.reader = Some(reader);
        inlet.scheduled
    }

    pub(super) fn close_all(&mut self, owner: DomainId) -> Vec<Inlet> {
        self.outputs.retain(|_, outlet| outlet.owner != owner);
        let own = self.inputs.iter().filter(|(_, inlet)| inlet.owner == owner);
        let own: Vec<_> = own.map(|(id, _)| id).collect();
        own.into_iter().filter_map(|id| self.remove_input(id)).collect()
    }

    fn remove_input(&mut self, id: InputId) -> Option<Inlet> {
        let inlet = self.inputs.remove(id)?;
        inlet.closed.store(true, Relaxed);
        self.interfaces.get_mut(inlet.interface)?.inputs.retain(|&other| other != id);
        Some(inlet)
    }

    fn inlet(&mut self, owner: DomainId, id: InputId) -> Result<&mut Inlet, Error> {
        self.inputs.get_mut(id).filter(|inlet| inlet.owner == owner).ok_or(Error::NoChannel)
    }

    fn outlet(&self, owner: DomainId, id: OutputId) -> Result<&Outlet, Error> {
        self.outputs.get(id).filter(|outlet| outlet.owner == owner).ok_or(Error::NoChannel)
    }
}

impl Kernel {
    pub(crate) fn open_input(
        &mut self,
        owner: DomainId,
        mut input: Input,
        upcall: &mut Option<Upcall>,
    ) -> Result<InputId, Error> {
        let tests =
            input.keys.len().saturating_add(input.senders.as_ref().map_or(0, BTreeSet::len));
        let bytes = input.buffer.saturating_mul(2).saturating_add(tests.saturating_mul(TEST_COST));
        let (interface, room) = self.anchor(owner, &mut input.spec, bytes)?;
        input.keys.sort_unstable();
        input.keys.dedup();
        if self.channels.inputs.values().any(|inlet| inlet.is_like(&input)) {
            return Err(Error::InUse(input.spec));
        }
        let closed = Arc::<AtomicBool>::default();
        let reader =
            |upcall| Box::new(Reader { upcall, packets: Queue::default(), closed: closed.clone() });
        let id = self.channels.inputs.insert(Inlet {
            owner,
            interface,
            input,
            waiting: Queue::default(),
            reader: upcall.take().map(reader),
            scheduled: false,
            spliced: None,
            counts: Counts::default(),
            closed,
            _room: room,
        });
        if let Some(interface) = self.channels.interfaces.get_mut(interface) {
            interface.inputs.push(id);
            interface.inputs.sort_by_key(|&id| self.channels.inputs.get(id).map(Inlet::precedence));
        }
        self.count_channel(owner, 1).map(|()| id)
    }

    pub(crate) fn open_output(
        &mut self,
        owner: DomainId,
        mut output: Output,
    ) -> Result<OutputId, Error> {
        let (interface, room) = self.anchor(owner, &mut output.spec, 0)?;
        match (output.spec.layer, output.to) {
            (Layer::Ip { protocol: None }, _) => {
                return Err(Error::Unsupported(
                    output.spec,
                    "an output needs its protocol, as in ip:47",
                ));
            }
            (_, None)
            | (Layer::Frame, Some(Address::Ethernet(_)))
            | (Layer::Ip { .. }, Some(Address::Ip(_)))
            | (Layer::Udp { .. }, Some(Address::Udp(_))) => {}
            _ => return Err(Error::BadDestination),
        }
        let record = self.domains.get(owner)?;
        record.traffic.reserve(output.rate.unwrap_or(0), record.limits.bandwidth)?;
        let outlet = Outlet { owner, interface, output, bucket: Bucket::default(), _room: room };
        let id = self.channels.outputs.insert(outlet);
        self.count_channel(owner, 1).map(|()| id)
    }

    pub(crate) fn open_cut_through(
        &mut self,
        owner: DomainId,
        input: Input,
        output: Output,
    ) -> Result<(InputId, OutputId), Error> {
        let output = self.open_output(owner, output)?;
        // With no buffer, the upcall is never made.
        let input = self.open_input(owner, input.buffer(0), &mut Some(Box::new(|_, _| {})));
        let spliced =
            input.clone().and_then(|input| self.channels.splice(owner, input, Some(output)));
        if spliced.is_err() {
            self.close_output(owner, output)?;
            self.close_input(owner, input.clone()?)?;
        }
        spliced.and(input).map(|input| (input, output))
    }

    pub(crate) fn close_input(&mut self, owner: DomainId, id: InputId) -> Result<(), Error> {
        self.channels.inlet(owner, id)?;
        self.remains.push(Box::new(self.channels.remove_input(id)));
        self.count_channel(owner, -1)
    }

    pub(crate) fn close_output(&mut self, owner: DomainId, id: OutputId) -> Result<(), Error> {
        let rate = self.channels.outlet(owner, id)?.output.rate;
        self.channels.outputs.remove(id);
        for inlet in self.channels.inputs.values_mut() {
            inlet.spliced.take_if(|output| *output == id);
        }
        self.domains.get(owner)?.traffic.release(rate.unwrap_or(0));
        self.count_channel(owner, -1)
    }

    /// Checks that `owner` may have another channel at `spec`, fills in its port, and takes its memory.
    fn anchor(
        &mut self,
        owner: DomainId,
        spec: &mut Spec,
        bytes: usize,
    ) -> Result<(InterfaceId, Reservation), Error> {
        let named = self.channels.interfaces.iter().find(|(_, it)| it.name == spec.interface);
        let (id, interface) = named.ok_or_else(|| Error::NoInterface(spec.interface.clone()))?;
        let layer = spec.layer.at_port(interface.port());
        interface.carries(layer).map_err(|why| Error::Unsupported(spec.clone(), why))?;
        let allows = |granted: &Spec| {
            granted.interface == spec.interface
                && granted.layer.at_port(interface.port()).covers(layer)
        };
        if !self.domains.grant_of(owner)?.channels.iter().any(allows) {
            return Err(Error::Forbidden(spec.clone()));
        }
        let record = self.domains.get(owner)?;
        if record.channels >= record.limits.channels {
            return Err(Error::TooManyChannels);
        }
        spec.layer = layer;
        Ok((id, record.handle.pool.take(bytes.saturating_add(CHANNEL_COST))?))
    }

    fn count_channel(&mut self, owner: DomainId, change: isize) -> Result<(), Error> {
        let record = self.domains.get(owner)?;
        record.channels = record.channels.saturating_add_signed(change);
        Ok(())
    }
}
