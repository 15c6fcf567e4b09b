//! What the `mpl` command does, as a library.
//!
//! ```no_run
//! use mpl_cli::capture::Capture;
//! use mpl_cli::dump::{Dump, Style};
//!
//! let mut dump = Dump::new(Style::Line, Vec::new(), Vec::new());
//! dump.all(&mut Capture::new(std::fs::File::open("traffic.pcap")?))?;
//! print!("{}", String::from_utf8(dump.into_output())?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`capture`] reads and writes the frames of a file. [`dump`] shows those that [`select`] lets by, and [`build`] makes
//! them again from the JSON form, whose keys are in `json`. [`export`] gives the protocols to other readers.

pub mod build;
pub mod capture;
pub mod dump;
pub mod export;
mod json;
pub mod select;

use melange_protocols::layers::{Protocol, Table};
use melange_protocols::link::LinkType;

/// The protocol called `name`, or an error that lists the names.
pub fn protocol_named(name: &str) -> anyhow::Result<Protocol> {
    Protocol::named(name).ok_or_else(|| {
        let names: Vec<_> = Protocol::ALL.iter().map(|protocol| protocol.name()).collect();
        anyhow::anyhow!("there is no protocol {name:?}; there are {}", names.join(", "))
    })
}

/// The link type that has this name, or whose first protocol has.
pub fn link_named(name: &str) -> Option<LinkType> {
    let plain = name.replace('_', "");
    let is_named =
        |link: &u16| LinkType(*link).name().is_some_and(|it| it.eq_ignore_ascii_case(&plain));
    let by_protocol = Protocol::named(name).and_then(|first| first.number(Table::Link));
    by_protocol.or_else(|| (0..=u16::MAX).find(is_named)).map(LinkType)
}
