//! Listing the open requests of a scope, and answering them.

use std::sync::Arc;

use axum::{Json, extract::State};
use futures::{StreamExt, stream};
use pae_core::{Answer, EventKind, RequestFilter, RequestId, RunId};
use pae_exec::Error;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::extract::{Answerer, Body, Page, Path, Viewer};
use crate::{app::App, auth::User, problem::Problem};

const MOST_ANSWERS: usize = 1000;
/// Answers that are stored together share a sync. Temporal takes ten at once for a run.
const ANSWERS_AT_ONCE: usize = 8;

pub(super) async fn list(Viewer(user): Viewer, page: Page) -> Result<Json<Value>, Problem> {
    let mut filter = RequestFilter::default();
    filter.limit = page.fetch();
    if let Some(cursor) = &page.cursor {
        let (request, run) =
            cursor.split_once('.').ok_or(Problem::bad_request("`cursor` must be a page's `next`"))?;
        filter.after = Some((run.into(), request.into()));
    }
    let mut requests = user.runs.requests(&filter).await?;
    let next = page.cut(&mut requests).map(|last| format!("{}.{}", last.request.id, last.run_id));
    Ok(Json(json!({"requests": requests, "next": next})))
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Approve,
    Deny,
    Text,
    Retry,
    Done,
    Failed,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Reply {
    answer: Choice,
    params: Option<Value>,
    reason: Option<String>,
    text: Option<String>,
    result: Option<Value>,
}

impl Reply {
    fn into_answer(self, by: &User) -> Result<Answer, Problem> {
        let answer = match (self.answer, self.text, self.result) {
            (Choice::Approve, None, None) => Answer::Approve,
            (Choice::Deny, None, None) => Answer::Deny,
            (Choice::Retry, None, None) => Answer::Retry,
            (Choice::Failed, None, None) => Answer::Failed,
            (Choice::Text, Some(text), None) => Answer::Text(text),
            (Choice::Done, None, result) => Answer::Done(result.unwrap_or_default()),
            _ => {
                return Err(Problem::bad_request(
                    "the answer `text` needs `text`, and only `done` takes `result`",
                ));
            }
        };
        let answer = self.params.into_iter().fold(answer, Answer::with_params);
        Ok(self.reason.into_iter().fold(answer, Answer::with_reason).by(&by.name))
    }
}

/// A cluster forgets the answers of a run that has ended, so its events tell a second answer from a wrong id.
async fn record(user: &User, run: &RunId, id: &RequestId, answer: Answer) -> Result<(), Problem> {
    let outcome = user.runs.answer(run, id, answer).await;
    if matches!(outcome, Err(Error::UnknownRequest { .. })) {
        let events = user.runs.events(run, 0).await?;
        if events.iter().any(|event| matches!(&event.kind, EventKind::Asked { request } if request.id == *id))
        {
            return Err(Problem::conflict(format!("request `{id}` has been answered or withdrawn")));
        }
    }
    Ok(outcome?)
}

pub(super) async fn answer(
    State(app): State<Arc<App>>,
    Answerer(user): Answerer,
    Path((run, request)): Path<(RunId, RequestId)>,
    Body(reply): Body<Reply>,
) -> Result<Json<Value>, Problem> {
    let recorded = json!({"run_id": run, "request": request, "answer": reply.answer});
    record(&user, &run, &request, reply.into_answer(&user)?).await?;
    app.supervisor.answered(user.key(&run));
    Ok(Json(recorded))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Replies {
    answers: Vec<AddressedReply>,
}

#[derive(Deserialize)]
struct AddressedReply {
    request: RequestId,
    /// A flattened [`Reply`] would let unknown fields pass.
    #[serde(flatten)]
    reply: Map<String, Value>,
}

/// An answer that is refused, as one is if somebody else was first, stops no other.
pub(super) async fn answer_several(
    State(app): State<Arc<App>>,
    Answerer(user): Answerer,
    Path(run): Path<RunId>,
    Body(Replies { answers }): Body<Replies>,
) -> Result<Json<Value>, Problem> {
    if !(1..=MOST_ANSWERS).contains(&answers.len()) {
        return Err(Problem::bad_request(format!("`answers` must hold 1 to {MOST_ANSWERS} answers")));
    }
    let read = |AddressedReply { request, reply }| {
        let reply = Reply::deserialize(reply)
            .map_err(|error| Problem::bad_request(format!("in the answer to `{request}`: {error}")))?;
        Ok((request, reply.into_answer(&user)?))
    };
    let answers = answers.into_iter().map(read).collect::<Result<Vec<_>, Problem>>()?;
    // An unknown run is the fault of the whole request.
    user.runs.settings(&run).await?;

    let (user, run) = (&user, &run);
    let send = |(request, answer)| async move { (record(user, run, &request, answer).await, request) };
    let mut outcomes = stream::iter(answers).map(send).buffered(ANSWERS_AT_ONCE);
    let (mut recorded, mut refused) = (Vec::new(), Vec::new());
    while let Some((outcome, request)) = outcomes.next().await {
        match outcome {
            Ok(()) => recorded.push(request),
            Err(why) => {
                refused
                    .push(json!({"request": request, "status": why.status.as_u16(), "detail": why.detail}));
            }
        }
    }
    if !recorded.is_empty() {
        app.supervisor.answered(user.key(run));
    }
    Ok(Json(json!({"run_id": run, "recorded": recorded, "refused": refused})))
}
