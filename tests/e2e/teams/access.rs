//! A connector never gets more access than the user has seen.

use super::*;

fn reading(variables: &str) -> Folder {
    Folder::server(&format!("permissions.read = ['${{env.DIR}}']\n{variables}"))
}

/// Gives `other` the files of `user`'s project, as `git pull` would.
fn git_pull(other: &User, user: &User) {
    for file in ["project/mcpdepot.toml", "project/mcpdepot.lock"] {
        other.home.write(file, read(user, file));
    }
}

#[test]
fn a_new_default_for_a_granted_path_is_a_change_of_permission() {
    let (server, user) = stage();
    let nested = |base| format!("env.DIR.default = '${{env.B}}/share'\nenv.B.default = '{base}'");
    for (name, old, new, shown) in [
        ("b", "env.DIR.default = '/usr'".into(), "env.DIR.default = '/var'".into(), "/var"),
        ("c", nested("/usr"), nested("/var"), "B defaults to /var"),
    ] {
        let name = &format!("acme/{name}");
        user.publish(&reading(&old), &format!("{name}:1.0.0"));
        user.run(&["add", name]).ok();
        user.pull(name);
        user.publish(&reading(&new), &format!("{name}:1.0.1"));
        user.run(&["update", name]).fails("its permissions change").prints(shown);
        user.run(&["pull", name]).ok().says("is now also granted").says(shown);
        user.run(&["show", &format!("{name}:1.0.1")]).ok().prints("read ${env.DIR} (DIR defaults");
    }
    let page = server.anonymous().get("/connectors/acme/mcp/b").is(200).body;
    assert!(String::from_utf8(page).unwrap().contains("(DIR defaults to /var)"));
}

#[test]
fn pull_warns_of_a_new_variable_since_it_is_taken_from_the_environment() {
    let (_server, user) = stage();
    user.pull("acme/a");
    user.publish(&Folder::server("env.AWS_SECRET_ACCESS_KEY = {}"), "acme/a:1.0.1");
    user.run(&["pull", "acme/a"]).ok().says("AWS_SECRET_ACCESS_KEY");
}

#[test]
fn sync_asks_when_a_teammate_locks_a_version_that_reaches_further() {
    for (wider, difference) in [
        ("", "no longer runs confined"),
        ("permissions.network = true", "is now also granted: network"),
        ("permissions = {}\nenv.TOKEN.secret = true", "TOKEN"),
    ] {
        let (_server, user) = stage();
        user.publish(&Folder::server("permissions = {}"), "acme/b:1.0.0");
        user.run(&["add", "acme/b"]).ok();
        let other = clone_of(&user);
        sync(&other, &[]).ok().prints("b runs confined: no network");
        assert!(!sync(&other, &[]).ok().stdout.contains("runs confined"));
        let (narrow_lock, listed) = (read(&user, "project/mcpdepot.lock"), other.json(&["list"]));

        user.publish(&Folder::server(wider), "acme/b:1.1.0");
        user.run(&["update", "--accept-changes"]).ok();
        sync(&user, &[]).ok();
        git_pull(&other, &user);
        sync(&other, &["--dry-run"]).ok().prints(difference);
        sync(&other, &["--locked"]).fails("--accept-changes").prints(difference);
        assert!(read(&other, "project/.mcp.json").contains("b:1.0.0@"));

        // The teammate's commit also changes the editor's file, which the editor reads by itself.
        other.home.write("project/.mcp.json", read(&user, "project/.mcp.json"));
        Outcome::of(&mut other.entry("project/.mcp.json", "b"), "").fails("mcpdepot sync");
        other.run(&["doctor", "b"]).fails("cannot be used").prints("mcpdepot sync");
        assert_eq!(other.json(&["list"]), listed);

        sync(&other, &["--locked", "--accept-changes"]).ok();
        assert_eq!(Host::of(other.entry("project/.mcp.json", "b")).tools(), ["sh"]);
        other.home.write("project/mcpdepot.lock", narrow_lock);
        sync(&other, &["--locked"]).ok();
    }
}

