//! The stack's own cost: three endpoints on one thread, with no sockets.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use bytes::Bytes;
use melange_benches::compare;
use melange_group::{Config, Endpoint, Event, Key, Properties};

use crate::MEMBERS;

const CASTS: usize = 64_000;

struct Trio {
    members: Vec<Endpoint>,
    now: Duration,
    delivered: usize,
}

fn address(index: usize) -> SocketAddr {
    ([10, 8, 0, 1], u16::try_from(index).unwrap() + 1).into()
}

impl Trio {
    fn new(properties: Properties, bypass: bool) -> Self {
        let member = |index| {
            let mut config = Config::new(address(index), Key::new(&[1; 32]).unwrap());
            (config.peers, config.properties, config.bypass) =
                (vec![address(0)], properties, bypass);
            Endpoint::new(config, [index.try_into().unwrap(); 32], Duration::ZERO).unwrap()
        };
        let mut trio =
            Self { members: (0..MEMBERS).map(member).collect(), now: Duration::ZERO, delivered: 0 };
        for _ in 0..100 {
            trio.now += Duration::from_millis(10);
            trio.members.iter_mut().for_each(|member| member.handle_timeout(trio.now));
            trio.settle();
        }
        trio
    }

    fn settle(&mut self) {
        while let Some(from) =
            self.members.iter().position(|it| it.poll_timeout() == Some(Duration::ZERO))
        {
            while let Some(transmit) = self.members[from].poll_transmit(self.now) {
                for to in &transmit.to {
                    let member = &mut self.members[usize::from(to.port() - 1)];
                    for datagram in transmit.datagrams() {
                        let _ = member.handle_datagram(self.now, address(from), datagram.into());
                    }
                }
            }
            let events = std::iter::from_fn(|| self.members[from].poll_event());
            self.delivered += events.filter(|event| matches!(event, Event::Cast(_))).count();
        }
    }

    /// The time for one cast to be sent, and delivered by all three.
    fn nanoseconds(&mut self, batch: usize) -> f64 {
        let (payload, before, start) = (Bytes::from(vec![0; 100]), self.delivered, Instant::now());
        for turn in 0..CASTS / batch {
            (0..batch).for_each(|_| self.members[turn % MEMBERS].cast(payload.clone()).unwrap());
            self.settle();
        }
        assert_eq!(self.delivered - before, CASTS * MEMBERS);
        start.elapsed().as_secs_f64() * 1e9 / CASTS as f64
    }
}

pub(crate) fn cost() {
    for (name, more) in [("FIFO", Properties::empty()), ("total order", Properties::TOTAL)] {
        for batch in [64, 1] {
            let mut trios =
                [true, false].map(|bypass| Trio::new(Properties::default() | more, bypass));
            let work = format!("The stack alone; {name}, {batch} at a time");
            compare(&work, "ns", &["ours", "Without the bypass"], 11, |way| {
                trios[way].nanoseconds(batch)
            });
        }
    }
}
