//! A loaded model, and the loop in which it writes a reply. Everything here blocks.

use std::{fs::File, io::BufReader, path::Path, sync::Arc};

use candle_core::quantized::gguf_file::Content;
use llguidance::{ParserFactory, toktrie::TokenizerEnv};
use pae_core::{FinishReason, ModelError, ModelErrorKind, ModelReply, ModelRequest, Tokens};
use tokio::sync::mpsc::UnboundedSender;

use super::{
    Fallible,
    cache::{Cache, shared_prefix},
    decode::{self, Loop},
    grammar::Grammar,
    invalid,
    network::{self, Network},
    prefixes::Prefixes,
    vocabulary::Vocabulary,
};
use crate::prompt;

const DEFAULT_MAX_TOKENS: u32 = 1024;
/// A prompt is read in batches, which bounds both memory and the time that a cancelled call runs on.
const BATCH_TOKENS: usize = 128;

pub(super) struct Engine {
    network: Network,
    vocabulary: Arc<Vocabulary>,
    grammars: ParserFactory,
    cache: Cache,
    prefixes: Option<Prefixes>,
}

/// One reply to be written.
struct Job<'a> {
    prompt: Vec<u32>,
    /// How many of its first tokens are the same in every run.
    fixed: usize,
    grammar: Option<Grammar>,
    max_tokens: usize,
    temperature: f32,
    /// Takes the text as it comes. It is closed when nobody waits for the reply any more.
    listener: &'a UnboundedSender<String>,
}

impl Engine {
    pub(super) fn load(path: &Path, prefixes: Option<Prefixes>) -> Fallible<Self> {
        let header = || -> Fallible<Content> {
            let unreadable =
                |error| format!("it is no GGUF file, or has a quantisation that candle lacks ({error})");
            Ok(Content::read(&mut BufReader::new(File::open(path)?)).map_err(unreadable)?)
        };
        let (content, folder) = (header()?, path.parent().unwrap_or(path));
        let (network, vocabulary) = rayon::join(
            || Network::load(&content, path),
            || Vocabulary::load(&mut header()?, folder, network::rows(&content, "token_embd")?),
        );
        let (network, vocabulary) = (network?, Arc::new(vocabulary?));
        let mut grammars = ParserFactory::new_simple(&(vocabulary.clone() as _))?;
        grammars.quiet().limits_mut().verbose_errors = false;
        Ok(Self { cache: network.new_cache()?, network, vocabulary, grammars, prefixes })
    }

