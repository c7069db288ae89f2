//! How pae uses a cluster. How to reach one is left to Temporal's own variables and files.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Error;

/// The `[temporal]` table of `pae.toml`.
///
/// A run keeps the routes, the heartbeat and the history limits of the worker that accepted it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The task queue that a client starts runs on, and that a worker serves. By default, `pae`.
    pub task_queue: String,
    /// By tool: the task queue that its calls go to, in place of the run's own.
    pub routes: BTreeMap<String, String>,
    /// A call counts as lost when its worker has been silent for this long.
    pub heartbeat_seconds: u64,
    /// How long a worker may take over one workflow task, a replay of the run's history included. A worker that
    /// dies in the middle of one holds its run up for this long. The client that starts a run sets it.
    pub workflow_task_seconds: u64,
    /// The cluster's `limit.historyCount.error`.
    pub history_events: u32,
    /// The cluster's `limit.historySize.error`, in MiB.
    pub history_mib: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            task_queue: "pae".into(),
            routes: BTreeMap::new(),
            heartbeat_seconds: 30,
            workflow_task_seconds: 60,
            history_events: 51_200,
            history_mib: 50,
        }
    }
}

impl Config {
    /// Sets the [task queue](Self::task_queue).
    #[must_use]
    pub fn with_task_queue(mut self, queue: impl Into<String>) -> Self {
        self.task_queue = queue.into();
        self
    }

    /// Sends the calls of `tool` to the workers of `queue`.
    #[must_use]
    pub fn with_route(mut self, tool: impl Into<String>, queue: impl Into<String>) -> Self {
        self.routes.insert(tool.into(), queue.into());
        self
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let ranges = [
            ("heartbeat_seconds", self.heartbeat_seconds, 1..=3600),
            ("workflow_task_seconds", self.workflow_task_seconds, 1..=120),
            ("history_events", self.history_events.into(), 500..=10_000_000),
            ("history_mib", self.history_mib.into(), 10..=2048),
        ];
        if let Some((key, _, range)) = ranges.iter().find(|(_, value, range)| !range.contains(value)) {
            let (least, most) = (range.start(), range.end());
            return Err(Error::Config(format!("`temporal.{key}` must be from {least} to {most}")));
        }
        let mut queues = self.routes.values().chain([&self.task_queue]);
        match queues.find(|queue| queue.is_empty() || queue.trim() != *queue || queue.len() > 255) {
            Some(queue) => Err(Error::Config(format!(
                "{queue:?} cannot name a task queue: use 1 to 255 bytes, with no space at either end"
            ))),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_setting_is_named() {
        let error = |config: Config| config.check().unwrap_err().to_string();
        assert!(Config::default().check().is_ok());
        assert!(error(Config { heartbeat_seconds: 0, ..Config::default() }).contains("heartbeat_seconds"));
        assert!(error(Config::default().with_route("shell", "")).contains("task queue"));
    }
}
