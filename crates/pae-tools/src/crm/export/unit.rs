//! The unit in a header: `Total (USD)`, `Betrag in TEUR`, `amount_cents`, `金额（万元）`.

use rust_decimal::Decimal;

use super::vocabulary::{valued, words};
use crate::crm::matching::{fold, key};

#[derive(Default)]
pub(super) struct Unit {
    /// The header's key without its unit, or anything else in brackets.
    pub stem: String,
    /// What amounts must be multiplied by.
    pub scale: Option<Decimal>,
    pub names_currency: bool,
}

impl Unit {
    pub(super) fn of(title: &str) -> Self {
        let (head, brackets) = title.split_once(['(', '（', '[']).unwrap_or((title, ""));
        let (head, brackets) = (fold(head), fold(brackets));
        let mut unit = Self { names_currency: title.contains(['$', '€', '£', '¥']), ..Self::default() };
        // One letter is a multiple only among other parts of a unit: not in `(m. MwSt)`.
        let alone = brackets.split_whitespace().all(|word| Self::default().take(word));
        for word in brackets.split_whitespace().filter(|word| alone || word.len() > 1) {
            unit.take(word);
        }
        let mut head: Vec<_> = head.split_whitespace().collect();
        while head.pop_if(|word| unit.take(word)).is_some() {}
        unit.stem = key(&head.concat());
        unit
    }

    /// Notes what `word` says, if it is part of a unit.
    fn take(&mut self, word: &str) -> bool {
        let mut currencies = words("header_currencies").iter();
        let bare = currencies.find_map(|name| word.strip_suffix(name).or_else(|| word.strip_prefix(name)));
        let multiple = |word: &str| valued("times_").find(|(_, words)| words.contains(&word));
        let scale = multiple(word).or_else(|| multiple(bare?));
        self.scale = scale.and_then(|(scale, _)| scale.parse().ok()).or(self.scale);
        self.names_currency |= bare == Some("") || (scale.is_some() && bare.is_some());
        scale.is_some() || bare == Some("") || matches!(word, "in" | "en")
    }
}