    /// Answers a request without tools, within `context` tokens.
    pub(super) fn reply(
        &mut self,
        mut request: ModelRequest,
        context: usize,
        listener: &UnboundedSender<String>,
    ) -> Result<ModelReply, ModelError> {
        let context = context.min(self.network.context_tokens);
        let too_large = |size: String| {
            let most = self.network.context_tokens;
            let message = format!(
                "a prompt of {size} leaves no room in the context of {context} tokens; \
                 send less, or raise context_tokens (this model takes up to {most})"
            );
            ModelError::new(ModelErrorKind::TooLarge, message)
        };
        // Not worth tokenizing.
        let bytes: usize = prompt::texts(&request).map(str::len).sum();
        if bytes > context.saturating_mul(self.vocabulary.tok_trie().max_token_len()) {
            return Err(too_large(format!("{bytes} bytes")));
        }
        let (grammar, warning) = self.grammar(&mut request).map_err(invalid)?;
        let prompt = self.vocabulary.prompt(&request).map_err(invalid)?;
        if prompt.len() >= context {
            return Err(too_large(format!("{} tokens", prompt.len())));
        }
        let job = Job {
            max_tokens: (request.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS) as usize)
                .min(context - prompt.len()),
            fixed: self.fixed_tokens(&request, &prompt),
            prompt,
            grammar,
            temperature: request.temperature.unwrap_or(0.0),
            listener,
        };
        let mut reply = self.write(job).map_err(invalid)?;
        reply.warnings.extend(warning);
        Ok(reply)
    }

    /// How many tokens of `prompt` come before the request's first message that is not fixed.
    fn fixed_tokens(&self, request: &ModelRequest, prompt: &[u32]) -> usize {
        let Some(fixed @ [_, ..]) = request.messages.get(..request.fixed_messages) else { return 0 };
        let opening = self.vocabulary.prompt(&ModelRequest::new(request.role, fixed.to_vec()));
        opening.map_or(0, |opening| shared_prefix(&opening, &prompt[..prompt.len() - 1]))
    }

    /// The grammar for `request`. A schema that is beyond llguidance goes into the prompt, with a warning.
    fn grammar(&self, request: &mut ModelRequest) -> Fallible<(Option<Grammar>, Option<String>)> {
        let Some(schema) = request.schema.take() else { return Ok((None, None)) };
        match Grammar::new(&self.grammars, &schema) {
            Ok(grammar) => Ok((Some(grammar), None)),
            Err(error) => {
                prompt::ask_for_json(request, &schema);
                let any_json = Grammar::new(&self.grammars, &true.into())?;
                let cause = error.to_string().lines().next().unwrap_or_default().to_owned();
                Ok((Some(any_json), Some(format!("the reply's schema could not be enforced: {cause}"))))
            }
        }
    }

    fn write(&mut self, mut job: Job<'_>) -> Fallible<ModelReply> {
        let vocabulary = Arc::clone(&self.vocabulary);
        let trie = vocabulary.tok_trie();
        let start = job.prompt.len();
        let mut tokens = job.prompt.clone();
        // The last token is read in any case, for its logits.
        self.cache.seek(&tokens[..start - 1])?;
        if self.cache.len() < job.fixed {
            self.read_fixed(&tokens[..job.fixed], job.listener)?;
        }

        let mut reply = ModelReply::default();
        let mut random = fastrand::Rng::new();
        let (mut sent, mut unsent_bytes) = (start, Vec::new());
        let mut kept = None;
        reply.finish = loop {
            if let Some(grammar) = &mut job.grammar {
                tokens.extend(grammar.fast_forward()?);
            }
            let overran = tokens.len() > start + job.max_tokens;
            tokens.truncate(start + job.max_tokens);
            unsent_bytes.extend(trie.decode(&tokens[sent..]));
            sent = tokens.len();
            job.listener.send(decode::take_text(&mut unsent_bytes))?;
            if !overran && job.grammar.as_ref().is_some_and(Grammar::is_complete) {
                break FinishReason::Stop;
            }
            if tokens.len() == start + job.max_tokens {
                break FinishReason::Length;
            }

            let circling = decode::find_loop(&tokens[start..], &job.prompt);
            if let Some(Loop { start: first, period }) = circling {
                reply.warnings =
                    vec!["the model began to repeat itself, and was stopped from going on".into()];
                if job.grammar.is_none() {
                    kept = Some(start + first + period);
                    break FinishReason::Stop;
                }
            }
            let mut logits = self.logits_after(&tokens, job.listener)?;
            if let Some(grammar) = &mut job.grammar {
                grammar.restrict(&mut logits)?;
            }
            // JSON cannot just stop, so the next round is made the last resort instead.
            if let Some(Loop { period, .. }) = circling {
                let next = &mut logits[tokens[tokens.len() - period] as usize];
                *next = next.min(f32::MIN);
            }
            let token = decode::sample(&logits, job.temperature, &mut random).ok_or("no token can follow")?;
            if trie.eos_tokens().contains(&token) {
                break FinishReason::Stop;
            }
            if let Some(grammar) = &mut job.grammar {
                grammar.accept(token)?;
            }
            tokens.push(token);
        };
        reply.text = decode::take_text(&mut trie.decode(&tokens[start..kept.unwrap_or(tokens.len())]));
        reply.tokens = Tokens::new(start as u64, (tokens.len() - start) as u64);
        Ok(reply)
    }

    /// Takes the fixed start of a prompt from disk, or else reads it and leaves it there.
    fn read_fixed(&mut self, tokens: &[u32], listener: &UnboundedSender<String>) -> Fallible<()> {
        let stored = self.prefixes.as_ref().and_then(|prefixes| prefixes.load(tokens).ok());
        if stored.is_some_and(|stored| self.cache.import(tokens, &stored).is_ok()) {
            return Ok(());
        }
        self.logits_after(tokens, listener)?;
        if let Some(prefixes) = &self.prefixes {
            // The folder may be full or read-only.
            let _ = prefixes.save(tokens, &self.cache.export()?);
        }
        Ok(())
    }

    /// Reads those of `tokens` that the cache lacks.
    fn logits_after(&mut self, tokens: &[u32], listener: &UnboundedSender<String>) -> Fallible<Vec<f32>> {
        let mut state = None;
        for batch in tokens[self.cache.len()..].chunks(BATCH_TOKENS) {
            if listener.is_closed() {
                return Err("the call was dropped".into());
            }
            state = Some(self.network.read(batch, &mut self.cache)?);
        }
        Ok(self.network.logits(&state.ok_or("there is no token to read")?)?)
    }
}
