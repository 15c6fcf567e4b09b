//! What the random runs cannot tell: who ends up where, how soon, and at what cost.

mod membership;
mod messages;
mod replicas;
mod security;

use melange_group::Properties;
use melange_sim::Link;

use crate::history::Stay;
use crate::world::World;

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
