//! `sleep`: waits. With `0` it is the cheapest step that there is.

use std::time::Duration;

use pae_core::{Tool, ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The longest wait: 30 days.
const MAX_MS: u64 = 30 * 24 * 60 * 60 * 1000;

#[derive(Deserialize, JsonSchema)]
struct Sleep {
    /// Milliseconds.
    #[schemars(range(min = 0, max = MAX_MS))]
    ms: f64,
}

#[derive(Serialize, JsonSchema)]
struct Slept {}

pub(super) fn tool() -> Tool {
    Tool::read("sleep", "Waits.", |Sleep { ms }| async move {
        if !(0.0..=MAX_MS as f64).contains(&ms) {
            return Err(ToolError::failed(format!("`ms` must be from 0 to {MAX_MS} (30 days), not {ms}")));
        }
        if ms > 0.0 {
            tokio::time::sleep(Duration::from_secs_f64(ms / 1000.0)).await;
        }
        Ok(Slept {})
    })
    .configure(|spec| spec.timeout = Duration::from_millis(MAX_MS) + Duration::from_secs(60))
}
