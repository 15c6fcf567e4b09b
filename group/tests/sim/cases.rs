//! What the random runs cannot tell: who ends up where, how soon, and at what cost.

use std::time::Duration;

use melange_group::{Error, Event, MAX_MEMBERS, MAX_MESSAGE, Properties};
use melange_sim::Link;

use crate::history::{Stay, Step};
use crate::process::Process;
use crate::world::{MS, MULTICAST, TIMEOUT, World, address};

fn cut() -> Link {
    Link { loss: 1.0, ..Link::default() }
}

fn world(hosts: usize, properties: Properties) -> World {
    World::new(1, hosts, Properties::default() | properties, Link::default())
}

fn group(hosts: usize, properties: Properties) -> World {
    world(hosts, properties).gathered()
}

fn casts(world: &World, host: usize) -> usize {
    world.process(host).history.stays.iter().flat_map(Stay::casts).count()
}

fn views(world: &World) -> usize {
    world.hosts.iter().flatten().map(|process| process.history.stays.len()).sum()
}

#[test]
fn the_default_stack_has_the_layers_of_ensembles_and_properties_add_theirs() {
    let layers = |properties| group(1, properties).view(0).layers().collect::<Vec<_>>().join(" ");
    let above = "Top Heal Rekey Switch Migrate Leave Inter Intra Elect Merge Slander Sync Suspect Stable Appl";
    let below = "Frag Pt2ptw Mflow Pt2pt Mnak Reach Bottom";
    assert_eq!(layers(Properties::empty()), format!("{above} {below}"));
    assert_eq!(
        layers(Properties::all()),
        format!("{above} Xfer Primary Agree Causal Total Debug {below}")
    );
}

#[test]
fn a_crash_is_noticed_after_the_timeout_and_a_leave_at_once() {
    let mut world = group(5, Properties::TOTAL | Properties::DEBUG);
    world.crash(0);
    assert!(!world.run_until(TIMEOUT * 8 / 10, World::is_one_view));
    assert!(world.run_until(TIMEOUT / 4, World::is_one_view));
    world.at(1, |it| {
        assert!((0..100).all(|_| it.cast(2000)));
        it.endpoint.leave();
    });
    world.run(60 * MS);
    assert!(world.living() == [2, 3, 4] && world.is_one_view());
    assert_eq!(casts(&world, 2), 100);
    world.assert_sound();
}

#[test]
fn a_one_way_link_costs_one_member_and_then_no_view_until_it_is_mended() {
    for (from, to) in [(0, 1), (1, 0), (3, 2), (4, 0)] {
        let mut world = group(5, Properties::TOTAL);
        world.network.set_link(from, to, cut());
        world.run(3 * TIMEOUT);
        let rest: Vec<_> = (0..5).filter(|&host| host != from).collect();
        assert!(world.is_view(&rest) && world.is_view(&[from]), "{from} to {to}");
        let before = views(&world);
        world.run(30 * TIMEOUT);
        assert_eq!(views(&world), before, "{from} to {to}");
        world.network.set_link(from, to, Link::default());
        assert!(world.run_until(3 * TIMEOUT, World::is_one_view));
    }
}

#[test]
fn a_deaf_member_does_not_take_the_others_with_it() {
    for deaf in 0..5 {
        let mut world = group(5, Properties::empty());
        let before = views(&world);
        for host in 0..5 {
            world.cast(host, 10);
            world.run(33 * MS);
        }
        (0..5).for_each(|from| world.network.set_link(from, deaf, cut()));
        world.run(10 * TIMEOUT);
        assert!(world.is_view(&(0..5).filter(|&host| host != deaf).collect::<Vec<_>>()));
        assert_eq!(views(&world), before + 5);
    }
}

#[test]
fn slow_links_and_reordering_change_no_view() {
    let mut world = group(4, Properties::TOTAL);
    let before = views(&world);
    let bad =
        Link { delay: 300 * MS, reordering: 0.5, holding: 500 * MS, loss: 0.05, ..Link::default() };
    (0..4).for_each(|host| world.network.set_link(host, 2, bad));
    (0..4).for_each(|host| world.network.set_link(2, host, bad));
    for turn in 0..200 {
        assert!(world.cast(turn % 4, 100));
        world.run(100 * MS);
    }
    world.run(TIMEOUT);
    assert_eq!((views(&world), casts(&world, 2)), (before, 200));
    world.assert_sound();
}

