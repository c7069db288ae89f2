//! How many instances of a fan-out have each status, and how a large one is folded.

use std::fmt;

use pae_core::StepStatus::{self, *};

use crate::excerpt::label;

/// In the order in which they are named.
const STATUSES: [StepStatus; 7] = [InDoubt, Failed, Waiting, Running, Completed, Skipped, Pending];

/// Counts of steps by status, displayed as `1 failed, 119 completed`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally([usize; STATUSES.len()]);

impl Tally {
    /// A fan-out with more instances than this is folded.
    pub const FOLD_ABOVE: usize = 12;
    /// How many instances of a folded fan-out are shown even if none has failed.
    pub const SAMPLE: usize = 3;

    /// Counts one more step.
    pub fn add(&mut self, status: StepStatus) {
        self.0[place(status)] += 1;
    }

    /// Takes back an [`add`](Self::add).
    pub fn remove(&mut self, status: StepStatus) {
        self.0[place(status)] = self.count(status).saturating_sub(1);
    }

    /// How many have `status`.
    pub fn count(&self, status: StepStatus) -> usize {
        self.0[place(status)]
    }

    /// How many there are in all.
    pub fn total(&self) -> usize {
        self.0.iter().sum()
    }

    /// Whether they do not all have the same status.
    pub fn is_mixed(&self) -> bool {
        self.0.iter().filter(|count| **count > 0).count() > 1
    }

    /// The status to show for the step that holds these. Its own, `status`, is `running` even while they all wait
    /// for a person.
    pub fn shown(&self, status: StepStatus) -> StepStatus {
        if status == Running && self.count(Running) == 0 && self.count(Waiting) > 0 {
            Waiting
        } else {
            status
        }
    }
}

fn place(status: StepStatus) -> usize {
    STATUSES.iter().position(|known| *known == status).unwrap_or(STATUSES.len() - 1)
}

impl FromIterator<StepStatus> for Tally {
    fn from_iter<I: IntoIterator<Item = StepStatus>>(statuses: I) -> Self {
        let mut tally = Self::default();
        statuses.into_iter().for_each(|status| tally.add(status));
        tally
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let present = STATUSES.iter().zip(self.0).filter(|(_, count)| *count > 0);
        let parts: Vec<String> =
            present.map(|(status, count)| format!("{count} {}", label(status))).collect();
        f.write_str(&parts.join(", "))
    }
}
