//! What a run keeps of its model calls, what they cost, and what it does in an outage.

use std::{sync::Arc, time::Duration};

use pae::{
    EventKind, Job, Limits, Model, ModelError, ModelErrorKind, ModelReply, ModelRequest, ModelRole,
    RunStatus, Runs, ScriptedModel, ScriptedReply, Strategy, TextSink, Usd, async_trait,
};
use serde_json::json;
use tokio::time::Instant;

use crate::support::*;

/// A script with a name, a price for each reply, and perhaps a fallback.
#[derive(Clone)]
struct Hosted {
    name: &'static str,
    script: ScriptedModel,
    dollars: Option<f64>,
    fallback: Option<Arc<Hosted>>,
}

impl Hosted {
    fn new(name: &'static str, script: &ScriptedModel) -> Self {
        Self { name, script: script.clone(), dollars: Some(0.25), fallback: None }
    }

    fn or(self, fallback: Self) -> Self {
        Self { fallback: Some(Arc::new(fallback)), ..self }
    }
}

#[async_trait]
impl Model for Hosted {
    fn name(&self) -> &str {
        self.name
    }

    async fn complete(
        &self,
        request: &ModelRequest,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        let mut reply = self.script.complete(request, on_text).await?;
        (reply.cost_usd, reply.tokens.cached, reply.tokens.reasoning) =
            (self.dollars.and_then(Usd::new), 3, 1);
        Ok(reply)
    }

    fn has_price(&self) -> bool {
        self.dollars.is_some()
    }

    fn fallback(&self) -> Option<Arc<dyn Model>> {
        self.fallback.clone().map(|model| model as _)
    }
}

fn working() -> ScriptedModel {
    ScriptedModel::from_replies([plan([step("a", "look", "owls")]), "Found.".into()])
}

fn outage() -> ModelError {
    ModelError::new(ModelErrorKind::Transient, "overloaded").with_retry_time(Duration::from_secs(120))
}

fn failing(error: ModelError) -> ScriptedModel {
    ScriptedModel::from_fn(move |_| error.clone())
}

fn agent(model: Hosted) -> pae::AgentBuilder {
    World::new(ScriptedModel::new()).agent().model(model)
}

fn costing_at_most(dollars: f64) -> Limits {
    let mut limits = Limits::default();
    limits.cost_usd = Usd::new(dollars);
    limits
}

#[tokio::test]
async fn one_unknown_cost_makes_the_sum_unknown() {
    let script = working();
    let usage = agent(Hosted::new("m", &script)).build().unwrap().run("Go").await.unwrap().usage;
    assert_eq!((usage.cost_usd, usage.cached_tokens, usage.reasoning_tokens), (Usd::new(0.5), 6, 2));

    let script = working();
    let mixed = agent(Hosted::new("m", &script)).model_for(ModelRole::Planner, script);
    assert_eq!(json!(mixed.build().unwrap().run("Go").await.unwrap().usage)["cost_usd"], json!(null));
}

#[tokio::test]
async fn no_call_starts_once_the_cost_limit_is_reached() {
    let script = ScriptedModel::from_replies(["a", "b", "c"].map(|text| call("look", text)));
    let agent = agent(Hosted::new("m", &script)).limits(costing_at_most(0.5)).build().unwrap();
    let report = agent.run(goal_with(Strategy::React)).await.unwrap();
    assert_eq!((report.status, script.requests().len()), (RunStatus::Partial, 2));
    assert_holds(&report.reason.unwrap(), ["$0.50", "limits.cost_usd"]);
}

#[test]
fn a_cost_limit_without_a_price_is_refused() {
    let unpriced = Hosted { dollars: None, ..Hosted::new("unpriced", &working()) };
    for model in [unpriced.clone(), Hosted::new("m", &working()).or(unpriced)] {
        let error = agent(model).limits(costing_at_most(1.0)).build().unwrap_err();
        assert_holds(&error.to_string(), ["limits.cost_usd", "`unpriced`"]);
    }
}

