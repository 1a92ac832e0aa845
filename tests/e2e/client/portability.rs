//! Connectors that are published on one system and pulled on another.

use crate::support::*;

/// A Windows program for amd64. The file contains only the headers.
fn windows_program() -> Vec<u8> {
    let mut bytes = vec![0; 0x100];
    bytes[..2].copy_from_slice(b"MZ");
    bytes[0x3c] = 0x80;
    bytes[0x80..0x86].copy_from_slice(b"PE\0\0\x64\x86");
    bytes
}

#[test]
fn a_folder_has_the_same_digest_on_every_system() {
    let folder = Folder::with(&[("server.py", "print()\r\n"), ("lib/é.py", "\n"), ("Z", "")]);
    assert_eq!(
        User::new().text(&["publish", folder.arg(), "a/b:1", "--dry-run"], "digest"),
        "sha256:77b66a9b1e40aa22c5819d476512b136abae8e44218477491fbd1f7b50812659"
    );
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux can create these files")]
fn publish_warns_of_names_that_another_system_refuses_and_they_still_pull_here() {
    let server = Server::start();
    let folder = Folder::with(&[("server.py", ""), ("aux.py", "1"), ("x", "2"), ("X", "3")]);
    let user = server.admin();
    user.run(&["publish", folder.arg(), "acme/a:1.0.0"])
        .ok()
        .says(r#""aux.py" cannot be unpacked on Windows: "aux.py" is the name of a device"#)
        .says(r#"cannot be unpacked on macOS: "x" and "X" differ only in case"#);
    assert_eq!(snapshot(user.pull("acme/a")), snapshot(folder.path()));
    let for_linux =
        user.run(&["publish", folder.arg(), "acme/b:1", "--platform", "linux/arm64"]).ok();
    assert!(!for_linux.stderr.contains("cannot be unpacked"), "{}", for_linux.stderr);
}

#[test]
fn a_manifests_win32_override_is_followed_for_windows_and_pull_chooses_that_variant() {
    let server = Server::start();
    let config = json!({
        "command": "python3",
        "args": ["${__dirname}/server.py"],
        "platform_overrides": { "win32": { "command": r"bin\server", "args": [r"${__dirname}\bin\a", r"bin\a"] } },
    });
    let manifest = json!({ "name": "a", "server": { "type": "binary", "mcp_config": config } });
    let folder = Folder::with(&[("manifest.json", &manifest.to_string()), ("server.py", "")]);
    folder.write("bin/server.exe", windows_program());
    folder.write("bin/a", "");
    let user = server.admin();
    let platforms = ["--platform", "linux/arm64", "--platform", "windows/amd64"];
    user.run(&[&["publish", folder.arg(), "acme/a:1.0.0"], &platforms[..]].concat()).ok();
    let index = server.api().manifest("acme/mcp/a", "1.0.0").json();
    let [on_linux, on_windows] = [0, 1].map(|at| {
        let variant = index["manifests"][at]["digest"].as_str().unwrap();
        let manifest = server.api().manifest("acme/mcp/a", variant).json();
        let config = manifest["config"]["digest"].as_str().unwrap();
        server.api().blob("acme/mcp/a", config).json()["run"].take()
    });
    assert_eq!(on_linux["command"], json!(["python3"]));
    assert_eq!(on_windows["command"], json!([{ "folder": "root" }, "/bin/server.exe"]));
    assert_eq!(on_windows["args"], json!(vec![json!([{ "folder": "root" }, "/bin/a"]); 2]));

    let is_windows = cfg!(all(windows, target_arch = "x86_64"));
    let flags: &[&str] = if is_windows { &[] } else { &["--platform", "windows/amd64"] };
    assert_eq!(user.text(&[&["pull", "acme/a"], flags].concat(), "platform"), "windows/amd64");
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn commands_work_with_the_small_main_stack_that_windows_gives() {
    let (user, folder) = (User::new(), Folder::server(""));
    let mut shell = user.program("sh");
    shell.args(["-c", r#"ulimit -s 1024 && exec "$0" "$@""#]).arg(&user.binary);
    Outcome::of(shell.args(["publish", folder.arg(), "a/b:1", "--dry-run"]), "").ok();
}

#[test]
fn a_private_file_in_capitals_is_left_out_where_names_ignore_case() {
    let folder = Folder::with(&[("server.py", ""), (".ENV", "KEY=1")]);
    let listing = User::new().run(&["publish", folder.arg(), "a/b:1", "--dry-run"]).ok().stdout;
    assert_eq!(listing.contains(".ENV"), cfg!(target_os = "linux"), "{listing}");
}
