//! SSH's data types and messages against their RFCs.

#![cfg(test)]

use melange_protocols::ssh::*;
use mpl_runtime::Build;

fn with_mpint(content: &str) -> Vec<u8> {
    hex::decode(format!("1e{:08x}{content}", content.len() / 2)).unwrap()
}

fn mpint(message: &[u8]) -> Option<Mpint<'_>> {
    match Ssh::parse_exact(message, KexMethod::DH, AuthMethod::PUBLIC_KEY).ok()?.body() {
        SshBody::KexDhInit { e } => Some(e),
        _ => None,
    }
}

fn built(e: Mpint<'_>) -> Vec<u8> {
    SshBodyBuilder::KexDhInit { e }.with(KexMethod::DH, AuthMethod::PUBLIC_KEY).to_bytes().unwrap()
}

#[test]
fn the_mpints_of_rfc_4251_section_5_round_trip() {
    let examples = [
        ("", Some("")),
        ("09a378f9b2e332a7", Some("09a378f9b2e332a7")),
        ("0080", Some("80")),
        ("edcc", None),
        ("ff21524111", None),
    ];
    for (wire, magnitude) in examples {
        let message = with_mpint(wire);
        let number = mpint(&message).unwrap();
        assert_eq!(number.as_unsigned().map(hex::encode).as_deref(), magnitude);
        assert_eq!(built(number), message);
    }
    assert_eq!(built(Mpint::from_unsigned(&[0, 0, 0x80])), with_mpint("0080"));
}

#[test]
fn an_mpint_with_a_needless_byte_is_refused() {
    for wire in ["00", "007f", "ff80"] {
        assert_eq!(mpint(&with_mpint(wire)), None);
    }
}

#[test]
fn the_state_decides_what_message_60_is() {
    let bytes = b"\x3c\0\0\0\x01a\0\0\0\0";
    let body = |auth| Ssh::parse_exact(bytes, KexMethod::ECDH, auth).map(|message| message.body());
    assert!(matches!(body(AuthMethod::PUBLIC_KEY), Ok(SshBody::AuthKeyOk { algorithm: "a", .. })));
    assert!(matches!(
        body(AuthMethod::PASSWORD),
        Ok(SshBody::AuthPasswordChange { prompt: b"a", .. })
    ));
    assert!(body(AuthMethod::KEYBOARD_INTERACTIVE).is_err());
}

#[test]
fn a_request_is_named_by_its_arm_and_any_value_but_0_is_true() {
    let request = SshChannelRequestRequestBuilder::Exec { command: b"ls" };
    let message = SshBodyBuilder::ChannelRequest { channel: 1, want_reply: Boolean(2), request };
    let bytes = message.with(KexMethod::ECDH, AuthMethod::PUBLIC_KEY).to_bytes().unwrap();
    assert_eq!(bytes, b"\x62\0\0\0\x01\0\0\0\x04exec\x02\0\0\0\x02ls");
    assert!(Boolean(2).get());
}

#[test]
fn a_packet_derives_both_of_its_lengths() {
    let bytes = SshPacketBuilder { payload: &[21], padding: &[0; 10], ..Default::default() }
        .to_bytes()
        .unwrap();
    assert_eq!(bytes[..6], [0, 0, 0, 12, 10, 21]);
    assert_eq!(SshPacket::parse(&bytes[..6]).unwrap_err().needed(), Some(10));
}
