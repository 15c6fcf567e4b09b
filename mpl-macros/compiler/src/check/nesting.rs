//! Rules on packets inside packets: no recursion, and every field has an end.

use crate::diagnostics::Diagnostics;
use crate::ir::{Extent, Field, FieldId, Kind, Packet, Scope, Shape, Target};

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    New,
    Open,
    Done,
}

/// Settles each packet's shape, inner ones first.
pub(super) fn check(packets: &mut [Packet], errors: &Diagnostics) {
    let mut marks = vec![Mark::New; packets.len()];
    for index in 0..packets.len() {
        settle(index, packets, &mut marks, errors);
    }
}

fn settle(index: usize, packets: &mut [Packet], marks: &mut [Mark], errors: &Diagnostics) {
    if marks[index] != Mark::New {
        return;
    }
    marks[index] = Mark::Open;
    let mut sound = !packets[index].broken;
    for id in packets[index].ids() {
        let Some(&Target::Local(inner)) = packets[index][id].target() else { continue };
        if marks[inner] == Mark::Open {
            let what = format!("`{}` contains itself", packets[inner].name);
            let hint = "a spec has no recursion; keep the inner packet as `byte[..]`, and parse it in a loop";
            errors.report(packets[index][id].name.span(), what, hint);
        }
        settle(inner, packets, marks, errors);
        sound &= marks[inner] == Mark::Done && !packets[inner].broken;
    }
    marks[index] = Mark::Done;
    packets[index].broken = !sound;
    if sound {
        let rules = Rules { packet: &packets[index], packets, errors };
        rules.scope(&rules.packet.body);
        packets[index].shape = Shape::of_scope(&packets[index].body, &packets[index], packets);
    }
}

struct Rules<'r> {
    packet: &'r Packet,
    packets: &'r [Packet],
    errors: &'r Diagnostics,
}

impl Rules<'_> {
    fn scope(&self, scope: &Scope) {
        for (position, &id) in scope.fields.iter().enumerate() {
            self.followers(id, &scope.fields[position + 1..]);
            self.elements(&self.packet[id]);
            self.packet[id].scopes().into_iter().for_each(|scope| self.scope(scope));
        }
    }

    fn followers(&self, id: FieldId, after: &[FieldId]) {
        let field = &self.packet[id];
        let mut after = after.iter().map(|&id| &self.packet[id]);
        if let Some(&Extent::Rest(trailer @ 1..)) = field.extent() {
            if after.map(Field::fixed_bits).sum::<Option<usize>>() != Some(trailer * 8) {
                let what = format!(
                    "`{}` leaves {trailer} bytes, and the fields after it do not take just those",
                    field.label()
                );
                self.errors.report(
                    field.name.span(),
                    what,
                    "follow it with integers and `byte[n]` of that size in all",
                );
            }
        } else if Shape::of_field(id, self.packet, self.packets).greedy
            && let Some(next) = after.find(|next| !matches!(next.kind, Kind::Label))
        {
            let what = format!(
                "`{}` comes after `{}`, which takes the rest of the input",
                next.label(),
                field.label()
            );
            let hint = format!(
                "give `{}` a size, or leave room for a trailer with `remaining() - n`",
                field.label()
            );
            self.errors.report(next.name.span(), what, hint);
        }
    }

    fn elements(&self, field: &Field) {
        let Kind::Array { element, extent, .. } = &field.kind else { return };
        let shape = Shape::of_target(element, self.packets);
        let least = if let Extent::Sentinel(sentinel) = extent { sentinel.len() } else { 1 };
        let span = field.name.span();
        match shape.min_size.known() {
            Some(0) => {
                let what = format!(
                    "an element of `{}` can be empty, so the array might never end",
                    field.label()
                );
                self.errors.report(span, what, "give the element a field that always has a byte");
            }
            Some(size) if size < least => {
                let what =
                    format!("an element of `{}` can be shorter than the sentinel", field.label());
                self.errors.report(
                    span,
                    what,
                    "use a sentinel that is no longer than the start of an element",
                );
            }
            _ if shape.greedy && !extent.is_bound() => {
                let what = format!("an element of `{}` takes the rest of the input", field.label());
                self.errors.report(
                    span,
                    what,
                    "give each element a size, or give the array one: `array[size]`",
                );
            }
            _ => {}
        }
    }
}
