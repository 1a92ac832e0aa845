//! `mirror` between registries.

use std::process::Stdio;

use crate::support::*;

/// Makes our server look like a registry with no change feed and no referrers API.
fn as_another_kind(server: &Server) -> Front {
    let front = Front::of(server);
    front.inject(|request, reply| {
        reply.headers.retain(|(name, _)| !name.starts_with("mcpdepot") && name != "oci-subject");
        if request.path.contains("/referrers/") {
            *reply = Reply::new(404, "");
        }
    });
    front
}

fn summary(outcome: &Outcome) -> Value {
    serde_json::from_str(&outcome.stdout).unwrap()
}

/// Pushes an index with a signed child, a signature of that signature, and a cosign 2 signature
/// tag. The repository gets two versions, one of which is yanked.
pub fn fill(server: &Server) {
    let (api, name) = (server.api(), "acme/mcp/a");
    let [child, old] = ["child", "old"].map(Image::connector);
    let signature = Image::plain("signature").set("subject", child.descriptor());
    let index = Image::index(&[child.descriptor()]);
    for image in
        [&child, &signature, &Image::plain("counter").set("subject", signature.descriptor())]
    {
        api.push(name, "", image).is(201);
    }
    api.push(name, "1.0.0", &index).is(201);
    api.push(name, "2.0.0", &old).is(201);
    api.push(name, &format!("{}.sig", index.digest().replace(':', "-")), &Image::plain("cosign 2"))
        .is(201);
    api.put(
        &format!("/api/v1/repositories/{name}/versions/2.0.0/yank"),
        json!({ "reason": "bad" }),
    )
    .is(200);
}

#[test]
fn everything_arrives_as_it_was_with_each_blob_moved_once() {
    let (source, target) = (Server::start(), Server::start());
    fill(&source);
    source.api().push("other/b", "dev", &Image::connector("child")).is(201);
    let (front, user) = (Front::of(&source), target.admin());

    let planned = user.json(&["mirror", &front.host, &target.host, "--dry-run"]);
    assert_eq!(target.api().get("/v2/_catalog").json()["repositories"], json!([]));
    let done = user.json(&["mirror", &front.host, &target.host]);
    for key in ["copied_blobs", "copied_bytes"] {
        assert_eq!(planned[key], done[key], "{key}");
    }
    assert_eq!((&done["copied_blobs"], &done["failed"]), (&json!(6), &json!(0)));
    assert_eq!(
        front.take_requests().iter().filter(|request| request.path.contains("/blobs/")).count(),
        6
    );
    for name in ["acme/mcp/a", "other/b"] {
        assert_eq!(target.contents(name), source.contents(name));
    }
    target.anonymous().has_intact("other/b", "dev", &Image::connector("child"));
    target.visitor().run(&["pull", "acme/a:2.0.0"]).ok().says("yanked: bad");
}

#[test]
fn referrers_become_tags_on_a_registry_without_the_api_and_referrers_again_after_it() {
    let [source, middle, target] = [(); 3].map(|()| Server::start());
    fill(&source);
    let other = as_another_kind(&middle);
    let user = target.admin();
    user.home.write("token", format!("\u{feff}admin:{}\r\n", middle.token()));
    user.run(&["mirror", &source.host, &other.host, "--target-token-file", "token"])
        .ok()
        .says("cannot record");
    let tags = middle.contents("acme/mcp/a")["tags"].take();
    assert!(tags.get(Image::connector("child").digest().replace(':', "-")).is_some());

    user.run(&["mirror", &other.host, &target.host]).ok();
    let [ours, theirs] = [&source, &target].map(|server| server.contents("acme/mcp/a"));
    assert_eq!((&ours["tags"], &ours["referrers"]), (&theirs["tags"], &theirs["referrers"]));
    assert_eq!(user.json(&["mirror", &other.host, &target.host])["changes"], json!({}));
}

