//! Writes a confinement as a Seatbelt profile, for the sandbox of macOS.

use std::ffi::OsString;

use super::{Confinement, Network};

const BASE: &str = include_str!("seatbelt_base.sb");
const NETWORK: &str = include_str!("seatbelt_network.sb");
/// The one further rule for a connector that has a proxy. It gets no resolver, and not the service
/// that verifies certificates either, because that fetches the URLs that a certificate names.
const PROXY: &str = "(allow network-outbound (remote tcp4 \"localhost:PORT\"))\n";

/// Returns the arguments for `sandbox-exec` that come before the program. `proxy_port` is the
/// loopback port of its proxy, if it has one.
///
/// The profile refers to each path by a parameter, so no file name can be read as a rule.
pub(super) fn arguments(confinement: &Confinement, proxy_port: Option<u16>) -> Vec<OsString> {
    let Confinement { read, write, sockets, network } = confinement;
    let (mut profile, mut arguments) = (BASE.to_owned(), Vec::new());
    profile.extend(matches!(network, Network::Open).then_some(NETWORK));
    profile.extend(proxy_port.map(|port| PROXY.replace("PORT", &port.to_string())));
    for (kind, paths, rule) in [
        ("READ", read, "(allow file-read* file-map-executable PATH)\n"),
        ("WRITE", write, "(allow file-read* file-map-executable file-write* PATH)\n"),
        ("SOCKET", sockets, "(allow network-outbound (remote unix-socket PATH))\n"),
    ] {
        for (index, path) in paths.iter().enumerate() {
            profile += &rule.replace("PATH", &format!("(subpath (param \"{kind}_{index}\"))"));
            let mut definition = OsString::from(format!("{kind}_{index}="));
            definition.push(path);
            arguments.extend(["-D".into(), definition]);
        }
    }
    arguments.extend(["-p".into(), profile.into(), "--".into()]);
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the parameters, and the profile's top-level rules without comments.
    fn parsed(confinement: &Confinement, proxy_port: Option<u16>) -> (Vec<String>, Vec<String>) {
        let words = arguments(confinement, proxy_port);
        let words: Vec<_> = words.into_iter().map(|word| word.into_string().unwrap()).collect();
        let [definitions @ .., flag, profile, end] = &words[..] else { panic!("{words:?}") };
        assert_eq!([flag, end], ["-p", "--"]);
        assert!(definitions.iter().step_by(2).all(|flag| flag == "-D"));
        let (mut rules, mut open) = (Vec::new(), String::new());
        for line in profile.lines().filter(|line| !line.is_empty() && !line.starts_with(';')) {
            open += line;
            if open.matches('(').count() == open.matches(')').count() {
                rules.push(std::mem::take(&mut open));
            }
        }
        assert_eq!(open, "", "a rule is not closed");
        (definitions.iter().skip(1).step_by(2).cloned().collect(), rules)
    }

    #[test]
    fn with_nothing_granted_no_file_can_be_written_and_no_connection_made() {
        let (parameters, rules) = parsed(&Confinement::default(), None);
        assert!(parameters.is_empty());
        assert_eq!(rules[..3], ["(version 1)", "(deny default)", "(deny process-info*)"]);
        let mentioning = |word| rules.iter().filter(|rule| rule.contains(word)).collect::<Vec<_>>();
        assert_eq!(
            mentioning("file-"),
            [
                "(allow file-read-metadata)",
                r#"(allow file-read* (literal "/"))"#,
                r#"(allow file-read* file-write-data (subpath "/dev/fd"))"#
            ]
        );
        assert_eq!(
            mentioning("allow process-info"),
            ["(allow process-info* signal (target self) (target same-sandbox))"]
        );
        for word in ["network-", "appleevent", "lsopen", "launchservices", "SecurityServer"] {
            assert!(mentioning(word).is_empty(), "{word}");
        }
    }

    #[test]
    fn each_path_gets_one_rule_and_is_passed_only_as_a_parameter() {
        let trick = "/a\")) (allow default) ;\n=PATH";
        let (parameters, rules) = parsed(
            &Confinement {
                read: vec!["/notes".into(), trick.into()],
                write: vec!["/data".into()],
                sockets: vec!["/run/db".into()],
                network: Network::Closed,
            },
            None,
        );
        assert_eq!(
            parameters,
            ["READ_0=/notes", &format!("READ_1={trick}"), "WRITE_0=/data", "SOCKET_0=/run/db"]
        );
        assert_eq!(
            rules[parsed(&Confinement::default(), None).1.len()..],
            [
                r#"(allow file-read* file-map-executable (subpath (param "READ_0")))"#,
                r#"(allow file-read* file-map-executable (subpath (param "READ_1")))"#,
                r#"(allow file-read* file-map-executable file-write* (subpath (param "WRITE_0")))"#,
                r#"(allow network-outbound (remote unix-socket (subpath (param "SOCKET_0"))))"#,
            ]
        );
    }

    #[test]
    fn the_network_opens_ip_and_the_resolver_but_no_other_unix_socket() {
        let (_, mut rules) =
            parsed(&Confinement { network: Network::Open, ..Confinement::default() }, None);
        rules.retain(|rule| rule.contains("network-outbound"));
        assert_eq!(
            rules,
            [
                r#"(allow network-outbound (remote ip "*:*"))"#,
                r#"(allow network-outbound (remote unix-socket (literal "/private/var/run/mDNSResponder")))"#
            ]
        );
    }

    #[test]
    fn a_proxy_opens_only_its_own_tcp_port_and_no_resolver() {
        let (_, mut rules) = parsed(&Confinement::default(), Some(4711));
        rules.retain(|rule| {
            ["network", "dnssd", "DNS", "trustd"].iter().any(|word| rule.contains(word))
        });
        assert_eq!(rules, [r#"(allow network-outbound (remote tcp4 "localhost:4711"))"#]);
    }
}
