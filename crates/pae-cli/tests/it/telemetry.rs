//! Spans, as a collector on loopback receives them over OTLP.

use std::sync::{Arc, Mutex};

use axum::{Router, body::Bytes, http::HeaderMap, routing::post};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{KeyValue, any_value::Value},
    trace::v1::{Span, status::StatusCode},
};
use prost::Message;
use serde_json::json;
use tokio::{net::TcpListener, runtime::Runtime};

use crate::support::{Ran, Sandbox, ScriptedServer};

struct Collector {
    url: String,
    received: Arc<Mutex<Vec<(HeaderMap, Bytes)>>>,
    _runtime: Runtime,
}

impl Collector {
    fn start() -> Self {
        let (runtime, received) = (Runtime::new().unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, sink) = (format!("http://{}", listener.local_addr().unwrap()), received.clone());
        let keep = async move |headers: HeaderMap, body: Bytes| sink.lock().unwrap().push((headers, body));
        runtime.spawn(axum::serve(listener, Router::new().route("/v1/traces", post(keep))).into_future());
        Self { url, received, _runtime: runtime }
    }

    /// Each span, with the name of its service.
    fn spans(&self) -> Vec<(Value, Span)> {
        let received = self.received.lock().unwrap();
        let requests = received.iter().map(|(_, body)| ExportTraceServiceRequest::decode(&**body).unwrap());
        let spans = requests.flat_map(|request| request.resource_spans).flat_map(|of_service| {
            let service = attribute(&of_service.resource.unwrap().attributes, "service.name");
            of_service
                .scope_spans
                .into_iter()
                .flat_map(|scope| scope.spans)
                .map(move |span| (service.clone(), span))
        });
        spans.collect()
    }
}

#[track_caller]
fn attribute(attributes: &[KeyValue], key: &str) -> Value {
    let found = attributes.iter().find(|attribute| attribute.key == key);
    found.and_then(|attribute| attribute.value.clone()?.value).unwrap_or_else(|| panic!("{attributes:?}"))
}

fn text(text: &str) -> Value {
    Value::StringValue(text.into())
}

#[test]
fn a_run_is_one_trace_with_no_content() {
    let plan = r#"{"steps": [{"id": "a", "tool": "calc", "params": {"expression": "salary"}, "optional": true},
        {"id": "b", "tool": "template", "params": {"template": "No salary."}}]}"#;
    let (model, collector) = (ScriptedServer::start(&[plan, "No salary."]), Collector::start());
    let sandbox = Sandbox::with_config(&model.config());
    let variables =
        [("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.url), ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=ops")];
    Ran::of(sandbox.command("run 'Find the salary' --run-id r").envs(variables).env("PAE_LOG", "warn"))
        .exits(0);

    let spans = collector.spans();
    let named = |name: &str| spans.iter().map(|(_, span)| span).find(|span| span.name == name).expect(name);
    let [run, chat, tool] = ["invoke_agent pae", "chat scripted", "execute_tool calc"].map(named);
    assert!(spans.len() == 5 && spans.iter().all(|(service, _)| *service == text("pae")), "{spans:?}");
    assert!(
        [chat, tool].iter().all(|span| span.trace_id == run.trace_id && span.parent_span_id == run.span_id)
    );
    assert_eq!(attribute(&run.attributes, "gen_ai.conversation.id"), text("r"));
    assert_eq!(attribute(&run.attributes, "gen_ai.usage.input_tokens"), Value::IntValue(200));
    let Value::ArrayValue(reasons) = attribute(&chat.attributes, "gen_ai.response.finish_reasons") else {
        panic!("{chat:?}")
    };
    assert_eq!(reasons.values[0].value, Some(text("stop")));
    assert_eq!(tool.status.as_ref().unwrap().code(), StatusCode::Error);
    for (headers, body) in &*collector.received.lock().unwrap() {
        assert!(headers["x-team"] == "ops" && !String::from_utf8_lossy(body).contains("salary"));
    }
}

#[test]
fn the_variables_choose_and_no_fault_fails_the_run() {
    let sandbox = Sandbox::new();
    sandbox
        .plan(json!({"steps": [{"id": "a", "tool": "calc", "params": {"expression": "1"}}], "output": "ok"}));
    for (variable, value, service, warning) in [
        ("OTEL_SERVICE_NAME", "billing", Some("billing"), None),
        ("OTEL_SDK_DISABLED", "true", None, None),
        ("OTEL_TRACES_EXPORTER", "none", None, None),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", None, Some("http/protobuf")),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "URL/elsewhere", None, Some("404")),
    ] {
        let collector = Collector::start();
        let mut command = sandbox.command("run --plan plan.json");
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
        let ran =
            Ran::of(command.env(variable, value.replace("URL", &collector.url))).exits(0).prints("ok\n");
        assert_eq!(collector.spans().pop().map(|(service, _)| service), service.map(text), "{variable}");
        assert_eq!(ran.stderr.matches("OTLP").count().min(1), usize::from(warning.is_some()), "{ran:?}");
        ran.says(warning.as_slice());
    }
}
