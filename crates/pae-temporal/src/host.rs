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
    wire::{ModelCall, UsageDelta},
    workflow::RunWorkflow,
};

const MOST_WARNINGS: usize = 10;
const LONGEST_WARNING: usize = 1000;
/// Temporal takes ten updates at once for a workflow, and the workflow's worker may have to be replaced first.
const LONGEST_ASKING: Duration = Duration::from_secs(300);

pub(crate) struct ActivityHost {
    engine: Engine,
    activity: ActivityContext,
    prepaid: AtomicBool,
    /// What the workflow has yet to hear of.
    usage: Mutex<UsageDelta>,
}

impl ActivityHost {
    pub(crate) fn new(engine: Engine, activity: ActivityContext, prepaid: bool) -> Self {
        Self { engine, activity, prepaid: prepaid.into(), usage: Mutex::default() }
    }

    pub(crate) fn take_usage(&self) -> UsageDelta {
        std::mem::take(&mut self.usage())
    }

    fn usage(&self) -> MutexGuard<'_, UsageDelta> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn ask(&self, caller: &Context) -> Result<(), ModelError> {
        let Some(workflow) = self.activity.workflow_handle::<RunWorkflow>() else {
            return Err(ModelError::new(ModelErrorKind::Invalid, "the call belongs to no run"));
        };
        let call = ModelCall { ticket: caller.ticket(), usage: self.take_usage() };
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
        let reply = self.engine.services().complete(request, on_text).await?;
        reply.warnings.iter().for_each(|warning| self.warn(caller, warning.clone()));
        let tokens = &mut self.usage().tokens;
        tokens.input = tokens.input.saturating_add(reply.tokens.input);
        tokens.output = tokens.output.saturating_add(reply.tokens.output);
        Ok(reply)
    }

    fn warn(&self, _: &Context, mut message: String) {
        truncate::clip(&mut message, LONGEST_WARNING);
        let warnings = &mut self.usage().warnings;
        if warnings.len() < MOST_WARNINGS && !warnings.contains(&message) {
            warnings.push(message);
        }
    }
}
