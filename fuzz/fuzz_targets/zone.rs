//! No zone file makes the reader panic, and what it accepts prints as text that reads the same.

#![no_main]

use melange_dns::text::Presented;
use melange_dns::wire::{NameBuf, Record};
use melange_dns::zonefile::{self, Loaded};
use mpl_runtime::Build;

fn records(loaded: &Loaded) -> Option<Vec<Vec<u8>>> {
    let mut all = Vec::new();
    for (owner, records) in loaded.zone.as_ref()?.names() {
        all.extend(records.map(|it| it.owned_by(owner.as_name(), it.ttl()).to_bytes().unwrap()));
    }
    Some(all)
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    // Millions of generated records are allowed, and would slow the search.
    if text.split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() > 3)
        && text.to_ascii_uppercase().windows(4).any(|it| it == b"$GEN")
    {
        return;
    }
    let origin: NameBuf = "example.org".parse().unwrap();
    let loaded = zonefile::parse(
        origin.as_name(),
        &[b"$TTL 1\n@ SOA a. b. 1 2 3 4 5\n@ NS a.\n", text].concat(),
    );
    assert!(loaded.problems.iter().all(|problem| !problem.to_string().contains(char::is_control)));
    let Some(first) = records(&loaded) else { return };
    let printed: String = first
        .iter()
        .map(|it| format!("{}\n", Presented(Record::parse_exact(it).unwrap())))
        .collect();
    let again = zonefile::parse(origin.as_name(), printed.as_bytes());
    assert_eq!(records(&again), Some(first), "{printed}{:?}", again.problems);
});
