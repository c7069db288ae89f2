//! A call's time-out, which does not count the time that the tool says it spent waiting for its turn.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Duration};

use pae_core::{Context, Tool, ToolError};
use serde_json::Value;
use tokio::time::sleep;

pub(super) async fn call_within(
    timeout: Duration,
    tool: &Tool,
    params: Arc<Value>,
    context: Context,
) -> Result<Value, ToolError> {
    let mut call = pin!(tool.call(params, context.clone()));
    let mut timer = pin!(sleep(timeout));
    poll_fn(|task| {
        if let Poll::Ready(outcome) = call.as_mut().poll(task) {
            return Poll::Ready(outcome);
        } else if context.take_timeout_restart() {
            timer.set(sleep(timeout));
        }
        timer.as_mut().poll(task).map(|()| Err(ToolError::timed_out(timeout)))
    })
    .await
}
