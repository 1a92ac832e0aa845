//! Scrubbing, backups and a full disk.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

#[test]
fn scrub_sets_a_damaged_blob_aside_names_its_connectors_and_a_push_heals_it() {
    let server = Server::start();
    let (admin, folder) = (server.admin(), Folder::connector("a"));
    admin.publish(&folder, "acme/a:1.0.0");
    admin.publish(&folder, "other/b:dev");
    admin.publish(&Folder::connector("sound"), "acme/sound:dev");
    let layer = server.api().manifest("acme/mcp/a", "1.0.0").json()["layers"][0]["digest"].take();
    let file = server.blob_file(layer.as_str().unwrap());
    admin.run(&["admin", "scrub"]).ok();

    let size = file.metadata().unwrap().len() as usize;
    for damage in
        [&(|| fs::write(&file, vec![0; size])) as &dyn Fn() -> _, &|| fs::remove_file(&file)]
    {
        damage().unwrap();
        for _ in 0..2 {
            let backup = Folder::empty();
            let left_out = format!("Left out {}", layer.as_str().unwrap());
            admin.run(&["admin", "backup", backup.arg()]).fails("admin scrub").prints(&left_out);
            Server::with("", &["--data", backup.arg()]).visitor().pull("acme/sound:dev");

            let report = admin.run(&["admin", "scrub", "--json"]).fails("repair it").stdout;
            let affected = ["acme/mcp/a:1.0.0", "acme/mcp/a:latest", "other/mcp/b:dev"];
            assert_eq!(
                serde_json::from_str::<Value>(&report).unwrap()["damaged"],
                json!([{ "digest": layer, "affected": affected }])
            );
        }
        assert!(!file.exists() && snapshot(server.data().join("damaged")).len() == 1);
        server.visitor().run(&["pull", "acme/a"]).fails("404");

        assert_eq!(admin.json(&["publish", folder.arg(), "acme/a:1.0.0"])["copied_blobs"], 1);
        admin.run(&["admin", "scrub"]).ok();
        server.visitor().pull("other/b:dev");
    }
}

#[test]
fn a_damaged_blob_can_be_put_back_from_a_backup() {
    let server = Server::start();
    let (admin, file) = (server.admin(), server.blob_file(&digest("sound")));
    server.api().put_blob("a/b", "sound").is(201);
    fs::write(&file, "wound").unwrap();
    admin.run(&["admin", "scrub"]).fails("damaged");
    fs::write(&file, "sound").unwrap();
    admin.run(&["admin", "scrub"]).ok();
    assert_eq!(server.api().blob("a/b", &digest("sound")).is(200).body, b"sound");
}

#[test]
fn a_backup_taken_under_pushes_deletes_and_collection_restores_intact() {
    let (server, done) = (Server::start(), AtomicBool::new(false));
    let (api, admin, kept) = (server.api(), server.admin(), Image::connector("kept"));
    api.push("acme/a", "1.0.0", &kept).is(201);
    let alice = server.add_user("alice");
    // This blob is large enough to keep a backup running while the old blob of the tag `moving` is
    // collected.
    api.push("acme/big", "dev", &Image::plain(noise(0, 12 << 20))).is(201);
    let backups = [(); 3].map(|()| Folder::empty());
    api.push("acme/a", "moving", &Image::plain("first")).is(201);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for n in (1..5000).take_while(|_| !done.load(Ordering::Relaxed)) {
                api.push("acme/a", "moving", &Image::plain(noise(n, 1000))).is(201);
                server.collect();
            }
        });
        let outcomes =
            backups.each_ref().map(|backup| admin.run(&["admin", "backup", backup.arg()]));
        done.store(true, Ordering::Relaxed);
        outcomes.into_iter().for_each(|outcome| drop(outcome.ok()));
    });
    admin.run(&["admin", "backup", backups[0].arg()]).fails("already exists");
    admin.run(&["admin", "audit", "--limit", "1000"]).ok().prints("registry.backup");

    for backup in &backups {
        let restored = Server::with("", &["--data", backup.arg()]);
        let api = restored.api_as(&server.token());
        api.has_intact("acme/a", "latest", &kept);
        let layer = api.manifest("acme/a", "moving").json()["layers"][0]["digest"].take();
        assert_eq!(digest(api.blob("acme/a", layer.as_str().unwrap()).is(200).body), layer);
        assert_eq!(api.post("/api/v1/admin/scrub", json!({})).json()["damaged"], json!([]));
        api.push("acme/a", "1.0.0", &Image::connector("other")).is(409);
        restored.api_as(&alice).get("/v2/").is(200);
    }
}

/// A file size limit simulates a full disk. The interop tests use a disk that is really full.
#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn an_upload_that_does_not_fit_is_a_clear_error_and_leaves_nothing() {
    let limited = ["sh", "-c", r#"trap '' XFSZ; ulimit -f 8192; exec "$@""#, "sh"];
    let server = Server::under(&limited, User::new(), "", &[]);
    let (api, big) = (server.api(), noise(1, 12 << 20));
    assert!(api.put_blob("a/b", &big).refused(507, "UNKNOWN").contains("disk is full"));
    assert!(!server.blob_file(&digest(big)).exists() && server.upload_files() == 0);
    api.put_blob("a/b", "small").is(201);
}

#[test]
fn a_backup_of_a_private_registry_stays_private_unless_the_operator_says_otherwise() {
    let (server, backup) = (Server::with("", &["--private"]), Folder::empty());
    server.admin().publish(&Folder::connector("a"), "acme/a:dev");
    server.admin().run(&["admin", "backup", backup.arg()]).ok();
    for (settings, flags, status) in [
        ("", &[][..], 401),
        ("", &["--private=false"], 200),
        ("private = false", &[], 200),
        ("", &[], 401),
    ] {
        let restored = Server::with(settings, &[&["--data", backup.arg()], flags].concat());
        restored.anonymous().get("/v2/acme/mcp/a/manifests/dev").is(status);
    }
}
