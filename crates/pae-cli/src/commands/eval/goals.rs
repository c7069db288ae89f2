//! The goals file: one JSON object a line.

use std::path::Path;

use serde::Deserialize;

use crate::{exit::Failure, files};

const MAX_BYTES: usize = 16 << 20;
const FAULTS_SHOWN: usize = 20;

/// Other fields of a line are the user's own, and are ignored.
#[derive(Deserialize)]
#[serde(expecting = "an object with `goal` and `expect`")]
pub(super) struct Goal {
    pub(super) goal: String,
    expect: Vec<String>,
    #[serde(default)]
    pub(super) kind: Option<String>,
    #[serde(skip)]
    pub(super) line: usize,
}

impl Goal {
    /// The expected strings that `answer` does not hold, in any letter case.
    pub(super) fn missing_from(&self, answer: &str) -> Vec<String> {
        let answer = answer.to_lowercase();
        self.expect.iter().filter(|fact| !answer.contains(&fact.to_lowercase())).cloned().collect()
    }

    fn parse(line: usize, text: &str) -> Result<Self, String> {
        let goal: Self = serde_json::from_str(text).map_err(|error| {
            // To serde, every line is the first.
            error.to_string().replace(" at line 1 column ", " at column ")
        })?;
        if goal.goal.trim().is_empty() {
            Err("`goal` is empty".into())
        } else if goal.expect.is_empty() || goal.expect.iter().any(|fact| fact.trim().is_empty()) {
            Err("`expect` must list at least one string, and no empty one, or any answer would count".into())
        } else {
            Ok(Self { line, ..goal })
        }
    }
}

/// Reads every goal, or names the bad lines.
pub(super) fn read(path: &Path) -> Result<Vec<Goal>, Failure> {
    let (text, name) = (files::read_text(path, MAX_BYTES).map_err(Failure::refused)?, files::name(path));
    let (mut goals, mut faults) = (Vec::new(), Vec::new());
    for (line, text) in (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty()) {
        match Goal::parse(line, text) {
            Ok(goal) => goals.push(goal),
            Err(_) if faults.len() == FAULTS_SHOWN => break,
            Err(fault) => faults.push(format!("{name}, line {line}: {fault}")),
        }
    }
    if goals.is_empty() && faults.is_empty() {
        faults.push(format!("{name} has no goals"));
    }
    if faults.is_empty() {
        return Ok(goals);
    }
    Err(Failure::refused(faults.join("\n"))
        .advise(r#"Each line is like {"goal": "Where is order 1042?", "expect": ["Oslo"]}"#))
}
