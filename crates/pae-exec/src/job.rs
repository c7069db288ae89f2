//! What to run, and what to resume.

use pae_core::{PlanDraft, RunId, run::Settings};
use serde_json::{Map, Value};

type Adjustment = Box<dyn FnOnce(&mut Settings) + Send + Sync>;

/// A goal or a saved plan, with the options of one run. A `&str` is a goal, and a [`PlanDraft`] is a plan.
#[derive(Default)]
pub struct Job {
    pub(crate) id: Option<RunId>,
    pub(crate) goal: Option<String>,
    pub(crate) plan: Option<PlanDraft>,
    pub(crate) inputs: Map<String, Value>,
    pub(crate) answer_schema: Option<Value>,
    pub(crate) options: Options,
}

/// A run to take up again. A `&str` or a [`RunId`] resumes it with the settings it had.
pub struct Resume {
    pub(crate) id: RunId,
    pub(crate) options: Options,
}

#[derive(Default)]
pub(crate) struct Options {
    adjustments: Vec<Adjustment>,
    pub(crate) attended: bool,
}

impl Options {
    pub(crate) fn adjust(&mut self, mut settings: Settings) -> Settings {
        self.adjustments.drain(..).for_each(|adjust| adjust(&mut settings));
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
}

impl Resume {
    /// The run of this name.
    pub fn new(id: impl Into<RunId>) -> Self {
        Self { id: id.into(), options: Options::default() }
    }
}

macro_rules! options {
    ($name:ty, $base:literal) => {
        impl $name {
            #[doc = concat!("Changes ", $base, ": `.settings(|settings| settings.review = true)`.")]
            #[must_use]
            pub fn settings(mut self, change: impl FnOnce(&mut Settings) + Send + Sync + 'static) -> Self {
                self.options.adjustments.push(Box::new(change));
                self
            }

            /// Lets this run call `tool` without approval, unless a call is steered by untrusted text, repeats a
            /// write, or follows a denial or a doubt.
            #[must_use]
            pub fn allow(self, tool: impl Into<String>) -> Self {
                let tool = tool.into();
                self.settings(|settings| {
                    if !settings.allow.contains(&tool) {
                        settings.allow.push(tool);
                    }
                })
            }

            /// Stays alive while it waits for a person, and carries on when they answer, from any process.
            /// By default a run that can only wait ends as `waiting`, to be resumed later.
            #[must_use]
            pub fn attended(mut self) -> Self {
                self.options.attended = true;
                self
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

impl<T: Into<RunId>> From<T> for Resume {
    fn from(id: T) -> Self {
        Self::new(id)
    }
}
