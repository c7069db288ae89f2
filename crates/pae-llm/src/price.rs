//! What a model's tokens cost: by the user's own price, or by the `genai-prices` list that is compiled in.

use genai_prices::{Calculator, PriceRequest, Usage, UsageKey};
use pae_core::{Tokens, Usd};
use serde::Deserialize;

/// What a model charges, in US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// For tokens in a prompt.
    pub input: f64,
    /// For those read from the provider's cache. By default, `input`.
    pub cached: Option<f64>,
    /// For those written to the provider's cache. By default, `input`.
    pub cache_write: Option<f64>,
    /// For tokens in a reply, reasoning included.
    pub output: f64,
}

impl Price {
    const FREE: Self = Self::new(0.0, 0.0);

    /// A price with no separate rates for the cache.
    pub const fn new(input: f64, output: f64) -> Self {
        Self { input, cached: None, cache_write: None, output }
    }

    /// Sets the rate for tokens read from the cache.
    #[must_use]
    pub const fn with_cached(mut self, rate: f64) -> Self {
        self.cached = Some(rate);
        self
    }

    /// Sets the rate for tokens written to the cache.
    #[must_use]
    pub const fn with_cache_write(mut self, rate: f64) -> Self {
        self.cache_write = Some(rate);
        self
    }

    /// The rates for plain input, cache reads, cache writes and output.
    fn rates(&self) -> [f64; 4] {
        [self.input, self.cached.unwrap_or(self.input), self.cache_write.unwrap_or(self.input), self.output]
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.rates().iter().all(|rate| rate.is_finite() && *rate >= 0.0)
    }

    fn of(&self, tokens: Tokens) -> Option<Usd> {
        let plain = tokens.input.saturating_sub(tokens.cached).saturating_sub(tokens.cache_write);
        let counts = [plain, tokens.cached, tokens.cache_write, tokens.output];
        Usd::new(counts.into_iter().zip(self.rates()).map(|(count, rate)| count as f64 * rate / 1e6).sum())
    }
}

/// Where a model's price comes from.
pub(crate) enum Pricing {
    Fixed(Price),
    /// The list's entry for the service at this URL.
    Listed {
        url: String,
        model: String,
        /// OpenAI's `service_tier`, which has rates of its own.
        tier: Option<String>,
    },
}

impl Pricing {
    /// For a model on the user's own machine, which nobody bills for.
    pub(crate) const FREE: Self = Self::Fixed(Price::FREE);

    /// `None` if the price is unknown, or if the server did not count the tokens.
    pub(crate) fn cost(&self, tokens: Tokens) -> Option<Usd> {
        match self {
            Self::Fixed(price) if price.rates() == [0.0; 4] => Some(Usd::ZERO),
            _ if tokens == Tokens::default() => None,
            Self::Fixed(price) => price.of(tokens),
            Self::Listed { url, model, tier } => {
                let usage = Usage::from([
                    (UsageKey::INPUT_TOKENS, tokens.input as f64),
                    (UsageKey::CACHE_READ_TOKENS, tokens.cached as f64),
                    (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write as f64),
                    (UsageKey::OUTPUT_TOKENS, tokens.output as f64),
                ]);
                let request = PriceRequest::new(model, &usage).with_provider_api_url(url);
                let request = tier
                    .iter()
                    .fold(request, |request, tier| request.with_price_context("service_tier", tier));
                Usd::new(genai_prices::calculate(&request).ok()?.total_price)
            }
        }
    }

    pub(crate) fn is_known(&self) -> bool {
        self.cost(Tokens::new(1, 1)).is_some()
    }
}

/// The context size that the list gives for `model` at the service at `url`.
pub(crate) fn listed_context(url: &str, model: &str) -> Option<u32> {
    let (list, usage) = (Calculator::bundled(), Usage::new());
    // Only a calculation resolves aliases and dated names.
    let found = list.calculate(&PriceRequest::new(model, &usage).with_provider_api_url(url)).ok()?;
    let provider = list.providers().find(|provider| provider.id() == found.provider_id)?;
    provider.models().find(|model| model.id() == found.model_id)?.context_window()?.try_into().ok()
}
