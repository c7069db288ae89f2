//! Between conversations and tokens: the tokenizer and the chat template.

use std::{fs, path::Path};

use candle_core::quantized::{
    gguf_file::{Content, Value as Metadatum},
    tokenizer::TokenizerFromGguf,
};
use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};
use minijinja::{Environment, ErrorKind, context};
use pae_core::{Message, ModelRequest};
use serde_json::Value;
use tokenizers::{
    Tokenizer,
    pre_tokenizers::{byte_level::ByteLevel, digits::Digits, sequence::Sequence},
};

use super::Fallible;
use crate::prompt;

const TOKENIZER: &str = "tokenizer.huggingface.json";
const TEMPLATE: &str = "tokenizer.chat_template";
const BEGIN: &str = "tokenizer.ggml.bos_token_id";
const END: &str = "tokenizer.ggml.eos_token_id";
const END_OF_TURN: &str = "tokenizer.ggml.eot_token_id";
/// Files often name only one of the tokens with which a model ends its turn.
const USUAL_ENDS: [&str; 5] =
    ["<|im_end|>", "<|im_start|>", "<|endoftext|>", "<|eot_id|>", "<|end_of_text|>"];
/// A Unicode noncharacter. The prompt is tokenized piece by piece between these, and they are dropped.
const SEAM: char = '\u{fdd0}';

pub(super) struct Vocabulary {
    tokenizer: Tokenizer,
    trie: TokTrie,
    templates: Environment<'static>,
    special_tokens: Vec<String>,
    /// The token that every prompt starts with.
    begin: Option<u32>,
}

