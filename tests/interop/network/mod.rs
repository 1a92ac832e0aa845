//! Real HTTP clients, unmodified, inside a connector that is limited to a list of hosts.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::prepared;
use crate::support::*;

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/network");

/// A user on the network that the script `setup` builds.
struct Site {
    user: User,
    servers: Running,
}

impl Site {
    fn new(variables: &[(&str, &str)]) -> Self {
        let user = variables.iter().fold(User::new(), |user, (name, value)| user.with(name, value));
        let names = ["api.test", "pinned.test", "other.test"].map(String::from);
        let keys = rcgen::generate_simple_self_signed(names).unwrap();
        user.home.write("cert.pem", keys.cert.pem());
        user.home.write("key.pem", keys.signing_key.serialize_pem());
        let certificate = user.home.join("cert.pem").display().to_string();
        let user = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"]
            .iter()
            .fold(user, |user, name| user.with(name, &certificate));

        let mut setup = isolated("unshare", user.home.path());
        setup.args(["--map-root-user", "--net", "--mount", "--pid", "--kill-child"]);
        let mut servers =
            Running(setup.arg(format!("{HERE}/setup")).stdout(Stdio::piped()).spawn().unwrap());
        let ready = BufReader::new(servers.0.stdout.take().unwrap()).lines().next();
        assert_eq!(ready.unwrap().unwrap(), "ready");
        Self { user, servers }
    }

    /// Runs a shell command inside a connector that has `settings`. mcpdepot runs as an ordinary
    /// user, with no capabilities.
    fn inside(&self, settings: &str, flags: &[&str], command: &str) -> Outcome {
        let (folder, mut enter) = (Folder::server(settings), self.user.program("nsenter"));
        enter.args(["--target", &self.servers.0.id().to_string(), "--user", "--net", "--mount"]);
        enter.args(["--preserve-credentials", "unshare", "--map-user=1000", "--map-group=1000"]);
        let arguments = json!({ "run": command }).to_string();
        enter.arg(&self.user.binary).args(["call", folder.arg(), "sh", &arguments]).args(flags);
        Outcome::of(&mut enter, "").ok()
    }

    fn dns_log(&self) -> String {
        std::fs::read_to_string(self.user.home.join("dns.log")).unwrap()
    }
}

/// Returns the settings of a connector that may run the clients, and may reach `hosts`.
fn allowing(hosts: &str) -> String {
    let read = [HERE.into(), prepared("network")];
    format!("permissions = {{ network = [{hosts}], read = {read:?} }}")
}

/// Returns the command for each program, without its URL, and the number of clients that it tries.
fn programs() -> [(String, usize); 5] {
    let tools = prepared("network").display().to_string();
    let node =
        |version| (format!("{tools}/node{version}/bin/node {HERE}/clients.mjs {tools}/npm"), 4);
    let python = (format!("{tools}/python/bin/python {HERE}/clients.py"), 4);
    [node(20), node(22), node(24), python, (format!("{tools}/go-clients"), 2)]
}

/// Counts the clients that were greeted as `host`.
fn greeted(outcome: &Outcome, host: &str) -> usize {
    outcome.stdout.lines().filter(|line| line.ends_with(&format!(": hello {host}"))).count()
}

#[test]
fn each_client_reaches_a_listed_host_and_no_other() {
    let (site, settings) = (Site::new(&[]), allowing("'api.test', 'pinned.test'"));
    for (program, clients) in programs() {
        let urls = "https://api.test http://api.test https://pinned.test https://other.test";
        let script = format!("for url in {urls}; do {program} $url; done");
        let outcome = site.inside(&settings, &["--require-sandbox"], &script);
        let counts = ["api.test", "pinned.test", "other.test"].map(|host| greeted(&outcome, host));
        assert_eq!(counts, [2 * clients, clients, 0], "{program}: {outcome:?}");
        outcome.says("--allow-network=other.test`");
    }
    let queries = site.dns_log();
    assert!(queries.contains("query[A] api.test") && !queries.contains("query[A] other.test"));
}

#[test]
fn each_client_goes_on_through_the_company_proxy() {
    let proxy = "http://ada:secret@10.0.0.2:3128";
    let site =
        Site::new(&[("HTTPS_PROXY", proxy), ("HTTP_PROXY", proxy), ("NO_PROXY", "pinned.test")]);
    for (program, clients) in programs() {
        let script = format!(
            "for url in https://api.test http://api.test http://pinned.test; do {program} $url; done"
        );
        let outcome = site.inside(&allowing("'*.test'"), &[], &script);
        let counts = ["api.test by proxy", "pinned.test"].map(|host| greeted(&outcome, host));
        assert_eq!(counts, [2 * clients, clients], "{program}: {outcome:?}");
    }
}

#[test]
fn an_unconfined_node_connector_uses_the_company_proxy() {
    let site = Site::new(&[("HTTPS_PROXY", "http://ada:secret@10.0.0.2:3128")]);
    for version in [22, 24] {
        let node = prepared(&format!("network/node{version}/bin/node"));
        let fetch = "fetch(process.argv[1]).then(r => r.text()).then(console.log)";
        let script = format!("{} -e '{fetch}' https://api.test", node.display());
        site.inside("", &[], &script).prints("hello api.test by proxy");
    }
}

#[test]
fn only_a_name_that_the_user_chose_leads_to_a_private_address_and_none_to_link_local() {
    let (site, go) = (Site::new(&[]), prepared("network/go-clients").display().to_string());
    let (private, link_local) = ("a loopback or private address", "a link-local address");
    for (host, entry, flags, refusal) in [
        ("office.test", "office.test", &[][..], Some(private)),
        ("loop.test", "*.test", &[], Some(private)),
        ("own.test", "own.test", &[], Some(private)),
        ("office.test", "${env.URL}", &[], Some(private)),
        ("office.test", "${env.URL}.test", &["--env", "URL=office"], Some(private)),
        ("office.test", "${env.URL}", &["--env", "URL=http://office.test/wiki"], None),
        ("office.test", "api.test", &["--allow-network=office.test"], None),
        ("10.0.0.1", "10.0.0.1", &[], None),
        ("link.test", "api.test", &["--allow-network=link.test"], Some(link_local)),
        ("169.254.7.1", "169.254.7.1", &[], Some(link_local)),
    ] {
        let settings =
            format!("env.URL.default = 'office.test'\n{}", allowing(&format!("'{entry}'")));
        let outcome = site.inside(&settings, flags, &format!("{go} http://{host}"));
        assert_eq!(greeted(&outcome, host), if refusal.is_some() { 0 } else { 2 }, "{outcome:?}");
        assert!(
            refusal.map_or(outcome.stderr.is_empty(), |why| outcome.stderr.contains(why)),
            "{outcome:?}"
        );
    }
    // Each of the two connections resolved the name once.
    assert_eq!(site.dns_log().matches("query[A] own.test").count(), 2);
}
