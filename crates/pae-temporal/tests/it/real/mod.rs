//! Tests against the Temporal server at `PAE_TEMPORAL`. `.ci/temporal.sh` starts one and runs them.

mod cancel;
mod limits;
pub(crate) mod workers;

use pae_core::{Report, RunId};
use pae_exec::EngineBuilder;
use pae_temporal::{Client, Config, Worker};
use tempfile::TempDir;

use crate::kit::{self, Log};

/// A task queue and a scope of one test's own.
struct Cluster {
    client: Client,
    config: Config,
    log: Log,
    _folder: TempDir,
}

impl Cluster {
    /// With no worker yet.
    async fn new(configure: impl FnOnce(&mut Config)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut config =
            Config::default().with_task_queue(folder.path().file_name().unwrap().to_str().unwrap());
        configure(&mut config);
        let client = connect(config.clone()).await.scoped(config.task_queue.as_str());
        Self { client, config, log: Log(folder.path().into()), _folder: folder }
    }

    async fn with_worker(configure: impl FnOnce(&mut Config)) -> Self {
        let cluster = Self::new(configure).await;
        serve(&cluster.client, cluster.engine("main"));
        cluster
    }

    fn engine(&self, worker: &str) -> EngineBuilder {
        kit::engine(&self.log.0, worker)
    }

    async fn assert_replays(&self, run: &RunId) {
        pae_temporal::replay(&self.client.history(run).await.unwrap()).await.unwrap();
    }
}

async fn connect(config: Config) -> Client {
    let address =
        std::env::var("PAE_TEMPORAL").expect("PAE_TEMPORAL must be the address of a Temporal server");
    Client::connect(&address, config).await.unwrap()
}

fn serve(client: &Client, engine: EngineBuilder) {
    let worker = Worker::new(client, engine.build().unwrap()).unwrap();
    tokio::spawn(worker.run_until(std::future::pending()));
}

#[track_caller]
fn assert_warns(report: &Report, part: &str) {
    assert!(report.warnings.iter().any(|warning| warning.contains(part)), "{:?}", report.warnings);
}

mod suite {
    macro_rules! test {
        ($case:ident) => {
            #[tokio::test]
            #[ignore = "needs a Temporal server"]
            async fn $case() {
                let cluster = super::Cluster::with_worker(|_| {}).await;
                crate::suite::$case(
                    crate::suite::Driver::Temporal(cluster.client.clone()),
                    cluster.log.clone(),
                )
                .await;
            }
        };
    }

    crate::suite::each_case!(test);
}
