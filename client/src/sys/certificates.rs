//! The root certificates that the user has chosen: those that `SSL_CERT_FILE` and `SSL_CERT_DIR`
//! name, which replace the system's, and those in a file of their own, which are added.
//!
//! On Linux, the TLS library reads those variables itself. On macOS and Windows it asks the system
//! to verify a server, and would ignore them. This module gives them the same effect there.

use std::io;
use std::path::Path;

use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use super::variable;

/// Root certificates, in DER form.
#[derive(Clone, Default)]
pub(crate) struct Roots {
    pub certificates: Vec<Vec<u8>>,
    /// Whether these are trusted in place of the TLS library's own choice, and not besides it.
    pub are_all: bool,
}

impl Roots {
    pub(crate) fn load(ca_file: Option<&Path>) -> io::Result<Self> {
        let are_all = cfg!(any(target_os = "macos", windows))
            && ["SSL_CERT_FILE", "SSL_CERT_DIR"].into_iter().any(|name| variable(name).is_some());
        // With either variable set, this reads only the files that they name.
        let named = are_all.then(|| rustls_native_certs::load_native_certs().certs);
        let added = ca_file.map(read_pem).transpose()?;
        let certificates = named.into_iter().chain(added).flatten().map(|der| der.to_vec());
        Ok(Self { certificates: certificates.collect(), are_all })
    }

    /// Returns a builder for an HTTP client that trusts these.
    pub(crate) fn http_client(&self) -> reqwest::ClientBuilder {
        let roots = self.certificates.iter().flat_map(|der| reqwest::Certificate::from_der(der));
        match self.are_all {
            true => reqwest::Client::builder().tls_certs_only(roots),
            false => reqwest::Client::builder().tls_certs_merge(roots),
        }
    }
}

fn read_pem(file: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let unusable = |why: &dyn std::fmt::Display| {
        io::Error::other(format!("cannot use {}, the setting `ca_file`: {why}", file.display()))
    };
    let bytes = std::fs::read(file).map_err(|error| unusable(&error))?;
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text).collect();
    Some(all.map_err(|error| unusable(&error))?)
        .filter(|all| !all.is_empty())
        .ok_or_else(|| unusable(&"it has no certificate in PEM format"))
}