#[test]
fn with_a_thousand_connectors_a_second_run_makes_six_requests_and_a_third_only_what_is_new() {
    let (source, target) = (Server::start(), Server::start());
    let (api, image) = (source.api(), Image::index(&[]));
    std::thread::scope(|scope| {
        for part in 0..4 {
            let (api, image) = (&api, &image);
            scope.spawn(move || {
                (0..250).for_each(|n| {
                    drop(api.push(&format!("acme/mcp/c{part}-{n}"), "dev", image).is(201))
                })
            });
        }
    });
    let user = target.admin();
    let requests = || {
        [&source, &target]
            .map(|server| {
                server
                    .whole_log()
                    .lines()
                    .filter(|line| line.contains("status=") && !line.contains("/healthz"))
                    .count()
            })
            .iter()
            .sum::<usize>()
    };
    let mirror = || {
        let before = requests();
        let changes = user.json(&["mirror", &source.host, &target.host])["changes"].take();
        (changes.as_object().unwrap().len(), requests() - before)
    };
    assert_eq!(mirror().0, 1000);
    assert_eq!(mirror(), (0, 6));
    api.push("acme/mcp/c0-0", "1.0.0", &Image::connector("")).is(201);
    target.api().delete("/v2/acme/mcp/c1-1/manifests/dev").is(202);
    let (changes, requests) = mirror();
    assert!(changes == 2 && requests < 40, "{changes} changes in {requests} requests");
}

