//! `revoke`, and what a registry and a machine then refuse.

use std::time::{Duration, Instant};

use mcpdepot::{ErrorKind, LaunchOptions};

use super::*;
use crate::embedding::client_of;

#[test]
fn every_command_refuses_a_cached_copy_even_offline_and_with_an_emptied_cache() {
    let (server, bad) = stage();
    let user = always_asking(server.visitor(), "");
    user.run(&["run", "acme/a:1.1.0"]).ok();
    revoke(&server).prints("the nearest good version is 1.0.0");

    let by_digest = format!("acme/a@{bad}");
    for reference in ["acme/a:1.1.0", &by_digest] {
        for more in [&[][..], &["--offline"]] {
            for command in
                [&["run", reference][..], &["call", reference, "sh"], &["pull", reference]]
            {
                user.run(&[command, more].concat()).fails(REFUSAL);
            }
        }
    }
    user.run(&["doctor"]).fails("").prints(REFUSAL);
    user.run(&["show", "acme/a:1.1.0", "--offline"]).ok().prints("steals tokens");
    user.run(&["run", "acme/a"]).ok();

    std::fs::remove_dir_all(user.state("cache")).ok();
    user.run(&["run", &by_digest, "--offline"]).fails(REFUSAL);
    undo(&server, &[]);
    user.run(&["run", "acme/a:1.1.0"]).ok();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_library_refuses_it_even_for_an_administrator() {
    let (server, user) = tokio::task::block_in_place(|| {
        let (server, _) = stage();
        let user = always_asking(server.admin(), "");
        user.pull("acme/a:1.1.0");
        revoke(&server);
        (server, user)
    });
    let (client, reference) =
        (client_of(&user, &server, &server.token()), "acme/a:1.1.0".parse().unwrap());
    let launched = client.launch(&reference, LaunchOptions::default()).await;
    assert_eq!(launched.unwrap_err().kind(), ErrorKind::Revoked);
    assert_eq!(client.pull(&reference).await.unwrap_err().kind(), ErrorKind::Revoked);
}

#[test]
fn a_name_whose_versions_are_all_revoked_is_refused_with_the_reason() {
    let (server, _) = stage();
    revoke(&server);
    server.admin().run(&["revoke", "acme/a:1.0.0", "--reason", "has a hole"]).ok();
    let cache = Server::with("", &["--upstream", &server.host]);
    for registry in [&server, &cache] {
        for command in ["pull", "run", "show", "add"] {
            let user = registry.visitor().working_in("project");
            user.run(&[command, "acme/a"])
                .fails("1.1.0 has been revoked: steals tokens (no good version is known)");
        }
    }
}

#[test]
fn a_project_stops_at_sync_and_at_its_entry_and_update_moves_it_to_a_good_version() {
    let (server, _) = stage();
    let user = always_asking(server.visitor(), "").working_in("project");
    user.run(&["add", "acme/a@1"]).ok();
    user.run(&["sync", "--host", "claude-code"]).ok();
    revoke(&server);
    Outcome::of(&mut user.entry("project/.mcp.json", "a"), "").fails(REFUSAL);
    user.run(&["sync", "--host", "claude-code"]).fails(REFUSAL);
    user.run(&["outdated"]).prints("revoked");

    user.run(&["add", "acme/a:1.0.0", "--accept-changes"]).ok();
    let fixed = server.admin().publish(&version("fixed"), "acme/a:1.1.1");
    user.run(&["update", "--accept-changes"]).ok();
    user.run(&["sync", "--host", "claude-code"]).ok();
    assert!(files_holding(&fixed, &user.home.join("project")).contains(&".mcp.json".to_owned()));
    Outcome::of(&mut user.entry("project/.mcp.json", "a"), "").ok();
}

#[test]
fn the_registry_withholds_every_variant_under_every_tag_from_all_but_its_owners() {
    let server = Server::start();
    let (api, [good, variant]) = (server.api(), ["good", "variant"].map(Image::connector));
    let index = Image::index(&[variant.descriptor()]);
    for (tag, image) in [("1.0.0", &good), ("alone", &variant), ("1.1.0", &index), ("dev", &index)]
    {
        api.push(NAME, tag, image).is(201);
    }
    api.push("other/mcp/a", "1.0.0", &variant).is(201);
    let [owner, publisher] =
        ["owner", "publisher"].map(|role| server.api_as(&member(&server, role, role)));
    server.anonymous().has_intact(NAME, "alone", &variant);
    revoke(&server);

    for caller in [&server.anonymous(), &publisher] {
        for name in ["1.1.0", "dev", "alone", &index.digest(), &variant.digest()] {
            assert!(caller.manifest(NAME, name).refused(403, "REVOKED").contains(REFUSAL));
        }
        caller.blob(NAME, &variant.layer()).refused(403, "REVOKED");
        caller.has_intact(NAME, "latest", &good);
        caller.has_intact("other/mcp/a", "1.0.0", &variant);
    }
    publisher.put_manifest(NAME, "1.2.0", &index).refused(403, "REVOKED");
    let wrapped = Image::index(&[variant.descriptor(), good.descriptor()]);
    publisher.put_manifest(NAME, "1.2.0", &wrapped).refused(403, "REVOKED");
    owner.has_intact(NAME, "alone", &variant);
    assert!(owner.blob(NAME, &variant.layer()).header("cache-control").starts_with("private"));
    server.visitor().pull("other/a");
    owner.put_manifest(NAME, "latest", &index).refused(403, "REVOKED");
    let page = server.anonymous().get("/connectors/acme/mcp/a").is(200).body;
    assert!(String::from_utf8(page).unwrap().contains("revoked"));

    for image in [&index, &variant] {
        owner.delete(&format!("/v2/{NAME}/manifests/{}", image.digest())).is(202);
    }
    server.anonymous().blob(NAME, &variant.layer()).is(404);
    server.anonymous().has_intact(NAME, "1.0.0", &good);
}

#[test]
fn only_those_who_may_revoke_can_push_a_record_however_they_push_it() {
    let (server, bad) = stage();
    let [owner, publisher] = ["owner", "publisher"].map(|role| member(&server, role, role));
    let limited = json!({ "scope": { "actions": ["pull", "push"] } });
    let limited = server.api_as(&owner).post("/api/v1/tokens", limited).is(200).text("token");
    let record = |number: u64, revoked: bool| {
        forged(json!({ "revocations": { &bad: { "number": number, "revoked": revoked } } }))
    };
    let is_refused_to_others = |record: &Image| {
        for (token, tag) in [(&publisher, STATUS), (&publisher, "other"), (&limited, "")] {
            server.api_as(token).push(NAME, tag, record).refused(403, "DENIED");
        }
    };
    let by_publisher = server.user_with(&publisher);
    by_publisher.run(&["revoke", "acme/a:1.1.0", "--reason", "no"]).fails("role of owner");
    is_refused_to_others(&record(5, true));
    server.anonymous().manifest(NAME, "1.1.0").is(200);

    server.api_as(&owner).push(NAME, STATUS, &record(5, true)).is(201);
    is_refused_to_others(&record(6, false));
    server.api_as(&owner).push(NAME, STATUS, &record(5, false)).is(201);
    server.api_as(&owner).push(NAME, STATUS, &forged(json!({}))).is(201);
    server.api().delete(&format!("/v2/{NAME}/manifests/{STATUS}")).is(404);
    server.anonymous().manifest(NAME, "1.1.0").refused(403, "REVOKED");
}

#[test]
fn a_start_makes_one_conditional_request_and_only_when_that_is_due() {
    let (server, _) = stage();
    let front = Front::of(&server);
    let user = User::of(&front.host);
    user.pull("acme/a:1.1.0");
    front.take_requests();
    user.run(&["run", "acme/a:1.1.0"]).ok();
    let user = always_asking(user, "");
    user.run(&["run", "acme/a:1.1.0", "--offline"]).ok();
    assert_eq!(front.take_requests().len(), 0);

    front.inject(|_, reply| assert_eq!(reply.status, 304));
    user.run(&["run", "acme/a:1.1.0"]).ok();
    let paths: Vec<_> = front.take_requests().into_iter().map(|request| request.path).collect();
    assert_eq!(paths, [format!("/v2/{NAME}/manifests/{STATUS}")]);
}

#[test]
fn a_registry_that_hangs_delays_one_start_briefly_and_later_ones_not_at_all() {
    let (server, _) = stage();
    let front = Front::of(&server);
    let user = always_asking(User::of(&front.host), "");
    user.pull("acme/a:1.1.0");
    front.take_requests();
    front.inject(|_, reply| {
        *reply = Reply { cut_at: Some(0), stall: true, ..Reply::new(200, "{}") }
    });
    let start = Instant::now();
    for _ in 0..3 {
        assert_eq!(user.run(&["run", "acme/a:1.1.0"]).ok().stdout, "");
    }
    // An ordinary request would wait for 20 seconds. The benchmark measures the exact delay.
    assert!(start.elapsed() < Duration::from_secs(15));
    assert_eq!(front.take_requests().len(), 1);
}

#[test]
fn a_registry_that_has_lost_the_record_cannot_make_a_machine_forget() {
    let (server, bad) = stage();
    let (front, before) = (Front::of(&server), server.anonymous().manifest(NAME, STATUS).body);
    let user = always_asking(User::of(&front.host), "");
    user.pull("acme/a:1.1.0");
    revoke(&server);
    user.run(&["run", "acme/a:1.1.0"]).fails(REFUSAL);

    let old_undo = forged(json!({ "revocations": { bad: { "number": 7, "revoked": false } } }));
    for (status, body) in [(200, before), (200, old_undo.bytes().into()), (404, vec![])] {
        front.inject(move |_, reply| *reply = Reply::new(status, body.clone()));
        user.run(&["run", "acme/a:1.1.0"]).fails(REFUSAL);
    }
}

#[test]
fn a_damaged_list_of_revocations_stops_the_start_and_is_named() {
    let (server, _) = stage();
    let user = server.visitor();
    user.pull("acme/a:1.1.0");
    let file = snapshot(user.state("revocations")).into_keys().find(|name| name.ends_with(".json"));
    user.home.write(&format!("state/revocations/{}", file.as_ref().unwrap()), "{");
    user.run(&["run", "acme/a:1.1.0"]).fails(&file.unwrap());
}

#[test]
fn a_mistaken_command_changes_nothing_and_says_why() {
    let (server, _) = stage();
    let admin = server.admin();
    admin.run(&["revoke", "acme/a", "--reason", "bad"]).fails("no tag and no digest");
    admin.run(&["revoke", "acme/a:9.0.0", "--reason", "bad"]).fails("9.0.0");
    admin.run(&["revoke", "acme/a:1.1.0", "--undo"]).fails("no revocation of it");
    admin.run(&["revoke", "acme/a:1.1.0", "--reason", "a\u{1b}[2J"]).fails("the reason");
    assert_eq!(admin.run(&["revoke", "acme/a:1.1.0", "--reason", " "]).code, Some(2));
    assert_eq!(status(&server)["revocations"], json!({}));
}

#[test]
fn a_login_that_has_ended_hides_no_public_revocation_and_is_reported_for_a_private_one() {
    let (server, _) = stage();
    let token = member(&server, "ada", "reader");
    let users = [(); 2].map(|()| always_asking(server.user_with(&token), ""));
    users.iter().for_each(|user| drop(user.pull("acme/a:1.1.0")));
    server.admin().run(&["admin", "user", "disable", "ada"]).ok();
    revoke(&server);
    users[0].run(&["run", "acme/a:1.1.0"]).fails(REFUSAL);
    server.admin().run(&["namespace", "set", "acme", "--private"]).ok();
    users[1].run(&["run", "acme/a:1.1.0"]).ok().says("cannot check whether").says("disabled");
}
