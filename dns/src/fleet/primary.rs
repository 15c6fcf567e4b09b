//! A zone that is its file, with the updates of its journal on top, and perhaps signed.

use std::io;
use std::sync::Arc;

use ring::digest::{Context, SHA256};

use super::journal::Journal;
use super::merge::{compacted, replay, summary, with_soas};
use super::{PrimaryPlan, Signing, ZonePlan, files, now};
use crate::sign::{self, Signer};
use crate::update;
use crate::wire::{Dns, Rcode, Type};
use crate::zone::{Diff, Edit, Place, Rr, Zone, ZoneBuilder, is_newer};
use crate::zonefile::{self, Severity};

/// `melange-dns check` shows the rest.
const PROBLEMS_LOGGED: usize = 20;

#[derive(Debug)]
pub(super) struct Primary {
    /// The zone without what the signer adds.
    plain: Arc<Zone>,
    pub served: Arc<Zone>,
    /// `None` while the zone is no more than its file.
    journal: Option<Journal>,
    signer: Option<(Signing, Arc<Signer>)>,
}

impl Primary {
    /// Reads the file and the journal. Signatures of `before` that still hold are kept.
    pub(super) fn load(
        zone: &ZonePlan,
        plan: &PrimaryPlan,
        before: Option<&Self>,
    ) -> io::Result<Self> {
        let file = read_file(zone, plan)?;
        let path =
            zone.state_dir.as_ref().map(|folder| files::path(folder, file.origin(), "journal"));
        let stored = path.as_deref().map(Journal::open).transpose()?.flatten();
        if stored.is_none() && plan.signing.is_none() && plan.allow_update.is_empty() {
            return Ok(Self::of(file));
        }
        let path = path
            .ok_or_else(|| io::Error::other("updates and signing need a folder for the journal"))?;
        let kept = before.filter(|before| {
            before.signer.as_ref().map(|(signing, _)| signing) == plan.signing.as_ref()
        });
        let (base, (journal, diffs)) = (fingerprint(&file, plan), stored.unzip());
        let (updates, last_serial) = summary(diffs.unwrap_or_default());
        if !file.set(file.origin(), Type::RRSIG).is_empty() {
            if updates.records().any(|record| record.serial().is_none()) {
                return Err(io::Error::other(format!(
                    "its file is signed, so it cannot take the updates in {}; delete that once the file has them",
                    path.display()
                )));
            }
            return Ok(Self::of(file));
        }

        let mut edit = Edit::new(&file);
        replay(&mut edit, &updates);
        // New signatures make a new version too.
        let is_same = journal.as_ref().is_some_and(|journal| journal.base == base)
            && (plan.signing.is_none() || kept.is_some());
        // A serial may have been served that the disk had no room for.
        let served = before.map(|before| before.served.serial());
        let last_serial =
            last_serial.map(|last| served.filter(|served| is_newer(*served, last)).unwrap_or(last));
        let floor = last_serial.map(|last| last.wrapping_add((!is_same).into()));
        edit.set_serial(
            floor.filter(|floor| is_newer(*floor, file.serial())).unwrap_or(file.serial()),
        );
        let (net, plain) = (with_soas(edit.diff(), &file, edit.zone()), Arc::new(edit.finish()));

        let (served, signer) = match (&plan.signing, kept) {
            (None, _) => (plain.clone(), None),
            (_, Some(kept)) => {
                (kept.signed(&plain, &Diff::between(&kept.plain, &plain))?.0, kept.signer.clone())
            }
            (Some(signing), None) => {
                let signer = Signer::new(
                    files::key(signing, file.origin(), &path.with_extension("ds"))?,
                    signing.validity,
                )
                .map_err(io::Error::other)?;
                (
                    signer.sign(&plain, now()).map_err(io::Error::other)?.into(),
                    Some((signing.clone(), signer.into())),
                )
            }
        };
        let journal =
            journal.filter(|_| is_same).map_or_else(|| Journal::create(&path, base, &net), Ok);
        let journal = journal.inspect_err(|error| {
            tracing::error!("zone {} takes no updates until it is reloaded: {error}", zone.origin);
        });
        Ok(Self { plain, served, journal: journal.ok(), signer })
    }

    fn of(file: Zone) -> Self {
        let file = Arc::new(file);
        Self { plain: file.clone(), served: file, journal: None, signer: None }
    }

    /// The record for the parent zone, if this one is signed here.
    pub(super) fn ds(&self) -> Option<Rr> {
        self.signer.as_ref()?.1.key().ds(self.plain.origin()).ok()
    }

    /// The seconds between two looks for signatures to renew.
    pub(super) fn renewal_period(&self) -> Option<u32> {
        self.signer.as_ref().map(|(signing, _)| (signing.validity / 100).max(1))
    }

