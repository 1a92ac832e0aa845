//! Reading a folder's descriptions into a connector.

use std::fs;

use mcpdepot_manifests::connector::Connector;
use mcpdepot_manifests::describe::Description;

/// Reads a folder that contains `files`. Returns the connector, or the error and its suggestion as
/// the user would see them.
fn read(files: &[(&str, impl AsRef<[u8]>)]) -> Result<Connector, String> {
    let folder = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let read = Description::read(folder.path(), &crate::limits(""))
        .and_then(|d| d.require_start_command(folder.path()));
    read.map(|description| description.connector).map_err(|diagnostic| {
        let shown = format!("{diagnostic} | {}", diagnostic.suggestion().unwrap_or_default());
        shown.replace(&folder.path().join("").display().to_string(), "")
    })
}

/// Name, version, description and command, on one line.
fn summary(files: &[(&str, &str)]) -> String {
    let connector = read(files).unwrap();
    let words: Vec<String> = connector.run.unwrap().templates().map(ToString::to_string).collect();
    let facts = [connector.name, connector.version.map(|v| v.to_string()), connector.description];
    format!("{} | {}", facts.map(Option::unwrap_or_default).join(" | "), words.join(" "))
}

const FULL: &str = r#"description = "Search the wiki"
version = "1.2.0"
requires = ["git"]

[run]
command = "python3"
args = ["${root}/server.py", "--db", "${data}/wiki.db", "--token=${env.TOKEN}"]

[env.TOKEN]
description = "A read token"
secret = true
required = true

[verify]
command = "python3"
args = ["${root}/server.py"]

[permissions]
network = false
read = ["${home}/notes"]
"#;

/// These bytes are in published artifacts, so they must never change.
#[test]
fn the_config_serializes_to_fixed_bytes() {
    let connector = read(&[("connector.toml", FULL), ("server.py", "")]).unwrap();
    let expected = concat!(
        r#"{"description":"Search the wiki","#,
        r#""env":{"TOKEN":{"description":"A read token","required":true,"secret":true}},"#,
        r#""needs":["permissions"],"permissions":{"read":[[{"folder":"home"},"/notes"]]},"#,
        r#""requires":["git"],"run":{"args":[[{"folder":"root"},"/server.py"],["--db"],"#,
        r#"[{"folder":"data"},"/wiki.db"],["--token=",{"env":"TOKEN"}]],"command":["python3"]},"#,
        r#""verify":{"args":[[{"folder":"root"},"/server.py"]],"command":["python3"]},"#,
        r#""version":"1.2.0"}"#,
    );
    assert_eq!(String::from_utf8(connector.to_config()).unwrap(), expected);
    assert_eq!(Connector::from_config(expected.as_bytes()).unwrap(), connector);
}

#[test]
fn a_list_of_hosts_has_its_own_field_which_older_clients_are_told_that_they_need() {
    let listing = FULL.replace("network = false", "network = ['API.test', '${env.TOKEN}']");
    let config = read(&[("connector.toml", &*listing), ("server.py", "")]).unwrap().to_config();
    let expected = r#""needs":["hosts","permissions"],"permissions":{"hosts":[["api.test"],[{"env":"TOKEN"}]],"#;
    assert!(String::from_utf8_lossy(&config).contains(expected));
    assert_eq!(Connector::from_config(&config).unwrap().to_config(), config);
}

