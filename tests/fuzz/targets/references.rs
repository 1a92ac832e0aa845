//! Checks that formatting a parsed reference gives a reference with the same meaning.
#![no_main]

use mcpdepot_manifests::{Reference, Registry};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(reference) = text.parse::<Reference>() {
        assert_eq!(reference.to_string().parse::<Reference>().unwrap(), reference);
    }
    if let Ok(registry) = text.parse::<Registry>() {
        assert_eq!(registry.to_string().parse::<Registry>().unwrap(), registry);
    }
});
