//! Public descriptions, schemas and advisories, from the folder `MCPDEPOT_SAMPLES`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::support::*;
use crate::{cut_off, node, with_indexes};

pub fn samples(path: &str) -> PathBuf {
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
    server-json/docker-testdata-remote.json http://mcp-fs.anonymous.modelcontextprotocol.io/sse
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

/// Returns a layer with every version that the records name, and the next version up from each.
fn with_every_named_version(records: &[Value]) -> Vec<u8> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut files = BTreeMap::new();
    for entry in records.iter().flat_map(|record| list(&record["affected"])) {
        let ranges = list(&entry["ranges"]).into_iter().filter(|range| range["type"] != "GIT");
        let events = ranges.flat_map(|range| list(&range["events"]));
        let ends = events.map(|event| event.as_object().unwrap().values().next().unwrap().clone());
        let (name, ecosystem) =
            (entry["package"]["name"].as_str().unwrap(), &entry["package"]["ecosystem"]);
        for named in ends.chain(list(&entry["versions"])) {
            let named = named.as_str().filter(|named| *named != "0").unwrap_or("0.0.1");
            let next = named.rsplit_once('.').and_then(|(start, last)| {
                Some(format!("{start}.{}", last.parse::<u32>().ok()? + 1))
            });
            for version in next.into_iter().chain([named.to_owned()]) {
                let folder = files.len();
                if ecosystem == "npm" {
                    let metadata = json!({ "name": name, "version": version }).to_string();
                    files.entry(metadata).or_insert(format!("node_modules/p{folder}/package.json"));
                } else if ecosystem == "PyPI" {
                    let metadata = format!("Name: {name}\nVersion: {version}\n");
                    files
                        .entry(metadata)
                        .or_insert(format!(".pydeps/p{folder}.dist-info/METADATA"));
                }
            }
        }
    }
    files.iter().fold(tar(), |layer, (content, path)| layer.file(path, content)).gz()
}

#[test]
fn an_audit_finds_what_osv_scanner_finds_at_every_edge_of_the_records() {
    let (server, folder) = (Server::start(), samples("osv"));
    let names = snapshot(&folder).into_keys().filter(|name| name.ends_with(".json"));
    let read = |name| serde_json::from_slice(&std::fs::read(folder.join(name)).unwrap()).unwrap();
    let records: Vec<Value> = names.map(read).collect();
    let image = Image::with_code(with_every_named_version(&records));
    server.api().push("acme/mcp/a", "1.0.0", &image).is(201);

    let user = server.admin().with("OSV_SCANNER_LOCAL_DB_CACHE_DIRECTORY", "db");
    // osv-scanner 2.2 ignores the ranges that follow a range of commits, so leave those out for it.
    for (number, mut record) in records.into_iter().enumerate() {
        for entry in record["affected"].as_array_mut().unwrap() {
            if let Some(Value::Array(ranges)) = entry.get_mut("ranges") {
                ranges.retain(|range| range["type"] != "GIT");
            }
        }
        user.home.write(&format!("records/{number}.json"), record.to_string());
    }
    for zip in ["db/osv-scanner/npm/all.zip", "db/osv-scanner/PyPI/all.zip"] {
        user.home.write(zip, "");
        let mut pack = user.program("python3");
        Outcome::of(pack.args(["-m", "zipfile", "-c", zip, "records"]), "").ok();
    }
    let audit = |more: &[&str]| {
        let outcome =
            user.run(&[&["audit", "acme/a", "--json"], more].concat()).fails("did not pass");
        serde_json::from_str::<Value>(&outcome.stdout).unwrap()["connectors"][0]["findings"].take()
    };
    let ours = audit(&["--advisories", folder.to_str().unwrap()]);
    assert_eq!(audit(&["--advisories", "db/osv-scanner/npm/all.zip"]), ours);
    user.run(&["admin", "advisories", "import", "db/osv-scanner/npm/all.zip"]).ok();
    assert_eq!(audit(&[]), ours);

    user.home.write("a.cdx.json", user.run(&["sbom", "acme/a"]).ok().stdout);
    let mut scanner = cut_off(&user, "osv-scanner");
    scanner.args(["scan", "source", "--offline", "--format", "json", "--lockfile", "a.cdx.json"]);
    let theirs: Value =
        serde_json::from_str(&Outcome::of(&mut scanner, "").fails("").stdout).unwrap();

    let line = |package: &Value, id: &Value| {
        format!("{} {} {id}", package["name"], package["version"]).replace('"', "").to_lowercase()
    };
    let ours = ours.as_array().unwrap().iter().map(|found| line(&found["package"], &found["id"]));
    let files = theirs["results"].as_array().unwrap().iter();
    let theirs = files.flat_map(|file| file["packages"].as_array().unwrap()).flat_map(|found| {
        let groups = found["groups"].as_array().unwrap().iter();
        groups.map(|group| line(&found["package"], &group["ids"][0]))
    });
    let (ours, theirs): (BTreeSet<_>, BTreeSet<_>) = (ours.collect(), theirs.collect());
    println!("{} findings of ours, and {} of osv-scanner's", ours.len(), theirs.len());
    assert!(ours.is_subset(&theirs), "{:?}", &ours - &theirs);
    // One range of this record states its end only in a field of GitHub's, which we read.
    let expected =
        ["3.5.3", "3.5.4"].map(|version| format!("formidable {version} ghsa-75v8-2h7p-7m2m"));
    assert_eq!(Vec::from_iter(&theirs - &ours), expected);
}
