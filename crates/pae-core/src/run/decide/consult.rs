//! Asking a planner or a monitor: what they are shown, and which reply is still awaited.

use serde_json::Value;

use crate::{
    Catalog, Material, Observation, Occasion, PlanRequest, RunKind,
    run::{
        Command, Consultation, Question, Run, Ticket,
        command::Caller,
        marks::Marks,
        state::{FrameId, Phase},
    },
    tool::catalog::{AGENT, LLM, SUBPLAN},
};

/// A consultation under way, with what was true when it was asked.
pub(super) struct Pending {
    serial: u32,
    pub(super) topic: Topic,
    /// How many of the frame's steps had ended.
    pub(super) seen: u32,
    /// The untrusted text that was shown.
    pub(super) marks: Marks,
    /// How many of the run's steps had begun.
    pub(super) begun: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Topic {
    Plan,
    Judge(Occasion),
    Synthesize,
}

impl Run {
    pub(super) fn ask_planner(&mut self, id: FrameId) {
        if !self.env.has_planner {
            return self.planning_failed(id, "there is no planner; configure a model".into());
        }
        let tools = self.tools_of(id);
        let frame = &self.state[id];
        let Phase::Planning { trigger, rejected, .. } = &frame.phase else { return };
        let request = PlanRequest {
            goal: frame.goal.clone(),
            kind: frame.kind,
            tools,
            inputs: self.state.input_map(id),
            materials: self.materials_of(id),
            plan: self.state.plan_in_force(id),
            steps: self.state.step_reports(id),
            trigger: trigger.clone(),
            rejected: rejected.as_deref().cloned(),
            state: Value::clone(&frame.planner_state),
            memos: Vec::new(),
            answer_schema: frame.answer_schema.clone(),
            adaptive: self.is_adaptive(id),
        };
        self.consult(id, Topic::Plan, Question::Plan(request));
    }

    /// What the step that holds a child run depends on.
    pub(super) fn materials_of(&self, id: FrameId) -> Vec<Material> {
        let briefing =
            self.state[id].parent.and_then(|parent| self.brief(parent, &mut Marks::default()).ok());
        briefing.map(|briefing| briefing.materials).unwrap_or_default()
    }

    /// The tools that a frame's plans may name: never more than its parent's.
    pub(super) fn tools_of(&mut self, id: FrameId) -> Catalog {
        let Some(parent) = self.state[id].parent else { return self.env.tools.clone() };
        if let Some(tools) = &self.desk(id).tools {
            return tools.clone();
        }
        let inherited = self.tools_of(self.state[parent].frame);
        let frame = &self.state[id];
        let chosen = self.state[parent].params.as_ref().and_then(|params| params["tools"].as_array());
        let may_nest = frame.depth < self.env.limits.depth;
        let tools = match chosen {
            None if may_nest => inherited,
            _ => inherited.subset(|spec| {
                let is_chosen =
                    chosen.is_none_or(|names| names.iter().any(|name| name == spec.name.as_str()));
                match spec.name.as_str() {
                    AGENT | SUBPLAN => is_chosen && may_nest,
                    LLM => is_chosen || frame.kind == RunKind::Subplan,
                    _ => is_chosen,
                }
            }),
        };
        self.desk(id).tools.insert(tools).clone()
    }

    pub(super) fn ask_monitor(&mut self, id: FrameId, occasion: Occasion) {
        let frame = &self.state[id];
        let observation = Observation {
            goal: frame.goal.clone(),
            occasion,
            plan: self.state.plan_in_force(id),
            steps: self.state.step_reports(id),
            answer: frame
                .conclusion
                .as_ref()
                .map(|conclusion| Value::clone(&conclusion.answer))
                .unwrap_or_default(),
        };
        self.consult(id, Topic::Judge(occasion), Question::Judge(observation));
    }

    pub(super) fn consult(&mut self, id: FrameId, topic: Topic, question: Question) {
        let marks = if topic == Topic::Plan { self.state.marks_of(id) } else { Marks::default() };
        let (seen, begun) = (self.state[id].ended, self.state.begun);
        self.consulting += 1;
        let desk = self.desk(id);
        desk.consultations += 1;
        let serial = desk.consultations;
        desk.consultation = Some(Pending { serial, topic, seen, marks, begun });
        let ticket = Ticket { caller: Caller::Frame(id), serial };
        let step = self.state[id].parent.map(|parent| self.state[parent].name.clone());
        self.commands.push_back(Command::Consult(Box::new(Consultation { ticket, step, question })));
    }

    pub(super) fn take_consultation(&mut self, ticket: Ticket) -> Option<(FrameId, Pending)> {
        let Caller::Frame(id) = ticket.caller else { return None };
        let pending = self
            .desks
            .get_mut(id.index())?
            .consultation
            .take_if(|pending| pending.serial == ticket.serial)?;
        self.consulting -= 1;
        self.state.touched.frames.push_back(id);
        Some((id, pending))
    }

    pub(super) fn abort_consultation(&mut self, id: FrameId) -> Option<Topic> {
        let pending = self.desk(id).consultation.take()?;
        self.consulting -= 1;
        self.commands.push_back(Command::Abort(Ticket { caller: Caller::Frame(id), serial: pending.serial }));
        Some(pending.topic)
    }
}
