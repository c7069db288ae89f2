//! Paths as a configuration spells them.

use std::path::{Path, PathBuf};

/// Expands a leading `~`, and counts a relative path from `base`.
pub(crate) fn resolve(base: &Path, path: &Path) -> PathBuf {
    let joined = match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    };
    // Joining `.` keeps an empty path, the parent of a bare file name, from being refused.
    std::path::absolute(Path::new(".").join(&joined)).unwrap_or(joined)
}

/// The real path of the folder that `setting` names.
pub(crate) fn existing_folder(base: &Path, path: &Path, setting: &str) -> Result<PathBuf, String> {
    let path = resolve(base, path);
    match path.canonicalize() {
        Ok(real) if real.is_dir() => Ok(real),
        Ok(_) => Err(format!("`{setting}` is {}, which is not a folder", path.display())),
        Err(error) => Err(format!("`{setting}` is {}, which cannot be opened: {error}", path.display())),
    }
}

/// A bare name is left to be looked up on `PATH`; anything with a separator is a path.
pub(crate) fn program(base: &Path, program: &str) -> PathBuf {
    if program.contains(std::path::is_separator) { resolve(base, program.as_ref()) } else { program.into() }
}

/// A path as results spell it, with `/` on every system.
pub(crate) fn portable(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn paths_count_from_the_base_or_the_home_folder() {
        let resolved = |path: &str| resolve("/base".as_ref(), path.as_ref());
        assert_eq!(resolved("news"), Path::new("/base/news"));
        assert_eq!(resolved("/news"), Path::new("/news"));
        assert_eq!(resolved("~draft"), Path::new("/base/~draft"));
        assert_eq!(resolved("~/news"), std::env::home_dir().unwrap().join("news"));
        assert_eq!(resolve("".as_ref(), "".as_ref()), std::env::current_dir().unwrap());
    }
}
