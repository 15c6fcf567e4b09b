//! The routing functions of the core.

use std::time::Duration;

use hashbrown::HashMap;
use melange_nodeos::Domain;

use super::links::Links;
use super::rip::Distances;
use super::{Call, Gateway, Item, Name, Origin, Rip, StartError, State};
use crate::{BuiltIn, Exception, Host, Hosts};

const MAX_STATIC: usize = 65_536;

pub(crate) struct Routes {
    fixed: HashMap<Host, u16>,
    gateway: Option<Gateway>,
    pub(super) rip: Option<Distances>,
}

/// Where a routing function of the core looks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Table {
    /// Static routes, then RIP's, then the neighbours, and then the gateway.
    Default,
    /// The same without RIP's.
    Static,
    Rip,
    /// The routes that the packet's own session has set.
    Flow,
}

impl Routes {
    pub(super) fn new(
        routes: &[(Host, Host)],
        gateway: Option<Gateway>,
        rip: Option<Rip>,
        links: &Links,
        hosts: &Hosts,
    ) -> Result<Self, StartError> {
        let mut fixed = HashMap::new();
        for &(to, via) in routes {
            let refuse =
                |why: &str| StartError::Settings(format!("the route to {} {why}", hosts.name(to)));
            let dev = links.dev_of(via).ok_or_else(|| {
                refuse(&format!("is by {}, which is no neighbour", hosts.name(via)))
            })?;
            if fixed.insert(to, dev).is_some() {
                return Err(refuse("is given twice"));
            }
        }
        if rip.is_some_and(|rip| rip.period < Duration::from_millis(50) || rip.max_hops == 0) {
            return Err(StartError::Settings(
                "RIP has a period of at least 50 ms, and at least one hop".into(),
            ));
        }
        Ok(Self { fixed, gateway, rip: rip.map(Distances::new) })
    }

    pub(crate) fn set(&mut self, to: Host, dev: u16) -> Result<(), Exception> {
        if self.fixed.len() >= MAX_STATIC && !self.fixed.contains_key(&to) {
            return Err(BuiltIn::QuotaExceeded.because("a node has at most 65,536 static routes"));
        }
        self.fixed.insert(to, dev);
        Ok(())
    }

    pub(crate) fn unset(&mut self, to: Host) {
        self.fixed.remove(&to);
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        self.rip.as_ref().map(Distances::deadline)
    }

    pub(super) fn changes(&self) -> u64 {
        self.rip.as_ref().map_or(0, |rip| rip.changes)
    }
}

impl State {
    /// The device by which the routing function `name` sends a packet to `to`.
    pub(super) fn route(
        &mut self,
        domain: &Domain,
        name: &str,
        to: Host,
        origin: Origin<'_>,
    ) -> Result<u16, Exception> {
        let table = match name {
            "defaultRoute" => Table::Default,
            "staticRoute" => Table::Static,
            "ripRoute" => Table::Rip,
            "flowRoute" => Table::Flow,
            "" => return self.neighbour(to),
            _ => return Call::route(self, domain, origin, name, to),
        };
        self.look_up(table, to, origin.session)
    }

    pub(crate) fn look_up(&self, table: Table, to: Host, session: u64) -> Result<u16, Exception> {
        let Routes { fixed, gateway, rip } = &self.routes;
        let learned = || rip.as_ref().filter(|_| table != Table::Static)?.dev_to(to);
        let near = || self.links.dev_of(to).or_else(|| self.links.dev_of(gateway.as_ref()?(to)?));
        let dev = match table {
            Table::Default | Table::Static => {
                fixed.get(&to).copied().or_else(learned).or_else(near)
            }
            Table::Rip => learned(),
            Table::Flow => match self.soft.get(&Name::Flow(session, to)) {
                Some(&Item::Hop(dev)) => Some(dev),
                _ => None,
            },
        };
        dev.ok_or_else(|| {
            BuiltIn::NoRoute.because(format!("there is no route to {}", self.hosts.name(to)))
        })
    }

    pub(crate) fn neighbour(&self, host: Host) -> Result<u16, Exception> {
        let stranger =
            || BuiltIn::NoRoute.because(format!("{} is no neighbour", self.hosts.name(host)));
        self.links.dev_of(host).ok_or_else(stranger)
    }
}
