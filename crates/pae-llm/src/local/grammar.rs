//! Keeps a reply within a JSON Schema, by way of llguidance.

use llguidance::{Matcher, ParserFactory, api::TopLevelGrammar, toktrie::TokEnv};
use serde_json::{Value, json};

use super::Fallible;
use crate::schema;

pub(super) struct Grammar {
    matcher: Matcher,
    vocabulary: TokEnv,
}

impl Grammar {
    pub(super) fn new(factory: &ParserFactory, schema: &Value) -> Fallible<Self> {
        let mut schema = if schema.is_object() { schema::closed(schema) } else { json!({}) };
        // White space costs a pass through the network for every token of it. What llguidance cannot enforce,
        // such as `uniqueItems`, is left to the caller's check.
        schema["x-guidance"] = json!({"whitespace_flexible": false, "coerce_one_of": true, "lenient": true});
        let parser = factory.create_parser(TopLevelGrammar::from_json_schema(schema))?;
        Ok(Self { matcher: Matcher::new(Ok(parser)), vocabulary: factory.tok_env().clone() })
    }

    /// Rules out the tokens that may not come next.
    pub(super) fn restrict(&mut self, logits: &mut [f32]) -> Fallible<()> {
        let allowed = self.matcher.compute_mask_or_eos()?;
        for (_, logit) in (0..).zip(logits).filter(|(token, _)| !allowed.is_allowed(*token)) {
            *logit = f32::NEG_INFINITY;
        }
        Ok(())
    }

    pub(super) fn accept(&mut self, token: u32) -> Fallible<()> {
        Ok(self.matcher.consume_token(token)?)
    }

    pub(super) fn is_complete(&self) -> bool {
        self.matcher.is_stopped()
    }

    /// Accepts and gives tokens about which the model has no choice, so that they can be read in one batch.
    pub(super) fn fast_forward(&mut self) -> Fallible<Vec<u32>> {
        if self.is_complete() {
            return Ok(Vec::new());
        }
        let forced = self.matcher.compute_ff_bytes();
        let mut tokens = self.vocabulary.tokenize_bytes(&forced);
        if !tokens.is_empty() && !self.ends_with(&tokens) {
            tokens = self.vocabulary.tokenize_bytes(whole_words(&forced));
        }
        if !tokens.is_empty() {
            self.matcher.consume_tokens(&tokens)?;
        }
        Ok(tokens)
    }

    fn ends_with(&self, tokens: &[u32]) -> bool {
        let mut trial = self.matcher.deep_clone();
        trial.consume_tokens(tokens).is_ok() && trial.is_stopped()
    }
}

/// `forced` up to the end of its last whole word. The rest may share a token with what the model chooses next,
/// and a model that is handed other tokens than it would have written takes them for a hint.
fn whole_words(forced: &[u8]) -> &[u8] {
    let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() || !byte.is_ascii();
    let last = forced.windows(2).rposition(|pair| is_in_word(pair[0]) && !is_in_word(pair[1]));
    &forced[..last.map_or(0, |at| at + 1)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_words_are_forced() {
        for (forced, kept) in [
            (r#"{"tool":""#, r#"{"tool"#),
            (r#""}}"#, ""),
            (r#"","城市":"crm_fi"#, r#"","城市":"crm"#),
            ("tru", ""),
        ] {
            assert_eq!(whole_words(forced.as_bytes()), kept.as_bytes());
        }
    }
}
