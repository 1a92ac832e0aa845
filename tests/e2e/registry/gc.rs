//! Garbage collection.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::support::*;

#[test]
fn what_nothing_needs_goes_after_the_grace_period_as_the_dry_run_said() {
    let server = Server::start();
    let (api, admin) = (server.api(), server.admin());
    let [old, new] = ["old", "new"].map(Image::plain);
    api.push("a/b", "dev", &old).is(201);
    api.push("a/b", "", &Image::plain("sig").set("subject", old.descriptor())).is(201);
    api.push("a/b", "dev", &new).is(201);
    api.put_blob("a/c", "old").is(201);
    api.send("PATCH", &api.start_upload("a/b"), "abandoned").is(202);
    let counts = |args: &[&str]| {
        let report = admin.json(&[&["admin", "gc"], args].concat());
        ["uploads", "manifests", "blobs", "bytes"].map(|key| report[key].as_u64().unwrap())
    };

    assert_eq!(counts(&[]), [0; 4]);
    assert_eq!(counts(&["--grace", "0s", "--dry-run"]), [1, 2, 2, 6]);
    api.has_intact("a/b", &old.digest(), &old);
    assert_eq!(counts(&["--grace", "0s"]), [1, 2, 2, 6]);
    assert!(!server.blob_file(&old.layer()).exists() && server.upload_files() == 0);
    api.has_intact("a/b", "dev", &new);
}

#[test]
fn garbage_is_found_in_any_of_very_many_repositories() {
    let (server, image) = (Server::start(), Image::plain("kept"));
    at_once(8, |writer| {
        for n in (writer..104).step_by(8) {
            server.api().put_blob(&format!("a/r{n:03}"), n.to_string()).is(201);
        }
    });
    server.api().push("a/r050", "kept", &image).is(201);
    assert_eq!(server.collect()["blobs"], 104);
    server.api().has_intact("a/r050", "kept", &image);
}

#[test]
fn nested_indexes_go_in_one_run_even_if_they_keep_each_other() {
    let (server, child) = (Server::start(), Image::plain("child"));
    let inner = Image::index(&[child.descriptor()]).set("subject", child.descriptor());
    for image in [&child, &inner, &Image::index(&[inner.descriptor()])] {
        server.api().push("a/b", "", image).is(201);
    }
    let report = server.collect();
    assert_eq!([&report["manifests"], &report["blobs"]], [3, 2]);
}

#[test]
fn an_indexs_children_their_referrers_and_former_versions_all_stay() {
    let server = Server::start();
    let (api, child, version) = (server.api(), Image::plain("child"), Image::connector("v"));
    let signature = Image::plain("signature").set("subject", child.descriptor());
    let countersignature = Image::plain("counter").set("subject", signature.descriptor());
    for image in [&child, &signature, &countersignature] {
        api.push("a/b", "", image).is(201);
    }
    api.push("a/b", "all", &Image::index(&[child.descriptor()])).is(201);
    api.push("a/b", "1.0.0", &version).is(201);
    api.delete("/v2/a/b/manifests/1.0.0").is(202);
    server.collect();
    for image in [&child, &signature, &countersignature, &version] {
        api.has_intact("a/b", &image.digest(), image);
    }
    api.delete("/v2/a/b/manifests/all").is(202);
    assert_eq!(server.collect()["manifests"], 4);
}

#[test]
fn a_manifest_whose_blobs_were_collected_is_refused_and_pushing_again_works() {
    let server = Server::start();
    let (api, image) = (server.api(), Image::connector("a"));
    api.push("a/b", "1.0.0", &image).is(201);
    api.delete(&format!("/v2/a/b/manifests/{}", image.digest())).is(202);
    server.collect();
    api.send("HEAD", &format!("/v2/a/b/blobs/{}", image.layer()), "").is(404);
    api.put_manifest("a/b", "1.0.0", &image).refused(400, "MANIFEST_BLOB_UNKNOWN");
    api.push("a/b", "1.0.0", &image).is(201);
    api.has_intact("a/b", "1.0.0", &image);
}

#[test]
fn the_schedule_collects_but_spares_a_blob_that_a_publisher_was_told_is_there() {
    let server = Server::with("gc_interval = '50ms'\ngc_grace = '2s'", &[]);
    let api = server.api();
    let started = Instant::now();
    // `wanted` is older, so it would be collected first if a HEAD request did not protect it.
    let [wanted, forgotten] =
        ["wanted", "forgotten"].map(|blob| api.put_blob("a/b", blob).is(201).header("location"));
    eventually("the forgotten blob is collected", || {
        api.send("HEAD", &wanted, "").is(200);
        // Only a publisher's HEAD request protects a blob, so this anonymous one does not.
        server.anonymous().send("HEAD", &forgotten, "").status == 404
    });
    assert!(started.elapsed() >= Duration::from_millis(1990), "the grace period was not kept");
    assert_eq!(api.get(&wanted).is(200).body, b"wanted");
    eventually("the forgotten file is deleted", || {
        !server.blob_file(&digest("forgotten")).exists()
    });
}

#[test]
fn collection_with_no_grace_racing_pushes_and_deletes_never_breaks_an_accepted_manifest() {
    let (server, done) = (Server::start(), AtomicBool::new(false));
    let write = |writer: u64| {
        let (api, name, mut random) =
            (server.api(), format!("a/r{}", writer % 2), fastrand::Rng::with_seed(writer));
        let mut accepted = 0;
        for _ in 0..2000 {
            // Use few distinct layers, so that one writer uploads a layer that another has just
            // stopped using.
            let image = Image::plain(noise(random.u64(..3), 2000))
                .set("annotations", json!({ "by": writer.to_string() }));
            for blob in &image.blobs {
                let status = api.put_blob(&name, blob).status;
                assert!(matches!(status, 201 | 404), "{status}");
            }
            let answer = api.put_manifest(&name, &format!("w{writer}"), &image);
            if answer.status != 201 {
                answer.refused(400, "MANIFEST_BLOB_UNKNOWN");
                continue;
            }
            api.has_intact(&name, &image.digest(), &image);
            api.delete(&format!("/v2/{name}/manifests/{}", image.digest())).is(202);
            accepted += 1;
            if accepted == 15 {
                return;
            }
        }
        panic!("only {accepted} pushes were accepted");
    };
    std::thread::scope(|scope| {
        let collector = scope.spawn(|| {
            let rounds = std::iter::repeat_with(|| server.collect()["blobs"].as_u64().unwrap());
            rounds.take_while(|_| !done.load(Ordering::Relaxed)).sum::<u64>()
        });
        let writers = [0, 1, 2, 3]
            .map(|writer| scope.spawn(move || write(writer)))
            .map(|thread| thread.join());
        done.store(true, Ordering::Relaxed);
        assert!(collector.join().unwrap() > 0, "nothing was collected, so nothing raced");
        assert!(writers.iter().all(Result::is_ok));
    });
    server.collect();
    assert!(snapshot(server.data().join("blobs")).values().all(|what| what == "folder"));
    assert_eq!(server.api().get("/api/v1/namespaces/a").json()["storage"]["used_bytes"], 0);
}
