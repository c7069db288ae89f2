//! Tiny models with random weights. They write nonsense, quickly, by the same code as real ones.

use std::{collections::HashMap, fs, path::Path};

use candle_core::{Device, Tensor};
use serde_json::{Map, Value, json};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

const WIDTH: usize = 32;
const TEMPLATE: &str = "{% for m in messages %}<|im_start|>{{ m.content.strip() }}<|im_end|>{% endfor %}";

/// Writes the files of a model whose tokens are single bytes.
pub(crate) fn write(folder: &Path, architecture: &str) {
    let mut alphabet: Vec<_> = ByteLevel::alphabet().into_iter().collect();
    alphabet.sort_unstable();
    let vocab: Map<_, _> = alphabet.iter().zip(0..).map(|(c, id)| (c.to_string(), id.into())).collect();
    let special = |id: u32, content: &str| {
        json!({"id": id, "content": content, "special": true,
               "single_word": false, "lstrip": false, "rstrip": false, "normalized": false})
    };
    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false});
    let save = |name: &str, value: Value| fs::write(folder.join(name), value.to_string()).unwrap();
    save(
        "tokenizer.json",
        json!({
            "added_tokens": [special(256, "<|im_start|>"), special(257, "<|im_end|>")],
            "pre_tokenizer": bytes, "decoder": bytes, "model": {"type": "BPE", "vocab": vocab, "merges": []},
        }),
    );
    save("tokenizer_config.json", json!({"eos_token": "<|im_end|>", "chat_template": TEMPLATE}));
    save(
        "config.json",
        json!({
            "model_type": architecture, "hidden_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 4,
            "num_key_value_heads": 2, "max_position_embeddings": 100_000, "rms_norm_eps": 1e-5,
        }),
    );

    let mut layer =
        vec![("input_layernorm.weight", vec![WIDTH]), ("post_attention_layernorm.weight", vec![WIDTH])];
    let square = [
        "self_attn.q_proj.weight",
        "self_attn.o_proj.weight",
        "mlp.gate_proj.weight",
        "mlp.up_proj.weight",
        "mlp.down_proj.weight",
    ];
    layer.extend(square.map(|name| (name, vec![WIDTH, WIDTH])));
    layer.extend(
        ["self_attn.k_proj.weight", "self_attn.v_proj.weight"].map(|name| (name, vec![WIDTH / 2, WIDTH])),
    );
    match architecture {
        "qwen2" => layer.extend([
            ("self_attn.q_proj.bias", vec![WIDTH]),
            ("self_attn.k_proj.bias", vec![WIDTH / 2]),
            ("self_attn.v_proj.bias", vec![WIDTH / 2]),
        ]),
        "qwen3" => layer.extend(
            ["self_attn.q_norm.weight", "self_attn.k_norm.weight"].map(|name| (name, vec![WIDTH / 4])),
        ),
        _ => {}
    }
    let layer = layer.into_iter().map(|(name, shape)| (format!("model.layers.0.{name}"), shape));
    // Real models, too, often have more rows than tokens.
    let outer = [("model.embed_tokens.weight", vec![264, WIDTH]), ("model.norm.weight", vec![WIDTH])];
    let mut random = fastrand::Rng::with_seed(7);
    let tensors = layer.chain(outer.map(|(name, shape)| (name.to_owned(), shape))).map(|(name, shape)| {
        let numbers = (0..shape.iter().product()).map(|_| random.f32() * 2.0 - 1.0).collect();
        (name, Tensor::from_vec(numbers, shape, &Device::Cpu).unwrap())
    });
    candle_core::safetensors::save(&tensors.collect::<HashMap<_, _>>(), folder.join("model.safetensors"))
        .unwrap();
}
