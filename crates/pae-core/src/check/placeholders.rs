//! Finds text that was meant as a reference but is written in another system's syntax, such as `{{a.result}}`.
//!
//! Left alone, it would reach the tool as it stands. Only text that names a real source counts.

use serde_json::Value;

use super::steps::{Checker, Site};
use crate::{
    ProblemKind, StepDraft,
    plan::{compile::respell, expr::split_name},
    value::{place::Place, wording::quote},
};

/// The tool whose `template` parameter is Handlebars over its `data` parameter.
const TEMPLATE: &str = "template";

/// A name in some text, with what stands around it.
struct Candidate<'t> {
    /// The bracket or sigil before the name. It is empty at the start of the text.
    opener: &'t str,
    name: &'t str,
    /// Such as `.result.rows[0]`.
    path: &'t str,
    /// Whether the text holds nothing else.
    is_alone: bool,
}

impl<'a, 's: 'a> Checker<'a, 's> {
    pub(super) fn placeholders_in_step(&mut self, step: &StepDraft, site: &Site<'a>) {
        for (name, value) in [("params", &step.params), ("for_each", &step.for_each)] {
            if let Some(value) = value {
                self.placeholders(value, &Place::Top(name), Some(step), site);
            }
        }
    }

    pub(super) fn placeholders(
        &mut self,
        value: &Value,
        place: &Place<'_>,
        step: Option<&StepDraft>,
        site: &Site<'a>,
    ) {
        self.placeholders_within(value, place, step, site, crate::MAX_RESULT_DEPTH);
    }

    fn placeholders_within(
        &mut self,
        value: &Value,
        place: &Place<'_>,
        step: Option<&StepDraft>,
        site: &Site<'a>,
        depth: usize,
    ) {
        match value {
            Value::String(text) => {
                for candidate in candidates(text) {
                    if let Some(kind) = self.judge(&candidate, place, step, site) {
                        self.log.problem(kind, place, || candidate.explain());
                        self.with_placeholders.extend(step.map(|step| step.id.clone()));
                    }
                }
            }
            Value::Array(items) if depth > 0 => {
                for (index, item) in items.iter().enumerate() {
                    self.placeholders_within(item, &Place::Index(place, index), step, site, depth - 1);
                }
            }
            Value::Object(fields) if depth > 0 => {
                for (key, field) in fields {
                    self.placeholders_within(field, &Place::Field(place, key), step, site, depth - 1);
                }
            }
            _ => {}
        }
    }

    /// A problem where the text can hardly mean anything else, a slip where it can.
    fn judge(
        &self,
        candidate: &Candidate<'_>,
        place: &Place<'_>,
        step: Option<&StepDraft>,
        site: &Site<'a>,
    ) -> Option<ProblemKind> {
        let Candidate { opener, name, path, is_alone } = *candidate;
        let word = path.strip_prefix('.').map_or("", |path| split_name(path).0);
        let says_result = matches!(word, "result" | "each" | "output");
        let is_marked = !opener.is_empty();
        if !(says_result || name == "input" || opener == "{{" || (is_alone && is_marked)) {
            return None;
        }
        let (is_real, is_spelt_out) = match name {
            "item" => (site.each.is_some(), opener == "{{"),
            "input" => (
                self.scopes[0].draft.inputs.contains_key(word) || self.surroundings.inputs.contains_key(word),
                true,
            ),
            _ => (step.is_none_or(|step| step.id != name) && self.find(&name.into()).is_some(), says_result),
        };
        if !is_real {
            return None;
        }
        if let Some(params) = step.and_then(|step| template_params(step, place)) {
            // Inside a block such as `{{#each}}`, names come from values that are not known yet.
            let has_blocks = params[TEMPLATE].as_str().is_some_and(|template| template.contains("{{#"));
            let may_be_data = has_blocks || params["data"].is_string() || params["data"].get(name).is_some();
            return (is_spelt_out && is_marked && !may_be_data).then_some(ProblemKind::Reference);
        }
        match opener {
            "$${" => says_result.then_some(ProblemKind::Slip),
            "" => is_alone.then_some(ProblemKind::Slip),
            "{{" if is_alone => Some(ProblemKind::Reference),
            _ if is_spelt_out => Some(ProblemKind::Reference),
            _ => Some(ProblemKind::Slip),
        }
    }
}

impl Candidate<'_> {
    fn explain(&self) -> String {
        let closer = match self.opener {
            "{{" => "}}",
            "{" | "$${" => "}",
            "<" => ">",
            "$(" => ")",
            _ => "",
        };
        let written = quote(&format!("{}{}{}{closer}", self.opener, self.name, self.path));
        let meant = respell(self.name, self.path);
        if self.opener == "$${" {
            return format!(
                "{written} is the literal text {meant}; for a dollar sign before a value, leave a space after it"
            );
        }
        format!("{written} is plain text, not a reference (did you mean {meant}?)")
    }
}

fn template_params<'v>(step: &'v StepDraft, place: &Place<'_>) -> Option<&'v Value> {
    let is_template = matches!(place, Place::Field(Place::Top("params"), "template"));
    step.params.as_ref().filter(|_| is_template && step.tool.as_deref() == Some(TEMPLATE))
}

fn candidates(text: &str) -> impl Iterator<Item = Candidate<'_>> {
    let marks = text.match_indices(['{', '<', '$', '(']).map(|(at, _)| at + 1);
    std::iter::once(0).chain(marks).filter_map(|at| {
        let (before, after) = text.split_at(at);
        let opener = ["$${", "${", "{{", "{", "<", "$(", "$", ""]
            .into_iter()
            .find(|opener| before.ends_with(opener))?;
        if opener == "${" || (opener.is_empty() && at > 0) {
            return None;
        }
        let after = if opener == "$" { after } else { after.trim_start_matches(' ') };
        let (name, rest) = split_name(after.strip_prefix("steps.").unwrap_or(after));
        if name.is_empty() {
            return None;
        }
        let in_path = |c: char| c.is_alphanumeric() || "_.[]*".contains(c);
        let path = rest[..rest.find(|c| !in_path(c)).unwrap_or(rest.len())].trim_end_matches('.');
        let is_alone = before == opener && rest[path.len()..].chars().all(|c| " }>)".contains(c));
        Some(Candidate { opener, name, path, is_alone })
    })
}
