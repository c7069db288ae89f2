//! A run's events as server-sent events. They are read from the store as the client takes them, so a slow client
//! holds up no run and fills no queue.

use std::sync::Arc;

use axum::{
    extract::State,
    http::HeaderMap,
    response::{
        IntoResponse,
        sse::{self, KeepAlive, Sse},
    },
};
use futures::{StreamExt, TryStreamExt};
use pae_core::{EventKind, RunId};
use serde::Deserialize;

use super::extract::{Path, Query, Viewer};
use crate::{app::App, problem::Problem};

#[derive(Deserialize)]
pub(super) struct Start {
    #[serde(default)]
    after: u64,
}

pub(super) async fn stream(
    State(app): State<Arc<App>>,
    Viewer(user): Viewer,
    Path(run): Path<RunId>,
    Query(start): Query<Start>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    let after = match headers.get("last-event-id").filter(|id| !id.is_empty()) {
        Some(id) => (id.to_str().ok().and_then(|id| id.parse().ok()))
            .ok_or_else(|| Problem::bad_request("`Last-Event-ID` must be the number of an event"))?,
        None => start.after,
    };
    let permit = app.stream_permit()?;
    // An unknown run must be refused before the stream's status is sent.
    user.runs.report(&run).await?;
    let events = user.runs.watch(&run, after).map_err(axum::Error::new).map(move |event| {
        let (_held, event) = (&permit, event?);
        let message = match event.kind {
            EventKind::AnswerText { .. } => sse::Event::default(),
            _ => sse::Event::default().id(event.seq.to_string()),
        };
        message.json_data(event)
    });
    Ok(Sse::new(events.take_until(app.supervisor.shutting_down())).keep_alive(KeepAlive::default()))
}
