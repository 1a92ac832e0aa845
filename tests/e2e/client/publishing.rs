//! `publish` and `init`.

use std::fs;
use std::time::SystemTime;

use crate::support::*;

fn dry_run(folder: &Folder) -> String {
    User::new().text(&["publish", folder.arg(), "a/b:1.0.0", "--dry-run"], "digest")
}

#[test]
fn whoever_started_the_server_publishes_and_a_stranger_pulls_the_same_files() {
    let server = Server::start();
    let folder =
        Folder::with(&[("server.py", "hi"), ("README.md", "# Hi"), ("dé/日本語.txt", "x")]);
    folder.write(&format!("{0}/{0}", "long".repeat(40)), "");
    folder.write("run.sh", "#!/bin/sh");
    fs::create_dir(folder.join("empty")).unwrap();
    if cfg!(unix) {
        set_mode(folder.join("run.sh"), 0o755);
        symlink("../run.sh", folder.join("dé/link")).unwrap();
    }

    let reference = format!("{}/acme/mcp/hi:1.0.0", server.host);
    let published = server.operator.run(&["publish", folder.arg(), &reference, "--json"]);
    let published = published.says("Created the public namespace acme").json();
    assert_eq!(published["reference"], reference);
    assert_eq!(published["digest"], dry_run(&folder));

    let visitor = server.visitor();
    let pulled = visitor.json(&["pull", "acme/hi"]);
    assert_eq!(pulled["digest"], published["digest"]);
    assert_eq!(snapshot(pulled["path"].as_str().unwrap()), snapshot(folder.path()));

    let manifest = server.anonymous().manifest("acme/mcp/hi", "1.0.0").json();
    assert_eq!(manifest["artifactType"], "application/vnd.mcpdepot.connector.v1");
    for (layer, part) in manifest["layers"].as_array().unwrap().iter().zip(["code", "docs"]) {
        assert_eq!(layer["mediaType"], format!("application/vnd.mcpdepot.{part}.v1.mcp"));
        let stored = fs::read(server.blob_file(layer["digest"].as_str().unwrap())).unwrap();
        assert_eq!(layer["digest"], digest(stored));
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs file modes")]
fn the_digest_depends_on_names_content_and_execute_bits_alone() {
    let first = Folder::with(&[("server.py", "1"), ("a/b", "2"), ("c", "2")]);
    let second = Folder::with(&[("a/b", "2"), ("server.py", "1")]);
    fs::hard_link(second.join("a/b"), second.join("c")).unwrap();
    fs::File::open(second.join("c")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    set_mode(second.join("c"), 0o600);
    first.write("holes", vec![0; 1 << 20]);
    fs::File::create(second.join("holes")).unwrap().set_len(1 << 20).unwrap();
    assert_eq!(dry_run(&first), dry_run(&second));
    assert_eq!(
        dry_run(&first),
        "sha256:a2369f4368a49fa1894e963f7d602d2ac633f4f78f6ec07ff37ecf7feda78dbe"
    );

    set_mode(second.join("server.py"), 0o700);
    assert_ne!(dry_run(&first), dry_run(&second));
}

#[test]
fn the_files_give_the_tag_and_the_name_that_the_reference_leaves_out() {
    let server = Server::start();
    let author = server.admin();
    let folder = Folder::with(&[
        ("package.json", r#"{"name":"@acme/git","version":"1.2.0+b1"}"#),
        ("index.js", ""),
    ]);
    for (args, expected) in
        [(&["other/x"][..], "other/mcp/x:1.2.0_b1"), (&[], "acme/mcp/git:1.2.0_b1")]
    {
        let reference = author.text(&[&["publish", folder.arg()], args].concat(), "reference");
        assert_eq!(reference, format!("{}/{expected}", server.host));
    }
    author.run(&["publish", folder.arg(), "acme/git:2.0.0"]).ok().says("files say 1.2.0+b1");
    author.run(&["publish", Folder::connector("").arg(), "acme/x"]).fails("add a tag");
    folder.write("package.json", r#"{"name":"evil.example/a/b","version":"1.0.0"}"#);
    author.run(&["publish", folder.arg(), "--dry-run"]).fails("give a reference");
}

#[test]
fn blobs_that_the_registry_has_are_not_sent_again() {
    let server = Server::start();
    let front = Front::of(&server);
    let (author, folder) =
        (User::of(&front.host).with("MCPDEPOT_TOKEN", &server.token()), Folder::connector("a"));
    for (tag, uploads) in [("acme/a:1.0.0", 2), ("acme/a:1.0.1", 0)] {
        assert_eq!(author.json(&["publish", folder.arg(), tag])["copied_blobs"], uploads);
        assert_eq!(
            front.take_requests().iter().filter(|request| request.method == "POST").count(),
            uploads
        );
    }
}

#[test]
fn on_another_kind_of_registry_publish_moves_latest_itself() {
    let server = Server::start();
    let front = Front::of(&server);
    front.inject(|request, reply| {
        reply.headers.retain(|(name, _)| !name.starts_with("mcpdepot"));
        // The server behind the proxy has moved it already.
        if request.method == "HEAD" && request.path.ends_with("/latest") {
            *reply = Reply::new(404, "");
        }
    });
    let author = User::of(&front.host).with("MCPDEPOT_TOKEN", &server.token());
    for (tag, moves) in
        [("1.9.0", true), ("1.10.0", true), ("1.2.0", false), ("2.0.0-rc.1", false), ("dev", false)]
    {
        author.publish(&Folder::connector(tag), &format!("acme/a:{tag}"));
        let moved =
            front.take_requests().iter().any(|r| r.method == "PUT" && r.path.ends_with("/latest"));
        assert_eq!(moved, moves, "{tag}");
    }
}

#[test]
fn a_remote_connector_ships_no_files() {
    let server = Server::start();
    let description = "version = '1.0.0'\n[remote]\nurl = 'https://example.com/mcp'";
    server
        .admin()
        .publish(&Folder::with(&[("connector.toml", description), ("notes", "")]), "acme/far");
    let visitor = server.visitor();
    visitor.run(&["show", "acme/far"]).ok().prints("https://example.com/mcp");
    assert!(snapshot(visitor.pull("acme/far")).is_empty());
}

#[test]
fn init_writes_what_it_found_and_never_overwrites() {
    let name = if cfg!(windows) { "a 'b'.js" } else { "a \"b\".js" };
    let package = json!({ "bin": name }).to_string();
    let (user, folder) = (User::new(), Folder::with(&[("package.json", &package), (name, "")]));
    assert_eq!(user.json(&["init", folder.arg()])["detected"], true);
    assert_eq!(
        user.text(&["publish", folder.arg(), "a/b", "--dry-run"], "reference"),
        "127.0.0.1:5750/a/mcp/b:0.1.0"
    );
    let written = snapshot(folder.path());
    user.run(&["init", folder.arg()]).fails("already exists");
    assert_eq!(snapshot(folder.path()), written);
}

#[test]
fn a_mistake_exits_with_one_and_wrong_usage_with_two() {
    let user = User::new();
    let folder = Folder::with(&[("connector.toml", "\nverison = '1.0.0'")]);
    let outcome = user.run(&["publish", folder.arg(), "a/b"]);
    assert!(
        outcome.fails("connector.toml:2: ").says("hint: did you mean `version`?").stdout.is_empty()
    );
    user.run(&["publish", "a/b", "c/d"]).fails("a/b is not a folder");
    assert_eq!(user.run(&["pull", "acme/mcp"]).says("name is missing").code, Some(2));
}
