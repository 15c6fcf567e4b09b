//! The primary partition: only a view with a majority of the group may cast.
//!
//! To be listed in a view is not to enter it, so a majority's view is announced as primary only
//! when all its members have shown up. Two majorities share a member, which enters one view for
//! each logical time. So no two primary views have the same.

use crate::rank::Ranks;
use crate::stack::{Context, Layer, Message, Mode, Name, Signal, Verdict};

#[derive(Default)]
pub(super) struct Primary {
    present: Ranks,
}

impl Layer for Primary {
    fn up(&mut self, message: Message, cx: &mut Context) -> Verdict {
        self.present.insert(message.peer);
        // These are sent only by a member that has seen everyone.
        let vouches = message.owner == Name::APPL || message.mode == Mode::Send;
        if vouches || self.present == cx.roster.all {
            cx.announce(true);
        }
        if message.owner != Name::PRIMARY {
            cx.up(message);
        }
        Ok(())
    }

    fn signal(&mut self, signal: &mut Signal, cx: &mut Context) {
        match signal {
            Signal::Start
                if cx.roster.all.count() > usize::from(cx.charter.view.group_size / 2) =>
            {
                cx.cast(&());
            }
            Signal::Start => {
                cx.gate.shut = true;
                cx.hold_casts(true);
                cx.announce(false);
            }
            Signal::End => cx.announce(false),
            _ => {}
        }
    }
}
