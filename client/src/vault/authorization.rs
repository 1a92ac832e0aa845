//! A remote connector's OAuth login, as the vault keeps it.

use rmcp::transport::auth::{AuthorizationMetadata, StoredCredentials};
use serde::{Deserialize, Serialize};

use crate::config::Secret;

/// A stored OAuth login. The refresh token is sent only to the server that issued it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Authorization {
    /// The only origin that the access token is sent to.
    pub origin: String,
    /// The resource that the tokens are for, as defined in RFC 8707.
    pub resource: String,
    pub server: AuthorizationMetadata,
    /// Whether the authorization server may be on a private network.
    pub is_private: bool,
    pub client_secret: Option<Secret>,
    pub redirect_uri: String,
    pub credentials: StoredCredentials,
}
