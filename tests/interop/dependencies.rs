//! Publishing an author's own folder, with the real npm and uv.

use std::fs;

use crate::support::*;
use crate::{cut_off, prepared, tool, with_indexes};

fn dry_run(author: &User, folder: &Folder, more: &[&str]) -> Outcome {
    author.run(
        &[&["publish", folder.arg(), "a/b:1", "--dry-run", "--no-probe", "--json"], more].concat(),
    )
}

fn run_offline(user: &User, reference: &str) -> String {
    Outcome::of(cut_off(user, &user.binary).args(["run", reference]), "").ok().stdout
}

/// Asserts that no file under `root` contains any of `needles`.
#[track_caller]
fn free_of(root: &std::path::Path, needles: &[&str]) {
    for path in snapshot(root).into_keys() {
        let text =
            String::from_utf8_lossy(&fs::read(root.join(&path)).unwrap_or_default()).into_owned();
        assert!(!needles.iter().any(|needle| text.contains(needle)), "{path}");
    }
}

#[test]
fn npm_follows_the_lockfile_runs_only_allowed_scripts_and_gives_the_same_digest() {
    let server = Server::start();
    let (author, user) = (with_indexes(server.admin()), server.visitor());
    let package = |ms: &str| {
        json!({ "name": "a", "dependencies": { "ms": ms, "local": "file:local" } }).to_string()
    };
    let script = json!({ "name": "local", "version": "1.0.0", "scripts": { "install": "echo 'module.exports = 1' > built.js" } });
    let main = "console.log(require('ms/package.json').version, require('local/built.js'))";
    let folder = Folder::with(&[
        ("package.json", &package("2.0.0")),
        ("index.js", main),
        ("local/package.json", &script.to_string()),
    ]);
    tool(&author, &format!("npm install --ignore-scripts --prefix {}", folder.arg())).ok();
    folder.write("package.json", package("2"));
    folder.write(".npmrc", "//index.example/:_authToken=hunter2");

    let digest =
        dry_run(&author, &folder, &[]).says("--allow-scripts local").json()["digest"].take();
    assert_eq!(dry_run(&with_indexes(User::new()), &folder, &[]).json()["digest"], digest);
    author
        .run(&["publish", folder.arg(), "acme/a:1.0.0", "--no-probe", "--allow-scripts", "local"])
        .ok();
    user.run(&["pull", "acme/a", "--into", "copy"]).ok();
    assert_eq!(run_offline(&user, "acme/a"), "2.0.0 1\n");
    free_of(
        &user.home.join("copy"),
        &["hunter2", author.home.arg(), "registry.npmjs", "\"resolved\""],
    );
    assert!(!folder.join("local/built.js").exists());

    folder.write("package.json", package("1"));
    dry_run(&author, &folder, &[]).fails("npm ci failed").says("--no-lock");
}

#[test]
fn uv_follows_the_lockfile_and_gives_the_same_digest() {
    let server = Server::start();
    let (author, user) = (with_indexes(server.admin()), server.visitor());
    let project = |needs: &str| {
        format!(
            "[project]\nname = 'my-srv'\nversion = '1.2.0'\nrequires-python = '>=3.9'\ndependencies = ['{needs}']\nscripts.my-srv = 'my_srv:main'"
        )
    };
    let main = "from importlib.metadata import version\ndef main(): print(version('six'), version('my-srv'))";
    let folder = Folder::with(&[
        ("pyproject.toml", &project("six==1.15.0")),
        ("src/my_srv/__init__.py", main),
    ]);
    let lock =
        || tool(&author, &format!("uv lock --no-python-downloads --project {}", folder.arg())).ok();
    lock();
    folder.write("pyproject.toml", project("six"));
    dry_run(&author, &folder, &[]).fails("uv export failed").says("uv lock");
    lock();

    let digest = author.text(&["publish", folder.arg(), "acme/a", "--no-probe"], "digest");
    assert_eq!(dry_run(&with_indexes(User::new()), &folder, &[]).json()["digest"], digest);
    user.run(&["pull", "acme/a", "--into", "copy"]).ok();
    assert_eq!(run_offline(&user, "acme/a"), "1.15.0 1.2.0\n");
    free_of(&user.home.join("copy"), &[author.home.arg(), "pythonhosted", "pypi.org/simple"]);
}

