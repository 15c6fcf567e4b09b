//! The mistakes that show only among a zone's records.

use super::build::Noted;
use super::key::Key;
use super::{Finding, Found, Node, Place, Zone};
use crate::text::Mnemonic;
use crate::wire::{NameBuf, RecordData, Type};
use crate::zonefile::Severity::{self, Error, Warning};

/// Each costs a hash for every name that a query makes up.
pub(crate) const MAX_ITERATIONS: u16 = 150;

/// Whether a record of `rtype` may share its name with a CNAME (RFC 4035 section 2.5).
pub(crate) fn may_join_cname(rtype: Type) -> bool {
    matches!(rtype, Type::CNAME | Type::RRSIG | Type::NSEC | Type::KEY | Type::SIG)
}

/// Checks the records of one name, which are sorted by type.
pub(super) fn one_name(records: &[Noted<'_>], findings: &mut Vec<Finding>) {
    if records.len() == 1 {
        return;
    }
    let of = |rtype| records.iter().filter(move |noted| noted.record().rtype() == rtype);
    // The one that was written later is the likelier mistake.
    let mut report = |pair: [&Noted<'_>; 2], cause: String| {
        findings.extend(
            pair.iter()
                .max_by_key(|noted| (noted.file(), noted.line()))
                .map(|noted| noted.finding(Error, cause)),
        );
    };
    for rtype in [Type::SOA, Type::CNAME, Type::DNAME] {
        let Some(first) = of(rtype).next() else { continue };
        for other in of(rtype)
            .filter(|other| other.record().canonical_data() != first.record().canonical_data())
        {
            report([first, other], format!("a name can have only one {} record", Mnemonic(rtype)));
        }
    }
    if let Some(cname) = of(Type::CNAME).next()
        && let Some(other) = records.iter().find(|noted| !may_join_cname(noted.record().rtype()))
    {
        let cause = format!(
            "a CNAME cannot stand beside other data, and this name also has {}",
            Mnemonic(other.record().rtype())
        );
        report([cname, other], cause);
    }
}

pub(super) fn whole_zone<'n>(
    zone: &Zone,
    records: impl Iterator<Item = Noted<'n>>,
    findings: &mut Vec<Finding>,
) {
    for rtype in [Type::SOA, Type::NS]
        .into_iter()
        .filter(|rtype| zone.node(&[]).is_none_or(|apex| !apex.has(*rtype)))
    {
        let cause =
            format!("the zone has no {} record at its apex, {}", Mnemonic(rtype), zone.origin());
        findings.push(Finding { severity: Error, place: Place::default(), cause });
    }
    let any_hidden =
        zone.table.all().any(|node| node.has_dname() || (node.has_ns() && !node.key().is_empty()));
    findings.extend(denial(zone).map(|(severity, cause)| Finding {
        severity,
        place: Place::default(),
        cause,
    }));
    let mut reported = None;
    for noted in records {
        // One report is enough for the records that one line generates.
        if noted.line() > 0 && reported == Some((noted.file(), noted.line())) {
            continue;
        }
        let found = misplaced(zone, &noted).or_else(|| dangling(zone, &noted));
        let found = found.or_else(|| any_hidden.then(|| hidden(zone, &noted))?);
        if let Some((severity, cause)) = found {
            reported = Some((noted.file(), noted.line()));
            findings.push(noted.finding(severity, cause));
        }
    }
}

/// A signed zone that cannot prove absence, or only at too high a cost.
fn denial(zone: &Zone) -> Option<(Severity, String)> {
    let apex = zone.node(&[]).filter(|apex| !apex.signatures(Type::SOA).is_empty())?;
    let has_chain = zone.after(&[]).next().is_some_and(|first| first.has(Type::NSEC3));
    match apex.set(Type::NSEC3PARAM).next().map(|it| it.fields()) {
        Some(RecordData::Nsec3param { iterations, .. }) if iterations > MAX_ITERATIONS => Some((
            Error,
            format!(
                "NSEC3 has {iterations} iterations, and the limit is {MAX_ITERATIONS}; RFC 9276 asks for 0"
            ),
        )),
        Some(_) if has_chain => None,
        None if apex.has(Type::NSEC) => None,
        _ => Some((
            Warning,
            "the zone is signed, but has neither NSEC records nor NSEC3 records with an NSEC3PARAM"
                .into(),
        )),
    }
}

