//! The commands that would finish a run that ended short.

use pae::{FailureKind, Report, StepReport, StepStatus};

use crate::args::Common;

pub(super) fn how_to_finish(common: &Common, report: &Report) -> Vec<String> {
    let command = |name, flags: &str| common.command(name, &[report.run_id.as_str()], flags);
    let standing = || report.steps.iter().filter(|step| !step.replaced && !step.optional);
    let failed =
        Vec::from_iter(standing().filter(|step| step.failure.is_some_and(|kind| kind != FailureKind::Part)));
    let was_stopped =
        standing().filter_map(|step| step.error.as_ref()).any(|why| why.starts_with("the run was stopped"));
    let edit = |heading: &str| {
        format!(
            "\n{heading}:\n    {} > edited.json\n    {}",
            command("show", "--plan"),
            command("retry", "--plan edited.json")
        )
    };

    // A plain retry leaves a denial standing.
    let only_denied = !was_stopped && failed.iter().all(|step| step.failure == Some(FailureKind::Denied));
    if let Some(denied) = failed.first().filter(|_| only_denied) {
        let top = top_level_id(denied);
        // `--from` would offer the calls that were made for approval too.
        if standing().any(|step| top_level_id(step) == top && step.status == StepStatus::Completed) {
            return vec![edit("What is left was denied. To carry on in another way, edit the plan")];
        }
        let from = format!("--from={}", shlex::try_quote(top).unwrap_or_default());
        return vec![format!("\nTo be asked again about what was denied:\n    {}", command("retry", &from))];
    }
    let is_the_plans =
        |step: &&StepReport| matches!(step.failure, Some(FailureKind::BadParams | FailureKind::Unexpected));
    let mut advice = vec![format!("\nTo run what is left:\n    {}", command("retry", ""))];
    advice.extend(failed.iter().any(is_the_plans).then(|| edit("Or, to edit the plan first")));
    advice
}

fn top_level_id(step: &StepReport) -> &str {
    step.id.as_str().split(['[', '/']).next().unwrap_or_default()
}