#[tokio::test]
async fn every_prompt_is_kept_whole_and_what_they_share_is_stored_once() {
    fn size(value: impl serde::Serialize) -> usize {
        json!(value).to_string().len()
    }
    let text = |round: usize| Vec::from_iter((0..200).map(|n| format!("topic {round}.{n}"))).join(" ");
    let replies = || (0..8).map(|round| call("look", &text(round))).chain(["Found.".into()]);
    let world = World::replying(replies());
    let agent = world.agent().build().unwrap();
    let run = agent.run(goal_with(Strategy::React)).await.unwrap().run_id;
    let calls = agent.model_calls(&run).await.unwrap();
    assert_eq!(
        calls.iter().map(|call| call.request.clone().unwrap()).collect::<Vec<_>>(),
        world.model.requests()
    );
    assert_eq!(
        (calls[8].model.as_deref(), &*calls[8].reply.as_ref().unwrap().text),
        (Some("scripted"), "Found.")
    );

    let without = World::replying(replies()).agent().keep_prompts(false).build().unwrap();
    let other = without.run(goal_with(Strategy::React)).await.unwrap().run_id;
    let kept = size(agent.records(&run).await.unwrap()) - size(without.records(&other).await.unwrap());
    assert!(kept < 2 * size(&calls[8].request), "{kept}");
}

#[tokio::test]
async fn prompts_can_be_left_out_and_failed_calls_are_listed() {
    let refusal = ModelError::new(ModelErrorKind::Auth, "bad key");
    let world = World::replying([plan([step("a", "look", "owls")]), ScriptedReply::from(refusal.clone())]);
    let agent = world.agent().keep_prompts(false).build().unwrap();
    let run = agent.run("Go").await.unwrap().run_id;
    let calls = agent.model_calls(&run).await.unwrap();
    assert_eq!((calls[1].role, &calls[1].error), (Some(ModelRole::Synthesizer), &Some(refusal)));
    assert!(
        calls[0].request.is_none()
            && !json!(agent.records(&run).await.unwrap()).to_string().contains("A test tool.")
    );
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_retried_for_the_whole_time_and_each_wait_is_told() {
    let (script, began) = (failing(outage()), Instant::now());
    let mut handle = agent(Hosted::new("m", &script)).build().unwrap().start("Go").await.unwrap();
    let mut waits = Vec::new();
    while let Some(event) = handle.next_event().await {
        if let EventKind::ModelRetry { error, wait_ms, .. } = event.kind {
            assert_eq!(error, "overloaded");
            waits.push(wait_ms);
        }
    }
    assert_status(&handle.finish().await.unwrap(), RunStatus::Failed);
    assert_eq!((began.elapsed().as_secs(), script.requests().len()), (120, waits.len() + 1));
    assert!((375..=625).contains(&waits[0]) && waits.iter().all(|wait| *wait <= 25_000), "{waits:?}");
}

#[tokio::test(start_paused = true)]
async fn some_errors_are_not_waited_for() {
    for (error, attempts) in [
        (ModelError::new(ModelErrorKind::Transient, "refused"), 4),
        (outage().with_retry_time(Duration::ZERO), 1),
        (outage().with_retry_after(Duration::from_secs(121)), 1),
    ] {
        let (script, began) = (failing(error), Instant::now());
        agent(Hosted::new("m", &script)).build().unwrap().run("Go").await.unwrap();
        assert!(script.requests().len() == attempts && began.elapsed() < Duration::from_secs(5));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_cuts_a_wait_short() {
    let script = failing(outage().with_retry_after(Duration::from_secs(100)));
    let (mut handle, began) =
        (agent(Hosted::new("m", &script)).build().unwrap().start("Go").await.unwrap(), Instant::now());
    while !matches!(handle.next_event().await.unwrap().kind, EventKind::ModelRetry { .. }) {}
    handle.canceller().cancel();
    assert_status(&handle.finish().await.unwrap(), RunStatus::Cancelled);
    assert!(began.elapsed() < Duration::from_secs(5));
}

#[tokio::test(start_paused = true)]
async fn the_fallback_answers_and_the_outage_is_waited_for_only_once() {
    let (first, began) = (failing(outage()), Instant::now());
    let agent = agent(Hosted::new("first", &first).or(Hosted::new("second", &working()))).build().unwrap();
    let report = agent.run(Job::goal("Go")).await.unwrap();
    assert_eq!((&*report.answer(), report.usage.model_calls, began.elapsed().as_secs()), ("Found.", 2, 120));
    assert_eq!(report.warnings, ["the fallback second answered, because of overloaded"]);
    assert_eq!(first.requests().last().unwrap().role, ModelRole::Synthesizer);
    assert_eq!(agent.model_calls(&report.run_id).await.unwrap()[0].model.as_deref(), Some("second"));
}

#[tokio::test]
async fn a_spent_quota_falls_back_and_a_bad_key_does_not() {
    for (kind, status) in
        [(ModelErrorKind::Quota, RunStatus::Completed), (ModelErrorKind::Auth, RunStatus::Failed)]
    {
        let model =
            Hosted::new("first", &failing(ModelError::new(kind, "no"))).or(Hosted::new("second", &working()));
        assert_status(&agent(model).build().unwrap().run("Go").await.unwrap(), status);
    }
}
