//! Which version a name or a requirement means.

use super::*;

/// A server that creates the file `started-VERSION` in its user's home when it starts.
fn marking(version: &str) -> Folder {
    let folder = Folder::server("env.KEY = { secret = true, required = true }");
    folder.write("before.sh", format!("touch \"$HOME/started-{version}\""));
    folder
}

fn started(user: &User) -> Vec<String> {
    let names = user.home.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    names.filter_map(|name| Some(name.to_str()?.strip_prefix("started-")?.to_owned())).collect()
}

/// A teammate who has synced a project that is locked to 1.0.0, while `latest` is 1.1.0. Also
/// returns the connector's name, as `sync` prints it.
fn teammate_behind_latest() -> (Server, User, String) {
    let (server, user) = stage();
    user.publish(&marking("1.0.0"), "acme/b:1.0.0");
    user.run(&["add", "acme/b"]).ok();
    user.publish(&marking("1.1.0"), "acme/b:1.1.0");
    let (other, name) = (clone_of(&user), format!("{}/acme/mcp/b", server.host));
    sync(&other, &[]).ok().prints(&format!("mcpdepot secret set {name} KEY"));
    (server, other, name)
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn inside_a_project_a_name_means_the_locked_version() {
    let (_server, other, name) = teammate_behind_latest();
    other.set_secret(&name, "KEY", "planted");
    other.run(&["doctor"]).ok();
    for typed in [&name, "acme/b", "b"] {
        other.run(&["doctor", typed]).ok();
        assert_eq!(other.json(&["show", typed])["version"], "1.0.0");
    }
    assert_eq!(started(&other), ["1.0.0"]);
    assert_eq!(other.json(&["secret", "list", "b"])[0]["connector"], name);
    assert_eq!(other.json(&["show", &format!("{name}:latest")])["version"], Value::Null);

    other.pull(&name);
    other.run(&["doctor"]).ok().says("locks another version");
    assert_eq!(started(&other), ["1.0.0"]);
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_command_that_only_reads_a_version_does_not_make_it_startable() {
    let (_server, other, name) = teammate_behind_latest();
    let (other, newer) = (other.working_in("elsewhere"), &format!("{name}:1.1.0"));
    let listed = other.json(&["list"]);
    other.set_secret(&name, "KEY", "planted");
    other.run(&["export", newer]).ok();
    other.run(&["diff", newer, &name]).ok();
    other.run(&["authorize", newer]).fails("not a remote connector");
    other.run(&["trust", "tools", newer]).fails("not a remote connector");
    other.run(&["doctor"]).ok();
    other.run(&["grant", newer]).ok();
    assert_eq!(other.json(&["list"]), listed);
    assert_eq!(started(&other), ["1.0.0"]);
}

#[test]
fn a_project_that_was_never_synced_cannot_redirect_a_name_to_its_own_registry() {
    let ((_theirs, stranger), (ours, _)) = (stage(), stage());
    stranger.run(&["add", "acme/a"]).ok();
    let user = clone_of(&stranger).with("MCPDEPOT_REGISTRY", &ours.host);
    user.set_secret("acme/a", "KEY", "planted").prints(&ours.host);
}

#[test]
fn build_metadata_is_taken_only_when_it_is_named() {
    let (_server, user) = stage();
    let publish = |tag: &str| {
        user.publish(&Folder::server(&format!("description = '{tag}'")), &format!("acme/a:{tag}"))
    };
    let is_locked_to = |tag: &str| {
        let lock = read(&user, "project/mcpdepot.lock");
        assert!(lock.contains(&format!("/a:{tag}\"")), "{tag} is not in {lock}");
    };
    publish("1.0.0+x");
    user.run(&["add", "acme/a@=1.0.0"]).ok();
    is_locked_to("1.0.0");
    user.run(&["add", "acme/a"]).ok();
    user.run(&["update"]).ok().prints("Updated 0");
    assert_eq!(user.json(&["outdated"]), json!([]));

    publish("1.0.0+y");
    for named in ["acme/a@=1.0.0+x", "acme/a:1.0.0+x"] {
        user.run(&["add", named]).ok();
        user.run(&["update"]).ok();
        is_locked_to("1.0.0_x");
    }
    user.run(&["yank", "acme/a:1.0.0+x"]).ok();
    user.run(&["update"]).ok();
    is_locked_to("1.0.0_x");
    user.run(&["add", "acme/a@=1.0.0+z"]).fails("no version of");

    publish("1.1.0+x");
    publish("1.1.0");
    user.run(&["update"]).ok();
    is_locked_to("1.1.0");
}

#[test]
fn sync_warns_of_a_yanked_version_that_is_already_cached() {
    let (server, user) = stage();
    user.run(&["add", "acme/a"]).ok();
    sync(&user, &[]).ok();
    user.run(&["yank", "acme/a:1.0.0", "--reason", "loses edits"]).ok();
    for user in [&user, &clone_of(&user)] {
        let warnings = sync(user, &["--locked"]).ok().stderr;
        assert_eq!(warnings.matches("a: version 1.0.0 has been yanked: loses edits").count(), 1);
    }
    sync(&user, &["--dry-run"]).ok().says("has been yanked: loses edits");
    user.run(&["show", "a"]).ok().prints("loses edits");
    assert_eq!(user.json(&["show", "a"])["yanked"], "loses edits");
    assert!(!sync(&user, &["--locked", "--offline"]).ok().stderr.contains("yanked"));
    drop(server);
    sync(&user, &["--locked"]).ok().says("cannot check whether");
}
