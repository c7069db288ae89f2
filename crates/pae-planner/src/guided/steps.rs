//! The steps of the plan under construction. Ids are assigned here, and no call is planned twice.

use std::collections::{HashMap, HashSet};

use pae_core::{PlanDraft, PlanRequest, StepDraft, StepId, StepStatus};
use serde_json::{Map, Value};

use super::routes::Route;

/// Adding to a copy and then dropping it is how a route is tried out.
#[derive(Clone)]
pub(super) struct Steps<'a> {
    /// The steps of the plan in force that a new plan cannot change, and whether each has failed.
    settled: Vec<(&'a StepDraft, bool)>,
    taken: HashSet<&'a StepId>,
    new: Vec<StepDraft>,
}

/// The route needs a call that has failed before.
pub(super) struct Failed;

impl<'a> Steps<'a> {
    pub(super) fn new(request: &'a PlanRequest) -> Self {
        let status: HashMap<&StepId, StepStatus> =
            request.steps.iter().map(|step| (&step.id, step.status)).collect();
        let settled = request.plan.steps.iter().filter_map(|step| match status.get(&step.id)? {
            StepStatus::Completed | StepStatus::Running | StepStatus::InDoubt => Some((step, false)),
            StepStatus::Failed => Some((step, true)),
            _ => None,
        });
        Self { settled: settled.collect(), taken: status.into_keys().collect(), new: Vec::new() }
    }

    /// Also rules out calls that failed under earlier plans.
    pub(super) fn rule_out(&mut self, failed: &'a [StepDraft]) {
        self.settled.extend(failed.iter().map(|step| (step, true)));
    }

    pub(super) fn failed(&self) -> Vec<&'a StepDraft> {
        self.settled.iter().filter(|(_, failed)| *failed).map(|(step, _)| *step).collect()
    }

    /// Plans the calls of `route`, each with its `literals` beside what the call before gives it.
    pub(super) fn follow(
        &mut self,
        route: &Route<'_>,
        literals: Vec<Map<String, Value>>,
    ) -> Result<StepId, Failed> {
        let mut literals = literals.into_iter();
        let mut id =
            self.add(StepDraft::new("", &route.first.spec.name, literals.next().unwrap_or_default().into()))?;
        let mut for_each = None;
        for (link, mut params) in route.links.iter().zip(literals) {
            let source = match (link.each, &for_each) {
                (Some(list), _) => {
                    for_each = Some(Value::from(reference(&format!("{id}.result"), list)));
                    "item".into()
                }
                (None, Some(_)) => format!("{id}.each"),
                (None, None) => format!("{id}.result"),
            };
            for (param, field) in &link.fills {
                params.insert((*param).into(), reference(&source, field).into());
            }
            let mut step = StepDraft::new("", &link.node.spec.name, params.into());
            step.for_each.clone_from(&for_each);
            id = self.add(step)?;
        }
        Ok(id)
    }

    /// The id of the step that makes this call, which is added unless there is one.
    pub(super) fn add(&mut self, mut step: StepDraft) -> Result<StepId, Failed> {
        let same = |other: &StepDraft| {
            (&other.tool, &other.params, &other.for_each) == (&step.tool, &step.params, &step.for_each)
        };
        let mut known = self.settled.iter().copied().chain(self.new.iter().map(|step| (step, false)));
        if let Some((other, failed)) = known.find(|(other, _)| same(other)) {
            return if failed { Err(Failed) } else { Ok(other.id.clone()) };
        }
        let stem = step.tool.as_deref().unwrap_or_default().replace(|c: char| !c.is_alphanumeric(), "_");
        let mut number = 1;
        while step.id == ""
            || self.taken.contains(&step.id)
            || self.new.iter().any(|other| other.id == step.id)
        {
            step.id = format!("{stem}_{number}").into();
            number += 1;
        }
        let id = step.id.clone();
        self.new.push(step);
        Ok(id)
    }

    /// Says what a new step is for, and which steps it must follow.
    pub(super) fn annotate(&mut self, id: &StepId, purpose: &str, after: &[StepId]) {
        let Some(at) = self.new.iter().position(|step| step.id == *id) else { return };
        // Waiting only for steps that were added earlier rules out a cycle.
        let later: Vec<StepId> = self.new[at..].iter().map(|step| step.id.clone()).collect();
        let step = &mut self.new[at];
        step.depends_on.extend(after.iter().filter(|id| !later.contains(id)).cloned());
        let purpose = PlanDraft::escape(purpose);
        step.description = Some(match step.description.take() {
            Some(before) if before.contains(&purpose) => before,
            Some(before) => format!("{before}; {purpose}"),
            None => purpose,
        });
    }

    pub(super) fn into_draft(self) -> PlanDraft {
        PlanDraft::new(self.new)
    }
}

/// A reference to `field` of `source`, or with no field to all of it.
pub(super) fn reference(source: &str, field: &str) -> String {
    if field.is_empty() {
        format!("${{{source}}}")
    } else if field.starts_with(char::is_alphabetic) && field.chars().all(|c| c.is_alphanumeric() || c == '_')
    {
        format!("${{{source}.{field}}}")
    } else {
        format!("${{{source}[{}]}}", Value::from(field))
    }
}
