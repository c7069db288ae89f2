//! What the planner, monitor, synthesizer and person of a simulated run do, and how the run is set up.

use std::{cell::RefCell, rc::Rc};

use futures::executor::block_on;
use pae_core::{
    Answer, Catalog, Context, Findings, Judgement, Monitor, Observation, Occasion, PlanDraft, PlanRequest,
    Proposal, ReplanPolicy, Request, RequestKind, ToolSpec, Verdict,
    run::{Environment, Launch, Limits, Rerun, Settings},
};
use serde_json::Value;

use super::{World, plan, tools};

type Part<In, Out> = Rc<dyn Fn(&In) -> Result<Out, String>>;
/// `None` leaves the request open.
type Person = Rc<dyn Fn(&Request, &World) -> Option<Answer>>;

#[derive(Clone)]
pub(crate) struct Script {
    pub launch: Launch,
    pub env: Environment,
    pub planner: Part<PlanRequest, Proposal>,
    pub monitor: Part<Observation, Verdict>,
    pub synthesizer: Part<Findings, Value>,
    pub person: Person,
    /// The tools that refuse every connection.
    pub down: Vec<&'static str>,
    /// Makes everything take a random time, from this seed.
    pub jitter: Option<u64>,
    /// Keep no journal, events or log, for runs too large to audit.
    pub bare: bool,
}

impl Script {
    /// No model and no person. Any failure calls for a new plan, once there is a planner.
    pub(crate) fn new() -> Self {
        let mut launch = Launch::new("r".into(), "key");
        launch.goal = Some("goal".into());
        Self {
            launch,
            env: tools::environment(),
            planner: Rc::new(|_| Err("there is no planner".into())),
            monitor: Rc::new(|observation| Ok(by_policy(ReplanPolicy::default(), observation))),
            synthesizer: Rc::new(|_| Err("there is no synthesizer".into())),
            person: Rc::new(|_, _| None),
            down: Vec::new(),
            jitter: None,
            bare: false,
        }
    }

    pub(crate) fn saved(mut self, plan: PlanDraft) -> Self {
        self.launch.plan = Some(plan);
        self
    }

    pub(crate) fn settings(mut self, adjust: impl FnOnce(&mut Settings)) -> Self {
        adjust(&mut self.launch.settings);
        self
    }

    pub(crate) fn limits(mut self, adjust: impl FnOnce(&mut Limits)) -> Self {
        adjust(&mut self.env.limits);
        self
    }

    pub(crate) fn allow(self, tool: &str) -> Self {
        self.settings(|settings| settings.allow.push(tool.into()))
    }

    pub(crate) fn down(mut self, tool: &'static str) -> Self {
        self.down.push(tool);
        self
    }

    pub(crate) fn slots(self, slots: usize) -> Self {
        self.settings(|settings| settings.concurrency = Some(slots))
    }

    pub(crate) fn tool(mut self, name: &str, adjust: impl FnOnce(&mut ToolSpec)) -> Self {
        let mut specs = tools::specs();
        adjust(specs.iter_mut().find(|spec| spec.name == name).unwrap());
        self.env.tools = Catalog::new(specs).unwrap();
        self
    }

    pub(crate) fn planner(
        mut self,
        planner: impl Fn(&PlanRequest) -> Result<Proposal, String> + 'static,
    ) -> Self {
        (self.planner, self.env.has_planner, self.launch.settings.replan) = (Rc::new(planner), true, true);
        self
    }

    /// A planner that gives these in turn, and then fails.
    pub(crate) fn proposals(self, proposals: impl IntoIterator<Item = Proposal>) -> Self {
        let next = in_turn(proposals);
        self.planner(move |_| next().ok_or("the script has no more plans".into()))
    }

    pub(crate) fn plans<const N: usize>(self, plans: [&str; N]) -> Self {
        self.proposals(plans.map(replace))
    }

    pub(crate) fn policy(mut self, policy: ReplanPolicy) -> Self {
        self.monitor = Rc::new(move |observation| Ok(by_policy(policy, observation)));
        self
    }

    /// A monitor that gives these in turn at checkpoints and at the end, and then finds all on track.
    pub(crate) fn verdicts(mut self, verdicts: impl IntoIterator<Item = Result<Verdict, String>>) -> Self {
        let (next, on_failure) = (in_turn(verdicts), self.monitor.clone());
        self.monitor = Rc::new(move |observation| match observation.occasion {
            Occasion::Failure => on_failure(observation),
            _ => next().unwrap_or(Ok(verdict(Judgement::OnTrack))),
        });
        self
    }

    pub(crate) fn synthesizer(mut self, answer: Result<Value, &'static str>) -> Self {
        self.synthesizer = Rc::new(move |_| answer.clone().map_err(str::to_owned));
        self.env.has_synthesizer = true;
        self
    }

    pub(crate) fn person(mut self, person: impl Fn(&Request, &World) -> Option<Answer> + 'static) -> Self {
        self.person = Rc::new(person);
        self
    }

    /// A person who gives these in turn, and then leaves.
    pub(crate) fn answers(self, answers: impl IntoIterator<Item = Answer>) -> Self {
        let next = in_turn(answers);
        self.person(move |_, _| next())
    }

    /// A person who denies what has a `deny` parameter, approves the rest, and settles a doubt by looking.
    pub(crate) fn diligent_person(self) -> Self {
        self.person(|request, world| {
            let params = &request.params;
            Some(match request.kind {
                _ if params["deny"] == true => Answer::Deny,
                RequestKind::Question => Answer::Text("go on".into()),
                RequestKind::InDoubt if world.has_landed(request) => {
                    Answer::Done(tools::result(request.step.as_ref()?, params))
                }
                RequestKind::InDoubt if params["fail"].is_string() && params["times"].is_null() => {
                    Answer::Failed
                }
                RequestKind::InDoubt => Answer::Retry,
                _ => Answer::Approve,
            })
        })
    }
}

fn in_turn<T: 'static>(items: impl IntoIterator<Item = T>) -> Box<dyn Fn() -> Option<T>> {
    let items = RefCell::new(Vec::from_iter(items).into_iter());
    Box::new(move || items.borrow_mut().next())
}

fn by_policy(policy: ReplanPolicy, observation: &Observation) -> Verdict {
    block_on(policy.judge(observation, &Context::default())).unwrap()
}

pub(crate) fn replace(steps: &str) -> Proposal {
    Proposal::replace(plan(steps))
}

pub(crate) fn extend(steps: &str) -> Proposal {
    Proposal::extend(plan(steps))
}

pub(crate) fn from(step: &str) -> Rerun {
    let mut rerun = Rerun::default();
    rerun.from = Some(step.into());
    rerun
}

pub(crate) fn with_plan(steps: &str) -> Rerun {
    let mut rerun = Rerun::default();
    rerun.plan = Some(plan(steps));
    rerun
}

pub(crate) fn verdict(judgement: Judgement) -> Verdict {
    Verdict::new(judgement, "so it seems")
}
