//! Manifests, tags, referrers and the catalog.

use mcpdepot_manifests::Algorithm;

use crate::support::*;

const DOCKER: &str = "application/vnd.docker.distribution.manifest.v2+json";

#[test]
fn a_manifest_comes_back_as_its_exact_bytes_and_type_whatever_is_asked_for() {
    let server = Server::start();
    let (api, image) = (server.api(), Image::plain("x").set("mediaType", json!(DOCKER)));
    api.push("a/blobs/manifests", "", &image).is(201);
    let spaced = format!(" {:#}\r\n", image.manifest);
    api.send("PUT", "/v2/a/blobs/manifests/manifests/v1", spaced.clone()).is(201);
    let picky = server.anonymous().header("accept", "text/html");
    for method in ["GET", "HEAD"] {
        let answer =
            picky.send(method, "/v2/a/blobs/manifests/manifests/v1?ns=example.com", "").is(200);
        let headers = ["content-type", "docker-content-digest", "content-length"]
            .map(|name| answer.header(name));
        assert_eq!(headers, [DOCKER.into(), digest(&spaced), spaced.len().to_string()]);
        assert_eq!(answer.body, if method == "GET" { spaced.as_bytes() } else { b"" });
    }
}

#[test]
fn every_legal_shape_is_accepted() {
    let server = Server::start();
    let (api, plain) = (server.api(), Image::plain("x"));
    let mut untyped = plain.clone();
    untyped.manifest.as_object_mut().unwrap().remove("mediaType");
    let foreign =
        descriptor("application/vnd.oci.image.layer.nondistributable.v1.tar", "elsewhere");
    let empty = Image::index(&[]);
    for image in [
        untyped,
        plain.clone().set("layers", json!([])),
        plain.clone().set("layers", json!([foreign])).set("annotations", Value::Null),
        plain.clone().set("unknown", json!({ "a": 1 })),
        empty.clone(),
        Image::index(&[empty.descriptor()]),
    ] {
        api.header("content-type", "application/vnd.oci.image.manifest.v1+json")
            .push("a/b", "v1", &image)
            .is(201);
        api.has_intact("a/b", "v1", &image);
    }
    api.put_manifest("a/b", Algorithm::Sha512.digest(plain.bytes().as_bytes()).as_str(), &plain)
        .is(201);
    api.header("content-type", DOCKER).put_manifest("a/b", "v2", &plain).is(201);
    assert_eq!(api.manifest("a/b", "v2").header("content-type"), plain.manifest["mediaType"]);
}

#[test]
fn a_wrong_manifest_is_refused_and_leaves_no_trace() {
    let server = Server::start();
    let (api, good) = (server.api(), Image::plain("x"));
    api.push("a/b", "good", &good).is(201);
    api.put_blob("a/other", "elsewhere").is(201);
    let mut resized = good.clone();
    resized.manifest["layers"][0]["size"] = json!(2);
    for (image, status, code) in [
        (Image::plain("elsewhere"), 400, "MANIFEST_BLOB_UNKNOWN"),
        (Image::index(&[Image::plain("y").descriptor()]), 400, "MANIFEST_BLOB_UNKNOWN"),
        (resized, 400, "SIZE_INVALID"),
        (good.clone().set("schemaVersion", json!(1)), 400, "MANIFEST_INVALID"),
        (good.clone().set("manifests", json!([good.descriptor()])), 400, "MANIFEST_INVALID"),
        (good.clone().set("mediaType", json!("text/html")), 400, "MANIFEST_INVALID"),
        (good.clone().set("padding", json!("x".repeat(4 << 20))), 413, "SIZE_INVALID"),
    ] {
        api.put_manifest("a/b", "bad", &image).refused(status, code);
        api.manifest("a/b", &image.digest()).refused(404, "MANIFEST_UNKNOWN");
    }
    api.put_manifest("a/b", &digest("other"), &good).refused(400, "DIGEST_INVALID");
    api.put_manifest("a/b", "-bad", &good).is(400);
    api.put_manifest("A/b", "v1", &good).refused(400, "NAME_INVALID");
    assert_eq!(api.get("/v2/a/b/tags/list").json()["tags"], json!(["good"]));
}

#[test]
fn any_mcp_layer_must_pass_the_archive_rules() {
    let server = Server::start();
    let (api, hostile) = (server.api(), tar().file("../x", "").gz());
    api.push("a/b", "harmless", &Image::plain(hostile.clone())).is(201);
    for kind in ["mcpdepot.code.v1", "mcpdepot.docs.v1", "ollama.image"] {
        let image =
            Image::new(("a/b", "{}"), (&format!("application/vnd.{kind}.mcp"), hostile.clone()));
        assert!(
            api.push("a/b", "1.0.0", &image).refused(400, "MANIFEST_INVALID").contains("\"../x\"")
        );
    }
    api.push("a/b", "1.0.0", &Image::with_code("not gzip".into())).is(400);
    api.manifest("a/b", "1.0.0").is(404);
}

