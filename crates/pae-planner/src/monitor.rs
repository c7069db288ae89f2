//! The monitor that asks a model how a run is going.

use pae_core::{
    BoxError, Context, Judgement, ModelReply, ModelRequest, ModelRole, Monitor, Observation, Occasion,
    Problems, Verdict, abridge, async_trait,
};
use serde_json::{Value, json};

use crate::{
    Prompts,
    budget::{SizedRequest, clip, fit},
    extract::{extract_json, format_problem},
    results::{Purpose, Results, as_data, remaining},
};

const PROMPT_BYTES: usize = 24_000;

/// Has a model judge a run against its goal, in one call: at a checkpoint, after a failure or at the end.
///
/// A reply that gives no verdict is [`Judgement::Unreadable`].
#[derive(Clone, Debug, Default)]
pub struct ModelMonitor {
    prompts: Prompts,
}

impl ModelMonitor {
    /// A monitor with these prompts.
    pub fn new(prompts: Prompts) -> Self {
        Self { prompts }
    }
}

#[async_trait]
impl Monitor for ModelMonitor {
    async fn judge(&self, observation: &Observation, context: &Context) -> Result<Verdict, BoxError> {
        let closing = observation.occasion == Occasion::Outcome;
        let mut request = fit(context, "the monitor", PROMPT_BYTES, |bytes| {
            let results = Results::of_steps(&observation.steps, Purpose::Judging, bytes);
            let variables = json!({
                "goal": observation.goal,
                "results": results.render(&self.prompts)?,
                "remaining": remaining(&observation.plan, &observation.steps, bytes / 3),
                "closing": closing,
                "answer": as_data(&abridge(&observation.answer, bytes / 2).to_string()),
            });
            let messages = vec![self.prompts.user_message("monitor", &variables, context)?];
            Ok(SizedRequest { request: ModelRequest::new(ModelRole::Monitor, messages), cut: results.cut })
        })?;
        request.schema = Some(schema());
        let mut verdict = read(&context.complete(&request).await?).unwrap_or_else(|problems| {
            Verdict::new(Judgement::Unreadable, format!("the monitor gave no verdict: {problems}"))
        });
        verdict.question = verdict.question.filter(|_| !closing);
        Ok(verdict)
    }
}

/// The reason comes first, so that the verdict follows from it.
fn schema() -> Value {
    json!({
        "type": "object",
        "properties": {
            "reason": {"type": "string"},
            "verdict": {"type": "string", "enum": ["on_track", "needs_adjustment", "off_track"]},
            "suggestion": {"type": ["string", "null"]},
            "question": {"type": ["string", "null"]},
        },
        "required": ["reason", "verdict", "suggestion", "question"],
        "additionalProperties": false,
    })
}

fn read(reply: &ModelReply) -> Result<Verdict, Problems> {
    let fields = extract_json(reply)?;
    let text = |name: &str| {
        let text = fields[name].as_str()?.trim();
        (!text.is_empty()).then(|| clip(text, 2000).into_owned())
    };
    let word = text("verdict").or_else(|| text("status")).unwrap_or_default();
    let judgement = match word.to_lowercase().replace([' ', '-'], "_").as_str() {
        "on_track" => Judgement::OnTrack,
        "needs_adjustment" => Judgement::NeedsAdjustment,
        "off_track" => Judgement::OffTrack,
        _ => return Err(format_problem("`verdict` must be on_track, needs_adjustment or off_track")),
    };
    let mut verdict = Verdict::new(judgement, text("reason").unwrap_or_else(|| "no reason was given".into()));
    verdict.suggestion = text("suggestion");
    // A question stops the run until a person answers, which a run that is on track does not call for.
    verdict.question = text("question").filter(|_| judgement != Judgement::OnTrack);
    Ok(verdict)
}
