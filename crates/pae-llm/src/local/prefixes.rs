//! The attention caches of prompts' fixed beginnings, on disk, so that a new process need not read them again.
//!
//! It is only a cache: a file that cannot be read or written costs time and nothing else.

use std::{
    cmp::Reverse,
    fs::{self, File},
    path::{Path, PathBuf},
    time::SystemTime,
};

use candle_core::{Device, Tensor};

use super::{Fallible, source::files_in};
use crate::digest;

/// The files of all models together. The least recently used go first.
const BUDGET_BYTES: u64 = 1 << 30;
const EXTENSION: &str = "safetensors";
const TENSOR: &str = "attention";

pub(super) struct Prefixes {
    folder: PathBuf,
    /// Tells one file of weights from another.
    model: String,
}

impl Prefixes {
    pub(super) fn new(folder: PathBuf, weights: &Path) -> Self {
        let stamp = weights.metadata().and_then(|file| Ok((file.len(), file.modified()?))).ok();
        Self { folder, model: format!("{weights:?} {stamp:?}") }
    }

    pub(super) fn load(&self, tokens: &[u32]) -> Fallible<Tensor> {
        let path = self.path(tokens);
        File::open(&path)?.set_modified(SystemTime::now())?;
        Ok(candle_core::safetensors::load(path, &Device::Cpu)?.remove(TENSOR).ok_or("it holds no cache")?)
    }

    pub(super) fn save(&self, tokens: &[u32], attention: &Tensor) -> Fallible<()> {
        let path = self.path(tokens);
        // With the same extension, so that what a killed process leaves behind is evicted too.
        let part = path.with_extension(format!("{}.{EXTENSION}", std::process::id()));
        fs::create_dir_all(&self.folder)?;
        attention.save_safetensors(TENSOR, &part)?;
        File::open(&part)?.sync_all()?;
        fs::rename(part, path)?;
        self.evict()
    }

    fn evict(&self) -> Fallible<()> {
        let mut files = Vec::new();
        for path in files_in(&self.folder, EXTENSION) {
            let file = path.metadata()?;
            files.push((Reverse(file.modified()?), file.len(), path));
        }
        files.sort();
        let mut kept = 0;
        for (_, bytes, path) in files {
            if kept + bytes > BUDGET_BYTES { fs::remove_file(path)? } else { kept += bytes }
        }
        Ok(())
    }

    fn path(&self, tokens: &[u32]) -> PathBuf {
        self.folder.join(digest(&format!("{} {tokens:?}", self.model))).with_extension(EXTENSION)
    }
}
