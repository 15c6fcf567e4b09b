//! DNS cookies (RFC 7873), made as RFC 9018 says, so that servers of any make can share a secret.

use std::hash::Hasher;
use std::net::IpAddr;

use mpl_runtime::{Build, mpl};
use siphasher::sip::SipHasher24;

mpl! {
    packet ServerCookie {
        version: byte const(1);
        reserved: uint24;
        time: uint32;
        hashed: label;
        hash: uint64 order(little);
    }
}

/// What a server makes its cookies from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CookieSecret(pub [u8; 16]);

impl CookieSecret {
    /// The server's cookie for a client, at `now` seconds since 1970.
    pub(super) fn make(&self, client: [u8; 8], address: IpAddr, now: u32) -> Option<[u8; 16]> {
        let (mut cookie, unhashed) =
            ([0; 16], ServerCookieBuilder { time: now, ..Default::default() });
        let hash = self.hash(
            client,
            &ServerCookie::parse(unhashed.build(&mut cookie).ok()?).ok()?,
            address,
        );
        ServerCookieBuilder { hash, ..unhashed }.build(&mut cookie).ok()?;
        Some(cookie)
    }

    /// Whether the client got `server` at this address within the last hour.
    pub(super) fn accepts(
        &self,
        client: [u8; 8],
        server: &[u8],
        address: IpAddr,
        now: u32,
    ) -> bool {
        ServerCookie::parse_exact(server).is_ok_and(|cookie| {
            (-300..=3600).contains(&now.wrapping_sub(cookie.time()).cast_signed())
                && cookie.hash() == self.hash(client, &cookie, address)
        })
    }

    fn hash(&self, client: [u8; 8], server: &ServerCookie<'_>, address: IpAddr) -> u64 {
        let mut hasher = SipHasher24::new_with_key(&self.0);
        hasher.write(&client);
        hasher.write(server.as_bytes().get(..server.hashed()).unwrap_or_default());
        match address {
            IpAddr::V4(address) => hasher.write(&address.octets()),
            IpAddr::V6(address) => hasher.write(&address.octets()),
        }
        hasher.finish()
    }
}

impl std::fmt::Debug for CookieSecret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("CookieSecret(..)")
    }
}

#[test]
fn the_cookie_of_rfc_9018_appendix_a_1_is_made_and_expires() {
    let hex = |text: &str| data_encoding::HEXLOWER.decode(text.as_bytes()).unwrap();
    let secret = CookieSecret(hex("e5e973e5a6b2a43f48e7dc849e37bfcf").try_into().unwrap());
    let (client, address, now) =
        (hex("2464c4abcf10c957").try_into().unwrap(), [198, 51, 100, 100].into(), 1_559_731_985);
    let cookie = secret.make(client, address, now).unwrap();
    assert_eq!(cookie[..], hex("010000005cf79f111f8130c3eee29480"));
    assert!(
        secret.accepts(client, &cookie, address, now + 3600)
            && !secret.accepts(client, &cookie, address, now + 3601)
    );
    assert!(!secret.accepts(client, &cookie, [198, 51, 100, 101].into(), now));
}
