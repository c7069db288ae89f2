//! Runs pae plans on a [Temporal](https://temporal.io) cluster: the same plans, tools and state machine, with each
//! run a workflow and each call an activity.
//!
//! A [`Worker`] lends an [`Engine`](pae_exec::Engine)'s tools, models and planners to a cluster. A [`Client`] starts
//! runs, reads their reports and answers their requests; it needs no tools and no keys.
//!
//! ```no_run
//! use pae_core::{PlanDraft, Tool, ToolError};
//! use pae_exec::Engine;
//! use pae_temporal::{Client, Config, Worker};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Double {
//!     n: i64,
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::connect("127.0.0.1:7233", Config::default()).await?;
//!
//! // In as many processes as you like:
//! let double = Tool::read("double", "Doubles a number.", |args: Double| async move { Ok::<_, ToolError>(args.n * 2) });
//! let worker = Worker::new(&client, Engine::builder().tool(double).build()?)?;
//! let serving = tokio::spawn(worker.run_until(async { drop(tokio::signal::ctrl_c().await) }));
//!
//! // In any process:
//! let plan = r#"{"steps": [{"id": "a", "tool": "double", "params": {"n": 3}}], "output": "${a.result}"}"#;
//! assert_eq!(client.run(PlanDraft::parse(plan)?).await?.answer(), "6");
//! serving.await??;
//! # Ok(())
//! # }
//! ```

mod activities;
mod client;
mod config;
mod driver;
mod error;
mod host;
mod truncate;
mod wire;
mod worker;
mod workflow;

pub use client::Client;
pub use config::Config;
pub use error::Error;
pub use worker::{Worker, replay};
