//! Validates a compressed response with four records, and reads the type, TTL and data of each.

use std::hint::black_box;

use hickory_proto::op::Message;
use hickory_proto::rr::RData;
use melange_benches::Race;
use melange_protocols::dns::{
    Dns, DnsBuilder, NameBuf, QuestionBuilder, RecordBuilder, RecordData, RecordDataBuilder, Type,
};
use mpl_runtime::Build;

use crate::{BATCH, batch};

pub(crate) fn race() -> Race<'static> {
    let [www, edge, zone, server] =
        ["www.example.org", "edge.example.org", "example.org", "ns1.example.org"]
            .map(|name| name.parse::<NameBuf>().unwrap());
    let [www, edge, zone, server] = [&www, &edge, &zone, &server].map(NameBuf::as_name);
    let record = |name, data| RecordBuilder { name, ttl: 300, data, ..Default::default() };
    let message = DnsBuilder {
        response: true,
        questions: &[QuestionBuilder { name: www, rtype: Type::A, ..Default::default() }],
        answers: &[
            record(www, RecordDataBuilder::Cname(edge)),
            record(edge, RecordDataBuilder::A([192, 0, 2, 1].into())),
            record(edge, RecordDataBuilder::A([192, 0, 2, 2].into())),
        ],
        authorities: &[record(zone, RecordDataBuilder::Ns(server))],
        ..Default::default()
    };
    let bytes: &[u8] = message.to_bytes().unwrap().leak();
    Race::new("Read a DNS response of four records", BATCH)
        .with("ours", batch(move |_| mpl(black_box(bytes))))
        .with("hickory-proto", batch(move |_| hickory(black_box(bytes))))
}

#[inline(never)]
fn mpl(bytes: &[u8]) -> u64 {
    let (message, mut digest) = (Dns::parse(bytes).unwrap(), 0);
    for section in [message.answers(), message.authorities(), message.additionals()] {
        for record in section {
            let data = match record.data() {
                RecordData::A(address) => address.to_bits().into(),
                RecordData::Cname(name) | RecordData::Ns(name) => {
                    name.labels().next().map_or(0, <[u8]>::len) as u64
                }
                _ => 0,
            };
            digest += data + u64::from(record.ttl()) + u64::from(record.rtype().0);
        }
    }
    digest
}

#[inline(never)]
fn hickory(bytes: &[u8]) -> u64 {
    let (message, mut digest) = (Message::from_vec(bytes).unwrap(), 0);
    for section in [&message.answers, &message.authorities, &message.additionals] {
        for record in section {
            let first =
                |name: &hickory_proto::rr::Name| name.iter().next().map_or(0, <[u8]>::len) as u64;
            let data = match &record.data {
                RData::A(address) => address.to_bits().into(),
                RData::CNAME(name) => first(name),
                RData::NS(name) => first(name),
                _ => 0,
            };
            digest += data + u64::from(record.ttl) + u64::from(u16::from(record.record_type()));
        }
    }
    digest
}
