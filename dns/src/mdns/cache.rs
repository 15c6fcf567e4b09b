//! The records that a querier has heard (RFC 6762 sections 5.2 and 10).

use std::collections::HashMap;
use std::time::Duration;

use fastrand::Rng;

use super::SECOND;
use super::record::{Data, Key, Record};

/// About the most bytes that are kept.
const ROOM: usize = 4 << 20;
/// When a record is asked for again, in thousandths of its TTL.
const REFRESHES: [u64; 4] = [800, 850, 900, 950];

#[derive(Debug, Default)]
pub(super) struct Cache {
    sets: HashMap<Key, Vec<Entry>>,
    size: usize,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub record: Record,
    pub interface: u32,
    pub heard: Duration,
    expires: Duration,
    /// The times at which to ask for it again, the latest first.
    refreshes: Vec<Duration>,
}

impl Cache {
    pub(super) fn insert(
        &mut self,
        now: Duration,
        interface: u32,
        record: Record,
        random: &mut Rng,
    ) {
        let key = record.key();
        let here =
            self.sets.get_mut(&key).into_iter().flatten().filter(|it| it.interface == interface);
        for old in here {
            // A set may come in several packets, and another responder may still want a shared record.
            let goodbye = record.ttl == 0 && old.record.data == record.data;
            let flushed = record.ttl > 0 && record.unique && now.saturating_sub(old.heard) > SECOND;
            if goodbye || flushed {
                old.expires = old.expires.min(now.saturating_add(SECOND));
                old.refreshes.clear();
            }
        }
        if record.ttl == 0 {
            return;
        }
        let after = |share: u64| {
            now.saturating_add(Duration::from_millis(share.saturating_mul(record.ttl.into())))
        };
        let spread = random.u64(..=20);
        let refreshes =
            REFRESHES.iter().rev().map(|share| after(share.saturating_add(spread))).collect();
        let new = Entry { interface, heard: now, expires: after(1000), refreshes, record };
        let set = self.sets.entry(key).or_default();
        if let Some(old) =
            set.iter_mut().find(|it| it.interface == interface && it.record.data == new.record.data)
        {
            *old = new;
        } else {
            self.size = self.size.saturating_add(new.size());
            set.push(new);
        }
        if self.size > ROOM {
            self.evict();
        }
    }

    /// Drops the quarter that was heard longest ago.
    fn evict(&mut self) {
        let mut times: Vec<_> = self.sets.values().flatten().map(|it| it.heard).collect();
        let quarter = times.len() / 4;
        let limit = *times.select_nth_unstable(quarter).1;
        self.retain(|entry| entry.heard > limit);
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&Entry) -> bool) {
        self.sets.retain(|_, set| {
            set.retain(&keep);
            !set.is_empty()
        });
        self.size = self.sets.values().flatten().map(Entry::size).sum();
    }

    /// Drops what has expired, and returns the sets to ask for again.
    pub(super) fn advance(&mut self, now: Duration) -> Vec<Key> {
        self.retain(|entry| entry.expires > now);
        let mut stale = Vec::new();
        for entry in self.sets.values_mut().flatten() {
            while entry.refreshes.pop_if(|at| *at <= now).is_some() {
                stale.push(entry.record.key());
            }
        }
        stale
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        self.sets
            .values()
            .flatten()
            .map(|it| it.refreshes.last().copied().unwrap_or(it.expires))
            .min()
    }

    pub(super) fn get(&self, key: &Key) -> impl Iterator<Item = &Entry> + use<'_> {
        self.sets.get(key).into_iter().flatten()
    }

    /// The records of a set that have more than half of their TTL left (section 7.1).
    pub(super) fn known(
        &self,
        now: Duration,
        interface: u32,
        key: &Key,
    ) -> impl Iterator<Item = Record> + use<'_> {
        self.get(key).filter(move |it| it.interface == interface).filter_map(move |entry| {
            let ttl = u32::try_from(entry.expires.saturating_sub(now).as_secs()).ok()?;
            (ttl > entry.record.ttl / 2).then(|| Record {
                ttl,
                unique: false,
                ..entry.record.clone()
            })
        })
    }
}

impl Entry {
    fn size(&self) -> usize {
        let heap = match &self.record.data {
            Data::Txt(strings) => {
                strings.iter().map(|it| it.len().saturating_add(size_of_val(it))).sum()
            }
            Data::Nsec(types) => size_of_val(types.as_slice()),
            Data::Other(_, bytes) => bytes.len(),
            Data::Address(_) | Data::Ptr(_) | Data::Srv { .. } => 0,
        };
        size_of::<Self>().saturating_add(heap)
    }
}
