//! The tools that every run has. They compute from their parameters and touch nothing else.

mod calc;
mod list;
pub(crate) mod number;
mod sleep;
pub(crate) mod sql;
mod template;

use std::time::{Duration, Instant};

use pae_core::{Context, Tool, ToolError};

/// How long a query or a template may compute.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// The built-in tools: `sleep`, `calc`, `template` and `list`. Each is a `read`.
pub fn builtins() -> Vec<Tool> {
    let tools = [sleep::tool(), calc::tool(), template::tool(), list::tool()];
    tools.into_iter().map(|tool| tool.configure(|spec| spec.computes = true)).collect()
}

/// Tells work on a thread when to stop, since dropping its future does not.
struct Deadline {
    started: Instant,
    limit: Duration,
    context: Context,
}

impl Deadline {
    fn start(context: Context) -> Self {
        Self::after(TIME_LIMIT, context)
    }

    fn after(limit: Duration, context: Context) -> Self {
        Self { started: Instant::now(), limit, context }
    }

    fn check(&self) -> Result<(), ToolError> {
        if self.context.is_cancelled() {
            Err(ToolError::failed("cancelled"))
        } else if self.started.elapsed() > self.limit {
            Err(ToolError::failed(format!("stopped at the limit of {:?}; ask for less work", self.limit)))
        } else {
            Ok(())
        }
    }
}