    /// Makes the changes of `message`, and returns them once they are on the disk.
    pub(super) fn update(&mut self, message: &Dns<'_>) -> Result<Option<Diff>, Rcode> {
        let before = self.plain.clone();
        // The zone's file was signed elsewhere, and a change would make it bogus.
        if !before.set(before.origin(), Type::RRSIG).is_empty() {
            return Err(Rcode::REFUSED);
        }
        let mut edit = Edit::new(&before);
        update::apply(&mut edit, message)?;
        if edit.diff().size() == 0 {
            return Ok(None);
        }
        self.commit(edit, &[]).map(Some).map_err(|error| {
            tracing::error!("an update of {} is refused: {error}", before.origin());
            Rcode::SERV_FAIL
        })
    }

    /// Renews the signatures that are due.
    pub(super) fn renew(&mut self) -> io::Result<Option<Diff>> {
        let due = self
            .signer
            .as_ref()
            .map(|(_, signer)| signer.due(&self.served, now()))
            .unwrap_or_default();
        let before = self.plain.clone();
        (!due.is_empty()).then(|| self.commit(Edit::new(&before), &due)).transpose()
    }

    /// Makes `edit` the next version, with the names `due` signed anew.
    fn commit(&mut self, mut edit: Edit<'_>, due: &[crate::wire::NameBuf]) -> io::Result<Diff> {
        if edit.zone().serial() == self.plain.serial() {
            edit.set_serial(self.plain.serial().wrapping_add(1));
        }
        let (diff, plain) = (edit.diff(), Arc::new(edit.finish()));
        let (served, change) = self.signed_with(&plain, &diff, due)?;
        let journal =
            self.journal.as_mut().ok_or_else(|| io::Error::other("the zone has no journal"));
        match journal.and_then(|journal| journal.append(&[&diff]).map(|()| journal)) {
            Ok(journal) => journal.compact(compacted),
            Err(error) if due.is_empty() => return Err(error),
            // Signatures must not expire for want of room for a serial.
            Err(error) => {
                tracing::error!("the new serial of {} is not stored: {error}", plain.origin());
            }
        }
        (self.plain, self.served) = (plain, served);
        Ok(change)
    }

    fn signed(&self, plain: &Arc<Zone>, diff: &Diff) -> io::Result<(Arc<Zone>, Diff)> {
        self.signed_with(plain, diff, &[])
    }

    /// What to serve once `diff` has led to `plain`, and how that differs from what is served.
    fn signed_with(
        &self,
        plain: &Arc<Zone>,
        diff: &Diff,
        due: &[crate::wire::NameBuf],
    ) -> io::Result<(Arc<Zone>, Diff)> {
        let Some((_, signer)) = &self.signer else { return Ok((plain.clone(), diff.clone())) };
        let (mut edit, now) = (Edit::new(&self.served), now());
        signer.follow(&mut edit, diff, now).map_err(io::Error::other)?;
        due.iter()
            .try_for_each(|name| signer.refresh(&mut edit, name.as_name(), now))
            .map_err(io::Error::other)?;
        let change = edit.diff();
        Ok((edit.finish().into(), change))
    }
}

fn read_file(zone: &ZonePlan, plan: &PrimaryPlan) -> io::Result<Zone> {
    let zonefile::Loaded { zone: file, mut problems } =
        zonefile::load(zone.origin.as_name(), &plan.file);
    problems.sort_by_key(|problem| std::cmp::Reverse(problem.severity));
    for problem in problems.iter().take(PROBLEMS_LOGGED) {
        match problem.severity {
            Severity::Error => tracing::error!("{problem}"),
            Severity::Warning => tracing::warn!("{problem}"),
        }
    }
    if let more @ 1.. = problems.len().saturating_sub(PROBLEMS_LOGGED) {
        tracing::warn!(
            "zone {} has {more} more problems, which `melange-dns check` shows",
            zone.origin
        );
    }
    let file = file.ok_or_else(|| io::Error::other("its file has an error"))?;
    let is_derived = |record: &Rr| sign::is_derived(record.record().rtype());
    if plan.signing.is_none() || !file.records().any(|record| is_derived(&record)) {
        return Ok(file);
    }
    tracing::warn!(
        "zone {} is signed here, so the signatures and proofs in its file are left out",
        zone.origin
    );
    let mut plain = ZoneBuilder::new(file.origin());
    file.records()
        .filter(|record| !is_derived(record))
        .try_for_each(|record| plain.add(&record, Place::default()))
        .map_err(|finding| io::Error::other(finding.cause))?;
    plain.finish_unchecked().ok_or_else(|| io::Error::other("it has no SOA"))
}

fn fingerprint(file: &Zone, plan: &PrimaryPlan) -> [u8; 32] {
    let mut hash = Context::new(&SHA256);
    hash.update(&[plan.signing.is_some().into()]);
    file.records().for_each(|record| hash.update(record.as_bytes()));
    hash.finish().as_ref().try_into().unwrap_or_default()
}
