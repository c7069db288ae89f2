//! The command line. The doc comments here are the text of `--help`.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use clap::{
    ArgGroup, Args, Parser, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use pae::{PlannerKind, RunStatus, Strategy};
use serde::de::DeserializeOwned;
use serde_json::Value;

const EXIT_CODES: &str = "Exit codes: 0 completed, 1 failed, 2 refused and nothing ran, 3 partial, \
                          4 waiting for a person, 130 cancelled.";

/// Turns a goal into a checked plan of tool calls, runs it in parallel, and writes the answer.
#[derive(Parser)]
#[command(name = "pae", version, after_help = EXIT_CODES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) common: Common,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub(crate) struct Common {
    /// The configuration [default: ./pae.toml, if it is there]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Where runs are kept: a file or a `postgres://` URL; `:memory:` keeps nothing [default: PAE_STORE, or a file in
    /// the user's data folder]
    #[arg(long, global = true, value_name = "FILE|URL")]
    pub(crate) store: Option<PathBuf>,
    /// Whose runs these are, such as a tenant
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) scope: Option<String>,
    /// Print JSON on standard output
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Show no progress
    #[arg(long, short, global = true)]
    pub(crate) quiet: bool,
    /// Go through the Temporal cluster at this address
    #[arg(long, global = true, value_name = "ADDRESS")]
    pub(crate) temporal: Option<String>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Plan a goal, run it and answer; or run a saved plan
    Run(RunArgs),
    /// Print a checked plan for a goal, to edit, keep and run later
    Plan(PlanArgs),
    /// Check a plan against the configured tools, and run nothing
    Check(CheckArgs),
    /// Carry on with a run that is waiting, was cancelled or was killed
    Resume(ResumeArgs),
    /// Stop a run, whichever process owns it; it can be resumed
    Cancel {
        /// The run's id
        run: String,
    },
    /// Carry on with a run that ended partial or failed; finished steps stay finished
    Retry(RetryArgs),
    /// Let calls be made, or a plan be run
    Approve {
        #[command(flatten)]
        requests: DecisionArgs,
        /// Make the one call with these parameters in place of its own
        #[arg(long, value_name = "JSON", value_parser = json, conflicts_with = "all")]
        params: Option<Value>,
    },
    /// Refuse calls, a plan or a question
    Deny(DecisionArgs),
    /// Answer a question
    Answer {
        #[command(flatten)]
        request: RequestArgs,
        /// The answer
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Say what became of a write that is in doubt
    Settle(SettleArgs),
    /// List runs, newest first
    Runs(RunsArgs),
    /// Show a run
    Show(ShowArgs),
    /// Run a recording again, with no tool and no model
    Replay(ReplayArgs),
    /// List the tools that plans may name
    Tools,
    /// Sign in to an MCP server with OAuth
    Login {
        /// The NAME of its `[mcp.NAME]` table
        server: String,
        /// Only print the address to open
        #[arg(long)]
        no_browser: bool,
    },
    /// Delete the tokens of a login
    Logout {
        /// The server's name, as for `login`
        server: String,
    },
    /// Run goals with known answers, and print the share answered and the cost
    Eval(EvalArgs),
    /// Delete a run
    Delete {
        /// The run's id
        run: String,
    },
    /// Delete the runs that have been over for some time
    Prune {
        /// Such as 30d, 12h or 0s
        #[arg(long, value_name = "AGE", value_parser = age)]
        older_than: Duration,
    },
    /// Clear the planner's memory of past runs; the runs stay
    Forget,
    /// Write a commented pae.toml
    Init,
    /// Print the JSON Schema of a plan
    Schema,
    /// Print a completion script
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
    /// Serve the HTTP API, the web console and MCP
    Serve(ServeArgs),
    /// Serve MCP on standard input and output
    Mcp(ModelArgs),
    /// Serve runs from a Temporal cluster
    Worker(WorkerArgs),
}

pub(crate) const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// Any address but a loopback one needs `[[server.users]]`
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_ADDRESS)]
    pub(crate) listen: String,
    #[command(flatten)]
    pub(crate) model: ModelArgs,
}

#[derive(Args)]
pub(crate) struct WorkerArgs {
    /// The task queue to serve [default: `temporal.task_queue` of the configuration, then pae]
    #[arg(long, value_name = "NAME")]
    pub(crate) task_queue: Option<String>,
    #[command(flatten)]
    pub(crate) model: ModelArgs,
}

#[derive(Args, Default)]
pub(crate) struct ModelArgs {
    /// PROVIDER:MODEL, such as ollama:qwen3 [default: PAE_MODEL, then the configuration]
    #[arg(long, value_name = "SPEC")]
    pub(crate) model: Option<String>,
    /// Where the model's server is
    #[arg(long, value_name = "URL")]
    pub(crate) base_url: Option<String>,
}

