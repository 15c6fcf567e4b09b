//! `Owned`, `Record`, and their form in JSON.

use std::net::Ipv4Addr;

use mpl_runtime::mpl;
use mpl_runtime::owned::{Data, Detail, Owned, Record};
use serde_json::json;

use crate::custom::Blob;

mpl! {
    packet Report {
        kind: byte variant { 1 => Host, 2 => Name };
        length: byte;
        sum: uint16 checksum(internet, ..=sum);
        ports: array[length] of uint16;
        classify (kind) { Host => Host { address: byte[4] as Ipv4Addr; } Name => Name { name: string[prefix(byte)]; } }
    }
    packet Extremes { large: uint128; small: int8; flag: bool; raw: byte[2]; }
}

lawful!(Report, Extremes);

const REPORT: &[u8] = &[1, 2, 0xfe, 0xfd, 0, 53, 192, 0, 2, 1];

fn from_json(json: serde_json::Value) -> Result<Vec<u8>, String> {
    serde_json::from_value::<Owned<Report>>(json)
        .map(Owned::into_bytes)
        .map_err(|error| error.to_string())
}

#[test]
fn an_owned_packet_comes_from_a_builder_a_view_or_exact_bytes() {
    let body = ReportBodyBuilder::Host { address: Ipv4Addr::new(192, 0, 2, 1) };
    let owned =
        Owned::new(&ReportBuilder { ports: &[53], body, ..Default::default() }, ()).unwrap();
    assert_eq!(owned.as_bytes(), REPORT);
    assert_eq!(Owned::new(&Report::parse(REPORT).unwrap(), ()).unwrap(), owned);
    assert_eq!(owned.view().kind(), ReportKind::HOST);
    assert!(Owned::<Report>::parse([REPORT, &[0]].concat(), ()).is_err());
}

#[test]
fn json_has_every_field_in_wire_order() {
    let text =
        serde_json::to_string(&Owned::<Report>::parse(REPORT.to_vec(), ()).unwrap()).unwrap();
    let expected =
        r#"{"kind":1,"length":2,"sum":65277,"ports":[53],"body":"Host","address":"192.0.2.1"}"#;
    assert_eq!(text, expected);
    assert_eq!(serde_json::from_str::<Owned<Report>>(&text).unwrap().as_bytes(), REPORT);
}

#[test]
fn what_json_leaves_out_is_derived() {
    assert_eq!(
        from_json(json!({"ports": [53], "body": "Host", "address": "192.0.2.1"})).unwrap(),
        REPORT
    );
    assert_eq!(from_json(json!({"kind": "name", "name": "a"})).unwrap(), b"\x02\0\xfd\xff\x01a");
}

#[test]
fn the_only_arm_with_the_given_keys_is_chosen() {
    assert_eq!(from_json(json!({"ports": [53], "address": "192.0.2.1"})).unwrap(), REPORT);
    assert!(from_json(json!({"name": "a", "address": "192.0.2.1"})).is_err());
}

#[test]
fn a_mistake_in_json_names_its_field() {
    let error = |json| from_json(json).unwrap_err();
    assert_eq!(error(json!({"kind": 256})), "Report.kind: 256 is not from 0 to 255");
    assert_eq!(
        error(json!({"body": "Port"})),
        r#"Report.body: expected one of Host, Name; found "Port""#
    );
    assert_eq!(
        error(json!({"kind": 1, "ports": 53})),
        "Report.ports: expected a list, found a number"
    );
    assert!(error(json!({"kind": 1, "prots": []})).starts_with("Report has no field \"prots\""));
}

#[test]
fn numbers_beyond_64_bits_and_bytes_are_strings() {
    let builder = ExtremesBuilder { large: u128::MAX, small: -1, flag: true, raw: [0xab, 1] };
    let owned = Owned::new(&builder, ()).unwrap();
    let json = json!({"large": u128::MAX.to_string(), "small": -1, "flag": true, "raw": "ab01"});
    assert_eq!(serde_json::to_value(&owned).unwrap(), json);
    assert_eq!(serde_json::from_value::<Owned<Extremes>>(json).unwrap(), owned);
}

#[test]
fn a_record_keeps_a_stale_length_until_it_is_removed() {
    let mut record = Record::decode(Report::DESCRIPTOR, &[], REPORT, Detail::Wire);
    record.set("ports", Data::List(Vec::new()));
    assert_eq!(record.to_bytes(Report::DESCRIPTOR, &[]).unwrap(), [1, 2, 0xfe, 0xfd, 192, 0, 2, 1]);
    record.remove("length");
    record.remove("sum");
    assert_eq!(record.to_bytes(Report::DESCRIPTOR, &[]).unwrap(), [1, 0, 0xfe, 0xff, 192, 0, 2, 1]);
}

#[test]
fn the_record_of_a_cut_packet_has_the_error_and_encodes_to_the_same_bytes() {
    let record = Record::decode(Report::DESCRIPTOR, &[], &REPORT[..8], Detail::Wire);
    let json = serde_json::to_value(&record).unwrap();
    assert_eq!((&json["_error"]["field"], &json["_unparsed"]), (&json!("address"), &json!("c000")));
    assert_eq!(record.to_bytes(Report::DESCRIPTOR, &[]).unwrap(), REPORT[..8]);
}

#[test]
fn a_record_says_which_encoding_was_on_the_wire() {
    let owned = Owned::<Blob>::parse(b"\x81\0a".to_vec(), ()).unwrap();
    let json = json!({"data_length": 1, "data_length.wire": "8100", "data": "61"});
    assert_eq!(serde_json::to_value(&owned).unwrap(), json);
    assert_eq!(serde_json::from_value::<Owned<Blob>>(json).unwrap(), owned);
}
