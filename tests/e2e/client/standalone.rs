//! `pull --into`.

use std::collections::BTreeMap;
use std::fs;

use crate::support::*;

const RECORD: &str = ".mcpdepot-files.json";

/// Sets up two versions. Between them, files are added and removed, a file becomes a folder, and a
/// folder becomes a file.
fn stage() -> (Server, User, [Folder; 2]) {
    let one =
        Folder::with(&[("server.py", "1"), ("same", ""), ("old/a", ""), ("x", ""), ("y/a", "")]);
    let two =
        Folder::with(&[("server.py", "2"), ("same", ""), ("new", ""), ("x/a", ""), ("y", "")]);
    if cfg!(unix) {
        symlink("same", one.join("link")).unwrap();
        symlink("new", two.join("link")).unwrap();
    }
    let server = Server::start();
    server.admin().publish(&one, "acme/a:1.0.0");
    server.admin().publish(&two, "acme/a:2.0.0");
    let user = server.visitor();
    (server, user, [one, two])
}

fn pull(user: &User, version: &str, into: &Folder) -> Outcome {
    user.run(&["pull", &format!("acme/a:{version}"), "--into", into.arg(), "--json"])
}

fn content(folder: &Folder) -> BTreeMap<String, String> {
    let is_ours = |path: &str| path == RECORD || (cfg!(windows) && path == ".mcpdepot-lock");
    snapshot(folder.path()).into_iter().filter(|(path, _)| !is_ours(path)).collect()
}

#[test]
fn the_copy_follows_each_version_and_outlives_the_cache() {
    let ((_server, user, [one, two]), into) = (stage(), Folder::empty());
    for (version, files) in [("1.0.0", &one), ("2.0.0", &two), ("1.0.0", &one)] {
        let result = pull(&user, version, &into).json();
        assert_eq!((&result["path"], &result["changed"]), (&json!(into.arg()), &json!(true)));
        user.run(&["cache", "prune", "--all"]).ok();
        assert_eq!(content(&into), snapshot(files.path()));
    }
}

#[test]
fn nothing_is_written_when_nothing_changed_and_a_damaged_copy_is_mended() {
    let ((_server, user, [one, _]), into) = (stage(), Folder::empty());
    pull(&user, "1.0.0", &into).ok();
    let write_times = || {
        ["server.py", RECORD].map(|name| into.join(name).metadata().unwrap().modified().unwrap())
    };
    let before = write_times();
    assert_eq!(pull(&user, "1.0.0", &into).json()["changed"], false);
    assert_eq!(write_times(), before);

    into.write("server.py", "9");
    fs::remove_file(into.join("old/a")).unwrap();
    pull(&user, "1.0.0", &into).ok();
    assert_eq!(content(&into), snapshot(one.path()));
}

#[test]
fn other_files_are_left_alone_even_inside_a_folder_of_ours() {
    let ((_server, user, _), into) = (stage(), Folder::with(&[("mine", "keep")]));
    pull(&user, "1.0.0", &into).ok();
    into.write("old/mine", "keep");
    pull(&user, "2.0.0", &into).ok();
    assert!(
        into.join("mine").exists()
            && into.join("old/mine").exists()
            && !into.join("old/a").exists()
    );
}

#[test]
fn a_file_in_the_way_stops_the_update_before_it_starts() {
    let (_server, user, _) = stage();
    for (mine, blocked) in [("new", "new"), ("y/mine", "y")] {
        let into = Folder::empty();
        pull(&user, "1.0.0", &into).ok();
        into.write(mine, "keep");
        let before = snapshot(into.path());
        pull(&user, "2.0.0", &into)
            .fails(&format!("{}{blocked} is in the way", std::path::MAIN_SEPARATOR));
        assert_eq!(snapshot(into.path()), before);
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs symbolic links")]
fn neither_a_planted_link_nor_a_forged_record_reaches_outside() {
    let ((_server, user, [_, two]), into) = (stage(), Folder::empty());
    let outside = Folder::with(&[("a", "keep")]);
    let before = snapshot(outside.path());
    pull(&user, "1.0.0", &into).ok();
    fs::remove_dir_all(into.join("old")).unwrap();
    symlink(outside.path(), into.join("old")).unwrap();
    let mut record: Value = serde_json::from_slice(&fs::read(into.join(RECORD)).unwrap()).unwrap();
    record["paths"].as_array_mut().unwrap().push(json!(outside.join("a")));
    into.write(RECORD, record.to_string());

    pull(&user, "2.0.0", &into).ok();
    assert_eq!((snapshot(outside.path()), content(&into)), (before, snapshot(two.path())));
}
