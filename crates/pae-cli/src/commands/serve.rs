//! `serve` and `mcp`.

use std::{io, net::SocketAddr, sync::Arc};

use pae::{ModelRole, Runs, SettingsChange};
use pae_config::Config;
use pae_server::{Options, Server};
use tokio::net::{TcpListener, TcpSocket, lookup_host};

use crate::{
    args::{Common, DEFAULT_ADDRESS, ModelArgs, ServeArgs},
    backend,
    exit::{Exit, Failure, Outcome},
    output,
    setup::{ModelUse, Notes, Setup},
    signals::{Interrupt, Signals},
};

/// With the usual 128, a burst of connections overflows the queue, and each that is dropped comes again a second later.
const BACKLOG: u32 = 4096;

pub(super) async fn http(common: &Common, ServeArgs { listen, model }: ServeArgs) -> Outcome {
    let (signals, config) = (Signals::listen(), Config::load(common.config.as_deref())?);
    let cannot_listen = |error| {
        Failure::refused(format!("cannot listen on `{listen}`: {error}")).advise("Give another --listen.")
    };
    let listener = bind(&listen).await.map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    #[cfg(unix)]
    raise_file_limit(&config.server);
    let server = server(common, config, &model, address).await?;
    let interrupt = signals.intercept();
    if common.json {
        output::write(&[&output::json_line(&serde_json::json!({"address": address, "url": server.link()}))])?;
    } else {
        output::text(&format!("Serving on {address}. The console: {}", server.link()))?;
    }
    let served = server.serve(listener, shutdown(common, interrupt)).await;
    served.map(|()| Exit::Done).map_err(|error| Failure::new(Exit::Failed, error))
}

/// Listens on the first address of `host_and_port` that can be had.
async fn bind(host_and_port: &str) -> io::Result<TcpListener> {
    let listen = |address: SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // So that a restart can have its port at once. On Windows it would let two servers share one.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    let none = Err(io::Error::other("the host has no address"));
    lookup_host(host_and_port).await?.fold(none, |bound, address| bound.or_else(|_| listen(address)))
}

/// The usual limit of 1,024 open files would be reached before the server's own limits are.
#[cfg(unix)]
fn raise_file_limit(config: &pae_server::Config) {
    use rustix::process::{Resource, getrlimit, setrlimit};

    // A run may have a client that waits for it, and calls of its own.
    let wanted = 1024 + 4 * u64::from(config.max_runs.get()) + u64::from(config.max_streams.get());
    let mut limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < wanted) {
        limit.current = Some(wanted.min(limit.maximum.unwrap_or(wanted)));
        // The server works without, under a smaller load.
        let _ = setrlimit(Resource::Nofile, limit);
    }
}

pub(super) async fn mcp(common: &Common, model: &ModelArgs) -> Outcome {
    let (signals, mut config) = (Signals::listen(), Config::load(common.config.as_deref())?);
    // The client is the program that started this one, so no token is needed, nor need any be at hand.
    config.server.users.clear();
    // Links lead to a `pae serve` on the same store.
    let console = DEFAULT_ADDRESS.parse().map_err(Failure::refused)?;
    let server = server(common, config, model, console).await?;
    let served =
        server.serve_mcp(tokio::io::stdin(), tokio::io::stdout(), shutdown(common, signals.intercept()));
    served.await.map(|()| Exit::Done).map_err(|error| Failure::new(Exit::Failed, error))
}

async fn server(
    common: &Common,
    config: Config,
    model: &ModelArgs,
    address: SocketAddr,
) -> Result<Server, Failure> {
    let mut options = Options::new(address);
    (options.config, options.plans) = (config.server.clone(), config.saved_plans()?);
    options.scope = common.scope.as_deref().unwrap_or_default().into();
    options.settings = SettingsChange::from(config.strategy);
    let runs = if common.temporal.is_some() {
        backend::refuse_model_flags(model)?;
        // The workers have the tools and the model, whoever began a run.
        options.resumes = Arc::new(|_| true);
        backend::cluster(common, &config).await?
    } else {
        engine(common, config, model, &mut options).await?
    };
    Server::new(runs, options).map_err(Failure::refused)
}

/// An engine with every tool. Its runs get the notes that `pae resume` reads, so either can carry on the other's.
async fn engine(
    common: &Common,
    config: Config,
    model: &ModelArgs,
    options: &mut Options,
) -> Result<Arc<dyn Runs>, Failure> {
    let mut notes = Notes::default();
    let mut setup = Setup::new(common, config, &notes.choose(model)?);
    setup.store = common.store_location()?;
    let agent = setup.build().await?;
    // Postgres is contacted on first use, and a wrong URL must not wait for the first request.
    agent.runnable().await?;
    setup.prepare_models().await?;
    options.has_model = setup.model(ModelRole::Planner).is_some();
    (notes.config, notes.served) = (setup.config.path.clone(), true);
    notes.model_use = setup.has_model().then_some(ModelUse::Required);
    notes.clone().save(&mut options.settings);
    options.resumes = Arc::new(move |settings| notes.can_resume(settings));
    Ok(Arc::new(common.scoped(&agent)))
}

async fn shutdown(common: &Common, mut interrupt: Interrupt) {
    interrupt.wait().await;
    if !common.quiet {
        output::note("letting the calls under way end; a second signal exits at once");
    }
}