#[test]
fn a_config_from_a_newer_release_is_read_unless_it_needs_an_unknown_feature() {
    let groups = r#"{"run":{"args":[{"args":[["-v"]],"when":"A"},{"args":[[{"env":"B"}]],"each":"B"}],"command":["x"]}}"#;
    assert_eq!(Connector::from_config(groups.as_bytes()).unwrap().to_config(), groups.as_bytes());
    assert_eq!(Connector::from_config(br#"{"colour":"red"}"#).unwrap(), Connector::default());
    let error = Connector::from_config(br#"{"needs":["wasm"],"run":7}"#).unwrap_err();
    assert!(error.to_string().contains(r#"needs the feature "wasm""#));
}

#[test]
fn a_byte_order_mark_crlf_and_utf16_are_accepted_but_latin1_is_not() {
    let with = |bytes: Vec<u8>| read(&[("connector.toml", bytes), ("server.py", vec![])]);
    let windows = format!("\u{feff}{}", FULL.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(with(windows.into()), with(FULL.into()));
    assert_eq!(with(utf16), with(FULL.into()));
    let latin1 = with(b"\ndescription = \"caf\xe9\"".into()).unwrap_err();
    assert_eq!(latin1, "connector.toml:2: this is not UTF-8 text | save it as UTF-8");
}

#[test]
fn package_json_bin_takes_precedence_over_main() {
    let package = r#"{"name":"@a/b","version":"1.0.0","description":"d","main":"lib",
                      "bin":{"b":"./dist/cli.js","other":"x.js"},"scripts":{"start":"node http.js"}}"#;
    let files = [("package.json", package), ("dist/cli.js", ""), ("lib.js", "")];
    assert_eq!(summary(&files), "@a/b | 1.0.0 | d | node ${root}/dist/cli.js");
    assert_eq!(
        summary(&[("package.json", r#"{"main":"lib"}"#), ("lib.js", "")]),
        " |  |  | node ${root}/lib.js"
    );
    let stale_main = [("package.json", r#"{"main":"gone.js"}"#), ("server.js", "")];
    assert_eq!(summary(&stale_main), " |  |  | node ${root}/server.js");
}

#[test]
fn pyproject_starts_its_script_and_its_version_becomes_semantic() {
    for (table, version, semantic) in
        [("project", "2025.04", "2025.4.0"), ("tool.poetry", "1.2.3rc1", "1.2.3-rc.1")]
    {
        let project =
            format!("[{table}]\nname='w'\nversion='{version}'\nscripts.w='wiki.cli:app.run'");
        let line = summary(&[("pyproject.toml", &project), ("src/wiki/cli.py", "")]);
        assert!(line.starts_with(&format!("w | {semantic} |  | python3 -c ")), "{line}");
        assert!(
            line.ends_with("from wiki.cli import app; sys.exit(app.run()) ${root}/src"),
            "{line}"
        );
    }
}

#[test]
fn a_lone_conventional_file_is_enough_and_other_sources_fill_in_the_rest() {
    for (file, program) in [
        ("server.py", "python3"),
        ("main.py", "python3"),
        ("server.js", "node"),
        ("index.js", "node"),
    ] {
        let files = [("mcp.json", r#"{"name":"n","description":"d"}"#), (file, "")];
        assert_eq!(summary(&files), format!("n |  | d | {program} ${{root}}/{file}"));
    }
    let package = r#"{"version":"2.0.0","description":"theirs"}"#;
    let files =
        [("connector.toml", "description = 'ours'"), ("package.json", package), ("index.js", "")];
    assert_eq!(summary(&files), " | 2.0.0 | ours | node ${root}/index.js");
}

#[test]
fn a_mistake_is_reported_with_its_file_its_line_and_a_suggestion() {
    for (from, to, line, suggestion) in [
        ("description = \"Search", "descripton = \"Search", 1, "did you mean `description`?"),
        ("\"1.2.0\"", "\"1.2\"", 2, "three numbers"),
        ("\"1.2.0\"", "1.2", 2, "put the value in quotes"),
        ("[\"git\"]", "\"git\"", 3, "write a list"),
        ("[run]\ncommand = \"python3\"", "[run]", 5, "add `command`"),
        ("[run]\ncommand = \"python3\"", "[run]\ncommand = \"python3 x.py\"", 6, "and args"),
        ("${data}", "${date}", 7, "did you mean `${data}`?"),
        ("${data}", "${data", 7, "add `}`"),
        ("${env.TOKEN}", "${env.TOKN}", 7, "did you mean `${env.TOKEN}`?"),
        ("${root}/server.py\",", "${root}/sever.py\",", 7, "correct the path"),
        ("${root}/server.py\",", "server.py\",", 7, "write \"${root}/server.py\""),
        ("\"A read token\"", "“A read token”", 10, "straight quotes"),
        ("secret = true", "secret = \"yes\"", 11, "true or false"),
        ("required = true", "default = \"hunter2\"", 12, "remove `default`"),
        ("network = false", "network = \"a.test\"", 19, "true, false or a list"),
        ("network = false", "network = [\n\"a.test\",\n\"*\"]", 21, "`network = true`"),
        ("network = false", "network = [\"${env.URL}\"]", 19, "[env.URL]"),
        ("[verify]", "[env.\"A B\"]\n[verify]", 14, "as in API_KEY"),
        ("[verify]", "[remote]\nurl = \"https://example.com\"\n[verify]", 15, "remove one"),
    ] {
        let error =
            read(&[("connector.toml", &*FULL.replace(from, to)), ("server.py", "")]).unwrap_err();
        assert!(error.starts_with(&format!("connector.toml:{line}: ")), "{to}: {error}");
        assert!(error.split(" | ").last().unwrap().contains(suggestion), "{to}: {error}");
    }
}

#[test]
fn an_installed_wheel_gives_its_metadata_and_its_console_script() {
    let metadata = "Name: My_Srv\r\nVersion: 1.2rc1\r\nSummary: Tells: time\r\nRequires-Python: >=3.10\r\n\
                    Project-URL: Homepage, https://example.com\r\n\r\nName: not a field";
    let scripts = "[console_scripts]\nhelper = a:b\nmy-srv = my_srv.cli:main\n\n[other]\nx = y:z";
    let folder = tempfile::tempdir().unwrap();
    let info = folder.path().join("my_srv-1.dist-info");
    std::fs::create_dir(&info).unwrap();
    std::fs::write(info.join("METADATA"), metadata).unwrap();
    std::fs::write(info.join("entry_points.txt"), scripts).unwrap();

    let Description { connector, readme, .. } =
        Description::read(folder.path(), &crate::limits("")).unwrap();
    assert_eq!(connector.version.unwrap().to_string(), "1.2.0-rc.1");
    assert_eq!(
        [connector.description, connector.homepage, readme].map(Option::unwrap),
        ["Tells: time", "https://example.com", "Name: not a field"]
    );
    assert_eq!(connector.runtime.unwrap().version.unwrap(), ">=3.10");
    assert!(connector.run.unwrap().words()[2].contains("from my_srv.cli import main"));
}

#[test]
fn relative_script_paths_and_literal_credentials_are_refused() {
    for (written, suggestion) in [
        ("[run]\ncommand = 'uv'\nargs = ['run', 'server.py']", "${root}/server.py"),
        ("[run]\ncommand = 'python3'\nargs = ['$root/server.py']", "${root}/server.py"),
        ("[remote]\nurl = 'https://a'\nheaders.Authorization = 'Bearer abc'", "declare a secret"),
    ] {
        let error = read(&[("connector.toml", written), ("server.py", "")]).unwrap_err();
        assert!(error.contains(":3: ") && error.contains(suggestion), "{error}");
    }
}

#[test]
fn errors_in_other_formats_also_have_a_location_and_a_suggestion() {
    for (file, content, start, suggestion) in [
        ("package.json", "{\n\"name\": \"a\",\n}", "package.json:3: ", "no comma"),
        ("package.json", "{\n\"version\": \"one\"}", "package.json:2: ", "three numbers"),
        ("package.json", "{\n\"bin\": \"dist/a.js\"}", "package.json:2: ", "build the project"),
        ("package.json", r#"{"bin":{"a":"a.js","b":"b.js"}}"#, "package.json:1: ", "--bin: a, b"),
        (
            "pyproject.toml",
            "[project.scripts]\na = 'gone:main'",
            "pyproject.toml:2: ",
            "under [run]",
        ),
        ("mcp.json", "{\"name\": 5}", "mcp.json:1: ", "in quotes"),
        ("main.py", "", "", "choose one with --bin"),
    ] {
        let error = read(&[(file, content), ("index.js", "")]).unwrap_err();
        assert!(error.starts_with(start) && error.contains(suggestion), "{content}: {error}");
    }
    assert!(read(&[("notes.txt", "")]).unwrap_err().contains("mcpdepot init"));
}
