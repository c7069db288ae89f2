//! What to run, and what to resume.

use pae_core::{
    Plan, PlanDraft, RunId, RunTime,
    run::{Launch, Settings, SettingsChange, Strategy},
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
    #[serde(flatten)]
    pub(crate) options: Options,
}

/// A run to take up again. A `&str` or a [`RunId`] resumes it with the settings it had.
pub struct Resume {
    pub(crate) id: RunId,
    pub(crate) options: Options,
    unless_cancelled: bool,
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
        Ok(launch)
    }
}

impl Resume {
    /// The run of this name.
    pub fn new(id: impl Into<RunId>) -> Self {
        Self { id: id.into(), options: Options::default(), unless_cancelled: false }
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

    /// For drivers: the settings to resume with, given those that the run had.
    pub fn apply(mut self, settings: Settings) -> Settings {
        self.options.apply(settings)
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
