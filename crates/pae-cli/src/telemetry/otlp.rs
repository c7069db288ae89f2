//! Exports spans over OTLP. The variables may be meant for other programs too, so no fault here stops a command.

use std::{fmt::Display, sync::Once};

use opentelemetry::{Array, Key, StringValue, Value};
use opentelemetry_sdk::{
    Resource,
    error::{OTelSdkError, OTelSdkResult},
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use tokio::runtime::{Builder, Runtime};

use crate::{output, setup::variable};

/// `None` unless the environment asks for an export.
pub(super) fn provider() -> Option<SdkTracerProvider> {
    let setting = |name: &str| {
        let [own, general] = ["TRACES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{name}"));
        variable(&own).or_else(|| variable(&general))
    };
    let is_wanted = match variable("OTEL_TRACES_EXPORTER") {
        Some(exporters) => exporters.split(',').any(|exporter| exporter.trim().eq_ignore_ascii_case("otlp")),
        None => setting("ENDPOINT").is_some(),
    };
    if !is_wanted || variable("OTEL_SDK_DISABLED").is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
        return None;
    }
    if let Some(protocol) = setting("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
        warn(format_args!("pae speaks http/protobuf, usually at port 4318, and not {protocol}"));
        return None;
    }
    let otlp = opentelemetry_otlp::SpanExporter::builder().with_http().build().map_err(warn).ok()?;
    let is_named = |name: Value| !name.as_str().starts_with("unknown_service");
    let mut resource = Resource::builder().build();
    if !resource.get(&Key::new("service.name")).is_some_and(is_named) {
        resource = Resource::builder().with_service_name("pae").build();
    }
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().map_err(warn).ok()?;
    let exporter = Exporter { otlp, runtime };
    Some(SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build())
}

/// Only once, or a server would say it for every batch.
pub(super) fn warn(error: impl Display) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| output::note(format_args!("warning: spans were not exported over OTLP: {error}")));
}

#[derive(Debug)]
struct Exporter {
    otlp: opentelemetry_otlp::SpanExporter,
    /// Its own, as some spans end only when the command's has shut down.
    runtime: Runtime,
}

impl SpanExporter for Exporter {
    async fn export(&self, mut batch: Vec<SpanData>) -> OTelSdkResult {
        // A `tracing` field cannot be a list, so this one holds it as JSON.
        let attributes = batch.iter_mut().flat_map(|span| &mut span.attributes);
        for attribute in attributes.filter(|it| it.key.as_str() == "gen_ai.response.finish_reasons") {
            let reasons: Vec<String> = serde_json::from_str(&attribute.value.as_str()).unwrap_or_default();
            attribute.value =
                Value::Array(Array::String(reasons.into_iter().map(StringValue::from).collect()));
        }
        // The SDK exports on a thread of its own, and the HTTP client needs a runtime.
        self.runtime.block_on(self.otlp.export(batch)).inspect_err(|error: &OTelSdkError| warn(error))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}
