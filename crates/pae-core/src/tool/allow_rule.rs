//! A tool's `allow_if`: a condition on a call's parameters that decides whether the call needs approval.

use std::sync::Arc;

use jsonpath_rust::parser::model::{Segment, Selector};
use serde_json::Value;

use super::{
    ToolSpec,
    catalog::{AGENT, ASK_USER, SUBPLAN},
};
use crate::{
    Resolver, RunTime,
    plan::expr::{Condition, Layout, Malformed, Reader, Reference, Setting, Source},
    value::wording::{did_you_mean, quote},
};

#[derive(Debug)]
pub(crate) struct AllowRule(Condition);

impl AllowRule {
    /// The rule of `spec`, if it has one.
    pub(super) fn of(spec: &ToolSpec) -> Result<Option<Self>, String> {
        let Some(text) = &spec.allow_if else { return Ok(None) };
        if spec.plan.is_some() || [AGENT, ASK_USER, SUBPLAN].contains(&spec.name.as_str()) {
            return Err(
                "this tool is never approved as a whole; give the rule to the tools that it calls".into()
            );
        }
        let condition = Condition::parse(text, Setting::Rule).map_err(|malformed| match malformed {
            Malformed::Source(inside) => format!("{} is no reference", quote(inside)),
            Malformed::Other(why) => why,
        })?;
        if let Some(known) = spec.input_schema["properties"].as_object()
            && let Some(name) =
                condition.references().iter().filter_map(param).find(|name| !known.contains_key(*name))
        {
            let hint = did_you_mean(name, known.keys().map(String::as_str));
            return Err(format!("the tool takes no parameter {}{hint}", quote(name)));
        }
        Ok(Some(Self(condition)))
    }

    /// Says why a call with these parameters needs approval, if the rule is false or cannot be judged.
    pub(crate) fn check(
        &self,
        params: &Arc<Value>,
        now: Option<RunTime>,
        resolver: &dyn Resolver,
    ) -> Result<(), String> {
        let mut reader = Reader::new(resolver, true);
        let holds = self.0.holds(true, &mut |reference| {
            let root = match (&reference.source, now) {
                (Source::Params, _) => params.clone(),
                (Source::Today, Some(now)) => Arc::new(now.today().into()),
                (Source::Now, Some(now)) => Arc::new(now.to_string().into()),
                _ => return Err(format!("{reference} has no value")),
            };
            Ok(reader.select(reference, &root, Layout::default)?)
        });
        // A filter that may have missed what it was meant to select must not let a call through.
        match (holds, reader.warnings.pop()) {
            (Err(why), _) | (_, Some(why)) => Err(format!("`allow_if` cannot be judged: {why}")),
            (Ok(false), None) => Err(format!("`allow_if` is false: {}", self.0)),
            (Ok(true), None) => Ok(()),
        }
    }
}

/// The parameter that a reference goes into.
fn param(reference: &Reference) -> Option<&str> {
    match reference.path.segments() {
        [Segment::Selector(Selector::Name(name)), ..] if reference.source == Source::Params => Some(name),
        _ => None,
    }
}
