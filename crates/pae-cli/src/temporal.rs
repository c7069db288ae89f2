//! `pae worker`, and connecting to a cluster. Only a worker has tools and models.

use pae_config::Config;
use pae_temporal::{Client, Worker};

use crate::{
    args::{Common, WorkerArgs},
    exit::{Exit, Failure, Outcome},
    output,
    setup::{Notes, Setup},
    signals::Signals,
};

pub(crate) async fn worker(common: &Common, args: WorkerArgs) -> Outcome {
    let signals = Signals::listen();
    let mut config = Config::load(common.config.as_deref())?;
    config.temporal.task_queue = args.task_queue.unwrap_or(config.temporal.task_queue);
    let client = connect(common, &config).await?;
    let queue = config.temporal.task_queue.clone();
    let mut setup = Setup::new(common, config, &Notes::default().choose(&args.model)?);
    setup.memory = false;
    let agent = setup.build().await?;
    let worker = Worker::new(&client, (*agent).clone()).map_err(|error| setup.config.refuse(error))?;
    setup.prepare_models().await?;

    progress(common, format_args!("serving task queue `{queue}`"));
    let mut interrupt = signals.intercept();
    let shutdown = async {
        interrupt.wait().await;
        progress(common, "letting the calls under way end");
    };
    worker.run_until(shutdown).await.map_err(|error| Failure::new(Exit::Failed, error))?;
    Ok(Exit::Done)
}

pub(crate) async fn connect(common: &Common, config: &Config) -> Result<Client, Failure> {
    let client =
        Client::connect(common.temporal.as_deref().unwrap_or_default(), config.temporal.clone()).await;
    Ok(client.map_err(Failure::refused)?.scoped(common.scope.as_deref().unwrap_or_default()))
}

fn progress(common: &Common, message: impl std::fmt::Display) {
    if !common.quiet {
        output::note(message);
    }
}
