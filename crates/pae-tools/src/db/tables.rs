//! A database's tables, as the planner is told of them.

use schemars::JsonSchema;
use serde::Serialize;

/// The room for whole tables in a tool's description, and then for the names of the others.
const DESCRIBED_BYTES: usize = 3000;
const NAMED_BYTES: usize = 800;
/// The most tables that one call describes.
const MAX_LISTED: usize = 50;

#[derive(Serialize, JsonSchema)]
pub(super) struct Table {
    pub(super) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) comment: Option<String>,
    /// Each with its type, such as `id integer not null`.
    pub(super) columns: Vec<String>,
    pub(super) keys: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Listing {
    tables: Vec<Table>,
    /// The names of the tables that match but did not fit.
    more: Vec<String>,
}

/// The tables that have one of `words` in their name, or else in a column.
pub(super) fn search(mut tables: Vec<Table>, words: &str) -> Listing {
    let words: Vec<String> =
        words.replace([',', '%', '*'], " ").split_whitespace().map(str::to_lowercase).collect();
    let matches =
        |text: &String| words.is_empty() || words.iter().any(|word| text.to_lowercase().contains(word));
    tables.retain(|table| matches(&table.name) || table.columns.iter().any(matches));
    tables.sort_by_cached_key(|table| (!words.contains(&table.name.to_lowercase()), !matches(&table.name)));
    let more = tables.drain(tables.len().min(MAX_LISTED)..).map(|table| table.name).collect();
    Listing { tables, more }
}

/// A line for each table while there is room, and then how to learn of the rest with the tool `lister`.
pub(super) fn describe(tables: &[Table], lister: &str) -> String {
    let (mut text, mut others) = (String::new(), Vec::new());
    for table in tables {
        let parts: Vec<&str> = table.columns.iter().chain(&table.keys).map(String::as_str).collect();
        let comment = table.comment.as_ref().map(|comment| format!(" /* {comment} */")).unwrap_or_default();
        let line = format!("\n{}({}){comment};", table.name, parts.join(", "));
        if text.len() + line.len() <= DESCRIBED_BYTES {
            text += &line;
        } else {
            others.push(table.name.as_str());
        }
    }
    if !others.is_empty() {
        let mut room = NAMED_BYTES;
        let named = others.iter().map_while(|name| {
            room = room.checked_sub(name.len() + 2)?;
            Some(*name)
        });
        let named: Vec<&str> = named.collect();
        let ellipsis = if named.len() < others.len() { ", …" } else { "" };
        text += &format!("\n`{lister}` describes {} more: {}{ellipsis}", others.len(), named.join(", "));
    }
    if text.is_empty() { " none yet.".into() } else { text }
}
