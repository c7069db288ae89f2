//! Where `tracing` goes: to standard error as `PAE_LOG` says, and to a collector as the `OTEL_*` variables say.

mod otlp;

use opentelemetry::trace::TracerProvider as _;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::{
    EnvFilter,
    filter::{FilterExt as _, filter_fn},
    fmt::format::FmtSpan,
    prelude::*,
};

use crate::{exit::Failure, output, setup};

/// Sends the last spans when it is dropped.
pub(crate) struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// A server has no other way to tell its operator of a failure, so it logs those by default.
    pub(crate) fn start(serving: bool) -> Result<Self, Failure> {
        let filter = setup::variable("PAE_LOG").or(serving.then(|| "pae_server=warn".into()));
        let filter = filter.map(EnvFilter::try_new).transpose().map_err(|error| {
            Failure::refused(format!("PAE_LOG is not a filter such as `info` or `pae_exec=debug`: {error}"))
        })?;
        let log = filter.map(|filter| {
            tracing_subscriber::fmt::layer()
                .with_span_events(FmtSpan::CLOSE)
                .with_ansi(false)
                .with_writer(|| output::Log)
                // The MCP library logs whole messages, before pae can mask the secrets in them.
                .with_filter(filter_fn(|event| !event.target().starts_with("rmcp")).and(filter))
        });
        let provider = otlp::provider();
        let export = provider.as_ref().map(|provider| {
            tracing_opentelemetry::layer()
                .with_tracer(provider.tracer("pae"))
                .with_location(false)
                .with_threads(false)
                .with_target(false)
                .with_tracked_inactivity(false)
                // Events, and other libraries' spans, may hold content.
                .with_filter(filter_fn(|span| span.is_span() && span.target().starts_with("pae")))
        });
        if log.is_some() || export.is_some() {
            tracing_subscriber::registry().with(log).with(export).init();
        }
        Ok(Self(provider))
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.as_ref().map(SdkTracerProvider::shutdown) {
            otlp::warn(error);
        }
    }
}
