//! `/v0.1/`, and `/api/v1/openapi.json`.

use crate::support::*;

const OFFICIAL: &str = "io.modelcontextprotocol.registry/official";

fn listed(server: &Server, query: &str) -> Vec<String> {
    let (mut all, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = server
            .anonymous()
            .get(&format!("/v0.1/servers?limit=2&cursor={cursor}&{query}"))
            .is(200)
            .json();
        let line = |item: &Value| {
            format!(
                "{} {} {}",
                item["server"]["name"],
                item["server"]["version"],
                item["_meta"][OFFICIAL]["status"]
            )
            .replace('"', "")
        };
        all.extend(page["servers"].as_array().unwrap().iter().map(line));
        match page["metadata"]["nextCursor"].as_str() {
            Some(next) => cursor = next.to_owned(),
            None => return all,
        }
    }
}

#[test]
fn versions_are_listed_paged_and_filtered() {
    let server = Server::start();
    let user = server.admin();
    for name in ["acme/a:1.0.0", "acme/a:1.1.0+b1", "acme/a:dev", "acme/b:1.0.0", "my_team/c:1.0.0"]
    {
        user.publish(&Folder::connector(name), name);
    }
    let all = [
        "acme/a 1.0.0 active",
        "acme/a 1.1.0+b1 active",
        "acme/b 1.0.0 active",
        "myUteam/c 1.0.0 active",
    ];
    assert_eq!(listed(&server, ""), all);
    assert_eq!(listed(&server, "version=latest"), all[1..]);
    assert_eq!(listed(&server, "version=1.0.0&search=ACME"), [all[0], all[2]]);
    let get = |path: &str| server.anonymous().get(&format!("/v0.1/servers/{path}"));
    assert_eq!(get("acme%2Fa/versions").json()["metadata"]["count"], 2);
    assert_eq!(
        get("acme%2Fa/versions/latest").json(),
        get("acme%2Fa/versions/1.1.0%2Bb1").is(200).json()
    );
    assert!(get("acme%2Fa/versions/3.0.0").is(404).json()["error"].is_string());

    let last = get("myUteam%2Fc/versions/1.0.0").is(200).json();
    let since = format!(
        "updated_since={}",
        last["_meta"][OFFICIAL]["updatedAt"].as_str().unwrap().replace('Z', "+00:00")
    );
    user.run(&["yank", "acme/a:1.0.0"]).ok();
    server.api().delete("/v2/acme/mcp/b/manifests/1.0.0").is(202);
    assert_eq!(
        listed(&server, &since),
        ["acme/a 1.0.0 deprecated", "acme/b 1.0.0 deleted", all[3]]
    );
    assert_eq!(listed(&server, "").len(), 3);
    server.anonymous().get("/v0.1/servers?updated_since=yesterday").is(400);
    for method in ["GET", "OPTIONS"] {
        let answer = server.anonymous().header("origin", "vscode-file://app").send(
            method,
            "/v0.1/servers",
            Vec::new(),
        );
        assert_eq!((answer.status / 100, &*answer.header("access-control-allow-origin")), (2, "*"));
    }
}

#[test]
fn a_remote_is_a_remote_and_a_bundle_is_offered_with_its_hash() {
    let server = Server::start();
    let user = server.admin();
    let remote = "env.KEY = { secret = true, required = true }\n[remote]\nurl = 'https://example.com/mcp'\nheaders.Authorization = 'Bearer ${env.KEY}'";
    user.publish(&Folder::with(&[("connector.toml", remote)]), "acme/r:1.0.0");
    user.run(&["publish", Folder::server("").arg(), "acme/l:1.0.0", "--mcpb"]).ok();
    let of = |name: &str| {
        server.anonymous().get(&format!("/v0.1/servers/acme%2F{name}/versions/latest")).json()["server"].take()
    };
    let header = &of("r")["remotes"][0]["headers"][0];
    assert_eq!(
        (&header["value"], &header["variables"]["KEY"]["isSecret"]),
        (&json!("Bearer {KEY}"), &json!(true))
    );

    let packages = of("l")["packages"].take();
    assert_eq!(
        (&packages[0]["registryType"], &packages[1]["registryType"]),
        (&json!("mcpdepot"), &json!("mcpb"))
    );
    user.pull(packages[0]["identifier"].as_str().unwrap());
    // VS Code runs the type as a command, with only these arguments.
    let arguments = packages[0]["packageArguments"].as_array().unwrap().iter();
    assert!(
        arguments
            .map(|argument| &argument["value"])
            .eq([&json!("run"), &packages[0]["identifier"]])
    );
    let path = packages[1]["identifier"].as_str().unwrap().strip_prefix(&server.url).unwrap();
    server.anonymous().send("HEAD", path, "").is(200);
    let hash = digest(server.anonymous().get(path).is(200).body);
    assert_eq!(packages[1]["fileSha256"], hash.replace("sha256:", ""));
    assert_eq!(user.json(&["export", "acme/l"])["sha256"], packages[1]["fileSha256"]);
    assert!(
        String::from_utf8(server.anonymous().get("/connectors/acme/mcp/l").body)
            .unwrap()
            .contains(path)
    );
    user.run(&["export", "acme/r"]).fails("only a connector that runs");
}

#[test]
fn the_openapi_document_has_the_routes_and_their_types() {
    let server = Server::start();
    let document = server.anonymous().get("/api/v1/openapi.json").is(200).json();
    let yank = &document["paths"]["/api/v1/repositories/{name}/versions/{tag}/yank"]["put"];
    assert_eq!(
        yank["requestBody"]["content"]["application/json"]["schema"]["$ref"],
        "#/components/schemas/Yank"
    );
    for reference in document.to_string().split("\"$ref\":\"#").skip(1) {
        assert!(
            document.pointer(reference.split('"').next().unwrap()).is_some(),
            "{reference:.60}"
        );
    }
}

#[test]
fn a_version_counts_as_updated_when_it_becomes_the_latest_or_stops_or_gets_a_bundle() {
    let (server, folder) = (Server::start(), Folder::server(""));
    let user = server.admin();
    let changed_by = |args: &[&str]| {
        listed(&server, "");
        let now = || mcpdepot_manifests::api::Time::now().to_string();
        let before = now();
        eventually("the clock has moved on", || now() != before);
        let since = format!("updated_since={}", now());
        user.run(args).ok();
        listed(&server, &since).join(", ").replace("acme/a ", "")
    };
    user.publish(&folder, "acme/a:1.0.0");
    assert_eq!(changed_by(&["publish", folder.arg(), "acme/a:1.0.0", "--mcpb"]), "1.0.0 active");
    assert_eq!(changed_by(&["publish", folder.arg(), "acme/a:2.0.0-rc.1"]), "2.0.0-rc.1 active");
    assert_eq!(listed(&server, "version=latest"), ["acme/a 1.0.0 active"]);
    let next = Folder::connector("next");
    assert_eq!(changed_by(&["publish", next.arg(), "acme/a:1.1.0"]), "1.0.0 active, 1.1.0 active");
    assert_eq!(changed_by(&["yank", "acme/a:1.1.0"]), "1.0.0 active, 1.1.0 deprecated");
}
