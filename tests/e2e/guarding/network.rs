//! A connector that lists its hosts reaches those hosts, and nothing else.

use crate::support::*;

fn web_server() -> Front {
    Front::new(Box::new(|_| Reply::new(200, "")))
}

/// Returns the server's address with the name `localhost`.
fn by_name(server: &Front) -> String {
    server.host.replace("127.0.0.1", "localhost")
}

/// A connector that includes `reach.pl`, with `settings` added to its `connector.toml`.
fn connector(settings: &str) -> Folder {
    let folder = Folder::server(settings);
    folder.write("reach.pl", include_str!("reach.pl"));
    folder
}

fn listing(hosts: &[&str]) -> Folder {
    connector(&format!("permissions.network = {hosts:?}"))
}

/// Runs `reach.pl` inside `connector` for each attempt, and asserts what it prints.
#[track_caller]
fn check(user: &User, connector: &[&str], expected: &[(String, &str)]) -> Outcome {
    let each = expected.iter().map(|(attempt, _)| format!("perl $here/reach.pl {attempt}"));
    let script = json!({ "run": each.collect::<Vec<_>>().join("; ") }).to_string();
    let called = user.run(&[&["call", connector[0], "sh", &script], &connector[1..]].concat()).ok();
    let attempts = expected.iter().map(|(attempt, _)| attempt.clone());
    assert_eq!(attempts.zip(called.stdout.lines()).collect::<Vec<_>>(), expected, "{called:?}");
    called
}

#[test]
fn the_proxy_reaches_a_listed_host_and_names_the_grant_for_any_other() {
    let (server, listed, other) = (Server::start(), web_server(), web_server());
    let (user, name, unlisted) = (server.admin(), by_name(&listed), &other.host);
    user.publish(&listing(&[&name]), "acme/a:1.0.0");
    let called = check(
        &user,
        &["acme/a"],
        &[
            (format!("get {name} elsewhere.test"), "200"),
            (format!("tunnel {}", listed.host), "200"),
            (format!("get {unlisted}"), "403"),
            (format!("tunnel {unlisted}"), "403"),
            (format!("get {name}@{unlisted}"), "403"),
            ("tunnel example.test:443".into(), "403"),
        ],
    );
    let sent = listed.take_requests().remove(0);
    assert_eq!([&sent.path, &sent.headers["host"]], ["/page?q", &name]);
    assert!(!sent.headers.contains_key("proxy-connection") && other.take_requests().is_empty());

    let grant = format!("mcpdepot grant {}/acme/mcp/a --allow-network=", server.host);
    assert_eq!(called.stderr.matches(&grant).count(), 2, "{}", called.stderr);
    called.says(&format!("{grant}example.test`")).says(&format!("{grant}{unlisted}`"));
    user.run(&["doctor"]).ok().prints(&format!("it was refused {unlisted} at 20")).prints(&grant);

    user.run(&["grant", "acme/a", &format!("--allow-network={unlisted}")]).ok();
    check(
        &user,
        &["acme/a"],
        &[(format!("get {unlisted}"), "200"), (format!("get {name}"), "200")],
    );
    let refused = user.json(&["doctor"])[0]["refused"].take();
    assert_eq!(refused.as_array().unwrap().len(), 1);
    assert_eq!([&refused[0]["host"], &refused[0]["reason"]], ["example.test", "not_listed"]);
}

#[test]
fn a_variable_supplies_a_host_and_no_secret_appears_in_a_message() {
    let (web, user) = (web_server(), User::new().with("KEY", "Hunter2"));
    let folder = connector(
        "env = { URL.secret = true, KEY.secret = true }\npermissions.network = ['${env.URL}']",
    );
    let get = |status| [(format!("get {}", web.host), status), ("get $KEY.test".into(), "403")];
    let url = format!("URL=http://ada:planted@{}/api", web.host);
    for (more, status, message) in [
        (&["--env", &url][..], "200", "may not reach [secret].test,"),
        (&[], "403", "it is not among the connector's hosts"),
        (&["--env", "URL=planted text"], "403", "cannot use the host ${env.URL}"),
    ] {
        let called = check(&user, &[&[folder.arg()], more].concat(), &get(status)).says(message);
        assert!(!called.stderr.contains("planted") && !called.stderr.contains("unter2"));
    }
    assert_eq!(files_holding("unter2", &user.state("refused")), [""; 0]);
}

