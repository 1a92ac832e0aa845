//! Projects that pnpm, Yarn, Bun, Poetry or a workspace manages, with the real tools.

use crate::support::*;
use crate::{prepared, tool};

/// Returns an author who has the package manager in the prepared folder `bin` first on `PATH`.
fn author_with(server: &Server, bin: &str) -> User {
    let folders = [prepared(&format!("managers/{bin}")), prepared("network/node24/bin")];
    let path = std::env::join_paths(folders).unwrap().into_string().unwrap();
    let path = format!("{path}:{}", std::env::var("PATH").unwrap());
    with_indexes(server.admin())
        .with("PATH", &path)
        .with("DO_NOT_TRACK", "1")
        .with("YARN_ENABLE_TELEMETRY", "0")
        .working_in("repo")
}

/// Writes a workspace in which the server needs `ms` 2.1, and a library of its own that needs 2.0.
fn write_workspace(author: &User, library: &str, ms: &str) {
    let server = json!({ "name": "server", "version": "1.0.0", "bin": "index.js",
        "dependencies": { "@acme/lib": library, "ms": ms }, "devDependencies": { "is-number": "7" } });
    let library = json!({ "name": "@acme/lib", "version": "1.0.0", "exports": { ".": "./dist/main.js" },
        "dependencies": { "ms": "2.0.0" } });
    for (path, text) in [
        ("package.json", json!({ "private": true, "workspaces": ["packages/*"] }).to_string()),
        ("pnpm-workspace.yaml", "packages: ['packages/*']".into()),
        (".gitignore", "node_modules\ndist".into()),
        (".git/HEAD", String::new()),
        ("packages/server/package.json", server.to_string()),
        (
            "packages/server/index.js",
            "console.log(require('ms/package.json').version, require('@acme/lib'))".into(),
        ),
        ("packages/lib/package.json", library.to_string()),
        ("packages/lib/.env", "KEY=planted".into()),
        ("packages/lib/dist/main.js", "module.exports = require('./inner.js')".into()),
        (
            "packages/lib/dist/inner.js",
            "module.exports = require('ms/package.json').version".into(),
        ),
    ] {
        author.home.write(&format!("repo/{path}"), text);
    }
}

#[test]
fn a_member_of_a_workspace_gets_what_its_managers_lockfile_pins_and_its_sibling_packages() {
    let server = Server::start();
    for (bin, install, library) in [
        ("npm12", "npm install", "*"),
        ("pnpm10", "pnpm install", "workspace:*"),
        ("pnpm12", "pnpm install", "workspace:*"),
        ("yarn1", "yarn install", "1.0.0"),
        ("yarn4", "yarn install", "workspace:*"),
        ("bun", "bun install", "workspace:*"),
    ] {
        // Lock an old version, and then widen the range, so that a new resolution would differ.
        let (author, name) = (author_with(&server, bin), format!("acme/{bin}"));
        write_workspace(&author, library, "2.1.1");
        tool(&author, install).ok();
        write_workspace(&author, library, "^2.1.1");
        for lockfile in ["yarn.lock", "pnpm-lock.yaml", "bun.lock", "package-lock.json"] {
            if let Ok(text) = std::fs::read_to_string(author.home.join("repo").join(lockfile)) {
                let widen = [
                    ("ms@2.1.1:", "ms@^2.1.1:"),
                    ("npm:2.1.1\":", "npm:^2.1.1\":"),
                    ("ms: \"npm:2.1.1", "ms: \"npm:^2.1.1"),
                    ("specifier: 2.1.1", "specifier: ^2.1.1"),
                    ("\"ms\": \"2.1.1", "\"ms\": \"^2.1.1"),
                ];
                let widen = &widen[usize::from(bin.starts_with("pnpm"))..];
                author.home.write(
                    &format!("repo/{lockfile}"),
                    widen.iter().fold(text, |text, (from, to)| text.replace(from, to)),
                );
            }
        }

        author.run(&["publish", "packages/server", &name, "--no-probe", "--strict"]).ok();
        let (user, expected) = (server.visitor(), "2.1.1 2.0.0\n");
        assert_eq!(user.run(&["run", &name]).ok().stdout, expected, "{bin}");
        assert_eq!(author.run(&["run", "./packages/server"]).ok().stdout, expected, "{bin}");
        assert_eq!(files_holding("planted", &user.state("cache/v1/trees")), [""; 0]);
        assert!(!user.pull(&name).join("node_modules/is-number").exists());

        let dry_run = ["publish", "packages/server", &name, "--no-probe", "--dry-run"];
        author.run(&[&dry_run[..], &["--platform", "windows/amd64"]].concat()).ok();
        std::fs::remove_dir_all(author.home.join("repo/packages/lib/dist")).unwrap();
        author.run(&dry_run).ok().says("main.js does not exist; build that package");
        write_workspace(&author, library, "2.1.3");
        if bin != "yarn1" {
            author.run(&dry_run).fails("--no-lock");
        }
        if library.starts_with("workspace:") {
            author.run(&[&dry_run[..], &["--no-lock"]].concat()).ok();
        }
    }
}

