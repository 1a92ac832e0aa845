//! Vetting on the web pages: dependencies, reviews, yanks and revocations.

use super::advisories::{containing, import, record};
use super::*;

const PAGE: &str = "/connectors/acme/mcp/a";

#[test]
fn a_page_lists_packages_licences_and_findings_and_never_calls_the_unchecked_clean() {
    let server = Server::start();
    server
        .api()
        .push(NAME, "1.0.0", &containing(&["zod@4.1.12", "a/node_modules/zod@3.0.0"]))
        .is(201);
    let (web, path) = (server.anonymous(), format!("{PAGE}?version=1.0.0&view=dependencies"));
    web.get(&path)
        .is(200)
        .shows("2 packages")
        .shows("MIT")
        .shows("has not been checked")
        .lacks("No advisory");

    import(&server, &record("GHSA-other", "left-pad", "2.0.0", "LOW"));
    web.get(&path).shows("No advisory concerns").lacks("has not been checked");
    import(&server, &record("GHSA-hole", "zod", "4.0.0", "HIGH"));
    web.get(&path).shows("1 finding").shows("GHSA-hole").shows("zod@3.0.0").shows("fixed in 4.0.0");
    eventually("the connector's page warns", || {
        String::from_utf8_lossy(&web.get(PAGE).body).contains("1 known problem")
    });

    let later = tar().file("package.json", r#"{"dependencies":{"zod":"3"}}"#).gz();
    server.api().push(NAME, "2.0.0", &Image::with_code(later)).is(201);
    web.get(&format!("{PAGE}?view=dependencies"))
        .shows("Not checked: its dependencies are installed when");
}

/// The lines that the page for comparing `acme/a` 1.0.0 with `version` lists.
fn compared_lines(server: &Server, version: &str) -> Vec<String> {
    let page = server.anonymous().get(&format!("{PAGE}?from=1.0.0&version={version}")).is(200);
    let html = String::from_utf8(page.lacks("not complete").body).unwrap();
    let list = html.split(r#"<div class="diff">"#).nth(1).unwrap().split("</div></div>").next();
    let text = |line: &str| {
        let text: String = line.split('<').filter_map(|it| Some(it.split_once('>')?.1)).collect();
        text.replace("&#34;", "\"")
    };
    list.unwrap().split("</div>").map(text).collect()
}

#[test]
fn the_comparison_page_and_diff_list_the_same_lines() {
    let server = Server::start();
    let admin = server.admin().probing();
    for (tag, access, tool, zod) in [
        ("1.0.0", "read", "find", "3.0.0"),
        ("1.1.0", "write", "wipe", "4.0.0"),
        ("1.2.0", "read", "find", "3.0.0"),
    ] {
        let folder = Folder::with_tools(
            &format!("permissions.{access} = ['~/notes']"),
            &[(tool, "Does it")],
        );
        let package = json!({ "name": "zod", "version": zod });
        folder.write("node_modules/zod/package.json", package.to_string());
        folder.write("node_modules/alias/package.json", package.to_string());
        let metadata = format!("Name: Py_Thing\nVersion: {zod}\n");
        folder.write(&format!("lib/.pydeps/py_thing-{zod}.dist-info/METADATA"), metadata);
        folder.write("node_modules/zod/index.js", tag);
        folder.write(&format!("lib/{tool}.js"), "");
        folder.write("same.js", "");
        admin.publish(&folder, &format!("acme/a:{tag}"));
    }
    for (version, line) in [
        ("1.1.0", "+ file lib/wipe.js"),
        ("1.1.0", "~ dependency alias"),
        ("1.1.0", "files inside dependencies are not compared"),
        ("1.1.0", "~ dependency py-thing"),
        ("1.2.0", "~ file node_modules/zod/index.js"),
    ] {
        let diff = admin.run(&["diff", "acme/a:1.0.0", &format!("acme/a:{version}")]).ok();
        let diff = diff.prints(line).stdout;
        assert_eq!(compared_lines(&server, version), Vec::from_iter(diff.lines()));
    }
}

#[test]
fn a_comparison_follows_links_and_modes_and_says_when_there_are_too_many_files() {
    let server = Server::start();
    let push = |tag, layer: RawTar| server.api().push(NAME, tag, &Image::with_code(layer.gz()));
    let start = || tar().file("a", "1").file("b", "2");
    push("1.0.0", start().file("copy", "1").link("link", "a").file("run", "")).is(201);
    let changed = start().hard_link("copy", "a").link("link", "b").folder("empty");
    push("1.1.0", changed.entry(::tar::EntryType::Regular, 0o755, "run", b"")).is(201);
    let diff = server.visitor().run(&["diff", "acme/a:1.0.0", "acme/a:1.1.0"]).ok().stdout;
    assert_eq!(diff, "~ file link\n~ file run\n");
    assert_eq!(compared_lines(&server, "1.1.0"), Vec::from_iter(diff.lines()));

    // Neither layer is too large alone. The connector's own files are still listed.
    let folders = |at| (0..10_001).fold(tar(), |layer, n| layer.folder(&format!("{at}/{n}")));
    let (mut large, deps) = (Image::with_code(folders("lib").gz()), folders("node_modules").gz());
    let layers = large.manifest["layers"].as_array_mut().unwrap();
    layers.push(descriptor("application/vnd.mcpdepot.deps.v1.mcp", &deps));
    large.blobs.push(deps);
    server.api().push(NAME, "2.0.0", &large).is(201);
    let page = server.anonymous().get(&format!("{PAGE}?from=1.0.0&version=2.0.0")).is(200);
    page.shows("This list is not complete").shows("could not be compared").shows("- file run");
}

#[test]
fn a_reviewer_sees_invisible_text_and_no_name_can_forge_a_line() {
    let server = Server::start();
    server.api().push(NAME, "1.0.0", &Image::with_code(tar().file("a", "").gz())).is(201);
    let code = tar().file("a", "ok\u{e0021}").file("r\u{202e}txt.sh", "").file("x\n- file y", "");
    let config = json!({ "tools": [{ "name": "find", "description": "Finds\u{e0068}\u{e0069}" }] });
    let image = Image::new(
        ("application/vnd.mcpdepot.config.v1+json", &config.to_string()),
        ("application/vnd.mcpdepot.code.v1.mcp", code.gz()),
    );
    server.api().push(NAME, "1.1.0", &image).is(201);
    let (lines, hidden) = (compared_lines(&server, "1.1.0"), r"Finds\u{e0068}\u{e0069}");
    for expected in [hidden, r"+ file r\u{202e}txt.sh", r"+ file x\n- file y"] {
        assert!(lines.iter().any(|line| line.ends_with(expected)), "{expected} {lines:?}");
    }
    server.anonymous().get(PAGE).shows(hidden).lacks("\u{e0068}");
    // Windows cannot unpack a name with a line break.
    if cfg!(unix) {
        let diff = server.visitor().run(&["diff", "--patch", "acme/a:1.0.0", "acme/a:1.1.0"]);
        diff.ok().prints(&lines.join("\n")).prints(r"+ok\u{e0021}");
    }
}

#[test]
fn an_owner_reviews_and_decides_on_what_someone_else_published() {
    let server = Server::start();
    server.api().push(NAME, "1.0.0", &containing(&["old@1.0.0"])).is(201);
    server.admin().run(&["namespace", "set", "acme", "--require-approval"]).ok();
    for package in ["old", "new"] {
        import(&server, &record(&format!("GHSA-{package}"), package, "2.0.0", "HIGH"));
    }
    let [author, owner, reader] = [("author", "owner"), ("owner", "owner"), ("reader", "reader")]
        .map(|(name, role)| member(&server, name, role));
    let [good, bad] = [containing(&["old@1.0.1"]), containing(&["old@1.0.0", "new@1.0.0"])];
    server.api_as(&author).push(NAME, "1.1.0", &good).is(201);
    server.api_as(&author).push("acme/mcp/first", "1.0.0", &good).is(201);
    server.api_as(&author).push(NAME, "1.2.0", &bad).is(201);
    let [author, owner, reader] =
        [author, owner, reader].map(|token| server.anonymous().signed_in(&token));
    let [good_page, bad_page] =
        [&good, &bad].map(|image| format!("/reviews/{NAME}/{}", image.digest()));

    owner.get("/reviews").shows("3 versions").shows(&bad_page);
    let page = owner
        .get(&bad_page)
        .is(200)
        .shows("It runs unconfined")
        .shows("+ dependency new")
        .shows("2 findings")
        .shows(">Approve<");
    assert_eq!(String::from_utf8_lossy(&page.body).matches(">new</span>").count(), 1);
    owner
        .get(&format!("/reviews/acme/mcp/first/{}", good.digest()))
        .shows("no earlier good version")
        .shows("It runs unconfined");
    reader.get("/reviews").shows("No version waits");
    reader.get(&bad_page).is(404).lacks("GHSA");
    author.get(&bad_page).shows("another owner").lacks(">Approve<");
    for browser in [&author, &reader] {
        browser.submit(&bad_page, &[("action", "approve")]).is(403);
    }

    owner
        .submit(&bad_page, &[("action", "reject"), ("reason", "has a hole")])
        .is(200)
        .shows("has been rejected");
    owner.submit(&good_page, &[("action", "approve")]).is(200).shows("has been approved");
    server.anonymous().manifest(NAME, &good.digest()).is(200);
    server.anonymous().manifest(NAME, &bad.digest()).is(403).shows("has a hole");
    owner.submit(&good_page, &[("action", "reject")]).is(409).shows("does not wait for approval");
    owner.get("/reviews").shows("1 version");
    owner.get(&good_page[..40]).is(400).shows("<h1>").lacks("deserialize");
}

#[test]
fn a_review_compares_each_variant_with_its_own_predecessor_even_if_another_fits_its_platform() {
    let server = Server::start();
    let api = server.api();
    let variant = |platform: &str, is_confined: bool| {
        let mut config = json!({ "run": { "command": ["a"] } });
        config["permissions"] = if is_confined { json!({}) } else { Value::Null };
        let image = Image::with_config(&config, platform);
        api.push(NAME, &image.digest(), &image).is(201);
        let mut descriptor = image.descriptor();
        descriptor["annotations"] = json!({ "vnd.mcpdepot.platform": platform });
        descriptor
    };
    let index = |is_confined| {
        Image::index(&[variant("linux/amd64/musl", false), variant("linux/amd64", is_confined)])
    };
    let (old, new) = (index(true), index(false));
    api.push(NAME, "1.0.0", &old).is(201);
    server.admin().run(&["namespace", "set", "acme", "--require-approval"]).ok();
    api.push(NAME, "1.1.0", &new).is(201);

    let page = api.signed_in(&server.token()).get(&format!("/reviews/{NAME}/{}", new.digest()));
    page.shows("On linux/amd64</h2>").shows("+ permission unconfined").lacks("~ file");
    let review = server.admin().run(&["review"]).ok().prints("For linux/amd64:");
    assert!(!review.prints("+ permission unconfined").stdout.contains("~ file"));
}

#[test]
fn a_review_warns_if_it_has_not_read_the_access_of_every_variant() {
    let (server, _) = stage();
    server.admin().run(&["namespace", "set", "acme", "--require-approval"]).ok();
    let api = server.api();
    let variant = |number: usize| {
        let config = json!({ "run": { "command": ["a"] }, "permissions": {} });
        let image = Image::with_config(&config, &number.to_string());
        api.push(NAME, &image.digest(), &image).is(201);
        image.descriptor()
    };
    let (variants, browser) =
        (Vec::from_iter((0..33).map(variant)), api.signed_in(&server.token()));
    let review = |tag, variants| {
        let index = Image::index(variants);
        api.push(NAME, tag, &index).is(201);
        browser.get(&format!("/reviews/{NAME}/{}", index.digest())).is(200).shows("runs confined")
    };
    review("2.0.0", &variants[..2]).lacks("may have wider access");
    review("3.0.0", &variants).shows("may have wider access");
}

#[test]
fn a_publisher_yanks_and_an_owner_revokes_on_a_versions_page() {
    let (server, bad) = stage();
    let user = always_asking(server.visitor(), "");
    user.pull("acme/a:1.1.0");
    let [reader, publisher, owner] = ["reader", "publisher", "owner"]
        .map(|role| server.anonymous().signed_in(&member(&server, role, role)));
    let page = format!("{PAGE}?version=1.1.0");
    let send = |browser: &Api, action, reason| {
        browser.submit(
            &page,
            &[("action", action), ("tag", "1.1.0"), ("digest", &bad), ("reason", reason)],
        )
    };
    reader.get(&page).lacks("Withdraw");
    publisher.get(&page).shows(">Yank<").lacks(">Revoke<");
    send(&reader, "yank", "old").is(403);
    send(&publisher, "revoke", "bad").is(403);
    send(&owner, "revoke", " ").is(400).shows("needs a reason");
    send(&owner, "unrevoke", "").is(409);

    assert_eq!(send(&publisher, "yank", "too <b>old").is(303).header("location"), page);
    reader.get(&page).shows("has been yanked").lacks("<b>old");
    send(&publisher, "unyank", "").is(303);
    reader.get(&page).lacks("has been yanked");

    send(&owner, "revoke", "steals tokens").is(303);
    user.run(&["pull", "acme/a:1.1.0"]).fails(REFUSAL);
    owner.get(&page).shows("Undo the revocation").lacks("mcpdepot pull ");
    send(&owner, "unrevoke", "").is(303);
    user.pull("acme/a:1.1.0");
}

#[test]
fn a_comparison_shows_tools_after_an_unprobed_version_and_does_not_guess_at_unfetched_layers() {
    let upstream = Server::start();
    upstream.api().push(NAME, "1.0.0", &containing(&["zod@3.0.0"])).is(201);
    upstream.api().push(NAME, "1.1.0", &Image::with_tools("", &[("wipe", "Deletes all")])).is(201);
    let path = format!("{PAGE}?from=1.0.0&version=1.1.0");
    upstream
        .anonymous()
        .get(&path)
        .shows("+ tool wipe")
        .shows("- dependency zod")
        .lacks("not complete");

    let cache = Server::with("", &["--upstream", &upstream.host]);
    cache.visitor().pull("acme/a:1.0.0");
    cache.anonymous().manifest(NAME, "1.1.0").is(200);
    eventually("the old layer is examined", || {
        let page = cache.anonymous().get(&format!("{PAGE}?version=1.0.0&view=dependencies"));
        String::from_utf8_lossy(&page.body).contains("<code>zod")
    });
    cache.anonymous().get(&path).is(200).shows("This list is not complete").lacks("dependency zod");
}
