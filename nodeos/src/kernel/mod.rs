//! The state of a node, behind its one lock. No code of a domain runs here.
//!
//! `domains` admits and ends them. A packet passes its `interface`, `demux` finds it one of the
//! `channels`, and the `scheduler` gives that channel's domain a `turn`, in which it may `send`.

mod channels;
mod demux;
mod domains;
mod interface;
mod scheduler;
mod send;
mod turn;

use std::time::Duration;

pub(crate) use domains::{DomainId, GrantId};
pub(crate) use interface::Interface;
#[cfg(feature = "linux")]
pub(crate) use scheduler::Running;
pub(crate) use scheduler::Timer;

pub(crate) struct Kernel {
    pub(crate) domains: domains::Domains,
    pub(crate) channels: channels::Channels,
    pub(crate) scheduler: scheduler::Scheduler,
    /// Closures of domains, to drop once the lock is given up.
    pub(crate) remains: Vec<Box<dyn Send>>,
}

impl Kernel {
    pub(crate) fn new(threads: usize) -> Self {
        Self {
            domains: domains::Domains::default(),
            channels: channels::Channels::default(),
            scheduler: scheduler::Scheduler::new(threads),
            remains: Vec::new(),
        }
    }

    /// When there is next something to run or to send.
    pub(crate) fn deadline(&self) -> Option<Duration> {
        if self.scheduler.can_start() || self.channels.has_output() {
            return Some(Duration::ZERO);
        }
        let interfaces = self.channels.interfaces.values().filter_map(Interface::deadline);
        interfaces.chain(self.scheduler.next_timer()).min()
    }

    /// After a domain's call: if no turn is running whose end would see to it, wakes an idle thread.
    pub(crate) fn call_for_a_thread(&mut self) {
        if self.scheduler.is_idle()
            && let Some(deadline) = self.deadline()
        {
            self.scheduler.wake_by(deadline);
        }
    }
}

impl std::fmt::Debug for Kernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Kernel").finish_non_exhaustive()
    }
}
