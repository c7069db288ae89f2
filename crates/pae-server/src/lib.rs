//! The HTTP API, the web console and the MCP server of pae, over any [`Runs`]. It knows no tool, no model and no
//! store.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use pae_server::{Options, Server};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let engine = pae_exec::Engine::builder().build()?;
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:7420").await?;
//! let server = Server::new(Arc::new(engine), Options::new(listener.local_addr()?))?;
//! println!("{}", server.link());
//! server.serve(listener, async { drop(tokio::signal::ctrl_c().await) }).await?;
//! # Ok(())
//! # }
//! ```

mod api;
mod app;
mod auth;
mod config;
mod console;
mod guard;
mod mcp;
mod metrics;
mod problem;
mod supervisor;
mod webhook;

use std::{io, sync::Arc, time::Duration};

use axum::{Router, extract::DefaultBodyLimit, middleware::from_fn_with_state, serve::ListenerExt};
use pae_exec::Runs;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
};

use self::app::App;
pub use self::config::{Config, ConfigError, Options, Right, UserConfig, WebhookConfig};

/// How long replies may take to be read once the runs have stopped.
const CONNECTION_GRACE: Duration = Duration::from_secs(2);

/// Serves runs to other programs and to people. Cloning is cheap.
#[derive(Clone)]
pub struct Server(Arc<App>);

impl Server {
    /// Checks the options, and reads the tokens and the webhook's secret from the environment.
    pub fn new(runs: Arc<dyn Runs>, options: Options) -> Result<Self, ConfigError> {
        Ok(Self(Arc::new(App::new(runs, options)?)))
    }

    /// The console's address. With no users configured, it holds the token that this server made.
    pub fn link(&self) -> String {
        let token = self.0.users.fresh_token().map(|token| format!("#token={token}"));
        format!("{}/{}", self.0.base_url, token.unwrap_or_default())
    }

    /// All the routes, to merge into a router of your own. Run [`supervise`](Self::supervise) beside it.
    pub fn router(&self) -> Router {
        let app = self.0.clone();
        api::routes()
            .merge(console::routes())
            .merge(mcp::routes(&app))
            .fallback(problem::no_route)
            .method_not_allowed_fallback(problem::wrong_method)
            .layer(DefaultBodyLimit::max(app.options.config.max_body_bytes()))
            .layer(from_fn_with_state(app.clone(), guard::check))
            .layer(from_fn_with_state(app.clone(), metrics::count_request))
            .with_state(app)
    }

    /// Resumes the runs that only lack an owner, until `shutdown`. Then it refuses new runs, and lets the calls under
    /// way end.
    pub async fn supervise(&self, shutdown: impl Future<Output = ()>) {
        tokio::select! {
            () = self.0.supervisor.resume_runnable(self.0.users.scopes()) => {}
            () = shutdown => {}
        }
        self.0.supervisor.shut_down().await;
    }

    /// Serves the [routes](Self::router) and [supervises](Self::supervise) the runs.
    pub async fn serve(&self, listener: TcpListener, shutdown: impl Future<Output = ()>) -> io::Result<()> {
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        // An event is a small write, which must not wait for the one before it to be acknowledged.
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let http = axum::serve(listener, self.router()).with_graceful_shutdown(async { drop(stopped.await) });
        let supervise = async {
            self.supervise(shutdown).await;
            drop(stop);
            tokio::time::sleep(CONNECTION_GRACE).await;
        };
        tokio::select! {
            served = http.into_future() => served,
            () = supervise => Ok(()),
        }
    }

    /// Serves MCP to the one client at the other end of `input` and `output`, until it hangs up or `shutdown` comes.
    /// That client may start and view the runs of [`Options::scope`].
    pub async fn serve_mcp(
        &self,
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
        shutdown: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let served = tokio::select! {
            served = mcp::serve(self.0.clone(), input, output) => served,
            () = shutdown => Ok(()),
        };
        self.0.supervisor.shut_down().await;
        served
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server").field("url", &self.0.base_url).finish_non_exhaustive()
    }
}
