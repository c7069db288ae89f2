//! The state as others see it: reports and events.

use serde_json::Value;

use super::{
    Handover,
    fact::{Fact, Micros, SkipCause},
    pieces::Stored,
    state::{FrameId, NodeId, State, StepState},
};
use crate::{
    Event, EventKind, FailureKind, Occasion, PlanDraft, Progress, Report, Revision, RunStatus, StepReport,
    StepStatus, plan::Need, run::command::Caller, value::null,
};

pub(super) fn millis(time: Micros) -> f64 {
    time as f64 / 1000.0
}

impl State {
    pub(super) fn report(&self, now: Micros) -> Report {
        let (root, status) = (&self[FrameId::ROOT], self.status());
        let steps = self.step_reports(FrameId::ROOT);
        let mut warnings = self.warnings.clone();
        let cut: Vec<&StepReport> = steps.iter().filter(|step| step.cut).collect();
        if let Some(first) = cut.first() {
            let others = if cut.len() > 1 { format!(" and {} more", cut.len() - 1) } else { String::new() };
            warnings.push(format!(
                "results were cut to fit the prompt of step `{}`{others} (`limits.prompt_bytes`)",
                first.id
            ));
        }
        let conclusion = root.conclusion.as_ref();
        Report {
            run_id: self.id.clone(),
            scope: self.scope.clone(),
            goal: Some(root.goal.clone()).filter(|goal| !goal.is_empty()),
            now: self.background.now,
            status,
            reason: conclusion.and_then(|conclusion| conclusion.reason.clone()),
            answer: conclusion.map_or_else(null, |conclusion| conclusion.answer.clone()),
            replans: self.replans,
            elapsed_ms: millis(now),
            progress: progress(&steps, status),
            evaluation: self.evaluation.clone(),
            steps,
            requests: self.requests.values().map(|open| open.request.clone()).collect(),
            usage: self.usage,
            answers: self.answers.iter().map(|(_, given)| given.clone()).collect(),
            untrusted: !self.taint_of(FrameId::ROOT).is_empty(),
            after: self.after.as_ref().map(|earlier| earlier.run.clone()),
            inputs: (root.inputs.iter())
                .filter(|(name, _)| {
                    !self.after.iter().flat_map(Handover::inputs).any(|(run, _)| run == **name)
                })
                .map(|(name, value)| (name.clone(), Value::clone(value)))
                .collect(),
            revisions: self.revisions(),
            warnings,
        }
    }

    fn revisions(&self) -> Vec<Revision> {
        let mut revisions = Vec::from_iter(self.plans.iter().filter_map(|plan| plan.revision().cloned()));
        for retry in &self.empty_revisions {
            let next =
                revisions.iter().position(|later| later.parent.is_none() && later.number > retry.number);
            revisions.insert(next.unwrap_or(revisions.len()), retry.clone());
        }
        revisions
    }

    /// A step that never began, and whose id a later plan took over, is left out: the newer step stands for it.
    pub(super) fn step_reports(&self, frame: FrameId) -> Vec<StepReport> {
        let mut reports = Vec::with_capacity(if frame == FrameId::ROOT { self.nodes.len() } else { 0 });
        self.walk(frame, &mut |id| {
            let node = &self[id];
            let untouched = !node.has_begun() && !node.is_done() && node.failure().is_none();
            let superseded = untouched && node.call.earlier.attempts == 0 && self[self.listed(id)].shadowed;
            if !superseded && !node.reused {
                reports.push(self.step_report(id));
            }
        });
        // To a child run's planner, its steps go by the ids that it gave them.
        if let Some(parent) = self[frame].parent {
            let (parent, prefix) = (&self[parent].name, format!("{}/", self[parent].name));
            for report in &mut reports {
                report.parent.take_if(|name| name == parent);
                for name in
                    std::iter::once(&mut report.id).chain(&mut report.parent).chain(&mut report.depends_on)
                {
                    *name = name.as_str().strip_prefix(&prefix).unwrap_or(name.as_str()).into();
                }
            }
        }
        reports
    }

