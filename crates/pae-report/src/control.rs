//! What a plan says about whether and how often a step runs: its conditions, its `expect` and its `repeat`.
//!
//! A report's steps do not carry these, so they are looked up in the revisions that planned them.

use std::{collections::HashMap, sync::Arc};

use pae_core::{Repeat, Revision, StepDraft, StepId};
use serde_json::json;

use crate::{excerpt::note, outline::own_name, text};

/// The [`Control`] of each planned step that has any.
#[derive(Default)]
pub struct Controls(HashMap<(u32, StepId), Arc<Control>>);

/// The conditions and the loop of one step.
#[derive(Default)]
pub struct Control {
    /// Such as `when ${a.result}`.
    pub clauses: Vec<String>,
    /// It has a `when` or an `unless`.
    pub is_conditional: bool,
    /// Its instances are the rounds of a `repeat`.
    pub has_rounds: bool,
    /// It is a group, or one instance of a group.
    pub is_group: bool,
    instance: Option<Arc<Control>>,
    nested: HashMap<String, Arc<Control>>,
}

impl Controls {
    /// Takes in the steps of a revision.
    pub fn add(&mut self, revision: &Revision) {
        for step in &revision.plan.steps {
            self.0.extend(
                Control::of(step).map(|control| ((revision.number, full_name(revision, &step.id)), control)),
            );
        }
    }

    /// The control of the step `id`, given that of its parent.
    pub fn find(&self, id: &StepId, revision: u32, parent: Option<&Control>) -> Option<Arc<Control>> {
        match parent {
            _ if is_instance(id) => parent?.instance.clone(),
            Some(group) if group.is_group => group.nested.get(own_name(id)).cloned(),
            _ => self.0.get(&(revision, id.clone())).cloned(),
        }
    }
}

impl Control {
    fn of(step: &StepDraft) -> Option<Arc<Self>> {
        let conditions = [("when", &step.when), ("unless", &step.unless), ("expect", &step.expect)];
        let conditions =
            conditions.into_iter().filter_map(|(key, text)| Some(format!("{key} {}", text.as_ref()?)));
        let clauses: Vec<String> =
            conditions.chain(step.repeat.as_deref().map(repeat)).map(|text| note(&text)).collect();
        if clauses.is_empty() && step.steps.is_none() {
            return None;
        }
        // From the inside out: one call or pass through the group, the rounds around it, and the items around those.
        let nested =
            step.steps.iter().flatten().filter_map(|step| Some((step.id.to_string(), Self::of(step)?)));
        let mut control =
            Self { is_group: step.steps.is_some(), nested: nested.collect(), ..Self::default() };
        for (is_present, has_rounds) in [(step.repeat.is_some(), true), (step.for_each.is_some(), false)] {
            if is_present {
                control = Self { has_rounds, instance: Some(Arc::new(control)), ..Self::default() };
            }
        }
        Some(Arc::new(Self {
            clauses,
            is_conditional: step.when.is_some() || step.unless.is_some(),
            ..control
        }))
    }
}

fn repeat(repeat: &Repeat) -> String {
    let parts = [
        repeat.r#while.as_ref().map(|condition| format!("while {condition}")),
        repeat.until.as_ref().map(|condition| format!("until {condition}")),
        (!repeat.with.is_empty()).then(|| format!("with {}", json!(repeat.with))),
        (!repeat.add.is_empty()).then(|| format!("adding {}", json!(repeat.add))),
        (repeat.wait_ms > 0).then(|| format!("pausing {}", text::duration(repeat.wait_ms as f64))),
        repeat.max.map(|max| format!("at most {}", text::count(max, "round"))),
    ];
    format!("repeat {}", parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

/// Whether a step is one item of a `for_each` or one round of a `repeat`.
pub fn is_instance(id: &StepId) -> bool {
    id.as_str().ends_with(']')
}

/// The name that a step of `revision` has in the run.
pub fn full_name(revision: &Revision, id: &StepId) -> StepId {
    revision.parent.as_ref().map_or_else(|| id.clone(), |parent| format!("{parent}/{id}").into())
}
