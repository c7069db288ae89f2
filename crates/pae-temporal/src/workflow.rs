//! The workflow of a run. It carries out the driver's orders with the SDK, and decides nothing itself.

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
    run::{Launch, Settings},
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
    driver::{Activity, ActivityId, Driver, Happening, Moment, Order},
    wire::{AT_REST, Application, Ending, ModelCall, Refusal, Reply, Wish},
};

const LONGEST_ACCEPT: Duration = Duration::from_secs(10);

#[workflow]
#[derive(Default)]
pub struct RunWorkflow {
    /// `None` until a worker has accepted the job.
    driver: Option<Driver>,
    cancelled_early: bool,
    /// An update has changed the driver since its last turn.
    stirred: bool,
}

#[workflow_methods]
impl RunWorkflow {
    #[run(name = "pae.run")]
    pub async fn run(ctx: &mut WorkflowContext<Self>, launch: Launch) -> WorkflowResult<Report> {
        let application = Application { settings: launch.settings.clone(), has_plan: launch.plan.is_some() };
        let options = ActivityOptions::start_to_close_timeout(LONGEST_ACCEPT);
        let terms = ctx.execute_activity(Activities::accept, application, options).await?;
        let driver = terms.and_then(|terms| Driver::start(launch, terms, moment_of(ctx)));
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

    /// A wish that is refused here leaves no trace in the history.
    #[update_validator(wish)]
    fn check_wish(&self, _ctx: &WorkflowContextView, wish: &Wish) -> Result<(), BoxError> {
        match (&self.driver, wish) {
            (Some(driver), _) => Ok(driver.check(wish)?),
            (None, Wish::Answer { request, .. }) => Err(Refusal::UnknownRequest(request.clone()).into()),
            (None, _) => Ok(()),
        }
    }

    #[update(name = "wish")]
    pub fn wish(&mut self, ctx: &mut SyncWorkflowContext<Self>, wish: Wish) -> Option<Refusal> {
        let Some(driver) = &mut self.driver else {
            self.cancelled_early = matches!(wish, Wish::Cancel);
            return None;
        };
        self.stirred = true;
        driver.grant(moment(&ctx.info(), ctx.workflow_time(), ctx.history_length()), wish).err()
    }

    #[update(name = "model_call")]
    pub fn model_call(&mut self, ctx: &mut SyncWorkflowContext<Self>, call: ModelCall) -> Option<ModelError> {
        self.stirred = true;
        self.driver.as_mut()?.meter(moment(&ctx.info(), ctx.workflow_time(), ctx.history_length()), call)
    }
}

type Context = WorkflowContext<RunWorkflow>;

async fn drive(ctx: &Context) -> WorkflowResult<Report> {
    let mut pending = Pending::default();
    let (mut happenings, mut was_at_rest) = (Vec::new(), false);
    loop {
        // Temporal's own cancel closes the workflow. Ours leaves it open, to be resumed.
        let closing = ctx.cancellation_token().is_cancelled();
        let at = moment_of(ctx);
        let (orders, at_rest, report) = ctx.state_mut(|workflow| {
            workflow.stirred = false;
            let driver = workflow.driver.as_mut().expect("the driver is set before it is driven");
            if closing {
                driver.cancel();
            }
            let orders = driver.turn(at, happenings);
            let is_done = driver.has_ended() || (closing && driver.is_cancelled());
            (orders, driver.is_at_rest(), is_done.then(|| driver.report()))
        });
        if let Some(mut report) = report {
            if !report.status.is_final() {
                report.reason =
                    Some("its workflow was cancelled, so it cannot be answered or resumed".into());
            }
            return Ok(report);
        }
        orders.into_iter().for_each(|order| pending.carry_out(ctx, order, at));
        if at_rest != std::mem::replace(&mut was_at_rest, at_rest) {
            ctx.upsert_memo([(AT_REST, Some(MemoValue::new(at_rest)))])?;
        }
        happenings = pending.next(ctx, closing).await;
    }
}

/// The activities and timers under way.
#[derive(Default)]
struct Pending {
    /// In the order of their start, and polled in that order, which is the same on replay.
    futures: Vec<LocalBoxFuture<'static, Happening>>,
    recalls: BTreeMap<ActivityId, WorkflowCancellationToken>,
}

impl Pending {
    fn carry_out(&mut self, ctx: &Context, order: Order, at: Moment) {
        // A new token is detached from the workflow's, so that only the driver cancels anything.
        let (ctx, token) = (ctx.clone(), WorkflowCancellationToken::new());
        match order {
            Order::Start(id, activity) => {
                self.recalls.insert(id, token.clone());
                let work = async move { Happening::Ended(id, perform(&ctx, *activity, token).await) };
                self.futures.push(work.boxed_local());
            }
            Order::Cancel(id) => {
                self.recalls.get(&id).into_iter().for_each(WorkflowCancellationToken::cancel)
            }
            Order::Timer(time) => {
                let options =
                    TimerOptions::builder(time.saturating_sub(at.time)).cancellation_token(token).build();
                let timer = async move {
                    ctx.timer(options).await;
                    Happening::Rang(time)
                };
                self.futures.push(timer.boxed_local());
            }
        }
    }