#[test]
fn sync_asks_when_the_project_stops_confining_a_connector_whatever_it_is_called() {
    let (_server, user) = stage();
    user.run(&["add", "acme/a", "--sandbox"]).ok();
    sync(&user, &[]).ok().prints("a runs confined");
    assert_eq!(user.json(&["doctor", "a"])[0]["confined"], json!([]));
    let unconfined = read(&user, "project/mcpdepot.toml").replace("permissions = {}", "");
    for manifest in [unconfined.clone(), unconfined.replace("connectors.a", "connectors.z")] {
        user.home.write("project/mcpdepot.toml", manifest);
        sync(&user, &[]).fails("--accept-changes").prints("no longer runs confined");
    }
}

#[test]
fn an_update_accepts_only_what_it_showed_and_a_refused_add_lists_nothing() {
    let (_server, user) = stage();
    user.publish(&Folder::server("permissions = {}"), "acme/b:1.0.0");
    user.run(&["add", "acme/b"]).ok();
    let (other, listed) = (clone_of(&user), user.json(&["list"]));
    sync(&other, &[]).ok();
    user.publish(&Folder::server(""), "acme/b:1.1.0");
    user.run(&["add", "acme/b"]).fails("its permissions change");
    assert_eq!(user.json(&["list"]), listed);

    user.run(&["update", "--accept-changes"]).ok();
    git_pull(&other, &user);
    user.publish(&Folder::server("description = 'newer'"), "acme/b:1.2.0");
    other.run(&["update"]).ok();
    sync(&other, &[]).fails("--accept-changes").prints("no longer runs confined");
}

#[test]
fn doctor_keeps_a_projects_confinement_when_it_runs_outside_that_project() {
    let (_server, user) = stage();
    user.run(&["add", "acme/a", "--sandbox"]).ok();
    let other = clone_of(&user);
    sync(&other, &["--accept-changes"]).ok();
    let reports = other.working_in("elsewhere").json(&["doctor"]);
    assert_eq!(reports[0]["confined"], json!([]), "{reports}");
}

/// Two people who have synced the confined `acme/b:1.0.0`. The first has since locked 1.1.0, which
/// is not confined.
fn widened_by_a_teammate() -> (Server, User, User) {
    let (server, user) = stage();
    user.publish(&Folder::server("permissions = {}"), "acme/b:1.0.0");
    user.run(&["add", "acme/b"]).ok();
    let other = clone_of(&user);
    sync(&other, &[]).ok();
    user.publish(&Folder::server(""), "acme/b:1.1.0");
    user.run(&["update", "--accept-changes"]).ok();
    (server, user, other)
}

#[test]
fn call_refuses_a_locked_digest_that_reaches_further_than_was_accepted() {
    let (server, user, other) = widened_by_a_teammate();
    git_pull(&other, &user);
    let locked = format!("{}/acme/mcp/b@{}", server.host, user.text(&["show", "b"], "digest"));
    other.run(&["call", &locked, "sh"]).fails("mcpdepot sync");
}

#[test]
fn a_second_clone_is_compared_with_what_was_accepted_in_the_first() {
    let (_server, user, other) = widened_by_a_teammate();
    for file in ["mcpdepot.toml", "mcpdepot.lock"] {
        other.home.write(&format!("clone/{file}"), read(&user, &format!("project/{file}")));
    }
    let other = other.working_in("clone");
    sync(&other, &[]).fails("--accept-changes").prints("no longer runs confined");
    sync(&other, &["--accept-changes"]).ok();
    sync(&other, &[]).ok();
}

