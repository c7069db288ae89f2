//! A recording, which is a stored format: add fields only with a default.

use std::{str::FromStr, sync::Arc};

use pae_core::{
    Catalog, ModelProfile, ModelRequest, ModelRole, PlainSteps, Report, RunStatus, StepId, StepStatus,
    run::{Entry, Environment, History, Launch, Limits, Record},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{Error, Services};

const FORMAT: u64 = 1;
pub(super) const ROLES: [ModelRole; 4] =
    [ModelRole::Planner, ModelRole::Monitor, ModelRole::Step, ModelRole::Synthesizer];

/// All that is needed to run a run again: its job, its tools' specs, and what tools, models and people gave it.
///
/// Save it as JSON with serde, and read it with [`str::parse`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recording {
    pae_recording: u64,
    pub(super) job: Launch,
    pub(super) entries: Vec<Entry>,
    pub(super) outcome: Outcome,
    models: Vec<RecordedModel>,
    pub(super) limits: Limits,
    plain_steps: PlainSteps,
    has_planner: bool,
    has_synthesizer: bool,
    pub(super) tools: Catalog,
}

/// Prompts are sized and worded for the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct RecordedModel {
    role: ModelRole,
    context_tokens: Option<u32>,
    small: bool,
}

/// How a run ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Outcome {
    pub(super) status: RunStatus,
    pub(super) answer: Arc<Value>,
    pub(super) steps: Vec<StepOutcome>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct StepOutcome {
    pub(super) id: StepId,
    pub(super) status: StepStatus,
    /// Stands for the result, which the entries have already.
    result_digest: String,
}

impl Outcome {
    pub(super) fn of(report: &Report) -> Self {
        let steps = report.steps.iter().map(|step| {
            // A formatter may reorder the keys of a saved recording.
            let mut result = Value::clone(&step.result);
            result.sort_all_objects();
            let result_digest =
                Sha256::digest(result.to_string())[..8].iter().map(|byte| format!("{byte:02x}")).collect();
            StepOutcome { id: step.id.clone(), status: step.status, result_digest }
        });
        Self { status: report.status, answer: report.answer.clone(), steps: steps.collect() }
    }
}

impl Recording {
    pub(super) fn of(records: &[Record], services: &Services) -> Result<Self, Error> {
        let report = History::replay(records)?.into_report(Vec::new());
        if !report.status.is_final() && report.status != RunStatus::Waiting {
            let (run, status) = (&report.run_id, report.status);
            return Err(Error::Unsupported(format!(
                "run `{run}` is {status}: only a run that has ended or is waiting can be recorded"
            )));
        }
        let (mut transcript, env) = (History::transcript(records)?, services.environment());
        // They are for the program that resumes the run, and may name its files.
        transcript.launch.settings.notes.clear();
        let models = ROLES.into_iter().filter_map(|role| {
            let ModelProfile { context_tokens, small, .. } = services.model_profile(role)?;
            Some(RecordedModel { role, context_tokens, small })
        });
        Ok(Self {
            pae_recording: FORMAT,
            job: transcript.launch,
            entries: transcript.entries,
            outcome: Outcome::of(&report),
            models: models.collect(),
            limits: env.limits,
            plain_steps: env.plain_steps,
            has_planner: env.has_planner,
            has_synthesizer: env.has_synthesizer,
            tools: env.tools.clone(),
        })
    }

    /// The roles that had a model when it was made, each with that model's profile.
    pub fn model_profiles(&self) -> impl Iterator<Item = (ModelRole, ModelProfile)> {
        self.models.iter().map(|model| {
            let mut profile = ModelProfile::default();
            (profile.context_tokens, profile.small) = (model.context_tokens, model.small);
            (model.role, profile)
        })
    }

    /// `env` with the recorded tools and limits.
    pub(super) fn environment(&self, mut env: Environment) -> Environment {
        (env.tools, env.limits, env.plain_steps) = (self.tools.clone(), self.limits, self.plain_steps);
        (env.has_planner, env.has_synthesizer) = (self.has_planner, self.has_synthesizer);
        env
    }

    /// Each request goes with the position of its entry.
    pub(super) fn set_prompts(&mut self, prompts: Vec<(usize, ModelRequest)>) {
        for (position, request) in prompts {
            if let Entry::ModelCall(call) = &mut self.entries[position] {
                (call.role, call.request) = (Some(request.role), Some(request));
            }
        }
    }
}

impl FromStr for Recording {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Header {
            pae_recording: Option<u64>,
        }

        let text = text.trim_start_matches('\u{feff}');
        let unreadable = |error| Error::Unsupported(format!("the recording cannot be read: {error}"));
        match serde_json::from_str::<Header>(text).map_err(unreadable)?.pae_recording {
            Some(FORMAT) => serde_json::from_str(text).map_err(unreadable),
            Some(format) => {
                Err(Error::Unsupported(format!("the recording has format {format}, which needs a newer pae")))
            }
            None => {
                Err(Error::Unsupported("this is not a recording: it has no field `pae_recording`".into()))
            }
        }
    }
}
