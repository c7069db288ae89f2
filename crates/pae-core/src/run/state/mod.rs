//! All that the facts of a run add up to. Only `apply` changes it, and it knows no policy.

mod adopt;
mod apply;
mod frame;
mod ledger;
mod life;
mod node;
mod requests;

use std::{
    collections::{BTreeMap, VecDeque},
    ops::{Index, IndexMut},
    sync::Arc,
};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::ledger::Ledger;
pub(super) use self::{
    frame::{Frame, Phase},
    node::{Node, NodeState, Shape},
};
use super::{
    Settings,
    command::Caller,
    fact::{Created, Micros},
    marks::Marks,
};
use crate::{
    ModelReply, Request, RequestId, Revision, RunId, RunKind, RunStatus, Scope, StepDraft, StepId, Usage,
    Verdict,
    plan::{Program, Step},
};

pub(super) struct State {
    pub(super) id: RunId,
    pub(super) scope: Scope,
    pub(super) nonce: String,
    pub(super) settings: Settings,
    /// The first plan came from the user, not from a planner.
    pub(super) saved_plan: bool,
    pub(super) nodes: Vec<Node>,
    pub(super) frames: Vec<Frame>,
    /// Every plan adopted, in any frame, oldest first.
    pub(super) plans: Vec<Adoption>,
    /// The open requests, by their number.
    pub(super) requests: BTreeMap<u32, OpenRequest>,
    pub(super) requests_made: u32,
    /// The step behind the request that was closed last.
    pub(super) last_answered: Option<NodeId>,
    pub(super) ledger: Ledger,
    /// Model replies whose callers have not ended yet. After a resume, they are given out again for free.
    pub(super) replies: Replies,
    pub(super) usage: Usage,
    pub(super) replans: u32,
    pub(super) begun: u32,
    pub(super) any_finished: bool,
    pub(super) evaluation: Option<Verdict>,
    pub(super) evaluated: bool,
    pub(super) warnings: Vec<String>,
    pub(super) paused: Option<RunStatus>,
    pub(super) ended: bool,
    /// The time of the latest fact.
    pub(super) now: Micros,
    pub(super) touched: Touched,
}

/// By caller: model replies, each with the digest of its request.
pub(super) type Replies = HashMap<Caller, Vec<(String, ModelReply)>>;

/// What the latest facts may have unblocked. `decide` looks at nothing else, so its work follows the edges touched.
#[derive(Default)]
pub(super) struct Touched {
    pub(super) nodes: VecDeque<NodeId>,
    pub(super) frames: VecDeque<FrameId>,
    /// Frames whose phase changed, so that the steps they hold deserve another look.
    pub(super) phases: Vec<FrameId>,
}

/// One adopted plan.
pub(super) struct Adoption {
    pub(super) program: Program,
    pub(super) revision: Revision,
    /// Its steps are the nodes from this one on.
    pub(super) first: NodeId,
    /// What each id meant when it was adopted: its own steps, and those of earlier revisions that it names.
    pub(super) ids: HashMap<StepId, NodeId>,
    pub(super) marks: Marks,
}

pub(super) struct OpenRequest {
    pub(super) by: Caller,
    pub(super) request: Request,
}

