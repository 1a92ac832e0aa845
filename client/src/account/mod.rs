//! A user's account at a registry, and the administration of that registry.

mod backup;

pub(crate) use self::backup::{Backup, back_up};
