//! The catalogue in Chromium, and bundles with the official `mcpb` tool.

use crate::support::*;
use crate::{node, prepared, with_indexes};

#[test]
fn chromium_searches_opens_a_connector_and_signs_in() {
    let server = Server::start();
    let author = with_indexes(server.admin());
    let [key, _] = author.keygen("k");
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
    let shots = prepared("screenshots");
    Outcome::of(
        node(&author, include_str!("browse.mjs")).args([&server.url, &server.token()]).arg(shots),
        "",
    )
    .ok();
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
