//! Takes a run's questions to the right planner, monitor or synthesizer.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use pae_core::{
    BoxError, Context, Monitor, Occasion, Planner, RunKind, Synthesizer,
    run::{Consultation, Input, Question, Settings},
};

use super::Services;

pub(crate) struct Advisers {
    pub(crate) planner: Option<Arc<dyn Planner>>,
    pub(crate) named_planners: BTreeMap<String, Arc<dyn Planner>>,
    pub(crate) subplan_planner: Option<Arc<dyn Planner>>,
    pub(crate) agent_planner: Option<Arc<dyn Planner>>,
    pub(crate) monitor: Arc<dyn Monitor>,
    pub(crate) replan_policy: Arc<dyn Monitor>,
    pub(crate) synthesizer: Option<Arc<dyn Synthesizer>>,
}

const NO_PLANNER: &str = "planning needs a model or a planner, and none is configured";

impl Advisers {
    pub(super) fn root_planner(&self, settings: &Settings) -> Result<&dyn Planner, String> {
        match &settings.planner {
            Some(name) if !self.named_planners.is_empty() || self.planner.is_some() => {
                self.named_planners.get(name).map(|planner| &**planner).ok_or_else(|| {
                    let known: Vec<&String> = self.named_planners.keys().collect();
                    format!("there is no planner named `{name}`; the named planners are {known:?}")
                })
            }
            _ => self.planner.as_deref().ok_or_else(|| NO_PLANNER.to_owned()),
        }
    }

    fn planner(&self, kind: RunKind, settings: &Settings) -> Result<&dyn Planner, String> {
        match kind {
            RunKind::Subplan => self.subplan_planner.as_deref().ok_or_else(|| NO_PLANNER.to_owned()),
            RunKind::Agent => self.agent_planner.as_deref().ok_or_else(|| NO_PLANNER.to_owned()),
            _ => self.root_planner(settings),
        }
    }
}

impl Services {
    /// Puts a question, and gives the input that answers it. An error or a panic is an answer too.
    pub async fn consult(
        &self,
        consultation: &Consultation,
        settings: &Settings,
        context: &Context,
    ) -> Input {
        let (advisers, ticket) = (&self.advisers, consultation.ticket);
        match &consultation.question {
            Question::Plan(request) => {
                let plan = async { advisers.planner(request.kind, settings)?.plan(request, context).await };
                Input::Planned(ticket, guarded(plan).await.map(Box::new))
            }
            Question::Judge(observation) => {
                let on_failure = observation.occasion == Occasion::Failure;
                let monitor = if on_failure { &advisers.replan_policy } else { &advisers.monitor };
                Input::Judged(ticket, guarded(monitor.judge(observation, context)).await)
            }
            Question::Synthesize(findings) => {
                let synthesizer = advisers.synthesizer.as_ref().ok_or("this process has no synthesizer");
                Input::Synthesized(
                    ticket,
                    guarded(async { synthesizer?.answer(findings, context).await }).await,
                )
            }
            _ => Input::Stop("this driver is older than its state machine".into()),
        }
    }
}

async fn guarded<T>(work: impl Future<Output = Result<T, BoxError>>) -> Result<T, String> {
    match AssertUnwindSafe(work).catch_unwind().await {
        Ok(outcome) => outcome.map_err(|error| error.to_string()),
        Err(_) => Err("it panicked".to_owned()),
    }
}
