//! The workflow of a run. It carries out the driver's commands with the SDK, and decides nothing itself.

// The SDK's macros generate public items.
#![allow(unreachable_pub)]

use std::{
    collections::BTreeMap,
    pin::pin,
    task::Poll,
    time::{Duration, SystemTime},
};

use futures::{FutureExt, future::LocalBoxFuture};
use pae_core::{
    BoxError, ModelError, Report,
    run::{AnswerRefusal, Handover, Record, Settings},
};
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityExecutionError, ActivityOptions, ApplicationFailure, MemoValue,
    SyncWorkflowContext, TimeoutType, TimerOptions, WaitConditionOptions, WorkflowCancellationToken,
    WorkflowContext, WorkflowContextView, WorkflowResult,
};

use crate::{
    activities::Activities,
    driver::{Activity, ActivityId, Completion, Driver, HistoryPosition, WorkflowCommand},
    wire::{
        AcceptRequest, ClientCommand, EventPage, ModelCall, Outcome, PAUSED_MEMO, Refusal, Reply, Submission,
    },
};

const LONGEST_ACCEPT: Duration = Duration::from_secs(10);

#[workflow]
#[derive(Default)]
pub struct RunWorkflow {
    /// `None` until a worker has accepted the job.
    driver: Option<Driver>,
    cancelled_early: bool,
    /// Why the retry that this workflow was started for did not take place.
    retry_refusal: Option<Refusal>,
    /// An update has changed the driver since its last turn.
    updated: bool,
}

#[workflow_methods]
impl RunWorkflow {
    #[run(name = "pae.run")]
    pub async fn run(ctx: &mut WorkflowContext<Self>, submission: Submission) -> WorkflowResult<Report> {
        let Submission { launch, change, retry } = submission;
        let request = AcceptRequest {
            settings: launch.settings.clone(),
            has_plan: launch.plan.is_some() || retry.is_some(),
            change,
        };
        let options = ActivityOptions::start_to_close_timeout(LONGEST_ACCEPT);
        let setup = ctx.execute_activity(Activities::accept, request, options).await?;
        let driver = setup.and_then(|setup| match retry {
            None => Driver::start(launch, setup, position_of(ctx)),
            Some(retry) => {
                // The id now stands for this workflow, so even a refused retry must keep the run and end as it had.
                let mut driver = Driver::restore(launch.clone(), retry.records, setup, position_of(ctx))?;
                let refusal = driver.retry(launch.settings, retry.rerun).err();
                ctx.state_mut(|workflow| workflow.retry_refusal = refusal);
                Ok(driver)
            }
        });
        let mut driver = driver.map_err(ApplicationFailure::non_retryable)?;
        if ctx.state(|workflow| workflow.cancelled_early) {
            driver.cancel();
        }
        ctx.state_mut(|workflow| workflow.driver = Some(driver));
        drive(ctx).await
    }

    #[query(name = "report")]
    pub fn report(&self, _ctx: &WorkflowContextView) -> Option<Report> {
        self.driver.as_ref().map(Driver::report)
    }

    #[query(name = "settings")]
    pub fn settings(&self, _ctx: &WorkflowContextView) -> Option<Settings> {
        self.driver.as_ref().map(|driver| driver.settings().clone())
    }

    #[query(name = "events")]
    pub fn events(&self, _ctx: &WorkflowContextView, after: u64) -> EventPage {
        self.driver.as_ref().map(|driver| driver.events(after)).unwrap_or_default()
    }

    #[query(name = "records")]
    pub fn records(&self, _ctx: &WorkflowContextView, after: usize) -> Vec<Record> {
        self.driver.as_ref().map(|driver| driver.records(after)).unwrap_or_default()
    }

    #[query(name = "retry_outcome")]
    pub fn retry_outcome(&self, _ctx: &WorkflowContextView) -> Option<Result<(), Refusal>> {
        self.driver.as_ref().map(|_| self.retry_refusal.clone().map_or(Ok(()), Err))
    }

    #[query(name = "handover")]
    pub fn handover(&self, _ctx: &WorkflowContextView) -> Option<Result<Handover, Refusal>> {
        self.driver.as_ref().map(Driver::handover)
    }

    /// A command that is refused here leaves no trace in the history.
    #[update_validator(command)]
    fn check_command(&self, _ctx: &WorkflowContextView, command: &ClientCommand) -> Result<(), BoxError> {
        match (&self.driver, command) {
            (Some(driver), _) => Ok(driver.check(command)?),
            (None, ClientCommand::Answer { request, .. }) => {
                Err(Refusal::Answer(AnswerRefusal::UnknownRequest(request.clone())).into())
            }
            (None, _) => Ok(()),
        }
    }

    #[update(name = "wish")]
    pub fn command(
        &mut self,
        ctx: &mut SyncWorkflowContext<Self>,
        command: ClientCommand,
    ) -> Option<Refusal> {
        let Some(driver) = &mut self.driver else {
            self.cancelled_early = matches!(command, ClientCommand::Cancel);
            return None;
        };
        self.updated = true;
        driver.execute(position(&ctx.info(), ctx.workflow_time(), ctx.history_length()), command).err()
    }

    #[update(name = "model_call")]
    pub fn model_call(&mut self, ctx: &mut SyncWorkflowContext<Self>, call: ModelCall) -> Option<ModelError> {
        self.updated = true;
        self.driver.as_mut()?.meter(position(&ctx.info(), ctx.workflow_time(), ctx.history_length()), call)
    }
}

type Context = WorkflowContext<RunWorkflow>;

