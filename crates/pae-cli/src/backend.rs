//! Where runs live: in the store, or on a cluster. This is the only place that tells the two apart.

use std::sync::Arc;

use pae::{Agent, AgentBuilder, Engine, JournalError, Runs};
use pae_config::Config;

use crate::{
    args::{Common, ModelArgs},
    exit::Failure,
};

/// Refuses `--temporal` where it cannot be used: in this build, or else with this command.
pub(crate) fn without_temporal() -> Failure {
    if cfg!(feature = "temporal") {
        return Failure::refused("--temporal is for the commands that start, show, answer or serve runs")
            .advise("Delete a cluster's runs with Temporal's own `temporal workflow`.");
    }
    Failure::refused("this pae was built without the temporal feature")
        .advise("Install pae-cli with `--features temporal`.")
}

/// For commands that go through a cluster.
pub(crate) fn refuse_model_flags(flags: &ModelArgs) -> Result<(), Failure> {
    if flags.model.is_some() || flags.base_url.is_some() {
        return Err(Failure::refused("with --temporal, the workers call the model")
            .advise("Give --model and --base-url to `pae worker`."));
    }
    Ok(())
}

/// The runs, for commands that call no tool and no model.
pub(crate) async fn runs(common: &Common) -> Result<Arc<dyn Runs>, Failure> {
    match common.temporal {
        Some(_) => cluster(common, &Config::load(common.config.as_deref())?).await,
        None => Ok(Arc::new(store(common)?)),
    }
}

/// The runs of the cluster that `--temporal` names.
#[cfg(feature = "temporal")]
pub(crate) async fn cluster(common: &Common, config: &Config) -> Result<Arc<dyn Runs>, Failure> {
    Ok(Arc::new(crate::temporal::connect(common, config).await?))
}

#[cfg(not(feature = "temporal"))]
pub(crate) async fn cluster(_: &Common, _: &Config) -> Result<Arc<dyn Runs>, Failure> {
    Err(without_temporal())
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
        pae::Error::NotRetryable { .. } => {
            format!("See how it stands: {}", common.command("show", &[run], ""))
        }
        pae::Error::Interrupted { run, .. } => {
            format!("Once that is cured: {}", common.command("resume", &[run.as_str()], ""))
        }
        pae::Error::Unreachable { run, .. } => {
            format!("Follow the run again with: {}", common.command("resume", &[run.as_str()], ""))
        }
        _ => return error.into(),
    };
    Failure::from(error).advise(advice)
}
