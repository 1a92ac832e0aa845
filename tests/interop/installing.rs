//! Tests the builds that `tests/interop/run` made in the same ways as users and embedders would.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::prepared;
use crate::support::*;

#[test]
fn a_binary_installed_from_the_path_from_git_or_from_packages_does_the_whole_job() {
    for source in ["path", "git", "packages"] {
        let installed = || {
            let mut user = User::new();
            user.binary = prepared(&format!("installed/{source}/bin/mcpdepot"));
            user
        };
        let (server, folder) = (Server::by(installed(), "", &[]), Folder::connector(source));
        let reference = format!("{}/acme/mcp/a:1.0.0", server.host);
        server.operator.publish(&folder, &reference);
        assert_eq!(snapshot(installed().pull(&reference)), snapshot(folder.path()));
    }
}

#[test]
fn the_example_host_pulls_starts_and_lists_tools_through_the_library_alone() {
    let server = Server::start();
    server
        .admin()
        .publish(&Folder::with_tools("", &[("a", "First"), ("b", "Second")]), "acme/a:1.0.0");
    let user = server.visitor();
    let host =
        || Outcome::of(user.program(prepared("installed/example/bin/host")).arg("acme/a"), "");
    assert_eq!(host().ok().stdout, "a\nb\n");
    drop(server);
    assert_eq!(host().ok().stdout, "a\nb\n");
}

/// Packages the binary under test, as `.ci/dist` does. Returns the folder, and a user who has Node,
/// Python and uv on their `PATH`, but no Rust.
fn packages_and_user() -> (Folder, User) {
    let (packages, user) = (Folder::empty(), User::new());
    let target = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    let mut package = Command::new("python3");
    package.args([concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/package.py"), packages.arg(), &target]);
    Outcome::of(package.arg(&user.binary), "").ok();
    let folders = std::env::var("PATH").unwrap();
    let has_rust = |folder: &&str| Path::new(folder).join("cargo").exists();
    let path: Vec<&str> = folders.split(':').filter(|folder| !has_rust(folder)).collect();
    (
        packages,
        user.with("PATH", &path.join(":"))
            .with("UV_OFFLINE", "1")
            .with("npm_config_offline", "true"),
    )
}

fn files_in(packages: &Folder, suffix: &str) -> Vec<String> {
    let names = snapshot(packages.path()).into_keys().filter(|name| name.ends_with(suffix));
    names.map(|name| packages.join(&name).display().to_string()).collect()
}

/// Uses `command` as mcpdepot to publish a connector and add it to an editor. Then runs `uninstall`
/// in the user's home, and checks that the editor's entry still starts the connector.
fn does_the_main_job(user: &User, command: &[&str], uninstall: &str) {
    let server = Server::start();
    let run = |args: &[&str]| {
        let mut mcpdepot = user.program(command[0]);
        mcpdepot.env("MCPDEPOT_REGISTRY", &server.url).env("MCPDEPOT_TOKEN", server.token());
        Outcome::of(mcpdepot.args(&command[1..]).args(args), "")
    };
    run(&["publish", Folder::server("").arg(), "acme/a:1.0.0"]).ok();
    run(&["pull", "acme/missing"]).fails("acme/mcp/missing");
    run(&["add", "acme/a", "--accept-changes"]).ok();
    let synced = run(&["sync", "--host", "claude-desktop,vscode", "--accept-changes"]).ok();
    let is_runner = command.len() > 1;
    assert_eq!(synced.stderr.contains("editors will not find it"), is_runner, "{}", synced.stderr);
    Outcome::of(user.program("sh").args(["-ec", uninstall]), "").ok();
    assert_eq!(Host::of(user.entry(HOSTS[0].1, "a")).tools(), ["sh"]);
}

#[test]
fn the_archive_and_the_wheel_need_no_rust_and_entries_outlive_uvs_cache() {
    let (packages, user) = packages_and_user();
    let unpack =
        format!("(cd {0} && sha256sum --check *.sha256) && tar xf {0}/*.tar.gz", packages.arg());
    Outcome::of(user.program("sh").args(["-c", &unpack]), "").ok();
    Outcome::of(user.program(user.home.join("mcpdepot/mcpdepot")).arg("--version"), "").ok();

    let (wheel, clean) = (&files_in(&packages, ".whl")[0], "rm -r .cache/uv");
    does_the_main_job(&user, &["uv", "tool", "run", "--from", wheel, "mcpdepot"], clean);
    Outcome::of(user.program("uv").args(["tool", "install", wheel]), "").ok();
    for file in ["mcpdepot.toml", "mcpdepot.lock"] {
        fs::remove_file(user.home.join(file)).unwrap();
    }
    let installed = user.home.join(".local/bin/mcpdepot");
    does_the_main_job(
        &user,
        &[installed.to_str().unwrap()],
        &format!("uv tool install --reinstall {wheel}; {clean}"),
    );
}

#[test]
fn the_npm_package_needs_no_rust_and_entries_outlive_npxs_cache() {
    let (packages, user) = packages_and_user();
    let tarballs = files_in(&packages, ".tgz");
    let npx = ["npx", "--yes", "--package", &tarballs[0], "--package", &tarballs[1], "mcpdepot"];
    does_the_main_job(&user, &npx, "rm -r .npm/_npx");

    let prefix = user.home.join("global");
    let mut install = user.program("npm");
    Outcome::of(install.args(["install", "--global", "--prefix"]).arg(&prefix).args(&tarballs), "")
        .ok();
    let installed = prefix.join("bin/mcpdepot");
    // Make the editors' copy look like an older version. Any command must then replace it.
    fs::write(user.state("bin/mcpdepot"), "old").unwrap();
    fs::write(user.state("bin/version"), "0.0.1").unwrap();
    Outcome::of(user.program(&installed).arg("list"), "").ok();
    fs::remove_dir_all(prefix).unwrap();
    assert_eq!(Host::of(user.entry(HOSTS[0].1, "a")).tools(), ["sh"]);
}
