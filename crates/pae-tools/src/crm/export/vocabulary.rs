//! Looks up the lists of words in `vocabulary.txt`.

use std::{collections::BTreeMap, sync::LazyLock};

use crate::crm::matching::{fold, key};

static LISTS: LazyLock<BTreeMap<&str, Vec<&str>>> = LazyLock::new(|| {
    let (mut lists, mut name) = (BTreeMap::<_, Vec<_>>::new(), "");
    let lines = include_str!("vocabulary.txt").lines().filter(|line| !line.starts_with('#'));
    for word in lines.flat_map(str::split_whitespace) {
        match word.strip_suffix(':') {
            Some(next) => name = next,
            None => lists.entry(name).or_default().push(word),
        }
    }
    lists
});

pub(super) fn words(list: &str) -> &'static [&'static str] {
    LISTS.get(list).map_or(&[], Vec::as_slice)
}

/// Whether the whole of `text` is a word of `list`.
pub(in crate::crm) fn is(list: &str, text: &str) -> bool {
    words(list).contains(&key(text).as_str())
}

/// Whether `text`, or any word of it, is in `list`.
pub(in crate::crm) fn mentions(list: &str, text: &str) -> bool {
    is(list, text) || fold(text).split_whitespace().any(|word| words(list).contains(&word))
}

/// What the lists named `PREFIX_VALUE` stand for, each with its words.
pub(super) fn valued(prefix: &str) -> impl Iterator<Item = (&'static str, &'static [&'static str])> {
    LISTS.iter().filter_map(move |(name, words)| Some((name.strip_prefix(prefix)?, words.as_slice())))
}
