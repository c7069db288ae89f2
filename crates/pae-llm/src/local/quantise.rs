//! Turns a folder of safetensors into one GGUF file that also holds the tokenizer and the chat template.
//!
//! Only a few tensors are in memory at full precision at any time.

use std::{
    fs::{self, File},
    io::{BufWriter, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use candle_core::{
    DType, Device, Tensor,
    quantized::{
        GgmlDType, QTensor,
        gguf_file::{self, Value as Metadatum},
    },
};
use rayon::prelude::*;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::Deserialize;
use serde_json::Value;

use super::{Fallible, network::ARCHITECTURES, source::files_in, vocabulary};
use crate::Preparation;

/// Part of a cached file's name. It changes whenever the file's content would.
pub(super) const RECIPE: &str = "q4k-1";
/// Bounds memory, since each thread holds a tensor at full precision.
const MAX_THREADS: usize = 4;
/// A narrower model is small enough at eight bits.
const NARROWEST_FOR_FOUR_BITS: u32 = 1024;

/// What `config.json` says of the network.
#[derive(Deserialize)]
pub(super) struct Shape {
    model_type: String,
    hidden_size: u32,
    num_hidden_layers: u32,
    num_attention_heads: u32,
    num_key_value_heads: Option<u32>,
    max_position_embeddings: u32,
    rms_norm_eps: f32,
    rope_theta: Option<f32>,
}

impl Shape {
    pub(super) fn parse(config: &Value) -> Fallible<Self> {
        let kind = config["model_type"].as_str().unwrap_or("unknown");
        if !ARCHITECTURES.contains(&kind) {
            return Err(super::network::unsupported(kind));
        }
        let rope = [&config["rope_scaling"], &config["rope_parameters"]];
        let is_scaled = rope.iter().any(|rope| !rope.is_null() && rope["rope_type"] != "default");
        if is_scaled || !config["quantization_config"].is_null() {
            return Err("it is quantised already or scales its positions: use a GGUF file of it".into());
        }
        let mut shape = Self::deserialize(config).map_err(|error| format!("config.json: {error}"))?;
        shape.rope_theta = shape.rope_theta.or(rope[1]["rope_theta"].as_f64().map(|theta| theta as f32));
        Ok(shape)
    }

    fn key_heads(&self) -> u32 {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    fn metadata(&self) -> Vec<(String, Metadatum)> {
        let own = [
            ("block_count", Metadatum::U32(self.num_hidden_layers)),
            ("context_length", Metadatum::U32(self.max_position_embeddings)),
            ("embedding_length", Metadatum::U32(self.hidden_size)),
            ("attention.head_count", Metadatum::U32(self.num_attention_heads)),
            ("attention.head_count_kv", Metadatum::U32(self.key_heads())),
            ("attention.layer_norm_rms_epsilon", Metadatum::F32(self.rms_norm_eps)),
            ("rope.freq_base", Metadatum::F32(self.rope_theta.unwrap_or(10_000.0))),
        ];
        let own = own.map(|(key, value)| (format!("{}.{key}", self.model_type), value));
        [("general.architecture".into(), Metadatum::String(self.model_type.clone()))]
            .into_iter()
            .chain(own)
            .collect()
    }
}

/// A tensor in a safetensors file.
struct Stored {
    /// Its name in GGUF.
    name: String,
    file: PathBuf,
    /// Where the file's data begins.
    base: u64,
    info: TensorInfo,
}

/// Writes `target`. It stops if `report` fails.
pub(super) fn quantise(
    folder: &Path,
    target: &Path,
    report: &(dyn Fn(Preparation) -> Fallible<()> + Sync),
) -> Fallible<()> {
    let mut stored = Vec::new();
    for file in files_in(folder, "safetensors") {
        stored.extend(list(&file).map_err(|error| format!("{} is damaged: {error}", file.display()))?);
    }
    if stored.is_empty() {
        return Err("it holds no safetensors; to use a GGUF file, name the file".into());
    }
    let shape = Shape::parse(&vocabulary::read_json(&folder.join("config.json"))?)?;
    let mut metadata = shape.metadata();
    metadata.extend(vocabulary::metadata_from(folder)?);

    let (done, total) = (AtomicU64::new(0), stored.len() as u64);
    report(Preparation::Quantising { done: 0, total })?;
    let convert = |stored: &Stored| {
        let tensor = stored.quantise(&shape)?;
        report(Preparation::Quantising { done: done.fetch_add(1, Ordering::Relaxed) + 1, total })?;
        Ok(tensor)
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
    let tensors: Vec<_> = pool.install(|| stored.par_iter().map(convert).collect::<Fallible<_>>())?;

    let metadata: Vec<_> = metadata.iter().map(|(key, value)| (key.as_str(), value)).collect();
    let tensors: Vec<_> = stored.iter().map(|stored| stored.name.as_str()).zip(&tensors).collect();
    let part = target.with_extension("part");
    let mut writer = BufWriter::new(File::create(&part)?);
    gguf_file::write(&mut writer, &metadata, &tensors)?;
    writer.into_inner()?.sync_all()?;
    Ok(fs::rename(part, target)?)
}

fn list(path: &Path) -> Fallible<Vec<Stored>> {
    let mut file = File::open(path)?;
    let mut length = [0; 8];
    file.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    let header: Metadata = serde_json::from_reader(std::io::BufReader::new((&file).take(length)))?;
    let base = length.saturating_add(8);
    if base.saturating_add(header.data_len() as u64) != file.metadata()?.len() {
        return Err("it is not as long as its header says".into());
    }
    let stored = header.offset_keys().into_iter().filter_map(|name| {
        Some(Stored {
            name: gguf_name(&name)?,
            file: path.to_owned(),
            base,
            info: header.info(&name)?.clone(),
        })
    });
    Ok(stored.collect())
}

/// The GGUF name of a tensor, or `None` for one that inference does not use.
fn gguf_name(name: &str) -> Option<String> {
    let (module, kind) = name.rsplit_once('.')?;
    let module = match module {
        "model.embed_tokens" => "token_embd".to_owned(),
        "model.norm" => "output_norm".to_owned(),
        "lm_head" => "output".to_owned(),
        _ => {
            let (layer, part) = module.strip_prefix("model.layers.")?.split_once('.')?;
            let part = match part {
                "input_layernorm" => "attn_norm",
                "self_attn.q_proj" => "attn_q",
                "self_attn.k_proj" => "attn_k",
                "self_attn.v_proj" => "attn_v",
                "self_attn.o_proj" => "attn_output",
                "self_attn.q_norm" => "attn_q_norm",
                "self_attn.k_norm" => "attn_k_norm",
                "post_attention_layernorm" => "ffn_norm",
                "mlp.gate_proj" => "ffn_gate",
                "mlp.up_proj" => "ffn_up",
                "mlp.down_proj" => "ffn_down",
                _ => return None,
            };
            format!("blk.{layer}.{part}")
        }
    };
    Some(format!("{module}.{kind}"))
}

impl Stored {
    fn quantise(&self, shape: &Shape) -> Fallible<QTensor> {
        let mut tensor = self.read()?;
        // GGUF keeps a llama's rotated pairs side by side, where safetensors keeps them half a head apart.
        let heads = [(".attn_q.", shape.num_attention_heads), (".attn_k.", shape.key_heads())];
        let heads =
            heads.into_iter().find(|(part, _)| shape.model_type == "llama" && self.name.contains(part));
        if let Some((_, heads)) = heads {
            let columns = tensor.dims().get(1).copied().unwrap_or(1);
            let halves = tensor.reshape((heads as usize, 2, (), columns))?;
            tensor = halves.transpose(1, 2)?.reshape(tensor.shape())?;
        }
        Ok(QTensor::quantize(&tensor, self.precision(shape))?)
    }

    fn read(&self) -> Fallible<Tensor> {
        let (start, end) = self.info.data_offsets;
        let mut file = File::open(&self.file)?;
        file.seek(SeekFrom::Start(self.base + start as u64))?;
        let mut bytes = vec![0; end - start];
        file.read_exact(&mut bytes)?;
        Ok(Tensor::from_raw_buffer(
            &bytes,
            DType::try_from(self.info.dtype)?,
            &self.info.shape,
            &Device::Cpu,
        )?)
    }

    /// Four bits where they do least harm, and more for the tensors whose errors reach the output directly.
    fn precision(&self, shape: &Shape) -> GgmlDType {
        let [_, columns] = self.info.shape[..] else { return GgmlDType::F32 };
        let is_sensitive = !self.name.starts_with("blk.") || self.name.contains(".attn_v.");
        let wanted = match is_sensitive {
            _ if shape.hidden_size < NARROWEST_FOR_FOUR_BITS => GgmlDType::Q8_0,
            true => GgmlDType::Q6K,
            false => GgmlDType::Q4K,
        };
        let fitting = [wanted, GgmlDType::Q8_0].into_iter().find(|kind| columns % kind.block_size() == 0);
        fitting.unwrap_or(GgmlDType::F32)
    }
}
