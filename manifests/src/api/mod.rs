//! The request and response types of the registry's own API, `/api/v1/`. The registry and the
//! client share these definitions.
#![allow(missing_docs, reason = "docs/reference/api.md describes the fields")]

mod accounts;
mod content;
mod identity;
mod maintenance;
mod namespaces;
mod vetting;

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

pub use self::accounts::*;
pub use self::content::*;
pub use self::identity::*;
pub use self::maintenance::*;
pub use self::namespaces::*;
pub use self::vetting::*;
pub use crate::time::Time;
use crate::{Digest, Group, Namespace, Registry, Repository, Tag, Username};

/// A header that an mcpdepot registry sends on every response, so that a client can tell it from
/// other OCI registries.
pub const HEADER: &str = "mcpdepot-api-version";

/// Implements `FromStr` and `Display` for a fieldless enum, using its serde names.
macro_rules! impl_text_via_serde {
    ($($type:ty),*) => {$(
        impl FromStr for $type {
            type Err = serde::de::value::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                Self::deserialize(text.into_deserializer())
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
impl_text_via_serde!(Action, Role, EventKind, Kind, TokenKind);

macro_rules! impl_string_schema {
    ($($type:ident),*) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                String::json_schema(generator)
            }
        }
    )*};
}
impl_string_schema!(Digest, Group, Namespace, Registry, Repository, Tag, Username);
