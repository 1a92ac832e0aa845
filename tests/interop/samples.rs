//! Public descriptions and schemas, from the folder `MCPDEPOT_SAMPLES`.

use std::path::PathBuf;

use crate::support::*;
use crate::{node, with_indexes};

fn samples(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("MCPDEPOT_SAMPLES").unwrap()).join(path)
}

/// For each sample, the text that is expected in its output, or `!` followed by the reason that it
/// is refused. These expectations are model-labelled.
const EXPECTED: &str = "
    mcpb/azure.json                        ${root}/server/azmcp server start
    mcpb/context7.json                     node ${root}/dist/index.js
    mcpb/file-manager-python.json          PYTHONPATH = ${root}/server/lib
    mcpb/file-system-node.json             node ${root}/server/index.js ${env.ALLOWED_DIRECTORIES}
    mcpb/grafana-template.json             /bin/sh ${root}/server/linux/launch.sh
    mcpb/hello-world-node.json             WORKSPACE_DIRECTORY (optional, default ${home}/Documents)
    mcpb/hello-world-uv.json               python3 ${root}/src/server.py
    mcpb/kubernetes.json                   KUBECONFIG (optional, default ${home}/.kube/config)
    mcpb/postman-minimal.json              POSTMAN_API_KEY (required, secret)
    mcpb/slack-dxt.json                    SLACK_MCP_XOXC_TOKEN (optional, secret)
    server-json/azure.json                 !never filled in
    server-json/context7.json              npm:@upstash/context7-mcp@2.0.2
    server-json/desktop-commander.json     npm:@wonderwhy-er/desktop-commander@0.2.46
    server-json/docker-testdata-gadget.json !a container image
    server-json/docker-testdata-remote.json !HTTP+SSE
    server-json/github.json                https://api.githubcopilot.com/mcp/
    server-json/grafana.json               https://mcp.grafana.com/mcp
    server-json/kubernetes.json            npm:kubernetes-mcp-server@0.0.0
    server-json/postman.json               npm:@postman/postman-mcp-server@2.11.2";

#[test]
fn every_description_is_read_rightly_or_refused_with_a_true_reason() {
    let user = User::new();
    for folder in ["mcpb", "server-json", "librefang"] {
        for name in snapshot(samples(folder)).into_keys().filter(|name| name.contains('.')) {
            let (path, file) = (format!("{folder}/{name}"), samples(folder).join(&name));
            let show =
                |more: &[&str]| user.run(&[&["show", file.to_str().unwrap()], more].concat());
            if folder != "librefang" {
                let expected = EXPECTED
                    .lines()
                    .find_map(|line| line.trim().strip_prefix(&path))
                    .expect(&path)
                    .trim();
                expected
                    .strip_prefix('!')
                    .map_or_else(|| show(&[]).ok().prints(expected), |why| show(&[]).fails(why));
                continue;
            }
            let (entry, shown) = (
                toml::from_str::<Value>(&std::fs::read_to_string(&file).unwrap()).unwrap(),
                show(&["--json"]).json(),
            );
            let (index, at) =
                if entry["transport"]["command"] == "npx" { ("npm", 1) } else { ("pypi", 0) };
            let args = entry["transport"]["args"].as_array().unwrap();
            assert_eq!(shown["package"], format!("{index}:{}", args[at].as_str().unwrap()));
            assert_eq!(
                shown["arguments"].to_string(),
                json!(args[at + 1..]).to_string().replace("$HOME", "${home}")
            );
            for variable in entry["required_env"].as_array().into_iter().flatten() {
                let read = &shown["config"]["env"][variable["name"].as_str().unwrap()];
                assert_eq!(
                    (read["required"] == true, read["secret"] == true),
                    (true, variable["is_secret"] == true)
                );
            }
        }
    }
}

#[test]
fn what_is_published_from_them_starts_and_is_served_as_the_official_schemas_ask() {
    let server = Server::start();
    let user = with_indexes(server.admin());
    let publish = |file: &str, more: &[&str]| {
        user.run(&[&["publish", samples(file).to_str().unwrap()], more].concat()).ok()
    };
    publish("librefang/time.toml", &["--mcpb"]).prints("library/mcp/time:20").prints("2 tools");
    publish("server-json/github.json", &["acme/github:1.0.0"]);
    user.publish(&Folder::hostile(), "my_team/x:1.0.0+b1");
    user.run(&["show", "time"]).ok().prints("--local-timezone UTC");
    user.run(&["call", "time", "get_current_time", r#"{"timezone":"Asia/Tokyo"}"#])
        .ok()
        .prints("+09:00");
    let checked = Outcome::of(
        node(&user, include_str!("schemas.mjs")).arg(&server.url).arg(samples("schemas")),
        "",
    );
    assert_eq!(checked.ok().stdout.trim(), "3");
}
