//! Where the untrusted text in a value came from.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::StepId;

/// Enough sources for a person to recognise the text, few enough to copy into every step.
const NAMED: usize = 5;

/// The first few steps from which untrusted text reached a value. Empty means trusted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Taint(Option<Arc<[StepId]>>);

impl Taint {
    pub(super) fn from_step(step: &StepId) -> Self {
        Self(Some([step.clone()].into()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sources().is_empty()
    }

    pub(super) fn sources(&self) -> &[StepId] {
        self.0.as_deref().unwrap_or_default()
    }

    pub(super) fn add(&mut self, other: &Self) {
        let known = self.sources();
        if known.is_empty() {
            return self.clone_from(other);
        }
        let mut new = other.sources().iter().filter(|source| !known.contains(source)).peekable();
        if known.len() < NAMED && new.peek().is_some() {
            self.0 = Some(known.iter().chain(new).take(NAMED).cloned().collect());
        }
    }
}
