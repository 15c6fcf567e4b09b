//! What a principal is granted, and what one of its domains asks for.

use std::path::PathBuf;
use std::sync::Weak;
use std::time::Duration;

use crate::kernel::GrantId;
use crate::node::Shared;
use crate::{Error, Spec};

/// The right to have domains on one node. Only [`Node::grant`](crate::Node::grant) makes one.
#[derive(Clone, Debug)]
pub struct Credential {
    pub(crate) node: Weak<Shared>,
    pub(crate) grant: GrantId,
}

/// What all the domains of one credential may have together, so that having more of them gains nothing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Grant {
    /// They may open these channels, and any within them: `if0/ip` allows `if0/ip/udp:7`.
    pub channels: Vec<Spec>,
    /// The sum of their [`Limits::weight`]. By default 1,000.
    pub weight: u32,
    /// The sum of their threads. By default 16.
    pub threads: u32,
    /// The sum of their memory pools, in bytes. By default 256 MiB.
    pub memory: usize,
    /// The sum of their bandwidths, in bytes a second. By default there is no limit.
    pub bandwidth: Option<u64>,
    /// The most that any may ask for as [`Limits::longest_upcall`]. By default 10 seconds.
    pub longest_upcall: Duration,
    /// The directory in which each has one of its own name. By default they have no files.
    pub directory: Option<PathBuf>,
    /// The most that this directory may hold, in bytes. By default 64 MiB.
    pub disk: u64,
}

impl Grant {
    /// The default grant, with these channels.
    pub fn new(channels: impl IntoIterator<Item = Spec>) -> Self {
        Self {
            channels: channels.into_iter().collect(),
            weight: 1000,
            threads: 16,
            memory: 256 << 20,
            bandwidth: None,
            longest_upcall: Duration::from_secs(10),
            directory: None,
            disk: 64 << 20,
        }
    }

    /// Refuses unless domains with all these limits fit, beside `held` bytes of memory.
    pub(crate) fn check<'a>(
        &self,
        all: impl Iterator<Item = &'a Limits>,
        held: usize,
    ) -> Result<(), Error> {
        let mut left =
            (self.weight, self.threads, self.memory.saturating_sub(held), self.bandwidth);
        let over = Error::NotGranted;
        for limits in all {
            left.0 = left.0.checked_sub(limits.weight.max(1)).ok_or(over("CPU weight"))?;
            left.1 = left.1.checked_sub(limits.threads.max(1)).ok_or(over("threads"))?;
            if let Memory::Own(bytes) = limits.memory {
                left.2 = left.2.checked_sub(bytes).ok_or(over("memory"))?;
            }
            if let Some(rate) = &mut left.3 {
                let asked = limits.bandwidth.unwrap_or(u64::MAX);
                *rate = rate.checked_sub(asked).ok_or(over("bandwidth"))?;
            }
            if limits.longest_upcall > self.longest_upcall {
                return Err(over("time for an upcall"));
            }
        }
        Ok(())
    }
}

/// What one domain may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Busy domains share the processors in proportion to this. By default 100.
    pub weight: u32,
    /// The size of its thread pool: how many of its upcalls may run at once. By default 1.
    pub threads: u32,
    /// It is ended if one upcall takes more CPU time than this. By default a second.
    pub longest_upcall: Duration,
    /// Its memory pool. By default its own, of 16 MiB.
    pub memory: Memory,
    /// The bytes that it may send in a second. By default there is no limit.
    pub bandwidth: Option<u64>,
    /// How many channels it may have. By default 1,024.
    pub channels: usize,
    /// The quota of its files, in bytes. By default 4 MiB.
    pub disk: u64,
}

/// Which memory pool a domain draws on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// A new one, of so many bytes.
    Own(usize),
    /// That of its parent.
    Parent,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            weight: 100,
            threads: 1,
            longest_upcall: Duration::from_secs(1),
            memory: Memory::Own(16 << 20),
            bandwidth: None,
            channels: 1024,
            disk: 4 << 20,
        }
    }
}
