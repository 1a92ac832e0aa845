//! A confined connector gets what it declared or was granted, and nothing else.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::path::Path;

use crate::support::*;

/// A connector that includes `try.pl`, a script that opens a socket. The script's arguments are the
/// kind of socket and the address.
fn connector(more: &str) -> Folder {
    let folder = Folder::server(more);
    folder.write("try.pl", r#"use IO::Socket; my ($kind, $to) = @ARGV; $to =~ s/^@/\0/;
        ($kind eq 'unix' ? IO::Socket::UNIX->new($to) : IO::Socket::INET->new(PeerAddr => $to, Proto => $kind)) or exit 1"#);
    folder
}

/// Asserts which of the commands succeed inside `connector`.
#[track_caller]
fn check(user: &User, connector: &[&str], expected: &[(&str, bool)]) {
    let each = |(command, _): &(&str, bool)| {
        format!("if ({command}) >/dev/null; then echo true; else echo false; fi")
    };
    let script =
        json!({ "run": expected.iter().map(each).collect::<Vec<_>>().join("; ") }).to_string();
    let text =
        user.text(&[&["call", connector[0], "sh", &script], &connector[1..]].concat(), "text");
    let found: Vec<_> = expected
        .iter()
        .zip(text.lines())
        .map(|((command, _), line)| (*command, line == "true"))
        .collect();
    assert_eq!(found, expected);
}

#[cfg(not(target_os = "linux"))]
fn kernel_tells_sockets_apart() -> bool {
    true
}

/// Queries the kernel directly, so that a test's expectations do not depend on what mcpdepot
/// reports.
#[cfg(target_os = "linux")]
fn kernel_tells_sockets_apart() -> bool {
    use landlock::{ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    strict.handle_access(AccessFs::from_all(ABI::V9)).is_ok()
}

fn with_notes(user: User) -> User {
    ["notes/a", "diary/a", "out/a"].iter().for_each(|path| user.home.write(path, "x"));
    user
}

#[test]
fn each_undeclared_read_and_write_is_denied_and_each_declared_one_allowed() {
    let server = Server::start();
    let user = with_notes(server.admin());
    let folder = connector(
        "env.T.secret = true\n[permissions]\nread = ['${home}/notes']\nwrite = ['~/out', '~/new/deep']",
    );
    user.publish(&folder, "acme/a:1.0.0");
    user.publish(&connector(""), "acme/b:1.0.0");
    user.inside("acme/b", "touch theirs");
    user.set_secret("acme/a", "T", "x");
    user.run(&["show", "acme/a"]).ok().prints("no network, read ${home}/notes, write ${home}/out");
    let commands = [
        ("cat ~/notes/a /etc/passwd $here/mcp.sh", true),
        ("touch ~/out/b ~/new/deep/b b $TMPDIR/b && mkdir d && mv b d/ && echo >~/out/a", true),
        ("cat ~/diary/a", false),
        ("ls ~", false),
        ("touch ~/notes/b", false),
        ("echo >~/notes/a", false),
        ("rm ~/notes/a", false),
        ("ln ~/diary/a stolen", false),
        ("ln -s ~/diary link && cat link/a", false),
        ("mktemp -p /tmp", false),
        ("chmod u+w $here; touch $here/b", false),
        ("cat ~/state/vault.json", false),
        ("cat ~/state/vault-*.key", false),
        ("ls ~/state/data/b-*", false),
        ("cat /proc/$PPID/environ", false),
    ];
    check(&user, &["acme/a"], &commands);
    check(&user, &["acme/b"], &[("cat ~/diary/a ~/state/vault.json", true)]);
    check(&user, &["acme/b", "--sandbox"], &[("cat theirs", true), ("cat ~/notes/a", false)]);
}

#[test]
fn the_network_and_each_unix_socket_are_closed_unless_granted() {
    let (user, listener) = (User::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let _sockets = ["out/one", "out/two"].map(|name| {
        user.home.write("out/a", "");
        UnixListener::bind(user.home.join(name)).unwrap()
    });
    #[cfg(target_os = "linux")]
    let _abstract = {
        use std::os::linux::net::SocketAddrExt;
        let name = std::os::unix::net::SocketAddr::from_abstract_name(user.home.arg());
        UnixListener::bind_addr(&name.unwrap()).unwrap()
    };
    let address = listener.local_addr().unwrap();
    let tries = [
        format!("tcp {address}"),
        format!("udp {address}"),
        "unix ~/out/one".into(),
        "unix ~/out/two".into(),
        "unix @$HOME".into(),
    ];
    let tries = tries.map(|to| format!("perl $here/try.pl {to}"));
    let outcomes = |permissions: &str, more: &[&str], expected: [bool; 5]| {
        let (folder, expected) =
            (connector(permissions), tries.iter().map(String::as_str).zip(expected));
        check(&user, &[&[folder.arg()], more].concat(), &expected.collect::<Vec<_>>());
    };
    // Only Linux has abstract sockets.
    outcomes("", &[], [true, true, true, true, cfg!(target_os = "linux")]);
    outcomes("permissions.write = ['~/out']", &[], [false; 5]);
    outcomes("permissions.network = true", &[], [true, true, false, false, false]);
    outcomes("", &["--allow-network"], [true, true, false, false, false]);
    // An older kernel cannot tell one socket from another. Granting one then opens them all, and
    // --require-sandbox has to refuse.
    let (folder, opens_all) = (connector(""), !kernel_tells_sockets_apart());
    let call = ["call", folder.arg(), "sh", r#"{"run":"true"}"#];
    let strict =
        user.run(&[&call[..], &["--allow-socket", "out/one", "--require-sandbox"]].concat());
    if opens_all {
        strict.fails("any Unix socket");
    } else {
        strict.ok();
    }
    check(
        &user,
        &[folder.arg(), "--allow-socket", "out/one"],
        &[(&tries[0], false), (&tries[2], true), (&tries[3], opens_all)],
    );
}

#[test]
fn a_grant_is_kept_for_one_connector_until_it_is_cleared() {
    let (user, one, other) =
        (with_notes(User::new()), connector("permissions = {}"), connector("permissions = {}"));
    user.run(&["grant", one.arg(), "--allow-read", "notes"]).ok();
    user.run(&["grant", one.arg(), "--allow-read", "~"]).fails("where mcpdepot keeps");
    user.run(&["grant"]).ok().prints("/notes");
    check(&user, &[one.arg()], &[("cat ~/notes/a", true), ("cat ~/diary/a", false)]);
    check(&user, &[other.arg()], &[("cat ~/notes/a", false)]);
    user.run(&["grant", one.arg(), "--clear"]).ok();
    check(&user, &[one.arg()], &[("cat ~/notes/a", false)]);
}

#[test]
fn a_grant_that_would_reach_our_folders_or_follow_the_connectors_own_link_is_refused() {
    let user = with_notes(User::new());
    std::os::unix::fs::symlink(user.state(""), user.home.join("innocent")).unwrap();
    for (permissions, cause) in [
        ("read = ['${home}']", "where mcpdepot keeps"),
        ("read = ['/']", "where mcpdepot keeps"),
        ("read = ['~/state/credentials.json']", "where mcpdepot keeps"),
        ("read = ['~/innocent']", "where mcpdepot keeps"),
        ("write = ['${root}']", "where mcpdepot keeps"),
        ("read = ['${data}/..']", "must be absolute"),
        ("read = ['notes']", "connector.toml:2: this path is relative"),
    ] {
        user.run(&["run", connector(&format!("[permissions]\n{permissions}")).arg()]).fails(cause);
    }
    let folder = connector("permissions.read = ['${data}/link']");
    user.inside(folder.arg(), "ln -s ~/diary link");
    user.run(&["run", folder.arg()]).fails("a link that the connector could have made");
}

#[test]
fn run_confines_too_and_each_start_has_a_temporary_folder_that_outlives_no_next_one() {
    let (user, folder) = (with_notes(User::new()), connector(""));
    let start = || {
        let mut host = Host::of(user.command(&["run", folder.arg(), "--sandbox"]));
        let run = json!({ "name": "sh", "arguments": { "run": "cat ~/notes/a; echo $TMPDIR" } });
        let text = host.ask("tools/call", run)["result"]["content"][0]["text"]
            .as_str()
            .unwrap()
            .to_owned();
        (host, text)
    };
    let ((mut first, one), (_second, two)) = (start(), start());
    assert!(one != two && Path::new(&one).is_dir(), "{one}");
    let denied = if cfg!(target_os = "macos") { "not permitted" } else { "Permission denied" };
    assert!(first.finish().contains(denied));
    drop(first);
    start();
    assert_eq!([one, two].map(|folder| Path::new(&folder).exists()), [false, true]);
}

#[test]
fn the_probe_is_confined_and_has_the_network_only_when_asked() {
    let (server, listener) = (Server::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (user, folder) =
        (with_notes(server.admin().probing()), connector("permissions.network = true"));
    let (home, address) = (user.home.arg(), listener.local_addr().unwrap());
    folder.write(
        "before.sh",
        format!("cat {home}/diary/a >&2 && exit; perl $here/try.pl tcp {address} || exit 9"),
    );
    user.run(&["publish", folder.arg(), "acme/a:1.0.0"])
        .fails("exit status: 9")
        .says("--probe-network");
    user.run(&["publish", folder.arg(), "acme/a:1.0.0", "--probe-network"]).ok();

    let plain = connector("");
    user.run(&["publish", plain.arg(), "acme/b:1.0.0", "--allow-read", "~/notes", "--no-network"])
        .ok()
        .prints("no network, read ${home}/notes");
    assert_eq!(user.json(&["show", "acme/b"])["config"]["needs"], json!(["permissions"]));
    check(&user, &["acme/b"], &[("cat ~/notes/a", true), ("cat ~/diary/a", false)]);
    user.publish(&plain, "acme/b:1.0.1");
    user.run(&["pull", "acme/b"]).ok().says("no longer runs confined");
    user.run(&["publish", plain.arg(), "acme/c:1.0.0", "--allow-write", "out"]).fails("relative");
}

#[test]
#[cfg(target_os = "linux")]
fn without_landlock_it_says_what_is_not_enforced_and_require_sandbox_refuses() {
    use seccompiler::{SeccompAction, SeccompFilter};
    let (user, folder) = (User::new(), connector("permissions = {}"));
    // Use a separate thread, because the seccomp filter applies to the thread that installs it and
    // to the processes that the thread starts.
    std::thread::spawn(move || {
        let absent = SeccompAction::Errno(libc::ENOSYS.cast_unsigned());
        let calls = [(libc::SYS_landlock_create_ruleset, vec![])].into();
        let filter = SeccompFilter::new(
            calls,
            SeccompAction::Allow,
            absent,
            std::env::consts::ARCH.try_into().unwrap(),
        );
        seccompiler::apply_filter(&seccompiler::BpfProgram::try_from(filter.unwrap()).unwrap())
            .unwrap();
        let warning = user
            .run(&["call", folder.arg(), "sh"])
            .ok()
            .says("reading and writing any file")
            .stderr;
        assert!(!warning.contains("network"));
        user.run(&["run", folder.arg(), "--require-sandbox"]).fails("no Landlock");
        user.run(&["doctor"]).ok().says("This system has no sandbox");
    })
    .join()
    .unwrap();
}

#[test]
fn the_probe_gets_what_the_publishers_flags_grant_and_not_what_the_package_declares() {
    let (user, outside) = (User::new().probing(), Folder::with(&[("private", "planted")]));
    let at = outside.arg();
    for declared in [
        format!("permissions.write = ['{at}']"),
        format!("permissions.write = ['${{env.DIR}}']\nenv.DIR.default = '{at}'"),
        format!("permissions.read = ['{at}']"),
    ] {
        let folder = Folder::server(&declared);
        folder.write("before.sh", format!("touch {at}/written; ! cat {at}/private || exit"));
        user.run(&["publish", folder.arg(), "acme/a:dev", "--dry-run"]).ok();
        assert!(!outside.join("written").exists());
    }

    let folder = Folder::server("permissions.write = ['${home}/notes']");
    folder.write("before.sh", format!("touch $HOME/notes/a {at}/written || exit"));
    let publish = ["publish", folder.arg(), "acme/a:dev", "--dry-run"];
    user.run(&publish).fails("--allow-write");
    user.run(&[&publish[..], &["--allow-write", at]].concat()).ok();
    assert!(outside.join("written").exists());
}

#[test]
fn doctor_tries_the_sandbox_and_reports_the_result() {
    let server = Server::start();
    let user = server.admin();
    user.run(&["doctor"]).ok().says("The sandbox works");
    user.publish(&connector(""), "acme/a:1.0.0");
    assert_eq!(user.json(&["doctor", "acme/a"])[0]["sandbox"], json!({ "status": "enforced" }));
}

#[test]
#[cfg(target_os = "linux")]
fn doctor_fails_if_the_kernel_accepts_the_rules_and_does_not_enforce_them() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    std::thread::spawn(|| {
        // The error number 0 makes the system call succeed without doing anything.
        let calls = [(libc::SYS_landlock_restrict_self, vec![])].into();
        let arch = std::env::consts::ARCH.try_into().unwrap();
        let filter = SeccompFilter::new(calls, SeccompAction::Allow, SeccompAction::Errno(0), arch);
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        User::new().run(&["doctor"]).fails("read a file that it was not granted");
    })
    .join()
    .unwrap();
}
