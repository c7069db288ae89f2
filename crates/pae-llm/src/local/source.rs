//! What a `local:` spec names, and how that becomes a GGUF file on this machine.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use pae_core::ModelError;
use tokio::{sync::oneshot, task::spawn_blocking};

use super::{hub::Repository, invalid, quantise};
use crate::{ConfigError, ModelConfig, Preparation, digest, http};

const LOCK_POLL: Duration = Duration::from_millis(250);

#[derive(Clone, PartialEq)]
pub(crate) enum Source {
    Gguf(PathBuf),
    /// A folder of safetensors, with their configuration and tokenizer.
    Folder(PathBuf),
    /// Such a folder on the hub, or one GGUF file in it.
    Hub {
        repository: String,
        file: Option<String>,
    },
}

impl Source {
    pub(crate) fn parse(name: &str) -> Result<Self, ConfigError> {
        let home = name.strip_prefix("~/").zip(dirs::home_dir());
        let path = home.map_or_else(|| PathBuf::from(name), |(rest, home)| home.join(rest));
        if let Ok(path) = path.canonicalize() {
            return Ok(if path.is_dir() { Self::in_folder(path) } else { Self::Gguf(path) });
        }
        let is_name = |part: &&str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let parts: Vec<_> = name.split('/').collect();
        match (parts.len(), name.ends_with(".gguf")) {
            (2, false) | (3.., true) if parts.iter().all(is_name) => Ok(Self::Hub {
                repository: parts[..2].join("/"),
                file: (parts.len() > 2).then(|| parts[2..].join("/")),
            }),
            _ => Err(ConfigError::NoSuchModel { name: name.to_owned() }),
        }
    }

    fn in_folder(folder: PathBuf) -> Self {
        match &files_in(&folder, "gguf")[..] {
            [only] if files_in(&folder, "safetensors").is_empty() => Self::Gguf(only.clone()),
            _ => Self::Folder(folder),
        }
    }

    pub(crate) async fn download_size(&self, config: &ModelConfig) -> Result<Option<u64>, ModelError> {
        let Self::Hub { repository, file } = self else { return Ok(None) };
        let target = self.file(config)?;
        if target.exists() {
            return Ok(None);
        }
        let download =
            Repository::open(repository, config)?.list(file.as_deref(), &downloads(&target)).await?;
        Ok(Some(download.missing_bytes()).filter(|&bytes| bytes > 0))
    }

    /// Gives the GGUF file, after making it if need be. It takes its name only once it is whole.
    pub(crate) async fn prepare(&self, config: &ModelConfig) -> Result<PathBuf, ModelError> {
        let target = self.file(config)?;
        if target.exists() {
            return Ok(target);
        }
        let lock = lock(&target, config).await?;
        if target.exists() {
            return Ok(target);
        }
        match self {
            Self::Gguf(_) => {}
            Self::Folder(folder) => convert(folder.clone(), target.clone(), lock, config).await?,
            Self::Hub { repository, file } => {
                let folder = downloads(&target);
                let repository = Repository::open(repository, config)?;
                repository.fetch(&repository.list(file.as_deref(), &folder).await?).await?;
                match file {
                    Some(file) => fs::rename(folder.join(file), &target).map_err(cannot_write(&target))?,
                    None => convert(folder.clone(), target.clone(), lock, config).await?,
                }
                // The model is ready whether or not this frees the space.
                let _ = fs::remove_dir_all(folder);
            }
        }
        Ok(target)
    }

    /// Where the GGUF file is, or will be.
    pub(super) fn file(&self, config: &ModelConfig) -> Result<PathBuf, ModelError> {
        let name = match self {
            Self::Gguf(file) if file.exists() => return Ok(file.clone()),
            Self::Gguf(file) => return Err(invalid(format!("{} is gone", file.display()))),
            Self::Hub { repository, file: Some(file) } => format!("{repository}/{file}"),
            Self::Hub { repository, file: None } => format!("{repository}.{}.gguf", quantise::RECIPE),
            Self::Folder(folder) => {
                // A folder whose files change is quantised anew.
                let files =
                    ["safetensors", "json", "jinja"].into_iter().flat_map(|kind| files_in(folder, kind));
                let stamp = |file: &Path| fs::metadata(file).and_then(|m| Ok((m.len(), m.modified()?))).ok();
                let stamps: Vec<_> = files.map(|file| (stamp(&file), file)).collect();
                let name = folder.file_name().unwrap_or_default().to_string_lossy();
                format!("{name}-{}.{}.gguf", digest(&format!("{stamps:?}")), quantise::RECIPE)
            }
        };
        let cache = cache_folder(config)
            .ok_or_else(|| invalid("there is no cache folder to keep the model in: set PAE_CACHE_DIR"))?;
        Ok(cache.join("models").join(name.replace('/', "--")))
    }
}

pub(super) fn cache_folder(config: &ModelConfig) -> Option<PathBuf> {
    (config.cache_dir.clone())
        .or_else(|| http::env("PAE_CACHE_DIR").map(PathBuf::from))
        .or_else(|| Some(dirs::cache_dir()?.join("pae")))
}

/// The files of `folder` with this extension, in order of name.
pub(super) fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut files: Vec<_> = visible.map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|found| found == extension));
    files.sort();
    files
}

pub(super) fn cannot_write(path: &Path) -> impl Fn(io::Error) -> ModelError {
    move |error| {
        invalid(format!("cannot write {}: {error}; PAE_CACHE_DIR names another folder", path.display()))
    }
}

fn downloads(target: &Path) -> PathBuf {
    target.with_extension("download")
}

/// Waits until no other process is making `target`. The system frees the lock of a process that dies.
async fn lock(target: &Path, config: &ModelConfig) -> Result<File, ModelError> {
    let path = target.with_extension("lock");
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(cannot_write(&path))?;
    let file = File::create(&path).map_err(cannot_write(&path))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(cannot_write(&path)(error)),
            Err(TryLockError::WouldBlock) => (config.on_progress)(Preparation::Waiting),
        }
        tokio::time::sleep(LOCK_POLL).await;
    }
}

/// Quantises on a blocking thread, which holds `lock` to its end and gives up if this future is dropped.
async fn convert(
    folder: PathBuf,
    target: PathBuf,
    lock: File,
    config: &ModelConfig,
) -> Result<(), ModelError> {
    let on_progress = config.on_progress.clone();
    let (wanted, _until_dropped) = oneshot::channel::<()>();
    let work = spawn_blocking(move || {
        let _lock = lock;
        let report = |progress| {
            on_progress(progress);
            if wanted.is_closed() { Err("it was cancelled".into()) } else { Ok(()) }
        };
        quantise::quantise(&folder, &target, &report)
            .map_err(|error| invalid(format!("cannot quantise {}: {error}", folder.display())))
    });
    work.await.map_err(invalid)?
}
