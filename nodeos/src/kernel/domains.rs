//! The tree of domains, and the grants that they are admitted by.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use slotmap::SlotMap;

use super::Kernel;
use super::scheduler::{Job, Share, Timer};
use super::send::Traffic;
use crate::files::Disk;
use crate::memory::Pool;
use crate::{Credential, Domain, Ending, Error, Files, Grant, Limits, Memory, Usage};

/// How long a memory pool may be over its limit.
const GRACE: Duration = Duration::from_secs(1);

slotmap::new_key_type! {
    pub(crate) struct DomainId;
    pub(crate) struct GrantId;
}

/// Opened at its first use, and outside the kernel's lock.
type Lazy<T> = Mutex<Option<Arc<T>>>;
type SharedDisk = Arc<Lazy<Mutex<Disk>>>;
type Callback = Arc<dyn Fn(&Domain) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Domains {
    grants: SlotMap<GrantId, (Grant, SharedDisk)>,
    all: SlotMap<DomainId, Record>,
}

pub(crate) struct Record {
    pub(super) handle: Arc<Domain>,
    parent: Option<DomainId>,
    grant: GrantId,
    pub(super) limits: Limits,
    pub(super) share: Share,
    pub(super) traffic: Traffic,
    pub(super) channels: usize,
    pub(crate) on_memory_limit: Option<Callback>,
    /// Whether a timer is set to judge its pool.
    on_notice: bool,
    pub(crate) home: Arc<Home>,
}

/// Where a domain's files are.
pub(crate) struct Home {
    name: String,
    quota: u64,
    root: Option<(PathBuf, u64)>,
    disk: SharedDisk,
    files: Lazy<Files>,
}

impl Home {
    pub(crate) fn files(&self, ending: &Arc<OnceLock<Ending>>) -> io::Result<Arc<Files>> {
        let no_directory =
            || io::Error::new(io::ErrorKind::PermissionDenied, "the grant has no directory");
        let (root, quota) = self.root.as_ref().ok_or_else(no_directory)?;
        let disk = opened(&self.disk, || Disk::open(root, *quota).map(Mutex::new))?;
        opened(&self.files, || Files::open(disk, &self.name, self.quota, ending.clone()))
    }
}

fn opened<T>(lazy: &Lazy<T>, open: impl FnOnce() -> io::Result<T>) -> io::Result<Arc<T>> {
    match &mut *lazy.lock() {
        Some(it) => Ok(it.clone()),
        none => Ok(none.insert(Arc::new(open()?)).clone()),
    }
}

impl Domains {
    pub(crate) fn grant(&mut self, grant: Grant) -> GrantId {
        self.grants.insert((grant, Arc::default()))
    }

    pub(crate) fn admit(
        &mut self,
        parent: Option<DomainId>,
        credential: &Credential,
        name: String,
        limits: Limits,
    ) -> Result<Domain, Error> {
        let inherited =
            parent.map(|id| self.get(id).map(|it| it.handle.pool.clone())).transpose()?;
        let (grant, disk) = self.grants.get(credential.grant).ok_or(Error::BadCredential)?;
        let fellows = self.all.values().filter(|it| it.grant == credential.grant);
        if fellows.clone().any(|it| it.home.name == name) {
            return Err(Error::NameTaken(name));
        }
        grant.check(fellows.map(|it| &it.limits).chain([&limits]))?;
        let pool = match limits.memory {
            Memory::Own(bytes) => Pool::new(bytes),
            Memory::Parent => inherited.ok_or(Error::NotGranted("memory"))?,
        };
        let root = grant.directory.clone().map(|path| (path, grant.disk));
        let home =
            Home { name, quota: limits.disk, root, disk: disk.clone(), files: Lazy::default() };
        let id = self.all.insert_with_key(|id| Record {
            handle: Arc::new(Domain {
                node: credential.node.clone(),
                id,
                pool,
                ending: Arc::default(),
            }),
            parent,
            grant: credential.grant,
            limits,
            share: Share::default(),
            traffic: Traffic::default(),
            channels: 0,
            on_memory_limit: None,
            on_notice: false,
            home: Arc::new(home),
        });
        Ok(Domain::clone(&self.get(id)?.handle))
    }

    pub(crate) fn get(&mut self, id: DomainId) -> Result<&mut Record, Error> {
        self.all.get_mut(id).ok_or(Error::Ended)
    }

    pub(super) fn grant_of(&self, id: DomainId) -> Result<&Grant, Error> {
        let grant = self.all.get(id).and_then(|record| self.grants.get(record.grant));
        grant.map(|(grant, _)| grant).ok_or(Error::Ended)
    }

    fn select(&self, test: impl Fn(&Record) -> bool) -> Vec<DomainId> {
        self.all.iter().filter(|(_, record)| test(record)).map(|(id, _)| id).collect()
    }
}

impl Drop for Domains {
    fn drop(&mut self) {
        for record in self.all.values() {
            record.handle.ending.get_or_init(|| Ending::NodeDropped);
        }
    }
}

impl Record {
    pub(crate) fn usage(&self) -> Usage {
        Usage { cpu: self.share.cpu, memory: self.handle.pool.used(), sent: self.traffic.sent }
    }
}

impl Kernel {
    pub(crate) fn revoke(&mut self, grant: GrantId) {
        for id in self.domains.select(|record| record.grant == grant) {
            self.end(id, Ending::Revoked);
        }
        self.domains.grants.remove(grant);
    }

    /// Ends a domain, after its descendants.
    pub(crate) fn end(&mut self, id: DomainId, why: Ending) {
        let (mut family, mut next) = (vec![id], 0_usize);
        while let Some(&parent) = family.get(next) {
            family.extend(self.domains.select(|record| record.parent == Some(parent)));
            next = next.saturating_add(1);
        }
        for member in family.into_iter().rev() {
            let Some(record) = self.domains.all.remove(member) else { continue };
            record.handle.ending.get_or_init(|| if member == id { why } else { Ending::Orphaned });
            let (channels, timers) =
                (self.channels.close_all(member), self.scheduler.stop_timers(member));
            self.remains.push(Box::new((record, channels, timers)));
        }
    }

    /// Makes the callbacks of a pool that has passed its limit, and starts its time of grace.
    pub(crate) fn warn_of_memory(&mut self, pool: &Arc<Pool>, now: Duration) {
        for id in self.domains.select(|record| Arc::ptr_eq(&record.handle.pool, pool)) {
            let Ok(record) = self.domains.get(id) else { continue };
            if record.on_memory_limit.is_some() {
                self.scheduler.make_ready(record, Job::MemoryLimit);
            }
            if !std::mem::replace(&mut record.on_notice, true) {
                self.scheduler.set_timer(id, now.saturating_add(GRACE), Timer::Grace);
            }
        }
    }

    pub(super) fn end_of_grace(&mut self, id: DomainId) {
        let Ok(record) = self.domains.get(id) else { return };
        record.on_notice = false;
        let pool = record.handle.pool.clone();
        if pool.is_over() {
            for id in self.domains.select(|record| Arc::ptr_eq(&record.handle.pool, &pool)) {
                self.end(id, Ending::Hoarded);
            }
        }
    }
}
