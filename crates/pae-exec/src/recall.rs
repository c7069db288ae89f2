//! Memory: what is kept of a run, and which past runs a planner is shown.

use std::collections::BTreeSet;

use pae_core::{
    JournalError, Memo, Report, RunStatus, Scope, StepReport, StepStatus, abridge, text::is_unspaced,
};

use crate::shared::Shared;

const SEARCHED: usize = 500;
const SHOWN: usize = 3;
/// The share of their terms that two goals must have in common.
const LEAST_SIMILARITY: f64 = 0.2;
/// A plan longer than this is too costly as a worked example.
const MOST_STEPS: usize = 30;
const MOST_FAILURES: usize = 5;

/// What is worth keeping of a run that is over. Nothing written after seeing untrusted text is in it.
pub(crate) fn memo(report: &Report) -> Option<Memo> {
    // The goal of a follow-up means nothing alone, and untrusted text may have come in with a goal or an input.
    let is_planned_untrusted = report.revisions.first().is_some_and(|first| first.untrusted);
    if report.after.is_some() || is_planned_untrusted || (report.untrusted && !report.inputs.is_empty()) {
        return None;
    }
    let mut memo = Memo::default();
    memo.goal = report.goal.clone().filter(|_| report.status.is_final())?;
    let trusted = report.revisions.iter().all(|revision| revision.parent.is_some() || !revision.untrusted);
    if report.status == RunStatus::Completed && trusted {
        memo.plan = report.plan().filter(|plan| plan.steps.len() <= MOST_STEPS);
    }
    let failed =
        report.steps.iter().filter(|step| step.status == StepStatus::Failed && step.parent.is_none());
    memo.failures = failed.take(MOST_FAILURES).map(failure_line).collect();
    (memo.plan.is_some() || !memo.failures.is_empty()).then_some(memo)
}

fn failure_line(step: &StepReport) -> String {
    match step.error.as_deref().filter(|_| !step.untrusted) {
        Some(error) => {
            format!(
                "`{}` with {} failed: {}",
                step.tool,
                abridge(&step.params, 200),
                &error[..error.floor_char_boundary(200)]
            )
        }
        None => format!("`{}` failed", step.tool),
    }
}

/// The scope's past runs most like `goal`. A plan is shown only if it would pass with today's tools.
pub(crate) async fn similar(shared: &Shared, scope: &Scope, goal: &str) -> Result<Vec<Memo>, JournalError> {
    let wanted = terms(goal);
    let memos = shared.journal.memos(scope, SEARCHED).await?.into_iter();
    let mut scored: Vec<(f64, Memo)> =
        memos.map(|memo| (similarity(&wanted, &terms(&memo.goal)), memo)).collect();
    // The sort is stable, so the newest of equals comes first.
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut shown: Vec<Memo> = Vec::new();
    for (_, mut memo) in scored.into_iter().take_while(|(score, _)| *score >= LEAST_SIMILARITY) {
        memo.plan.take_if(|plan| shared.services.check(plan.clone()).is_err());
        if (memo.plan.is_some() || !memo.failures.is_empty()) && !shown.contains(&memo) {
            shown.push(memo);
        }
        if shown.len() == SHOWN {
            break;
        }
    }
    Ok(shown)
}

/// Words; and in scripts written without spaces, each pair of neighbouring characters.
fn terms(goal: &str) -> BTreeSet<String> {
    let mut terms = BTreeSet::new();
    for word in goal.to_lowercase().split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        let chars: Vec<char> = word.chars().collect();
        if chars.len() > 2 && word.contains(is_unspaced) {
            terms.extend(chars.windows(2).map(String::from_iter));
        } else {
            terms.insert(word.to_owned());
        }
    }
    terms
}

fn similarity(a: &BTreeSet<String>, b: &BTreeSet<String>) -> f64 {
    a.intersection(b).count() as f64 / a.union(b).count().max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn goals_are_alike_by_their_words_in_any_script() {
        let alike = |a, b| similarity(&terms(a), &terms(b)) >= LEAST_SIMILARITY;
        assert!(alike("Write a report on Ada's orders", "write a report on the orders of Bo"));
        assert!(alike("为客户王芳写一份订单报告", "为客户李明写一份订单报告"));
        assert!(!alike("Write a report on Ada's orders", "Upgrade the Go module"));
    }
}
