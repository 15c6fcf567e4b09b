//! One zone of a running server: its plan, its state, and the version that is served.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arc_swap::ArcSwap;

use super::primary::Primary;
use super::secondary::Secondary;
use super::{Role, ZonePlan};
use crate::wire::{Dns, NameBuf, Rcode};
use crate::zone::{Diff, Rr, Zone, is_newer};

/// The differences kept for transfers have at most as many records as the zone, or this many.
const HISTORY: usize = 10_000;

#[derive(Debug)]
pub(super) struct Managed {
    pub plan: ArcSwap<ZonePlan>,
    pub listed: Option<Box<Listing>>,
    pub version: ArcSwap<Version>,
    /// Whether its file failed to load when it was last read.
    pub failed: AtomicBool,
    state: Mutex<State>,
}

/// Where a catalog zone lists a member.
#[derive(Debug)]
pub(super) struct Listing {
    pub catalog: NameBuf,
    pub entry: NameBuf,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Version {
    pub zone: Option<Arc<Zone>>,
    /// The differences that led to `zone`, oldest first.
    pub history: imbl::Vector<Arc<Diff>>,
    history_size: usize,
}

#[derive(Debug)]
enum State {
    Empty,
    Primary(Box<Primary>),
    Secondary(Box<Secondary>),
}

impl Managed {
    pub(super) fn new(plan: Arc<ZonePlan>, listed: Option<Box<Listing>>) -> Self {
        Self {
            plan: plan.into(),
            listed,
            version: ArcSwap::default(),
            failed: false.into(),
            state: State::Empty.into(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads what the disk has of the zone. Returns whether that is a new version.
    pub(super) fn load(&self) -> bool {
        let zone = self.plan.load_full();
        let plan = match &zone.role {
            Role::Primary(plan) => plan,
            // It is loaded, and may be in the middle of a transfer.
            Role::Secondary(_)
                if !self.state.try_lock().is_ok_and(|state| matches!(*state, State::Empty)) =>
            {
                return false;
            }
            Role::Secondary(role) => {
                let entry = self.listed.as_ref().map(|it| &it.entry);
                let (mut state, secondary) = (self.state(), Secondary::open(&zone, role, entry));
                let held = secondary.zone();
                *state = State::Secondary(secondary.into());
                return self.advance(held, Vec::new());
            }
        };
        let mut state = self.state();
        let before = if let State::Primary(before) = &*state { Some(&**before) } else { None };
        let loaded = Primary::load(&zone, plan, before);
        self.failed.store(loaded.is_err(), Ordering::Relaxed);
        let primary = match (loaded, before) {
            (Ok(primary), _) => primary,
            (Err(error), before) => {
                let outcome = if before.is_some() {
                    "keeps its last good version"
                } else {
                    "is not loaded, and its queries get SERVFAIL"
                };
                tracing::error!("zone {} {outcome}: {error}", zone.origin);
                return false;
            }
        };
        let followed = before.filter(|_| !zone.allow_transfer.is_empty());
        let diff = followed
            .map(|before| Diff::between(&before.served, &primary.served))
            .filter(|diff| diff.size() > 0);
        let [old, new] = [before.unwrap_or(&primary), &primary].map(|it| it.served.serial());
        if is_newer(old, new) || (diff.is_some() && !is_newer(new, old)) {
            tracing::warn!(
                "zone {} has changed but its serial has not risen, so no secondary will fetch it",
                zone.origin
            );
        }
        let is_new = self.advance(Some(primary.served.clone()), Vec::from_iter(diff));
        *state = State::Primary(primary.into());
        is_new
    }

    /// Returns whether the zone has changed.
    pub(super) fn update(&self, message: &Dns<'_>) -> Result<bool, Rcode> {
        let State::Primary(primary) = &mut *self.state() else { return Err(Rcode::SERV_FAIL) };
        Ok(primary
            .update(message)?
            .is_some_and(|diff| self.advance(Some(primary.served.clone()), vec![diff])))
    }

    /// Does what is due. Returns whether the zone has changed, and when to come again.
    pub(super) fn maintain(&self) -> (bool, Option<Duration>) {
        let plan = self.plan.load_full();
        match (&mut *self.state(), &plan.role) {
            (State::Primary(primary), _) => {
                let renewed = primary.renew().inspect_err(|error| {
                    tracing::error!("zone {} cannot be signed anew: {error}", plan.origin);
                });
                let changed = renewed
                    .ok()
                    .flatten()
                    .is_some_and(|diff| self.advance(Some(primary.served.clone()), vec![diff]));
                (
                    changed,
                    primary.renewal_period().map(|seconds| Duration::from_secs(seconds.into())),
                )
            }
            (State::Secondary(secondary), Role::Secondary(role)) => {
                let diffs = secondary.refresh(role);
                let changed = self.advance(secondary.zone(), diffs);
                if changed && secondary.zone().is_none() {
                    tracing::error!(
                        "zone {} has expired, and its queries get SERVFAIL",
                        plan.origin
                    );
                }
                (changed, Some(secondary.wait()))
            }
            _ => (false, None),
        }
    }

    pub(super) fn ds(&self) -> Option<Rr> {
        let is_primary = matches!(self.plan.load().role, Role::Primary(_));
        if is_primary && let State::Primary(primary) = &*self.state() { primary.ds() } else { None }
    }

    pub(super) fn forget(&self) {
        if let State::Secondary(secondary) = &mut *self.state() {
            secondary.forget();
        }
    }

    /// Makes `zone` the version, which `diffs` led to. Returns whether its serial is another.
    fn advance(&self, zone: Option<Arc<Zone>>, diffs: Vec<Diff>) -> bool {
        let mut version = Version::clone(&self.version.load());
        let [mut reached, serial] =
            [&version.zone, &zone].map(|zone| zone.as_ref().map(|zone| zone.serial()));
        let (is_new, mut linked) = (reached != serial, true);
        for diff in diffs {
            linked &= diff
                .serials()
                .is_some_and(|(from, to)| reached.replace(to) == Some(from) && is_newer(to, from));
            version.history_size = version.history_size.saturating_add(diff.size());
            version.history.push_back(diff.into());
        }
        let wanted = linked && reached == serial && !self.plan.load().allow_transfer.is_empty();
        let room =
            zone.as_ref().filter(|_| wanted).map_or(0, |zone| zone.record_count().max(HISTORY));
        while version.history_size > room
            && let Some(oldest) = version.history.pop_front()
        {
            version.history_size = version.history_size.saturating_sub(oldest.size());
        }
        self.version.store(Version { zone, ..version }.into());
        is_new
    }
}