impl Vocabulary {
    /// Takes what `content` holds, and the rest from the files in `folder`.
    pub(super) fn load(content: &mut Content, folder: &Path, size: usize) -> Fallible<Self> {
        let tokenizer = tokenizer(content, folder)?;
        let id = |key: &str| content.metadata.get(key).and_then(|id| id.to_u32().ok());
        let name = |key: &str| id(key).and_then(|id| tokenizer.id_to_token(id)).unwrap_or_default();

        let usual_ends = USUAL_ENDS.map(|name| tokenizer.token_to_id(name));
        let ends = [id(END), id(END_OF_TURN)].into_iter().chain(usual_ends).flatten();
        let ends: Vec<_> = ends.filter(|&id| (id as usize) < size).collect();
        let end = *ends.first().ok_or("it names no token that ends a reply")?;
        let mut words = llguidance::token_bytes_from_tokenizer_json(&serde_json::to_value(&tokenizer)?)?;
        words.resize(size, Vec::new());
        let trie = TokTrie::from(&TokRxInfo::new(size.try_into()?, end), &words).with_eos_tokens(&ends);

        let mut templates = Environment::new();
        templates.set_trim_blocks(true);
        templates.set_lstrip_blocks(true);
        templates.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        templates.add_function("raise_exception", |message: String| {
            Err::<String, _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        templates.add_global("bos_token", name(BEGIN));
        templates.add_global("eos_token", name(END));
        let template =
            text(content, TEMPLATE).map_or_else(|| template_in(folder), |own| Ok(own.to_owned()))?;
        templates
            .add_template_owned("chat", template)
            .map_err(|error| format!("its chat template: {error}"))?;

        let added = tokenizer.get_added_tokens_decoder().into_values();
        let special_tokens = added.filter(|token| token.special).map(|token| token.content).collect();
        let adds_begin =
            matches!(content.metadata.get("tokenizer.ggml.add_bos_token"), Some(Metadatum::Bool(true)));
        Ok(Self { begin: id(BEGIN).filter(|_| adds_begin), tokenizer, trie, templates, special_tokens })
    }

    /// The tokens of a conversation without tools, up to where the reply begins.
    pub(super) fn prompt(&self, request: &ModelRequest) -> Fallible<Vec<u32>> {
        let rendered = self.render(request).or_else(|_| {
            // Some templates refuse a system message.
            let mut request = request.clone();
            prompt::demote_system(&mut request);
            self.render(&request).map_err(|error| format!("the chat template failed: {error}"))
        })?;
        let mut tokens = Vec::new();
        for piece in rendered.split(SEAM) {
            tokens.extend(self.tokenizer.encode_fast(piece, false)?.get_ids());
        }
        if let Some(begin) = self.begin.filter(|begin| tokens.first() != Some(begin)) {
            tokens.insert(0, begin);
        }
        if tokens.is_empty() { Err("the chat template gave an empty prompt".into()) } else { Ok(tokens) }
    }

    fn render(&self, request: &ModelRequest) -> Result<String, minijinja::Error> {
        let messages = request.messages.iter().zip(prompt::texts(request)).map(|(message, text)| {
            let role = match message {
                Message::System(_) => "system",
                Message::Assistant(_) => "assistant",
                _ => "user",
            };
            context! { role, content => self.defuse(text) }
        });
        let messages: Vec<_> = messages.collect();
        // Thinking aloud takes minutes on a CPU, and a schema leaves no room for it.
        let values = context! { messages, add_generation_prompt => true, enable_thinking => false };
        self.templates.get_template("chat")?.render(values)
    }

    /// Puts a seam in whatever spells a control token, so that a tool's result cannot end the turn it is in.
    fn defuse(&self, text: &str) -> String {
        let spelt = self.special_tokens.iter().filter(|token| text.contains(*token));
        spelt.fold(text.to_owned(), |text, token| {
            let (head, tail) = token.split_at(token.ceil_char_boundary(1));
            text.replace(token, &format!("{head}{SEAM}{tail}"))
        })
    }
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    /// The tokenizer's own choice, unless that adds a space or a control token to these bytes.
    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        let encoded =
            str::from_utf8(bytes).ok().and_then(|text| self.tokenizer.encode_fast(text, false).ok());
        let tokens = encoded.map(|encoded| encoded.get_ids().to_vec());
        tokens
            .filter(|tokens| self.trie.decode_raw(tokens) == bytes)
            .unwrap_or_else(|| self.trie.greedy_tokenize(bytes))
    }

    /// Otherwise llguidance picks the tokens for forced punctuation itself. It picks `"}}` where the model would
    /// have written `"}},`, and after that token the model closes the list.
    fn tokenize_is_canonical(&self) -> bool {
        false
    }
}

fn tokenizer(content: &mut Content, folder: &Path) -> Fallible<Tokenizer> {
    if let Some(json) = text(content, TOKENIZER) {
        return unlimited(json.parse()?);
    }
    if text(content, "tokenizer.ggml.model") != Some("gpt2") {
        let missing = |error| {
            format!("its tokenizer is not byte-level, so it needs a tokenizer.json beside it: {error}")
        };
        return unlimited(Tokenizer::from_file(folder.join("tokenizer.json")).map_err(missing)?);
    }
    // candle knows two families' rules for splitting text, and for any other puts a space before every turn.
    let family = text(content, "tokenizer.ggml.pre").unwrap_or_default().to_owned();
    if family == "llama-bpe" {
        content.metadata.insert("tokenizer.ggml.pre".into(), Metadatum::String("llama3".into()));
        content.metadata.insert("tokenizer.ggml.ignore_merges".into(), Metadatum::Bool(true));
    }
    let mut tokenizer = Tokenizer::from_gguf(content)?;
    if !["qwen2", "llama-bpe", "llama3"].contains(&family.as_str()) {
        let digits = (family == "smollm").then(|| Digits::new(true).into());
        let rules = digits.into_iter().chain([ByteLevel::new(false, true, true).into()]);
        tokenizer.with_pre_tokenizer(Some(Sequence::new(rules.collect())));
    }
    Ok(tokenizer)
}

/// A `tokenizer.json` saved after training may cut or pad its input.
fn unlimited(mut tokenizer: Tokenizer) -> Fallible<Tokenizer> {
    tokenizer.with_truncation(None)?.with_padding(None);
    Ok(tokenizer)
}

/// The GGUF metadata that stands for the tokenizer files in `folder`.
pub(super) fn metadata_from(folder: &Path) -> Fallible<Vec<(String, Metadatum)>> {
    let json = read_json(&folder.join("tokenizer.json"))?.to_string();
    let tokenizer: Tokenizer = json.parse()?;
    let config = read_json(&folder.join("tokenizer_config.json"))?;
    let mut metadata =
        vec![(TOKENIZER, Metadatum::String(json)), (TEMPLATE, Metadatum::String(template_in(folder)?))];
    for (key, field) in [(BEGIN, "bos_token"), (END, "eos_token")] {
        let name = config[field].as_str().or(config[field]["content"].as_str());
        metadata
            .extend(name.and_then(|name| tokenizer.token_to_id(name)).map(|id| (key, Metadatum::U32(id))));
    }
    Ok(metadata.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}

fn template_in(folder: &Path) -> Fallible<String> {
    let in_config = || {
        let config = read_json(&folder.join("tokenizer_config.json")).ok()?;
        let named =
            config["chat_template"].as_array().into_iter().flatten().find(|one| one["name"] == "default");
        Some(named.map_or(&config["chat_template"], |one| &one["template"]).as_str()?.to_owned())
    };
    let template = fs::read_to_string(folder.join("chat_template.jinja")).ok().or_else(in_config);
    Ok(template
        .ok_or("it has no chat template: use an instruct model, or put a chat_template.jinja beside it")?)
}

pub(super) fn read_json(path: &Path) -> Fallible<Value> {
    let read = || -> Fallible<Value> { Ok(serde_json::from_slice(&fs::read(path)?)?) };
    Ok(read().map_err(|error| format!("{}: {error}", path.display()))?)
}

fn text<'a>(content: &'a Content, key: &str) -> Option<&'a str> {
    Some(content.metadata.get(key)?.to_string().ok()?)
}
