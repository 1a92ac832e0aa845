//! The reference parser.

use mcpdepot_manifests::{Reference, Registry};
use proptest::prelude::*;

use crate::seeded;

#[test]
fn references_expand_to_their_documented_full_form() {
    let digest = "ab".repeat(32);
    for (typed, meant) in [
        ("acme/mcp/git", "acme/mcp/git"),
        ("git", "library/mcp/git"),
        ("mcp/git:1.0", "library/mcp/git:1.0"),
        ("acme/git", "acme/mcp/git"),
        (" Acme/MCP/Git:RC1\n", "acme/mcp/git:RC1"),
        ("git:1.0.0+b1", "library/mcp/git:1.0.0_b1"),
        ("ghcr.io/org/team/mcp/git:1.2.0", "ghcr.io/org/team/mcp/git:1.2.0"),
        ("localhost/git", "localhost/git"),
        ("[::1]:5000/acme/git", "[::1]:5000/acme/git"),
        ("https://Example.com/a", "example.com/a"),
        ("http://example.com/a", "http://example.com/a"),
        ("https://depot/a", "https://depot/a"),
        (&format!("a/b@SHA256-{}", digest.to_uppercase()), &format!("a/mcp/b@sha256:{digest}")),
    ] {
        assert_eq!(typed.parse::<Reference>().unwrap().to_string(), meant);
    }
}

#[test]
fn an_invalid_reference_is_refused_with_the_reason() {
    for (texts, reason) in [
        (
            &["acme/mcp", "acme/mcp:1.0.0", "mcp", "", "acme/mcp/", "http://a.io"][..],
            "name is missing",
        ),
        (&[".", "..", "/a", "./a", "../a", "~/a"], "local path"),
        (&["npm:left-pad", "pypi:x==1", "oci:dir/a"], "package or an OCI layout"),
        (&["a b", "a//b", "a/../b", "-a", "ä", &"a".repeat(256)], "repository name"),
        (&["a:", "a:-1", "a:1:2"], "tag"),
        (&["a@sha256:12", "a@"], "digest"),
        (&["ftp://a.io/b", "a.io:port/b", "a.io:99999/b", "https://me:pw@a.io/b"], "address"),
    ] {
        for text in texts {
            let error = text.parse::<Reference>().unwrap_err().to_string();
            assert!(error.contains(reason), "{text:?}: {error}");
        }
    }
}

#[test]
fn only_loopback_defaults_to_plain_http() {
    for (hosts, scheme) in [
        (["localhost:1", "127.0.0.9", "[::1]:5000", "http://example.com"], "http"),
        (
            ["localhost.example.com", "127.example.com", "192.0.2.1:80", "https://localhost"],
            "https",
        ),
    ] {
        assert_eq!(hosts.map(|host| host.parse::<Registry>().unwrap().scheme()), [scheme; 4]);
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_reference_splits_into_registry_repository_tag_and_digest(
        host in prop::option::of("[a-z]{1,5}\\.[a-z]{2}(:[1-9][0-9]{0,3})?"),
        repository in "[a-z0-9]{1,4}(-[a-z]{1,3})?/mcp/[a-z0-9]{1,4}([._][a-z]{1,3})?",
        tag in prop::option::of("[A-Za-z0-9_][A-Za-z0-9._-]{0,12}"),
        digest in prop::option::of("sha256:[0-9a-f]{64}"),
    ) {
        let wrap = |before, part: &Option<String>, after| {
            part.as_ref().map(|part| format!("{before}{part}{after}")).unwrap_or_default()
        };
        let text = [wrap("", &host, "/"), repository.clone(), wrap(":", &tag, ""), wrap("@", &digest, "")];
        let parsed: Reference = text.concat().parse().unwrap();
        prop_assert_eq!(parsed.registry.map(|registry| registry.authority()), host);
        prop_assert_eq!(parsed.repository.to_string(), repository);
        prop_assert_eq!(parsed.tag.map(|tag| tag.to_string()), tag);
        prop_assert_eq!(parsed.digest.map(|digest| digest.to_string()), digest);
    }

    #[test]
    fn a_printed_reference_parses_back_to_the_same_value(
        text in "(https?://)?(mcp|localhost|oci|npm|\\[::1\\]|[aB1é]|[./:+@ -]|/){0,9}",
    ) {
        if let Ok(parsed) = text.parse::<Reference>() {
            prop_assert_eq!(parsed.to_string().parse::<Reference>().unwrap(), parsed);
        }
    }
}