fn misplaced(zone: &Zone, noted: &Noted<'_>) -> Option<(Severity, String)> {
    match (noted.record().rtype(), noted.key()) {
        (Type::SOA, [_, ..]) => {
            let mut owner = NameBuf::from(noted.relative());
            let hint = if owner.as_name() == zone.origin() {
                "; its name is missing the final dot"
            } else {
                ""
            };
            owner.extend(zone.origin()).ok()?;
            Some((
                Error,
                format!("the SOA is at {owner}, and belongs at the apex, {}{hint}", zone.origin()),
            ))
        }
        (Type::DS, []) => {
            Some((Error, "a DS record belongs in the parent zone, and not at the apex".into()))
        }
        (Type::DS, key) if zone.node(key).is_some_and(|node| !node.has_ns()) => {
            Some((Warning, "a DS record belongs to a delegation, and this name has no NS".into()))
        }
        (Type::NS, key) if key == b"*\0" || key.ends_with(b"\0*\0") => {
            Some((Warning, "a wildcard cannot be delegated (RFC 4592 section 4.2)".into()))
        }
        _ => None,
    }
}

/// A record that leads to a name of this zone, where what it needs is not.
fn dangling(zone: &Zone, noted: &Noted<'_>) -> Option<(Severity, String)> {
    let rtype = noted.record().rtype();
    let target =
        noted.record().target().filter(|target| rtype != Type::DNAME && !target.is_root())?;
    let is_number = |label: &[u8]| label.iter().all(u8::is_ascii_digit);
    if rtype != Type::CNAME && target.labels().all(is_number) {
        return Some((
            Warning,
            format!("the target of this {} is an address, and must be a name", Mnemonic(rtype)),
        ));
    }
    let whole = Key::new(target);
    let key = zone.relative(&whole)?;
    let has_address = |node: Node<'_>| node.has(Type::A) || node.has(Type::AAAA);
    let node = match zone.find(key)? {
        // Only a server within its own delegation cannot be found without glue.
        Found::Cut(cut)
            if rtype == Type::NS
                && cut.key() == noted.key()
                && !zone.node(key).is_some_and(has_address) =>
        {
            return Some((
                Warning,
                format!("the glue is missing: {target} needs an A or AAAA record here"),
            ));
        }
        Found::Dname(_) if rtype != Type::CNAME => {
            return Some((
                Warning,
                format!("the target of this {}, {target}, is below a DNAME", Mnemonic(rtype)),
            ));
        }
        Found::Exact(_) if rtype == Type::CNAME && key == noted.key() => {
            return Some((Warning, "this CNAME points to itself".into()));
        }
        Found::Cut(_) | Found::Dname(_) => return None,
        Found::Exact(node) => Some(node),
        Found::Missing { wildcard, .. } => wildcard,
    };
    let cause = match node {
        None => "does not exist",
        Some(node) if rtype == Type::CNAME || has_address(node) => return None,
        Some(node) if node.has(Type::CNAME) => "is a CNAME, which RFC 2181 section 10.3 forbids",
        Some(_) => "has no A or AAAA record",
    };
    let severity = if rtype == Type::NS && noted.key().is_empty() { Error } else { Warning };
    let hint = if node.is_none() && rtype == Type::NS {
        "; its address record (glue) or its final dot is missing"
    } else {
        ""
    };
    Some((severity, format!("the target of this {}, {target}, {cause}{hint}", Mnemonic(rtype))))
}

/// A record that no query can reach.
fn hidden(zone: &Zone, noted: &Noted<'_>) -> Option<(Severity, String)> {
    let (what, above) = match (zone.find(noted.key())?, noted.record().covered()) {
        (_, Type::NSEC3) | (Found::Cut(_), Type::A | Type::AAAA) => return None,
        (Found::Cut(cut), Type::NS | Type::DS | Type::NSEC) if cut.key() == noted.key() => {
            return None;
        }
        (Found::Cut(cut), _) => ("delegation", cut),
        (Found::Dname(node), _) => ("DNAME", node),
        _ => return None,
    };
    Some((
        Warning,
        format!("the {what} at {} hides this record from queries", above.name(zone.origin())),
    ))
}
