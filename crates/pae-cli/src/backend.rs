//! Where runs live. `run`, `show` and the answering commands reach a run through these functions alone.

use pae::{Agent, AgentBuilder, Answer, Engine, Event, Job, JournalError, Report};

use crate::{args::Common, exit::Failure, session::Session};

/// Refuses `--temporal` where it cannot be used: in this build, or else with this command.
pub(crate) fn without_temporal() -> Failure {
    if cfg!(feature = "temporal") {
        return Failure::refused(
            "--temporal is for `worker`, `run`, `resume`, `show` and the answering commands",
        )
        .advise("List and delete a cluster's runs with Temporal's own `temporal workflow`.");
    }
    Failure::refused("this pae was built without the temporal feature")
        .advise("Install pae-cli with `--features temporal`.")
}

/// Runs a job until it ends, is cancelled or is left waiting.
pub(crate) async fn run(
    common: &Common,
    agent: &Agent,
    job: Job,
    session: &mut Session,
) -> Result<Report, pae::Error> {
    let engine = common.scoped(agent);
    session.run(&engine, job).await
}

pub(crate) async fn report(common: &Common, run: &str) -> Result<Report, Failure> {
    #[cfg(feature = "temporal")]
    if common.temporal.is_some() {
        return crate::temporal::report(common, run).await;
    }
    store(common)?.report(run).await.map_err(|error| explain(common, run, error))
}

pub(crate) async fn events(common: &Common, run: &str) -> Result<Vec<Event>, Failure> {
    if common.temporal.is_some() {
        return Err(Failure::refused("a run on Temporal keeps no events"));
    }
    store(common)?.events(run).await.map_err(|error| explain(common, run, error))
}

pub(crate) async fn answer(common: &Common, run: &str, request: &str, answer: Answer) -> Result<(), Failure> {
    #[cfg(feature = "temporal")]
    if common.temporal.is_some() {
        return crate::temporal::answer(common, run, request, answer).await;
    }
    store(common)?.answer(run, request, answer).await.map_err(|error| explain(common, run, error))
}

/// The stored runs, with no configured tool and no model. A store that is not there has no runs, and is not created.
pub(crate) fn store(common: &Common) -> Result<Engine, Failure> {
    let builder = common.existing_store()?.into_iter().fold(Agent::builder(), AgentBuilder::store);
    Ok(common.scoped(&builder.build().map_err(Failure::refused)?))
}

/// An error about `run`, with the command that helps.
pub(crate) fn explain(common: &Common, run: &str, error: pae::Error) -> Failure {
    let advice = match &error {
        pae::Error::Journal(JournalError::Unknown(_)) => {
            format!("List the runs of this store and scope: {}", common.command("runs", &[], ""))
        }
        pae::Error::UnknownRequest { .. } => {
            format!("List its open requests: {}", common.command("show", &[run], ""))
        }
        pae::Error::Interrupted { run, .. } => {
            format!("Once that is cured: {}", common.command("resume", &[run.as_str()], ""))
        }
        _ => return error.into(),
    };
    Failure::from(error).advise(advice)
}