/// What `run` and `resume` share.
#[derive(Args)]
pub(crate) struct WorkArgs {
    #[command(flatten)]
    pub(crate) model: ModelArgs,
    /// Let this tool be called without approval; repeatable
    #[arg(long, value_name = "TOOL")]
    pub(crate) allow: Vec<String>,
    /// How many calls may be under way at once
    #[arg(long, value_name = "N")]
    pub(crate) concurrency: Option<NonZeroUsize>,
    /// Show the planner similar past runs, and remember this one
    #[arg(long)]
    pub(crate) memory: bool,
    /// Write events as JSON lines to FILE, or to standard error in place of the progress
    #[arg(long, value_name = "FILE")]
    #[allow(clippy::option_option, reason = "it is how clap spells an optional value")]
    pub(crate) events: Option<Option<PathBuf>>,
    /// Also write the report as one web page
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("job").required(true).args(["goal", "plan"])))]
pub(crate) struct RunArgs {
    /// What you want, in quotes
    pub(crate) goal: Option<String>,
    /// Run this saved plan as written; `-` reads standard input
    #[arg(long, value_name = "FILE")]
    pub(crate) plan: Option<PathBuf>,
    /// Give an input of the saved plan a value; repeatable
    #[arg(long, value_name = "NAME=VALUE", conflicts_with = "goal")]
    pub(crate) input: Vec<String>,
    /// Let a model mend the saved plan when a step fails
    #[arg(long)]
    pub(crate) replan: bool,
    /// The way of working [default: plan]
    #[arg(long, value_parser = strategy())]
    pub(crate) strategy: Option<Strategy>,
    /// How plans are written [default: whole, or guided for `local:` models]
    #[arg(long, value_parser = planner())]
    pub(crate) planner: Option<PlannerKind>,
    /// Approve each revision of the plan before any of it runs
    #[arg(long)]
    pub(crate) review: bool,
    /// Have the monitor judge the outcome too
    #[arg(long)]
    pub(crate) evaluate: bool,
    /// Take this for the time of the start, such as 2026-03-31T09:30:00
    #[arg(long, value_name = "TIME")]
    pub(crate) now: Option<String>,
    /// Follow up on this run: the planner knows its goal and results, and its writes are not repeated
    #[arg(long, value_name = "RUN")]
    pub(crate) after: Option<String>,
    /// Name the run; a name that exists is refused
    #[arg(long, value_name = "ID")]
    pub(crate) run_id: Option<String>,
    #[command(flatten)]
    pub(crate) work: WorkArgs,
}

#[derive(Args)]
pub(crate) struct PlanArgs {
    /// What you want, in quotes
    pub(crate) goal: String,
    /// How the plan is written [default: whole, or guided for `local:` models]
    #[arg(long, value_parser = planner())]
    pub(crate) planner: Option<PlannerKind>,
    /// Take this for the time of the start, such as 2026-03-31T09:30:00
    #[arg(long, value_name = "TIME")]
    pub(crate) now: Option<String>,
    /// Show the planner similar past runs
    #[arg(long)]
    pub(crate) memory: bool,
    #[command(flatten)]
    pub(crate) model: ModelArgs,
}

#[derive(Args)]
pub(crate) struct CheckArgs {
    /// The plan; `-` reads standard input
    pub(crate) file: PathBuf,
    /// Give an input of the plan a value; repeatable
    #[arg(long, value_name = "NAME=VALUE")]
    pub(crate) input: Vec<String>,
}

#[derive(Args)]
pub(crate) struct ResumeArgs {
    /// The run's id
    pub(crate) run: String,
    #[command(flatten)]
    pub(crate) work: WorkArgs,
}

#[derive(Args)]
pub(crate) struct RequestArgs {
    /// The run's id
    pub(crate) run: String,
    /// The request's id, such as q1
    pub(crate) request: String,
    #[command(flatten)]
    pub(crate) signature: SignatureArgs,
}

#[derive(Args)]
pub(crate) struct DecisionArgs {
    /// The run's id
    pub(crate) run: String,
    /// The requests' ids, such as q1
    #[arg(value_name = "REQUEST", required_unless_present = "all", conflicts_with = "all")]
    pub(crate) requests: Vec<String>,
    /// Every call that waits for approval; no plan, question or doubt
    #[arg(long)]
    pub(crate) all: bool,
    /// With --all: only the calls of this tool
    #[arg(long, value_name = "NAME", requires = "all", conflicts_with = "requests")]
    pub(crate) tool: Option<String>,
    #[command(flatten)]
    pub(crate) signature: SignatureArgs,
}

