//! A server whose answers are computed: `192-0-2-1.ip.test` has the address 192.0.2.1, and
//! `me.ip.test` has the client's. All else comes from a zone.
//!
//! ```text
//! cargo run -p melange-dns --example embedded -- 127.0.0.1:5300
//! dig @127.0.0.1 -p 5300 192-0-2-1.ip.test
//! ```

use std::error::Error;
use std::net::IpAddr;

use melange_dns::server::{Settings, Sockets};
use melange_dns::wire::{NameBuf, RecordBuilder, RecordDataBuilder, Section, Type};
use melange_dns::{Catalog, Query, Response, Source, zonefile};

/// The wildcard makes every name exist, so that the zone gives the right empty answers.
const ZONE: &str =
    "$TTL 60\n@ SOA ns.test. admin.test. 1 1h 1h 1w 60\n@ NS ns.test.\n* TXT \"try an A query\"";

struct Addresses {
    origin: NameBuf,
    zone: Catalog,
}

impl Source for Addresses {
    fn answer(&self, query: &Query<'_>, response: &mut Response<'_>) {
        let wanted = query.rtype == Type::A && query.name.parent() == Some(self.origin.as_name());
        let address = query.name.labels().next().filter(|_| wanted).and_then(|label| {
            match query.client.address.ip() {
                IpAddr::V4(own) if label.eq_ignore_ascii_case(b"me") => Some(own),
                _ => str::from_utf8(label).ok()?.replace('-', ".").parse().ok(),
            }
        });
        let Some(address) = address else { return self.zone.answer(query, response) };
        response.authoritative = true;
        let data = RecordDataBuilder::A(address);
        response.add(
            Section::Answer,
            &RecordBuilder { name: query.name, ttl: 60, data, ..Default::default() },
        );
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let listen = vec![std::env::args().nth(1).as_deref().unwrap_or("127.0.0.1:5300").parse()?];
    let origin: NameBuf = "ip.test".parse()?;
    let zone =
        zonefile::parse(origin.as_name(), ZONE.as_bytes()).zone.ok_or("the zone has an error")?;
    let source = Addresses { origin, zone: Catalog::from_iter([zone]) };
    let server = Sockets::bind(Settings { listen, ..Settings::default() })?.serve(source)?;
    println!("listening on {:?}", server.addresses());
    loop {
        std::thread::park();
    }
}
