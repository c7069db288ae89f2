//! All that the facts of a run add up to. Only `apply` changes it, and it knows no policy.

mod adopt;
mod apply;
mod call_digest;
mod constants;
mod effects;
mod frame;
mod ledger;
mod lookup;
mod node;
mod requests;
mod retry;
mod step_facts;
mod urls;

use std::{
    collections::{BTreeMap, VecDeque},
    ops::{Index, IndexMut},
    sync::{Arc, OnceLock},
};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::urls::UrlIndex;
pub(super) use self::{
    call_digest::CallDigest,
    frame::{Frame, Phase},
    ledger::{Repeat, Summary},
    node::{Instance, Node, StepState},
    urls::ends_url,
};
use self::{
    constants::Constants,
    ledger::Ledger,
    retry::{Rewrite, Spent},
};
use super::{
    Handover, Settings,
    command::Caller,
    fact::{Created, Micros},
    pieces::Pieces,
    taint::Taint,
};
use crate::{
    AnsweredRequest, ModelReply, Request, RequestId, Revision, RunId, RunKind, RunStatus, Scope, StepId,
    Usage, Verdict, plan::Program, traits::context::Background,
};

pub(super) struct State {
    pub(super) id: RunId,
    pub(super) scope: Scope,
    pub(super) nonce: String,
    pub(super) settings: Settings,
    pub(super) background: Arc<Background>,
    /// The first plan came from the user, not from a planner.
    pub(super) saved_plan: bool,
    /// What it took over from the run that it follows up on.
    pub(super) after: Option<Handover>,
    pub(super) goal_taint: Taint,
    /// By name: the inputs that hold untrusted text.
    pub(super) input_taint: HashMap<String, Taint>,
    pub(super) nodes: Vec<Node>,
    pub(super) frames: Vec<Frame>,
    /// Every plan adopted, in any frame, oldest first.
    pub(super) plans: Vec<Adoption>,
    /// The open requests, by their number.
    pub(super) requests: BTreeMap<u32, OpenRequest>,
    pub(super) requests_made: u32,
    /// Each with the frame that asked.
    pub(super) answers: Vec<(FrameId, AnsweredRequest)>,
    /// The step behind the request that was closed last.
    pub(super) last_answered: Option<NodeId>,
    pub(super) ledger: Ledger,
    /// Model replies whose callers have not ended yet. After a resume, they are given out again for free.
    pub(super) replies: Replies,
    pub(super) usage: Usage,
    pub(super) pieces: Pieces,
    /// About how many bytes of memory the steps' results, items and large parameters take.
    pub(super) held_bytes: usize,
    /// By tool: the size of the large parameters of the calls that are under way or asked about.
    pub(super) open_params: HashMap<Arc<str>, usize>,
    pub(super) urls: UrlIndex,
    pub(super) replans: u32,
    pub(super) spent: Spent,
    /// The retries that brought no steps. They are revisions, but have no plan.
    pub(super) empty_revisions: Vec<Revision>,
    rewrites: HashMap<NodeId, Rewrite>,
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

/// One adopted plan, or one run of a group.
pub(super) struct Adoption {
    pub(super) program: Arc<Program>,
    pub(super) origin: Origin,
    /// Its steps are the nodes from this one on.
    pub(super) first: NodeId,
    /// What the ids of earlier revisions that it names meant when it was adopted.
    pub(super) earlier: HashMap<StepId, NodeId>,
    pub(super) taint: Taint,
    /// Indexed when a tainted plan first needs them.
    constants: OnceLock<Constants>,
}

pub(super) enum Origin {
    /// A planner or a person wrote it. It has the steps that may hold a placeholder.
    Written(Box<Revision>, Vec<StepId>),
    /// It is part of the plan of this step.
    Group(NodeId),
}

impl Adoption {
    pub(super) fn revision(&self) -> Option<&Revision> {
        if let Origin::Written(revision, _) = &self.origin { Some(revision) } else { None }
    }

    fn group(&self) -> Option<NodeId> {
        if let Origin::Group(step) = self.origin { Some(step) } else { None }
    }

    fn own_step(&self, id: &StepId) -> Option<NodeId> {
        self.program.index.get(id).map(|position| NodeId::at(self.first.index() + *position as usize))
    }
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
            background: Arc::new(Background { goal: root.goal.clone(), now: created.now }),
            saved_plan: created.saved_plan.is_some(),
            after: created.after.clone(),
            goal_taint: Taint::default(),
            input_taint: HashMap::default(),
            nodes: Vec::new(),
            frames: vec![root],
            plans: Vec::new(),
            requests: BTreeMap::new(),
            requests_made: 0,
            answers: Vec::new(),
            last_answered: None,
            ledger: Ledger::default(),
            replies: HashMap::default(),
            usage: Usage::default(),
            pieces: Pieces::default(),
            held_bytes: 0,
            open_params: HashMap::default(),
            urls: UrlIndex::default(),
            replans: 0,
            spent: Spent::default(),
            empty_revisions: Vec::new(),
            rewrites: HashMap::default(),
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
        state.take_in(created);
        state.touched.frames.push_back(FrameId::ROOT);
        if let Some(plan) = &created.saved_plan {
            state.adopt(plan);
        }
        state
    }

    /// Takes in what comes from outside the run: the runs before it, and any untrusted text in its job.
    fn take_in(&mut self, created: &Created) {
        let mut tainted = Vec::from_iter(created.inputs.keys().filter(|_| created.untrusted_inputs).cloned());
        if let Some(earlier) = &created.after {
            self.ledger = Ledger::inheriting(earlier.ledger.clone());
            self[FrameId::ROOT].inputs.extend(earlier.inputs().map(|(name, run)| (name, run.clone())));
            tainted.extend(earlier.inputs().filter(|_| earlier.untrusted).map(|(name, _)| name));
        }
        if created.untrusted_goal {
            self.goal_taint = Taint::from_step(&"the goal".into());
            self[FrameId::ROOT].taint = self.goal_taint.clone();
        }
        for name in tainted {
            let taint = Taint::from_step(&format!("input.{name}").into());
            self[FrameId::ROOT].taint.add(&taint);
            self.input_taint.insert(name, taint);
        }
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
