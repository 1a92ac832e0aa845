//! OpenID Connect: verifying ID tokens, and signing people in through an identity provider. The
//! crate `openidconnect` implements the protocol, and only this module uses it.

mod claims;
mod issuer;
mod provider;

pub(crate) use self::claims::Claims;
pub(crate) use self::issuer::{CLOCK_LEEWAY, Issuer};
pub(crate) use self::provider::{Attempt, Person, Provider, Recheck};
