//! What the examples share: the choice of a model, a view of a run, sample files and a made-up shipping service.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use pae::{Agent, EventKind, Job, Model, ModelConfig, Report, ScriptedModel, StepStatus, tools::ToolsConfig};
use tempfile::TempDir;

/// The model that `PAE_MODEL` names, or else `script`.
pub fn model_or(script: ScriptedModel) -> anyhow::Result<Arc<dyn Model>> {
    match env::var("PAE_MODEL").ok().filter(|spec| !spec.trim().is_empty()) {
        Some(spec) => Ok(ModelConfig::new(spec).connect()?),
        None => {
            eprintln!(
                "PAE_MODEL is not set, so a scripted model stands in: its replies were written in advance.\n"
            );
            Ok(Arc::new(script))
        }
    }
}

/// Runs a job, and prints each plan and each step that ends to standard error.
pub async fn watch(agent: &Agent, job: impl Into<Job>) -> Result<Report, pae::Error> {
    let mut run = agent.start(job).await?;
    while let Some(event) = run.next_event().await {
        match event.kind {
            EventKind::Plan { revision, .. } => {
                let ids: Vec<&str> = revision.plan.steps.iter().map(|step| step.id.as_str()).collect();
                eprintln!("plan {}: {}", revision.number, ids.join(", "));
            }
            EventKind::Step { step, .. } => match (step.status, &step.error) {
                (StepStatus::Completed, _) => eprintln!("  {} completed", step.id),
                (StepStatus::Failed, Some(error)) => {
                    eprintln!("  {} failed: {}", step.id, error.escape_debug())
                }
                _ => {}
            },
            _ => {}
        }
    }
    let report = run.finish().await?;
    eprintln!("status: {}\n", report.status);
    Ok(report)
}

/// The path of a sample folder, such as `demo`.
pub fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

/// A temporary copy of a sample folder, for a run that changes files.
pub fn copy_of(name: &str) -> io::Result<TempDir> {
    fn copy(from: &Path, to: &Path) -> io::Result<()> {
        if !from.is_dir() {
            return fs::copy(from, to).map(drop);
        }
        fs::create_dir_all(to)?;
        fs::read_dir(from)?.try_for_each(|entry| {
            let entry = entry?;
            copy(&entry.path(), &to.join(entry.file_name()))
        })
    }

    let folder = TempDir::with_prefix("pae-example-")?;
    copy(&sample(name), folder.path())?;
    Ok(folder)
}

/// The tools that the `pae.toml` in `folder` describes.
pub fn tools_config(folder: &Path) -> anyhow::Result<ToolsConfig> {
    let mut config: toml::Table = fs::read_to_string(folder.join("pae.toml"))?.parse()?;
    // Saved plans are for `pae serve`.
    config.remove("plans");
    Ok(config.try_into()?)
}

/// A made-up service, in the place of your own code.
pub mod shipping {
    use pae::Tool;
    use schemars::JsonSchema;
    use serde::{Deserialize, Serialize};

    /// Where an order is.
    #[derive(Serialize, JsonSchema)]
    pub struct Status {
        /// The town that it was last seen in.
        pub town: &'static str,
        /// Whether it has arrived.
        pub delivered: bool,
    }

    /// Knows the orders 1042 and 1077.
    pub async fn status(order: u64) -> anyhow::Result<Status> {
        match order {
            1042 => Ok(Status { town: "Leeds", delivered: true }),
            1077 => Ok(Status { town: "Rotterdam", delivered: false }),
            _ => anyhow::bail!("there is no order {order}"),
        }
    }

    /// The tool `order_status`, which the first program writes out.
    pub fn tool() -> Tool {
        #[derive(Deserialize, JsonSchema)]
        struct Lookup {
            order: u64,
        }

        Tool::read("order_status", "Finds where an order is.", |args: Lookup| status(args.order))
    }
}

/// The Rust snippets of the manual are this crate's doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/library.md")]
    struct Library;
    #[doc = include_str!("../../docs/replay.md")]
    struct Replay;
    #[doc = include_str!("../../docs/planners.md")]
    struct Planners;
    #[doc = include_str!("../../docs/apis.md")]
    struct Apis;
    #[doc = include_str!("../../docs/databases.md")]
    struct Databases;
    #[doc = include_str!("../../docs/guides/testing.md")]
    struct Testing;
}
