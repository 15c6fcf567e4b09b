//! A zone that is copied from other servers, and kept on disk between runs.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::journal::Journal;
use super::{Remote, SecondaryPlan, ZonePlan, files};
use crate::transfer::Received;
use crate::wire::{NameBuf, RecordData};
use crate::zone::{Diff, Edit, Place, Zone, ZoneBuilder, is_newer};

/// The longest wait before a zone that has never come is asked for again.
const FIRST_RETRY: u64 = 300;

#[derive(Debug)]
pub(super) struct Secondary {
    origin: NameBuf,
    path: Option<PathBuf>,
    held: Option<(Arc<Zone>, Journal)>,
    /// When a primary last confirmed the version held.
    confirmed: SystemTime,
    failures: u32,
}

impl Secondary {
    /// Starts from the stored copy, if there is a sound one.
    pub(super) fn open(plan: &ZonePlan) -> Self {
        let path = plan
            .state_dir
            .as_ref()
            .map(|folder| files::path(folder, plan.origin.as_name(), "copy"));
        let mut this = Self {
            origin: plan.origin,
            path,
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

    /// The version held, unless it has expired.
    pub(super) fn zone(&self) -> Option<Arc<Zone>> {
        self.held.as_ref().map(|(zone, _)| zone.clone()).filter(|_| !self.life_left().is_zero())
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
        for primary in &plan.primaries {
            match self.refresh_from(primary, plan, &mut diffs) {
                Ok(current) => confirmed |= current,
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

    /// Whether the version held is now that of `primary`.
    fn refresh_from(
        &mut self,
        primary: &Remote,
        plan: &SecondaryPlan,
        diffs: &mut Vec<Diff>,
    ) -> io::Result<bool> {
        let (origin, held) = (self.origin, self.held.as_ref().map(|(zone, _)| zone.clone()));
        if let Some(held) = &held {
            let serial = primary.serial(origin.as_name())?;
            if serial == held.serial()
                || (!is_newer(serial, held.serial()) && self.zone().is_some())
            {
                return Ok(serial == held.serial());
            }
            match primary
                .transfer(origin.as_name(), held.records().next(), plan.max_transfer)
                .and_then(|it| self.take(it, primary, diffs))
            {
                Ok(()) => return Ok(true),
                Err(error) => tracing::info!(
                    "zone {origin} needs a whole transfer from {}: {error}",
                    primary.address
                ),
            }
        }
        self.take(primary.transfer(origin.as_name(), None, plan.max_transfer)?, primary, diffs)
            .map(|()| true)
    }

    /// Stores what came, and only then holds it.
    fn take(
        &mut self,
        received: Received,
        from: &Remote,
        history: &mut Vec<Diff>,
    ) -> io::Result<()> {
        let whole = |zone: &Zone| Diff { removed: Vec::new(), added: zone.records().collect() };
        let kind = match (received, &mut self.held) {
            (Received::Whole(builder), _) => {
                let zone = builder
                    .finish_unchecked()
                    .ok_or_else(|| io::Error::other("the zone is too large"))?;
                let path = self
                    .path
                    .as_ref()
                    .ok_or_else(|| io::Error::other("there is no folder for its copy"))?;
                let journal = Journal::create(path, [0; 32], &whole(&zone))?;
                history.extend(self.held.as_ref().map(|(old, _)| Diff::between(old, &zone)));
                self.held = Some((zone.into(), journal));
                "AXFR"
            }
            (Received::Differences(diffs), Some((zone, journal))) => {
                let new = advanced(zone, &diffs)?;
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
