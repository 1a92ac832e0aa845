//! `pull`, `show`, `list` and `remove`.

use crate::support::*;

#[test]
fn a_cached_digest_needs_no_network_and_offline_serves_a_cached_tag() {
    let server = Server::start();
    let digest = server.admin().publish(&Folder::connector("a"), "acme/a:1.0.0");
    let front = Front::of(&server);
    let user = User::of(&front.host);
    user.run(&["pull", "acme/a", "--offline"]).fails("not in the cache");
    let path = user.pull("acme/a");
    front.inject(|_, reply| *reply = Reply::new(503, ""));
    assert_eq!(user.pull(&format!("acme/a@{digest}")), path);
    front.inject(|_, _| {});
    front.take_requests();

    assert_eq!(user.text(&["pull", "acme/a", "--offline"], "digest"), digest);
    assert_eq!(user.text(&["show", "acme/a", "--offline"], "digest"), digest);
    assert_eq!(front.take_requests().len(), 0);
    user.pull("acme/a");
    assert!(front.take_requests().iter().all(|request| !request.path.contains("/blobs/")));
}

#[test]
fn parallel_pulls_download_once_and_all_succeed() {
    let (server, folder) = (Server::start(), Folder::connector("a"));
    (0..200).for_each(|n| folder.write(&format!("lib/{n}"), noise(n, 5000)));
    server.admin().publish(&folder, "acme/a:1.0.0");
    let front = Front::of(&server);
    let user = User::of(&front.host);
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert_eq!(snapshot(user.pull("acme/a")), snapshot(folder.path())));
        }
    });
    assert_eq!(
        front.take_requests().iter().filter(|request| request.path.contains("/blobs/")).count(),
        2
    );
}

#[test]
fn an_unsafe_archive_from_a_careless_registry_leaves_nothing_behind() {
    let outside = Folder::empty();
    let through = tar().file("fine", "").link("out", outside.arg()).file("out/x", "");
    for (archive, entry) in
        [(through, "\"out/x\""), (tar().file("../../../../x", ""), "\"../../../../x\"")]
    {
        let user = User::of(&Front::serving(&Image::with_code(archive.gz())).host);
        user.run(&["pull", "acme/a"]).fails(entry);
        assert!(
            ["blobs", "trees", "names", "tmp"].iter().all(|folder| user.cached(folder).is_empty())
        );
        assert!(snapshot(outside.path()).is_empty());
    }
}

#[test]
fn ollamas_artifact_pulls_and_its_start_is_worked_out() {
    let config = (
        "application/vnd.docker.container.image.v1+json",
        r#"{"name":"time","description":"Tells it"}"#,
    );
    let layer = tar().folder(".").file("mcp.json", "{}").file("server.py", "now()").gz();
    let image = Image::new(config, ("application/vnd.ollama.image.mcp", layer));
    let server = Server::start();
    let docker = json!("application/vnd.docker.distribution.manifest.v2+json");
    server.api().push("library/mcp/time", "latest", &image.set("mediaType", docker)).is(201);

    let user = server.visitor();
    let shown = user.json(&["show", "time"]);
    assert_eq!(
        (&shown["description"], &shown["command"]),
        (&json!("Tells it"), &json!(["python3", "${root}/server.py"]))
    );
    assert_eq!(std::fs::read(user.pull("time").join("server.py")).unwrap(), b"now()");
}

#[test]
fn an_index_gives_this_machines_variant_or_says_which_there_are() {
    let server = Server::start();
    let (api, user) = (server.api(), server.visitor());
    let variant = |os: &str, cpu: &str| {
        let image = Image::connector(&format!("{os}/{cpu}"));
        api.push("acme/mcp/a", "", &image).is(201);
        let mut descriptor = image.descriptor();
        descriptor["platform"] = json!({ "os": os, "architecture": cpu });
        descriptor
    };
    let mut variants = vec![variant("plan9", "mips")];
    api.push("acme/mcp/a", "far", &Image::index(&variants)).is(201);
    user.run(&["pull", "acme/a:far"]).fails("variants are: plan9/mips");

    variants.extend(
        ["linux", "darwin", "windows"]
            .iter()
            .flat_map(|os| ["amd64", "arm64"].map(|cpu| variant(os, cpu))),
    );
    let index = Image::index(&variants);
    api.push("acme/mcp/a", "1.0.0", &index).is(201);
    let chosen = std::fs::read_to_string(user.pull("acme/a").join("server.py")).unwrap();
    assert!(
        chosen.ends_with(if cfg!(target_arch = "x86_64") { "amd64" } else { "arm64" }),
        "{chosen}"
    );
    user.run(&["cache", "prune"]).ok();
    assert_eq!(user.text(&["pull", "acme/a", "--offline"], "digest"), index.digest());
}

#[test]
fn what_this_client_cannot_use_is_refused_by_name() {
    let future = ("application/vnd.mcpdepot.config.v1+json", r#"{"needs":["wasm"]}"#);
    let future = Image::new(future, ("application/vnd.mcpdepot.code.v1.mcp", tar().gz()));
    let mut huge = Image::connector("");
    huge.manifest["layers"][0]["size"] = json!(5u64 << 30);
    let wordy = Image::connector("").set("padding", json!("x".repeat(4 << 20)));
    for (image, why) in [
        (Image::plain("text"), "is not a connector"),
        (future, "upgrade mcpdepot"),
        (huge, "limits.blob_size"),
        (wordy, "limits.document_size"),
    ] {
        let user = User::of(&Front::serving(&image).host);
        user.run(&["pull", "acme/a"]).fails(why);
        assert!(user.cached("trees").is_empty());
    }
}

#[test]
fn a_setting_changes_a_limit() {
    let user = User::of(&Front::serving(&Image::connector("12345")).host);
    user.home.write("state/settings.toml", "[limits]\nunpacked_size = 4");
    user.run(&["pull", "acme/a"]).fails("limits.unpacked_size");
    user.home.write("state/settings.toml", "[limits]\nunpacked_size = '1 KiB'");
    user.pull("acme/a");
}

#[test]
fn a_publishers_text_cannot_drive_the_terminal() {
    let server = Server::start();
    let description = "a\u{1b}[2J\u{9b}\u{202e}\nDigest fake";
    let package = json!({ "description": description }).to_string();
    server
        .admin()
        .publish(&Folder::with(&[("package.json", &package), ("index.js", "")]), "acme/a:1.0.0");
    let user = server.visitor();
    user.pull("acme/a");
    for args in [&["show", "acme/a"][..], &["list"], &["list", "--json"]] {
        let shown = user.run(args).ok().prints("[2J").stdout;
        assert!(
            !shown.contains(['\u{1b}', '\u{9b}', '\u{202e}']) && !shown.contains("\nDigest fake"),
            "{shown:?}"
        );
    }
    assert_eq!(user.json(&["list"])[0]["description"], description);
}

#[test]
fn remove_frees_only_what_no_other_name_needs() {
    let server = Server::start();
    server.admin().publish(&Folder::connector("a"), "acme/a:1.0.0");
    let user = server.visitor();
    let path = user.pull("acme/a:1.0.0");
    user.run(&["remove", "acme/a"]).fails("acme/mcp/a:1.0.0");
    user.pull("acme/a");
    assert_eq!(user.json(&["list"]).as_array().unwrap().len(), 2);

    user.run(&["remove", "acme/a"]).ok();
    assert!(path.exists());
    user.run(&["remove", "acme/a:1.0.0"]).ok();
    assert_eq!(user.json(&["list"]), json!([]));
    assert!(!path.exists() && user.cached("blobs").is_empty());
}
