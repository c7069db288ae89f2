//! The steps so far, and those of the next turn. Ids are assigned here, and no call is planned twice.

use std::collections::HashMap;

use pae_core::{PlanDraft, PlanRequest, StepDraft, StepId, StepReport, StepStatus};
use serde_json::{Map, Value};

use super::routes::Route;

pub(super) struct Steps<'a> {
    /// Those that have ended.
    ended: Vec<(&'a StepDraft, &'a StepReport)>,
    reports: HashMap<&'a StepId, &'a StepReport>,
    new: Vec<StepDraft>,
}

/// What has become of a call.
#[derive(Clone)]
pub(super) enum Call<'a> {
    Planned(StepId),
    Done(&'a StepReport),
    /// It or a call before it gave no result.
    Failed(&'a StepReport),
}

impl<'a> Steps<'a> {
    /// `replaced` has the failed steps that later turns have taken out of the plan.
    pub(super) fn new(request: &'a PlanRequest, replaced: &'a [StepDraft]) -> Self {
        let reports: HashMap<&StepId, &StepReport> =
            request.steps.iter().map(|step| (&step.id, step)).collect();
        let ended = request.plan.steps.iter().chain(replaced).filter_map(|step| {
            let report = *reports.get(&step.id)?;
            let has_ended =
                matches!(report.status, StepStatus::Completed | StepStatus::Failed | StepStatus::Skipped);
            has_ended.then_some((step, report))
        });
        Self { ended: ended.collect(), reports, new: Vec::new() }
    }

    pub(super) fn failed(&self) -> Vec<StepDraft> {
        let failed = self.ended.iter().filter(|(_, report)| report.status == StepStatus::Failed);
        let mut failed = Vec::from_iter(failed.map(|(step, _)| (*step).clone()));
        failed.sort_by(|a, b| a.id.cmp(&b.id));
        failed.dedup_by(|a, b| a.id == b.id);
        failed
    }

    /// Plans the calls of `route`, each with its `literals` beside what the call before gives it. All but the first
    /// `needed` are optional. Gives each call as far as the first that has failed.
    pub(super) fn follow(
        &mut self,
        route: &Route<'_>,
        literals: Vec<Map<String, Value>>,
        needed: usize,
    ) -> Vec<Call<'a>> {
        let (mut calls, mut for_each) = (Vec::new(), None);
        let links = [None].into_iter().chain(route.links.iter().map(Some));
        for (link, mut params) in links.zip(literals) {
            let before = match calls.last() {
                Some(Call::Failed(_)) => break,
                Some(Call::Planned(id)) => id.as_str(),
                Some(Call::Done(step)) => step.id.as_str(),
                None => "",
            };
            let source = match (link.and_then(|link| link.each), &for_each) {
                (Some(list), _) => {
                    for_each = Some(Value::from(reference(&path(&format!("{before}.result"), list))));
                    "item".into()
                }
                (None, Some(_)) => format!("{before}.each"),
                (None, None) => format!("{before}.result"),
            };
            for (param, field) in link.iter().flat_map(|link| &link.fills) {
                params.insert((*param).into(), reference(&path(&source, field)).into());
            }
            let mut step =
                StepDraft::new("", &link.map_or(route.first, |link| link.node).spec.name, params.into());
            (step.for_each, step.optional) = (for_each.clone(), calls.len() >= needed);
            calls.push(self.add(step));
        }
        calls
    }

    /// Plans this call, unless a step makes it already.
    pub(super) fn add(&mut self, mut step: StepDraft) -> Call<'a> {
        let same = |other: &StepDraft| {
            (&other.tool, &other.params, &other.for_each) == (&step.tool, &step.params, &step.for_each)
        };
        if let Some((_, report)) = self.ended.iter().find(|(other, _)| same(other)) {
            return if report.status == StepStatus::Completed {
                Call::Done(report)
            } else {
                Call::Failed(report)
            };
        } else if let Some(other) = self.new.iter_mut().find(|other| same(other)) {
            other.optional &= step.optional;
            return Call::Planned(other.id.clone());
        }
        let stem = step.tool.as_deref().unwrap_or_default().replace(|c: char| !c.is_alphanumeric(), "_");
        let is_free =
            |id: &StepId| !self.reports.contains_key(id) && self.new.iter().all(|other| other.id != *id);
        step.id = (1..).map(|number| format!("{stem}_{number}").into()).find(is_free).unwrap_or(step.id);
        let id = step.id.clone();
        self.new.push(step);
        Call::Planned(id)
    }

    /// The parameters of all steps, as one text.
    pub(super) fn all_params(&self) -> String {
        let steps = self.ended.iter().map(|(step, _)| *step).chain(&self.new);
        steps.filter_map(|step| step.params.as_ref()).map(Value::to_string).collect()
    }

    pub(super) fn has_new(&self) -> bool {
        !self.new.is_empty()
    }

    /// The planner is asked again when these steps have ended.
    pub(super) fn into_draft(self) -> PlanDraft {
        let mut draft = PlanDraft::new(self.new);
        draft.continues = true;
        draft
    }
}

pub(super) fn reference(path: &str) -> String {
    format!("${{{path}}}")
}

/// The path to `field` of `source`, or with no field to all of it.
pub(super) fn path(source: &str, field: &str) -> String {
    if field.is_empty() {
        source.to_owned()
    } else if field.starts_with(char::is_alphabetic) && field.chars().all(|c| c.is_alphanumeric() || c == '_')
    {
        format!("{source}.{field}")
    } else {
        format!("{source}[{}]", Value::from(field))
    }
}
