//! The primary partition: only a view with a majority of the group's votes may cast.
//!
//! To be listed in a view is not to enter it, so a view is announced as primary only when all its
//! members have shown up. Two majorities share a member, which enters one view for each logical
//! time. So no two primary views have the same.
//!
//! That fails if the shared member has restarted and forgotten. So a process has no vote until it
//! has been in a primary view, and has its state. A view of the whole group needs no votes, as
//! nothing can be known outside it.

use mpl_runtime::mpl;

use crate::Properties;
use crate::rank::Ranks;
use crate::stack::{Context, Layer, Message, Mode, Name, Signal, Verdict};

mpl! {
    /// Each member's first cast.
    pub(super) packet Present { votes: bool; }

    /// The header of a send, which may overtake those casts.
    pub(super) packet Outcome { primary: bool; }
}

#[derive(Default)]
pub(super) struct Primary {
    present: Ranks,
    voters: Ranks,
}

impl Layer for Primary {
    fn down(&mut self, mut message: Message, cx: &mut Context) {
        if message.mode == Mode::Send {
            message.push(&OutcomeBuilder { primary: cx.charter.view.primary });
        }
        cx.down(message);
    }

    fn up(&mut self, mut message: Message, cx: &mut Context) -> Verdict {
        if message.owner == Name::PRIMARY {
            let votes = message.pop::<Present, _>(|it| it.votes())?;
            self.present.insert(message.peer);
            self.voters.set(message.peer, votes);
            if self.present == cx.roster.all {
                let whole = self.present.count() >= cx.charter.view.group_size.into();
                decide(whole || is_majority(self.voters, cx), cx);
            }
            return Ok(());
        }
        if message.mode == Mode::Send {
            decide(message.pop::<Outcome, _>(|it| it.primary())?, cx);
        } else if message.owner == Name::APPL {
            decide(true, cx);
        }
        cx.up(message);
        Ok(())
    }

    fn signal(&mut self, signal: &mut Signal, cx: &mut Context) {
        match signal {
            Signal::Start if is_majority(cx.roster.all, cx) => {
                cx.cast(&PresentBuilder { votes: cx.memory.votes });
            }
            Signal::Start | Signal::End => decide(false, cx),
            _ => {}
        }
    }
}

fn is_majority(ranks: Ranks, cx: &Context) -> bool {
    ranks.count() > usize::from(cx.charter.view.group_size / 2)
}

fn decide(primary: bool, cx: &mut Context) {
    if !cx.gate.announced {
        cx.announce(primary);
        cx.hold_casts(!primary);
        cx.gate.shut = !primary;
        cx.memory.votes |= primary && !cx.has(Properties::XFER);
    }
}
