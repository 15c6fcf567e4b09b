//! Answers ARP and ping for one address on a tap device. A request becomes its reply in place, so
//! the payload is neither copied nor summed.
//!
//! ```text
//! sudo ip tuntap add tap0 mode tap user $USER
//! sudo ip address add 192.0.2.1/24 dev tap0 && sudo ip link set tap0 up
//! cargo run --example ping_responder -- tap0 192.0.2.2 &
//! ping 192.0.2.2
//! ```

use std::error::Error;
use std::net::Ipv4Addr;

use melange_protocols::arp::{ArpEditor, ArpOperation};
use melange_protocols::ethernet::{EtherType, EthernetEditor};
use melange_protocols::icmp::{IcmpEditor, IcmpKind};
use melange_protocols::ip::IpProtocol;
use melange_protocols::ipv4::Ipv4Editor;
use mpl_runtime::MacAddr;

const MAC: MacAddr = MacAddr([2, 0, 0, 0, 0, 2]);

fn main() -> Result<(), Box<dyn Error>> {
    let [_, device, address] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: ping_responder TAP_DEVICE IPV4_ADDRESS".into());
    };
    let address = address.parse()?;
    let tap = tun_tap::Iface::without_packet_info(device, tun_tap::Mode::Tap).map_err(|error| {
        format!("{device}: {error}; make it with `ip tuntap add {device} mode tap user $USER`")
    })?;
    let mut buffer = vec![0; 1 << 16];
    loop {
        let size = tap.recv(&mut buffer)?;
        if let Some(reply) = buffer.get_mut(..size).and_then(|frame| reflect(frame, address)) {
            tap.send(reply)?;
        }
    }
}

fn reflect(frame: &mut [u8], address: Ipv4Addr) -> Option<&[u8]> {
    let mut ethernet = EthernetEditor::parse(frame).ok()?;
    match ethernet.ethertype() {
        EtherType::ARP => reflect_arp(ethernet.payload_mut(), address)?,
        EtherType::IPV4 => reflect_ping(ethernet.payload_mut(), address)?,
        _ => return None,
    }
    ethernet.set_dst(ethernet.src());
    ethernet.set_src(MAC);
    Some(ethernet.into_bytes())
}

fn reflect_arp(packet: &mut [u8], address: Ipv4Addr) -> Option<()> {
    let mut arp = ArpEditor::parse(packet).ok()?;
    if arp.operation() != ArpOperation::REQUEST || arp.target_ip()? != address {
        return None;
    }
    arp.set_operation(ArpOperation::REPLY);
    arp.set_target_mac(arp.sender_mac()?).ok()?;
    arp.set_target_ip(arp.sender_ip()?).ok()?;
    arp.set_sender_mac(MAC).ok()?;
    arp.set_sender_ip(address).ok()
}

fn reflect_ping(packet: &mut [u8], address: Ipv4Addr) -> Option<()> {
    let mut ip = Ipv4Editor::parse(packet).ok()?;
    if ip.dst() != address
        || ip.protocol() != IpProtocol::ICMP
        || ip.more_fragments()
        || ip.fragment_offset() != 0
    {
        return None;
    }
    let mut icmp = IcmpEditor::parse(ip.payload_mut())
        .ok()
        .filter(|icmp| icmp.kind() == IcmpKind::ECHO_REQUEST)?;
    icmp.retag_kind(IcmpKind::ECHO_REPLY).ok()?;
    ip.set_dst(ip.src());
    ip.set_src(address);
    ip.set_ttl(64);
    Some(())
}
