//! A zone that is copied from other servers, and kept on disk between runs.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ring::digest::{SHA256, digest};

use super::journal::Journal;
use super::{Remote, SecondaryPlan, ZonePlan, files, members};
use crate::transfer::Received;
use crate::wire::{NameBuf, RecordData};
use crate::zone::{Diff, Edit, Place, Zone, ZoneBuilder, is_newer};

/// The longest wait before a zone that has never come is asked for again.
const FIRST_RETRY: u64 = 300;

#[derive(Debug)]
pub(super) struct Secondary {
    origin: NameBuf,
    path: Option<PathBuf>,
    /// A copy is used only under the entry of a catalog that it was made under.
    base: [u8; 32],
    is_catalog: bool,
    held: Option<(Arc<Zone>, Journal)>,
    /// When a primary last confirmed the version held.
    confirmed: SystemTime,
    failures: u32,
}

impl Secondary {
    /// Starts from the stored copy, if there is a sound one.
    pub(super) fn open(plan: &ZonePlan, role: &SecondaryPlan, entry: Option<&NameBuf>) -> Self {
        let base = entry.and_then(|entry| {
            digest(&SHA256, entry.to_lowercase().as_wire()).as_ref().try_into().ok()
        });
        let path = plan
            .state_dir
            .as_ref()
            .map(|folder| files::path(folder, plan.origin.as_name(), "copy"));
        let mut this = Self {
            origin: plan.origin,
            path,
            base: base.unwrap_or_default(),
            is_catalog: role.is_catalog,
            held: None,
            confirmed: SystemTime::UNIX_EPOCH,
            failures: 0,
        };
        if let Err(error) = this.restore() {
            tracing::warn!("the stored copy of {} is not used: {error}", plan.origin);
        }
        this
    }

    fn restore(&mut self) -> io::Result<()> {
        let Some((journal, diffs)) = self.path.as_deref().map(Journal::open).transpose()?.flatten()
        else {
            return Ok(());
        };
        if journal.base != self.base {
            return Err(io::Error::other("another catalog, or another entry, had the zone"));
        }
        let (first, later) = diffs.split_first().ok_or(io::ErrorKind::InvalidData)?;
        let mut whole = ZoneBuilder::new(self.origin.as_name());
        first
            .added
            .iter()
            .try_for_each(|record| whole.add(record, Place::default()))
            .map_err(|finding| io::Error::other(finding.cause))?;
        let zone = advanced(&whole.finish_unchecked().ok_or(io::ErrorKind::InvalidData)?, later)?;
        (self.confirmed, self.held) = (journal.modified()?, Some((zone.into(), journal)));
        Ok(())
    }

    /// Removes the stored copy.
    pub(super) fn forget(&mut self) {
        if let (Some(_), Some(path)) = (self.held.take(), self.path.take())
            && let Err(error) = std::fs::remove_file(&path)
        {
            tracing::warn!("{}", files::about(&path)(error));
        }
    }

    /// The version held, unless it has expired. The members of a catalog outlive that (RFC 9432 section 5.1).
    pub(super) fn zone(&self) -> Option<Arc<Zone>> {
        self.held
            .as_ref()
            .map(|(zone, _)| zone.clone())
            .filter(|_| self.is_catalog || !self.life_left().is_zero())
    }

    /// The SOA's refresh, retry and expire.
    fn timers(&self) -> Option<[Duration; 3]> {
        let RecordData::Soa { refresh, retry, expire, .. } = self.held.as_ref()?.0.soa()?.fields()
        else {
            return None;
        };
        Some([refresh, retry, expire].map(|seconds| Duration::from_secs(seconds.max(1).into())))
    }

    fn life_left(&self) -> Duration {
        self.timers().map_or(Duration::ZERO, |[.., expire]| {
            expire.saturating_sub(self.confirmed.elapsed().unwrap_or_default())
        })
    }

    /// How long until the primaries are to be asked again.
    pub(super) fn wait(&self) -> Duration {
        let soon = Duration::from_secs(2_u64.saturating_pow(self.failures).min(FIRST_RETRY));
        match (self.timers(), self.life_left()) {
            (None, _) => soon,
            (Some([_, retry, _]), Duration::ZERO) => soon.min(retry),
            (Some([refresh, retry, _]), left) => {
                left.min(if self.failures == 0 { refresh } else { retry })
            }
        }
    }