#[test]
fn a_link_that_keeps_failing_is_trusted_less_and_less() {
    let mut world = group(3, Properties::empty());
    let waits: Vec<Duration> = (0..4)
        .map(|_| {
            world.network.set_link(1, 2, cut());
            world.run(TIMEOUT * 11 / 10);
            world.network.set_link(1, 2, Link::default());
            let mended = world.network.now();
            assert!(world.run_until(40 * TIMEOUT, World::is_one_view));
            world.network.now().saturating_sub(mended)
        })
        .collect();
    assert!(waits[0] < 2 * TIMEOUT && waits[3] > 6 * TIMEOUT, "{waits:?}");
}

#[test]
fn a_member_that_does_not_read_stops_the_senders_across_any_number_of_views() {
    let mut world = group(3, Properties::TOTAL);
    world.at(2, |it| it.reading = false);
    let slow = world.process(2).history.id;
    let offer = |world: &mut World| {
        let mut taken = 0;
        for _ in 0..100 {
            taken += world.at(0, |it| (0..100).take_while(|_| it.cast(20_000)).count()).unwrap();
            taken +=
                world.at(1, |it| (0..2).take_while(|_| it.send(slow, 20_000)).count()).unwrap();
            world.run(5 * MS);
        }
        taken * 20_000
    };
    let taken = offer(&mut world);
    assert!((4 << 20..6 << 20).contains(&taken), "{taken}");
    for _ in 0..3 {
        let (before, key) = (world.view(0).id(), world.config.key.clone());
        world.at(0, |it| it.endpoint.rekey(key, Vec::new()).unwrap());
        assert_eq!(offer(&mut world), 0);
        assert!(world.view(0).id() > before && world.view(0).members().len() == 3);
    }
    world.at(2, |it| it.reading = true);
    world.assert_sound();
}

#[test]
fn the_longest_message_arrives_through_loss_and_a_longer_is_refused() {
    let mut world =
        World::new(1, 2, Properties::default(), Link { loss: 0.02, ..Link::default() }).gathered();
    let refused = world.at(0, |it| it.endpoint.cast(vec![0; MAX_MESSAGE + 1].into())).unwrap();
    assert!(matches!(refused, Err(Error::TooLarge(_))));
    assert!(world.cast(0, MAX_MESSAGE));
    assert!(world.run_until(5 * TIMEOUT, |world| casts(world, 1) == 1));
}

#[test]
fn every_size_around_a_datagram_arrives_and_no_datagram_is_too_large() {
    let lossy = Link { loss: 0.1, ..Link::default() };
    for properties in [Properties::empty(), Properties::REPLICATED, Properties::CAUSAL] {
        let mut world = World::new(1, 2, Properties::default() | properties, lossy).gathered();
        let other = world.process(1).history.id;
        world.tap = Some(Vec::new());
        for size in 1320..1400 {
            assert!(world.cast(0, size) && world.at(0, |it| it.send(other, size)).unwrap());
        }
        world.assert_sound();
        assert!(world.tap.unwrap().iter().all(|(.., datagram)| datagram.len() <= 1400));
    }
}

#[test]
fn small_casts_are_packed_with_8_bytes_of_header_on_the_bypass() {
    for (bypass, header) in [(true, 8), (false, 20)] {
        let mut world = world(2, Properties::TOTAL);
        world.config.bypass = bypass;
        let mut world = world.gathered();
        world.tap = Some(Vec::new());
        world.at(0, |it| (0..10).all(|_| it.cast(100)));
        let sizes: Vec<_> =
            world.tap.take().unwrap().iter().map(|(.., datagram)| datagram.len()).collect();
        // The envelope and the tag take 24.
        assert_eq!(sizes, [24 + 10 * (100 + header)]);
        world.assert_sound();
    }
}

#[test]
fn a_payload_is_not_copied_on_its_way_back_to_its_sender() {
    let mut world = group(2, Properties::REPLICATED);
    world.at(0, |it| it.reading = false);
    for size in [10, 100_000] {
        let payload = crate::process::payload(0, size);
        world.at(0, |it| it.endpoint.cast(payload.clone()).unwrap());
        world.run(100 * MS);
        let Some(Some(Event::Cast(cast))) = world.at(0, |it| it.endpoint.poll_event()) else {
            panic!()
        };
        assert_eq!(cast.payload.as_ptr(), payload.as_ptr());
    }
}

