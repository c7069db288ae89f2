//! Any Rust string as Postgres `text`, which cannot hold a NUL. The escapes keep the order of strings.

pub(super) fn escape(text: &str) -> String {
    text.replace('\u{1}', "\u{1}\u{2}").replace('\0', "\u{1}\u{1}")
}

pub(super) fn unescape(text: &str) -> String {
    let mut characters = text.chars();
    let next = || match characters.next()? {
        '\u{1}' if characters.next() == Some('\u{1}') => Some('\0'),
        other => Some(other),
    };
    std::iter::from_fn(next).collect()
}
