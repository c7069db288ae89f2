//! `approve`, `deny`, `answer` and `settle`. They record answers, and run no step.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, stream};
use pae::{Answer, Request, RequestId, RequestKind, RunId};
use serde_json::{Value, json};

use super::stored::confirm;
use crate::{
    args::{Common, DecisionArgs, RequestArgs, SignatureArgs},
    backend,
    exit::{Failure, Outcome},
    text,
};

/// Answers that are stored together share a sync. Temporal takes ten at once for a run.
const AT_ONCE: usize = 8;

pub(super) async fn one(common: &Common, args: RequestArgs, answer: Answer) -> Outcome {
    let RequestArgs { run, request, signature } = args;
    several(common, DecisionArgs { run, requests: vec![request], all: false, tool: None, signature }, answer)
        .await
}

pub(super) async fn approve(common: &Common, args: DecisionArgs, params: Option<Value>) -> Outcome {
    if params.is_some() && args.requests.len() > 1 {
        return Err(Failure::refused("--params edits one call: name one request"));
    }
    several(common, args, params.into_iter().fold(Answer::Approve, Answer::with_params)).await
}

pub(super) async fn several(common: &Common, args: DecisionArgs, answer: Answer) -> Outcome {
    let (run, answer) = (RunId::from(args.run.as_str()), args.signature.sign(answer));
    let explain = |error| backend::explain(common, &args.run, error);
    let runs = backend::runs(common).await?;
    let mut ids = Vec::from_iter(args.requests.iter().map(|id| RequestId::from(id.as_str())));
    if ids.len() != 1 {
        let open = runs.report(&run).await.map_err(explain)?.requests;
        ids = if args.all { approvals(&args, &open)? } else { checked(common, &run, ids, &open, &answer)? };
    }

    let answering = stream::iter(&ids).map(|id| runs.answer(&run, id, answer.clone())).buffered(AT_ONCE);
    let mut errors = answering.collect::<Vec<_>>().await.into_iter().filter_map(Result::err);
    if let Some(error) = errors.next() {
        let (failure, recorded) = (explain(error), ids.len() - 1 - errors.count());
        return Err(if recorded == 0 {
            failure
        } else {
            failure.advise(format!("{recorded} of the {} answers were recorded.", ids.len()))
        });
    }
    let mut recorded = json!({"run_id": run, "requests": ids, "answer": answer.choice()});
    let mut what = format!("Recorded {}", text::count(ids.len(), "answer"));
    if let [only] = &ids[..] {
        (recorded["request"], what) = (json!(only), "Recorded".into());
    }
    let resume = common.command("resume", &[&args.run], "");
    confirm(
        common,
        &recorded,
        &format!("{what}. Unless the run is still going, carry on with:\n    {resume}"),
    )
}

fn approvals(args: &DecisionArgs, open: &[Request]) -> Result<Vec<RequestId>, Failure> {
    let is_wanted = |request: &&Request| {
        request.kind == RequestKind::Approval
            && (args.tool.is_none() || request.tool.as_deref() == args.tool.as_deref())
    };
    let ids = Vec::from_iter(open.iter().filter(is_wanted).map(|request| request.id.clone()));
    let of_tool = args.tool.as_ref().map(|tool| format!(" of `{tool}`")).unwrap_or_default();
    if ids.is_empty() {
        return Err(Failure::refused(format!(
            "run `{}` has no call{of_tool} that waits for approval",
            args.run
        )));
    }
    Ok(ids)
}

/// One slip refuses all, before anything is recorded.
fn checked(
    common: &Common,
    run: &RunId,
    mut ids: Vec<RequestId>,
    open: &[Request],
    answer: &Answer,
) -> Result<Vec<RequestId>, Failure> {
    let open = HashMap::<_, _>::from_iter(open.iter().map(|request| (&request.id, request)));
    let mut seen = HashSet::new();
    ids.retain(|id| seen.insert(id.clone()));
    for id in &ids {
        let refusal = match open.get(id).map(|request| request.accepts(answer)) {
            Some(Ok(())) => continue,
            Some(Err(why)) => pae::Error::WrongAnswer(why),
            None => pae::Error::UnknownRequest { run: run.clone(), request: id.clone() },
        };
        return Err(backend::explain(common, run.as_str(), refusal).advise("Nothing was recorded."));
    }
    Ok(ids)
}

impl SignatureArgs {
    pub(crate) fn sign(&self, answer: Answer) -> Answer {
        let name = self
            .by
            .clone()
            .or_else(|| ["USER", "USERNAME"].into_iter().find_map(|name| std::env::var(name).ok()));
        let answer = name.into_iter().fold(answer, Answer::by);
        self.reason.iter().fold(answer, Answer::with_reason)
    }
}
