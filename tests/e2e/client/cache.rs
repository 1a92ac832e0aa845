//! `cache dir`, `verify` and `prune`, and damage to the cache.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

fn stage() -> (Server, User, Folder, PathBuf) {
    let (server, folder) =
        (Server::start(), Folder::with(&[("server.py", "right"), ("lib/a", "a")]));
    server.admin().publish(&folder, "acme/a:1.0.0");
    let user = server.visitor();
    let path = user.pull("acme/a");
    (server, user, folder, path)
}

/// Corrupts a file without changing its size or modification time, as a failing disk would.
fn rot(path: &Path) {
    let before = path.metadata().unwrap();
    fs::remove_file(path).unwrap();
    fs::write(path, vec![0; before.len() as usize]).unwrap();
    fs::File::open(path).unwrap().set_modified(before.modified().unwrap()).unwrap();
}

#[test]
fn verify_names_what_changed_and_the_next_pull_mends_it_offline() {
    let (_server, user, folder, path) = stage();
    assert!(path.starts_with(user.text(&["cache", "dir"], "path")));
    let damages: [(&dyn Fn(), &str); 3] = [
        (&|| rot(&path.join("server.py")), "server.py has changed"),
        (&|| fs::remove_file(path.join("lib/a")).unwrap(), "lib/a is missing"),
        (&|| fs::write(path.join("os.py"), "").unwrap(), "os.py was added"),
    ];
    for (damage, report) in damages {
        user.run(&["cache", "verify"]).ok();
        damage();
        user.run(&["cache", "verify"]).fails("damaged").prints(report).prints("acme/mcp/a:latest");
        user.run(&["pull", "acme/a", "--offline"]).ok();
        assert_eq!(snapshot(&path), snapshot(folder.path()));
    }
    assert!(snapshot(user.state("rescued")).keys().any(|path| path.ends_with("/os.py")));
}

#[test]
fn what_a_connector_wrote_into_one_of_its_own_files_is_saved_before_that_is_mended() {
    let (_server, user, _, path) = stage();
    fs::remove_file(path.join("lib/a")).unwrap();
    fs::write(path.join("lib/a"), "notes").unwrap();
    user.run(&["pull", "acme/a"]).ok().says("rescued");
    let rescued = snapshot(user.state("rescued")).into_values().filter(|what| what != "folder");
    assert_eq!(rescued.collect::<Vec<_>>(), [format!("{} false", digest("notes"))]);
}

#[test]
fn a_damaged_blob_is_found_and_fetched_again() {
    let (_server, user, _, _) = stage();
    for blob in user.cached("blobs") {
        rot(&blob);
        user.run(&["cache", "verify"]).fails("damaged").prints(blob.to_str().unwrap());
        user.pull("acme/a");
        user.run(&["cache", "verify"]).ok();
    }
}

#[test]
fn what_a_power_cut_lost_is_found_without_being_asked() {
    let (_server, user, folder, path) = stage();
    user.cached("blobs").iter().chain([&path.join("server.py")]).for_each(|file| rot(file));
    fs::write(path.with_file_name("checked"), "an earlier boot").unwrap();
    assert_eq!(snapshot(user.pull("acme/a")), snapshot(folder.path()));

    user.cached("names")
        .iter()
        .chain([&path.with_file_name("inventory.json")])
        .for_each(|file| rot(file));
    assert_eq!(snapshot(user.pull("acme/a")), snapshot(folder.path()));
    user.run(&["cache", "verify"]).ok();
}

#[tokio::test]
async fn prune_removes_an_old_version_once_no_program_is_using_it() {
    let (server, user, _, old) = stage();
    let mut options = mcpdepot::Options::default();
    (options.home, options.offline) = (Some(user.state("")), true);
    let reference = format!("{}/acme/mcp/a", server.host).parse().unwrap();
    let in_use = mcpdepot::Client::new(options).unwrap().pull(&reference).await.unwrap();
    assert_eq!(in_use.path, old);

    server.admin().publish(&Folder::connector("new"), "acme/a:2.0.0");
    let new = user.pull("acme/a");
    assert_eq!(user.json(&["cache", "prune"])["in_use"], 1);
    assert!(old.exists());
    drop(in_use);
    // A process that another test is just starting may hold a copy of the lock for a moment.
    eventually("the old version is pruned", || user.json(&["cache", "prune"])["trees"] == 1);
    assert!(!old.exists() && new.exists());
    user.run(&["pull", "acme/a", "--offline"]).ok();

    user.run(&["cache", "prune", "--all"]).ok();
    assert!(
        ["blobs", "trees", "names", "locks", "tmp"]
            .iter()
            .all(|folder| user.cached(folder).is_empty())
    );
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_tree_that_a_running_connector_has_written_in_is_not_replaced_under_it() {
    let server = Server::start();
    let user = server.admin();
    user.publish(&Folder::server(""), "acme/a:1.0.0");
    let (used, pristine) = (user.pull("acme/a"), snapshot(user.pull("acme/a")));
    let mut host = Host::of(user.command(&["run", "acme/a"]));
    let mut run = |command: &str| {
        let answer =
            host.ask("tools/call", json!({ "name": "sh", "arguments": { "run": command } }));
        assert_eq!(answer["result"]["isError"], false, "{answer}");
    };
    run("chmod u+w $here; echo early >> $here/notes");

    let fresh = user.pull("acme/a");
    assert_eq!(snapshot(&fresh), pristine);
    user.run(&["cache", "prune"]).ok();
    assert_eq!(user.inside("acme/a", "echo $here"), fresh.to_str().unwrap());
    run("echo late >> $here/notes");
    assert_eq!(std::fs::read_to_string(used.join("notes")).unwrap(), "early\nlate\n");

    host.finish();
    user.run(&["pull", "acme/a"]).ok().says("rescued");
    assert_eq!(files_holding("early\nlate", &user.state("rescued")).len(), 1);
    user.run(&["cache", "prune"]).ok();
    user.run(&["cache", "verify"]).ok();
    assert_eq!(user.cached("trees").len(), 1);
}