#[test]
fn multicast_finds_members_and_carries_casts_only_while_it_works() {
    let mut world = world(4, Properties::empty());
    (world.config.multicast, world.config.peers) = (Some(MULTICAST), Vec::new());
    let mut world = world.gathered();
    let before = views(&world);
    for (works, expected) in [(true, 1), (false, 3), (true, 1)] {
        world.multicast_works = works;
        world.cast(1, 10);
        world.run(TIMEOUT);
        world.tap = Some(Vec::new());
        world.cast(0, 500);
        assert_eq!(world.tap.take().unwrap().len(), expected);
    }
    world.assert_sound();
    assert_eq!((views(&world), casts(&world, 3)), (before, 6));
}

#[test]
fn a_member_moves_with_nothing_lost_though_its_old_address_is_dead() {
    for host in 0..3 {
        let mut world = group(3, Properties::TOTAL);
        (0..3).for_each(|sender| assert!(world.cast(sender, 3000)));
        world.at(host, |it| {
            it.port = 2;
            it.endpoint.migrate(address(host, 2)).unwrap();
        });
        world.run(TIMEOUT / 10);
        assert!(world.is_one_view() && casts(&world, host) == 3);
        assert!(
            world.view((host + 1) % 3).members().iter().any(|it| it.address == address(host, 2))
        );
    }
}

#[test]
fn a_switch_keeps_its_place_among_a_members_casts() {
    let mut world = group(3, Properties::empty());
    let total = Properties::default() | Properties::TOTAL;
    world.at(2, |it| {
        assert!(it.cast(10) && it.endpoint.switch(total).is_ok() && it.cast(10));
        assert!(matches!(it.endpoint.switch(Properties::REPLICATED), Err(Error::Fixed)));
    });
    world.assert_sound();
    let stays = world.process(0).history.stays.iter();
    let under: Vec<_> = stays.flat_map(|stay| stay.casts().map(|_| stay.properties)).collect();
    assert_eq!(under, [Properties::default(), total]);
}

#[test]
fn a_merge_keeps_both_sides_guarantees_and_is_refused_where_their_rules_differ() {
    let mut world = world(3, Properties::empty());
    for (host, more) in
        [Properties::TOTAL, Properties::CAUSAL, Properties::XFER].into_iter().enumerate()
    {
        world.config.properties = Properties::default() | more;
        world.start(host);
    }
    world.run(3 * TIMEOUT);
    assert!(world.is_view(&[0, 1]) && world.is_view(&[2]));
    assert_eq!(
        world.view(0).properties(),
        Properties::default() | Properties::TOTAL | Properties::CAUSAL
    );
}

#[test]
fn without_their_layers_no_one_joins_and_no_one_is_suspected_but_by_hand() {
    let mut world = group(3, Properties::empty());
    world.at(0, |it| it.endpoint.switch(Properties::FLOW).unwrap());
    world.run(TIMEOUT);
    let (id, gone) = (world.view(0).id(), world.process(2).history.id);
    world.crash(2);
    world.start(2);
    world.run(5 * TIMEOUT);
    assert_eq!(world.view(0).id(), id);
    assert!(matches!(
        world.at(0, |it| it.endpoint.migrate(address(0, 2))),
        Some(Err(Error::Lacks(_)))
    ));
    world.at(1, |it| it.endpoint.suspect(gone).unwrap());
    assert!(world.run_until(100 * MS, |world| world.is_view(&[0, 1])));
}

#[test]
fn a_late_member_gets_a_large_state_and_never_overwrites_it() {
    let mut world = world(3, Properties::XFER | Properties::TOTAL);
    world.start(0);
    world.at(0, |it| it.ballast = 200_000);
    assert!(world.cast(0, 10));
    (1..3).for_each(|host| world.start(host));
    world.assert_sound();
    assert_eq!(world.process(2).history.states().1, [(world.process(0).history.id, 0)]);
}

