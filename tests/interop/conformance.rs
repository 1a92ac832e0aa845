//! The bridge against the client scenarios of the official MCP conformance suite, and against the
//! official SDK's server for the HTTP+SSE transport.

use crate::support::*;
use crate::{node, on_loopback, prepared};

/// The scenarios for optional extensions, in which no person logs in. mcpdepot does not have those.
const UNSUPPORTED: [&str; 3] = [
    "auth/client-credentials-jwt",
    "auth/client-credentials-basic",
    "auth/cross-app-access-complete-flow",
];

#[test]
fn the_bridge_passes_every_client_scenario_that_is_not_for_an_extension() {
    let user = User::new();
    user.home.write("client.mjs", include_str!("conformance.mjs"));
    let suite = |args: &[&str]| {
        Outcome::of(
            on_loopback(&user, prepared("editors/node_modules/.bin/conformance")).args(args),
            "",
        )
    };
    let listed = suite(&["list", "--client"]).ok().stdout;
    let scenarios = listed.lines().filter_map(|line| line.strip_prefix("  - ")?.split(' ').next());
    let command = format!("node client.mjs {}", user.binary.display());
    let (mut passed, mut failed) = (0, Vec::new());
    for scenario in scenarios.filter(|scenario| !UNSUPPORTED.contains(scenario)) {
        let outcome = suite(&["client", "--command", &command, "--scenario", scenario]);
        match outcome.code {
            Some(0) => passed += 1,
            _ => {
                let output = outcome.stdout + &outcome.stderr;
                let lines =
                    output.lines().filter(|line| !line.is_empty() && !line.contains("INFO"));
                failed.push(format!("{scenario}:\n{}", Vec::from_iter(lines).join("\n")));
            }
        }
    }
    assert!(failed.is_empty(), "{}", failed.join("\n"));
    assert_eq!(passed, 23);
}

const OLDER_SERVER: &str = r#"
    import express from "express";
    import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
    import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
    const [sessions, [host, port]] = [new Map(), process.argv[2].split(":")];
    const text = (text) => ({ content: [{ type: "text", text }] });
    express()
      .get("/sse", async (_, response) => {
        const [server, transport] = [new McpServer({ name: "old", version: "1" }), new SSEServerTransport("/messages", response)];
        server.registerTool("greet", {}, async () => text(JSON.stringify(await server.server.ping())));
        server.registerTool("hang-up", {}, () => transport.close().then(() => text("unheard")));
        sessions.set(transport.sessionId, transport);
        await server.connect(transport);
      })
      .post("/messages", (request, response) => sessions.get(request.query.sessionId).handlePostMessage(request, response))
      .listen(port, host);
"#;

#[test]
fn a_server_with_the_older_transport_works_and_its_stream_is_opened_again() {
    let user = User::new();
    let (_server, address) = daemon(|address| {
        let mut server = node(&user, OLDER_SERVER);
        server.arg(address);
        server
    });
    let folder =
        Folder::with(&[("connector.toml", &format!("remote.url = 'http://{address}/sse'"))]);
    assert_eq!(user.text(&["call", folder.arg(), "greet"], "text"), "{}");

    let mut host = Host::of(user.command(&["run", folder.arg()]));
    assert!(host.call("hang-up")["error"]["message"].as_str().unwrap().contains("not sent again"));
    assert_eq!(host.tools(), ["greet", "hang-up"]);
}
