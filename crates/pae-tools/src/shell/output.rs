//! What a program printed, as a result or as part of an error.

use pae_core::text::Secrets;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::capture::Capture;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Parse {
    Json,
    JsonList,
    Lines,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Output {
    exit_code: i32,
    /// Text, unless `parse` was given.
    stdout: Value,
    stderr: String,
}

pub(super) struct Streams<'a> {
    pub(super) stdout: Capture,
    pub(super) stderr: Capture,
    pub(super) secrets: &'a Secrets,
}

impl Streams<'_> {
    pub(super) fn output(&self, exit_code: i32, parse: Option<Parse>) -> Result<Output, String> {
        let text = self.stdout.text(self.secrets);
        let stdout = match parse {
            None => text.into(),
            Some(_) if self.stdout.is_cut() => {
                return Err("its output is too long to parse; raise `max_output_bytes` in [shell]".into());
            }
            Some(Parse::Lines) => text.lines().filter(|line| !line.trim().is_empty()).collect(),
            Some(Parse::JsonList) => json_values(&text)?.into(),
            Some(Parse::Json) => match json_values(&text)?.as_mut_slice() {
                [] => return Err("it printed no JSON".into()),
                [only] => only.take(),
                several => several.iter_mut().map(Value::take).collect(),
            },
        };
        // Parsing may have undone escapes that hid a secret.
        let stdout = self.secrets.redact_value(stdout);
        Ok(Output { exit_code, stdout, stderr: self.stderr.text(self.secrets) })
    }

    /// Both ends of each stream that is not empty, short enough for a planner to read.
    pub(super) fn ends(&self) -> String {
        const SHOWN_BYTES: usize = 3000;
        [("stderr", &self.stderr), ("stdout", &self.stdout)]
            .map(|(name, stream)| match stream.ends(SHOWN_BYTES, self.secrets).trim_end() {
                "" => String::new(),
                text => format!("\n{name}:\n{text}"),
            })
            .concat()
    }
}

/// Programs such as `go list -json` print one value after another.
fn json_values(text: &str) -> Result<Vec<Value>, String> {
    let values = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
    values.collect::<Result<_, _>>().map_err(|error| format!("its output is not JSON: {error}"))
}
