//! What other registries' refusals mean, where their status alone would mislead.

use mcpdepot_manifests::{Registry, Repository};

use super::error::{OciError, Result};

const IMMUTABLE: &str = "the registry does not let this tag move; ask its administrator to make \
    only version tags immutable";
const MEDIA_TYPE: &str = "the registry accepts only the media types on its own list; on GitLab, ask \
    its administrator to set REGISTRY_FF_DYNAMIC_MEDIA_TYPES=true, which GitLab.com does not do";
const CREATE: &str = "this registry does not create a repository or a project on a push, so create \
    it there first";

/// A pattern to look for in an error's code and message, in lower case, and the hint for it. The
/// status is of no use: an immutable tag alone gets 400, 401, 403, 405, 409 or 412.
const REFUSALS: [(&[&str], &str); 7] = [
    (&["immutab"], IMMUTABLE),
    (&["redeploy_disabled"], IMMUTABLE),
    (&["registry_disallowed_operation"], IMMUTABLE),
    (&["unknown media type"], MEDIA_TYPE),
    // Amazon ECR, and then Harbor.
    (&["does not exist in the registry with id"], CREATE),
    (&["project ", " not found"], CREATE),
    (&["nested repositories"], "leave `mcp/` out of the name, as in HOST/acme/wiki"),
];

pub(super) fn for_refusal(code: &str, message: &str) -> Option<&'static str> {
    let text = format!("{code} {message}").to_lowercase();
    let found = REFUSALS.iter().find(|(signs, _)| signs.iter().all(|sign| text.contains(sign)));
    found.map(|(_, hint)| *hint)
}

/// The hint for a failed TLS handshake, from the TLS library's words for it.
pub(super) fn for_tls(cause: &str) -> &'static str {
    if cause.contains("CaUsedAsEndEntity") {
        "the server's own certificate is marked as a certificate authority, which is the default \
         of `openssl req -x509`; make it again with `-addext basicConstraints=critical,CA:FALSE \
         -addext subjectAltName=DNS:HOST`"
    } else if cause.contains("not valid for") || cause.contains("NotValidForName") {
        "the server's certificate must have this address in its subjectAltName"
    } else if cause.contains("expired") || cause.contains("not valid yet") {
        "check this machine's clock, or have the server's certificate renewed"
    } else if cause.contains("certificate") {
        "for a private CA, name its certificate in the setting `ca_file`, or add it to the file in \
         SSL_CERT_FILE"
    } else {
        "if the registry uses plain HTTP, pass --insecure"
    }
}

/// Refuses a name that Docker Hub cannot have. It would answer 401, as if to a wrong password.
pub(super) fn check_name(registry: &Registry, repository: &Repository) -> Result<()> {
    let hubs = ["docker.io", "index.docker.io", "registry-1.docker.io"];
    match hubs.contains(&&*registry.authority()) && repository.as_str().matches('/').count() > 1 {
        true => Err(OciError::DockerHubName(repository.clone())),
        false => Ok(()),
    }
}
