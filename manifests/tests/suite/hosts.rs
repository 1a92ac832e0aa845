//! How the entries in a list of hosts are read, and what they match.

use mcpdepot_manifests::connector::{Host, HostError, HostPattern, HostSet};
use proptest::prelude::*;

#[test]
fn each_spelling_of_a_host_is_stored_in_one_form() {
    for (typed, stored) in [
        (" API.Example.COM. ", "api.example.com"),
        ("*.Example.com:8443", "*.example.com:8443"),
        ("bücher.example", "xn--bcher-kva.example"),
        ("https://example.com/", "example.com:443"),
        ("0x7f.1:80", "127.0.0.1:80"),
        ("::1", "[::1]"),
        ("[::ffff:10.0.0.1]:5432", "10.0.0.1:5432"),
        ("${env.SITE}.example.com", "${env.SITE}.example.com"),
        ("localhost:${env.PORT}", "localhost:${env.PORT}"),
        ("${env.HOST}:${env.PORT}", "${env.HOST}:${env.PORT}"),
    ] {
        assert_eq!(HostPattern::template(typed).unwrap().to_string(), stored);
    }
}

#[test]
fn what_is_not_a_host_is_refused_with_its_cause() {
    for (typed, error) in [
        ("", HostError::Malformed),
        ("false", HostError::Malformed),
        ("5432", HostError::Malformed),
        ("localhost:80/api", HostError::Malformed),
        ("a b", HostError::Malformed),
        ("a..b", HostError::Malformed),
        ("a.com,b.com", HostError::Malformed),
        ("example.com/v1", HostError::Malformed),
        ("10.0.0.0/8", HostError::Malformed),
        ("evil.com\0.example.com", HostError::Malformed),
        ("[fe80::1%eth0]", HostError::Malformed),
        ("example.com:0", HostError::Port),
        ("example.com:*", HostError::Port),
        ("example.com:65536", HostError::Port),
        ("*", HostError::Wildcard),
        ("*example.com", HostError::Wildcard),
        ("api.*.com", HostError::Wildcard),
        ("*.0.0.1", HostError::Wildcard),
        ("https://example.com/v1", HostError::MoreThanHost),
        ("https://ada:secret@example.com", HostError::MoreThanHost),
        ("${home}", HostError::Folder),
    ] {
        assert_eq!(HostPattern::template(typed), Err(error), "{typed}");
    }
}

#[test]
fn of_a_url_in_a_variable_only_the_host_and_the_port_count() {
    for (value, entry) in [
        ("https://jira.example.com/rest?a=b", "jira.example.com:443"),
        ("http://jira.example.com:8080", "jira.example.com:8080"),
        ("https://example.com@evil.test/", "evil.test:443"),
        ("postgresql+psycopg://ada:pw@DB.internal/app", "db.internal:5432"),
        ("redis://[::1]:7000", "[::1]:7000"),
    ] {
        assert_eq!(value.parse::<HostPattern>().unwrap().to_string(), entry);
    }
}

#[test]
fn an_entry_covers_its_own_ports_and_a_wildcard_only_the_names_under_it() {
    let listed =
        ["api.example.com", "*.cdn.test", "db.test:5432", "secure.test:443", "localhost:81"];
    let set: HostSet = listed.iter().map(|entry| entry.parse().unwrap()).collect();
    for (entry, is_covered) in [
        ("api.example.com:443", true),
        ("api.example.com:80", true),
        ("api.example.com:22", false),
        ("v2.api.example.com", false),
        ("*.api.example.com", false),
        ("a.b.cdn.test", true),
        ("*.eu.cdn.test", true),
        ("*.cdn.test", true),
        ("cdn.test", false),
        ("evilcdn.test", false),
        ("a.cdn.test.evil.test", false),
        ("db.test:5432", true),
        ("db.test:443", false),
        ("secure.test", false),
        ("[::1]:81", true),
        ("127.0.0.2:81", false),
    ] {
        assert_eq!(set.covers(&entry.parse().unwrap()), is_covered, "{entry}");
    }
    assert!(set.has_host(&"db.test".parse().unwrap()));
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    /// The name that is checked is also the one that is sent on, so it must have only one meaning.
    #[test]
    fn a_parsed_host_reads_back_as_itself(text in r"[a0-2xX.:%@\[\]\\ß。*-]{1,12}") {
        if let Ok(host) = text.parse::<Host>() {
            prop_assert_eq!(host.to_string().parse(), Ok(host));
        }
    }
}
