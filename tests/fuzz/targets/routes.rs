//! Checks that a parsed route's repository comes from the request path, and that a parsed range
//! lies within its blob.
#![no_main]
#![allow(dead_code)]

#[path = "../../../registry/src/http/v2/ranges.rs"]
mod ranges;
#[path = "../../../registry/src/http/v2/route.rs"]
mod route;

/// The parts of the server's `error` module that `ranges.rs` and `route.rs` use.
mod error {
    pub type Result<T> = std::result::Result<T, Error>;

    #[derive(Debug)]
    pub enum Error {
        BadName(mcpdepot_manifests::NameError),
        NotFound(String),
        Range { size: u64 },
    }
}

libfuzzer_sys::fuzz_target!(|input: (u64, &str)| {
    let (size, text) = input;
    if let Ok(route::Route::In(repository, _)) = route::Route::parse(&format!("/v2/{text}")) {
        assert!(text.starts_with(&format!("{repository}/")));
        assert!(repository.as_str().split('/').all(|part| !matches!(part, "" | "." | "..")));
    }
    if let Ok(Some(range)) = ranges::asked(&format!("bytes={text}"), size) {
        assert!(range.start < range.end && range.end <= size);
    }
    assert!(ranges::sent(text).is_none_or(|range| !range.is_empty()));
});
