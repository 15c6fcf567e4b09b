//! The library's protocols for other readers.

use std::fmt::{self, Display};

use melange_protocols::layers::{Protocol, Table};
use mpl_runtime::export::Binding;

/// A line for each protocol: its name, and its spec's name and summary.
pub fn catalogue() -> impl Display {
    fmt::from_fn(|f| {
        Protocol::ALL.iter().try_for_each(|protocol| {
            let spec = protocol.descriptor();
            writeln!(f, "{protocol:17} {}: {}", spec.name(), spec.doc)
        })
    })
}

/// A dissector that Wireshark gives the traffic of `protocol`.
pub fn wireshark(protocol: Protocol) -> String {
    let binding = |&(table, number): &(Table, u16)| match table {
        Table::Link => Some(Binding::LinkType(number)),
        Table::EtherType => Some(Binding::EtherType(number)),
        Table::Ip => number.try_into().ok().map(Binding::IpProtocol),
        Table::UdpPort => Some(Binding::UdpPort(number)),
        Table::TcpPort => Some(Binding::TcpPort(number)),
    };
    let bindings: Vec<_> = protocol.numbers().iter().filter_map(binding).collect();
    mpl_runtime::export::wireshark(protocol.descriptor(), &bindings)
}
