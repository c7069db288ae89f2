//! Resolves what one export calls a person to the id that another gives them.

use std::collections::HashMap;

use crate::crm::matching::key;

#[derive(Default)]
pub(super) struct Directory {
    /// From id to name.
    names: HashMap<String, String>,
    /// From any other way to write someone to their id, or to `None` if several people share it.
    aliases: HashMap<String, Option<String>>,
}

impl Directory {
    pub(super) fn add(&mut self, id: &str, name: &str, others: [Option<&str>; 2]) {
        self.names.insert(id.to_owned(), name.to_owned());
        for alias in [id, name].into_iter().chain(others.into_iter().flatten()) {
            let holder = self.aliases.entry(alias_key(alias)).or_insert_with(|| Some(id.to_owned()));
            holder.take_if(|holder| holder != id);
        }
    }

    /// The id and the name of the one person that `written` means.
    pub(super) fn resolve(&self, written: &str) -> Option<(&str, &str)> {
        let by_alias = || self.names.get_key_value(self.aliases.get(&alias_key(written))?.as_ref()?);
        self.names.get_key_value(written).or_else(by_alias).map(|(id, name)| (id.as_str(), name.as_str()))
    }
}

/// Punctuation tells ids and addresses apart, but not names. Spreadsheets drop the zeros that lead a number.
fn alias_key(text: &str) -> String {
    if text.contains(|c: char| c.is_ascii_digit() || c == '@') {
        text.trim_start_matches('0').to_lowercase()
    } else {
        key(text)
    }
}
