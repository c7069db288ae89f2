//! `read_file`, `list_files`, `write_file` and `edit_file`: text files inside one folder, the workspace.

mod edit;
mod workspace;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::{FutureExt, future::BoxFuture};
use pae_core::{Tool, ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::workspace::Workspace;
use crate::{ToolsError, blocking, support::paths};

/// The file tools alone. In `pae.toml` they come with the `workspace` of `[shell]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct FilesConfig {
    /// The folder that the tools cannot leave.
    pub workspace: PathBuf,
}

impl FilesConfig {
    /// File tools for this folder.
    pub fn new(workspace: impl Into<PathBuf>) -> Self {
        Self { workspace: workspace.into() }
    }

    /// Builds the four tools. A relative workspace counts from `base`.
    pub fn tools(&self, base: &Path) -> Result<Vec<Tool>, ToolsError> {
        let workspace = Workspace::open(base, &self.workspace).map_err(|p| ToolsError::config("files", p))?;
        Ok(tools(&Arc::new(workspace)))
    }
}

pub(crate) fn tools(workspace: &Arc<Workspace>) -> Vec<Tool> {
    vec![
        Tool::read("read_file", "Reads a text file of the workspace.", within(workspace, read)),
        Tool::read("list_files", "Lists the files in a folder of the workspace.", within(workspace, list)),
        Tool::idempotent(
            "write_file",
            "Creates a text file, or replaces it whole.",
            within(workspace, write),
        )
        .configure(|spec| spec.content_params = vec!["content".into()]),
        Tool::write("edit_file", "Replaces an exact piece of text in a file.", within(workspace, edit))
            .configure(|spec| spec.content_params = vec!["old_text".into(), "new_text".into()]),
    ]
}

/// Makes a handler of a blocking function.
fn within<A: Send + 'static, R: Send + 'static>(
    workspace: &Arc<Workspace>,
    work: fn(&Workspace, A) -> Result<R, ToolError>,
) -> impl Fn(A) -> BoxFuture<'static, Result<R, ToolError>> + use<A, R> {
    let workspace = workspace.clone();
    move |args| {
        let workspace = workspace.clone();
        blocking(move || work(&workspace, args)).boxed()
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Read {
    /// The file's path in the workspace.
    path: String,
    /// The first line to read, from 1.
    start_line: Option<usize>,
    /// How many lines to read. All by default.
    max_lines: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Text {
    path: String,
    /// The file's text.
    content: String,
    /// How many lines the whole file has.
    lines: usize,
}

fn read(workspace: &Workspace, args: Read) -> Result<Text, ToolError> {
    let text = workspace.read(&args.path)?;
    let lines = text.strip_prefix('\u{feff}').unwrap_or(&text).split_inclusive('\n');
    let skipped = args.start_line.unwrap_or(1).saturating_sub(1);
    let content = lines.clone().skip(skipped).take(args.max_lines.unwrap_or(usize::MAX)).collect();
    Ok(Text { path: args.path, content, lines: lines.count() })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    /// The folder. The workspace itself by default.
    path: Option<String>,
    /// Only files whose names end like this, such as ".md".
    suffix: Option<String>,
    /// Also look inside folders.
    #[serde(default)]
    recursive: bool,
    /// Also list names that start with a dot.
    #[serde(default)]
    hidden: bool,
}

#[derive(Default, Serialize, JsonSchema)]
struct Listing {
    files: Vec<ListedFile>,
    folders: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct ListedFile {
    /// What `read_file` takes.
    path: String,
    bytes: u64,
}

fn list(workspace: &Workspace, args: List) -> Result<Listing, ToolError> {
    const MAX_ENTRIES: usize = 50_000;
    let folder = args.path.unwrap_or_default();
    let suffix = args.suffix.unwrap_or_default().trim_start_matches('*').to_lowercase();
    let mut listing = Listing::default();
    let mut pending = vec![workspace.relative(&folder)];
    while let Some(folder) = pending.pop() {
        for entry in workspace.entries(&folder)? {
            let name = entry.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let path = paths::portable(&entry.path);
            if name.starts_with('.') && !args.hidden {
                continue;
            } else if entry.metadata.is_dir() {
                listing.folders.push(path);
                // A link may lead back up, and its target is listed under its own name anyway.
                pending.extend((args.recursive && !entry.is_link).then_some(entry.path));
            } else if entry.metadata.is_file() && name.ends_with(&suffix) {
                listing.files.push(ListedFile { path, bytes: entry.metadata.len() });
            }
        }
        if listing.files.len() + listing.folders.len() > MAX_ENTRIES {
            let message = format!("more than {MAX_ENTRIES} entries; give a narrower `path` or a `suffix`");
            return Err(ToolError::failed(message));
        }
    }
    listing.files.sort_by(|a, b| a.path.cmp(&b.path));
    listing.folders.sort();
    Ok(listing)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Write {
    /// The file's path in the workspace. Missing folders are made.
    path: String,
    /// The whole text of the file.
    content: String,
}

#[derive(Serialize, JsonSchema)]
struct Written {
    path: String,
    bytes: usize,
}

fn write(workspace: &Workspace, args: Write) -> Result<Written, ToolError> {
    workspace.writer().write(&args.path, &args.content)?;
    Ok(Written { path: args.path, bytes: args.content.len() })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Edit {
    /// The file's path in the workspace.
    path: String,
    /// The exact text to replace. It must occur once.
    old_text: String,
    /// What takes its place.
    new_text: String,
    /// Replace every occurrence.
    #[serde(default)]
    all: bool,
}

#[derive(Serialize, JsonSchema)]
struct Edited {
    path: String,
    replacements: usize,
}

fn edit(workspace: &Workspace, args: Edit) -> Result<Edited, ToolError> {
    // Taken before the read, so that parallel edits of one file all count.
    let writer = workspace.writer();
    let (text, replacements) =
        edit::apply(&workspace.read(&args.path).map_err(ToolError::refused)?, &args)
            .map_err(|problem| ToolError::refused(format!("`{}` was not changed: {problem}", args.path)))?;
    writer.write(&args.path, &text)?;
    Ok(Edited { path: args.path, replacements })
}
