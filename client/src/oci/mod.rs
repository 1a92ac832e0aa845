//! The client for OCI registries, both mcpdepot's and others.
//!
//! The oci-distribution crate uploads blobs to other kinds of registry. Everything else goes through
//! reqwest, because that crate cannot resume an upload, reads documents into memory with no size
//! limit, and hides the headers that we need: `Content-Type`, `Link`, `Retry-After` and `Warning`.

mod api;
mod auth;
mod blobs;
mod browser_login;
mod connection;
mod credentials;
mod error;
mod failure;
mod hints;
mod job_login;
mod lists;
mod login_check;
mod login_key;
mod namespaces;
mod registries;
mod repository;
mod resumable;
mod retry;
mod status;
mod upload_body;
mod upstream;

pub(crate) use self::browser_login::BrowserLogin;
pub(crate) use self::connection::{Connection, USER_AGENT};
pub use self::credentials::RegistryCredentials;
pub(crate) use self::credentials::{Credential, CredentialProvider};
pub(crate) use self::error::{FromRegistry, OciError, unless_absent};
pub(crate) use self::failure::RegistryError;
pub(crate) use self::login_key::LoginKey;
pub(crate) use self::registries::Registries;
pub(crate) use self::repository::{RemoteRepository, RepositoryAccess};
pub(crate) use self::status::{StatusAnswer, StatusQuery};
pub(crate) use self::upstream::RemoteUpstream;
