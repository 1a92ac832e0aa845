//! Revocation, approval, advisories and the company's policy.

mod advisories;
mod approving;
mod carrying;
mod deleting;
mod pages;
mod policy;
mod reporting;
mod revoking;

use crate::support::*;

const NAME: &str = "acme/mcp/a";
const STATUS: &str = "_mcpdepot-status";
const REFUSAL: &str = "1.1.0 has been revoked: steals tokens (the nearest good version is 1.0.0)";

/// A working connector. Different markers give different content.
fn version(marker: &str) -> Folder {
    let folder = Folder::server("");
    folder.write("marker", marker);
    folder
}

/// Starts a server that has `acme/a` 1.0.0 and 1.1.0. Also returns the digest of 1.1.0.
fn stage() -> (Server, String) {
    let server = Server::start();
    let admin = server.admin();
    admin.publish(&version("good"), "acme/a:1.0.0");
    let bad = admin.publish(&version("bad"), "acme/a:1.1.0");
    (server, bad)
}

fn revoke(server: &Server) -> Outcome {
    server.admin().run(&["revoke", "acme/a:1.1.0", "--reason", "steals tokens"]).ok()
}

fn undo(server: &Server, more: &[&str]) {
    server.admin().run(&[&["revoke", "acme/a:1.1.0", "--undo"], more].concat()).ok();
}

/// Gives `user` these settings, and makes each of their starts ask for revocations.
fn always_asking(user: User, settings: &str) -> User {
    user.home.write("state/settings.toml", format!("revocation_refresh = '0s'\n{settings}"));
    user
}

/// A user who pulls from `mirror`, and for whom the connectors' own registry is down.
fn behind(mirror: &Server) -> User {
    let own = Front::new(Box::new(|_| Reply::new(503, ""))).host;
    always_asking(User::of(&own), &format!("mirrors.'{own}' = ['{}']", mirror.host))
}

/// Adds a user with a role in `acme`, and returns their token.
fn member(server: &Server, name: &str, role: &str) -> String {
    let token = server.add_user(name);
    let path = format!("/api/v1/namespaces/acme/members/{name}");
    server.api().put(&path, json!({ "role": role })).is(200);
    token
}

/// The status that `server` serves for [`NAME`].
fn status(server: &Server) -> Value {
    let manifest = server.api().manifest(NAME, STATUS).is(200).json();
    serde_json::from_str(manifest["annotations"]["vnd.mcpdepot.status"].as_str().unwrap()).unwrap()
}

/// A status manifest, as anyone could write it by hand.
fn forged(status: Value) -> Image {
    Image::plain("{}")
        .set("artifactType", json!("application/vnd.mcpdepot.status.v1"))
        .set("annotations", json!({ "vnd.mcpdepot.status": status.to_string() }))
}
