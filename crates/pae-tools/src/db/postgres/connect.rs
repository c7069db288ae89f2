//! Connects to Postgres from a URL, with `sslmode` and `sslrootcert` meaning what they do to libpq.
//!
//! No message repeats any part of the URL, which holds the password. Nothing here knows of tools.

use std::{error::Error, path::Path, sync::Arc, time::Duration};

use percent_encoding::percent_decode_str;
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio::task::AbortHandle;
use tokio_postgres::{Client, Config, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MALFORMED: &str = "it is not a valid postgres:// URL; percent-encode marks such as `@` in the password, and \
                         give only parameters that pae supports, such as `sslmode` and `sslrootcert`";

/// Where to connect, and how. It has no `Debug`, on purpose.
pub(super) struct Connector {
    config: Config,
    tls: MakeRustlsConnect,
}

/// An open connection. Dropping it closes the socket, even while a query runs.
pub(super) struct Connection {
    pub(super) client: Client,
    task: AbortHandle,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Connector {
    /// A relative `sslrootcert` counts from `base`.
    pub(super) fn new(url: &str, base: &Path) -> Result<Self, String> {
        let is_url = url.starts_with("postgres://") || url.starts_with("postgresql://");
        // With a second `@`, part of the password would be taken for the host.
        if !is_url || url.matches('@').count() > 1 {
            return Err(MALFORMED.into());
        }
        let after_password = url.find('@').unwrap_or(0);
        let (address, query) =
            url.split_at(url[after_password..].find('?').map_or(url.len(), |at| after_password + at));
        let (mut mode, mut roots, mut others) = ("prefer", None, Vec::new());
        for parameter in query.split(['?', '&']).filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some(("sslmode", value)) => mode = value,
                Some(("sslrootcert", value)) => roots = Some(percent_decode_str(value).decode_utf8_lossy()),
                _ => others.push(parameter),
            }
        }
        if roots.as_deref() == Some("system") && mode != "disable" {
            // Anybody can have a certificate from a public authority, so only its name proves anything.
            (mode, roots) = ("verify-full", None);
        }
        // The library's own message may quote the URL.
        let mut config: Config = format!("{address}?{}", others.join("&")).parse().map_err(|_| MALFORMED)?;
        config.ssl_mode(match mode {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-full" => SslMode::Require,
            "verify-ca" if roots.is_some() => SslMode::Require,
            "verify-ca" => return Err("`sslmode=verify-ca` needs an `sslrootcert`".into()),
            _ => return Err("`sslmode` must be disable, prefer, require, verify-ca or verify-full".into()),
        });
        if config.get_application_name().is_none() {
            config.application_name("pae");
        }
        let roots = match roots {
            Some(file) => Some(read_roots(&base.join(&*file))?),
            None => (mode == "verify-full").then(system_roots),
        };
        Ok(Self { config, tls: tls(roots, mode == "verify-full")? })
    }

    pub(super) async fn connect(&self) -> Result<Connection, String> {
        // The library's own time-out covers the socket, but not a server that then says nothing.
        let limit = self.config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        let connected = tokio::time::timeout(limit, self.config.connect(self.tls.clone())).await;
        let (client, connection) =
            connected.map_err(|_| format!("no answer in {limit:?}"))?.map_err(|error| explain(&error))?;
        Ok(Connection { client, task: tokio::spawn(connection).abort_handle() })
    }
}

/// The server's own words, or else the innermost cause.
pub(super) fn explain(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => {
            let parts = [Some(error.message()), error.detail(), error.hint()];
            parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
        }
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

fn read_roots(file: &Path) -> Result<RootCertStore, String> {
    let unreadable =
        |problem: &dyn std::fmt::Display| format!("the file of `sslrootcert` cannot be read: {problem}");
    let certificates = CertificateDer::pem_file_iter(file).map_err(|error| unreadable(&error))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.flatten());
    if roots.is_empty() { Err(unreadable(&"it holds no PEM certificate")) } else { Ok(roots) }
}

fn system_roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

fn tls(roots: Option<RootCertStore>, checks_name: bool) -> Result<MakeRustlsConnect, String> {
    let provider = aws_lc_rs::default_provider();
    let verifier = Verifier { roots, checks_name, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?.dangerous();
    Ok(MakeRustlsConnect::new(
        builder.with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth(),
    ))
}

/// Checks as much of a certificate as `sslmode` asks for. The library's own verifier checks all or nothing.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &certificate,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
            if self.checks_name {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