    fn step_report(&self, id: NodeId) -> StepReport {
        let (node, step) = (&self[id], self.step(id));
        let finished = if node.has_ended() {
            node.instances().iter().filter(|id| self[**id].is_done()).count()
        } else {
            0
        };
        let (status, error) = match node.state() {
            StepState::Blocked { .. } | StepState::Ready => (StepStatus::Pending, None),
            StepState::Asking(_) => (StepStatus::Waiting, None),
            StepState::Running | StepState::Retrying | StepState::Returned => (StepStatus::Running, None),
            StepState::InDoubt(request) => {
                (StepStatus::InDoubt, self.request(request).map(|open| open.request.message.clone()))
            }
            StepState::Done => (StepStatus::Completed, None),
            StepState::Failed(failure) => (StepStatus::Failed, Some(failure.error.clone())),
            StepState::Skipped(skip) if finished > 0 && skip.cause != SkipCause::Replan => {
                let error = match node.is_loop() {
                    true => format!("it ended early, after round {finished}: {}", skip.reason),
                    false => format!(
                        "only {finished} of {} instances ran: {}",
                        node.instances().len(),
                        skip.reason
                    ),
                };
                (StepStatus::Failed, Some(error))
            }
            StepState::Skipped(skip) => (StepStatus::Skipped, Some(skip.reason.clone())),
        };
        let name = |id: NodeId| self[id].name.clone();
        let (parent, depends_on) = match node.instance.as_ref().map(|instance| instance.parent) {
            Some(parent) => {
                let followed = step.needs.iter().zip(&self[parent].edges.needs).filter(|(need, _)| need.each);
                (
                    Some(parent),
                    followed.filter_map(|(_, source)| self.partner(id, *source)).map(name).collect(),
                )
            }
            None => {
                // Inside an instance of a group, `each` means one instance.
                let meant = |(need, source): (&Need, &NodeId)| {
                    let is_one = need.is_only_each() && step.for_each.is_none();
                    is_one.then(|| self.partner(id, *source)).flatten().unwrap_or(*source)
                };
                (
                    self[node.frame].parent,
                    step.needs.iter().zip(&node.edges.needs).map(meant).map(name).collect(),
                )
            }
        };
        StepReport {
            id: node.name.clone(),
            tool: step.tool.clone(),
            status,
            result: node.result.clone(),
            note: node.call.note.clone(),
            error,
            attempts: node.call.attempts + node.call.earlier.attempts,
            started_ms: node.timing.started.map(millis),
            finished_ms: node.timing.finished.map(millis),
            description: self.draft(id).description.clone(),
            parent: parent.map(name),
            depends_on,
            params: node.call.params.as_ref().map_or_else(null, Stored::shown),
            params_shortened: node.call.params.as_ref().is_some_and(Stored::is_packed),
            effect: node.call.effect.or(node.call.earlier.effect),
            failure: (status == StepStatus::Failed)
                .then(|| node.failure().map_or(FailureKind::Part, |failure| failure.kind)),
            retried: node.call.retried.clone(),
            usage: node.call.usage,
            revision: self[self.written_in(id)].revision().map_or(1, |revision| revision.number),
            optional: node.optional,
            replaced: self.is_replaced(id),
            untrusted: !node.taint.is_empty(),
            cut: node.call.cut,
        }
    }

    /// The steps of a child run go with the step that holds it.
    fn is_replaced(&self, id: NodeId) -> bool {
        self[id].replaced || self[self[id].frame].parent.is_some_and(|parent| self.is_replaced(parent))
    }

    pub(super) fn current_plan(&self, frame: FrameId) -> PlanDraft {
        let mut plan = PlanDraft::new(
            self.steps_of(frame).filter(|id| !self[*id].replaced).map(|id| self.draft(id).clone()),
        );
        plan.output =
            self[frame].plans.iter().rev().find_map(|plan| self[*plan].program.draft.final_output().cloned());
        plan
    }

