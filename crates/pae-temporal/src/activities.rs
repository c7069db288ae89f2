//! What a worker does for a workflow: it accepts a job, and carries out one task at a time with its engine.

// The SDK's macros generate public items.
#![allow(unreachable_pub)]

use std::{sync::Arc, time::Duration};

use pae_core::{
    Context, PlanDraft, ToolError,
    run::{Call, Input},
};
use pae_exec::{Engine, Job};
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tokio::{task::JoinSet, time::Instant};

use crate::{
    Config,
    host::ActivityHost,
    truncate,
    wire::{AcceptRequest, Outcome, Refusal, Reply, Task, Work, WorkerSetup, size, too_large},
};

/// The shortest pause between heartbeats. The reply to one is what brings a cancel.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(2);
/// No less than the state machine keeps of an error.
const LONGEST_ERROR: usize = 16_000;

pub struct Activities {
    pub(crate) engine: Engine,
    pub(crate) config: Config,
}

#[activities]
impl Activities {
    #[activity(name = "pae.accept")]
    pub async fn accept(
        self: Arc<Self>,
        _ctx: ActivityContext,
        request: AcceptRequest,
    ) -> Result<Result<WorkerSetup, Refusal>, ActivityError> {
        Ok(self.setup(request).map_err(|error| Refusal::Unsupported(error.to_string())))
    }

    #[activity(name = "pae.perform")]
    pub async fn perform(self: Arc<Self>, ctx: ActivityContext, task: Task) -> Result<Reply, ActivityError> {
        if ctx.is_cancelled() {
            return Ok(Outcome::NotStarted("its worker was shutting down".into()).into());
        }
        // A task of its own, so that a tool that hogs its thread is not taken for lost.
        let mut heartbeats = JoinSet::new();
        heartbeats.spawn(send_heartbeats(ctx.clone()));
        let _turn = match &task.work {
            Work::Call(call) => tokio::select! {
                biased;
                turn = self.engine.services().turn(&call.tool) => Some(turn),
                () = ctx.cancelled() => return Ok(Outcome::NotStarted("it was waiting for its turn".into()).into()),
            },
            _ => None,
        };
        let host = Arc::new(ActivityHost::new(self.engine.clone(), ctx.clone(), &task));
        let context = self.engine.scoped(task.scope).context(&task.run).with_host(host.clone());
        let outcome = tokio::select! {
            biased;
            input = self.work(task.work, &context) => within(task.result_limit, input),
            () = ctx.cancelled() => Outcome::Lost("its worker gave the call up".into()),
        };
        Ok(Reply { usage: host.take_usage(task.result_limit.saturating_sub(size(&outcome))), outcome })
    }
}

impl Activities {
    fn setup(&self, request: AcceptRequest) -> Result<WorkerSetup, pae_exec::Error> {
        let (services, change) =
            (self.engine.services(), request.change.unwrap_or_else(|| request.settings.into()));
        let job = if request.has_plan { Job::plan(PlanDraft::default()) } else { Job::default() };
        let launch = services.launch(job.change(change))?;
        services.supports(&launch)?;
        let env = services.environment();
        Ok(WorkerSetup {
            settings: launch.settings,
            now: launch.now,
            tools: env.tools.clone(),
            limits: env.limits,
            plain_steps: env.plain_steps,
            has_planner: env.has_planner,
            has_synthesizer: env.has_synthesizer,
            config: self.config.clone(),
            rules: env.rules,
        })
    }

    async fn work(&self, work: Work, run: &Context) -> Input {
        let services = self.engine.services();
        match work {
            Work::Call(call) => {
                let context = call.context(run);
                Input::returned(call.ticket, self.call(call, context.clone()).await, context.noted())
            }
            Work::Consult(consultation, settings) => {
                services.consult(&consultation, &settings, &consultation.context(run)).await
            }
            Work::Permit(tool) => {
                services.permit(&tool).await;
                Input::Permitted(tool)
            }
        }
    }

    async fn call(&self, call: Call, context: Context) -> Result<serde_json::Value, ToolError> {
        // The run has judged approval and retries by the spec of the worker that accepted it.
        let effect = self.engine.tools().get(&call.tool).map(|spec| spec.effect_of(&call.params));
        if let Some(effect) = effect.filter(|effect| *effect > call.effect) {
            return Err(ToolError::failed(format_args!(
                "not started: its effect is `{effect}` on this worker and `{}` in the run; give all workers the \
                 same tools",
                call.effect
            )));
        }
        self.engine.services().call(&call.tool, call.params, call.timeout, context).await.map_err(clipped)
    }
}

/// Temporal would fail an oversized result as if the worker had, and the tool would run again.
fn within(limit: usize, input: Input) -> Outcome {
    match size(&input) {
        bytes if bytes > limit => {
            Outcome::Unusable(format!("the call ended, but its result takes {}", too_large(bytes, limit)))
        }
        _ => Outcome::Done(input),
    }
}

/// An endless message must not turn a plain failure into an oversized result.
fn clipped(error: ToolError) -> ToolError {
    let mut message = error.to_string();
    if message.len() <= LONGEST_ERROR {
        return error;
    }
    truncate::clip(&mut message, LONGEST_ERROR);
    error.with_message(message)
}

async fn send_heartbeats(ctx: ActivityContext) {
    let (began, timeout) = (Instant::now(), ctx.info().heartbeat_timeout);
    loop {
        // Sleeping first spares a quick call any heartbeat.
        tokio::time::sleep(heartbeat_pause(began.elapsed(), timeout)).await;
        // It fails only to encode its details, and there are none.
        let _ = ctx.record_heartbeat(()).await;
    }
}

/// Temporal Cloud bills each heartbeat, so a call sends them less often the longer it has run.
fn heartbeat_pause(running_for: Duration, timeout: Option<Duration>) -> Duration {
    (running_for / 2).max(HEARTBEAT).min(timeout.map_or(HEARTBEAT, |timeout| timeout / 3))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heartbeats_thin_out_and_stay_well_within_their_timeout() {
        for (timeout, running_for, pause) in
            [(30, 0, 2), (30, 10, 5), (30, 600, 10), (3, 0, 1), (300, 600, 100)]
        {
            let [timeout, running_for, pause] = [timeout, running_for, pause].map(Duration::from_secs);
            assert_eq!(heartbeat_pause(running_for, Some(timeout)), pause);
        }
    }
}
