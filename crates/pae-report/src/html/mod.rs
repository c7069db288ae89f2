//! The report as one web page, which has no script and loads nothing.
//!
//! The templates escape all that they are given. Only the style sheet and the output of [`prose`] go in as they are.

mod diagram;
pub mod fragment;
mod prose;
mod requests;
mod timeline;

use std::sync::LazyLock;

use handlebars::Handlebars;
use pae_core::{ModelCall, Report};
use serde_json::{Value, json};

use self::{diagram::Diagram, timeline::Timeline};
use crate::{
    answers::decisions,
    calls,
    changes::changes,
    excerpt::{Excerpt, Listing, label, note},
    figures::Figures,
    outline::Outline,
    text,
};

const STYLE: &str = include_str!("page.css");
const TEMPLATES: [(&str, &str); 11] = [
    ("calls", include_str!("calls.hbs")),
    ("page", include_str!("page.hbs")),
    ("icons", include_str!("icons.hbs")),
    ("run", include_str!("run.hbs")),
    ("requests", include_str!("requests.hbs")),
    ("cell", include_str!("cell.hbs")),
    ("fields", include_str!("fields.hbs")),
    ("plan", include_str!("plan.hbs")),
    ("diagram", include_str!("diagram.hbs")),
    ("timeline", include_str!("timeline.hbs")),
    ("excerpt", include_str!("excerpt.hbs")),
];

/// Where the HTML is going.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// A file, which has no controls.
    Page,
    /// A console's view of one run.
    Run,
    /// A console's list of the requests of many runs.
    Inbox,
}

/// The report as one self-contained web page.
pub fn html(report: &Report) -> String {
    html_with_calls(report, &[])
}

/// Like [`html`], with a section for the run's model calls.
pub fn html_with_calls(report: &Report, calls: &[ModelCall]) -> String {
    let mut page = view(report, Mode::Page);
    page["calls"] = json!(calls::sections(calls));
    page["style"] = STYLE.into();
    render("page", &page, Mode::Page)
}

fn render(template: &str, data: &Value, mode: Mode) -> String {
    static PAGE: LazyLock<Handlebars> = LazyLock::new(|| templates(" style="));
    static FRAGMENT: LazyLock<Handlebars> = LazyLock::new(|| templates(" data-style="));
    let templates = if mode == Mode::Page { &PAGE } else { &FRAGMENT };
    text::for_file(&templates.render(template, data).expect("the built-in templates render")).into_owned()
}

fn templates(style_attribute: &str) -> Handlebars<'static> {
    let mut templates = Handlebars::new();
    // Indenting a partial would indent the results inside it.
    templates.set_prevent_indent(true);
    for (name, source) in TEMPLATES {
        let source = source.replace(" style=", style_attribute);
        templates.register_template_string(name, source).expect("the built-in templates parse");
    }
    templates
}

fn view(report: &Report, mode: Mode) -> Value {
    let open: Vec<_> = report.requests.iter().map(|request| (&report.run_id, request)).collect();
    let outline = Outline::new(report);
    let listed = outline.listed();
    let figures = Figures::of(report);
    let flagged = figures.as_ref().map_or(&[][..], |figures| &figures.unsupported.items);
    let answer = Excerpt::answer(report);
    let title = report.goal.as_deref().map_or_else(|| format!("Run {}", report.run_id), note);
    let input = |(name, value): (&String, &Value)| json!({"name": text::line(name, 60), "value": text::line(&Excerpt::new(value, 200).text, 200)});
    json!({
        "is_live": mode != Mode::Page,
        "is_title_long": title.len() > 200,
        "title": title,
        "run": report.run_id,
        "scope": report.scope,
        "status": report.status,
        "reason": report.reason.as_deref().map(note),
        "inputs": Listing::new(&report.inputs, input),
        "progress": report.progress,
        "elapsed": text::duration(report.elapsed_ms),
        "replans": report.replans,
        "usage": report.usage,
        "cost": report.usage.cost_usd.map(|cost| cost.to_string()),
        "requests": requests::view(&open, mode),
        "decisions": Listing::new(decisions(report), |decision| decision),
        "after": report.after.as_ref().map(|run| json!({"run": run, "link": requests::link(run)})),
        "is_untrusted": report.untrusted,
        "prose": answer.as_ref().map(|answer| prose::html(answer, flagged)),
        "answer_cut_to": answer.and_then(|answer| answer.cut_to),
        "figures": figures,
        "evaluation": report.evaluation.as_ref().map(|verdict| json!({
            "verdict": verdict.judgement,
            "label": label(verdict.judgement),
            "reason": note(&verdict.reason),
            "suggestion": verdict.suggestion.as_deref().map(note),
        })),
        "warnings": Listing::new(&report.warnings, |warning| note(warning)),
        "diagram": Diagram::new(&outline, &outline.top, &listed),
        "timeline": Timeline::new(report, &outline, &listed),
        "changes": changes(report),
    })
}
