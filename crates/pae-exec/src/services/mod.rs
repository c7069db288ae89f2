//! Carries out the commands of a run, one at a time, with no knowledge of the run itself.

mod advisers;
mod model_span;
mod models;
mod pools;
mod timeout;

use std::{sync::Mutex, time::Duration};

use foldhash::HashMap;
use pae_core::{
    CheckOptions, Context, Plan, PlanDraft, Problems, Tool, ToolError,
    run::{Environment, Launch, Settings},
};
use serde_json::Value;
use tokio::time::Instant;
use tracing::{Instrument, field::Empty};

use self::pools::Pools;
pub use self::pools::Turn;
pub(crate) use self::{advisers::Advisers, model_span::count as span_count, models::Models};
use crate::{Error, Job, TimeZone};

/// An engine's tools, models and planners, as a driver uses them. Only those who write another driver need it.
pub struct Services {
    env: Environment,
    defaults: Settings,
    pub(crate) time_zone: TimeZone,
    tools: HashMap<String, Tool>,
    models: Models,
    advisers: Advisers,
    /// By rate-limited tool: when its next call may start. All runs share this.
    next_start: Mutex<HashMap<String, Instant>>,
    pools: Pools,
}

impl Services {
    pub(crate) fn new(
        env: Environment,
        defaults: Settings,
        tools: HashMap<String, Tool>,
        models: Models,
        advisers: Advisers,
    ) -> Self {
        Self {
            pools: Pools::new(&env.tools),
            env,
            defaults,
            time_zone: TimeZone::default(),
            tools,
            models,
            advisers,
            next_start: Mutex::default(),
        }
    }

    /// What the state machine is told of the engine.
    pub fn environment(&self) -> &Environment {
        &self.env
    }

    /// Gives a job its name, its nonce, its time and its settings. Its scope is the default one.
    pub fn launch(&self, job: Job) -> Result<Launch, Error> {
        let mut launch = job.into_launch(self.defaults.clone())?;
        launch.now = launch.now.or_else(|| self.time_zone.now());
        Ok(launch)
    }

    /// Refuses a launch that asks for a tool or a planner that is not here.
    pub fn supports(&self, launch: &Launch) -> Result<(), Error> {
        launch.settings.check(&Settings::default(), &self.env.tools).map_err(Error::Unsupported)?;
        if launch.plan.is_none() || launch.settings.replan {
            self.advisers.root_planner(&launch.settings).map_err(Error::Unsupported)?;
        }
        Ok(())
    }

    pub(crate) fn check(&self, draft: PlanDraft) -> Result<Plan, Problems> {
        draft.check_with(&self.env.tools, &CheckOptions::default().plain_steps(self.env.plain_steps))
    }

    /// Makes one attempt at a call, within `timeout`.
    pub async fn call(
        &self,
        tool: &str,
        params: std::sync::Arc<Value>,
        timeout: Duration,
        context: Context,
    ) -> Result<Value, ToolError> {
        let span = tracing::info_span!(
            "execute_tool",
            otel.name = format_args!("execute_tool {tool}"),
            otel.status_code = Empty,
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = tool,
            gen_ai.tool.call.id = context.step().map(|step| step.as_str()),
            pae.attempt = context.attempt(),
            "error.type" = Empty,
        );
        let Some(tool) = self.tools.get(tool) else {
            return Err(ToolError::refused(format_args!("this process has no tool named `{tool}`")));
        };
        let outcome = timeout::call_within(timeout, tool, params, context).instrument(span.clone()).await;
        if let Err(error) = &outcome {
            span.record("error.type", tracing::field::debug(error.kind()))
                .record("otel.status_code", "error");
        }
        outcome
    }

    /// Waits until the [concurrency limits](pae_core::ToolSpec::concurrency) of `tool` let one more call start. Hold
    /// the turn until that call ends.
    pub async fn turn(&self, tool: &str) -> Turn {
        self.pools.enter(self.env.tools.get(tool)).await
    }

    /// Waits until the rate limit of `tool` lets one more call start.
    pub async fn permit(&self, tool: &str) {
        let Some(rate) = self.env.tools.get(tool).and_then(|spec| spec.per_second) else { return };
        let start = {
            let mut next_start = crate::journal::lock(&self.next_start);
            let next = next_start.entry(tool.to_owned()).or_insert_with(Instant::now);
            let start = Instant::now().max(*next);
            *next = start + Duration::from_secs_f64(rate.recip());
            start
        };
        tokio::time::sleep_until(start).await;
    }
}
