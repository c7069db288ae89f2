//! What `/metrics` reports. No label holds a scope, a run or any text of a client's, so every user may see them.

use std::sync::Arc;

use axum::{
    extract::{MatchedPath, Request, State},
    middleware::Next,
    response::Response,
};
use pae_core::{Report, StepReport, StepStatus};
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

use crate::app::App;

type Counters<const N: usize> = Family<[(&'static str, String); N], Counter>;

pub(crate) struct Metrics {
    registry: Registry,
    http_requests: Counters<2>,
    runs_started: Counter,
    runs_ended: Counters<1>,
    run_seconds: Histogram,
    steps_ended: Counters<2>,
    model_calls: Counter,
    tokens: Counters<1>,
    webhooks: Counters<1>,
    runs_active: Gauge,
    streams_open: Gauge,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }

        let mut registry = Registry::with_prefix("pae");
        let (r, seconds) = (&mut registry, Histogram::new(exponential_buckets(0.01, 4.0, 10)));
        Self {
            http_requests: add(r, "http_requests", "HTTP requests answered", Family::default()),
            runs_started: add(r, "runs_started", "Runs started here", Counter::default()),
            runs_ended: add(r, "runs_ended", "Runs that ended or were cancelled here", Family::default()),
            run_seconds: add(r, "run_seconds", "Time at work of the runs that ended", seconds),
            steps_ended: add(
                r,
                "steps_ended",
                "Steps that completed, failed or fell in doubt",
                Family::default(),
            ),
            model_calls: add(r, "model_calls", "Model calls of the runs that ended", Counter::default()),
            tokens: add(r, "tokens", "Tokens of the runs that ended", Family::default()),
            webhooks: add(r, "webhooks", "Messages of the webhook, delivered or given up", Family::default()),
            runs_active: add(r, "runs_active", "Runs at work", Gauge::default()),
            streams_open: add(r, "streams_open", "Event streams and waiting requests", Gauge::default()),
            registry,
        }
    }

    pub(crate) fn run_started(&self) {
        self.runs_started.inc();
    }

    pub(crate) fn run_ended(&self, report: &Report) {
        self.runs_ended.get_or_create(&[("status", report.status.to_string())]).inc();
        if report.status.is_final() {
            self.run_seconds.observe(report.elapsed_ms / 1000.0);
            self.model_calls.inc_by(report.usage.model_calls);
            self.tokens.get_or_create(&[("kind", "input".into())]).inc_by(report.usage.input_tokens);
            self.tokens.get_or_create(&[("kind", "output".into())]).inc_by(report.usage.output_tokens);
        }
    }

    pub(crate) fn step_changed(&self, step: &StepReport) {
        if matches!(step.status, StepStatus::Completed | StepStatus::Failed | StepStatus::InDoubt) {
            let labels = [("tool", step.tool.to_string()), ("status", step.status.to_string())];
            self.steps_ended.get_or_create(&labels).inc();
        }
    }

    pub(crate) fn webhook_ended(&self, delivered: bool) {
        self.webhooks
            .get_or_create(&[("outcome", if delivered { "delivered" } else { "given_up" }.into())])
            .inc();
    }

    pub(crate) fn render(&self, runs_active: usize, streams_open: usize) -> String {
        self.runs_active.set(runs_active as i64);
        self.streams_open.set(streams_open as i64);
        let mut text = String::new();
        // Writing to a string does not fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}

pub(crate) async fn count_request(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let response = next.run(request).await;
    app.metrics
        .http_requests
        .get_or_create(&[("route", route), ("code", response.status().as_str().into())])
        .inc();
    response
}