#[test]
fn tags_and_repositories_are_sorted_and_paged() {
    let server = Server::start();
    let (api, image) = (server.api(), Image::plain("x"));
    for name in ["c", "a", "b"] {
        api.push("n/a", name, &image).is(201);
        api.push(&format!("n/{name}"), "a", &image).is(201);
    }
    for (path, key, prefix) in
        [("/v2/n/a/tags/list", "tags", ""), ("/v2/_catalog", "repositories", "n/")]
    {
        let names = |names: &[&str]| {
            json!(names.iter().map(|name| format!("{prefix}{name}")).collect::<Vec<_>>())
        };
        let first = server.anonymous().get(&format!("{path}?n=2"));
        assert_eq!(first.json()[key], names(&["a", "b"]));
        let second = api.get(first.header("link").split(['<', '>']).nth(1).unwrap());
        assert_eq!((&second.json()[key], second.header("link")), (&names(&["c"]), String::new()));
        assert_eq!(api.get(&format!("{path}?last={prefix}a")).json()[key], names(&["b", "c"]));
        assert_eq!(api.get(&format!("{path}?n=0")).json()[key], json!([]));
    }
    server.anonymous().get("/v2/no/such/tags/list").refused(404, "NAME_UNKNOWN");
}

#[test]
fn referrers_are_listed_filtered_and_paged_only_when_they_do_not_fit() {
    let server = Server::with("[limits]\ndocument_size = 4000", &[]);
    let (api, subject) = (server.api(), Image::plain("not pushed"));
    let path = format!("/v2/a/b/referrers/{}", subject.digest());
    let empty = api.get(&path).is(200);
    assert_eq!(
        (empty.header("content-type"), &empty.json()["manifests"]),
        ("application/vnd.oci.image.index.v1+json".into(), &json!([]))
    );

    let referrer = |text: &str| Image::plain(text).set("subject", subject.descriptor());
    let typed = referrer("1")
        .set("artifactType", json!("a/b+json"))
        .set("annotations", json!({ "k": "v" }));
    assert_eq!(api.push("a/b", "", &typed).is(201).header("oci-subject"), subject.digest());
    api.push("a/b", "", &referrer("2")).is(201);
    let filtered = api.get(&format!("{path}?artifactType=a/b+json"));
    let mut expected = typed.descriptor();
    (expected["artifactType"], expected["annotations"]) = (json!("a/b+json"), json!({ "k": "v" }));
    assert_eq!(
        (&filtered.json()["manifests"], filtered.header("oci-filters-applied")),
        (&json!([expected]), "artifactType".into())
    );
    let by_config = api.get(&format!("{path}?artifactType=application/vnd.oci.empty.v1%2Bjson"));
    assert_eq!(by_config.json()["manifests"][0]["digest"], referrer("2").digest());

    (3..=20).for_each(|n| drop(api.push("a/b", "", &referrer(&n.to_string())).is(201)));
    let first = api.get(&path);
    let second = api.get(first.header("link").split(['<', '>']).nth(1).unwrap());
    assert_eq!(
        [first, second]
            .map(|page| page.json()["manifests"].as_array().unwrap().len())
            .iter()
            .sum::<usize>(),
        20
    );
}

#[test]
fn deleting_takes_tags_along_but_never_breaks_another_manifest() {
    let server = Server::start();
    let (api, image) = (server.api(), Image::plain("x"));
    let index = Image::index(&[image.descriptor()]);
    for (tag, what) in [("one", &image), ("two", &image), ("all", &index)] {
        api.push("a/b", tag, what).is(201);
    }
    let delete = |kind: &str, name: &str| api.delete(&format!("/v2/a/b/{kind}/{name}"));
    delete("manifests", "one").is(202);
    delete("manifests", &image.digest()).refused(409, "DENIED");
    delete("blobs", &image.layer()).refused(409, "DENIED");
    api.has_intact("a/b", "two", &image);

    for (kind, name) in
        [("manifests", index.digest()), ("manifests", image.digest()), ("blobs", image.layer())]
    {
        delete(kind, &name).is(202);
        delete(kind, &name).is(404);
    }
    api.manifest("a/b", "two").is(404);
    assert_eq!(api.get("/v2/a/b/tags/list").json()["tags"], json!([]));
}

#[test]
fn only_public_content_fetched_by_digest_is_immutable() {
    let server = Server::start();
    let (api, image) = (server.api(), Image::plain("x"));
    api.push("a/b", "v1", &image).is(201);
    let caching = || {
        [
            api.manifest("a/b", &image.digest()),
            api.blob("a/b", &image.layer()),
            api.manifest("a/b", "v1"),
        ]
        .map(|a| a.header("cache-control"))
    };
    assert_eq!(caching().map(|value| value.contains("immutable")), [true, true, false]);
    let etag = api.manifest("a/b", "v1").header("etag");
    assert!(api.header("if-none-match", &etag).manifest("a/b", "v1").is(304).body.is_empty());
    api.put("/api/v1/namespaces/a", json!({ "private": true })).is(200);
    assert_eq!(caching(), ["private, no-cache"; 3]);
}
