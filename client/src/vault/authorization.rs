//! A remote connector's OAuth login, as the vault keeps it.

use rmcp::transport::auth::{AuthorizationMetadata, StoredCredentials};
use serde::{Deserialize, Serialize};

use crate::config::Secret;

/// What the vault keeps of a login. The refresh token goes only to the server that gave it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Authorization {
    /// The only origin that the access token is sent to.
    pub origin: String,
    /// What the tokens are for, as RFC 8707 names it.
    pub resource: String,
    pub server: AuthorizationMetadata,
    /// Whether that may be on a private network.
    pub is_private: bool,
    pub client_secret: Option<Secret>,
    pub redirect_uri: String,
    pub credentials: StoredCredentials,
}