#[test]
fn a_target_that_was_replaced_is_filled_again() {
    let (source, first) = (Server::start(), Server::start());
    fill(&source);
    let user = first.admin();
    user.run(&["mirror", &source.host, &first.host]).ok();
    let (cursor, second) =
        (first.api().get("/api/v1/changes?after=now").text("cursor"), Server::start());
    fill(&second);
    second.api().get(&format!("/api/v1/changes?after={cursor}")).refused(404, "NOT_FOUND");

    for _ in 0..2 {
        assert_eq!(user.json(&["mirror", &source.host, "oci:layout"])["copied_blobs"], 6);
        std::fs::remove_dir_all(user.home.join("layout")).unwrap();
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs SIGTERM")]
fn follow_passes_on_a_version_a_signature_and_a_yank_and_ends_on_a_signal() {
    let (source, target) = (Server::start(), Server::start());
    let (author, user) = (source.admin(), target.admin());
    let mut command =
        user.command(&["mirror", &source.host, &target.host, "--follow", "--interval", "50ms"]);
    let mut following =
        Running(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    let ([key, _], folder) = (author.keygen("k"), Folder::connector(""));
    for change in [
        &["publish", folder.arg(), "acme/a:1.0.0"][..],
        &["sign", "acme/a", "--key", &key],
        &["yank", "acme/a:1.0.0"],
    ] {
        author.run(change).ok();
        let there = || target.api().get("/api/v1/repositories/acme/mcp/a/contents").json();
        eventually("the target has caught up", || there() == source.contents("acme/mcp/a"));
    }
    terminate(following.0.id());
    assert!(following.0.wait().unwrap().success());
}

#[test]
fn a_killed_run_leaves_no_broken_tag_and_the_next_goes_on() {
    let (source, target) = (Server::start(), Server::start());
    let images = [0, 1, 2].map(|n| Image::plain(noise(n, 100_000)));
    for (tag, image) in ["a", "b", "c"].iter().zip(&images) {
        source.api().push("acme/x", tag, image).is(201);
    }
    let signature = Image::plain(noise(9, 100_000)).set("subject", images[1].descriptor());
    source.api().push("acme/x", "", &signature).is(201);
    let (front, user, stuck) = (Front::of(&source), target.admin(), signature.layer());
    front.inject(move |request, reply| {
        (reply.cut_at, reply.stall) =
            (request.is_for_blob(&stuck).then_some(50_000), request.is_for_blob(&stuck))
    });

    let running = Running(user.command(&["mirror", &front.host, &target.host]).spawn().unwrap());
    eventually("it is inside the signature", || {
        front.take_requests().iter().any(|r| r.is_for_blob(&signature.layer()))
    });
    drop(running);
    assert_eq!(target.contents("acme/x")["tags"], json!({ "a": images[0].digest() }));
    target.api().has_intact("acme/x", "a", &images[0]);

    front.inject(|_, _| {});
    assert_eq!(user.json(&["mirror", &front.host, &target.host])["copied_blobs"], 2);
    assert_eq!(target.contents("acme/x"), source.contents("acme/x"));
}

#[test]
fn a_wrong_byte_or_a_version_that_differs_is_reported_and_stops_nothing_else() {
    let (source, target) = (Server::start(), Server::start());
    let [good, altered, theirs, ours] = ["good", "altered", "theirs", "ours"].map(Image::connector);
    for (tag, image) in [("1.0.0", &good), ("1.1.0", &altered), ("2.0.0", &theirs)] {
        source.api().push("acme/a", tag, image).is(201);
    }
    target.api().push("acme/a", "2.0.0", &ours).is(201);
    let (front, user, layer) = (Front::of(&source), target.admin(), altered.layer());
    front.inject(move |request, reply| {
        reply.body.iter_mut().take(request.is_for_blob(&layer).into()).for_each(|byte| *byte ^= 1)
    });

    let mirror = || {
        user.run(&["mirror", &front.host, &target.host, "--json"]).fails("could not be mirrored")
    };
    assert_eq!(
        summary(&mirror().says("does not match its digest").says("left alone"))["failed"],
        2
    );
    let tags = json!({ "1.0.0": good.digest(), "2.0.0": ours.digest(), "latest": ours.digest() });
    assert_eq!(target.contents("acme/a")["tags"], tags);
    front.inject(|_, _| {});
    assert_eq!(summary(&mirror())["changes"], json!({ "acme/a:1.1.0": "copied" }));
}

#[test]
fn filters_and_ends_choose_what_is_copied_and_under_what_name() {
    let source = Server::start();
    for (name, tag) in [
        ("acme/mcp/a", "1.0.0"),
        ("acme/mcp/a", "dev"),
        ("acme/mcp/b", "dev"),
        ("other/mcp/c", "dev"),
    ] {
        source.api().push(name, tag, &Image::connector(tag)).is(201);
    }
    let (target, dev) = (Server::start(), Image::connector("dev").digest());
    let planned = |from: &str, to: &str, more: &[&str]| {
        let [from, to] = [format!("{}{from}", source.host), format!("{}{to}", target.host)];
        target.admin().run(&[&["mirror", &from, &to, "--dry-run", "--json"], more].concat())
    };
    for (from, to, more, names) in [
        ("/acme/", "", &["--exclude", "*:dev"][..], "acme/mcp/a:1.0.0 acme/mcp/a:latest"),
        ("", "", &["--include", "*/b", "--include", "other/*"], "acme/mcp/b:dev other/mcp/c:dev"),
        ("/other/", "/copy/", &[], "copy/mcp/c:dev"),
        ("", "/acme/", &["--include", "*/[bc]"], "acme/mcp/b:dev acme/other/mcp/c:dev"),
        ("/acme/mcp/a:dev", "/x/y:z", &[], "x/y:z"),
        (&format!("/acme/mcp/a@{dev}"), "", &[], &format!("acme/mcp/a@{dev}")),
    ] {
        let changes = planned(from, to, more).json()["changes"].take();
        assert_eq!(
            changes.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" "),
            names
        );
    }
    planned("/other/", "/copy/", &[]).says("signatures will not verify");
    planned("/acme/", "/x/y", &[]).fails("several repositories");
    planned("/acme/mcp/a:absent", "", &[]).fails("no tag absent");
    planned("/absent/mcp/a", "", &["--prune"]).fails("no such repository");
    assert_eq!(
        target.admin().run(&["mirror", "acme/a", "./folder"]).says("its registry").code,
        Some(2)
    );
}

#[test]
fn what_was_read_with_a_login_does_not_turn_public_by_accident() {
    let (source, target) = (Server::start(), Server::start());
    source.api().put("/api/v1/namespaces/acme", json!({ "private": true })).is(200);
    source.api().push("acme/a", "dev", &Image::plain("secret")).is(201);
    assert_eq!(
        source.anonymous().get("/api/v1/changes").json(),
        json!({ "changes": [], "cursor": "start", "more": false })
    );
    let user = target.admin();
    user.home.write("token", source.token());
    user.home.write("theirs", target.token());
    let mirror = |to: &str, more: &[&str]| {
        user.run(
            &[
                &["mirror", &format!("{}/acme/", source.host), to, "--source-token-file", "token"],
                more,
            ]
            .concat(),
        )
    };

    user.run(&["mirror", &source.host, &target.host]).ok().says("needs a login");
    mirror(&target.host, &[]).ok().says("Created the private namespace acme");
    target.anonymous().manifest("acme/a", "dev").is(401);

    target.api().push("open/x", "dev", &Image::plain("x")).is(201);
    mirror(&format!("{}/open/", target.host), &[]).fails("--public");
    target.api().blob("open/a", &digest("secret")).is(404);
    mirror(&format!("{}/open/", target.host), &["--public"]).ok();
    target.anonymous().manifest("open/a", "dev").is(200);
    mirror(&format!("{}/far/", as_another_kind(&target).host), &["--target-token-file", "theirs"])
        .ok()
        .says("cannot tell");
}
