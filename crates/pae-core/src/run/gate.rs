//! Whether a call may be made without asking. A pure function of what is known about the call.

use crate::{Approval, Effect};

/// What is known about a call whose parameters are resolved.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Candidate {
    pub(super) effect: Effect,
    pub(super) approval: Approval,
    /// Untrusted text reached a parameter that is not content.
    pub(super) steered: bool,
    /// It contacts an address made from untrusted text, which neither the goal nor any tool gave word for word.
    pub(super) unvouched_url: bool,
    /// It was planned after a call to this tool was denied.
    pub(super) follows_denial: bool,
    /// It was planned after a call to this tool fell in doubt, and that is not settled.
    pub(super) follows_doubt: bool,
    /// Another plan made this very write.
    pub(super) repeats_write: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Decision {
    Run,
    Ask(&'static str),
}

pub(super) fn gate(call: Candidate) -> Decision {
    let changes = call.effect != Effect::Read;
    // The most particular reason comes first, since a person is shown only one.
    let reasons = [
        (call.follows_denial, "an earlier call to this tool was denied"),
        (call.follows_doubt, "an earlier call to this tool is in doubt"),
        (call.repeats_write, "another plan of this run already made this very call"),
        (call.unvouched_url, "its address was put together from untrusted text"),
        (changes && call.steered, "untrusted text reached its parameters"),
        (changes && call.approval == Approval::Ask, "it changes something, and the tool is not allowed"),
    ];
    match reasons.into_iter().find(|(holds, _)| *holds) {
        Some((_, reason)) if call.approval != Approval::Never => Decision::Ask(reason),
        _ => Decision::Run,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asks(call: Candidate) -> bool {
        gate(call) != Decision::Run
    }

    #[test]
    fn only_changes_need_approval() {
        let read = Candidate { effect: Effect::Read, ..Candidate::default() };
        assert!(!asks(read));
        assert!(!asks(Candidate { steered: true, ..read }));
        assert!(asks(Candidate { unvouched_url: true, ..read }));
        assert!(asks(Candidate { effect: Effect::Idempotent, ..read }));
        assert!(asks(Candidate::default()));
    }

    #[test]
    fn allowing_a_tool_waives_less_than_never_asking() {
        let allowed = Candidate { approval: Approval::Allow, ..Candidate::default() };
        assert!(!asks(allowed));
        for risky in [
            Candidate { steered: true, ..allowed },
            Candidate { follows_denial: true, ..allowed },
            Candidate { follows_doubt: true, ..allowed },
            Candidate { repeats_write: true, ..allowed },
        ] {
            assert!(asks(risky), "{risky:?}");
            assert!(!asks(Candidate { approval: Approval::Never, ..risky }), "{risky:?}");
        }
    }
}