    /// Waits until something has happened, an update has come, or the workflow is newly cancelled.
    async fn next(&mut self, ctx: &Context, closing: bool) -> Vec<Happening> {
        let deaf = closing.then(WorkflowCancellationToken::new);
        let options = WaitConditionOptions::builder().maybe_cancellation_token(deaf).build();
        let mut stirred = pin!(ctx.wait_condition_with_options(|workflow| workflow.stirred, options));
        let happenings = std::future::poll_fn(|cx| {
            let mut happenings = Vec::new();
            self.futures
                .retain_mut(|future| future.poll_unpin(cx).map(|ended| happenings.push(ended)).is_pending());
            if happenings.is_empty() && stirred.poll_unpin(cx).is_pending() {
                return Poll::Pending;
            }
            Poll::Ready(happenings)
        })
        .await;
        for happening in &happenings {
            if let Happening::Ended(id, _) = happening {
                self.recalls.remove(id);
            }
        }
        happenings
    }
}

/// Runs an activity once. Whether it may run again is for the driver to say.
async fn perform(ctx: &Context, activity: Activity, recall: WorkflowCancellationToken) -> Reply {
    let queue = activity.queue.unwrap_or_else(|| ctx.task_queue().to_owned());
    let options = ActivityOptions::with_start_to_close_timeout(activity.longest_at_work)
        .task_queue(queue.clone())
        .schedule_to_start_timeout(activity.longest_in_queue)
        .heartbeat_timeout(activity.longest_silence)
        .retry_policy(RetryPolicy::builder().maximum_attempts(1).build())
        .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
        .cancellation_token(recall)
        .summary(activity.summary)
        .build();
    let error = match ctx.execute_activity(Activities::perform, activity.task, options).await {
        Ok(reply) => return reply,
        Err(error) => error,
    };
    Reply::from(match (&error, error.as_timeout().map(|timeout| timeout.timeout_type())) {
        // An activity that has begun meets a cancel with a reply of its own.
        (ActivityExecutionError::Cancelled(_), _) => Ending::NotStarted("it was cancelled".into()),
        (ActivityExecutionError::Serialization(error), _) => {
            Ending::Unusable(format!("the call ended, but its result cannot be read: {error}"))
        }
        (_, Some(TimeoutType::ScheduleToStart)) => {
            Ending::NotStarted(format!("no worker took it from task queue `{queue}`"))
        }
        (_, Some(_)) => Ending::Lost("its worker went silent during the call".into()),
        (_, None) => {
            let cause =
                error.cause().map_or_else(|| error.to_string(), |cause| cause.failure().message.clone());
            Ending::Lost(format!("its worker failed: {cause}"))
        }
    })
}

fn moment_of(ctx: &Context) -> Moment {
    moment(&ctx.info(), ctx.workflow_time(), ctx.history_length())
}

fn moment(info: &WorkflowContextView, now: Option<SystemTime>, events: u32) -> Moment {
    let time = now.zip(info.start_time()).and_then(|(now, start)| now.duration_since(start).ok());
    Moment { time: time.unwrap_or_default(), events }
}
