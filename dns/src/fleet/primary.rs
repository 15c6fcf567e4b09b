//! A zone that is its file, with the updates of its journal on top, and perhaps signed.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use ring::digest::{Context, SHA256};

use super::journal::Journal;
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
            let file = Arc::new(file);
            return Ok(Self { plain: file.clone(), served: file, journal: None, signer: None });
        }
        let path = path
            .ok_or_else(|| io::Error::other("updates and signing need a folder for the journal"))?;
        let kept = before.filter(|before| {
            before.signer.as_ref().map(|(signing, _)| signing) == plan.signing.as_ref()
        });
        let (base, (journal, diffs)) = (fingerprint(&file, plan), stored.unzip());
        let (updates, last_serial) = summary(diffs.unwrap_or_default());

        let mut edit = Edit::new(&file);
        replay(&mut edit, &updates);
        // New signatures make a new version too.
        let journal = journal
            .filter(|journal| journal.base == base && (plan.signing.is_none() || kept.is_some()));
        let floor = last_serial.map(|last| last.wrapping_add(journal.is_none().into()));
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
                let signer = Signer::new(files::key(signing, file.origin())?, signing.validity)
                    .map_err(io::Error::other)?;
                (
                    signer.sign(&plain, now()).map_err(io::Error::other)?.into(),
                    Some((signing.clone(), signer.into())),
                )
            }
        };
        let journal = journal.map_or_else(|| Journal::create(&path, base, &net), Ok)?;
        Ok(Self { plain, served, journal: Some(journal), signer })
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
            self.journal.as_mut().ok_or_else(|| io::Error::other("the zone has no journal"))?;
        journal.append(&[&diff])?;
        journal.compact(compacted);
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

/// What all of `diffs` change together, with each serial as 0; and the last serial.
fn summary(diffs: Vec<Diff>) -> (Diff, Option<u32>) {
    let (mut net, serial) =
        (BTreeMap::new(), diffs.last().and_then(Diff::serials).map(|(_, to)| to));
    for Diff { removed, added } in diffs {
        for (record, is_added) in
            removed.into_iter().map(|it| (it, false)).chain(added.into_iter().map(|it| (it, true)))
        {
            let (name, record) =
                (crate::wire::NameBuf::from(record.name()).to_lowercase(), record.with_serial(0));
            let key = Rr::of(name.as_name(), record.record());
            // A record that came and went, or went and came back, is as the file has it.
            if net.remove(&key).is_none_or(|(_, was_added)| was_added == is_added) {
                net.insert(key, (record, is_added));
            }
        }
    }
    let (added, removed): (Vec<_>, Vec<_>) = net.into_values().partition(|(_, is_added)| *is_added);
    let [removed, added] =
        [removed, added].map(|list| list.into_iter().map(|(record, _)| record).collect());
    (Diff { removed, added }, serial)
}

/// One entry that stands for all those of the journal at `path`.
fn compacted(path: &Path) -> io::Result<Diff> {
    let (_, diffs) = Journal::open(path)?.ok_or(io::ErrorKind::NotFound)?;
    let soas = diffs
        .first()
        .and_then(|first| first.removed.first().cloned())
        .zip(diffs.last().and_then(|last| last.added.first().cloned()));
    Ok(led_by(summary(diffs).0, soas.ok_or(io::ErrorKind::InvalidData)?))
}

/// `diff` with the SOAs of `old` and `new`, even if they are the same.
fn with_soas(diff: Diff, old: &Zone, new: &Zone) -> Diff {
    old.records().next().zip(new.records().next()).into_iter().fold(diff, led_by)
}

fn led_by(mut diff: Diff, (old, new): (Rr, Rr)) -> Diff {
    for (list, soa) in [(&mut diff.removed, old), (&mut diff.added, new)] {
        list.retain(|record| record.serial().is_none());
        list.insert(0, soa);
    }
    diff
}

/// Makes `updates` in the zone of a file that may have been edited since. Where both changed the
/// same thing, the update holds, and the log says so; only for the SOA does the file hold.
fn replay(edit: &mut Edit<'_>, updates: &Diff) {
    let file = edit.before();
    let has_old_soa =
        file.records().next().is_some_and(|soa| updates.removed.contains(&soa.with_serial(0)));
    updates
        .removed
        .iter()
        .filter(|old| old.serial().is_none())
        .for_each(|old| _ = edit.remove(old));
    for new in &updates.added {
        if new.serial().is_some() && !has_old_soa {
            tracing::warn!("the file has changed the SOA, which replaces the updated one: {new}");
            continue;
        }
        edit.remove_if(new.name(), |old| {
            let is_vital = new.name() == file.origin()
                && new.record().rtype() != Type::SOA
                && matches!(old.rtype(), Type::SOA | Type::NS);
            let clashes = update::clash(old.rtype(), new.record().rtype()) && !is_vital;
            if clashes && old.rtype() != Type::SOA && old.data() != new.record().data() {
                tracing::warn!("an update hides the file's record {}", Rr::of(new.name(), old));
            }
            clashes
        });
        edit.add(new);
    }
    if edit.zone().set(file.origin(), Type::NS).is_empty() {
        tracing::warn!(
            "updates have removed every server that the file of {} now has, so those are kept",
            file.origin()
        );
        file.set(file.origin(), Type::NS)
            .for_each(|server| edit.add(&Rr::of(file.origin(), server)));
    }
}
