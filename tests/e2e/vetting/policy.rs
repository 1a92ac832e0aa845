//! The company's policy on a machine. `tests/interop/vetting.rs` covers the system's own file.

use super::*;

fn under(user: User, policy: &str) -> User {
    user.home.write("policy.toml", policy);
    let path = user.home.join("policy.toml").display().to_string();
    user.with("MCPDEPOT_POLICY", &path)
}

const RUN: [&str; 2] = ["run", "acme/a:1.1.0"];

#[test]
fn a_registry_that_is_not_allowed_is_not_contacted_and_its_cached_connectors_stop() {
    let (server, _) = stage();
    let (front, folder) = (Front::of(&server), version(""));
    let user = always_asking(User::of(&front.host), "");
    user.run(&RUN).ok();
    front.take_requests();
    let allowed = format!("allowed_registries = ['{}']", server.host);
    let user = under(user, &allowed);
    for command in [&RUN[..], &["pull", "acme/a"]] {
        user.run(command).fails("is not among the allowed registries");
    }
    assert_eq!(front.take_requests().len(), 0);
    user.run(&["add", "acme/a:1.0.0"]).fails("is not among the allowed registries");
    user.run(&["run", &format!("{}/{NAME}", server.host)]).ok();
    user.run(&["run", folder.arg()]).fails("not from a folder");
    let user = under(user, &format!("{allowed}\nallow_folders = true"));
    user.run(&["run", folder.arg()]).ok();
    under(user, "allow_folders = false").run(&["run", folder.arg()]).fails("not from a folder");
}

#[test]
fn the_policys_keys_are_required_besides_the_users_and_replacing_one_stops_a_cached_copy() {
    let (server, _) = stage();
    let (user, author) = (server.visitor(), server.admin());
    let ([company, _], [own, own_public]) = (user.keygen("company"), user.keygen("own"));
    author.run(&["sign", "acme/a:1.1.0", "--key", &own]).ok();
    user.run(&["trust", "add", "acme", "--key", &own_public]).ok();
    let user = under(user, "require_signature = ['company.pub']");
    user.run(&RUN).fails("policy.toml");
    author.run(&["sign", "acme/a:1.1.0", "--key", &company]).ok();
    user.run(&RUN).ok();
    user.keygen("new");
    under(user, "require_signature = ['new.pub']").run(&RUN).fails("new.pub");
}

#[test]
fn replacing_a_projects_key_stops_the_copy_that_its_editors_start() {
    let (server, _) = stage();
    let user = server.visitor().working_in("project");
    let [key, _] = user.keygen("old");
    server.admin().run(&["sign", "acme/a:1.1.0", "--key", &key]).ok();
    let describe = |key: &str| {
        let text = format!(
            "[trust]\nacme = ['{key}']\n[connectors.a]\nref = '{}/{NAME}:1.1.0'",
            server.host
        );
        user.home.write("project/mcpdepot.toml", text);
    };
    describe("old.pub");
    user.run(&["sync", "--host", "claude-code"]).ok();
    let start = || {
        Outcome::of(user.entry("project/.mcp.json", "a").current_dir(user.home.join("project")), "")
    };
    start().ok();
    user.keygen("new");
    describe("new.pub");
    start().fails("new.pub");
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn required_confinement_applies_to_a_connector_that_asks_for_none() {
    let (server, _) = stage();
    let user = server.visitor();
    user.home.write("diary", "private");
    let read = format!("cat {}/diary 2>/dev/null; true", user.home.arg());
    assert_eq!(user.inside("acme/a", &read), "private");
    assert_eq!(under(user, "require_confinement = true").inside("acme/a", &read), "");
}

#[test]
fn a_versions_age_counts_from_the_origins_time_which_its_publisher_cannot_set() {
    let (server, bad) = stage();
    let user = under(server.visitor(), "min_release_age = '7d'").working_in("project");
    user.run(&RUN).fails("must be at least 7days old");
    let early = forged(json!({ "published": { &bad: "2020-01-01T00:00:00Z" } }));
    for role in ["publisher", "owner"] {
        server.api_as(&member(&server, role, role)).push(NAME, STATUS, &early).is(201);
    }
    user.run(&RUN).fails("must be at least 7days old");

    server.api().push(NAME, STATUS, &early).is(201);
    user.run(&RUN).ok();
    server.admin().publish(&version("too new"), "acme/a:1.2.0");
    user.run(&["add", "acme/a"]).ok();
    assert_eq!(files_holding(&bad, &user.home.join("project")), ["mcpdepot.lock"]);

    let copy = Server::start();
    copy.admin().run(&["mirror", &server.host, &copy.host]).ok();
    under(behind(&copy), "min_release_age = '7d'").run(&RUN).ok();
}

#[test]
fn an_unknown_time_fails_both_ages() {
    let registry = Front::serving(&Image::connector(""));
    for policy in ["min_release_age = '1s'", "max_revocation_age = '100y'"] {
        under(User::of(&registry.host), policy).run(&["pull", "acme/a:1.0.0"]).fails("unknown");
    }
}

#[test]
fn a_mirror_that_answers_does_not_make_an_old_list_of_revocations_fresh() {
    let ((origin, _), copy) = (stage(), Server::start());
    let mirror = || copy.admin().run(&["mirror", &origin.host, &copy.host]).ok();
    mirror();
    let user = under(behind(&copy), "max_revocation_age = '1h'");
    user.run(&RUN).ok();
    let user = under(user, "max_revocation_age = '1ms'");
    user.run(&RUN).fails("the origin registry last confirmed it at");
    user.run(&["run", "acme/a:1.1.0", "--offline"]).fails("must be at most 1ms old");

    // This one was filled by other means, so it takes itself for the origin.
    let (unmarked, _) = stage();
    under(behind(&unmarked), "max_revocation_age = '1h'").run(&RUN).fails("its age is unknown");
}

#[test]
fn a_policy_that_cannot_be_read_stops_every_start_and_doctor_shows_one_that_can() {
    let ((server, _), folder) = (stage(), version(""));
    let mut user = server.visitor();
    user.run(&RUN).ok();
    let faults = [
        ("min_release_age = 7", "policy.toml:1"),
        ("require_confinment = true", "require_confinement"),
        ("require_signature = []", "lists no key"),
        ("require_signature = ['absent.pub']", "absent.pub"),
        ("format = 2", "newer mcpdepot"),
    ];
    for (policy, cause) in faults {
        user = under(user, policy);
        for command in [&RUN[..], &["run", folder.arg()], &["doctor"]] {
            user.run(command).fails("the policy cannot be read").says(cause);
        }
    }
    user = under(user, "max_revocation_age = '1h'");
    user.run(&["doctor"]).ok().prints("policy.toml is in force").prints("max_revocation_age: 1h");
    assert_eq!(user.json(&["doctor"])[0]["policy"][0]["max_revocation_age"], "1h");
    std::fs::remove_file(user.home.join("policy.toml")).unwrap();
    user.run(&RUN).fails("there is no such file");
}
