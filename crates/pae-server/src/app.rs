//! What all routes share, and what HTTP and MCP both do with it: starting a run, and waiting for one.

use std::{sync::Arc, time::Duration};

use axum::http::StatusCode;
use pae_core::{PlanDraft, Report, RunId, RunKey, RunStatus, check_value};
use pae_exec::{Job, Runs};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use url::Url;

use crate::{
    ConfigError, Options,
    auth::{User, Users},
    mcp,
    metrics::Metrics,
    problem::Problem,
    supervisor::{Completion, Supervisor},
    webhook::Webhook,
};

const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub(crate) struct App {
    pub(crate) options: Options,
    /// What links start with. It has no final slash.
    pub(crate) base_url: String,
    pub(crate) public_url: Option<Url>,
    pub(crate) users: Users,
    pub(crate) supervisor: Arc<Supervisor>,
    pub(crate) metrics: Arc<Metrics>,
    streams: Arc<Semaphore>,
}

impl App {
    pub(crate) fn new(runs: Arc<dyn Runs>, options: Options) -> Result<Self, ConfigError> {
        if let Some(name) = options.plans.keys().find(|name| mcp::OWN_TOOLS.contains(&name.as_str())) {
            return Err(ConfigError(format!("`plans.{name}` has the name of one of the server's MCP tools")));
        }
        let public_url = options.config.url.as_deref().map(|url| web_url(url, "server.url")).transpose()?;
        let base_url = match &public_url {
            Some(url) => url.as_str().trim_end_matches('/').to_owned(),
            None if options.address.ip().is_unspecified() => {
                format!("http://localhost:{}", options.address.port())
            }
            None => format!("http://{}", options.address),
        };
        let metrics = Arc::new(Metrics::new());
        let webhook = options.config.webhook.as_ref();
        let webhook =
            webhook.map(|hook| Webhook::new(hook, &options, &base_url, metrics.clone())).transpose()?;
        Ok(Self {
            users: Users::new(&*runs, &options)?,
            supervisor: Arc::new(Supervisor::new(runs, &options, webhook, metrics.clone())),
            streams: Arc::new(Semaphore::new(options.config.max_streams.get() as usize)),
            options,
            base_url,
            public_url,
            metrics,
        })
    }

    /// The job of a goal. It is refused here, so that the message says what to do.
    pub(crate) fn goal_job(&self, goal: String) -> Result<Job, Problem> {
        if !self.options.has_model {
            return Err(Problem::bad_request("a goal needs a model, and this server has none; send a plan"));
        }
        Ok(Job::goal(goal).change(self.options.settings.clone()))
    }

    /// The job of a plan, which runs as written.
    pub(crate) fn plan_job(&self, plan: PlanDraft, inputs: Map<String, Value>) -> Result<Job, Problem> {
        let mut schema = plan.input_schema();
        if let Some(required) = schema["required"].as_array_mut() {
            // A follow-up is given these. If the run is none, the checker says that they are missing.
            required.retain(|name| !name.as_str().is_some_and(|name| name.starts_with("previous")));
        }
        check_value(&schema, &Value::Object(inputs.clone()))
            .map_err(|why| Problem::bad_request(format!("the inputs do not fit the plan: {why}")))?;
        let job = Job::plan(plan).change(self.options.settings.clone()).strategy(Default::default());
        Ok(inputs.into_iter().fold(job, |job, (name, value)| job.input(name, value)))
    }

    pub(crate) fn saved_plan(&self, name: &str) -> Result<PlanDraft, Problem> {
        self.options.plans.get(name).cloned().ok_or_else(|| {
            let known: Vec<&String> = self.options.plans.keys().collect();
            Problem::bad_request(format!("there is no saved plan `{name}`; the saved plans are {known:?}"))
        })
    }

    /// A run's report: when it has ended or can only wait, or else after `wait`. `completion` is that of the run's
    /// task in this server, if it has one, and spares the store the polling.
    pub(crate) async fn report(
        &self,
        user: &User,
        run: &RunId,
        completion: Option<Completion>,
        wait: Duration,
    ) -> Result<Arc<Report>, Problem> {
        let settled = async {
            if let Some(completion) = completion.or_else(|| self.supervisor.completion(&user.key(run))) {
                let report = completion.await?;
                if report.status.is_stopped() {
                    return Ok(report);
                }
            }
            Ok(Arc::new(user.runs.wait(run).await?))
        };
        if !wait.is_zero() {
            tokio::select! {
                biased;
                report = settled => return report,
                () = tokio::time::sleep(wait) => {}
                () = self.supervisor.shutting_down() => {}
            }
        }
        Ok(Arc::new(user.runs.report(run).await?))
    }

    pub(crate) async fn cancel(&self, user: &User, run: &RunId) -> Result<Report, Problem> {
        let key: RunKey = user.key(run);
        let report = self.supervisor.cancel(&key).await?;
        if report.status != RunStatus::Cancelled {
            return Err(Problem::conflict(format!("run `{run}` has already ended as {}", report.status)));
        }
        Ok(report)
    }

    /// Counts a stream or a waiting request against `max_streams` for as long as the permit lives.
    pub(crate) fn stream_permit(&self) -> Result<OwnedSemaphorePermit, Problem> {
        self.streams.clone().try_acquire_owned().map_err(|_| {
            let limit = self.options.config.max_streams;
            Problem::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("{limit} streams are open (`server.max_streams`)"),
            )
        })
    }

    pub(crate) fn open_streams(&self) -> usize {
        self.options.config.max_streams.get() as usize - self.streams.available_permits()
    }
}

/// A run's id as one part of a path.
pub(crate) fn path_segment(run: &RunId) -> String {
    utf8_percent_encode(run.as_str(), PATH_SEGMENT).to_string()
}

/// The run's page in the console.
pub(crate) fn console_link(base_url: &str, run: &RunId) -> String {
    format!("{base_url}/#/runs/{}", path_segment(run))
}

/// The error does not repeat the URL, which may hold a secret.
pub(crate) fn web_url(text: &str, setting: &str) -> Result<Url, ConfigError> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| ConfigError(format!("`{setting}` must be a URL that starts with http:// or https://")))
}
