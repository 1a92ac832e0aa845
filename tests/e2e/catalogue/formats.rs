//! Importing and exporting third-party description and bundle formats.

use std::io::Write;

use zip::write::SimpleFileOptions;

use crate::support::*;

fn manifest() -> Value {
    json!({
        "dxt_version": "0.1", "name": "notes", "version": "1.2.0", "description": "Notes", "icon": "absent.png",
        "server": { "type": "binary", "entry_point": "bin/run", "mcp_config": {
            "command": "${__dirname}${/}bin/run",
            "args": ["$$5", "--log", "${user_config.log}", "--in=${user_config.path}", "${user_config.folders}"],
            "env": { "API_KEY": "${user_config.key}", "MODE": "fixed", "AUTH": "x${user_config.auth}" },
            "platform_overrides": { "win32": { "command": "${__dirname}/bin/run.exe" } },
        } },
        "user_config": {
            "key": { "type": "string", "sensitive": true },
            "log": { "type": "file" },
            "auth": { "type": "string", "default": "y" },
            "path": { "type": "directory", "default": "${DOCUMENTS}/x" },
            "folders": { "type": "directory", "multiple": true, "default": ["/a", "http://b:1"] },
        },
    })
}

/// Builds a zip file as Windows does, with backslashes as separators and no execute bits.
fn zip(more: &[(&str, &str)]) -> Vec<u8> {
    let (server, manifest) = (Folder::server(""), manifest().to_string());
    let run = include_str!("../../support/mcp.sh");
    let tools = std::fs::read_to_string(server.join("tools.json")).unwrap();
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, text) in
        [("manifest.json", &*manifest), ("bin\\run", run), ("bin/tools.json", &tools)]
            .iter()
            .chain(more)
    {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_bundle_publishes_and_runs_with_its_settings_and_so_does_its_export() {
    let server = Server::start();
    let user = server.admin().probing().with("MODE", "the user's");
    let signature =
        [b"MCPB_SIG_V1\x04\0\0\0".as_slice(), &noise(1, 2000), b"MCPB_SIG_END"].concat();
    user.home.write("notes.dxt", [zip(&[]), signature].concat());
    user.run(&["publish", "notes.dxt", "acme/notes"])
        .ok()
        .says("`--log` is assumed to belong to LOG");
    user.run(&["show", "acme/notes:1.2.0"]).ok().prints("[--log ${env.LOG}]");
    user.set_secret("acme/notes", "API_KEY", "k");
    let (echo, home) = ("echo $MODE $AUTH $API_KEY $@", user.home.arg());
    let expected = format!("fixed xy k $$5 --in={home}/Documents/x /a http://b:1");
    assert_eq!(user.inside("acme/notes", echo), expected);
    user.run(&["call", "acme/notes", "sh", r#"{"run":"echo $2 $3"}"#, "--env", "LOG=/l"])
        .ok()
        .prints("--log /l");

    let first = user.run(&["export", "acme/notes", "--json"]).says("depend on LOG").json();
    assert_eq!(
        server.visitor().json(&["export", "acme/notes:1.2.0", "--output", "other.mcpb"])["sha256"],
        first["sha256"]
    );
    user.run(&["publish", "notes.mcpb", "acme/again"]).ok();
    user.set_secret("acme/again", "API_KEY", "k");
    assert_eq!(user.inside("acme/again", echo), expected);
}

#[test]
fn a_bundle_is_held_to_the_archive_rules() {
    let user = User::new();
    user.home.write("state/settings.toml", "limits.unpacked_size = '100 KiB'");
    for (bytes, cause) in [
        (zip(&[("../out", "x")]), ".."),
        (zip(&[("big", &"0".repeat(200_000))]), "unpacked_size"),
        (b"PK".to_vec(), "not a usable bundle"),
    ] {
        user.home.write("x.mcpb", bytes);
        user.run(&["publish", "x.mcpb", "acme/x", "--dry-run"]).fails(cause);
    }
}

#[test]
#[cfg_attr(windows, ignore = "the bundle has no program for Windows")]
fn a_bundle_is_never_installed_by_a_package_manager_that_its_settings_could_control() {
    let user = User::new();
    let files = [("package.json", r#"{"dependencies":{"ms":"2"}}"#), ("yarn.lock", "")];
    user.home.write("x.mcpb", zip(&files));
    user.run(&["publish", "x.mcpb", "acme/x", "--dry-run"]).fails("yarn.lock cannot be followed");
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_skald_folder_publishes_and_its_verify_step_runs() {
    let (server, folder) = (Server::start(), Folder::server(""));
    std::fs::remove_file(folder.join("connector.toml")).unwrap();
    folder.write("check.sh", "test $TOKEN = right");
    let connector = json!({
        "id": "mail", "version": 3, "type": "mcp_local", "docs": [{ "lang": "it", "description": "Posta" }, { "lang": "en", "description": "Mail" }],
        "mcp_config": { "command": "sh", "args": ["mcp.sh", "{ENV:HOST}"], "env": { "TOKEN": "{SECRET:TOKEN}" } },
        "env": [{ "name": "HOST", "default": "imap" }], "verify": { "command": "sh check.sh" },
    });
    folder.write("connector.json", connector.to_string());
    let user = server.admin().probing();
    user.run(&["publish", folder.arg(), "acme/mail"]).ok().prints("mail:3.0.0");
    user.run(&["show", "acme/mail"]).ok().prints("Mail").prints("TOKEN (required, secret)");
    user.run(&["doctor", "acme/mail", "--env", "TOKEN=wrong"]).fails("").prints("verify step");
    user.set_secret("acme/mail", "TOKEN", "right");
    assert_eq!(user.inside("acme/mail", "echo $1"), "imap");
}

#[test]
fn show_tells_how_a_description_was_understood_or_why_it_cannot_be_run() {
    let user = User::new();
    let show = |name: &str, text: &str| {
        user.home.write(name, text);
        user.run(&["show", name, "--json", "--offline"])
    };
    let entry = |command: &str, args: &str| {
        format!("id = 'x'\n[transport]\ncommand = '{command}'\nargs = {args}")
    };
    for (command, args, package, arguments) in [
        ("npx", "['-y', '@a/b@1.0.0', '$HOME', '-v']", "npm:@a/b@1.0.0", json!(["${home}", "-v"])),
        ("npx", "['--package=a', 'b']", "npm:a", json!([])),
        ("uvx", "['--from', 'a@1.0', 'b', 'c']", "pypi:a==1.0", json!(["c"])),
    ] {
        let shown = show("x.toml", &entry(command, args)).json();
        assert_eq!((&shown["package"], &shown["arguments"]), (&json!(package), &arguments));
    }
    show("x.toml", &entry("docker", "['run', 'x']"))
        .fails("x.toml:3: the command runs a container image");
    show("x.toml", &entry("uvx", "['--with', 'a', 'b']")).fails("--with");
    assert_eq!(
        show("connector.toml", "run = { command = 'npx', args = ['a'] }").json()["package"],
        "npm:a"
    );

    let old = json!({ "name": "io.x/y", "version_detail": { "version": "1.0.0" }, "packages": [{
        "registry_name": "pypi", "name": "y", "version": "2.0",
        "environment_variables": [{ "name": "KEY", "is_secret": true, "is_required": true }],
        "package_arguments": [{ "type": "named", "name": "--port", "default": "80" }],
    }] });
    let shown = show("server.json", &old.to_string()).json();
    assert_eq!(
        (&shown["package"], &shown["arguments"]),
        (&json!("pypi:y==2.0"), &json!(["--port", "${env.PORT}"]))
    );
    assert_eq!(shown["config"]["env"]["KEY"], json!({ "required": true, "secret": true }));
    show("server.json", r#"{"name":"a/b","packages":[{"registryType":"oci"}]}"#)
        .fails("a container image");
    show("server.json", r#"{"name":"a/b","remotes":[{"type":"sse","url":"https://example.com"}]}"#)
        .ok();
    show("other.json", "{}").fails("not in a format that mcpdepot can read");
}

#[test]
fn a_manifest_for_a_bundle_that_is_not_built_is_passed_over() {
    let folder = Folder::with(&[("manifest.json", &manifest().to_string()), ("server.py", "")]);
    User::new()
        .run(&["show", folder.arg()])
        .ok()
        .says(&format!("\"bin/run{}\" is not in this folder", std::env::consts::EXE_SUFFIX))
        .prints("server.py");
}

#[test]
fn inputs_keep_apart_and_no_secret_value_is_carried_over() {
    let user = User::new();
    let show = |description: Value| {
        user.home.write("x.json", description.to_string());
        user.run(&["show", "x.json", "--json", "--offline"])
    };
    let package = |key: &str, value: Value| {
        show(
            json!({ "name": "a/b", "packages": [{ "registryType": "npm", "identifier": "b", key: value }] }),
        )
    };
    let secret = json!({ "required": true, "secret": true });
    let variables = json!([
        { "name": "TOKEN", "value": "Bearer {token}", "isSecret": true },
        { "name": "KEY", "value": "live", "isSecret": true },
    ]);
    let bearer = json!({ "fixed": true, "default": ["Bearer ", { "env": "TOKEN_2" }] });
    assert_eq!(
        package("environmentVariables", variables).json()["config"]["env"],
        json!({ "KEY": secret, "TOKEN": bearer, "TOKEN_2": secret })
    );
    let skald =
        json!({ "mcp_config": { "command": "x", "env": { "TOKEN": "Bearer {SECRET:TOKEN}" } } });
    assert_eq!(show(skald).json()["config"]["env"], json!({ "TOKEN": bearer, "TOKEN_2": secret }));
    let named = |name| json!({ "type": "named", "name": name, "format": "number" });
    let arguments = json!([{}, {}, named("-p"), named("-P")]);
    assert_eq!(
        package("packageArguments", arguments).json()["arguments"],
        json!(["${env.ARGUMENT}", "${env.ARGUMENT_2}", "-p", "${env.P}", "-P", "${env.P_2}"])
    );
    package("registryBaseUrl", json!("https://npm.example")).fails("a custom package index");
    package("transport", json!({ "type": "streamable-http" })).fails("a package that serves HTTP");

    let config =
        json!({ "command": "uv", "args": ["run", "--directory", ".", "s", "--read-only"] });
    let uv = json!({ "name": "u", "server": { "type": "uv", "entry_point": "s.py", "mcp_config": config } });
    assert_eq!(show(uv).json()["command"], json!(["python3", "${root}/s.py", "--read-only"]));
    let remote = json!({ "type": "mcp_remote", "mcp_config": { "url": "https://a.example" }, "env": [{ "name": "KEY" }] });
    show(remote).ok().says("KEY is left out");
    user.run(&["show", "absent.json", "--offline"]).fails("absent.json: ");
}

#[test]
fn each_kind_of_argument_in_a_server_json_is_passed_as_programs_expect_it() {
    let user = User::new();
    for (mut argument, expected) in [
        (json!({ "name": "--stdio" }), json!(["--stdio"])),
        (json!({ "name": "--stdio", "value": "", "description": "a" }), json!(["--stdio"])),
        (json!({ "name": "--mode", "value": "fast" }), json!(["--mode", "fast"])),
        (json!({ "name": "--mode=", "value": "fast" }), json!(["--mode=fast"])),
        (json!({ "name": "--port", "isRequired": true }), json!(["--port", "${env.PORT}"])),
        (json!({ "type": "positional", "valueHint": "folder" }), json!(["${env.FOLDER}"])),
    ] {
        argument.as_object_mut().unwrap().entry("type").or_insert("named".into());
        let package =
            json!({ "registryType": "npm", "identifier": "b", "packageArguments": [argument] });
        user.home.write("x.json", json!({ "name": "a/b", "packages": [package] }).to_string());
        assert_eq!(user.json(&["show", "x.json", "--offline"])["arguments"], expected);
    }
}

#[test]
fn uv_run_starts_the_projects_script_if_the_entry_point_imports_its_own_package() {
    let config =
        json!({ "command": "uv", "args": ["run", "--directory", "${__dirname}", "wiki", "-v"] });
    let server = json!({ "type": "uv", "entry_point": "src/wiki/main.py", "mcp_config": config });
    let folder = Folder::with(&[
        ("manifest.json", &json!({ "name": "wiki", "server": server }).to_string()),
        ("pyproject.toml", "[project]\nname = 'wiki'\nscripts.wiki = 'wiki.main:serve'"),
    ]);
    let command = |code: &str| {
        folder.write("src/wiki/main.py", code);
        User::new().json(&["show", folder.arg()])["command"].take()
    };
    assert_eq!(command("import os"), json!(["python3", "${root}/src/wiki/main.py", "-v"]));
    for code in ["from .tools import all", "import wiki.tools"] {
        let words = command(code);
        assert!(words[2].as_str().unwrap().contains("from wiki.main import serve"), "{words}");
        assert_eq!([&words[3], &words[4]], ["${root}/src", "-v"]);
    }
    // Python finds a package that is beside the file which it starts.
    folder.write("src/wiki/wiki/__init__.py", "");
    assert_eq!(command("import wiki")[1], "${root}/src/wiki/main.py");
}

#[test]
fn recipes_are_listed_and_a_copy_of_one_can_be_read_as_a_folder() {
    let user = User::new();
    let all = user.json(&["recipes"]);
    let github = all.as_array().unwrap().iter().find(|recipe| recipe["name"] == "github").unwrap();
    assert_eq!(github["secrets"], json!(["GITHUB_PERSONAL_ACCESS_TOKEN"]));
    user.home.write("copy/connector.toml", user.run(&["recipes", "github"]).ok().stdout);
    user.run(&["show", "./copy", "--offline"]).ok().prints("api.github.com");
    user.run(&["publish", "recipe:githb", "acme/a"]).fails("did you mean github?");
}
