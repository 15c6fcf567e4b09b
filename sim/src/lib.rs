//! A network in virtual time. All that it does follows from its seed, so a run that fails can be
//! repeated. It knows no protocol: nodes are numbers, and packets are bytes.
//!
//! ```
//! use std::time::Duration;
//! use melange_sim::{Event, Link, Network};
//!
//! let mut network = Network::new(7, Link { delay: Duration::from_millis(30), ..Link::default() });
//! network.send(0, 1, b"hello");
//! network.wake_at(0, Some(Duration::from_secs(3600)));
//!
//! assert_eq!(network.next(), Some(Event::Packet { from: 0, to: 1, bytes: b"hello".to_vec() }));
//! assert_eq!(network.now(), Duration::from_millis(30));
//! assert_eq!(network.next(), Some(Event::Wake(0)));
//! assert_eq!(network.next(), None);
//! ```
//!
//! A [`Link`] says what happens to a packet on its way. The [`Network`] holds the links, the
//! packets and each node's alarm, and is an iterator of [`Event`]s.

mod link;
mod network;

pub use link::Link;
pub use network::{Event, Network, Node, Totals};