macro_rules! index {
    ($(#[$meta:meta])* $name:ident => $field:ident: $item:ty) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub(super) struct $name(u32);

        impl $name {
            pub(super) fn at(index: usize) -> Self {
                Self(index as u32)
            }

            pub(super) fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Index<$name> for State {
            type Output = $item;

            fn index(&self, id: $name) -> &$item {
                &self.$field[id.index()]
            }
        }

        impl IndexMut<$name> for State {
            fn index_mut(&mut self, id: $name) -> &mut $item {
                &mut self.$field[id.index()]
            }
        }
    };
}

index! { NodeId => nodes: Node }
index! { FrameId => frames: Frame }
index! {
    /// Later plans have greater ids, across all frames.
    PlanId => plans: Adoption
}

impl FrameId {
    pub(super) const ROOT: Self = Self(0);
}

impl State {
    pub(super) fn new(created: &Created) -> Self {
        let mut root = Frame::new(RunKind::Root, created.goal.clone().unwrap_or_default());
        root.inputs =
            created.inputs.iter().map(|(name, value)| (name.clone(), Arc::new(value.clone()))).collect();
        root.answer_schema.clone_from(&created.answer_schema);
        let mut state = Self {
            id: created.id.clone(),
            scope: created.scope.clone(),
            nonce: created.nonce.clone(),
            settings: created.settings.clone(),
            saved_plan: created.saved_plan.is_some(),
            nodes: Vec::new(),
            frames: vec![root],
            plans: Vec::new(),
            requests: BTreeMap::new(),
            requests_made: 0,
            last_answered: None,
            ledger: Ledger::default(),
            replies: HashMap::default(),
            usage: Usage::default(),
            replans: 0,
            begun: 0,
            any_finished: false,
            evaluation: None,
            evaluated: false,
            warnings: Vec::new(),
            paused: None,
            ended: false,
            now: 0,
            touched: Touched::default(),
        };
        state.touched.frames.push_back(FrameId::ROOT);
        if let Some(plan) = &created.saved_plan {
            state.adopt(plan);
        }
        state
    }

    pub(super) fn status(&self) -> RunStatus {
        let root = &self[FrameId::ROOT];
        match (&root.conclusion, self.paused, &root.phase) {
            (Some(conclusion), ..) if self.ended => conclusion.status,
            (_, Some(paused), _) => paused,
            (.., Phase::Planning { trigger: Some(_), .. }) => RunStatus::Replanning,
            _ if root.plans.is_empty() => RunStatus::Created,
            _ => RunStatus::Executing,
        }
    }

    pub(super) fn step(&self, id: NodeId) -> &Step {
        let node = &self[id];
        &self[node.plan].program.steps[node.index as usize]
    }

    pub(super) fn draft(&self, id: NodeId) -> &StepDraft {
        let node = &self[id];
        &self[node.plan].program.draft.steps[node.index as usize]
    }

    /// The node that the plan lists: for an instance, its `for_each`.
    pub(super) fn listed(&self, id: NodeId) -> NodeId {
        match self[id].shape {
            Shape::Instance { group, .. } => group,
            _ => id,
        }
    }

    /// The newest step of a frame with this id.
    pub(super) fn find(&self, frame: FrameId, step: &StepId) -> Option<NodeId> {
        self[frame].plans.iter().rev().find_map(|plan| self[*plan].ids.get(step).copied())
    }

    /// The steps that a frame's plans list, oldest first.
    pub(super) fn steps_of(&self, frame: FrameId) -> impl Iterator<Item = NodeId> {
        self[frame].plans.iter().flat_map(|plan| {
            let Adoption { first, program, .. } = &self[*plan];
            (first.index()..first.index() + program.steps.len()).map(NodeId::at)
        })
    }

    /// A frame's steps, each followed by its instances and the steps of its child run.
    pub(super) fn walk(&self, frame: FrameId, visit: &mut impl FnMut(NodeId)) {
        for listed in self.steps_of(frame) {
            for id in std::iter::once(listed).chain(self[listed].instances()) {
                visit(id);
                if let Some(child) = self[id].child {
                    self.walk(child, visit);
                }
            }
        }
    }

    /// All the untrusted text that someone who is shown a frame's task and steps has seen.
    pub(super) fn marks_of(&self, frame: FrameId) -> Marks {
        let mut marks = self[frame].marks.clone();
        self.walk(frame, &mut |id| marks.add(&self[id].marks));
        marks
    }

    /// The instance of `source` that matches instance `id`, if the two go over the same list.
    pub(super) fn partner(&self, id: NodeId, source: NodeId) -> Option<NodeId> {
        let Shape::Instance { position, item, .. } = &self[id].shape else { return None };
        let partner = self[source].instances().nth(*position as usize)?;
        // Within one plan, the checker has seen to it that the lists are the same.
        let same = self[source].plan == self[id].plan || self[partner].item() == Some(item);
        same.then_some(partner)
    }

    pub(super) fn request(&self, id: &RequestId) -> Option<&OpenRequest> {
        self.requests.get(&request_number(id)?)
    }

    pub(super) fn next_request_id(&self) -> RequestId {
        format!("q{}", self.requests_made + 1).into()
    }

    /// A frame's inputs, as planners and the checker take them.
    pub(super) fn input_map(&self, frame: FrameId) -> serde_json::Map<String, Value> {
        self[frame].inputs.iter().map(|(name, value)| (name.clone(), Value::clone(value))).collect()
    }
}

fn request_number(id: &RequestId) -> Option<u32> {
    id.as_str().strip_prefix('q')?.parse().ok().filter(|number| id.as_str() == format!("q{number}"))
}
