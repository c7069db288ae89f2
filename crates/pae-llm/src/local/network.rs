//! The decoder that Llama, Qwen2 and Qwen3 share, put together from candle's layers.
//!
//! `candle-transformers` has these models too, but hides their attention caches. Those could then not be cut back
//! to a shared prefix, only copied whole, at 400 MB for each thousand tokens of SmolLM2-1.7B.

use std::{fs::File, path::Path};

use candle_core::{
    DType, Device, Module, Result, Tensor,
    quantized::{QMatMul, gguf_file::Content},
};
use candle_nn::{RmsNorm, ops, rotary_emb};
use pae_core::BoxError;
use rayon::prelude::*;

use super::{Fallible, cache::Cache};

pub(super) const ARCHITECTURES: [&str; 3] = ["llama", "qwen2", "qwen3"];

type Rope = fn(&Tensor, &Tensor, &Tensor) -> Result<Tensor>;

pub(super) struct Network {
    embedding: QMatMul,
    layers: Vec<Layer>,
    norm: RmsNorm,
    output: QMatMul,
    heads: usize,
    key_heads: usize,
    head_size: usize,
    rope: Rope,
    /// How far each pair of a head turns from one position to the next.
    frequencies: Tensor,
    /// The longest sequence that it was trained on.
    pub(super) context_tokens: usize,
}

struct Layer {
    attention_norm: RmsNorm,
    query: Projection,
    key: Projection,
    value: Projection,
    merge: Projection,
    feed_norm: RmsNorm,
    gate: Projection,
    up: Projection,
    down: Projection,
}

struct Projection {
    weight: QMatMul,
    /// Qwen2 has these.
    bias: Option<Tensor>,
    /// Qwen3 has these.
    head_norm: Option<RmsNorm>,
}

/// What all layers need to know of the positions being read.
struct Positions {
    cos: Tensor,
    sin: Tensor,
    /// Hides later tokens from earlier ones, if there are several.
    mask: Option<Tensor>,
}

pub(super) fn unsupported(architecture: &str) -> BoxError {
    let known = ARCHITECTURES.join(", ");
    format!(
        "its architecture is `{architecture}`, and the embedded engine runs {known}: serve it with Ollama"
    )
    .into()
}

impl Network {
    pub(super) fn load(content: &Content, file: &Path) -> Fallible<Self> {
        let architecture = content.metadata.get("general.architecture").map(|name| name.to_string());
        let architecture = architecture.transpose()?.map_or("unknown", String::as_str);
        if !ARCHITECTURES.contains(&architecture) {
            return Err(unsupported(architecture));
        }
        let setting = |key: &str| content.metadata.get(&format!("{architecture}.{key}"));
        let needed =
            |key: &str| setting(key).ok_or_else(|| format!("it does not state {architecture}.{key}"));
        let count = |key: &str| -> Fallible<usize> {
            let count = usize::try_from(needed(key)?.to_u64()?)?;
            if count == 0 { Err(format!("its {key} is 0").into()) } else { Ok(count) }
        };
        if count("expert_count").is_ok() {
            return Err(unsupported("mixture of experts"));
        }
        if let Some(scaling) = setting("rope.scaling.type").map(|kind| kind.to_string()).transpose()?
            && scaling != "none"
        {
            return Err(unsupported(&format!("{architecture} with {scaling} scaling")));
        }

        let epsilon = needed("attention.layer_norm_rms_epsilon")?.to_f32()?.into();
        let tensors = Tensors { content, file, epsilon };
        let heads = count("attention.head_count")?;
        let head_size = rows(content, "blk.0.attn_q")? / heads;
        let base = setting("rope.freq_base").map_or(Ok(10_000.0), |base| base.to_f32())?;
        let frequencies = (0..head_size / 2).map(|pair| base.powf(-2.0 * pair as f32 / head_size as f32));
        let mut frequencies = Tensor::from_iter(frequencies, &Device::Cpu)?;
        // Llama 3.1 and later slow their low frequencies by these factors.
        if let Some(factors) = tensors.optional("rope_freqs.weight")? {
            frequencies = (frequencies / factors)?;
        }
        let embedding = tensors.matrix("token_embd")?;
        let is_tied = !content.tensor_infos.contains_key("output.weight");
        Ok(Self {
            layers: (0..count("block_count")?)
                .into_par_iter()
                .map(|index| tensors.layer(index))
                .collect::<Result<_>>()?,
            norm: tensors.norm("output_norm")?,
            output: if is_tied { embedding.clone() } else { tensors.matrix("output")? },
            embedding,
            heads,
            key_heads: count("attention.head_count_kv").unwrap_or(heads),
            head_size,
            rope: if architecture == "llama" { rotary_emb::rope_i } else { rotary_emb::rope },
            frequencies,
            context_tokens: count("context_length")?,
        })
    }

    pub(super) fn new_cache(&self) -> Result<Cache> {
        Cache::new(self.layers.len(), self.key_heads, self.head_size)
    }

    /// Reads `tokens` after those in `cache`, and gives the state after the last.
    pub(super) fn read(&self, tokens: &[u32], cache: &mut Cache) -> Result<Tensor> {
        let positions = self.positions(cache.len(), tokens.len())?;
        cache.reserve(tokens.len())?;
        let mut state = self.embedding.embedding(&Tensor::new(tokens, &Device::Cpu)?)?;
        for (index, layer) in self.layers.iter().enumerate() {
            let attended = self.attend(index, &layer.attention_norm.forward(&state)?, &positions, cache)?;
            state = (state + layer.merge.forward(&attended)?)?;
            let normed = layer.feed_norm.forward(&state)?;
            let gated = (layer.gate.forward(&normed)?.silu()? * layer.up.forward(&normed)?)?;
            state = (state + layer.down.forward(&gated)?)?;
        }
        cache.commit(tokens);
        state.narrow(0, tokens.len() - 1, 1)
    }

