//! The driver's side of a context inside an activity. The workflow is asked before each model call, so that the
//! calls of all workers count against one budget.

use std::{
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use pae_core::{
    Context, Host, ModelError, ModelErrorKind, ModelProfile, ModelReply, ModelRequest, ModelRole, TextSink,
};
use pae_exec::Engine;
use temporalio_client::{RetryOptions, RpcOptions, WorkflowExecuteUpdateOptions};
use temporalio_sdk::activities::ActivityContext;

use crate::{
    Error, truncate,
    wire::{ModelCall, Task, UsageDelta},
    workflow::RunWorkflow,
};

const LARGEST_CALLS: usize = 128 << 10;
const MOST_WARNINGS: usize = 10;
const LONGEST_WARNING: usize = 1000;
/// Temporal takes ten updates at once for a workflow, and the workflow's worker may have to be replaced first.
const LONGEST_ASKING: Duration = Duration::from_secs(300);

pub(crate) struct ActivityHost {
    engine: Engine,
    activity: ActivityContext,
    prepaid: AtomicBool,
    /// How many bytes of prompts and replies one message to the workflow may have.
    call_bytes: usize,
    /// What the workflow has yet to hear of.
    usage: Mutex<UsageDelta>,
}

impl ActivityHost {
    pub(crate) fn new(engine: Engine, activity: ActivityContext, task: &Task) -> Self {
        let call_bytes = if task.keep_calls { LARGEST_CALLS } else { 0 };
        Self { engine, activity, prepaid: task.prepaid.into(), call_bytes, usage: Mutex::default() }
    }

    /// Its prompts and replies take at most `bytes`.
    pub(crate) fn take_usage(&self, bytes: usize) -> UsageDelta {
        let mut usage = std::mem::take(&mut *self.usage());
        truncate::model_calls(&mut usage.calls, bytes.min(self.call_bytes));
        usage
    }

    fn usage(&self) -> MutexGuard<'_, UsageDelta> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn ask(&self, caller: &Context) -> Result<(), ModelError> {
        let Some(workflow) = self.activity.workflow_handle::<RunWorkflow>() else {
            return Err(ModelError::new(ModelErrorKind::Invalid, "the call belongs to no run"));
        };
        let call = ModelCall { ticket: caller.ticket(), usage: self.take_usage(LARGEST_CALLS) };
        let retries = RetryOptions::builder().max_elapsed_time(Some(LONGEST_ASKING)).max_retries(0).build();
        let rpc = RpcOptions::builder().retry_options(retries).build();
        let options = WorkflowExecuteUpdateOptions::builder().rpc_options(rpc).build();
        match workflow.execute_update(RunWorkflow::model_call, call, options).await {
            Ok(refusal) => refusal.map_or(Ok(()), Err),
            Err(error) => {
                let error = Error::temporal("the run's budget could not be asked", &error);
                Err(ModelError::new(ModelErrorKind::Transient, error))
            }
        }
    }
}

#[async_trait]
impl Host for ActivityHost {
    fn model_profile(&self, role: ModelRole) -> Option<ModelProfile> {
        self.engine.services().model_profile(role)
    }

    async fn complete(
        &self,
        caller: &Context,
        request: &ModelRequest,
        on_text: TextSink<'_>,
    ) -> Result<ModelReply, ModelError> {
        if !self.prepaid.swap(false, Ordering::Relaxed) {
            self.ask(caller).await?;
        }
        let call = self.engine.services().call_model(request, on_text, &|_| {}).await;
        let (outcome, mut usage) = (call.outcome.clone(), self.usage());
        if let Ok(reply) = &outcome {
            usage.tokens.input = usage.tokens.input.saturating_add(reply.tokens.input);
            usage.tokens.output = usage.tokens.output.saturating_add(reply.tokens.output);
        }
        usage.calls.push(call);
        outcome
    }

    fn warn(&self, _: &Context, mut message: String) {
        truncate::clip(&mut message, LONGEST_WARNING);
        let warnings = &mut self.usage().warnings;
        if warnings.len() < MOST_WARNINGS && !warnings.contains(&message) {
            warnings.push(message);
        }
    }
}
