//! PLAN, a language for packets that carry programs and always end, with its active router and a
//! simulator. `docs/plan.md` in the repository is the tutorial and the manual.
//!
//! ```
//! use melange_plan::sim::{Happening, Simulation, Topology};
//! use melange_plan::{Injection, Message, Program};
//!
//! let program = Program::compile(
//!     r#"fun there() = OnRemote(|print|(thisHost()), getSrc(), getRB(), defaultRoute)
//!        fun main() = OnRemote(|there|(), getHostByName("n3"), getRB(), defaultRoute)"#,
//! )?;
//! let mut network = Simulation::new(&Topology::line(3, Default::default())?, 0, |_| {})?;
//! network.inject(0, &Injection::new(program.chunk("main", &[])?, 4))?;
//! assert!(network.any(|record| record.what == Happening::Told(Message::Printed("[n3]".into()))));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! 1. `language` reads source into a [`Program`], of which an application makes a [`Chunk`].
//! 2. An [`Injection`] takes that to a node, by a `client`. [`wire`] has every format.
//! 3. The [`Router`] is a domain of the NodeOS. It forwards a packet by its header.
//! 4. At the destination, `verifier` checks the code, and `machine` compiles, caches and runs it.
//! 5. It calls the core `services`, and any [`Service`] that you add.
//! 6. [`sim`] runs routers in virtual time, and `config` runs one as a process.

mod application;
#[cfg(feature = "linux")]
pub mod client;
#[cfg(feature = "linux")]
pub mod config;
mod exception;
mod hosts;
mod keys;
mod language;
mod lines;
mod machine;
mod marshal;
mod router;
mod services;
pub mod sim;
mod value;
mod verifier;
pub mod wire;

pub use application::{Failure, Injection, Message};
pub use exception::{BuiltIn, Exception};
pub use hosts::{Host, Hosts};
pub use keys::{KeyError, PublicKey, SigningKey};
pub use language::{Diagnostic, Program};
pub use lines::LineError;
pub use machine::Allowance;
pub use melange_nodeos as nodeos;
pub use mpl_runtime::printable;
pub use router::{
    Call, Counters, Event, Gateway, MAX_BOUND, Neighbour, Observer, Rip, Router, Settings,
    StartError,
};
pub use services::{Service, Services, core_signatures};
pub use value::{Chunk, List, Tuple, Value};
pub use verifier::Type;
