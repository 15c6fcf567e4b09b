//! Valid packets for `proptest` and `arbitrary`.

use std::collections::BTreeSet;

use arbitrary::Unstructured;
use mpl_runtime::generate::generate;
use mpl_runtime::mpl;
use mpl_runtime::owned::Owned;
use proptest::prelude::any;
use proptest::test_runner::{Config, RngAlgorithm, TestError, TestRng, TestRunner};

mpl! {
    packet Probe {
        magic: uint32 const(0xfeed_face);
        sum: uint16 checksum(internet, ..);
        ttl: byte min(3) max(200);
        kind: uint32;
        classify (kind) { 0xdead_beef => Rare, 70_000..=70_001 => Narrow(byte), _ => Other(string[prefix(byte)]) }
    }
    packet Ended { name: byte[until(0)] align(64); rest: byte[remaining()]; }
    packet Impossible { a: byte max(3); b: byte const(a + 300); }
}

lawful!(Probe);

fn runner() -> TestRunner {
    let config = Config { failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}

#[test]
fn proptest_draws_packets_with_right_checksums_and_bounds() {
    let result = runner().run(&any::<Owned<Probe>>(), |probe| {
        proptest::prop_assert!(
            probe.view().verify_sum() && (3..=200).contains(&probe.view().ttl())
        );
        Ok(())
    });
    assert_eq!(result, Ok(()));
}

#[test]
fn proptest_shrinks_a_failure_to_a_small_packet() {
    let result = runner().run(&any::<Owned<Probe>>(), |probe| {
        proptest::prop_assert!(
            !matches!(probe.view().body(), ProbeBody::Other(text) if text.len() > 3)
        );
        Ok(())
    });
    let Err(TestError::Fail(_, smallest)) = result else { panic!("{result:?}") };
    assert!(
        matches!(smallest.view().body(), ProbeBody::Other(text) if text.trim().is_empty()),
        "{smallest:?}"
    );
}

#[test]
fn arbitrary_reaches_arms_that_chance_would_not() {
    let mut rng = fastrand::Rng::with_seed(1);
    let arms = (0..100).map(|_| {
        let data: Vec<_> = (0..64).map(|_| rng.u8(..)).collect();
        match Unstructured::new(&data).arbitrary::<Owned<Probe>>().unwrap().view().body() {
            ProbeBody::Rare => "rare",
            ProbeBody::Narrow(_) => "narrow",
            ProbeBody::Other(_) => "other",
        }
    });
    assert_eq!(arms.collect::<BTreeSet<_>>().len(), 3);
}

#[test]
fn a_drawn_sentinel_does_not_turn_data_into_padding() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let ended = generate::<Ended>(&mut rng).unwrap();
        assert!(ended.view().name_padding().iter().all(|byte| *byte == 0), "{ended:?}");
    }
}

#[test]
fn no_entropy_still_gives_a_packet() {
    assert_eq!(generate::<Probe>(&mut &[][..]).unwrap().view().ttl(), 3);
}

#[test]
fn a_spec_without_a_valid_packet_gives_none() {
    assert_eq!(generate::<Impossible>(&mut &[][..]), None);
}
