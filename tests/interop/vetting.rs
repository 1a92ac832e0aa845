//! Bills of materials, webhooks, revocations and the policy, against other people's programs.

use std::collections::BTreeSet;

use crate::support::*;
use crate::{cut_off, node, tool};

/// Checks a document against the official schema, which CycloneDX's own library contains.
const VALIDATE: &str = r#"
    import { readFileSync } from "node:fs";
    import { Validation } from "@cyclonedx/cyclonedx-library";
    const errors = await new Validation.JsonStrictValidator("1.6").validate(readFileSync(0, "utf8"));
    console.log(JSON.stringify(errors));
"#;

fn purls(sbom: &Value) -> BTreeSet<&str> {
    let components = sbom["components"].as_array().unwrap().iter();
    components.filter_map(|component| component["purl"].as_str()).collect()
}

/// Whether syft found a `package.json` that is marked private, such as one for a package's own
/// benchmarks. That is not the package which has its name on npm, so we leave it out.
fn is_private(root: &std::path::Path, component: &Value) -> bool {
    let mut properties = component["properties"].as_array().into_iter().flatten();
    let Some(path) = properties.find(|found| found["name"] == "syft:location:0:path") else {
        return false;
    };
    let text = std::fs::read(root.join(path["value"].as_str().unwrap().trim_start_matches('/')));
    serde_json::from_slice::<Value>(&text.unwrap()).is_ok_and(|file| file["private"] == true)
}

#[test]
fn the_bills_of_real_servers_are_valid_and_list_the_packages_that_syft_finds() {
    let server = Server::start();
    let user = with_indexes(server.admin()).with("SYFT_CHECK_FOR_APP_UPDATE", "false");
    let sources = [
        "npm:@modelcontextprotocol/server-filesystem@2026.8.31",
        "npm:@upstash/context7-mcp@2.0.2",
        "pypi:mcp-server-time==2026.10.19",
        "pypi:mcp-server-git==2026.10.19",
    ];
    for (number, source) in sources.iter().enumerate() {
        let reference = format!("acme/real{number}");
        user.run(&["publish", source, &reference, "--no-probe"]).ok();
        let ours = user.run(&["sbom", &reference]).json();
        let validate =
            |sbom: &Value| Outcome::of(&mut node(&user, VALIDATE), &sbom.to_string()).json();
        assert_eq!(validate(&ours), Value::Null, "{source}");
        assert_ne!(validate(&json!({ "bomFormat": "CycloneDX" })), Value::Null);

        // The dependencies are in a tree of their own, beside the connector's.
        let fresh = server.visitor();
        fresh.pull(&reference);
        let mut syft = cut_off(&user, "syft");
        syft.arg("scan").arg(fresh.state("cache/v1/trees")).args(["--output", "cyclonedx-json"]);
        syft.arg("--override-default-catalogers");
        syft.arg("javascript-package-cataloger,python-installed-package-cataloger");
        let mut theirs = Outcome::of(&mut syft, "").json();
        let trees = fresh.state("cache/v1/trees");
        theirs["components"].as_array_mut().unwrap().retain(|found| !is_private(&trees, found));
        // syft also lists a `package.json` that has no version, such as one for a subfolder.
        let versioned = purls(&theirs).into_iter().filter(|purl| purl.contains('@')).collect();
        assert_eq!(purls(&ours), versioned, "{source}");
        assert!(versioned.len() > 20);
        println!("{source}: {} packages", versioned.len());
    }
}

#[test]
fn the_standard_webhooks_library_accepts_our_signature_and_no_altered_body() {
    const VERIFY: &str = r#"
        import { Webhook } from "standardwebhooks";
        const [secret, body, headers] = process.argv.slice(2);
        console.log(new Webhook(secret).verify(body, JSON.parse(headers)).type);
    "#;
    let (server, hook) = (Server::start(), Front::new(Box::new(|_| Reply::new(204, ""))));
    let admin = server.admin();
    let secret =
        admin.text(&["admin", "webhook", "add", &format!("http://{}", hook.host)], "secret");
    admin.publish(&Folder::connector(""), "acme/a:1.0.0");
    let mut requests = Vec::new();
    eventually("the event has arrived", || {
        requests = hook.take_requests();
        !requests.is_empty()
    });
    let (body, headers) = (requests[0].json().to_string(), json!(requests[0].headers).to_string());
    let verify = |body: &str| Outcome::of(node(&admin, VERIFY).args([&secret, body, &headers]), "");
    verify(&body).ok().prints("version.published");
    verify(&body.replace("1.0.0", "6.6.6")).fails("No matching signature");
}

