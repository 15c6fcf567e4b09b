//! What a router is started with.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use melange_nodeos::anep::MAX_PAYLOAD;

use crate::{Allowance, Exception, Host, Hosts, PublicKey, Services};

/// Names the neighbour that leads to a host for which there is no other route.
pub type Gateway = Box<dyn Fn(Host) -> Option<Host> + Send>;
/// Is told what programs do at a node. It runs in the router's upcall, so it must not block.
pub type Observer = Box<dyn FnMut(Event<'_>) + Send>;

/// A router's settings.
#[non_exhaustive]
pub struct Settings {
    /// Its own address.
    pub host: Host,
    /// The names of hosts.
    pub hosts: Arc<Hosts>,
    /// The only nodes that it takes packets from. Each one's place is its `dev`.
    pub neighbours: Vec<Neighbour>,
    /// Static routes: a destination, and the neighbour that leads to it.
    pub routes: Vec<(Host, Host)>,
    /// The static route of last resort.
    pub gateway: Option<Gateway>,
    /// Whether it learns routes by RIP, and how.
    pub rip: Option<Rip>,
    /// The UDP interface on which it serves applications. Whoever reaches that can inject packets.
    pub applications: Option<String>,
    /// The keys whose chunks may use privileged services.
    pub keys: Vec<PublicKey>,
    /// A directory for what must outlast the process. Without one, a privileged chunk could be
    /// replayed after a restart.
    pub state: Option<PathBuf>,
    /// What each packet may use.
    pub allowance: Allowance,
    /// Its services beyond the core.
    pub services: Services,
    /// Who is told of [`Event`]s.
    pub observer: Option<Observer>,
    /// Whether that is told of more than printing.
    pub trace: bool,
    /// The source of its keys and random numbers. By default the system gives one.
    pub secret: Option<[u8; 16]>,
}

impl Settings {
    /// A router with no neighbour.
    pub fn new(host: Host, hosts: Arc<Hosts>) -> Self {
        Self {
            host,
            hosts,
            neighbours: Vec::new(),
            routes: Vec::new(),
            gateway: None,
            rip: None,
            applications: None,
            keys: Vec::new(),
            state: None,
            allowance: Allowance::default(),
            services: Services::default(),
            observer: None,
            trace: false,
            secret: None,
        }
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("host", &self.host)
            .field("neighbours", &self.neighbours)
            .finish_non_exhaustive()
    }
}

/// A node that is one hop away.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Neighbour {
    /// Its PLAN address.
    pub host: Host,
    /// The interface that reaches it.
    pub interface: String,
    /// Its UDP address there.
    pub address: SocketAddr,
    /// The largest packet for it, from 256 bytes to the default, 65,499. IP cuts up what its link cannot carry.
    pub mtu: usize,
    /// The most bytes that it is sent in a second. What is more is dropped.
    pub rate: Option<u64>,
}

impl Neighbour {
    pub(crate) const MTUS: std::ops::RangeInclusive<usize> = 256..=MAX_PAYLOAD;

    /// One with no limits.
    pub fn new(host: Host, interface: &str, address: SocketAddr) -> Self {
        Self { host, interface: interface.into(), address, mtu: MAX_PAYLOAD, rate: None }
    }
}

/// The settings of RIP, which should be the same on all nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rip {
    /// How often all routes are sent. One that is not heard for three periods is lost. By default 2 seconds.
    pub period: Duration,
    /// The most hops of a route. By default 15.
    pub max_hops: u16,
}

impl Default for Rip {
    fn default() -> Self {
        Self { period: Duration::from_secs(2), max_hops: 15 }
    }
}

/// What a program does at a node.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// It prints this, and its application is elsewhere or gone.
    Printed(&'a str),
    /// Its evaluation starts.
    Evaluating {
        /// Its entry point.
        entry: &'a str,
        /// Its resource bound.
        bound: u32,
    },
    /// It has failed here.
    Failed(&'a Exception),
}

/// Why a router does not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The settings contradict each other.
    #[error("{0}")]
    Settings(String),
    /// The node has refused it something.
    #[error(transparent)]
    Node(#[from] melange_nodeos::Error),
    /// Its directory cannot be used.
    #[error("the state directory: {0}")]
    State(#[from] std::io::Error),
    /// It has no secret.
    #[error(transparent)]
    Random(#[from] crate::KeyError),
}
