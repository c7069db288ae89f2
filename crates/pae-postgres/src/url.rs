//! The parts of a `postgres://` URL that the driver does not read itself.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

const MALFORMED: &str = "it is not a valid postgres:// URL; percent-encode marks such as `@` in the password, and \
                         give only parameters that pae supports, such as `sslmode` and `sslrootcert`";

/// A `postgres://` URL, split before its parameters. It has no `Debug`, on purpose.
pub struct Url<'a> {
    address: &'a str,
    /// Each is `name=value`, still percent-encoded.
    parameters: Vec<&'a str>,
}

impl<'a> Url<'a> {
    /// Checks only as much as it takes to find the parameters.
    pub fn parse(url: &'a str) -> Result<Self, String> {
        let is_url = url.starts_with("postgres://") || url.starts_with("postgresql://");
        // With a second `@`, part of the password would be taken for the host.
        if !is_url || url.matches('@').count() > 1 {
            return Err(MALFORMED.into());
        }
        let after_password = url.find('@').unwrap_or(0);
        let (address, query) =
            url.split_at(url[after_password..].find('?').map_or(url.len(), |at| after_password + at));
        Ok(Self { address, parameters: query.split(['?', '&']).filter(|it| !it.is_empty()).collect() })
    }

    /// Removes a parameter, and gives its last value.
    pub fn take(&mut self, name: &str) -> Option<Cow<'a, str>> {
        let taken = self.parameters.extract_if(.., |parameter| name_of(parameter) == name).last()?;
        Some(decode(taken.split_once('=').map_or("", |(_, value)| value)))
    }

    /// The URL with `***` in place of its password.
    pub fn masked(&self) -> String {
        let (scheme, rest) = self.address.split_once("://").unwrap_or_default();
        let address =
            match rest.split_once('@').and_then(|(login, host)| Some((login.split_once(':')?.0, host))) {
                Some((user, host)) => format!("{scheme}://{user}:***@{host}"),
                None => self.address.into(),
            };
        let mask =
            |parameter: &&'a str| if name_of(parameter) == "password" { "password=***" } else { *parameter };
        let query = self.parameters.iter().map(mask).collect::<Vec<_>>().join("&");
        if query.is_empty() { address } else { format!("{address}?{query}") }
    }

    /// The driver's reading of what is left. Its own message is dropped, as that may quote the URL.
    pub(crate) fn config(&self) -> Result<tokio_postgres::Config, String> {
        format!("{}?{}", self.address, self.parameters.join("&")).parse().map_err(|_| MALFORMED.into())
    }
}

fn name_of(parameter: &str) -> Cow<'_, str> {
    decode(parameter.split_once('=').map_or(parameter, |(name, _)| name))
}

fn decode(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

#[cfg(test)]
mod tests {
    use super::Url;

    #[test]
    fn the_password_is_masked_wherever_it_stands() {
        for (url, masked) in [
            ("postgres://ada:s3/c?r:et@db:5432/runs?schema=a", "postgres://ada:***@db:5432/runs?schema=a"),
            ("postgresql://db/runs?user=ada&%70assword=s3cret", "postgresql://db/runs?user=ada&password=***"),
            ("postgres://ada@db:5432/runs", "postgres://ada@db:5432/runs"),
        ] {
            assert_eq!(Url::parse(url).unwrap().masked(), masked);
        }
    }
}
