//! A member that has the secret sends whatever a script says, so that its bytes reach the layers.

#![allow(clippy::unwrap_used, clippy::missing_panics_doc, reason = "a fuzzer looks for panics")]

use std::net::SocketAddr;
use std::time::Duration;

use crate::layers::bottom::FrameBodyBuilder;
use crate::stack::Name;
use crate::transport::To;
use crate::{Config, Endpoint, Key, Properties, Refusal};

/// Three members on a network with no delay and no loss.
#[derive(Debug)]
pub(crate) struct Trio {
    pub(crate) members: [Endpoint; 3],
    now: Duration,
    refusals: Vec<Refusal>,
}

fn address(number: u8) -> SocketAddr {
    ([10, 0, 0, number], 1).into()
}

impl Trio {
    pub(crate) fn new(properties: Properties) -> Self {
        let member = |number| {
            let mut config = Config::new(address(number), Key::new(&[0; 32]).unwrap());
            config.peers = vec![address(0)];
            config.properties = properties;
            config.group_size = if properties.contains(Properties::PRIMARY) { 3 } else { 0 };
            Endpoint::new(config, [number; 32], Duration::ZERO).unwrap()
        };
        let mut trio =
            Self { members: [0, 1, 2].map(member), now: Duration::ZERO, refusals: Vec::new() };
        (0..10).for_each(|_| trio.pass(Duration::from_millis(20)));
        trio
    }

    /// Moves the clock, and carries datagrams until there are none.
    pub(crate) fn pass(&mut self, time: Duration) {
        self.now = self.now.saturating_add(time);
        self.members.iter_mut().for_each(|member| member.handle_timeout(self.now));
        for round in 0.. {
            assert!(round < 1000, "the members never fall silent");
            let mut flying = Vec::new();
            for (number, member) in (0..).zip(&mut self.members) {
                flying.extend(std::iter::from_fn(|| {
                    Some((address(number), member.poll_transmit(self.now)?))
                }));
                while let Some(event) = member.poll_event() {
                    if let crate::Event::StateWanted(request) = event {
                        member.supply_state(request, "state".into());
                    }
                }
            }
            if flying.is_empty() {
                return;
            }
            for ((source, transmit), number) in
                flying.iter().flat_map(|it| (0..3).map(move |number| (it, number)))
            {
                let member = self.members.get_mut(usize::from(number)).unwrap();
                for datagram in
                    transmit.datagrams().filter(|_| transmit.to.contains(&address(number)))
                {
                    self.refusals
                        .extend(member.handle_datagram(self.now, *source, datagram.into()).err());
                }
            }
        }
    }

    /// Does one step of a script.
    fn play(&mut self, action: u8, layer: Name, content: &[u8]) {
        let member = self.members.get_mut(usize::from(action >> 4) % 3).unwrap();
        let mut pause = Duration::ZERO;
        match (action % 8, member.stack().map(|stack| &mut stack.cx)) {
            (0, Some(cx)) => cx.link.pack(To::All, &content),
            (1 | 2, Some(cx)) => {
                cx.link.pack(To::All, &FrameBodyBuilder::Gossip { layer, content: &content });
            }
            (3, Some(cx)) => {
                // With the number that comes next, so that it gets past `Mnak`.
                let content = &(cx.counts()[cx.roster.me].to_be_bytes(), content);
                cx.link.pack(
                    To::All,
                    &FrameBodyBuilder::Reliable { send: action & 8 != 0, owner: layer, content },
                );
            }
            (4, Some(cx)) => cx
                .roster
                .others()
                .for_each(|rank| cx.notify(cx.roster.members[rank], layer, &content)),
            (5, _) => drop(member.cast(content.repeat(layer.0.into()).into())),
            (6, _) => drop(member.handle_datagram(self.now, address(9), content.into())),
            _ => pause = Duration::from_millis(layer.0.into()).saturating_mul(4),
        }
        self.pass(pause);
    }
}

/// Plays a script, and gives what the members refused. It starts with the properties, and each
/// step is an action, a layer, a length and so many bytes.
pub fn play(script: &[u8]) -> Vec<Refusal> {
    let Some((&bits, mut steps)) = script.split_first_chunk() else { return Vec::new() };
    let mut trio =
        Trio::new(Properties::from_bits_truncate(u16::from_be_bytes(bits)) | Properties::HEAL);
    while let Some((&[action, layer, length], rest)) = steps.split_first_chunk() {
        let content;
        (content, steps) = rest.split_at(usize::from(length % 64).min(rest.len()));
        trio.play(action, Name(layer % 32), content);
    }
    trio.refusals
}
