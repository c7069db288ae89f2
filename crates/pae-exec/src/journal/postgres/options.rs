//! The parameters of the store's URL that are pae's own.

use std::time::Duration;

use pae_postgres::Url;

#[derive(Clone)]
pub(super) struct Options {
    /// It needs no escaping, as a name or as text.
    pub(super) schema: String,
    /// How long an owner that is silent keeps its runs.
    pub(super) lease: Duration,
    /// How long a run waits for a database that is away.
    pub(super) retry: Duration,
}

impl Options {
    pub(super) fn take_from(url: &mut Url<'_>) -> Result<Self, String> {
        let schema = url.take("schema").map_or("pae".into(), String::from);
        let is_plain = schema.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if !is_plain || !(1..=63).contains(&schema.len()) {
            return Err("`schema` must be 1 to 63 letters, digits, `_` and `-`".into());
        }
        let mut seconds = |name: &str, default: u64, least: u64| {
            let value = url.take(name).map_or(Some(default), |text| text.parse().ok());
            let value = value.filter(|value| (least..=86_400).contains(value)).map(Duration::from_secs);
            value.ok_or_else(|| format!("`{name}` must be a whole number from {least} to 86400"))
        };
        Ok(Self { schema, lease: seconds("lease_seconds", 10, 1)?, retry: seconds("retry_seconds", 30, 0)? })
    }

    /// Puts the schema's name in place of `{s}`. A pooler would not keep a `search_path`.
    pub(super) fn qualify(&self, sql: &str) -> String {
        sql.replace("{s}", &format!("\"{}\"", self.schema))
    }
}
