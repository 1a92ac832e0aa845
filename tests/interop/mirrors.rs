//! Mirrors and signatures, with docker-registry, cosign, oras and skopeo.

use crate::support::*;
use crate::tool;

/// Sets up cosign for `user`, with settings that keep it from contacting Sigstore.
fn with_cosign(user: User) -> User {
    let user = user.with("COSIGN_PASSWORD", "");
    tool(&user, "cosign signing-config create --out sc.json").ok();
    tool(&user, "cosign trusted-root create --out tr.json").ok();
    user
}

fn cosign_verify(user: &User, public: &str, reference: &str) -> Outcome {
    tool(
        user,
        &format!(
            "cosign verify --key {public} --insecure-ignore-tlog --trusted-root tr.json {reference}"
        ),
    )
}

#[test]
fn digests_and_signatures_cross_docker_registry_and_a_tar_and_cosign_verifies_at_the_end() {
    let (first, second) = (Server::start(), Server::start());
    let (author, carrier) = (first.admin(), with_cosign(second.admin()));
    let (_registry, middle) = docker_registry(&carrier, "");
    let ([key, public], [_, stranger]) = (author.keygen("k"), author.keygen("stranger"));
    let folder = Folder::connector("hi");
    author
        .run(&[
            "publish",
            folder.arg(),
            "acme/a:1.0.0",
            "--sign",
            &key,
            "--platform",
            "linux/amd64,linux/arm64",
        ])
        .ok();
    author.run(&["publish", folder.arg(), "acme/b:1.0.0", "--sign", &key]).ok();

    for (from, to) in
        [(&*first.host, &*middle), (&middle, "oci:gap.tar"), ("oci:gap.tar", &second.host)]
    {
        carrier.run(&["mirror", from, to, "--public"]).ok();
        assert_eq!(carrier.json(&["mirror", from, to, "--full", "--public"])["changes"], json!({}));
    }
    for name in ["acme/mcp/a", "acme/mcp/b"] {
        assert_eq!(second.contents(name), first.contents(name));
        for host in [&middle, &second.host] {
            cosign_verify(&carrier, &public, &format!("{host}/{name}:1.0.0")).ok();
            carrier.run(&["verify", &format!("{host}/{name}:1.0.0"), "--key", &public]).ok();
        }
    }
    cosign_verify(&carrier, &stranger, &format!("{}/acme/mcp/a:1.0.0", second.host)).fails("");

    let digest = first.contents("acme/mcp/b")["tags"]["1.0.0"].take();
    tool(&carrier, &format!("oras discover --oci-layout gap.tar@{}", digest.as_str().unwrap()))
        .ok()
        .prints("sigstore.bundle");
    tool(&carrier, "oras repo tags --oci-layout gap.tar").ok().prints("acme/mcp/b:1.0.0");
    let inspected =
        tool(&carrier, "skopeo inspect --raw oci-archive:gap.tar:acme/mcp/b:1.0.0").ok().stdout;
    assert_eq!(crate::support::digest(inspected), digest);
}

#[test]
fn cosigns_own_signature_verifies_as_unnamed_and_survives_a_mirror() {
    let server = Server::start();
    let user = with_cosign(server.admin());
    let (_registry, other) = docker_registry(&user, "");
    let digest = user.publish(&Folder::connector("hi"), &format!("{other}/acme/mcp/a:1.0.0"));
    tool(&user, "cosign generate-key-pair").ok();
    let sign = "cosign sign --key cosign.key --signing-config sc.json --trusted-root tr.json -y";
    tool(&user, &format!("{sign} {other}/acme/mcp/a@{digest}")).ok();
    user.run(&["mirror", &other, &server.host]).ok();

    for reference in [&format!("{other}/acme/mcp/a"), "acme/a:1.0.0"] {
        user.run(&["verify", reference, "--key", "cosign.pub"])
            .ok()
            .prints("names only the digest");
        user.run(&["trust", "add", "acme", "--key", "cosign.pub"]).ok();
        user.run(&["pull", reference]).fails("--allow-unnamed");
        user.run(&["trust", "add", "acme", "--key", "cosign.pub", "--allow-unnamed"]).ok();
        user.pull(reference);
    }
    user.run(&["sign", "acme/a", "--key", "cosign.key"]).fails("encrypted");
}

#[test]
fn a_layout_that_oras_wrote_is_read_and_docker_registry_can_be_an_upstream() {
    let (server, folder) = (Server::start(), Folder::connector("hi"));
    let (user, host) = (server.admin(), &server.host);
    let [key, public] = user.keygen("k");
    user.run(&["publish", folder.arg(), "acme/a:1.0.0", "--sign", &key]).ok();
    tool(&user, &format!("oras cp --recursive --from-plain-http {host}/acme/mcp/a:1.0.0 --to-oci-layout theirs:1.0.0")).ok();

    let (_registry, other) = docker_registry(&user, "");
    user.run(&["mirror", "oci:theirs", &other]).fails("does not name its repository");
    user.run(&["mirror", "oci:theirs", &format!("{other}/acme/mcp/a")]).ok().says("cannot tell");
    let cache = Server::with("", &["--upstream", &other]);
    let reader = cache.visitor();
    reader.run(&["trust", "add", "acme", "--key", &public]).ok();
    assert_eq!(snapshot(reader.pull("acme/a:1.0.0")), snapshot(folder.path()));
}

#[test]
fn pruning_docker_registry_spares_a_manifest_that_a_kept_index_names() {
    let (server, child) = (Server::start(), Image::connector("child"));
    server.api().push("acme/x", "dev", &child).is(201);
    server.api().push("acme/x", "all", &Image::index(&[child.descriptor()])).is(201);
    let user = server.admin();
    let (_registry, other) = docker_registry(&user, "");
    user.run(&["mirror", &server.host, &other]).ok();
    server.api().delete("/v2/acme/x/manifests/dev").is(202);
    // docker-registry cannot delete a tag without deleting its manifest.
    user.run(&["mirror", &server.host, &other, "--prune"]).fails("could not be mirrored");
    user.run(&["mirror", &format!("{other}/acme/x:all"), "oci:whole"]).ok();
}
