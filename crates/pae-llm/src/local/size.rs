//! Whether a model is too small to write a whole plan. That must be known before it is downloaded or loaded.

use std::{fs::File, io::BufReader, path::Path};

use candle_core::quantized::gguf_file::Content;

use super::source::{Source, files_in};
use crate::ModelConfig;

/// In parameters. Models that are sold as 7B have a little more or less.
const SMALLEST_LARGE: f64 = 6.5e9;

/// A model of unknown size counts as small, since guided planning suits any model.
pub(super) fn is_small(source: &Source, config: &ModelConfig) -> bool {
    let parameters = match source {
        Source::Gguf(file) => in_gguf(file),
        Source::Folder(folder) => {
            let files = files_in(folder, "safetensors").into_iter().filter_map(|file| file.metadata().ok());
            // Weights are published at two bytes each.
            Some(files.map(|file| file.len() as f64 / 2.0).sum())
        }
        Source::Hub { repository, file } => (file.iter().chain([repository]).find_map(|name| in_name(name)))
            .or_else(|| in_gguf(&source.file(config).ok()?)),
    };
    parameters.is_none_or(|parameters| parameters < SMALLEST_LARGE)
}

fn in_gguf(file: &Path) -> Option<f64> {
    let content = Content::read(&mut BufReader::new(File::open(file).ok()?)).ok()?;
    Some(content.tensor_infos.values().map(|tensor| tensor.shape.elem_count() as f64).sum())
}

/// The size that a name such as `Qwen3-8B-Instruct` states.
fn in_name(name: &str) -> Option<f64> {
    name.to_lowercase().trim_end_matches(".gguf").split(['/', '-', '_']).find_map(|word| {
        let (number, unit) =
            word.strip_suffix('b').zip(Some(1e9)).or(word.strip_suffix('m').zip(Some(1e6)))?;
        Some(number.parse::<f64>().ok()? * unit)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_on_the_hub_goes_by_its_name() {
        for (name, small) in [
            ("HuggingFaceTB/SmolLM2-1.7B-Instruct", true),
            ("HuggingFaceTB/SmolLM2-135M-Instruct", true),
            ("Qwen/Qwen3-4B-GGUF/Qwen3-4B-Q4_K_M.gguf", true),
            ("owner/unsized", true),
            ("Qwen/Qwen2.5-7B-Instruct-1M", false),
            ("owner/models/qwen3-32b.gguf", false),
        ] {
            assert_eq!(is_small(&Source::parse(name).unwrap(), &ModelConfig::new(name)), small, "{name}");
        }
    }
}
