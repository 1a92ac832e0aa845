//! The environment variables that `mcpdepot run` itself reads, and that an editor may withhold.

use crate::sys::environment::is_ours;

/// The variables that say where mcpdepot keeps the user's state.
pub(in crate::project) const FOLDERS: [&str; 4] =
    ["MCPDEPOT_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"];

/// The variable in which an editor tells `run` which checkout of a project it has open.
pub(in crate::project) const PROJECT: &str = "MCPDEPOT_PROJECT";

/// The variables with which mcpdepot finds the user's login, the vault's key and the network.
const ACCESS: [&str; 17] = [
    "MCPDEPOT_REGISTRY",
    "MCPDEPOT_TOKEN",
    crate::vault::VARIABLE,
    "MCPDEPOT_NO_KEYRING",
    "DBUS_SESSION_BUS_ADDRESS",
    "XDG_RUNTIME_DIR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
];

pub(in crate::project) fn needed() -> impl Iterator<Item = &'static str> {
    FOLDERS.into_iter().chain(ACCESS)
}

pub(super) fn is_for_mcpdepot(name: &str) -> bool {
    is_ours(name) || name == "PATH" || needed().any(|needed| needed == name)
}