#[test]
fn requests_go_on_through_the_users_own_proxy_unless_they_are_for_this_machine() {
    let (company, web) = (web_server(), web_server());
    let (proxy, name) = (format!("http://ada:planted@{}", company.host), by_name(&web));
    let user = User::new().with("HTTPS_PROXY", &proxy).with("http_proxy", &proxy);
    let folder = listing(&["*.api.test", &name]);
    let attempts = [
        ("get V1.api.test.".into(), "200"),
        ("tunnel v2.api.test:443".into(), "closed"),
        ("tunnel api.test:443".into(), "403"),
        (format!("get {name}"), "200"),
    ];
    check(&user, &[folder.arg()], &attempts);
    let requests = company.take_requests();
    let paths: Vec<_> = requests.iter().map(|request| &request.path).collect();
    assert_eq!(paths, ["http://v1.api.test/page?q", "v2.api.test:443"]);
    assert!(
        requests.iter().all(|sent| sent.headers["proxy-authorization"] == "Basic YWRhOnBsYW50ZWQ=")
    );
    assert!(!web.take_requests()[0].headers.contains_key("proxy-authorization"));
    assert!(!user.inside(folder.arg(), "env").contains("planted"));

    company.inject(|_, reply| reply.status = 407);
    check(&user, &[folder.arg()], &[("tunnel v2.api.test:443".into(), "502")]).says("answered 407");
}

#[test]
fn node_is_told_to_use_a_proxy_that_it_understands_unless_the_user_says_otherwise() {
    let folder = Folder::server("");
    let told = |user: User| user.variable_inside(folder.arg(), "NODE_USE_ENV_PROXY");
    let behind = |proxy| User::new().with("https_proxy", proxy);
    assert_eq!(told(behind("http://proxy.test:8080")), "1");
    assert_eq!(told(behind("http://proxy.test:8080").with("NODE_USE_ENV_PROXY", "0")), "0");
    assert_eq!([told(behind("proxy.test:8080")), told(User::new())], ["", ""]);
}