#[test]
fn npm_12_follows_a_shrinkwrap_and_with_and_before_change_what_is_resolved() {
    let server = Server::start();
    let author = author_with(&server, "npm12");
    let write = |package: Value| author.home.write("repo/package.json", package.to_string());
    write(json!({ "name": "a", "dependencies": { "ms": "2.1.1" } }));
    author.home.write("repo/index.js", "console.log(require('ms/package.json').version)");
    tool(&author, "npm install --package-lock-only").ok();
    tool(&author, "mv package-lock.json npm-shrinkwrap.json").ok();
    write(
        json!({ "name": "a", "dependencies": { "ms": "2" }, "devEngines": { "runtime": { "name": "deno" } } }),
    );
    author.run(&["publish", ".", "acme/a:dev", "--before", "2019-12-31"]).fails("--no-lock too");
    for (flags, expected) in [
        (&[][..], "2.1.1\n"),
        (&["--no-lock", "--with", "ms@2.0"], "2.0.0\n"),
        (&["--no-lock", "--before", "2019-12-31"], "2.1.2\n"),
    ] {
        author.run(&[&["publish", ".", "acme/a:dev", "--no-probe"], flags].concat()).ok();
        assert_eq!(server.visitor().run(&["run", "acme/a:dev"]).ok().stdout, expected);
    }
}

const PRINTS_VERSIONS: &str =
    "from importlib.metadata import version\nprint(version('six'), version('wiki'))";

fn pyproject(name: &str, dependencies: &str, more: &str) -> String {
    format!(
        "[project]\nname = '{name}'\nversion = '1.0.0'\nrequires-python = '>=3.10'\ndependencies = [{dependencies}]\n{more}"
    )
}

#[test]
fn a_member_of_a_uv_workspace_gets_the_locked_versions_and_its_sibling_packages() {
    let server = Server::start();
    let author = with_indexes(server.admin()).working_in("repo");
    let build = "[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'";
    for (path, text) in [
        ("pyproject.toml", "[tool.uv.workspace]\nmembers = ['packages/*']".to_owned()),
        (
            "packages/wiki/pyproject.toml",
            pyproject("wiki", "'lib'", "[tool.uv.sources]\nlib.workspace = true"),
        ),
        ("packages/wiki/server.py", format!("import lib\n{PRINTS_VERSIONS}")),
        ("packages/lib/pyproject.toml", pyproject("lib", "'six>=1.15'", build)),
        ("packages/lib/src/lib/__init__.py", "import six".to_owned()),
    ] {
        author.home.write(&format!("repo/{path}"), text);
    }
    tool(&author, "uv lock --upgrade-package six==1.15.0").ok();
    let publish = ["publish", "packages/wiki", "acme/wiki", "--no-probe"];
    assert_eq!(author.json(&publish)["digest"], author.json(&publish)["digest"]);
    assert_eq!(server.visitor().run(&["run", "acme/wiki"]).ok().stdout, "1.15.0 1.0.0\n");

    let with = |more: &[&str]| author.run(&[&publish[..], &["--dry-run"], more].concat());
    with(&["--with", "six>1.15"]).fails("--no-lock too");
    with(&["--no-lock"]).fails("pass --allow-scripts lib");
    with(&["--no-lock", "--allow-scripts", "lib", "--with", "six>1.15"]).ok();
}

