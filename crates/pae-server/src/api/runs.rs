//! Starting, listing, showing, cancelling, resuming and retrying runs.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header::LOCATION},
    response::{IntoResponse, Response},
};
use pae_core::{
    PlanDraft, Report, RunFilter, RunId, RunStatus, StepId,
    run::{SettingsChange, Strategy},
};
use pae_exec::{Job, Resume, Retry};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::extract::{Body, Page, Path, Query, Runner, Viewer, Wait};
use crate::{
    Right,
    app::{App, path_segment},
    auth::User,
    problem::Problem,
};

/// Unknown fields are refused, so that a client who sends `allow` or `model` learns that they have no effect.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NewRun {
    goal: Option<String>,
    plan: Option<Value>,
    inputs: Option<Map<String, Value>>,
    run_id: Option<RunId>,
    after: Option<RunId>,
    strategy: Option<Strategy>,
    review: Option<bool>,
}

pub(super) async fn start(
    State(app): State<Arc<App>>,
    Runner(user): Runner,
    Wait(wait): Wait,
    Body(new): Body<NewRun>,
) -> Result<Response, Problem> {
    if new.after.is_some() {
        // A follow-up can repeat whatever the earlier run saw.
        user.require(Right::View)?;
    }
    let inputs = new.inputs.unwrap_or_default();
    let job = match (new.goal, new.plan) {
        (Some(goal), None) => {
            inputs.into_iter().fold(app.goal_job(goal)?, |job, (name, value)| job.input(name, value))
        }
        (None, Some(plan)) => app.plan_job(read_plan(&app, plan)?, inputs)?,
        _ => return Err(Problem::bad_request("give either `goal` or `plan`")),
    };
    let mut change = SettingsChange::default();
    // A client may ask for a review, but not do without one that the server wants.
    (change.strategy, change.review) = (new.strategy, new.review.filter(|review| *review));
    let job = new.run_id.into_iter().fold(job.change(change), Job::id);
    let job = new.after.into_iter().fold(job, Job::after);
    let (run, completion) = app.supervisor.start(&user.scope, job).await?;
    let report = app.report(&user, &run, Some(completion), wait).await?;
    let location = format!("/v1/runs/{}", path_segment(&run));
    Ok((StatusCode::CREATED, [(LOCATION, location)], Json(&*report)).into_response())
}

/// A plan itself, or the name of a saved one.
fn read_plan(app: &App, plan: Value) -> Result<PlanDraft, Problem> {
    match plan {
        Value::String(name) => app.saved_plan(&name),
        plan => Ok(PlanDraft::from_value(plan)?),
    }
}

#[derive(Deserialize)]
pub(super) struct Search {
    #[serde(default)]
    search: String,
    status: Option<RunStatus>,
}

pub(super) async fn list(
    Viewer(user): Viewer,
    page: Page,
    Query(query): Query<Search>,
) -> Result<Json<Value>, Problem> {
    let mut filter = RunFilter::search(query.search);
    (filter.status, filter.limit, filter.after) =
        (query.status, page.fetch(), page.cursor.clone().map(RunId::from));
    let mut runs = user.runs.list(&filter).await?;
    let next = page.cut(&mut runs).map(|last| last.run_id.clone());
    Ok(Json(json!({"runs": runs, "next": next})))
}

pub(super) async fn show(
    State(app): State<Arc<App>>,
    Viewer(user): Viewer,
    Path(run): Path<RunId>,
    Wait(wait): Wait,
) -> Result<Response, Problem> {
    let _permit = (!wait.is_zero()).then(|| app.stream_permit()).transpose()?;
    Ok(Json(&*app.report(&user, &run, None, wait).await?).into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NoFields {}

pub(super) async fn cancel(
    State(app): State<Arc<App>>,
    Runner(user): Runner,
    Path(run): Path<RunId>,
    _: Body<NoFields>,
) -> Result<Response, Problem> {
    Ok(as_seen_by(&user, &app.cancel(&user, &run).await?))
}

pub(super) async fn resume(
    State(app): State<Arc<App>>,
    Runner(user): Runner,
    Path(run): Path<RunId>,
    Wait(wait): Wait,
    _: Body<NoFields>,
) -> Result<Response, Problem> {
    let so_far = user.runs.report(&run).await?;
    if so_far.status.is_final() {
        return Ok(as_seen_by(&user, &so_far));
    }
    let (key, resume) = (user.key(&run), Resume::new(&run));
    let completion =
        app.supervisor.take_up(&key, |runs| async move { Ok(runs.resume(resume).await?) }).await?;
    Ok(as_seen_by(&user, &*app.report(&user, &run, Some(completion), wait).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rerun {
    from: Option<StepId>,
    plan: Option<Value>,
}

pub(super) async fn retry(
    State(app): State<Arc<App>>,
    Runner(user): Runner,
    Path(run): Path<RunId>,
    Wait(wait): Wait,
    Body(Rerun { from, plan }): Body<Rerun>,
) -> Result<Response, Problem> {
    let mut retry = from.into_iter().fold(Retry::new(&run), |retry, step| retry.from(step));
    if let Some(plan) = plan {
        // Whoever allowed a tool did so for another plan.
        retry = retry.plan(read_plan(&app, plan)?).settings(|settings| settings.allow.clear());
    }
    let key = user.key(&run);
    // A client can see that a run has ended a moment before its task lets go of it.
    if let Some(completion) = app.supervisor.completion(&key)
        && user.runs.report(&run).await?.status.is_final()
    {
        drop(completion.await);
    }
    let completion = app.supervisor.take_up(&key, |runs| async move { Ok(runs.retry(retry).await?) }).await?;
    Ok(as_seen_by(&user, &*app.report(&user, &run, Some(completion), wait).await?))
}

/// Acting on a run must not be a way to read it.
fn as_seen_by(user: &User, report: &Report) -> Response {
    if user.can(Right::View) {
        Json(report).into_response()
    } else {
        Json(json!({"run_id": report.run_id, "status": report.status})).into_response()
    }
}