#[test]
fn run_passes_on_signals_and_the_exit_code_while_it_waits() {
    let (user, folder) = (User::new(), listing(&["example.test"]));
    folder
        .write("before.sh", "trap 'exit 7' TERM; echo $$ >pid; echo; while :; do sleep 0.05; done");
    let start = || {
        let mut command = user.command(&["run", folder.arg()]);
        let mut run = Running(command.stdout(std::process::Stdio::piped()).spawn().unwrap());
        std::io::Read::read_exact(run.0.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        run
    };
    let mut run = start();
    terminate(run.0.id());
    assert_eq!(run.0.wait().unwrap().code(), Some(7));
    if cfg!(target_os = "linux") {
        drop(start());
        ends(&user.state("data").read_dir().unwrap().next().unwrap().unwrap().path().join("pid"));
    }
}

#[test]
fn the_probe_reports_the_hosts_that_it_was_refused_and_can_be_given_the_listed_ones() {
    let (user, web, folder) = (User::new().probing(), web_server(), connector(""));
    let needs = format!("[ $(perl $here/reach.pl get {}) = 200 ]", web.host);
    folder.write(
        "before.sh",
        format!("perl $here/reach.pl tunnel stats.test:443 >&2; {needs} || exit"),
    );
    let (publish, allow) = (
        ["publish", folder.arg(), "acme/a:dev", "--dry-run"],
        format!("--allow-network={}", web.host),
    );
    user.run(&publish).fails(&format!("pass {allow} --allow-network=stats.test\n"));
    user.run(&[&publish[..], &[&allow]].concat()).fails("pass --allow-network=stats.test\n");
    assert!(web.take_requests().is_empty());

    let published = user.json(&[&publish[..], &[&allow, "--probe-network"]].concat());
    assert_eq!(published["variants"][0]["tried_hosts"], json!(["stats.test"]));
}

#[test]
fn the_flags_of_publish_set_the_list_and_an_older_client_is_told_that_it_needs_them() {
    let server = Server::start();
    let user = server.admin();
    for (declared, flag, grants, needs) in [
        ("true", "--allow-network=A.test,b.test", json!(["network a.test", "network b.test"]), 2),
        ("['a.test']", "--allow-network=b.test", json!(["network a.test", "network b.test"]), 2),
        ("['a.test']", "--allow-network", json!(["network"]), 1),
        ("['a.test']", "--no-network", json!([]), 1),
    ] {
        let folder = Folder::server(&format!("permissions.network = {declared}"));
        user.run(&["publish", folder.arg(), "acme/a:dev", flag]).ok();
        let shown = user.json(&["show", "acme/a:dev"]);
        assert_eq!(shown["permissions"], grants);
        assert_eq!(shown["config"]["needs"], json!(["hosts", "permissions"][2 - needs..]));
    }
    for command in ["run", "grant", "add"] {
        user.run(&[command, "acme/a:dev", "--allow-network="]).fails("not one host name");
        let detached = user.run(&[command, "acme/a:dev", "--allow-network", "a.test"]);
        assert_eq!(detached.says("write --allow-network=a.test").code, Some(2));
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::net::{TcpListener, UdpSocket};
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::UnixListener;

    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    use super::*;

    const DENIED: &str = "failed: Permission denied";

    /// Runs `test` on a thread on which `calls` fail, as they then do in the processes it starts.
    fn without(calls: Vec<(i64, Vec<seccompiler::SeccompRule>)>, test: impl FnOnce() + Send) {
        let denied = SeccompAction::Errno(libc::EPERM.cast_unsigned());
        let arch = std::env::consts::ARCH.try_into().unwrap();
        let filter =
            SeccompFilter::new(calls.into_iter().collect(), SeccompAction::Allow, denied, arch);
        let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| seccompiler::apply_filter(&filter).map(|()| test()).unwrap());
        });
    }

    #[test]
    fn the_kernel_blocks_every_other_way_out_even_with_no_user_namespaces() {
        let (user, web, folder) = (User::new(), web_server(), connector(""));
        let (tcp, udp) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind(&web.host).unwrap());
        user.home.write("out/a", "");
        let _sockets =
            ["out/one", "out/two"].map(|name| UnixListener::bind(user.home.join(name)).unwrap());
        let name = std::os::unix::net::SocketAddr::from_abstract_name(user.home.arg());
        let _abstract = UnixListener::bind_addr(&name.unwrap()).unwrap();

        let (listed, other) = (&web.host, tcp.local_addr().unwrap());
        let attempts = [
            (format!("direct {listed}"), "200"),
            (format!("direct {}", by_name(&web)), "200"),
            (format!("direct {other}"), DENIED),
            (format!("direct {}", listed.replace(".1:", ".2:")), DENIED),
            (format!("fast_open {other}"), DENIED),
            (format!("udp {listed}"), "failed: Transport endpoint is not connected"),
            (format!("connected_udp {listed}"), DENIED),
            ("multipath -".into(), DENIED),
            ("listen -".into(), DENIED),
            ("listen_unix own.sock".into(), "listening"),
            ("disconnect -".into(), DENIED),
            (format!("supervise {}", libc::SYS_seccomp), DENIED),
            ("lookup api.test".into(), "found"),
            ("lookup other.test".into(), "not found"),
            ("unix ~/out/one".into(), "connected"),
            ("unix ~/out/two".into(), DENIED),
            ("unix @$HOME".into(), DENIED),
        ];
        let hosts = format!("--allow-network=api.test,{}", by_name(&web));
        let flags = [&hosts, "--allow-socket=out/one", "--allow-write=out", "--require-sandbox"];
        without(vec![(libc::SYS_unshare, vec![]), (libc::SYS_setns, vec![])], || {
            check(&user, &[&[folder.arg()], &flags[..]].concat(), &attempts)
                .says(&format!("--allow-network={other}`"))
                .says("--allow-network=other.test`")
                .says("may not listen on a port");
        });
        tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).unwrap();
        assert!(tcp.accept().is_err() && udp.recv(&mut [0]).is_err());
    }

    #[test]
    fn a_host_that_is_down_and_too_many_connections_are_each_explained() {
        let (user, web, down) = (User::new(), web_server(), free_address());
        user.home.write("state/settings.toml", "proxy_connections = 3");
        let attempts = [
            (format!("direct {down}"), "closed"),
            (format!("several {} 4", web.host), "failed: Too many open files"),
        ];
        check(&user, &[listing(&[&web.host, &down]).arg()], &attempts)
            .says(&format!(
                "cannot reach {}: Connection refused",
                down.replace("127.0.0.1", "localhost")
            ))
            .says("`proxy_connections`");
    }

    #[test]
    fn without_seccomp_notification_each_start_says_so_and_a_required_sandbox_refuses() {
        use seccompiler::{SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};
        let flag = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let listens = SeccompCondition::new(1, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, flag);
        let listens = SeccompRule::new(vec![listens.unwrap()]).unwrap();
        let (server, web) = (Server::start(), web_server());
        let (user, folder) =
            (server.admin().probing().working_in("project"), listing(&[&web.host]));
        folder.write("before.sh", format!("perl $here/reach.pl direct {} >&2", web.host));

        without(vec![(libc::SYS_seccomp, vec![listens])], || {
            // The probe has no hosts, so it can still be kept off the network.
            user.publish(&folder, "acme/a:1.0.0");
            assert!(web.take_requests().is_empty());
            let attempts = [(format!("get {}", web.host), "200"), ("get other.test".into(), "403")];
            check(&user, &["acme/a"], &attempts)
                .says("cannot prevent the connector from reaching any host");
            user.run(&["run", "acme/a", "--require-sandbox"]).fails("seccomp notification");

            user.run(&["add", "acme/a", "--require-sandbox"]).ok();
            user.run(&["sync", "--host", "claude-code"]).ok().says("a will not start here");
            Outcome::of(&mut user.entry("project/.mcp.json", "a"), "").fails("`require_sandbox`");
        });
    }
}
