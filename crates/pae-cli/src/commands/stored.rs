//! The commands that change the store and run no step: cancelling and clearing out.

use std::time::Duration;

use serde_json::json;

use crate::{
    args::Common,
    backend,
    exit::{Exit, Outcome},
    output, text,
};

pub(super) async fn cancel(common: &Common, run: &str) -> Outcome {
    let report = backend::runs(common).await?.cancel(&run.into()).await;
    let status = report.map_err(|error| backend::explain(common, run, error))?.status;
    let message = if status.is_final() {
        format!("run {run} had already ended as {status}")
    } else {
        format!("Cancelled. To carry on:\n    {}", common.command("resume", &[run], ""))
    };
    confirm(common, &json!({"run_id": run, "status": status}), &message)
}

pub(super) async fn delete(common: &Common, run: &str) -> Outcome {
    backend::store(common)?.delete(run).await.map_err(|error| backend::explain(common, run, error))?;
    confirm(common, &json!({"deleted": [run]}), &format!("deleted run {run}"))
}

pub(super) async fn prune(common: &Common, age: Duration) -> Outcome {
    let deleted = backend::store(common)?.prune(age).await?;
    confirm(common, &json!({"deleted": deleted}), &format!("deleted {}", text::count(deleted.len(), "run")))
}

pub(super) async fn forget(common: &Common) -> Outcome {
    let forgotten = backend::store(common)?.forget().await?;
    confirm(common, &json!({"forgotten": forgotten}), &format!("forgot {}", text::count(forgotten, "run")))
}

/// A confirmation is no result, so as text it goes to standard error.
pub(super) fn confirm(common: &Common, json: &serde_json::Value, message: &str) -> Outcome {
    if common.json {
        output::json(json)?;
    } else if !common.quiet {
        output::note(message);
    }
    Ok(Exit::Done)
}
