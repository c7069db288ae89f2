//! Whether a call may be made without asking. A pure function of what is known about the call.

use crate::{Approval, Effect, run::state::Repeat};

/// A person is shown the rule's own words in its place.
pub(super) const OUTSIDE_RULE: &str = "its tool's `allow_if` does not cover it";

/// What is known about a call whose parameters are resolved.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::run) struct Risks {
    pub(in crate::run) effect: Effect,
    pub(in crate::run) approval: Approval,
    /// Its tool's `allow_if` is false for it, or cannot be judged.
    pub(in crate::run) outside_rule: bool,
    /// Untrusted text reached a parameter that is not content.
    pub(in crate::run) steered: bool,
    /// It contacts an address made from untrusted text, which neither the goal nor any tool gave word for word.
    pub(in crate::run) unvouched_url: bool,
    /// A model left text in it that looks like a reference.
    pub(in crate::run) placeholder: bool,
    /// It was planned after a call to this tool was denied.
    pub(in crate::run) follows_denial: bool,
    /// It was planned after a call to this tool fell in doubt, and that is not settled.
    pub(in crate::run) follows_doubt: bool,
    /// It repeats a write that may have happened.
    pub(in crate::run) repeat: Option<Repeat>,
}

impl Risks {
    /// Why a person must approve the call, if one must.
    pub(super) fn reason_to_ask(self) -> Option<&'static str> {
        let changes = self.effect != Effect::Read;
        let repeats = |repeat| self.repeat == Some(repeat);
        // The most particular reason comes first, since a person is shown only one.
        let reasons = [
            (repeats(Repeat::ItsStep), "this step ran before, and its write may have taken effect"),
            (repeats(Repeat::EarlierRun), "an earlier run already made this very call"),
            (self.follows_denial, "an earlier call to this tool was denied"),
            (self.follows_doubt, "an earlier call to this tool is in doubt"),
            (repeats(Repeat::FailedCall), "this very call failed before, but may have taken effect"),
            (repeats(Repeat::OtherAuthor), "another plan of this run already made this very call"),
            (repeats(Repeat::OtherRound), "another round already made this very call"),
            (self.unvouched_url, "its address was put together from untrusted text"),
            (changes && self.steered, "untrusted text reached its parameters"),
            (changes && self.placeholder, "a parameter looks like a placeholder that was not filled in"),
            (self.outside_rule, OUTSIDE_RULE),
            (changes && self.approval == Approval::Ask, "it changes something, and the tool is not allowed"),
        ];
        let reason = reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason));
        reason.filter(|_| self.approval != Approval::Never)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asks(call: Risks) -> bool {
        call.reason_to_ask().is_some()
    }

    #[test]
    fn only_changes_need_approval() {
        let read = Risks { effect: Effect::Read, ..Risks::default() };
        assert!(!asks(read));
        assert!(!asks(Risks { steered: true, ..read }));
        assert!(asks(Risks { unvouched_url: true, ..read }));
        assert!(asks(Risks { effect: Effect::Idempotent, ..read }));
        assert!(asks(Risks::default()));
    }

    #[test]
    fn allowing_a_tool_waives_less_than_never_asking() {
        let allowed = Risks { approval: Approval::Allow, ..Risks::default() };
        assert!(!asks(allowed));
        for risky in [
            Risks { steered: true, ..allowed },
            Risks { follows_denial: true, ..allowed },
            Risks { follows_doubt: true, ..allowed },
            Risks { repeat: Some(Repeat::OtherAuthor), ..allowed },
        ] {
            assert!(asks(risky), "{risky:?}");
            assert!(!asks(Risks { approval: Approval::Never, ..risky }), "{risky:?}");
        }
    }
}
