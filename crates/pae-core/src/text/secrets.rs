//! Values that must reach no result, error or log.
//!
//! This catches a program or a service that repeats a key by accident, not one that disguises it.

use percent_encoding::percent_decode_str;
use serde_json::Value;

const MASK: &str = "[redacted]";
/// Anything shorter is a placeholder such as `x`, and masking it would garble every message.
const SHORTEST_KEY: usize = 4;
/// A variable may hold no secret at all, and a value such as `true` would mask ordinary output.
const SHORTEST_VARIABLE: usize = 6;

/// A set of secret values. It has no `Debug`, on purpose.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Keeps `value` secret.
    pub fn add(&mut self, value: &str) {
        self.add_from(SHORTEST_KEY, value);
    }

    /// Keeps the login in `url` secret, and the values in its query other than an API's version.
    pub fn add_url(&mut self, url: &str) {
        let query = url.split(['?', '#']).nth(1).unwrap_or_default();
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        for value in pairs.filter(|(name, _)| *name != "api-version").map(|pair| pair.1).chain(logins(url)) {
            self.add_encoded(SHORTEST_KEY, value);
        }
    }

    /// Reads the variable that `setting` names, and keeps its value secret.
    pub fn read(&mut self, variable: &str, setting: &str) -> Result<String, String> {
        let value = std::env::var(variable).unwrap_or_default().trim().to_owned();
        if value.is_empty() {
            // Someone who pasted the key itself into the setting must not see it in a log.
            let is_name = variable.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
            return Err(if is_name {
                format!("the environment variable {variable} is not set (see `{setting}`)")
            } else {
                format!("`{setting}` must be the name of an environment variable that is set")
            });
        }
        self.add_from(SHORTEST_VARIABLE, &value);
        // A header's value may be `Bearer TOKEN`, and the token may be repeated alone.
        self.add_from(SHORTEST_VARIABLE, value.rsplit(' ').next().unwrap_or_default());
        Ok(value)
    }

    /// Keeps what looks secret in a variable: all of it if its name says so, and any password in a URL.
    pub fn consider(&mut self, name: &str, value: &str) {
        const ENDINGS: [&str; 8] =
            ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "COOKIE"];
        const WORDS: [&str; 6] = ["AUTH", "AUTHORIZATION", "DSN", "PASS", "PAT", "PWD"];
        let is_secret = |word: &str| {
            WORDS.contains(&word) || ENDINGS.iter().any(|ending| word.trim_end_matches('S').ends_with(ending))
        };
        let name = name.to_ascii_uppercase();
        if name != "PWD" && name.split(|c: char| !c.is_ascii_alphabetic()).any(is_secret) {
            self.add_from(SHORTEST_VARIABLE, value.trim());
        }
        logins(value).for_each(|login| self.add_encoded(SHORTEST_VARIABLE, login));
    }

    fn add_encoded(&mut self, shortest: usize, value: &str) {
        self.add_from(shortest, value);
        self.add_from(shortest, &percent_decode_str(value).decode_utf8_lossy());
    }

    fn add_from(&mut self, shortest: usize, value: &str) {
        if value.len() >= shortest {
            let as_json = Value::from(value).to_string();
            self.0.extend([value.to_owned(), as_json[1..as_json.len() - 1].to_owned()]);
            // Longest first, so that a secret inside another does not leave the rest showing.
            self.0.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
            self.0.dedup();
        }
    }

    /// `text` with every secret masked.
    pub fn redact(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
    }

    /// Masks the secrets in every string and key of `value`.
    pub fn redact_value(&self, value: Value) -> Value {
        match value {
            value if self.0.is_empty() => value,
            Value::String(text) => self.redact(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.redact_value(item)).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(key, field)| (self.redact(&key), self.redact_value(field))).collect()
            }
            value => value,
        }
    }

    /// Redacts the two sides of a cut, which may have split a secret.
    pub fn redact_around_cut(&self, before: &str, after: &str) -> (String, String) {
        let (mut before, mut after) = (self.redact(before), self.redact(after));
        let splits = || self.0.iter().flat_map(|s| s.char_indices().map(|(at, _)| s.split_at(at)));
        let start = splits().filter(|(start, _)| before.ends_with(start)).map(|(start, _)| start.len()).max();
        let end = splits().filter(|(_, end)| after.starts_with(end)).map(|(_, end)| end.len()).max();
        before.truncate(before.len() - start.unwrap_or(0));
        after.drain(..end.unwrap_or(0));
        (before, after)
    }
}

/// The password of each URL in `text`, or its user if it has only that.
fn logins(text: &str) -> impl Iterator<Item = &str> {
    text.split("://").skip(1).filter_map(|after_scheme| {
        let (user, _) = after_scheme.split('/').next()?.rsplit_once('@')?;
        Some(user.split_once(':').map_or(user, |(_, password)| password))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(name: &str, value: &str) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.consider(name, value);
        secrets
    }

    #[test]
    fn only_what_looks_secret_is_masked() {
        for (name, value, shown) in [
            ("GITHUB_TOKEN", "ghp_abcdef", MASK),
            ("PGPASSWORD", "hunter2", MASK),
            ("aws_credentials", "abcdefgh", MASK),
            ("DB_PASS", "abcdefgh", MASK),
            ("GOPROXY", "https://me:hunter2@proxy.test/,direct", "https://me:[redacted]@proxy.test/,direct"),
            ("GOFLAGS", "-mod=mod", "-mod=mod"),
            ("GOPATH", "/home/me/go", "/home/me/go"),
            ("GIT_AUTHOR_NAME", "Ada Lindqvist", "Ada Lindqvist"),
            ("USE_AUTH", "true", "true"),
        ] {
            assert_eq!(secrets(name, value).redact(value), shown, "{name}");
        }
    }

    #[test]
    fn what_a_url_carries_is_masked_in_both_spellings() {
        let mut secrets = Secrets::default();
        secrets.add_url("https://me:p%40ss@host.test/v1?api-version=2026-01&sig=a%2Fbcd");
        let masked = secrets.redact("p%40ss p@ss a/bcd host.test 2026-01");
        assert_eq!(masked, "[redacted] [redacted] [redacted] host.test 2026-01");
    }

    #[test]
    fn a_secret_is_masked_in_json_and_at_a_cut() {
        let secrets = secrets("KEY", "ab\"cdefg");
        assert_eq!(secrets.redact(r#"{"k":"ab\"cdefg"}"#), r#"{"k":"[redacted]"}"#);
        assert_eq!(secrets.redact_around_cut("x=ab\"cd", "defg;"), ("x=".into(), ";".into()));
    }
}