#[test]
fn uv_chooses_wheels_and_markers_for_other_platforms() {
    let server = Server::start();
    let requirements = "markupsafe==3.0.2\ncolorama==0.4.6; sys_platform == 'win32'";
    let folder = Folder::with(&[("server.py", ""), ("requirements.txt", requirements)]);
    let platforms = "windows/amd64/cp312,darwin/arm64/cp313,linux/arm64/musl/cp310";
    let author = with_indexes(server.admin());
    author
        .run(&["publish", folder.arg(), "acme/a:1.0.0", "--no-probe", "--platform", platforms])
        .ok();
    for (platform, module, on_windows) in [
        ("windows/amd64", "cp312-win_amd64.pyd", true),
        ("darwin/arm64", "cpython-313-darwin.so", false),
        ("linux/arm64/musl", "cpython-310-aarch64-linux-gnu.so", false),
    ] {
        let user = server.visitor();
        user.run(&["pull", "acme/a", "--platform", platform, "--into", "copy"]).ok();
        assert!(user.home.join(&format!("copy/.pydeps/markupsafe/_speedups.{module}")).exists());
        assert_eq!(user.home.join("copy/.pydeps/colorama").exists(), on_windows);
    }
}

#[test]
fn an_exported_list_builds_nothing_and_markers_narrow_where_it_runs() {
    let folder = Folder::with(&[("server.py", ""), ("setup.py", "raise SystemExit(1)")]);
    let author = with_indexes(User::new());
    let label = |requirements: &str| {
        folder.write("requirements.txt", requirements);
        dry_run(&author, &folder, &[]).json()["variants"][0]["platform"].take()
    };
    assert_eq!(label("-e .\nsix==1.16.0"), Value::Null);
    assert!(label("six==1.16.0; sys_platform == 'darwin'").as_str().unwrap().starts_with("linux/"));

    let server = Server::start();
    folder.write("requirements.txt", "six==1.16.0; python_version < '3.9'");
    with_indexes(server.admin()).run(&["publish", folder.arg(), "acme/a:dev", "--no-probe"]).ok();
    server.visitor().run(&["show", "acme/a:dev"]).ok().prints("python ==3.");
}

#[test]
fn npm_10_runs_no_script_of_a_local_dependency_either() {
    let local = r#"{"name":"local","version":"1.0.0","scripts":{"prepare":"touch $HOME/ran"}}"#;
    let folder = Folder::with(&[
        ("package.json", r#"{"workspaces":["local"]}"#),
        ("index.js", ""),
        ("local/package.json", local),
    ]);
    let author = with_indexes(User::new()).with_own_bin();
    author.home.script(
        "bin/npm",
        &format!(
            r#"exec node {} "$@""#,
            prepared("npm10/node_modules/npm/bin/npm-cli.js").display()
        ),
    );
    author
        .run(&["publish", folder.arg(), "a/b:1", "--dry-run", "--no-probe"])
        .ok()
        .prints("1 more in its dependencies");
    assert!(!author.home.join("ran").exists());
}

#[test]
fn a_script_can_list_its_own_packages() {
    let script = "# /// script\n# requires-python = '>=3.8.1'\n# dependencies = ['six==1.16.0']\n# ///\nimport six; print(six.__version__)";
    let (server, folder) = (Server::start(), Folder::with(&[("weather.py", script)]));
    let file = format!("{}/weather.py", folder.arg());
    with_indexes(server.admin()).run(&["publish", &file, "acme/a:1.0.0", "--no-probe"]).ok();
    let user = server.visitor();
    user.pull("acme/a");
    assert_eq!(run_offline(&user, "acme/a"), "1.16.0\n");
    user.run(&["show", "acme/a"]).ok().prints(">=3.8.1");
}

#[test]
fn ollamas_artifacts_have_their_packages_installed_at_pull_with_nothing_run() {
    let server = Server::start();
    let push = |name: &str, files: RawTar| {
        let image = Image::new(
            ("application/vnd.docker.container.image.v1+json", "{}"),
            ("application/vnd.ollama.image.mcp", files.gz()),
        );
        server.api().push(&format!("acme/mcp/{name}"), "latest", &image).is(201);
    };
    let package = r#"{"dependencies":{"ms":"2.0.0"},"scripts":{"postinstall":"touch $HOME/ran"}}"#;
    push(
        "node",
        tar().file("package.json", package).file("server.js", "console.log(require('ms')('1s'))"),
    );
    push(
        "python",
        tar()
            .file("requirements.txt", "\u{feff}six==1.16.0\r\n")
            .file("server.py", "import six; print(six.__version__)"),
    );
    push("builds", tar().file("requirements.txt", "--no-binary six\nsix").file("server.py", ""));

    let user = with_indexes(server.visitor());
    for (name, said) in [("acme/node", "1000\n"), ("acme/python", "1.16.0\n")] {
        user.pull(name);
        assert_eq!(run_offline(&user, name), said);
    }
    assert!(!user.home.join("ran").exists());
    user.run(&["pull", "acme/builds"]).fails("--no-binary");
}