#[test]
fn a_project_that_the_first_release_synced_is_compared_with_the_version_in_the_cache() {
    let (_server, user, other) = widened_by_a_teammate();
    // The first release recorded the project, but not the access of its connectors.
    let mut known: Value = serde_json::from_str(&read(&other, "state/projects.json")).unwrap();
    known.as_object_mut().unwrap().remove("access").unwrap();
    other.home.write("state/projects.json", known.to_string());
    git_pull(&other, &user);
    sync(&other, &[]).fails("--accept-changes").prints("no longer runs confined");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_version_that_neither_of_two_clones_has_accepted_starts_from_nowhere() {
    let (server, user, other) = tokio::task::block_in_place(widened_by_a_teammate);
    for file in ["mcpdepot.toml", "mcpdepot.lock"] {
        other.home.write(&format!("clone/{file}"), read(&other, &format!("project/{file}")));
    }
    let other = other.working_in("clone");
    sync(&other, &[]).ok();
    git_pull(&other, &user);
    other.home.write("clone/mcpdepot.lock", read(&user, "project/mcpdepot.lock"));

    let locked = format!("{}/acme/mcp/b@{}", server.host, user.text(&["show", "b"], "digest"));
    let other = other.working_in("elsewhere");
    other.run(&["run", &locked]).fails("mcpdepot sync");
    let client = crate::embedding::client_of(&other, &server, &server.token());
    let launched = client.launch(&locked.parse().unwrap(), Default::default()).await;
    assert_eq!(launched.unwrap_err().kind(), mcpdepot::ErrorKind::Untrusted);

    let other = other.working_in("project");
    sync(&other, &["--accept-changes"]).ok();
    other.working_in("elsewhere").run(&["run", &locked]).ok();
}

#[test]
fn a_new_host_is_a_change_of_permission_wherever_one_is_shown() {
    let (server, user) = stage();
    let version = |network: &str, number: &str| {
        let folder = Folder::server(&format!("permissions.network = {network}"));
        user.publish(&folder, &format!("acme/b:{number}"));
    };
    version("['a.test']", "1.0.0");
    user.run(&["add", "acme/b"]).ok();
    let other = clone_of(&user);
    sync(&other, &[]).ok().prints("b runs confined: network a.test");

    version("['a.test', 'b.test']", "1.1.0");
    user.run(&["diff", "acme/b:1.0.0", "acme/b:1.1.0"]).prints("+ permission network b.test");
    user.run(&["update"]).fails("its permissions change").prints("network b.test");
    user.run(&["update", "--accept-changes"]).ok();
    git_pull(&other, &user);
    sync(&other, &[]).fails("--accept-changes").prints("is now also granted: network b.test");
    for (query, shown) in [
        ("", "<code>network a.test</code>"),
        ("?from=1.0.0&version=1.1.0", "+ permission network b.test"),
    ] {
        let page = server.anonymous().get(&format!("/connectors/acme/mcp/b{query}")).is(200);
        let page = String::from_utf8(page.body).unwrap();
        assert!(page.contains(shown) && !page.contains("no network"), "{page}");
    }
}

#[test]
fn a_project_grants_hosts_and_can_require_a_sandbox_for_one_connector_or_for_all() {
    let (_server, user) = stage();
    let hosts = "--allow-network=A.test,${env.URL}";
    user.run(&["add", "acme/a", "--require-sandbox", hosts]).ok();
    let manifest = read(&user, "project/mcpdepot.toml");
    let written =
        "require_sandbox = true\npermissions = { network = [\"a.test\", \"${env.URL}\"] }";
    assert!(manifest.contains(written), "{manifest}");
    sync(&user, &[]).ok().prints("a runs confined: network a.test, network ${env.URL}");

    let for_all = |own| format!("require_sandbox = true\n{}", manifest.replace(written, own));
    for (manifest, is_required) in
        [(manifest.clone(), true), (for_all(""), true), (for_all("require_sandbox = false"), false)]
    {
        user.home.write("project/mcpdepot.toml", manifest);
        sync(&user, &["--accept-changes"]).ok();
        assert_eq!(read(&user, "project/.mcp.json").contains("--require-sandbox"), is_required);
        let mut entry = user.entry("project/.mcp.json", "a");
        if cfg!(windows) && is_required {
            Outcome::of(&mut entry, "").fails("cannot prevent");
        } else {
            assert_eq!(Host::of(entry).tools(), ["sh"]);
        }
        let reports: Value = user.run(&["doctor", "a", "--json"]).stdout.parse().unwrap();
        assert_eq!(reports[0]["confined"].is_array(), is_required);
    }
}