#[test]
fn a_restarted_process_does_not_make_a_stale_one_primary() {
    let mut world = group(3, Properties::REPLICATED);
    world.network.cut_off([2]);
    world.run(2 * TIMEOUT);
    assert!(world.view(0).is_primary() && world.cast(0, 10));
    world.run(100 * MS);
    world.crash(1);
    world.network.cut_off([0]);
    world.start(1);
    assert!(world.run_until(3 * TIMEOUT, |world| world.is_view(&[1, 2])));
    assert!(!world.view(1).is_primary() && world.cast(2, 10));
    world.network.cut_off([]);
    world.assert_sound();
    assert_eq!(world.process(1).history.states().1.len(), 2);
    assert!(
        world
            .process(1)
            .history
            .steps()
            .any(|(_, step)| matches!(step, Step::State(it) if it.len() == 1))
    );
}

#[test]
fn only_founders_start_a_primary_view_without_the_whole_group() {
    for founder in [false, true] {
        let mut world = world(3, Properties::REPLICATED);
        world.config.founder = founder;
        (0..2).for_each(|host| world.start(host));
        world.run(TIMEOUT);
        assert!(world.is_one_view() && world.view(0).is_primary() == founder);
    }
}

#[test]
fn a_member_that_leaves_a_minority_gets_its_casts_back() {
    let mut world = world(3, Properties::REPLICATED);
    world.start(0);
    let (now, endpoint) = (world.network.now(), &mut world.hosts[0].as_mut().unwrap().endpoint);
    endpoint.cast("kept".into()).unwrap();
    endpoint.leave();
    assert!(matches!(endpoint.cast("late".into()), Err(Error::Left)));
    while endpoint.poll_transmit(now).is_some() {}
    assert_eq!(endpoint.poll_event(), Some(Event::Left { unsent: vec!["kept".into()] }));
}

#[test]
fn a_donor_that_deserts_holds_no_one_up() {
    let mut world = world(2, Properties::XFER);
    world.start(0);
    world.cast(0, 10);
    world.at(0, |it| it.reading = false);
    world.start(1);
    world.run(TIMEOUT);
    world.at(0, |it| {
        it.cast(10);
        it.endpoint.desert();
    });
    assert!(world.run_until(100 * MS, |world| world.living() == [1] && world.is_one_view()));
}

#[test]
fn a_view_takes_as_many_members_as_its_limit_and_no_more() {
    let mut world = world(MAX_MEMBERS + 1, Properties::empty());
    world.config.peers.truncate(1);
    (0..MAX_MEMBERS).for_each(|host| world.start(host));
    assert!(world.run_until(30 * TIMEOUT, World::is_one_view));
    world.start(MAX_MEMBERS);
    world.cast(5, 10);
    world.run(TIMEOUT / 4);
    assert!(world.is_view(&[MAX_MEMBERS]) && casts(&world, MAX_MEMBERS - 1) == 1);
}

#[test]
fn of_new_members_the_one_with_a_later_version_gives_its_state_and_else_the_oldest() {
    for (seed, version) in (0..4).flat_map(|seed| [(seed, 0), (seed, 5)]) {
        let mut world =
            World::new(seed, 2, Properties::default() | Properties::XFER, Link::default());
        world.start(0);
        world.run(TIMEOUT);
        world.config.state_version = version;
        world.start(1);
        world.assert_sound();
        let replaced = |host| {
            world.process(host).history.steps().any(|(_, step)| matches!(step, Step::State(_)))
        };
        assert_eq!([replaced(0), replaced(1)], [version > 0, version == 0]);
    }
}

#[test]
fn a_narrow_link_is_neither_flooded_nor_left_idle_and_changes_no_view() {
    for casting in [true, false] {
        let mut world = group(3, Properties::TOTAL);
        let (before, start, to) = (views(&world), world.network.now(), world.process(2).history.id);
        // A megabyte a second.
        let narrow = Link { rate: 1_000_000.try_into().ok(), delay: 10 * MS, ..Link::default() };
        world.network.set_link(0, 2, narrow);
        let (mut left, mut got) = (2000, 0);
        while got < 2000 {
            assert!(world.network.now() < start + 3000 * MS, "only {got} have come");
            let offer = |it: &mut Process| if casting { it.cast(1000) } else { it.send(to, 1000) };
            left -= world.at(0, |it| (0..left).take_while(|_| offer(it)).count()).unwrap();
            world.run(20 * MS);
            got = world.process(2).history.steps().count();
        }
        assert!(
            views(&world) == before && world.network.totals().lost < 500,
            "{:?}",
            world.network.totals()
        );
    }
}
