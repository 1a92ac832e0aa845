//! Tests of the artifact format, through the crate's public API.
#![allow(clippy::unwrap_used)]

mod descriptions;
mod graph;
mod hosts;
mod ordinary_archives;
mod packages;
mod packing;
mod portability;
mod raw_tar;
mod references;
mod refused_archives;

use proptest::test_runner::{Config, RngSeed};

/// Property tests run the same cases every time.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(5750), failure_persistence: None, ..Config::default() }
}

/// The default limits, changed by some lines of TOML.
fn limits(settings: &str) -> mcpdepot_manifests::Limits {
    toml::from_str(settings).unwrap()
}

fn open(path: &std::path::Path) -> cap_std::fs::Dir {
    cap_std::fs::Dir::open_ambient_dir(path, cap_std::ambient_authority()).unwrap()
}
