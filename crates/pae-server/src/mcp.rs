//! Runs as MCP tools. The caller is a model, so no tool answers a request: it is given a link for a person.

use std::{io, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::Request,
    http::request::Parts,
    middleware::{Next, from_fn_with_state},
};
use pae_core::{Report, RunId, RunStatus};
use pae_exec::Job;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
    },
    service::RequestContext,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use serde_json::{Map, Value, json};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{
    Right,
    app::{App, console_link},
    auth::User,
    problem::Problem,
};

const RUN_GOAL: &str = "run_goal";
const GET_RUN: &str = "get_run";
pub(crate) const OWN_TOOLS: [&str; 2] = [RUN_GOAL, GET_RUN];
/// Clients commonly give up on a call after a minute.
const WAIT: Duration = Duration::from_secs(45);
const REQUESTS_SHOWN: usize = 20;
const INSTRUCTIONS: &str = "These tools start runs of a plan-and-execute engine. A run may stop to ask a person, and \
    you cannot answer for them: pass on the link in its result, and call get_run later. Never start a run again \
    because it is not finished, as that would repeat its effects.";

pub(crate) fn routes(app: &Arc<App>) -> Router<Arc<App>> {
    // Without sessions, each request stands on its own token. `guard` has checked `Host` and `Origin`.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(app.options.config.max_body_bytes())
        .disable_allowed_hosts();
    let handler = Handler { app: app.clone(), local: false };
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(handler.clone()), sessions, config);
    let authenticate = async |_: User, request: Request, next: Next| next.run(request).await;
    Router::new().route_service("/mcp", service).route_layer(from_fn_with_state(app.clone(), authenticate))
}

pub(crate) async fn serve(
    app: Arc<App>,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> io::Result<()> {
    let service = Handler { app, local: true }.serve((input, output)).await.map_err(io::Error::other)?;
    service.waiting().await.map(drop).map_err(io::Error::other)
}

#[derive(Clone)]
struct Handler {
    app: Arc<App>,
    /// The client started this process, and needs no token.
    local: bool,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("pae", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let user = self.user(&context)?;
        let tools = self.tools().into_iter().filter(|(right, _)| user.can(*right));
        Ok(ListToolsResult::with_all_items(tools.map(|(_, tool)| tool).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some((right, tool)) = self.tools().into_iter().find(|(_, tool)| tool.name == request.name) else {
            return Err(ErrorData::invalid_params(format!("there is no tool `{}`", request.name), None));
        };
        let result = match self
            .call(self.user(&context)?, right, &tool, request.arguments.unwrap_or_default())
            .await
        {
            Ok(report) if report.status == RunStatus::Failed => {
                CallToolResult::structured_error(self.outcome(&report))
            }
            Ok(report) => CallToolResult::structured(self.outcome(&report)),
            Err(problem) => CallToolResult::error(vec![ContentBlock::text(problem.detail)]),
        };
        Ok(result.into())
    }
}

impl Handler {
    fn user(&self, context: &RequestContext<RoleServer>) -> Result<&User, ErrorData> {
        let http = context.extensions.get::<Parts>();
        let user = http.and_then(|parts| self.app.users.identify(&parts.headers).ok());
        let local = self.local.then_some(&self.app.users.local);
        user.or(local).ok_or_else(|| ErrorData::invalid_request("the request has no valid token", None))
    }

    /// Each tool, with the right that it takes.
    fn tools(&self) -> Vec<(Right, Tool)> {
        let tool = |name: &str, description: &str, schema: Value| {
            Tool::new(
                name.to_owned(),
                description.to_owned(),
                schema.as_object().cloned().unwrap_or_default(),
            )
        };
        let one_text = |name: &str, description: &str| {
            let properties = json!({name: {"type": "string", "description": description}});
            json!({"type": "object", "properties": properties, "required": [name], "additionalProperties": false})
        };
        let options = &self.app.options;
        let mut tools = Vec::new();
        if options.has_model {
            let description =
                "Plans a goal as tool calls, runs them and gives the answer. It may change things.";
            tools.push((
                Right::Run,
                tool(RUN_GOAL, description, one_text("goal", "What is wanted, in full.")),
            ));
        }
        let description =
            "Gives a run's status and answer. If the run is at work, it first waits up to 45 seconds.";
        let get_run = tool(GET_RUN, description, one_text("run_id", "From the call that started the run."));
        tools.push((Right::View, get_run.with_annotations(ToolAnnotations::new().read_only(true))));
        for (name, plan) in &options.plans {
            let description = plan.goal.as_deref().unwrap_or("Runs a saved plan.");
            tools.push((Right::Run, tool(name, description, plan.input_schema())));
        }
        tools
    }

    async fn call(
        &self,
        user: &User,
        right: Right,
        tool: &Tool,
        arguments: Map<String, Value>,
    ) -> Result<Arc<Report>, Problem> {
        user.require(right)?;
        pae_core::check_value(&tool.schema_as_json_value(), &arguments.clone().into())
            .map_err(|why| Problem::bad_request(format!("the arguments do not fit: {why}")))?;
        let (app, text) = (&self.app, |name: &str| arguments[name].as_str().unwrap_or_default());
        let job: Job = match &*tool.name {
            GET_RUN => return self.look_up(user, &text("run_id").into()).await,
            RUN_GOAL => app.goal_job(text("goal").into())?,
            name => app.plan_job(app.saved_plan(name)?, arguments.clone())?,
        };
        // The caller is a model, and may be repeating what it read anywhere.
        let job = if app.options.config.trust_mcp { job } else { job.untrusted() };
        let (run, completion) = app.supervisor.start(&user.scope, job).await?;
        app.report(user, &run, Some(completion), WAIT).await
    }

    async fn look_up(&self, user: &User, run: &RunId) -> Result<Arc<Report>, Problem> {
        let _permit = self.app.stream_permit()?;
        // A process that serves one client does not sweep the store, so it resumes a run when asked about it.
        if self.local && user.runs.runnable().await?.contains(run) {
            self.app.supervisor.carry_on(&user.key(run)).await;
        }
        self.app.report(user, run, None, WAIT).await
    }

    /// What a model needs of a report. The steps would fill its context.
    fn outcome(&self, report: &Report) -> Value {
        let link = console_link(&self.app.base_url, &report.run_id);
        let next = match report.status {
            RunStatus::Completed => None,
            RunStatus::Waiting => {
                Some(format!("Only a person can answer. Give them {link}, then call {GET_RUN}."))
            }
            status if status.is_stopped() => {
                Some(format!("Do not start it again. A person can finish it at {link}."))
            }
            _ => Some(format!("It is still at work. Call {GET_RUN}.")),
        };
        let answer = if report.answer.is_null() && report.status.is_final() {
            report.answer().into()
        } else {
            Value::clone(&report.answer)
        };
        let requests = report.requests.iter().take(REQUESTS_SHOWN);
        let requests = requests
            .map(|it| json!({"kind": it.kind, "step": it.step, "tool": it.tool, "message": it.message}));
        json!({
            "run_id": report.run_id,
            "status": report.status,
            "answer": answer,
            "reason": report.reason,
            "open_requests": report.requests.len(),
            "requests": requests.collect::<Value>(),
            "url": link,
            "next": next,
        })
    }
}
