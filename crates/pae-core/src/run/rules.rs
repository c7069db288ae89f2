//! Versions of the rules by which a run decides. This is the one place that says which rule came with which.

use serde::{Deserialize, Serialize};

/// A version of the rules by which a run decides.
///
/// A driver that journals facts always uses the latest. One that replays decisions, as Temporal does, must keep the
/// version with each run, since a decision that comes out differently on replay stalls the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Rules(u32);

impl Rules {
    /// The rules of a run that does not say which it has.
    pub const FIRST: Self = Self(1);
    /// Today's rules.
    pub const LATEST: Self = Self(2);

    /// Plans look into JSON text, have their parameters converted, and may compare in conditions.
    pub(crate) fn reads_values(self) -> bool {
        self > Self::FIRST
    }

    /// A write that failed, or is only spelt otherwise, counts as made.
    pub(crate) fn keeps_failed_writes(self) -> bool {
        self > Self::FIRST
    }

    /// A tool vouches for a URL only if it says that it does.
    pub(crate) fn vouching_is_opt_in(self) -> bool {
        self > Self::FIRST
    }

    /// A constant from a clean plan stays clean in a tainted one.
    pub(crate) fn keeps_constants_clean(self) -> bool {
        self > Self::FIRST
    }

    /// Steps wait while the calls of their tool hold many large parameters.
    pub(crate) fn bounds_open_params(self) -> bool {
        self > Self::FIRST
    }

    /// Costly decisions are spread over several ticks.
    pub(crate) fn yields(self) -> bool {
        self > Self::FIRST
    }

    /// A re-plan waits for reads that are under way.
    pub(crate) fn replan_waits_for_reads(self) -> bool {
        self > Self::FIRST
    }

    /// A new plan with no steps may give the answer, though the failures stand.
    pub(crate) fn replan_may_only_answer(self) -> bool {
        self > Self::FIRST
    }

    /// A new plan may repeat a call that finished, and try once more one that failed.
    pub(crate) fn replan_may_repeat(self) -> bool {
        self > Self::FIRST
    }
}