#[test]
fn oras_can_copy_a_revocation_into_our_registry_only_as_an_owner() {
    let (origin, target) = (Server::start(), Server::start());
    for server in [&origin, &target] {
        server.admin().publish(&Folder::connector(""), "acme/a:1.0.0");
    }
    origin.admin().run(&["revoke", "acme/a:1.0.0", "--reason", "bad"]).ok();
    let copy_as = |role: &str| {
        let token = target.add_user(role);
        target.admin().run(&["namespace", "share", "acme", role, "--role", role]).ok();
        let [from, to] =
            [&origin, &target].map(|s| format!("{}/acme/mcp/a:_mcpdepot-status", s.host));
        let login = format!("--to-username {role} --to-password {token}");
        tool(
            &User::new(),
            &format!("oras cp --from-plain-http --to-plain-http {login} {from} {to}"),
        )
    };
    copy_as("publisher").fails("role of owner");
    target.visitor().pull("acme/a:1.0.0");
    copy_as("owner").ok();
    target.visitor().run(&["pull", "acme/a:1.0.0"]).fails("has been revoked: bad");
}

#[test]
fn a_revocation_is_made_on_docker_registry_and_travels_through_it() {
    let (author, user) = (User::new(), User::new());
    let (_registry, host) = docker_registry(&author, "");
    let name = |tag: &str| format!("{host}/acme/mcp/a:{tag}");
    let [good, _] =
        ["1.0.0", "1.1.0"].map(|tag| author.publish(&Folder::connector(tag), &name(tag)));
    user.pull(&name("1.1.0"));
    author.run(&["revoke", &name("1.1.0"), "--reason", "bad"]).ok();
    user.run(&["pull", &name("1.1.0")]).fails("bad (the nearest good version is 1.0.0)");
    assert_eq!(user.text(&["pull", &name("latest")], "digest"), good);
    author.run(&["revoke", &name("1.1.0"), "--undo"]).ok();
    user.pull(&name("1.1.0"));

    let (origin, far) = (Server::start(), Server::start());
    origin.admin().publish(&Folder::connector(""), "team/b:1.0.0");
    let relay = || {
        author.run(&["mirror", &format!("{}/team/", origin.host), &host]).ok();
        far.admin().run(&["mirror", &format!("{host}/team/mcp/b"), &far.host]).ok();
    };
    relay();
    far.visitor().pull("team/b");
    origin.admin().run(&["revoke", "team/b:1.0.0", "--reason", "worse"]).ok();
    relay();
    user.run(&["pull", &format!("{host}/team/mcp/b:1.0.0")]).fails("worse");
    far.anonymous().manifest("team/mcp/b", "1.0.0").refused(403, "REVOKED");
}

#[test]
fn the_systems_policy_applies_whatever_the_users_own_policy_allows() {
    let server = Server::start();
    server.admin().publish(&Folder::server(""), "acme/a:1.0.0");
    let user = server.visitor().with("MCPDEPOT_POLICY", "own.toml");
    user.home.write("own.toml", format!("allowed_registries = ['{}']", server.host));
    user.run(&["run", "acme/a"]).ok();

    // The folder replaces /etc only for this one process.
    user.home.write("etc/mcpdepot/policy.toml", "allowed_registries = ['depot.example.com']");
    let mut start = user.program("unshare");
    start.args(["--map-root-user", "--mount", "sh", "-c"]);
    start.arg(r#"mount --bind etc /etc && exec "$0" run acme/a"#).arg(&user.binary);
    Outcome::of(&mut start, "")
        .fails("the policy in /etc/mcpdepot/policy.toml does not allow this");
}
