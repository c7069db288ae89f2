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
        self.names.entry(id.to_owned()).or_insert_with(|| name.to_owned());
        for alias in [id, name].into_iter().chain(others.into_iter().flatten()) {
            let holder = self.aliases.entry(alias_key(alias)).or_insert_with(|| Some(id.to_owned()));
            holder.take_if(|holder| holder != id);
        }
    }

    pub(super) fn name_of(&self, id: &str) -> Option<&str> {
        self.names.get(id).map(String::as_str)
    }

    pub(super) fn knows(&self, written: &str) -> bool {
        self.resolve(written).is_some()
    }

    /// The id and the name of the one person that `written` means. HubSpot writes `Name (email)`, and lists several
    /// with `;`; the first that is known is meant.
    pub(super) fn resolve(&self, written: &str) -> Option<(&str, &str)> {
        let parts = written.split(';').flat_map(|one| one.trim().trim_end_matches(')').rsplitn(2, " ("));
        let found = [written].into_iter().chain(parts).find_map(|part| {
            let by_alias = || self.names.get_key_value(self.aliases.get(&alias_key(part))?.as_ref()?);
            self.names.get_key_value(part).or_else(by_alias)
        });
        found.map(|(id, name)| (id.as_str(), name.as_str()))
    }
}

/// Punctuation tells ids and addresses apart, but not names. Spreadsheets drop the zeros that lead a number.
fn alias_key(text: &str) -> String {
    // Salesforce's reports show 15 characters of an id, whose case matters, and its data exports add three.
    if let (15 | 18, Some(short)) = (text.len(), text.get(..15))
        && short.starts_with("00")
        && short.contains(char::is_alphabetic)
    {
        short.to_owned()
    } else if text.contains(|c: char| c.is_ascii_digit() || c == '@') {
        text.trim_start_matches('0').to_lowercase()
    } else {
        key(text)
    }
}
