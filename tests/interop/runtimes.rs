//! A machine that has no Node and no Python, behind an air gap. The archives have the official
//! layouts, but hold the programs that `tests/interop/run` installs.

use crate::support::*;
use crate::{prepared, tool};

/// Packs the `parts` of a prepared runtime under the folder `top`, as the archive `name`.
fn pack(user: &User, runtime: &str, parts: &str, top: &str, name: &str) -> Vec<u8> {
    let script = format!(
        "cd {} && tar -c --hard-dereference --transform 's,^,{top}/,S' {parts} | gzip -1 >~/{name}",
        prepared(runtime).display()
    );
    Outcome::of(user.program("sh").args(["-c", &script]), "").ok();
    std::fs::read(user.home.join(name)).unwrap()
}

#[test]
fn sync_and_a_call_succeed_with_runtimes_that_crossed_the_gap() {
    let (outside, inside) = (Server::start(), Server::start());
    let admin = with_indexes(outside.admin()).working_in("project");
    let node = tool(
        &admin,
        &format!("{} -p process.version", prepared("network/node24/bin/node").display()),
    );
    let node = format!("node-{}-linux-x64", node.ok().stdout.trim());
    let archive = format!("{node}.tar.gz");
    pack(
        &admin,
        "network/node24",
        "bin/node lib/*.so.* include/node/node_version.h",
        &node,
        &archive,
    );
    admin
        .run(&["runtime", "publish", "node@24", "--from", &format!("../{archive}")])
        .ok()
        .prints("glibc/node137");

    let name = "cpython-3.12.0+20260101-x86_64-unknown-linux-gnu-install_only_stripped.tar.gz";
    let parts =
        "--exclude site-packages --exclude __pycache__ bin/python3.12 lib/python3.12 lib/*.so.*";
    let python = pack(&admin, "network/python", parts, "python", name);
    let site = Front::new(Box::new(move |request| match &*request.path {
        "/latest/download/SHA256SUMS" => {
            Reply::new(200, format!("{}  {name}\n", &digest(&python)[7..]))
        }
        path if path == format!("/download/20260101/{name}") => Reply::new(200, python.clone()),
        _ => Reply::new(404, ""),
    }));
    admin
        .run(&["runtime", "publish", "python@3.12", "--from", &format!("http://{}", site.host)])
        .ok();

    let js = Folder::with(&[("server.js", NODE_SERVER), ("tools.json", r#"[{"name":"js"}]"#)]);
    admin.run(&["publish", js.arg(), "acme/js:1.0.0", "--no-network"]).ok();
    let platforms = "--platform=linux/amd64/cp311,linux/amd64/cp312";
    admin
        .run(&[
            "publish",
            "pypi:mcp-server-time==2026.10.19",
            "acme/time",
            "--no-network",
            platforms,
        ])
        .ok();
    admin
        .run(&["add", "acme/js", "acme/time"])
        .ok()
        .says("time will not start on linux/arm64, darwin/arm64");
    admin.run(&["mirror", "--locked", "oci:../gap.tar"]).ok();
    let tar = format!("oci:{}", admin.home.join("gap.tar").display());
    inside.admin().run(&["mirror", &tar, &inside.host, "--public"]).ok();

    let user = User::of(&outside.host).with("PATH", "/usr/bin").working_in("project");
    for file in ["project/mcpdepot.toml", "project/mcpdepot.lock"] {
        user.home.write(file, std::fs::read(admin.home.join(file)).unwrap());
    }
    user.home
        .write("state/settings.toml", format!("mirrors.'{}' = ['{}']", outside.host, inside.host));
    drop(outside);
    let without_runtimes = |args: &[&str]| {
        let hide = r#"for program in /usr/bin/node /usr/bin/python3* /usr/local/bin/node /usr/local/bin/python3*; do
            [ ! -f $program ] || mount --bind /dev/null $program; done
            mount -t tmpfs none "$ORIGINALS" && exec "$0" "$@""#;
        let mut command = user.program("unshare");
        command.env("ORIGINALS", prepared("network"));
        Outcome::of(
            command
                .args(["--map-root-user", "--mount", "sh", "-c", hide])
                .arg(&user.binary)
                .args(args),
            "",
        )
        .ok()
    };
    without_runtimes(&["sync", "--locked", "--host", "claude-code"]).says("time will not start on");
    without_runtimes(&["call", "acme/js:1.0.0", "js", r#"{"run":"process.execPath"}"#])
        .prints(&node);
    without_runtimes(&[
        "call",
        "acme/time:2026.10.19",
        "get_current_time",
        r#"{"timezone":"UTC"}"#,
    ])
    .prints("datetime");
    drop(inside);
    without_runtimes(&["doctor"]).prints("ready, with 2 tools");
    user.run(&["cache", "verify"]).ok();
}
