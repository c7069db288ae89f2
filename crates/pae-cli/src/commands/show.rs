//! `show` and `runs`, which only look.

use console::Alignment::{Left, Right};
use pae::{Report, RunFilter, RunStatus, RunSummary};

use crate::{
    args::{Common, RunsArgs, ShowArgs},
    backend,
    exit::{Exit, Failure, Outcome},
    files, output, text, view,
};

pub(super) async fn show(common: &Common, args: ShowArgs) -> Outcome {
    let (runs, id) = (backend::runs(common).await?, args.run.as_str().into());
    let explain = |error| backend::explain(common, &args.run, error);
    if args.events {
        let lines: String =
            runs.events(&id, 0).await.map_err(explain)?.iter().map(output::json_line).collect();
        return output::write(&[&lines]).map(|()| Exit::Done);
    }
    let report = runs.report(&id).await.map_err(explain)?;
    if let Some(path) = &args.recording {
        let (records, settings) =
            (runs.records(&id).await.map_err(explain)?, runs.settings(&id).await.map_err(explain)?);
        return super::replay::record(common, path, &records, &settings, &report).await;
    }
    let has_calls = (args.calls || args.html.is_some()) && report.usage.model_calls > 0;
    let calls = if has_calls { runs.model_calls(&id).await.map_err(explain)? } else { Vec::new() };
    match &args.html {
        Some(path) if files::is_standard_stream(path) => {
            output::text(&pae_report::html_with_calls(&report, &calls))?
        }
        Some(path) => {
            files::write(path, &pae_report::html_with_calls(&report, &calls))?;
            if common.json {
                output::json(&report)?;
            }
        }
        None if args.calls && common.json => output::json(&calls)?,
        None if args.calls && calls.is_empty() => output::note("no model calls"),
        None if args.calls => output::text(&pae_report::model_calls(&calls))?,
        None if args.markdown => output::text(&pae_report::markdown(&report))?,
        None if args.mermaid => output::text(&pae_report::mermaid(&report))?,
        None if args.plan => {
            let none = || Failure::refused(format!("run `{}` has no plan", args.run));
            output::json(&report.plan().ok_or_else(none)?)?;
        }
        None if common.json => output::json(&report)?,
        None => output::text(&summary(common, &report))?,
    }
    Ok(Exit::Done)
}

fn summary(common: &Common, report: &Report) -> String {
    let mut lines = view::overview(report);
    lines.extend(report.reason.iter().map(|reason| format!("reason: {reason}")));
    lines.extend(view::next_moves(common, report, usize::MAX));
    if !report.answer.is_null() {
        lines.push(format!("\n{}", report.answer()));
    }
    text::for_terminal(&lines.join("\n")).into_owned()
}

pub(super) async fn runs(common: &Common, args: RunsArgs) -> Outcome {
    let mut filter = RunFilter::search(args.words.join(" "));
    (filter.status, filter.limit) = (args.status, args.limit);
    let runs = backend::runs(common).await?.list(&filter).await?;
    if runs.is_empty() && !common.json {
        output::note("no runs");
        return Ok(Exit::Done);
    }
    let head = ["RUN", "STATUS", "STARTED", "TOKENS", "COST", "GOAL"].map(String::from);
    let rows: Vec<_> = std::iter::once(head).chain(runs.iter().map(row)).collect();
    output::either(common.json, &runs, &text::table(&rows, [Left, Left, Left, Right, Right, Left]).join("\n"))
}

fn row(run: &RunSummary) -> [String; 6] {
    let at_work = matches!(run.status, RunStatus::Created | RunStatus::Executing | RunStatus::Replanning);
    let started = jiff::Timestamp::from_millisecond(run.created_at_ms as i64)
        .map(|at| at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string());
    [
        text::line(run.run_id.as_str(), usize::MAX),
        format!("{}{}", run.status, if at_work && !run.owned { " (interrupted)" } else { "" }),
        started.unwrap_or_default(),
        run.usage
            .map_or("?".into(), |usage| usage.input_tokens.saturating_add(usage.output_tokens).to_string()),
        run.usage.and_then(|usage| usage.cost_usd).map_or("?".into(), |cost| cost.to_string()),
        text::line(run.goal.as_deref().unwrap_or_default(), 70),
    ]
}
