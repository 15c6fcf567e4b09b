//! Dynamic update (RFC 2136): the prerequisites and the changes of one message.

use std::collections::{BTreeSet, HashMap};

use crate::wire::{Class, Dns, NameBuf, Rcode, Record, RecordBuilder, Type};
use crate::zone::{Edit, MAX_SET, Rr, Zone, is_newer, is_text, may_join_cname};

/// Makes the changes of `message` if its prerequisites hold. After an error, drop `edit`.
pub fn apply(edit: &mut Edit<'_>, message: &Dns<'_>) -> Result<(), Rcode> {
    let origin = edit.before().origin();
    if !message.answers().chain(message.authorities()).all(|record| record.name().is_within(origin))
    {
        return Err(Rcode::NOT_ZONE);
    }
    check_prerequisites(edit.zone(), message)?;
    message.authorities().try_for_each(|record| change(edit, &record))
}

fn of_zone(record: &Record<'_>) -> Result<Rr, Rcode> {
    // RFC 2181 section 8.
    let ttl = if record.ttl().cast_signed() < 0 { 0 } else { record.ttl() };
    Rr::new(&RecordBuilder { class: Class::IN, ttl, ..record.to_builder() })
        .map_err(|_| Rcode::FORM_ERR)
}

/// Section 3.2.
fn check_prerequisites(zone: &Zone, message: &Dns<'_>) -> Result<(), Rcode> {
    let mut exact: HashMap<(NameBuf, Type), BTreeSet<Vec<u8>>> = HashMap::new();
    for record in message.answers() {
        let (all, any) = (zone.records_of(record.name()), record.rtype() == Type::ANY);
        let exists = !if any { all } else { all.set(record.rtype()) }.is_empty();
        match (record.class(), record.ttl(), record.length()) {
            (Class::ANY, 0, 0) if !exists => {
                return Err(if any { Rcode::NX_DOMAIN } else { Rcode::NX_RRSET });
            }
            (Class::NONE, 0, 0) if exists => {
                return Err(if any { Rcode::YX_DOMAIN } else { Rcode::YX_RRSET });
            }
            (Class::ANY | Class::NONE, 0, 0) => {}
            (Class::IN, 0, _) => {
                let data = of_zone(&record)?.record().canonical_data().into_owned();
                exact.entry((record.name().into(), record.rtype())).or_default().insert(data);
            }
            _ => return Err(Rcode::FORM_ERR),
        }
    }
    let holds = |((name, rtype), data): (&(NameBuf, Type), &BTreeSet<Vec<u8>>)| {
        zone.set(name.as_name(), *rtype)
            .map(|it| it.canonical_data())
            .eq(data.iter().map(Vec::as_slice))
    };
    if exact.iter().all(holds) { Ok(()) } else { Err(Rcode::NX_RRSET) }
}

/// Section 3.4. A change that would break the zone is passed over, as that says.
fn change(edit: &mut Edit<'_>, record: &Record<'_>) -> Result<(), Rcode> {
    let (name, rtype) = (record.name(), record.rtype());
    let at_apex = name == edit.before().origin();
    let is_vital = |rtype| at_apex && matches!(rtype, Type::SOA | Type::NS);
    match (record.class(), record.ttl(), record.length()) {
        // These belong to the signer.
        _ if crate::sign::is_derived(rtype) => {
            return Err(Rcode::REFUSED);
        }
        (Class::ANY, 0, 0) if rtype == Type::ANY || !rtype.is_meta() => {
            edit.remove_if(name, |old| {
                (rtype == Type::ANY || rtype == old.rtype()) && !is_vital(old.rtype())
            });
        }
        _ if rtype.is_meta() => return Err(Rcode::FORM_ERR),
        (Class::NONE, 0, _) if is_vital(rtype) && edit.zone().set(name, rtype).count() == 1 => {}
        (Class::NONE, 0, 0) => {
            edit.remove_if(name, |old| old.rtype() == rtype && old.data().is_empty());
        }
        (Class::NONE, 0, _) => _ = edit.remove(&of_zone(record)?),
        (Class::IN, _, 0) if is_text(rtype) => return Err(Rcode::FORM_ERR),
        (Class::IN, ..) => return add(edit, &of_zone(record)?, at_apex),
        _ => return Err(Rcode::FORM_ERR),
    }
    Ok(())
}

fn add(edit: &mut Edit<'_>, new: &Rr, at_apex: bool) -> Result<(), Rcode> {
    let (name, rtype) = (new.name(), new.record().rtype());
    let stale =
        new.serial().is_some_and(|serial| !at_apex || !is_newer(serial, edit.zone().serial()));
    if stale
        || (at_apex && rtype == Type::DS)
        || edit
            .zone()
            .records_of(name)
            .any(|old| clash(old.rtype(), rtype) && !is_single(old.rtype(), rtype))
    {
        return Ok(());
    }
    edit.remove_if(name, |old| is_single(old.rtype(), rtype));
    edit.add(new);
    let size: usize =
        edit.zone().set(name, rtype).map(|it| it.as_bytes().len().saturating_add(1)).sum();
    if size > MAX_SET { Err(Rcode::REFUSED) } else { Ok(()) }
}

fn is_single(old: Type, new: Type) -> bool {
    old == new && matches!(new, Type::SOA | Type::CNAME | Type::DNAME)
}

/// Whether one name cannot have different records of these types.
pub(crate) fn clash(old: Type, new: Type) -> bool {
    is_single(old, new)
        || [(old, new), (new, old)]
            .iter()
            .any(|(one, other)| *one == Type::CNAME && !may_join_cname(*other))
}
