//! The folder that file tools cannot leave.
//!
//! Every access goes through a handle on the folder, and `cap-std` resolves each path beneath it. So there is no
//! moment between a check and a use in which a link could be swapped.

use std::{
    io::{self, ErrorKind, Read, Write},
    path::{Component, Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{SystemTime, UNIX_EPOCH},
};

use cap_std::fs::{Dir, Metadata, OpenOptions, Permissions};
use pae_core::ToolError;

use crate::support::paths;

pub(super) const MAX_FILE_BYTES: usize = 16 << 20;

pub(crate) struct Workspace {
    dir: Dir,
    /// The real path, and the path as configured, which may lead through links.
    roots: [PathBuf; 2],
    writing: Mutex<()>,
}

/// Something in a folder. For a link, `metadata` is its target's.
pub(super) struct Entry {
    pub(super) path: PathBuf,
    pub(super) metadata: Metadata,
    pub(super) is_link: bool,
}

impl Workspace {
    pub(crate) fn open(base: &Path, folder: &Path) -> Result<Self, String> {
        let root = paths::existing_folder(base, folder, "workspace")?;
        let dir = Dir::open_ambient_dir(&root, cap_std::ambient_authority())
            .map_err(|error| format!("`workspace` is {}, which cannot be opened: {error}", root.display()))?;
        Ok(Self { dir, roots: [root, paths::resolve(base, folder)], writing: Mutex::default() })
    }

    /// The workspace's real path.
    #[cfg(feature = "shell")]
    pub(crate) fn root(&self) -> &Path {
        &self.roots[0]
    }

    /// The real path of a folder inside the workspace.
    #[cfg(feature = "shell")]
    pub(crate) fn folder(&self, path: &str) -> Result<PathBuf, ToolError> {
        let inside = Path::new(".").join(self.relative(path));
        let real = self.dir.open_dir(&inside).and_then(|_| self.dir.canonicalize(&inside));
        Ok(self.root().join(real.map_err(|error| failure("enter", path, &error))?))
    }

    /// Tidies a path, and accepts an absolute one that starts with the workspace. It decides nothing.
    pub(super) fn relative(&self, path: &str) -> PathBuf {
        let path = Path::new(path);
        let inside = self.roots.iter().find_map(|root| path.strip_prefix(root).ok()).unwrap_or(path);
        inside.components().filter(|part| *part != Component::CurDir).collect()
    }

    pub(super) fn read(&self, path: &str) -> Result<String, ToolError> {
        let read = || {
            let inside = Path::new(".").join(self.relative(path));
            // Asked before opening, which would wait for ever on a named pipe.
            plain_file(&self.dir.metadata(&inside)?)?;
            let mut bytes = Vec::new();
            self.dir.open(inside)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
            within_limit(bytes.len())?;
            String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text"))
        };
        read().map_err(|error| failure("read", path, &error))
    }

    /// What a folder holds, except for links that lead nowhere or out of the workspace.
    pub(super) fn entries(&self, folder: &Path) -> Result<Vec<Entry>, ToolError> {
        let list = || {
            let mut entries = Vec::new();
            for entry in self.dir.read_dir(Path::new(".").join(folder))? {
                let entry = entry?;
                let path = folder.join(entry.file_name());
                if let Ok(metadata) = self.dir.metadata(&path) {
                    entries.push(Entry { path, metadata, is_link: entry.file_type()?.is_symlink() });
                }
            }
            Ok(entries)
        };
        list().map_err(|error| failure("list", &paths::portable(folder), &error))
    }

    /// The right to write, which one call holds at a time.
    pub(super) fn writer(&self) -> Writer<'_> {
        Writer { workspace: self, _turn: self.writing.lock().unwrap_or_else(PoisonError::into_inner) }
    }
}

pub(super) struct Writer<'a> {
    workspace: &'a Workspace,
    _turn: MutexGuard<'a, ()>,
}

impl Writer<'_> {
    /// Replaces a file in one step, so that a crash leaves the old text or the new.
    pub(super) fn write(&self, path: &str, content: &str) -> Result<(), ToolError> {
        let write = || {
            within_limit(content.len())?;
            let (target, permissions) = self.target(self.workspace.relative(path))?;
            let (Some(parent), Some(name), false) =
                (target.parent(), target.file_name(), path.ends_with('/'))
            else {
                return Err(io::Error::other("the path has no file name"));
            };
            let (root, parent) = (&self.workspace.dir, Path::new(".").join(parent));
            if !root.try_exists(&parent)? {
                root.create_dir_all(&parent)?;
            }
            replace(&root.open_dir(parent)?, name.as_ref(), content, permissions)
        };
        write().map_err(|error| failure("write", path, &error))
    }

    /// The file behind any links, which must stay links, and its permissions if it exists.
    fn target(&self, path: PathBuf) -> io::Result<(PathBuf, Option<Permissions>)> {
        let root = &self.workspace.dir;
        match root.metadata(&path) {
            Ok(metadata) if metadata.permissions().readonly() => Err(io::Error::other("it is read-only")),
            Ok(metadata) => {
                plain_file(&metadata)?;
                Ok((root.canonicalize(path)?, Some(metadata.permissions())))
            }
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            Err(_) if root.symlink_metadata(&path).is_ok() => {
                Err(io::Error::other("it is a link to nothing"))
            }
            Err(_) => Ok((path, None)),
        }
    }
}

fn replace(folder: &Dir, name: &Path, content: &str, permissions: Option<Permissions>) -> io::Result<()> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    let draft = format!(".pae-{}-{now}.tmp", std::process::id());
    let mut file = folder.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
    permissions
        .map_or(Ok(()), |permissions| file.set_permissions(permissions))
        .and_then(|()| file.write_all(content.as_bytes()))
        .and_then(|()| file.sync_all())
        .and_then(|()| folder.rename(&draft, folder, name))
        .inspect_err(|_| drop(folder.remove_file(&draft)))?;
    // The journal is about to call this done, so the new name should last too. Not every system can sync a folder.
    let _ = folder.open(".").and_then(|folder| folder.sync_all());
    Ok(())
}

fn plain_file(metadata: &Metadata) -> io::Result<()> {
    match (metadata.is_file(), metadata.is_dir()) {
        (true, _) => Ok(()),
        (_, true) => Err(io::Error::other("it is a folder")),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

fn within_limit(bytes: usize) -> io::Result<()> {
    if bytes > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(())
}

fn failure(action: &str, path: &str, error: &io::Error) -> ToolError {
    // `cap-std` reports an escape as a denial that does not come from the system.
    let cause = match error.kind() {
        ErrorKind::PermissionDenied if error.raw_os_error().is_none() => {
            "it leads outside the workspace, or through a link with an absolute target".to_owned()
        }
        ErrorKind::NotFound => "it does not exist".to_owned(),
        _ => error.to_string(),
    };
    ToolError::failed(format!("cannot {action} `{path}`: {cause}"))
}
