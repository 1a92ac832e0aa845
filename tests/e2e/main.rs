//! End-to-end tests of the real binary. They need nothing but Rust.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod catalogue {
    mod administration;
    mod formats;
    mod large;
    mod mcp_registry;
    mod pages;
    mod search;
    mod signatures;
}

mod client {
    mod cache;
    mod faults;
    mod interruptions;
    mod logins;
    mod other_registries;
    mod portability;
    mod publishing;
    mod pulling;
    mod selection;
    mod standalone;
    mod uploading;
}

mod guarding {
    // Windows has no sandbox. `tests/platforms/` checks that each start there says so.
    #[cfg(unix)]
    mod confinement;
    #[cfg(unix)]
    mod network;
    mod providers;
    pub mod remote;
    mod remote_quirks;
    mod secrets;
}

mod identity {
    mod groups;
    mod jobs;
    mod leaving;
    mod robots;
    mod signing_in;
    mod tokens;
}

mod mirrors {
    mod copying;
    mod layouts;
    mod pruning;
    mod pull_through;
    mod signing;
}

mod starting {
    mod calling;
    mod dependencies;
    // This and `runtimes` need a Unix shell throughout.
    #[cfg(unix)]
    mod discovering;
    mod examining;
    // This reads the peak memory from /proc.
    #[cfg(target_os = "linux")]
    mod flooding;
    mod platforms;
    mod probing;
    mod running;
    #[cfg(unix)]
    mod runtimes;
}

mod registry {
    mod access;
    mod accounts;
    mod connections;
    mod crashes;
    mod gc;
    mod keys;
    mod manifests;
    mod operating;
    mod repair;
    mod uploads;
    mod versions;
}

// The first release did not run on Windows, and what it stored includes symbolic links.
#[cfg(unix)]
mod compatibility;
mod embedding;
mod teams;
mod vetting;
