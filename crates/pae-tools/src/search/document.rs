//! A file of a searched folder, as a title and passages of text.

use std::{ffi::OsStr, fs::File, io::Read, path::Path};

use encoding_rs::Encoding;

use crate::support::{
    first_chars,
    page::{Page, declared_encoding},
};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_TITLE_CHARS: usize = 200;
/// Passages are ranked instead of files, because FTS5's snippets take time quadratic in a row's matches.
const PASSAGE_BYTES: usize = 4000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Text,
    Html,
}

impl Format {
    /// `None` for a file that is not indexed.
    pub(super) fn of(path: &Path) -> Option<Self> {
        match path.extension().and_then(OsStr::to_str)?.to_ascii_lowercase().as_str() {
            "txt" | "text" | "md" | "markdown" | "mdx" | "rst" => Some(Self::Text),
            "html" | "htm" | "xhtml" => Some(Self::Html),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Document {
    pub(super) title: String,
    text: String,
    /// Why some or all of the file cannot be found by a search.
    pub(super) problem: Option<String>,
}

impl Document {
    pub(super) fn read(path: &Path, encoding: &'static Encoding) -> Self {
        Self::try_read(path, encoding).unwrap_or_else(|cause| Self {
            problem: Some(format!("is left out: {cause}")),
            ..Self::default()
        })
    }

    fn try_read(path: &Path, encoding: &'static Encoding) -> Result<Self, String> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| error.to_string())?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20));
        }
        let is_html = Format::of(path) == Some(Format::Html);
        let declared = declared_encoding(&bytes).filter(|_| is_html);
        let (text, encoding, is_garbled) = declared.unwrap_or(encoding).decode(&bytes);
        if text.contains('\0') {
            return Err("it is not text".into());
        }
        let (title, text) = if is_html {
            Page::from_html(&text).map(|page| (page.title, page.text))?
        } else {
            (title_of(&text).unwrap_or_default().to_owned(), text.into_owned())
        };
        let title = if title.is_empty() {
            path.file_stem().unwrap_or_default().to_string_lossy()
        } else {
            title.into()
        };
        let problem =
            is_garbled.then(|| format!("is not all {}; set `encoding` for its folder", encoding.name()));
        Ok(Self { title: first_chars(&title, MAX_TITLE_CHARS).to_owned(), text, problem })
    }

    /// The text in pieces that end, where they can, at a line, a sentence or a word.
    pub(super) fn passages(&self) -> impl Iterator<Item = &str> {
        let mut rest = self.text.as_str();
        std::iter::from_fn(move || {
            let mut end = rest.floor_char_boundary(PASSAGE_BYTES);
            if end < rest.len() {
                let start = rest.floor_char_boundary(PASSAGE_BYTES / 2);
                let after = |mark: &str| Some(start + rest[start..end].rfind(mark)? + mark.len());
                end = ["\n\n", "\n", ". ", "。", " ", "，"].into_iter().find_map(after).unwrap_or(end);
            }
            let passage;
            (passage, rest) = rest.split_at(end);
            (!passage.is_empty()).then_some(passage)
        })
    }
}

/// The `title` of the front matter, or a heading that opens the text.
fn title_of(text: &str) -> Option<&str> {
    let mut lines = text.lines().map(str::trim_end).filter(|line| !line.is_empty()).peekable();
    if lines.next_if_eq(&"---").is_some() {
        let title =
            lines.by_ref().take_while(|line| *line != "---").find_map(|line| line.strip_prefix("title:"));
        if let Some(title) = title {
            return Some(title.trim().trim_matches(['"', '\'']));
        }
    }
    Some(lines.next()?.strip_prefix('#')?.trim_start_matches('#').trim())
}
