//! Searching a folder: before each query, the index is brought in line with the files.

use std::{
    fs::{self, Metadata},
    hash::{DefaultHasher, Hash, Hasher},
    path::{Component, Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use encoding_rs::{Encoding, UTF_8};
use pae_core::{Context, ToolError};
use walkdir::WalkDir;

use super::{
    Hit,
    document::{Document, Format},
    index::{self, Index},
};
use crate::support::paths;

/// Files per transaction, so that a first indexing that times out is not lost, and other processes get a turn.
const BATCH: usize = 500;
const MAX_WARNINGS: usize = 5;

pub(super) struct Folder {
    root: PathBuf,
    /// The folder as results name it: as it was configured, so that `read_file` finds it too.
    shown: PathBuf,
    encoding: &'static Encoding,
    index_file: PathBuf,
    state: Mutex<Option<State>>,
}

struct State {
    index: Index,
    /// When the last complete refresh began.
    refreshed: Option<Instant>,
    warnings: Vec<String>,
}

impl Folder {
    pub(super) fn new(
        base: &Path,
        folder: &Path,
        encoding: Option<&str>,
        data_dir: &Path,
    ) -> Result<Self, String> {
        let root = paths::existing_folder(base, folder, "folder")?;
        let encoding = encoding.map_or(Ok(UTF_8), |label| {
            Encoding::for_label(label.as_bytes()).ok_or_else(|| {
                format!("`encoding` is `{label}`, which is unknown; try `gbk` or `windows-1252`")
            })
        })?;
        let mut hasher = DefaultHasher::new();
        (&root, encoding.name()).hash(&mut hasher);
        let name = format!("{:016x}-{}.sqlite", hasher.finish(), index::VERSION);
        let shown = if folder.starts_with("~") { &root } else { folder };
        Ok(Self {
            shown: shown.components().filter(|part| *part != Component::CurDir).collect(),
            root,
            encoding,
            index_file: data_dir.join("search").join(name),
            state: Mutex::default(),
        })
    }

    pub(super) fn search(&self, query: &str, limit: usize, context: &Context) -> Result<Vec<Hit>, ToolError> {
        let asked = Instant::now();
        fs::read_dir(&self.root).map_err(|error| {
            ToolError::failed(format!("cannot search the folder {}: {error}", self.root.display()))
        })?;
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let mut attempt = |file: Option<&Path>| -> rusqlite::Result<Vec<Hit>> {
            let mut current = match state.take() {
                Some(current) => current,
                None => State { index: Index::open(file)?, refreshed: None, warnings: Vec::new() },
            };
            // Parallel queries share any refresh that began after they were asked.
            if current.refreshed.is_none_or(|began| began <= asked) {
                self.refresh(&mut current, context)?;
            }
            let hits = current.index.search(query, limit)?;
            current.warnings.iter().for_each(|warning| context.warn(format!("search: {warning}")));
            *state = Some(current);
            Ok(hits)
        };
        self.make_index_folder();
        let hits = attempt(Some(&self.index_file)).or_else(|error| {
            let file = self.index_file.display();
            context.warn(format!(
                "search: indexing in memory, as {file} cannot be used ({error}); it is safe to delete"
            ));
            attempt(None)
        });
        let hits = hits.map_err(|error| ToolError::failed(format!("the search index failed: {error}")))?;
        Ok(hits.into_iter().map(|hit| Hit { url: self.name(hit.url.as_ref()), ..hit }).collect())
    }

    fn name(&self, inside: &Path) -> String {
        paths::portable(&self.shown.join(inside))
    }

    /// The index holds the documents' text, so it is for its owner alone. A failure shows when it is opened.
    fn make_index_folder(&self) {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let _ = builder.recursive(true).create(self.index_file.with_file_name(""));
    }

    fn refresh(&self, state: &mut State, context: &Context) -> rusqlite::Result<()> {
        let began = Instant::now();
        let mut warnings = Vec::new();
        let mut known = state.index.stamps()?;
        let mut changed = Vec::new();
        for (path, stamp) in self.walk(&mut warnings) {
            let key = paths::portable(&path);
            if known.remove(&key).flatten().is_none_or(|old| Some(old) != stamp) {
                changed.push((key, path, stamp));
            }
        }
        if !known.is_empty() {
            state.index.apply(known.into_keys().map(|gone| (gone, None)))?;
        }
        for batch in changed.chunks(BATCH) {
            let wanted = batch.iter().take_while(|_| !context.is_cancelled());
            state.index.apply(wanted.map(|(key, path, stamp)| {
                (key.clone(), Some((stamp.clone(), Document::read(&self.root.join(path), self.encoding))))
            }))?;
        }

        let problems = state.index.problems()?;
        warnings
            .extend(problems.iter().map(|(path, problem)| format!("{} {problem}", self.name(path.as_ref()))));
        if warnings.len() > MAX_WARNINGS {
            let more = warnings.split_off(MAX_WARNINGS).len();
            warnings.push(format!("{more} more files in {} have problems", self.root.display()));
        }
        state.warnings = warnings;
        state.refreshed = (!context.is_cancelled()).then_some(began);
        Ok(())
    }

    /// The files to index, by their paths inside the folder, with their stamps.
    fn walk(&self, warnings: &mut Vec<String>) -> Vec<(PathBuf, Option<String>)> {
        let mut files = Vec::new();
        let visible = WalkDir::new(&self.root).into_iter().filter_entry(|entry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        });
        for entry in visible {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    warnings.push(format!("something is left out: {error}"));
                    continue;
                }
            };
            let inside = entry.path().strip_prefix(&self.root).unwrap_or(entry.path());
            if entry.file_type().is_symlink() {
                // A link in a folder of other people's files could point at anything of ours.
                warnings.push(format!("{} is left out: links are not followed", self.name(inside)));
            } else if entry.file_type().is_file() && Format::of(inside).is_some() {
                files.push((inside.to_owned(), fs::metadata(entry.path()).ok().as_ref().and_then(stamp)));
            }
        }
        if files.is_empty() {
            warnings.push(format!("{} holds no text, Markdown or HTML files", self.root.display()));
        }
        files
    }
}

/// Text that changes when the file does. A file has none, and so is read again, while its time is so recent that
/// another change could fall in the same tick of the file system's clock.
fn stamp(metadata: &Metadata) -> Option<String> {
    let modified = metadata.modified().ok()?;
    if modified.elapsed().is_ok_and(|age| age < Duration::from_secs(2)) {
        return None;
    }
    let stamp = format!("{} {modified:?}", metadata.len());
    // This also notices a change of permissions, and a copy that keeps the old time.
    #[cfg(unix)]
    let stamp = {
        use std::os::unix::fs::MetadataExt;
        format!("{stamp} {}.{}", metadata.ctime(), metadata.ctime_nsec())
    };
    Some(stamp)
}
