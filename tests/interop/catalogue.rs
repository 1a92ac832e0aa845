//! The catalogue in Chromium, and bundles with the official `mcpb` tool.

use crate::support::*;
use crate::{node, prepared, screenshots, with_indexes};

#[test]
fn chromium_searches_signs_in_and_does_an_owners_work_on_accessible_pages() {
    let server = Server::start();
    let author = with_indexes(server.admin());
    let [key, public] = author.keygen("k");
    for line in [
        "npm:@modelcontextprotocol/server-memory@2026.8.31 hr/memory --private",
        "pypi:mcp-server-git==2026.10.19 acme/git --requires git",
        &format!(
            "npm:@modelcontextprotocol/server-filesystem@2026.8.31 acme/files --no-network --mcpb --sign {key}"
        ),
    ] {
        author.run(&["publish"].into_iter().chain(line.split(' ')).collect::<Vec<_>>()).ok();
    }
    author.publish(&Folder::hostile(), "evil/x:1.0.0");
    author.pull("acme/files");
    author.run(&["namespace", "key", "add", "acme", "release", "--key", &public]).ok();
    queue_reviews(&server);
    let public = std::fs::read_to_string(author.home.join(&public)).unwrap();
    Outcome::of(
        node(&author, include_str!("browse.mjs"))
            .args([&server.url, &server.token(), &screenshots()])
            .arg(format!("\n{public}")),
        "",
    )
    .ok();
}

/// Gives each of the script's devices a user, and a version that waits for approval.
fn queue_reviews(server: &Server) {
    let devices = ["desktop", "phone", "plain"];
    let (author, admin) = (server.user_with(&server.add_user("author")).probing(), server.admin());
    let publish = |device: &str, tag: &str, access: &str, tools: &[(&str, &str)]| {
        let folder = Folder::with_tools(&format!("permissions.{access} = ['~/notes']"), tools);
        let zod = json!({ "name": "zod", "version": tag, "license": "MIT" });
        folder.write("node_modules/zod/package.json", zod.to_string());
        author.publish(&folder, &format!("team/{device}:{tag}"));
    };
    for device in devices {
        server.add_user(device);
        publish(device, "1.0.0", "read", &[("find", "Finds a page")]);
    }
    admin.run(&["namespace", "set", "team", "--require-approval"]).ok();
    for device in devices {
        publish(device, "1.1.0", "write", &[("find", "Finds any page"), ("wipe", "Deletes all")]);
    }
    let affected =
        json!({ "package": { "ecosystem": "npm", "name": "zod" }, "versions": ["1.1.0"] });
    let record = json!({ "id": "GHSA-hole", "modified": "2026-01-02T03:04:05Z", "summary": "It has a hole", "affected": [affected] });
    admin.home.write("advisories/hole.json", record.to_string());
    admin.run(&["admin", "advisories", "import", "advisories"]).ok();
}

fn mcpb(user: &User, args: &[&str]) -> Outcome {
    Outcome::of(user.program(prepared("npm/node_modules/.bin/mcpb")).args(args), "")
}

#[test]
fn mcpb_validates_and_unpacks_an_export_which_starts_and_what_it_packs_publishes() {
    let server = Server::start();
    let user = with_indexes(server.admin());
    for (name, source, tools) in [
        ("memory", "npm:@modelcontextprotocol/server-memory@2026.8.31", 9),
        ("time", "pypi:mcp-server-time==2026.10.19", 2),
    ] {
        user.run(&["publish", source, &format!("acme/{name}"), "--env", "LEVEL=info"]).ok();
        user.run(&["export", &format!("acme/{name}"), "--output", "ours.mcpb"]).ok();
        mcpb(&user, &["unpack", "ours.mcpb", name]).ok();
        mcpb(&user, &["validate", &format!("{name}/manifest.json")]).ok();

        let text = std::fs::read_to_string(user.home.join(name).join("manifest.json")).unwrap();
        let filled = text
            .replace("${__dirname}", &format!("{}/{name}", user.home.arg()))
            .replace("${user_config.level}", "info");
        let config = serde_json::from_str::<Value>(&filled).unwrap()["server"]["mcp_config"].take();
        let mut command = user.program(config["command"].as_str().unwrap());
        command.args(config["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()));
        command.envs(
            config["env"]
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, value)| (name, value.as_str().unwrap())),
        );
        assert_eq!(Host::of(command).tools().len(), tools);

        mcpb(&user, &["pack", name, "theirs.mcpb"]).ok();
        user.run(&["publish", "theirs.mcpb", &format!("again/{name}")]).ok();
        assert_eq!(Host::of(user.command(&["run", &format!("again/{name}")])).tools().len(), tools);
    }
}
