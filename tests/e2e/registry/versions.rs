//! Versions, `latest` and yanking.

use crate::support::*;

const NAME: &str = "acme/mcp/a";

fn push(api: &Api, tag: &str) {
    api.push(NAME, tag, &Image::connector(tag)).is(201);
}

#[track_caller]
fn latest_is(api: &Api, tag: &str) {
    api.has_intact(NAME, "latest", &Image::connector(tag));
}

#[test]
fn latest_follows_the_highest_stable_version_that_is_left() {
    let server = Server::start();
    let api = server.api();
    push(&api, "2.0.0-rc.1");
    api.manifest(NAME, "latest").is(404);
    for tag in ["1.9.0", "1.10.0", "1.2.0", "dev", "v3.0.0"] {
        push(&api, tag);
    }
    api.push(NAME, "9.0.0", &Image::plain("not a connector")).is(201);
    latest_is(&api, "1.10.0");
    push(&api, "latest");
    latest_is(&api, "latest");

    api.delete(&format!("/v2/{NAME}/manifests/1.10.0")).is(202);
    latest_is(&api, "1.9.0");
    for (tag, status) in [("1.9.0", 200), ("1.2.0", 404)] {
        api.delete(&format!("/v2/{NAME}/manifests/{}", Image::connector(tag).digest())).is(202);
        api.manifest(NAME, "latest").is(status);
    }
}

#[test]
fn a_version_never_points_at_other_content_even_after_deletion() {
    let server = Server::start();
    let (api, other) = (server.api(), Image::connector("other"));
    push(&api, "1.0.0");
    push(&api, "1.0.0");
    api.push(NAME, "1.0.0", &other).refused(409, "DENIED");
    api.manifest(NAME, &other.digest()).is(404);
    api.delete(&format!("/v2/{NAME}/manifests/{}", Image::connector("1.0.0").digest())).is(202);
    server.collect();
    api.push(NAME, "1.0.0", &Image::plain("x")).is(409);
    server
        .admin()
        .run(&["publish", Folder::connector("").arg(), "acme/a:1.0.0"])
        .fails("publish a new version");
    push(&api, "1.0.0");
    latest_is(&api, "1.0.0");
}

#[test]
fn of_several_who_race_for_a_version_one_wins() {
    let server = Server::start();
    let api = &server.api();
    let statuses = std::thread::scope(|scope| {
        ["a", "b", "c", "d"]
            .map(|text| {
                scope.spawn(move || api.push(NAME, "1.0.0", &Image::connector(text)).status)
            })
            .map(|t| t.join().unwrap())
    });
    assert_eq!(statuses.iter().filter(|status| **status == 201).count(), 1, "{statuses:?}");
}

#[test]
fn a_yanked_version_leaves_latest_and_still_pulls_with_a_warning() {
    let server = Server::start();
    let (api, owner) = (server.api(), server.admin());
    push(&api, "1.0.0");
    push(&api, "1.1.0");
    owner
        .run(&["yank", "acme/a:1.1.0", "--reason", r#"éats "C:\data""#])
        .ok()
        .prints("latest is 1.0.0");
    push(&api, "1.1.0");
    latest_is(&api, "1.0.0");
    for reference in ["acme/a:1.1.0", &format!("acme/a@{}", Image::connector("1.1.0").digest())] {
        server
            .visitor()
            .run(&["pull", reference])
            .ok()
            .says(r#"1.1.0 has been yanked: éats "C:\data""#);
    }

    owner.run(&["yank", "acme/a:1.1.0", "--undo"]).ok();
    latest_is(&api, "1.1.0");
    assert_eq!(server.visitor().run(&["pull", "acme/a"]).ok().stderr, "");
    owner.run(&["yank", "acme/a:1.1.0", "--reason", "a\r\nset-cookie: x"]).fails("one line");
    owner.run(&["yank", "acme/a:7.0.0"]).fails("no version 7.0.0");
    owner.run(&["yank", "acme/a"]).fails("only a version");
}
