//! Rate limits and cookies.

#![cfg(test)]
#![allow(clippy::arithmetic_side_effects, reason = "an overflow fails the test")]

use std::net::SocketAddr;

use melange_dns::server::Settings;
use melange_dns::wire::{
    Dns, DnsBuilder, EdnsBuilder, EdnsOptionBody, EdnsOptionBodyBuilder, NameBuf, QuestionBuilder,
    Type,
};
use melange_dns::{Catalog, Client, CookieSecret, Responder, zonefile};
use melange_tests::dns::{APEX, Reply, query};
use mpl_runtime::Build;

fn zone() -> Catalog {
    let origin: NameBuf = "example".parse().unwrap();
    zonefile::parse(origin.as_name(), format!("{APEX}*.any A 192.0.2.1").as_bytes())
        .zone
        .into_iter()
        .collect()
}

fn udp(address: &str) -> Client {
    Client::udp(SocketAddr::new(address.parse().unwrap(), 4000))
}

/// How many of `queries` are answered in full, truncated, and not at all.
fn outcomes(
    responder: &mut Responder,
    client: Client,
    queries: impl Iterator<Item = Vec<u8>>,
) -> [usize; 3] {
    let (zone, mut counts) = (zone(), [0; 3]);
    for query in queries {
        let reply =
            responder.respond(&zone, &query, client, &mut [0; 1232]).map(|it| Reply::of(it));
        counts[reply.map_or(2, |reply| reply.status.ends_with("tc").into())] += 1;
    }
    counts
}

#[test]
fn by_default_a_network_gets_so_many_responses_a_second() {
    let responder = &mut Settings::default().responder().unwrap();
    let same = || std::iter::repeat_n(query("ns.example A"), 300);
    assert_eq!(outcomes(responder, udp("198.51.100.1"), same()), [200, 50, 50]);
    assert_eq!(outcomes(responder, udp("198.51.100.200"), same()), [0, 150, 150]);
    assert_eq!(outcomes(responder, udp("2001:db8:0:1::1"), same()), [200, 50, 50]);
    assert_eq!(outcomes(responder, udp("2001:db8:0:2::1"), same()), [0, 150, 150]);
    for exempt in [udp("127.0.0.1"), udp("::1"), Client::tcp(udp("198.51.100.1").address)] {
        assert_eq!(outcomes(responder, exempt, same()), [300, 0, 0]);
    }
    responder.set_time(1);
    assert_eq!(outcomes(responder, udp("198.51.100.1"), same()), [200, 50, 50]);
}

#[test]
fn random_names_do_not_escape_the_limit() {
    let responder = &mut Settings::default().responder().unwrap();
    let names = |parent: &'static str, count| {
        (0..count).map(move |number| query(&format!("r{number}.{parent} A")))
    };
    assert_eq!(outcomes(responder, udp("198.51.100.1"), names("example", 300)), [200, 50, 50]);
    assert_eq!(outcomes(responder, udp("203.0.113.1"), names("any.example", 10_000))[0], 2000);
}

fn with_cookie(client: [u8; 8], server: &[u8]) -> Vec<u8> {
    let name: NameBuf = "ns.example".parse().unwrap();
    let options = &[EdnsOptionBodyBuilder::Cookie { client, server: &server }];
    let questions =
        &[QuestionBuilder { name: name.as_name(), rtype: Type::A, ..Default::default() }];
    let additionals = &[EdnsBuilder { options, ..Default::default() }];
    DnsBuilder { questions, additionals, ..Default::default() }.to_bytes().unwrap()
}

/// RFC 9018 appendix A.1.
#[test]
fn a_cookie_is_that_of_rfc_9018_and_lifts_the_limit_for_its_owner_for_an_hour() {
    let secret =
        CookieSecret(hex::decode("e5e973e5a6b2a43f48e7dc849e37bfcf").unwrap().try_into().unwrap());
    let responder =
        &mut Settings { cookie_secret: Some(secret), ..Settings::default() }.responder().unwrap();
    let (own, client) = (0x2464_c4ab_cf10_c957_u64.to_be_bytes(), udp("198.51.100.100"));
    responder.set_time(1_559_731_985);
    let mut buffer = [0; 1232];
    let response = Dns::parse(
        responder.respond(&zone(), &with_cookie(own, &[]), client, &mut buffer).unwrap(),
    )
    .unwrap();
    let edns = response.additionals().find_map(|record| record.edns()).unwrap().unwrap();
    let EdnsOptionBody::Cookie { server, .. } = edns.options().next().unwrap().unwrap().body()
    else {
        panic!()
    };
    assert_eq!(hex::encode(server), "010000005cf79f111f8130c3eee29480");

    let proven = || std::iter::repeat_n(with_cookie(own, server), 300);
    assert_eq!(outcomes(responder, client, proven()), [300, 0, 0]);
    assert_eq!(outcomes(responder, udp("203.0.113.1"), proven()), [200, 50, 50]);
    responder.set_time(1_559_731_985 + 3700);
    assert_eq!(outcomes(responder, client, proven()), [200, 50, 50]);
}
