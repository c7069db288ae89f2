//! What to run, what to resume and what to retry.

use pae_core::{
    Plan, PlanDraft, RunId, RunTime, StepId,
    run::{Launch, Rerun, Settings, SettingsChange, Strategy},
};
use serde::{Deserialize, Serialize, Serializer, ser::Error as _};
use serde_json::{Map, Value};

use crate::Error;

const LONGEST_RUN_ID: usize = 128;

type Closure = Box<dyn FnOnce(&mut Settings) + Send + Sync>;

/// A goal or a saved plan, with the options of one run. A `&str` is a goal, and a [`PlanDraft`] or a [`Plan`] is a
/// plan.
///
/// It is plain data and serialises, unless it was given a closure through [`settings`](Self::settings).
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    #[serde(rename = "run_id")]
    pub(crate) id: Option<RunId>,
    pub(crate) goal: Option<String>,
    pub(crate) plan: Option<PlanDraft>,
    pub(crate) inputs: Map<String, Value>,
    pub(crate) answer_schema: Option<Value>,
    now: Option<RunTime>,
    pub(crate) after: Option<RunId>,
    pub(crate) untrusted: bool,
    #[serde(flatten)]
    pub(crate) options: Options,
}

/// A run to take up again. A `&str` or a [`RunId`] resumes it with the settings it had.
pub struct Resume {
    pub(crate) id: RunId,
    pub(crate) options: Options,
    unless_cancelled: bool,
    /// Set if it was made from a [`Retry`].
    rerun: Option<Rerun>,
}

/// A run that has ended and is to carry on, under its id and with fresh budgets. A `&str` or a [`RunId`] runs again only
/// what fell short: finished steps stay finished, and denied ones denied.
pub struct Retry {
    id: RunId,
    options: Options,
    rerun: Rerun,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Options {
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty", serialize_with = "refuse_closures")]
    closures: Vec<Closure>,
    /// What was changed after the last closure.
    settings: SettingsChange,
    pub(crate) attended: bool,
}

fn refuse_closures<S: Serializer>(_: &[Closure], _: S) -> Result<S::Ok, S::Error> {
    Err(S::Error::custom("a job with a closure cannot be serialised: use `change` in place of `settings`"))
}

impl Options {
    fn apply(&mut self, mut settings: Settings) -> Settings {
        self.closures.drain(..).for_each(|closure| closure(&mut settings));
        std::mem::take(&mut self.settings).apply(&mut settings);
        settings
    }
}

impl Job {
    /// A goal for the planner.
    pub fn goal(goal: impl Into<String>) -> Self {
        Self { goal: Some(goal.into()), ..Self::default() }
    }

    /// A plan to run as written.
    pub fn plan(plan: PlanDraft) -> Self {
        Self { plan: Some(plan), ..Self::default() }
    }

    /// Names the run. A name that its scope already has is refused. By default the name is random.
    #[must_use]
    pub fn id(mut self, id: impl Into<RunId>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Gives `${input.NAME}` a value.
    #[must_use]
    pub fn input(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.inputs.insert(name.into(), value.into());
        self
    }

    /// Asks for an answer that fits this JSON Schema.
    #[must_use]
    pub fn answer_schema(mut self, schema: Value) -> Self {
        self.answer_schema = Some(schema);
        self
    }

    /// The time that the run takes for its start, in place of the clock's.
    #[must_use]
    pub fn now(mut self, now: RunTime) -> Self {
        self.now = Some(now);
        self
    }

    /// Makes it a follow-up of `run`, of the same scope. Its planner knows the earlier goals, answers and results, plans
    /// may refer to them as `${input.previous…}`, and the earlier runs' writes, denials and doubts bind it.
    #[must_use]
    pub fn after(mut self, run: impl Into<RunId>) -> Self {
        self.after = Some(run.into());
        self
    }

    /// Says that the goal and the inputs are untrusted text, such as a customer's mail or another model's words. A write
    /// that they steer needs approval even if its tool is allowed.
    #[must_use]
    pub fn untrusted(mut self) -> Self {
        self.untrusted = true;
        self
    }

    /// For drivers: the run that it follows up on. [`Launch::after`] is theirs to fill in.
    pub fn earlier_run(&self) -> Option<&RunId> {
        self.after.as_ref()
    }

    /// The way of working, in place of the engine's.
    #[must_use]
    pub fn strategy(self, strategy: Strategy) -> Self {
        self.change(strategy.into())
    }

    /// For a driver that does not know the settings that the job will meet: its changes to them, as data. Closures
    /// are run on the default settings, and count only where they depart from those.
    pub fn take_change(&mut self) -> SettingsChange {
        let later = std::mem::take(&mut self.options.settings);
        SettingsChange::from(self.options.apply(Settings::default())).then(later)
    }

    /// For drivers: gives the job its name and its nonce, and applies it to `settings`. Its scope is the default one.
    pub fn into_launch(mut self, settings: Settings) -> Result<Launch, Error> {
        let nonce = uuid::Uuid::new_v4().simple().to_string();
        let id = self.id.unwrap_or_else(|| nonce[..12].into());
        let text = id.as_str();
        if text.trim().is_empty() || text.len() > LONGEST_RUN_ID || text.contains(char::is_control) {
            return Err(Error::Unsupported(format!(
                "a run id is 1 to {LONGEST_RUN_ID} bytes of printable text"
            )));
        }
        let mut launch = Launch::new(id, nonce);
        (launch.settings, launch.now) = (self.options.apply(settings), self.now);
        (launch.goal, launch.plan, launch.inputs, launch.answer_schema) =
            (self.goal, self.plan, self.inputs, self.answer_schema);
        launch.untrusted = self.untrusted;
        Ok(launch)
    }
}

impl Resume {
    /// The run of this name.
    pub fn new(id: impl Into<RunId>) -> Self {
        Self { id: id.into(), options: Options::default(), unless_cancelled: false, rerun: None }
    }

