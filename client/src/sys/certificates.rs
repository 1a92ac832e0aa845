//! The certificates that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
//!
//! On Linux, the TLS library reads those variables itself. On macOS and Windows it asks the system
//! to verify a server, and would ignore them. This module gives them the same effect there.

use super::variable;

/// Returns, in DER form, the root certificates to trust in place of the system's. The list is empty
/// if the TLS library's own choice is right.
pub(crate) fn chosen_roots() -> Vec<Vec<u8>> {
    let is_named =
        ["SSL_CERT_FILE", "SSL_CERT_DIR"].into_iter().any(|name| variable(name).is_some());
    if !is_named || !cfg!(any(target_os = "macos", windows)) {
        return Vec::new();
    }
    // With either variable set, this reads only the files that they name.
    rustls_native_certs::load_native_certs().certs.iter().map(|der| der.to_vec()).collect()
}

/// Returns a builder for an HTTP client that uses the [`chosen_roots`].
pub(crate) fn http_client() -> reqwest::ClientBuilder {
    let (builder, roots) = (reqwest::Client::builder(), chosen_roots());
    if roots.is_empty() {
        return builder;
    }
    builder.tls_certs_only(roots.iter().flat_map(|der| reqwest::Certificate::from_der(der)))
}
