//! The rules that every driver applies before a run sees anything: merging and checking settings, and checking
//! an answer.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Settings;
use crate::{Answer, Catalog, Request, RequestId};

/// A way of working: which planner is asked, and when the monitor looks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Strategy {
    /// Plan everything, then execute. Only a failure brings a new plan.
    #[default]
    Plan,
    /// Plan coarsely, and have the monitor look at results before the steps that depend on them start.
    Adaptive,
    /// Choose the next calls after each round of results.
    React,
}

impl Strategy {
    /// The name of the planner that [`Strategy::React`] asks.
    pub const REACT_PLANNER: &str = "react";

    /// Writes the strategy into a run's settings.
    pub fn apply(self, settings: &mut Settings) {
        settings.adaptive = self == Self::Adaptive;
        settings.planner.take_if(|name| name == Self::REACT_PLANNER);
        if self == Self::React {
            settings.planner = Some(Self::REACT_PLANNER.to_owned());
        }
    }
}

/// Changes to [`Settings`], as plain data. What is `None` stays as it was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SettingsChange {
    /// It is applied first.
    pub strategy: Option<Strategy>,
    /// See [`Settings::planner`]. It gives way to [`Strategy::React`], which has a planner of its own.
    pub planner: Option<String>,
    /// See [`Settings::adaptive`].
    pub adaptive: Option<bool>,
    /// See [`Settings::review`].
    pub review: Option<bool>,
    /// See [`Settings::evaluate`].
    pub evaluate: Option<bool>,
    /// See [`Settings::replan`].
    pub replan: Option<bool>,
    /// Added to [`Settings::allow`].
    pub allow: Vec<String>,
    /// See [`Settings::concurrency`].
    pub concurrency: Option<usize>,
    /// Added to [`Settings::notes`], in place of those with the same keys.
    pub notes: Map<String, Value>,
}

impl SettingsChange {
    /// Makes the changes.
    pub fn apply(self, settings: &mut Settings) {
        self.strategy.into_iter().for_each(|strategy| strategy.apply(settings));
        let planner = self.planner.filter(|_| self.strategy != Some(Strategy::React));
        settings.planner = planner.or(settings.planner.take());
        settings.adaptive = self.adaptive.unwrap_or(settings.adaptive);
        settings.review = self.review.unwrap_or(settings.review);
        settings.evaluate = self.evaluate.unwrap_or(settings.evaluate);
        settings.replan = self.replan.unwrap_or(settings.replan);
        settings.concurrency = self.concurrency.or(settings.concurrency);
        settings.notes.extend(self.notes);
        for tool in self.allow {
            if !settings.allow.contains(&tool) {
                settings.allow.push(tool);
            }
        }
    }

    /// These changes, overridden by `later` ones.
    #[must_use]
    pub fn then(mut self, later: Self) -> Self {
        if later.strategy.is_some() {
            self.adaptive = None;
            self.planner.take_if(|name| name == Strategy::REACT_PLANNER);
        }
        self.allow.extend(later.allow);
        self.notes.extend(later.notes);
        Self {
            strategy: later.strategy.or(self.strategy),
            planner: later.planner.or(self.planner),
            adaptive: later.adaptive.or(self.adaptive),
            review: later.review.or(self.review),
            evaluate: later.evaluate.or(self.evaluate),
            replan: later.replan.or(self.replan),
            concurrency: later.concurrency.or(self.concurrency),
            allow: self.allow,
            notes: self.notes,
        }
    }
}

impl From<Strategy> for SettingsChange {
    fn from(strategy: Strategy) -> Self {
        Self { strategy: Some(strategy), ..Self::default() }
    }
}

/// The changes that lead from the default settings to these.
impl From<Settings> for SettingsChange {
    fn from(settings: Settings) -> Self {
        // Every field is named, so that a new one cannot be forgotten.
        let Settings { planner, adaptive, review, evaluate, replan, allow, concurrency, notes } = settings;
        let [adaptive, review, evaluate, replan] =
            [adaptive, review, evaluate, replan].map(|on| on.then_some(true));
        Self { strategy: None, planner, adaptive, review, evaluate, replan, allow, concurrency, notes }
    }
}

impl Settings {
    /// Says why a run cannot work under these settings. A tool that it was allowed `before` may since have gone, but
    /// a new name must be a real one.
    pub fn check(&self, before: &Self, tools: &Catalog) -> Result<(), String> {
        match self.allow.iter().find(|tool| tools.get(tool).is_none() && !before.allow.contains(tool)) {
            Some(tool) => Err(format!("asked to allow {}", crate::ToolSpec::not_among(tool, tools.specs()))),
            None if self.concurrency == Some(0) => Err("the concurrency must be at least 1".into()),
            None => Ok(()),
        }
    }
}

impl crate::ToolSpec {
    /// Ends a sentence about a name that none of `specs` has.
    #[doc(hidden)]
    pub fn not_among(name: &str, specs: &[Self]) -> String {
        const NAMED: usize = 40;
        let names: Vec<&str> = specs.iter().take(NAMED).map(|spec| spec.name.as_str()).collect();
        let more = if specs.len() > NAMED { ", …" } else { "" };
        format!("`{name}`, but there is no such tool; the tools are {}{more}", names.join(", "))
    }
}

/// Why an answer is not taken.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AnswerRefusal {
    /// The request has an answer already.
    Answered(RequestId),
    /// The run has no open request of this name.
    UnknownRequest(RequestId),
    /// The answer does not suit the request, for this reason.
    WrongAnswer(String),
}

/// Checks an answer to the request named `id`, which is `open` if the run has it open.
pub fn check_answer(
    id: &RequestId,
    open: Option<&Request>,
    is_answered: bool,
    answer: &Answer,
) -> Result<(), AnswerRefusal> {
    match open {
        _ if is_answered => Err(AnswerRefusal::Answered(id.clone())),
        Some(open) => open.accepts(answer).map_err(AnswerRefusal::WrongAnswer),
        None => Err(AnswerRefusal::UnknownRequest(id.clone())),
    }
}