#[test]
fn poetrys_lockfile_is_followed_and_a_folder_runs_as_it_does_once_published() {
    let server = Server::start();
    let author = with_indexes(server.admin()).working_in("repo");
    let write = |six| author.home.write("repo/pyproject.toml", pyproject("wiki", six, ""));
    author.home.write("repo/server.py", PRINTS_VERSIONS);
    write("'six==1.15.0'");
    assert_eq!(author.run(&["run", "."]).ok().stdout, "1.15.0 1.0.0\n");

    tool(&author, "uv tool run poetry lock").ok();
    write("'six>=1.15'");
    author.run(&["publish", ".", "acme/wiki", "--no-probe"]).fails("poetry lock");
    tool(&author, "uv tool run poetry lock").ok();
    author.run(&["publish", ".", "acme/wiki", "--no-probe"]).ok();
    assert_eq!(server.visitor().run(&["run", "acme/wiki"]).ok().stdout, "1.15.0 1.0.0\n");
}

#[test]
fn a_source_archive_is_fetched_with_the_login_that_uv_uses() {
    let builder = with_indexes(User::new());
    let build = "[project.scripts]\nwiki = 'wiki:main'\n[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'";
    builder.home.write("p/pyproject.toml", pyproject("wiki", "", build));
    builder.home.write("p/src/wiki/__init__.py", "import sys\ndef main(): print(sys.argv[0])");
    tool(&builder, "uv build p").ok();
    let (dist, files) =
        (builder.home.join("p/dist"), ["wiki-1.0.0.tar.gz", "wiki-1.0.0-py3-none-any.whl"]);
    let index = Front::new(Box::new(move |request| match request.path.strip_prefix("/files/") {
        _ if request.headers.get("authorization").is_none_or(|login| login != "Basic YWRhOnB3") => {
            Reply::new(401, "")
        }
        Some(file) => Reply::new(200, std::fs::read(dist.join(file)).unwrap_or_default()),
        None => Reply::new(
            200,
            files.map(|file| format!("<a href='/files/{file}'>{file}</a>")).concat(),
        )
        .with("content-type", "text/html"),
    }));
    let (server, host) = (Server::start(), &index.host);
    let (in_url, named) =
        (format!("http://ada:pw@{host}/simple"), format!("corp=http://{host}/simple"));
    for (variables, netrc) in [
        (&[("UV_DEFAULT_INDEX", &*in_url)][..], ""),
        (
            &[
                ("UV_DEFAULT_INDEX", &named),
                ("UV_INDEX_CORP_USERNAME", "ada"),
                ("UV_INDEX_CORP_PASSWORD", "pw"),
            ],
            "",
        ),
        (&[("UV_DEFAULT_INDEX", &named)], "machine 127.0.0.1 login ada password pw"),
    ] {
        let author =
            variables.iter().fold(server.admin(), |user, (name, value)| user.with(name, value));
        author.home.write(".netrc", netrc);
        author.run(&["publish", "pypi:wiki", "acme/wiki"]).ok();
        assert!(index.take_requests().iter().any(|request| request.path.ends_with(".tar.gz")));
    }
    assert_eq!(server.visitor().run(&["run", "acme/wiki"]).ok().stdout, "wiki\n");
}
