//! What the entries of a journal come to, and how that is laid over a file that may have been edited.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;

use super::journal::Journal;
use crate::update;
use crate::wire::{NameBuf, Type};
use crate::zone::{Diff, Edit, Rr, Zone};

/// What all of `diffs` change together, with each serial as 0; and the last serial.
pub(super) fn summary(diffs: Vec<Diff>) -> (Diff, Option<u32>) {
    let (mut net, serial) =
        (BTreeMap::new(), diffs.last().and_then(Diff::serials).map(|(_, to)| to));
    for Diff { removed, added } in diffs {
        for (record, is_added) in
            removed.into_iter().map(|it| (it, false)).chain(added.into_iter().map(|it| (it, true)))
        {
            let (name, record) =
                (NameBuf::from(record.name()).to_lowercase(), record.with_serial(0));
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
pub(super) fn compacted(path: &Path) -> io::Result<Diff> {
    let (_, diffs) = Journal::open(path)?.ok_or(io::ErrorKind::NotFound)?;
    let soas = diffs
        .first()
        .and_then(|first| first.removed.first().cloned())
        .zip(diffs.last().and_then(|last| last.added.first().cloned()));
    Ok(led_by(summary(diffs).0, soas.ok_or(io::ErrorKind::InvalidData)?))
}

/// `diff` with the SOAs of `old` and `new`, even if they are the same.
pub(super) fn with_soas(diff: Diff, old: &Zone, new: &Zone) -> Diff {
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
pub(super) fn replay(edit: &mut Edit<'_>, updates: &Diff) {
    let file = edit.before();
    let has_old_soa =
        file.records().next().is_some_and(|soa| updates.removed.contains(&soa.with_serial(0)));
    let identity = |it: &Rr| {
        (NameBuf::from(it.name()), it.record().rtype(), it.record().canonical_data().into_owned())
    };
    let [removed, added] = [&updates.removed, &updates.added]
        .map(|list| list.iter().map(identity).collect::<HashSet<_>>());
    let in_file = |it: &Rr| {
        file.set(it.name(), it.record().rtype())
            .any(|own| own.canonical_data() == it.record().canonical_data())
    };
    for old in updates
        .removed
        .iter()
        .filter(|old| old.serial().is_none() && !added.contains(&identity(old)))
    {
        if !edit.remove(old) {
            tracing::warn!(
                "the file no longer has this, so the update that removed it is forgotten: {old}"
            );
        }
    }
    for new in &updates.added {
        match (new.serial(), removed.contains(&identity(new)), in_file(new)) {
            // Only the TTL was updated, of a record that the file has since dropped.
            (None, true, false) => continue,
            (None, false, true) => tracing::warn!(
                "the file now has this, so the update that added it is forgotten: {new}"
            ),
            _ => {}
        }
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