    /// Asks each primary, and returns the differences by which the zone came on, if it did so.
    pub(super) fn refresh(&mut self, plan: &SecondaryPlan) -> Vec<Diff> {
        let (mut confirmed, mut diffs) = (false, Vec::new());
        let serial = |this: &Self| this.held.as_ref().map(|(zone, _)| zone.serial());
        let before = serial(self);
        for primary in &plan.primaries {
            // A new version is not kept waiting for a silent server.
            if serial(self) != before {
                break;
            }
            match self.refresh_from(primary, plan, &mut diffs) {
                Ok(()) => confirmed = true,
                Err(error) => tracing::warn!(
                    "zone {} cannot be refreshed from {}: {error}",
                    self.origin,
                    primary.address
                ),
            }
        }
        self.failures = if confirmed { 0 } else { self.failures.saturating_add(1) };
        if let Some((_, journal)) = self.held.as_ref().filter(|_| confirmed) {
            self.confirmed = SystemTime::now();
            // Without it, the copy only expires sooner after a restart.
            let _ = journal.touch();
        }
        diffs
    }

    /// Makes the version held that of `primary`.
    fn refresh_from(
        &mut self,
        primary: &Remote,
        plan: &SecondaryPlan,
        diffs: &mut Vec<Diff>,
    ) -> io::Result<()> {
        let (origin, held) = (self.origin, self.held.as_ref().map(|(zone, _)| zone.clone()));
        if let Some(held) = &held {
            let serial = primary.serial(origin.as_name())?;
            if serial == held.serial() {
                return Ok(());
            } else if !is_newer(serial, held.serial()) && !self.life_left().is_zero() {
                return Err(io::Error::other(format!(
                    "its serial {serial} is behind ours, {}",
                    held.serial()
                )));
            }
            match primary
                .transfer(origin.as_name(), held.records().next(), plan.max_transfer)
                .and_then(|it| self.take(it, primary, diffs))
            {
                Ok(()) => return Ok(()),
                Err(error) => tracing::info!(
                    "zone {origin} needs a whole transfer from {}: {error}",
                    primary.address
                ),
            }
        }
        self.take(primary.transfer(origin.as_name(), None, plan.max_transfer)?, primary, diffs)
    }

    /// Stores what came, and only then holds it.
    fn take(
        &mut self,
        received: Received,
        from: &Remote,
        history: &mut Vec<Diff>,
    ) -> io::Result<()> {
        let whole = |zone: &Zone| Diff { removed: Vec::new(), added: zone.records().collect() };
        // The last good version of a catalog stays, also on the disk.
        let is_catalog = self.is_catalog;
        let check = |zone: &Zone| match is_catalog.then(|| members::of(zone)) {
            Some(Err(cause)) => Err(io::Error::other(format!("the catalog is broken: {cause}"))),
            _ => Ok(()),
        };
        let kind = match (received, &mut self.held) {
            (Received::Whole(builder), _) => {
                let zone = builder
                    .finish_unchecked()
                    .ok_or_else(|| io::Error::other("the zone is too large"))?;
                let path = self
                    .path
                    .as_ref()
                    .ok_or_else(|| io::Error::other("there is no folder for its copy"))?;
                check(&zone)?;
                let journal = Journal::create(path, self.base, &whole(&zone))?;
                history.extend(self.held.as_ref().map(|(old, _)| Diff::between(old, &zone)));
                self.held = Some((zone.into(), journal));
                "AXFR"
            }
            (Received::Differences(diffs), Some((zone, journal))) => {
                let new = advanced(zone, &diffs)?;
                check(&new)?;
                journal.append(&diffs.iter().collect::<Vec<_>>())?;
                journal.compact(|_| Ok(whole(&new)));
                *zone = new.into();
                history.extend(diffs);
                "IXFR"
            }
            _ => return Err(io::Error::other("it has nothing newer")),
        };
        let serial = self.held.as_ref().map(|(zone, _)| zone.serial());
        tracing::info!(serial, "zone {} came by {kind} from {}", self.origin, from.address);
        Ok(())
    }
}

fn advanced(zone: &Zone, diffs: &[Diff]) -> io::Result<Zone> {
    let mut edit = Edit::new(zone);
    if diffs.iter().all(|diff| edit.apply(diff)) {
        Ok(edit.finish())
    } else {
        Err(io::Error::other("a difference removes a record that is not there"))
    }
}