    /// How much each token is favoured to follow `state`.
    pub(super) fn logits(&self, state: &Tensor) -> Result<Vec<f32>> {
        self.output.forward(&self.norm.forward(state)?)?.flatten_all()?.to_vec1()
    }

    fn attend(&self, index: usize, input: &Tensor, positions: &Positions, cache: &Cache) -> Result<Tensor> {
        let (layer, count, size) = (&self.layers[index], input.dim(0)?, self.head_size);
        let rotate =
            |heads: Tensor| (self.rope)(&heads.unsqueeze(0)?, &positions.cos, &positions.sin)?.squeeze(0);
        let queries = (rotate(layer.query.by_head(input, size)?)? / (size as f64).sqrt())?;
        let (keys, values) = cache.extend(
            index,
            &rotate(layer.key.by_head(input, size)?)?,
            &layer.value.by_head(input, size)?,
        )?;

        // Heads that share their keys are stacked, so that the keys need not be repeated.
        let mut scores = queries.reshape((self.key_heads, (), size))?.matmul(&keys.t()?)?;
        if let Some(mask) = &positions.mask {
            scores = scores.broadcast_add(mask)?;
        }
        let attended = ops::softmax_last_dim(&scores)?.matmul(&values)?;
        attended.reshape((self.heads, count, size))?.transpose(0, 1)?.reshape((count, ()))
    }

    fn positions(&self, start: usize, count: usize) -> Result<Positions> {
        let end = start + count;
        let places = Tensor::from_iter((start..end).map(|place| place as f32), &Device::Cpu)?;
        let angles = places.unsqueeze(1)?.broadcast_mul(&self.frequencies.unsqueeze(0)?)?;
        let mask = (count > 1).then(|| {
            let row = |place| (0..end).map(move |seen| if seen > place { f32::NEG_INFINITY } else { 0.0 });
            let rows = (0..self.heads / self.key_heads).flat_map(|_| start..end).flat_map(row);
            Tensor::from_iter(rows, &Device::Cpu)?.reshape(((), end))
        });
        Ok(Positions { cos: angles.cos()?, sin: angles.sin()?, mask: mask.transpose()? })
    }
}

impl Projection {
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let output = self.weight.forward(input)?;
        self.bias.as_ref().map_or(Ok(output.clone()), |bias| output.broadcast_add(bias))
    }

    /// The output, as heads × tokens × `size`.
    fn by_head(&self, input: &Tensor, size: usize) -> Result<Tensor> {
        let heads = self.forward(input)?.reshape((input.dim(0)?, (), size))?;
        let heads = self.head_norm.as_ref().map_or(Ok(heads.clone()), |norm| norm.forward(&heads))?;
        heads.transpose(0, 1)?.contiguous()
    }
}

/// Reads a GGUF file's tensors by name.
struct Tensors<'a> {
    content: &'a Content,
    file: &'a Path,
    epsilon: f64,
}

impl Tensors<'_> {
    fn layer(&self, index: usize) -> Result<Layer> {
        let projection = |part: &str| self.projection(&format!("blk.{index}.{part}"));
        Ok(Layer {
            attention_norm: self.norm(&format!("blk.{index}.attn_norm"))?,
            query: projection("attn_q")?,
            key: projection("attn_k")?,
            value: projection("attn_v")?,
            merge: projection("attn_output")?,
            feed_norm: self.norm(&format!("blk.{index}.ffn_norm"))?,
            gate: projection("ffn_gate")?,
            up: projection("ffn_up")?,
            down: projection("ffn_down")?,
        })
    }

    fn projection(&self, name: &str) -> Result<Projection> {
        let head_norm = self.optional(&format!("{name}_norm.weight"))?;
        let weight = self.matrix(name)?;
        // candle repacks a matrix at its first use, on one thread. Here that happens for several layers at once.
        if let QMatMul::QTensor(packed) = &weight {
            weight.forward(&Tensor::zeros((2, packed.shape().dims2()?.1), DType::F32, &Device::Cpu)?)?;
        }
        Ok(Projection {
            weight,
            bias: self.optional(&format!("{name}.bias"))?,
            head_norm: head_norm.map(|weight| RmsNorm::new(weight, self.epsilon)),
        })
    }

    fn matrix(&self, name: &str) -> Result<QMatMul> {
        QMatMul::from_qtensor(self.content.tensor(
            &mut File::open(self.file)?,
            &format!("{name}.weight"),
            &Device::Cpu,
        )?)
    }

    fn norm(&self, name: &str) -> Result<RmsNorm> {
        Ok(RmsNorm::new(self.vector(&format!("{name}.weight"))?, self.epsilon))
    }

    fn vector(&self, name: &str) -> Result<Tensor> {
        self.content.tensor(&mut File::open(self.file)?, name, &Device::Cpu)?.dequantize(&Device::Cpu)
    }

    fn optional(&self, name: &str) -> Result<Option<Tensor>> {
        self.content.tensor_infos.contains_key(name).then(|| self.vector(name)).transpose()
    }
}

pub(super) fn rows(content: &Content, matrix: &str) -> Fallible<usize> {
    let info = content.tensor_infos.get(&format!("{matrix}.weight"));
    Ok(info.ok_or_else(|| format!("it has no tensor {matrix}"))?.shape.dims2()?.0)
}
