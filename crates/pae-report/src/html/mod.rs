//! The report as one web page, which has no script and loads nothing.
//!
//! The templates escape all that they are given. Only the style sheet and the output of [`prose`] go in as they are.

mod diagram;
mod prose;
mod timeline;

use handlebars::Handlebars;
use pae_core::{Report, Request, RequestKind};
use serde_json::{Value, json};

use self::{diagram::Diagram, timeline::Timeline};
use crate::{
    changes::changes,
    excerpt::{self, Excerpt, Listing, label, note},
    figures::Figures,
    outline::Outline,
    text,
};

const TEMPLATES: [(&str, &str); 4] = [
    ("page", include_str!("page.hbs")),
    ("diagram", include_str!("diagram.hbs")),
    ("timeline", include_str!("timeline.hbs")),
    ("excerpt", include_str!("excerpt.hbs")),
];

/// The report as one self-contained web page.
pub fn html(report: &Report) -> String {
    let mut templates = Handlebars::new();
    // Indenting a partial would indent the results inside it.
    templates.set_prevent_indent(true);
    for (name, source) in TEMPLATES {
        templates.register_template_string(name, source).expect("the built-in templates parse");
    }
    let page = templates.render("page", &page(report)).expect("the built-in templates render");
    text::for_file(&page).into_owned()
}

fn page(report: &Report) -> Value {
    let outline = Outline::new(report);
    let listed = outline.listed();
    let figures = Figures::of(report);
    let flagged = figures.as_ref().map_or(&[][..], |figures| &figures.unsupported.items);
    let answer = Excerpt::answer(report);
    let title = report.goal.as_deref().map_or_else(|| format!("Run {}", report.run_id), note);
    let input = |(name, value): (&String, &Value)| json!({"name": text::line(name, 60), "value": text::line(&Excerpt::new(value, 200).text, 200)});
    json!({
        "style": include_str!("page.css"),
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
        "requests": Listing::new(&report.requests, request),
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

fn request(request: &Request) -> Value {
    let commands = match request.kind {
        RequestKind::Question => "pae answer",
        RequestKind::InDoubt => "pae settle",
        _ => "pae approve",
    };
    json!({
        "id": request.id,
        "kind": label(request.kind),
        "step": request.step,
        "tool": request.tool,
        "message": note(&request.message),
        "subject": excerpt::subject(request),
        "sources": Listing::new(&request.untrusted_sources, |step| step),
        "command": commands,
        "can_deny": request.kind != RequestKind::InDoubt,
    })
}
