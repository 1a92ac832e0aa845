//! A user's account at a registry, and the administration of that registry.

mod backup;
mod error;

pub(crate) use self::backup::{Backup, back_up};
pub(crate) use self::error::AccountError;
