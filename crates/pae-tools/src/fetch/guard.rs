//! Keeps `fetch` away from addresses that are not on the public internet.
//!
//! A name is checked inside the client's resolver, so the addresses that were checked are the ones connected to,
//! and a second DNS answer changes nothing. An address in a URL skips the resolver, so it is checked before the
//! request and at each redirect.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use reqwest::{
    ClientBuilder, Url,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect::Policy,
};

#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "refused to fetch from {0}, which is a loopback, private or link-local address; \
     `allow_hosts` in [fetch] makes exceptions"
)]
pub(super) struct Refused(String);

#[derive(Clone)]
pub(super) struct Guard {
    /// Spelt as a parsed URL spells them.
    allowed_hosts: Arc<[String]>,
}

impl Guard {
    pub(super) fn new(allowed_hosts: &[String]) -> Result<Self, String> {
        let normalise = |host: &String| {
            let spelt = if host.parse::<Ipv6Addr>().is_ok() { format!("[{host}]") } else { host.clone() };
            // The port makes an entry that has a port, a scheme or a path fail to parse, or lose it.
            Url::parse(&format!("http://{spelt}:1"))
                .ok()
                .filter(|url| url.port() == Some(1) && !host.contains('*'))
                .and_then(|url| url.host_str().map(str::to_owned))
                .ok_or_else(|| format!("`allow_hosts` holds `{host}`; give a bare host name or address"))
        };
        Ok(Self { allowed_hosts: allowed_hosts.iter().map(normalise).collect::<Result<_, _>>()? })
    }

    pub(super) fn install(&self, client: ClientBuilder) -> ClientBuilder {
        let guard = self.clone();
        let redirects = Policy::custom(move |attempt| match guard.check_url(attempt.url()) {
            Ok(()) => Policy::default().redirect(attempt),
            Err(refused) => attempt.error(refused),
        });
        // A proxy would resolve names itself, out of our sight.
        client.no_proxy().dns_resolver(self.clone()).redirect(redirects)
    }

    /// Checks a URL whose host is an address. Parsing has already turned `0x7f.1` and its like into plain form.
    pub(super) fn check_url(&self, url: &Url) -> Result<(), Refused> {
        let host = url.host_str().unwrap_or_default();
        self.check(host, host.trim_matches(['[', ']']).parse())
    }

    fn check(&self, host: &str, addresses: impl IntoIterator<Item = IpAddr>) -> Result<(), Refused> {
        if self.allowed_hosts.iter().any(|allowed| allowed == host) || addresses.into_iter().all(is_public) {
            Ok(())
        } else {
            Err(Refused(host.to_owned()))
        }
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let addresses: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            guard.check(name.as_str(), addresses.iter().map(SocketAddr::ip))?;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let is_reserved = matches!(
        address.octets(),
        [0, ..]                   // this network
        | [100, 64..=127, ..]     // carrier-grade NAT
        | [192, 0, 0, _]          // protocol assignments
        | [198, 18 | 19, ..]      // benchmarking
        | [224..=255, ..] // multicast, reserved and broadcast
    );
    !(is_reserved
        || address.is_loopback()
        || address.is_private()
        || address.is_link_local()
        || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| is_public_v4((u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        // Mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => embedded(high, low),
        // Protocol assignments, Teredo among them, and documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

/// These only judge text; nothing is resolved or sent.
#[cfg(test)]
mod tests {
    use super::*;

    fn passes(allowed: &[&str], host: &str) -> bool {
        let allowed: Vec<_> = allowed.iter().map(ToString::to_string).collect();
        Guard::new(&allowed).unwrap().check_url(&Url::parse(&format!("http://{host}/")).unwrap()).is_ok()
    }

    #[test]
    fn private_addresses_are_refused_in_every_spelling() {
        let hosts = "127.0.0.1 127.1 2130706433 0x7f.1 0177.0.0.1 127.0.0.1. ①②⑦.0.0.1 0 0.0.0.0 10.1.2.3 \
            172.16.0.1 172.31.255.255 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.8 198.18.0.1 224.0.0.1 \
            255.255.255.255 example.com@10.0.0.1 [::1] [::] [fe80::1] [fc00::1] [fd12::1] [fec0::1] [ff02::1] \
            [::ffff:127.0.0.1] [::ffff:a9fe:101] [::10.0.0.1] [::ffff:0:10.0.0.1] [64:ff9b::10.0.0.1] \
            [64:ff9b:1::1] [2002:c0a8:101::1] [2001::1] [2001:db8::1]";
        for host in hosts.split_whitespace() {
            assert!(!passes(&[], host), "{host}");
        }
    }

    #[test]
    fn their_public_neighbours_pass() {
        let hosts = "11.0.0.1 172.15.255.255 172.32.0.1 100.128.0.1 169.255.0.1 223.1.1.1 [2600::1] \
            [2001:4860::1] [::ffff:11.0.0.1] [64:ff9b::11.0.0.1]";
        for host in hosts.split_whitespace() {
            assert!(passes(&[], host), "{host}");
        }
    }

    #[test]
    fn one_private_answer_condemns_a_name() {
        let answers = ["11.0.0.1", "10.0.0.1"].map(|address| address.parse().unwrap());
        assert!(Guard::new(&[]).unwrap().check("wiki.test", answers).is_err());
        assert!(Guard::new(&["Wiki.Test".into()]).unwrap().check("wiki.test", answers).is_ok());
    }

    #[test]
    fn an_exception_covers_one_host() {
        assert!(passes(&["10.0.0.1"], "10.0.0.1:8080") && passes(&["::1"], "[::1]"));
        assert!(!passes(&["10.0.0.1"], "10.0.0.11"));
        for entry in ["http://wiki.test", "wiki.test:8080", "10.0.0.0/8", "*.test", ""] {
            assert!(Guard::new(&[entry.into()]).is_err(), "{entry}");
        }
    }
}
