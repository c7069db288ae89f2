//! How the durable journals spell what they store: values as JSON, and records as JSON lines.

use pae_core::run::Record;
use serde::{Serialize, de::DeserializeOwned};

/// A row of records is closed once it passes this size.
pub(super) const CHUNK_BYTES: usize = 1 << 20;

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::json!(value).to_string()
}

pub(super) fn from_json<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    let mut json = serde_json::Deserializer::from_slice(json);
    // A model's reply may nest as deep as JSON is ever read, and here it lies a few levels deeper still.
    json.disable_recursion_limit();
    T::deserialize(&mut json)
}

pub(super) fn write_line(lines: &mut Vec<u8>, record: &Record) -> serde_json::Result<()> {
    serde_json::to_writer(&mut *lines, record)?;
    lines.push(b'\n');
    Ok(())
}

pub(super) fn read_lines(lines: &[u8], records: &mut Vec<Record>) -> serde_json::Result<()> {
    for line in lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
        records.push(from_json(line)?);
    }
    Ok(())
}
