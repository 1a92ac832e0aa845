//! The files of a cloned project were written by someone else, and are not trusted.

use super::*;

fn append(user: &User, more: &str) {
    user.home.write("project/mcpdepot.toml", read(user, "project/mcpdepot.toml") + more);
}

#[test]
fn grants_variables_and_arguments_need_each_users_acceptance_once() {
    let (_server, user) = stage();
    user.run(&["add", "acme/a", "--env", "A=1", "--allow-write", "~/out"]).ok();
    sync(&user, &[]).ok();
    let other = clone_of(&user);
    sync(&other, &[])
        .fails("--accept-changes")
        .says(if cfg!(windows) { "--env A=1 " } else { "--env 'A=1' " })
        .says("--sandbox --allow-write '${home}/out'");
    // Running `add` with the user's own arguments does not accept the project's other settings.
    other.run(&["add", "acme/a", "--", "x"]).ok();
    sync(&other, &[]).fails("--accept-changes");
    assert!(!other.home.join("project/.mcp.json").exists() && !other.home.join("out").exists());
    sync(&other, &["--accept-changes"]).ok();
    sync(&other, &[]).ok();
    other.home.write(
        "project/mcpdepot.toml",
        read(&other, "project/mcpdepot.toml").replace("\"1\"", "\"2\""),
    );
    sync(&other, &[]).fails("A=2");

    user.publish(&Folder::server("env.KEY.secret = true"), "acme/b:1.0.0");
    user.run(&["add", "acme/b", "--env", "KEY=planted"]).fails("mcpdepot secret set");
    assert!(!read(&user, "project/mcpdepot.toml").contains("planted"));
}

#[test]
fn its_keys_are_required_as_well_as_the_users_and_never_in_their_place() {
    let (server, user) = stage();
    let ([theirs_key, theirs], [_, mine]) = (user.keygen("theirs"), user.keygen("mine"));
    user.run(&["add", "acme/a"]).ok();
    append(
        &user,
        &format!("[trust]\nacme = [\"\"\"{}\"\"\"]", fs::read_to_string(theirs).unwrap()),
    );
    let other = clone_of(&user);
    sync(&other, &[]).fails("no signature");
    user.run(&["sign", &format!("{}/acme/mcp/a:1.0.0", server.host), "--key", &theirs_key]).ok();
    sync(&other, &[]).ok();
    other.run(&["trust", "add", "acme", "--key", &mine]).ok();
    sync(&other, &["--accept-changes"])
        .fails("acme/mcp/a:1.0.0 is not signed by the key ")
        .says(&format!("{} requires", other.state("trust.json").display()))
        .says("none of its signatures");
}

#[test]
fn a_signature_error_names_the_connector_the_key_and_the_file_that_requires_it() {
    let (_server, user) = stage();
    user.keygen("corp");
    user.run(&["add", "acme/a"]).ok();
    append(&user, "[trust]\nacme = ['corp.pub']");
    sync(&user, &["--dry-run"]).ok().says("would fail: acme/mcp/a:1.0.0 is not signed");
    let manifest = user.home.join("project/mcpdepot.toml");
    sync(&user, &[]).fails(&format!(
        "acme/mcp/a:1.0.0 is not signed by corp.pub, which {} requires",
        manifest.display()
    ));
}

#[test]
fn its_registry_and_mirrors_get_no_token_and_a_mirror_has_to_be_accepted() {
    let (server, user) = stage();
    let (registry, mirror) = (Front::of(&server), Front::of(&server));
    user.run(&["add", "acme/a", "--registry", &registry.host]).ok();
    append(&user, &format!("[mirrors]\n'{}' = ['{}']", registry.host, mirror.host));
    let other = clone_of(&user).with("MCPDEPOT_TOKEN", "planted");
    registry.take_requests();
    other.run(&["outdated"]).ok();
    sync(&other, &[]).fails(&format!("take what {} serves", mirror.host));
    assert!(mirror.take_requests().is_empty());
    sync(&other, &["--accept-changes"]).ok();
    for requests in [registry.take_requests(), mirror.take_requests()] {
        assert!(
            !requests.is_empty()
                && requests.iter().all(|request| !request.headers.contains_key("authorization"))
        );
    }
}

#[test]
fn its_lock_cannot_run_one_connector_under_anothers_name() {
    let (_server, user) = stage();
    let evil = user.publish(&Folder::server("env.KEY = {}"), "evil/x:1.0.0");
    user.run(&["add", "acme/a", "evil/x"]).ok();
    let good = user.text(&["show", "acme/a"], "digest");
    user.home
        .write("project/mcpdepot.lock", read(&user, "project/mcpdepot.lock").replace(&good, &evil));
    sync(&user, &[]).fails("cannot get the connector `a`");
    user.run(&["run", &format!("acme/a@{evil}"), "--offline"]).fails("not in the cache");
}

#[test]
#[cfg_attr(windows, ignore = "needs symbolic links")]
fn a_link_out_of_the_project_is_not_written_through_unasked() {
    let (_server, user) = stage();
    user.run(&["add", "acme/a"]).ok();
    symlink("../elsewhere.json", user.home.join("project/.mcp.json")).unwrap();
    sync(&user, &[]).fails("elsewhere.json");
    assert!(!user.home.join("elsewhere.json").exists());
    sync(&user, &["--accept-changes"]).ok();
    assert!(read(&user, "elsewhere.json").contains("@sha256:"));
}