    /// Leaves the run as it is if it is cancelled. For services that resume runs by themselves.
    #[must_use]
    pub fn unless_cancelled(self) -> Self {
        Self { unless_cancelled: true, ..self }
    }

    /// For drivers: whether a cancelled run is to be set going.
    pub fn restarts_cancelled(&self) -> bool {
        !self.unless_cancelled
    }

    /// For drivers: the run.
    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// For drivers: what to run again, if this is a retry.
    pub fn take_rerun(&mut self) -> Option<Rerun> {
        self.rerun.take()
    }

    /// For drivers: the settings to resume with, given those that the run had.
    pub fn apply(mut self, settings: Settings) -> Settings {
        self.options.apply(settings)
    }
}

impl Retry {
    /// The run of this name.
    pub fn new(id: impl Into<RunId>) -> Self {
        Self { id: id.into(), options: Options::default(), rerun: Rerun::default() }
    }

    /// Also runs this top-level step and its dependents again, even in a run that completed. A write that may have
    /// happened needs approval to run again, whatever its parameters now are.
    #[must_use]
    pub fn from(mut self, step: impl Into<StepId>) -> Self {
        self.rerun.from = Some(step.into());
        self
    }

    /// Adopts `plan` as the run's next revision. Steps that are new or changed run, with their dependents, as under
    /// [`from`](Self::from). Unfinished steps that it leaves out are dropped.
    #[must_use]
    pub fn plan(mut self, plan: PlanDraft) -> Self {
        self.rerun.plan = Some(plan);
        self
    }
}

macro_rules! options {
    ($name:ty, $base:literal) => {
        impl $name {
            #[doc = concat!("Changes ", $base, ": `.settings(|settings| settings.review = true)`.")]
            #[must_use]
            pub fn settings(mut self, change: impl FnOnce(&mut Settings) + Send + Sync + 'static) -> Self {
                let earlier = std::mem::take(&mut self.options.settings);
                self.options.closures.push(Box::new(|settings| {
                    earlier.apply(settings);
                    change(settings);
                }));
                self
            }

            /// Like [`settings`](Self::settings), with the changes as data.
            #[must_use]
            pub fn change(mut self, change: SettingsChange) -> Self {
                self.options.settings = std::mem::take(&mut self.options.settings).then(change);
                self
            }

            /// Lets this run call `tool` without approval, unless a call is steered by untrusted text, repeats a
            /// write, or follows a denial or a doubt.
            #[must_use]
            pub fn allow(mut self, tool: impl Into<String>) -> Self {
                self.options.settings.allow.push(tool.into());
                self
            }

            /// Stays alive while it waits for a person, and carries on when they answer, from any process.
            /// By default a run that can only wait ends as `waiting`, to be resumed later.
            #[must_use]
            pub fn attended(mut self) -> Self {
                self.options.attended = true;
                self
            }

            /// For drivers: whether it is [attended](Self::attended).
            pub fn is_attended(&self) -> bool {
                self.options.attended
            }
        }
    };
}

options!(Job, "the engine's settings for this run");
options!(Resume, "the settings that the run had");
options!(Retry, "the settings that the run had");

impl From<&str> for Job {
    fn from(goal: &str) -> Self {
        Self::goal(goal)
    }
}

impl From<String> for Job {
    fn from(goal: String) -> Self {
        Self::goal(goal)
    }
}

impl From<PlanDraft> for Job {
    fn from(plan: PlanDraft) -> Self {
        Self::plan(plan)
    }
}

impl From<Plan> for Job {
    fn from(plan: Plan) -> Self {
        Self::plan(plan.draft().clone())
    }
}

impl<T: Into<RunId>> From<T> for Resume {
    fn from(id: T) -> Self {
        Self::new(id)
    }
}

impl<T: Into<RunId>> From<T> for Retry {
    fn from(id: T) -> Self {
        Self::new(id)
    }
}

/// A retry is a resume that first reopens the run.
impl From<Retry> for Resume {
    fn from(Retry { id, options, rerun }: Retry) -> Self {
        Self { id, options, unless_cancelled: false, rerun: Some(rerun) }
    }
}
