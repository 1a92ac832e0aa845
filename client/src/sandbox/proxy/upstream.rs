//! The user's own settings for outgoing connections: a company proxy, and certificates to trust.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use mcpdepot_manifests::connector::Host;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use super::Destination;

#[derive(Default)]
pub(crate) struct Upstream {
    http_proxy: String,
    https_proxy: String,
    no_proxy: String,
    extra_roots: Option<PathBuf>,
    roots: OnceLock<Arc<RootCertStore>>,
}

impl Upstream {
    /// Reads the settings from the user's environment variables, which `variable` looks up.
    pub(crate) fn new(variable: impl Fn(&str) -> Option<String>) -> Self {
        let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
        let proxy = |name| either_case(name).or_else(|| either_case("ALL_PROXY"));
        Self {
            http_proxy: proxy("HTTP_PROXY").unwrap_or_default(),
            https_proxy: proxy("HTTPS_PROXY").unwrap_or_default(),
            no_proxy: either_case("NO_PROXY").unwrap_or_default(),
            extra_roots: variable("NODE_EXTRA_CA_CERTS").map(PathBuf::from),
            roots: OnceLock::new(),
        }
    }

    /// Returns the proxy that a request to `destination` must go through, if there is one.
    pub(super) fn proxy_for(&self, destination: &Destination, is_https: bool) -> Option<Intercept> {
        // On a proxy, loopback would mean the proxy's own machine.
        let is_loopback = matches!(destination.host, Host::Address(at) if at.is_loopback());
        if is_loopback || destination.is_localhost() {
            return None;
        }
        // The matcher does not know three common forms: `HOST:PORT`, `*.DOMAIN`, and a `*` that
        // also stands for addresses.
        let port = format!(":{}", destination.port);
        let excluded = self.no_proxy.split([',', ' ']).map(|entry| match entry {
            "*" => "*,0.0.0.0/0,::/0",
            _ => entry.strip_suffix(&port).unwrap_or(entry).trim_start_matches('*'),
        });
        let matcher = Matcher::builder()
            .all(if is_https { &self.https_proxy } else { &self.http_proxy })
            .no(excluded.collect::<Vec<_>>().join(","));
        matcher.build().intercept(&format!("http://{destination}").parse().ok()?)
    }

    /// Returns a TLS client that trusts what the system does, and what Node was told to.
    pub(super) fn tls(&self) -> io::Result<TlsConnector> {
        let roots = self.roots.get_or_init(|| {
            let extra = self.extra_roots.iter().flat_map(CertificateDer::pem_file_iter).flatten();
            let system = rustls_native_certs::load_native_certs().certs;
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(system.into_iter().chain(extra.flatten()));
            roots.into()
        });
        let config =
            ClientConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into())
                .with_safe_default_protocol_versions()
                .map_err(io::Error::other)?;
        Ok(Arc::new(config.with_root_certificates(Arc::clone(roots)).with_no_client_auth()).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_in_the_forms_that_people_write() {
        for (no_proxy, host, is_proxied) in [
            ("", "a.corp.test", true),
            ("other.test, .corp.test", "a.corp.test", false),
            ("other.test *.corp.test", "a.corp.test", false),
            ("corp.test", "notcorp.test", true),
            ("a.corp.test:443", "a.corp.test", false),
            ("a.corp.test:80", "a.corp.test", true),
            ("10.0.0.0/8", "10.1.2.3", false),
            ("*", "10.1.2.3", false),
            ("", "localhost", false),
            ("", "[::1]", false),
        ] {
            let upstream = Upstream::new(|name| match name {
                "https_proxy" => Some("proxy.test:3128".to_owned()),
                "NO_PROXY" => Some(no_proxy.to_owned()),
                _ => None,
            });
            let destination = Destination { host: host.parse().unwrap(), port: 443 };
            assert_eq!(upstream.proxy_for(&destination, true).is_some(), is_proxied, "{no_proxy}");
            assert!(upstream.proxy_for(&destination, false).is_none());
        }
    }
}
