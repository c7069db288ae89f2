//! A run as text, to compare with what a case expects.

use std::fmt::Write;

use pae_core::{Report, StepStatus, abridge};

use super::Sim;

impl Sim {
    /// What was done, by the millisecond, and then the report.
    pub(crate) fn story(&self) -> String {
        let mut text = String::new();
        let mut calls_at = None;
        for line in &self.world.log {
            let call = line.split_once(" call ");
            let _ = match call {
                Some((time, step)) if calls_at == Some(time) => write!(text, ", {step}"),
                _ => write!(text, "\n{line}"),
            };
            calls_at = call.map(|(time, _)| time);
        }
        format!("{text}\n{}", summary(&self.report())).trim_start().to_owned()
    }
}

/// The status of the run, and each step's status with its result or error.
pub(crate) fn summary(report: &Report) -> String {
    let mut text = format!("== {}", report.status);
    if !report.answer.is_null() {
        let _ = write!(text, " {}", report.answer);
    }
    let _ =
        writeln!(text, "{}", report.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default());
    for step in &report.steps {
        let _ = write!(text, "{} {}", step.id, step.status);
        let _ = match &step.error {
            Some(error) => write!(text, ": {error}"),
            None if step.status != StepStatus::Completed || *step.result == "ok" => Ok(()),
            None => write!(text, " {}", abridge(&step.result, 100)),
        };
        let _ = writeln!(text, "{}", if step.replaced { " (replaced)" } else { "" });
    }
    report.warnings.iter().for_each(|warning| text += &format!("! {warning}\n"));
    text
}

/// What must not hang on timing: the status, the answer and what became of each step of the final plan.
pub(crate) fn outline(report: &Report) -> Vec<String> {
    let standing = report.steps.iter().filter(|step| !step.replaced);
    let mut lines: Vec<String> =
        standing.map(|step| format!("{} {} {}", step.id, step.status, step.result)).collect();
    lines.sort();
    lines.push(format!("{} {}", report.status, report.answer));
    lines
}

/// The open requests, each as `STEP: MESSAGE`.
pub(crate) fn asked(sim: &Sim) -> String {
    let requests = sim.report().requests.into_iter();
    Vec::from_iter(requests.map(|request| format!("{}: {}", request.step.unwrap(), request.message)))
        .join("; ")
}