    /// The events of a fact that was just applied, and of the change of status that it brought.
    pub(super) fn describe_change(&self, before: Option<RunStatus>, fact: &Fact, events: &mut Vec<Event>) {
        self.describe(fact, events);
        if before.is_some_and(|before| before != self.status()) {
            events.push(Event::new(millis(self.now), EventKind::Status { status: self.status() }));
        }
    }

    fn describe(&self, fact: &Fact, events: &mut Vec<Event>) {
        let mut push = |kind| events.push(Event::new(millis(self.now), kind));
        let step = |id: &NodeId| EventKind::Step { step: Box::new(self.step_report(*id)) };
        let parent = |frame: &FrameId| self[*frame].parent.map(|parent| self[parent].name.clone());
        let latest_plan = || Some(EventKind::Plan { revision: self.plans.last()?.revision()?.clone() });
        match fact {
            Fact::Created(_) => {
                push(EventKind::Status { status: self.status() });
                latest_plan().into_iter().for_each(push);
            }
            Fact::Adopted { adopted, .. } => {
                latest_plan().into_iter().for_each(&mut push);
                adopted
                    .warnings
                    .iter()
                    .for_each(|message| push(EventKind::Warning { message: message.clone() }));
            }
            Fact::Retried(retried) => {
                match &retried.adopted {
                    Some(_) => latest_plan(),
                    None => self
                        .empty_revisions
                        .last()
                        .map(|revision| EventKind::Plan { revision: revision.clone() }),
                }
                .into_iter()
                .for_each(&mut push);
                let reopened = (0..self.nodes.len()).map(NodeId::at).filter(|id| !self[*id].has_ended());
                reopened.for_each(|id| push(step(&id)));
            }
            Fact::Warned(message) => push(EventKind::Warning { message: message.clone() }),
            Fact::ModelReplied { .. } => push(EventKind::Usage { usage: self.usage }),
            Fact::Asked { by, request, .. } => {
                if let Caller::Step(id) = by {
                    push(step(id));
                }
                let exact = self.request(&request.id).map_or(&**request, |open| &open.request);
                push(EventKind::Asked { request: Box::new(exact.clone()) });
            }
            Fact::Answered { request, .. } | Fact::Withdrawn(request) => {
                push(EventKind::Closed { request: request.clone() });
                self.last_answered.iter().for_each(|id| push(step(id)));
            }
            Fact::Planning { frame, trigger: Some(reason) } => {
                push(EventKind::Replanning { parent: parent(frame), reason: reason.clone() });
            }
            Fact::Rejected { frame, rejection, .. } => {
                push(EventKind::Rejected { parent: parent(frame), problems: rejection.problems.clone() });
            }
            Fact::Judged { occasion, verdict, .. } if *occasion != Occasion::Failure => {
                push(EventKind::Verdict { verdict: (**verdict).clone() });
            }
            Fact::Expanded { step: id, items, .. } => {
                push(step(id));
                push(EventKind::Expanded {
                    step: self[*id].name.clone(),
                    instances: items.as_array().map_or(0, Vec::len),
                });
            }
            Fact::Started { step: id, .. }
            | Fact::Opened { step: id, .. }
            | Fact::Retrying { step: id, .. }
            | Fact::Interrupted(id)
            | Fact::Finished { step: id, .. }
            | Fact::Gathered(id)
            | Fact::Accepted(id)
            | Fact::Repeated(id)
            | Fact::Reused { step: id, .. }
            | Fact::Failed { step: id, .. }
            | Fact::Skipped { step: id, .. } => push(step(id)),
            _ => {}
        }
    }
}

fn progress(steps: &[StepReport], status: RunStatus) -> Progress {
    let count = |wanted: StepStatus| steps.iter().filter(|step| step.status == wanted).count();
    let (completed, failed, total) = (count(StepStatus::Completed), count(StepStatus::Failed), steps.len());
    let percent = match total {
        0 if status == RunStatus::Completed => 100.0,
        0 => 0.0,
        _ => ((completed + failed + count(StepStatus::Skipped)) * 1000 / total) as f64 / 10.0,
    };
    Progress { completed, failed, total, percent }
}
