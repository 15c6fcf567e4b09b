use super::*;

const MS: Duration = Duration::from_millis(1);

fn run(seed: u64, link: Link) -> (Vec<Vec<u8>>, Totals) {
    let mut network = Network::new(seed, link);
    (0..10_000).for_each(|number| network.send(0, 1, format!("{number:05}").as_bytes()));
    let bytes = |event| match event {
        Event::Packet { bytes, .. } => bytes,
        Event::Wake(_) => panic!("no alarm was set"),
    };
    (network.by_ref().map(bytes).collect(), network.totals())
}

#[test]
fn a_clean_link_keeps_every_packet_in_order() {
    let (packets, _) = run(1, Link::default());
    assert!(packets.len() == 10_000 && packets.is_sorted());
}

#[test]
fn each_fault_happens_about_as_often_as_asked() {
    let clean = run(1, Link::default()).0;
    let (packets, totals) = run(1, Link { loss: 0.1, ..Link::default() });
    assert!((8900..9100).contains(&packets.len()) && totals.lost + packets.len() as u64 == 10_000);
    let (packets, _) = run(1, Link { duplication: 0.1, ..Link::default() });
    assert!((10_900..11_100).contains(&packets.len()));
    let (packets, _) = run(1, Link { corruption: 0.1, ..Link::default() });
    assert!((900..1100).contains(&packets.iter().zip(&clean).filter(|(a, b)| a != b).count()));
    let (mut packets, _) = run(1, Link { reordering: 0.1, ..Link::default() });
    assert!(!packets.is_sorted());
    packets.sort();
    assert_eq!(packets, clean);
}

#[test]
fn a_run_follows_from_its_seed() {
    let link = Link { loss: 0.1, corruption: 0.1, reordering: 0.1, ..Link::default() };
    assert_eq!(run(5, link), run(5, link));
    assert_ne!(run(5, link), run(6, link));
}

#[test]
fn a_slow_link_spaces_packets_and_drops_what_its_queue_cannot_hold() {
    let link = Link { rate: 1_000_000.try_into().ok(), queue: 2 * MS, ..Link::default() };
    let mut network = Network::new(1, link);
    (0..10).for_each(|_| network.send(0, 1, &[0; 1000]));
    let times: Vec<_> = std::iter::from_fn(|| network.next().map(|_| network.now())).collect();
    assert_eq!(times, [2 * MS, 3 * MS, 4 * MS]);
}

#[test]
fn a_partition_and_a_one_way_cut_stop_only_their_own_packets() {
    let mut network = Network::new(1, Link::default());
    network.cut_off([0, 1]);
    network.set_link(1, 0, Link { loss: 1.0, ..Link::default() });
    for (from, to) in [(0, 1), (1, 0), (0, 2), (2, 1), (2, 3)] {
        network.send(from, to, b"");
    }
    network.cut_off([]);
    network.send(0, 2, b"");
    let packet = |(from, to)| Event::Packet { from, to, bytes: Vec::new() };
    assert_eq!(network.collect::<Vec<_>>(), [(0, 1), (2, 3), (0, 2)].map(packet));
}

#[test]
fn a_node_has_one_alarm() {
    let mut network = Network::new(1, Link::default());
    network.wake_at(0, Some(MS));
    network.wake_at(0, Some(9 * MS));
    assert_eq!((network.next_before(5 * MS), network.now()), (None, 5 * MS));
    assert_eq!(
        (network.next(), network.now(), network.next()),
        (Some(Event::Wake(0)), 9 * MS, None)
    );
}
