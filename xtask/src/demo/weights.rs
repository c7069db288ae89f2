//! The embedded model's weights. They are fetched while pae builds, into the folder where `pae-llm` would put them.

use std::{
    env, fs,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

pub(super) const MODEL: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";
/// How `pae-llm` names the quantisation in its files.
const RECIPE: &str = "q4k-1";
const WEIGHTS: &str = "model.safetensors";

pub(super) fn are_cached() -> bool {
    cached("gguf").is_some_and(|file| file.exists())
}

/// A download by curl. Whatever it does not get, pae downloads itself, and reports on.
pub(super) struct Download {
    curl: Child,
    part: PathBuf,
}

impl Download {
    pub(super) fn start() -> Option<Self> {
        let folder = cached("download").filter(|folder| !are_cached() && !folder.join(WEIGHTS).exists())?;
        let hub = env::var("HF_ENDPOINT").ok().filter(|hub| !hub.is_empty());
        let hub = hub.as_deref().unwrap_or("https://huggingface.co").trim_end_matches('/');
        let (url, part) = (format!("{hub}/{MODEL}/resolve/main/{WEIGHTS}"), folder.join("demo.part"));
        let mut curl = Command::new("curl");
        curl.args(["--fail", "--silent", "--location", "--create-dirs", "--continue-at", "-"]);
        curl.args(["--speed-time", "60", "--url", &url, "--output"]).arg(&part).stdin(Stdio::null());
        Some(Self { curl: curl.spawn().ok()?, part })
    }

    pub(super) fn finish(mut self) -> std::io::Result<()> {
        if self.curl.try_wait()?.is_none() {
            eprintln!("Waiting for the rest of the download.");
        }
        if self.curl.wait()?.success() {
            fs::rename(&self.part, self.part.with_file_name(WEIGHTS))?;
        }
        Ok(())
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        // It has ended already, unless the build failed.
        let _ = self.curl.kill();
    }
}

fn cached(extension: &str) -> Option<PathBuf> {
    let given = env::var_os("PAE_CACHE_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let cache = given.or_else(|| Some(dirs::cache_dir()?.join("pae")))?;
    Some(cache.join("models").join(format!("{}.{RECIPE}.{extension}", MODEL.replace('/', "--"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_recipe_is_that_of_pae_llm() {
        let source = include_str!("../../../crates/pae-llm/src/local/quantise.rs");
        assert!(source.contains(&format!("const RECIPE: &str = {RECIPE:?};")));
    }
}
