//! Reads the files of many zones at once.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;

use melange_dns::Catalog;
use melange_dns::zone::Zone;
use melange_dns::zonefile::{self, Severity};

use crate::config::ZoneEntry;

/// `melange-dns check` shows the rest.
const PROBLEMS_LOGGED: usize = 20;

/// The zones of `entries`, and how many of them have an error. Those keep what `before` has.
pub(crate) fn load(entries: &[ZoneEntry], before: &Catalog) -> (Catalog, usize) {
    let (next, (sender, results)) = (AtomicUsize::new(0), mpsc::channel());
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, Into::into) {
            let mut taken =
                std::iter::from_fn(|| entries.get(next.fetch_add(1, Ordering::Relaxed)));
            let sender = sender.clone();
            scope.spawn(move || taken.try_for_each(|entry| sender.send((entry, read(entry))).ok()));
        }
    });
    let (mut catalog, mut failed) = (Catalog::default(), 0_usize);
    for (entry, zone) in results.try_iter() {
        let origin = entry.origin.0.as_name();
        failed = failed.saturating_add(zone.is_none().into());
        match (zone, before.get(origin)) {
            (Some(zone), _) => catalog.insert(zone),
            (None, Some(old)) => {
                tracing::error!(
                    "zone {origin} keeps its last good version, serial {}",
                    old.serial()
                );
                catalog.insert(old.clone());
            }
            (None, None) => {
                tracing::error!("zone {origin} is not loaded, and its queries get SERVFAIL");
                catalog.insert_failed(origin);
            }
        }
    }
    (catalog, failed)
}

fn read(entry: &ZoneEntry) -> Option<Zone> {
    let zonefile::Loaded { zone, mut problems } =
        zonefile::load(entry.origin.0.as_name(), &entry.file);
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
            entry.origin.0
        );
    }
    zone
}