/// What is recorded beside an answer.
#[derive(Args, Default)]
pub(crate) struct SignatureArgs {
    /// Why; the planner is shown it
    #[arg(long, value_name = "TEXT")]
    pub(crate) reason: Option<String>,
    /// Who answers [default: your login name]
    #[arg(long, value_name = "NAME")]
    pub(crate) by: Option<String>,
}

#[derive(Args)]
pub(crate) struct RetryArgs {
    #[command(flatten)]
    pub(crate) resume: ResumeArgs,
    /// Also run this step and its dependents again
    #[arg(long, value_name = "STEP")]
    pub(crate) from: Option<String>,
    /// Adopt this edited plan as the run's next revision; `-` reads standard input
    #[arg(long, value_name = "FILE")]
    pub(crate) plan: Option<PathBuf>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("outcome").required(true).args(["retry", "done", "failed"])))]
pub(crate) struct SettleArgs {
    #[command(flatten)]
    pub(crate) request: RequestArgs,
    /// It did not happen: make the call again
    #[arg(long)]
    pub(crate) retry: bool,
    /// It happened, with this result
    #[arg(long, value_name = "JSON", value_parser = json, allow_negative_numbers = true)]
    pub(crate) done: Option<Value>,
    /// It did not happen: let the step fail
    #[arg(long)]
    pub(crate) failed: bool,
}

#[derive(Args)]
pub(crate) struct RunsArgs {
    /// Only runs whose goal or id holds each of these words
    pub(crate) words: Vec<String>,
    /// Only runs with this status
    #[arg(long, value_parser = status())]
    pub(crate) status: Option<RunStatus>,
    /// At most this many
    #[arg(long, value_name = "N")]
    pub(crate) limit: Option<usize>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("form").args(["html", "markdown", "mermaid", "plan", "events", "calls", "recording"])))]
pub(crate) struct ShowArgs {
    /// The run's id
    pub(crate) run: String,
    /// Write one self-contained web page; `-` prints it
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
    /// Print a Markdown report
    #[arg(long, conflicts_with = "json")]
    pub(crate) markdown: bool,
    /// Print the plan as a Mermaid graph
    #[arg(long, conflicts_with = "json")]
    pub(crate) mermaid: bool,
    /// Print the final plan, which `pae run --plan` can run again
    #[arg(long)]
    pub(crate) plan: bool,
    /// Print the events as JSON lines
    #[arg(long)]
    pub(crate) events: bool,
    /// Print each model call, with its prompt, reply and cost
    #[arg(long)]
    pub(crate) calls: bool,
    /// Save what tools, models and people gave the run, for `pae replay`; `-` prints it
    #[arg(long, value_name = "FILE")]
    pub(crate) recording: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct ReplayArgs {
    /// From `pae show RUN --recording`; `-` reads standard input
    pub(crate) file: PathBuf,
    /// Call this model, and replay only the tools
    #[arg(long, value_name = "SPEC")]
    pub(crate) model: Option<String>,
    /// Where that model's server is
    #[arg(long, value_name = "URL", requires = "model")]
    pub(crate) base_url: Option<String>,
    /// Give the recorded replies even if the prompts have changed
    #[arg(long, conflicts_with = "model")]
    pub(crate) ignore_prompts: bool,
}

#[derive(Args)]
pub(crate) struct EvalArgs {
    /// Lines of {"goal": "…", "expect": ["…"]}; `-` reads standard input
    #[arg(value_name = "GOALS.jsonl")]
    pub(crate) goals: PathBuf,
    /// The strategies to compare, separated by commas or repeated
    #[arg(long, value_parser = strategy(), value_delimiter = ',')]
    pub(crate) strategy: Vec<Strategy>,
    /// The planners to compare, likewise
    #[arg(long, value_parser = planner(), value_delimiter = ',')]
    pub(crate) planner: Vec<PlannerKind>,
    #[command(flatten)]
    pub(crate) model: ModelArgs,
}

fn strategy() -> impl TypedValueParser<Value = Strategy> {
    one_of(&["plan", "adaptive", "react"])
}

fn planner() -> impl TypedValueParser<Value = PlannerKind> {
    one_of(&["whole", "guided"])
}

fn status() -> impl TypedValueParser<Value = RunStatus> {
    one_of(&["created", "executing", "replanning", "waiting", "cancelled", "completed", "partial", "failed"])
}

/// A library enum, by the names that it has in JSON and TOML.
fn one_of<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    names: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(name.into()))
}

pub(crate) fn json(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| format!("not JSON ({error}); text needs its double quotes"))
}

fn age(text: &str) -> Result<Duration, &'static str> {
    let span = text.parse::<jiff::Span>().and_then(|span| span.to_duration(&jiff::ZonedDateTime::now()));
    span.ok().and_then(|age| age.try_into().ok()).ok_or("write a number and a unit, such as 30d, 12h or 0s")
}
