//! Compares names as people type them, and picks the one customer that a text means.

use pae_core::{ToolError, text::is_cjk};

use super::Customer;

const MAX_CANDIDATES: usize = 10;

/// Lower-case words with no accents, and spaces for everything between them.
pub(super) fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { ' ' };
    for c in text.chars() {
        match c {
            '\'' | '’' | '\u{300}'..='\u{36f}' => {}
            _ if c.is_ascii() || !c.is_alphanumeric() => folded.push(plain(c)),
            // Spelling these in Latin letters would make different names equal.
            _ if is_cjk(c) => folded.push(c),
            _ => match deunicode::deunicode_char(c) {
                Some(latin) => folded.extend(latin.chars().filter(char::is_ascii_alphanumeric).map(plain)),
                None => folded.extend(c.to_lowercase()),
            },
        }
    }
    folded
}

/// Equal for texts that differ only in case, accents, spaces and punctuation.
pub(super) fn key(text: &str) -> String {
    fold(text).replace(' ', "")
}

/// [`key`], but the same for the usual names of the two countries that are rarely written out.
pub(super) fn country_key(text: &str) -> String {
    let key = key(text);
    match key.strip_prefix("the").unwrap_or(&key) {
        "us" | "usa" | "unitedstates" | "unitedstatesofamerica" => "usa".into(),
        "uk" | "gb" | "unitedkingdom" | "greatbritain" => "uk".into(),
        _ => key,
    }
}

/// Whether every word of `wanted` is a word of `text`. Scripts that have no spaces match anywhere.
pub(super) fn has_words(text: &str, wanted: &str) -> bool {
    let (text, wanted) = (fold(text), fold(wanted));
    let has = |word: &str| {
        if word.contains(is_cjk) { text.contains(word) } else { text.split(' ').any(|found| found == word) }
    };
    !wanted.trim().is_empty() && wanted.split_whitespace().all(has)
}

/// East Asian names put the family name first, with no space.
pub(super) fn full_name(first: &str, last: &str) -> String {
    if first.chars().chain(last.chars()).all(is_cjk) {
        format!("{last}{first}")
    } else {
        format!("{first} {last}")
    }
}

/// The texts that a customer is known by, besides its id.
pub(super) fn names(customer: &Customer) -> impl Iterator<Item = &str> {
    [Some(customer.name.as_str()), customer.company.as_deref(), customer.email.as_deref()]
        .into_iter()
        .flatten()
}

/// How closely `text` fits, where 0 is best. Part of a word never fits: "Ann" is not "Joanna".
fn closeness(customer: &Customer, text: &str) -> Option<usize> {
    let is =
        |field: Option<&str>| field.is_some_and(|field| key(field) == key(text) && !key(text).is_empty());
    let same_case_aside = |field: &str| field.to_lowercase() == text.to_lowercase();
    let words = || format!("{} {}", customer.name, customer.company.as_deref().unwrap_or_default());
    let tests: [&dyn Fn() -> bool; 6] = [
        &|| customer.customer_id == text,
        &|| same_case_aside(&customer.customer_id) || customer.email.as_deref().is_some_and(same_case_aside),
        &|| is(Some(&customer.name)),
        &|| is(customer.company.as_deref()),
        &|| !text.contains('@') && has_words(&words(), text),
        &|| text.strip_prefix('#') == Some(&customer.customer_id),
    ];
    tests.iter().position(|test| test())
}

#[cfg(feature = "hubspot")]
pub(super) fn fits(customer: &Customer, text: &str) -> bool {
    closeness(customer, text).is_some()
}

/// The one candidate that fits `text` best, or an error that lists those to choose from.
pub(super) fn pick(mut candidates: Vec<Customer>, text: &str) -> Result<Customer, ToolError> {
    let best = candidates.iter().filter_map(|customer| closeness(customer, text)).min();
    if best.is_none() {
        let similar = similar(candidates, text);
        let hint =
            if similar.is_empty() { String::new() } else { format!("; similar: {}", listing(&similar)) };
        return Err(ToolError::failed(format!("no customer matches `{text}`{hint}")));
    }
    candidates.retain(|customer| closeness(customer, text) == best);
    match candidates.len() {
        1 => Ok(candidates.remove(0)),
        _ => Err(ToolError::failed(format!(
            "several customers match `{text}`; give the id or email of one: {}",
            listing(&candidates)
        ))),
    }
}

fn similar(candidates: Vec<Customer>, text: &str) -> Vec<Customer> {
    let wanted = key(text);
    let likeness = |name: &str| {
        let folded = fold(name);
        let parts = folded.split_whitespace().map(str::to_owned).chain([key(name)]);
        parts.map(|part| strsim::jaro_winkler(&part, &wanted)).fold(0.0, f64::max)
    };
    let mut scored: Vec<_> = candidates
        .into_iter()
        .map(|customer| (names(&customer).map(likeness).fold(0.0, f64::max), customer))
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().take(5).filter(|(score, _)| *score > 0.65).map(|(_, customer)| customer).collect()
}

fn listing(customers: &[Customer]) -> String {
    let line = |customer: &Customer| {
        let details =
            [&customer.company, &customer.email].into_iter().flatten().map(|detail| format!(", {detail}"));
        format!("{} (id {}{})", customer.name, customer.customer_id, details.collect::<String>())
    };
    let more = (customers.len() > MAX_CANDIDATES).then(|| "and more".to_owned());
    customers.iter().take(MAX_CANDIDATES).map(line).chain(more).collect::<Vec<_>>().join("; ")
}
