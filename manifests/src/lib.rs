//! What an mcpdepot artifact is, for the server and the client alike. No network, no SQL.
//!
//! This crate is an inner part of `mcpdepot`, which is the one to depend on.

mod access;
pub mod api;
pub mod archive;
pub mod artifact;
pub mod connector;
pub mod describe;
pub mod diff;
mod digest;
pub mod graph;
mod limits;
mod name;
pub mod oci;
mod reference;
pub mod signature;
pub mod text;
pub mod upstream;
mod validated;
pub mod verify;
pub mod version;

pub use access::Access;
pub use digest::{Algorithm, Digest, Hasher};
pub use limits::{Exceeded, Limit, Limits};
pub use name::{Namespace, Repository, Selector, Tag, Username};
pub use reference::{Reference, ReferenceError, Registry};
pub use validated::NameError;
