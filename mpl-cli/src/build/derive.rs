//! The values of a layer that follow from the layers in it, and that its spec cannot derive.

use anyhow::{Result, ensure};
use melange_protocols::layers::{Protocol, Table};
use melange_protocols::link::LinkType;
use mpl_runtime::owned::{Data, Record};

use super::layer::{self, Layer};

/// Gives each layer those values, where it lacks them.
pub(super) fn fill(layers: &mut [Layer], link: LinkType) -> Result<()> {
    // From the inside out, as a size depends on all that is within.
    for index in (0..layers.len()).rev() {
        let Some([outer, rest @ ..]) = layers.get_mut(index..) else { continue };
        let (inner, _) = layer::split(outer.protocol, rest);
        if outer.protocol == Protocol::SshPacket {
            pad_ssh(&mut outer.record, inner)?;
        } else {
            name_inner(outer, inner, link)?;
        }
    }
    Ok(())
}

/// The protocol whose port `protocol` is found on.
pub(super) fn port_owner(protocol: Protocol) -> Protocol {
    if protocol == Protocol::SshId { Protocol::SshPacket } else { protocol }
}

fn name_inner(outer: &mut Layer, inner: &[Layer], link: LinkType) -> Result<()> {
    let (record, Some(next)) = (&mut outer.record, inner.first()) else { return Ok(()) };
    match (outer.protocol, next.protocol) {
        (Protocol::Null, Protocol::Ipv4 | Protocol::Ipv6) => {
            let family: u32 = if next.protocol == Protocol::Ipv4 { 2 } else { 24 };
            let family = if link == LinkType::LOOP { family.swap_bytes() } else { family };
            offer(record, "family", family as usize);
        }
        (Protocol::Ethernet | Protocol::Vlan, Protocol::Llc)
            if record.get("ethertype").is_none() =>
        {
            let size = layer::encode(inner)?.len().saturating_sub(next.trailer.len());
            ensure!(
                size < 0x600,
                "layer {}: {size} bytes are too many for an 802.3 length",
                next.position
            );
            record.set("ethertype", size);
        }
        (Protocol::Sll | Protocol::Sll2, Protocol::Llc) => offer(record, "protocol", 4),
        (Protocol::Llc, Protocol::Snap) => {
            offer(record, "dsap", 0xaa);
            offer(record, "ssap", 0xaa);
        }
        (outer, next) => {
            let number = |table: Table| port_owner(next).number(table);
            if let Some((key, table)) = outer.selector()
                && let Some(number) = number(table)
            {
                offer(record, key, number.into());
            }
        }
    }
    Ok(())
}

/// At least 4 bytes, up to a whole block of 8 (RFC 4253 section 6).
fn pad_ssh(record: &mut Record, inner: &[Layer]) -> Result<()> {
    const HEADER: usize = 5;
    if record.get("padding").or(record.get(Record::UNPARSED)).is_some() {
        return Ok(());
    }
    let size = if let Some(Data::Unsigned(size)) = record.get("padding_length") {
        u8::try_from(*size).map_or(0, usize::from)
    } else {
        let payload = match record.get("payload") {
            Some(payload) => payload.to_bytes().map_or(0, |bytes| bytes.len()),
            None => layer::encode(inner)?.len(),
        };
        let unpadded = payload.saturating_add(HEADER);
        unpadded.saturating_add(4).next_multiple_of(8).saturating_sub(unpadded)
    };
    record.set("padding", vec![0; size]);
    Ok(())
}

fn offer(record: &mut Record, key: &'static str, number: usize) {
    if record.get(key).is_none() {
        record.set(key, number);
    }
}
