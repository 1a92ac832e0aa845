//! The mcpdepot artifact format, shared by the registry and the client. This crate does not use the
//! network or a database.
//!
//! It is an internal part of `mcpdepot`. Depend on that crate instead of this one.

mod access;
pub mod advisory;
pub mod api;
pub mod archive;
pub mod artifact;
pub mod connector;
pub mod describe;
pub mod diff;
mod digest;
pub mod escape;
pub mod graph;
pub mod json;
mod limits;
mod name;
pub mod oci;
pub mod packages;
mod reference;
pub mod signature;
pub mod status;
pub mod summary;
pub mod sys;
pub mod text;
mod time;
pub mod upstream;
mod validated;
pub mod verify;
pub mod version;

pub use access::Access;
pub use digest::{Algorithm, Digest, Hasher};
pub use limits::{Exceeded, Limit, Limits};
pub use name::{Group, Namespace, Repository, Selector, Tag, Username};
pub use reference::{Reference, ReferenceError, Registry, reference_to};
pub use validated::NameError;