async fn drive(ctx: &Context) -> WorkflowResult<Report> {
    let mut pending = Pending::default();
    let (mut completions, mut was_paused) = (Vec::new(), false);
    loop {
        // Temporal's own cancel closes the workflow. Ours leaves it open, to be resumed.
        let closing = ctx.cancellation_token().is_cancelled();
        let at = position_of(ctx);
        let (commands, paused, report) = ctx.state_mut(|workflow| {
            workflow.updated = false;
            let driver = workflow.driver.as_mut().expect("the driver is set before it is driven");
            if closing {
                driver.cancel();
            }
            let commands = driver.turn(at, completions);
            let is_done = driver.has_ended() || (closing && driver.is_cancelled());
            (commands, driver.is_paused(), is_done.then(|| driver.report()))
        });
        if let Some(mut report) = report {
            if !report.status.is_final() {
                report.reason =
                    Some("its workflow was cancelled, so it cannot be answered or resumed".into());
            }
            return Ok(report);
        }
        commands.into_iter().for_each(|command| pending.execute(ctx, command, at));
        if paused != std::mem::replace(&mut was_paused, paused) {
            ctx.upsert_memo([(PAUSED_MEMO, Some(MemoValue::new(paused)))])?;
        }
        completions = pending.next(ctx, closing).await;
    }
}

/// The activities and timers under way.
#[derive(Default)]
struct Pending {
    /// In the order of their start, and polled in that order, which is the same on replay.
    futures: Vec<LocalBoxFuture<'static, Completion>>,
    cancellations: BTreeMap<ActivityId, WorkflowCancellationToken>,
}

impl Pending {
    fn execute(&mut self, ctx: &Context, command: WorkflowCommand, at: HistoryPosition) {
        // A new token is detached from the workflow's, so that only the driver cancels anything.
        let (ctx, token) = (ctx.clone(), WorkflowCancellationToken::new());
        match command {
            WorkflowCommand::Start(id, activity) => {
                self.cancellations.insert(id, token.clone());
                let work =
                    async move { Completion::ActivityEnded(id, perform(&ctx, *activity, token).await) };
                self.futures.push(work.boxed_local());
            }
            WorkflowCommand::Cancel(id) => {
                self.cancellations.get(&id).into_iter().for_each(WorkflowCancellationToken::cancel)
            }
            WorkflowCommand::Timer(time) => {
                let options =
                    TimerOptions::builder(time.saturating_sub(at.time)).cancellation_token(token).build();
                let timer = async move {
                    ctx.timer(options).await;
                    Completion::TimerFired(time)
                };
                self.futures.push(timer.boxed_local());
            }
        }
    }

    /// Waits until something has happened, an update has come, or the workflow is newly cancelled.
    async fn next(&mut self, ctx: &Context, closing: bool) -> Vec<Completion> {
        let uncancelled = closing.then(WorkflowCancellationToken::new);
        let options = WaitConditionOptions::builder().maybe_cancellation_token(uncancelled).build();
        let mut updated = pin!(ctx.wait_condition_with_options(|workflow| workflow.updated, options));
        let completions = std::future::poll_fn(|cx| {
            let mut completions = Vec::new();
            self.futures
                .retain_mut(|future| future.poll_unpin(cx).map(|ended| completions.push(ended)).is_pending());
            if completions.is_empty() && updated.poll_unpin(cx).is_pending() {
                return Poll::Pending;
            }
            Poll::Ready(completions)
        })
        .await;
        for completion in &completions {
            if let Completion::ActivityEnded(id, _) = completion {
                self.cancellations.remove(id);
            }
        }
        completions
    }
}

/// Runs an activity once. Whether it may run again is for the driver to say.
async fn perform(ctx: &Context, activity: Activity, cancellation: WorkflowCancellationToken) -> Reply {
    let queue = activity.queue.unwrap_or_else(|| ctx.task_queue().to_owned());
    let options = ActivityOptions::with_start_to_close_timeout(activity.start_to_close_timeout)
        .task_queue(queue.clone())
        .schedule_to_start_timeout(activity.schedule_to_start_timeout)
        .heartbeat_timeout(activity.heartbeat_timeout)
        .retry_policy(RetryPolicy::builder().maximum_attempts(1).build())
        .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
        .cancellation_token(cancellation)
        .summary(activity.summary)
        .build();
    let error = match ctx.execute_activity(Activities::perform, activity.task, options).await {
        Ok(reply) => return reply,
        Err(error) => error,
    };
    Reply::from(match (&error, error.as_timeout().map(|timeout| timeout.timeout_type())) {
        // An activity that has begun meets a cancel with a reply of its own.
        (ActivityExecutionError::Cancelled(_), _) => Outcome::NotStarted("it was cancelled".into()),
        (ActivityExecutionError::Serialization(error), _) => {
            Outcome::Unusable(format!("the call ended, but its result cannot be read: {error}"))
        }
        (_, Some(TimeoutType::ScheduleToStart)) => {
            Outcome::NotStarted(format!("no worker took it from task queue `{queue}`"))
        }
        (_, Some(_)) => Outcome::Lost("its worker went silent during the call".into()),
        (_, None) => {
            let cause =
                error.cause().map_or_else(|| error.to_string(), |cause| cause.failure().message.clone());
            Outcome::Lost(format!("its worker failed: {cause}"))
        }
    })
}

fn position_of(ctx: &Context) -> HistoryPosition {
    position(&ctx.info(), ctx.workflow_time(), ctx.history_length())
}

fn position(info: &WorkflowContextView, now: Option<SystemTime>, events: u32) -> HistoryPosition {
    let time = now.zip(info.start_time()).and_then(|(now, start)| now.duration_since(start).ok());
    HistoryPosition { time: time.unwrap_or_default(), events, workflow_start: info.start_time() }
}
