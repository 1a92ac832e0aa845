//! Time-outs, limits, the log, proxies, TLS and stopping.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::time::Duration;

use crate::support::*;

fn connect(server: &Server, sent: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&server.host).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    stream.write_all(sent.as_bytes()).unwrap();
    stream
}

fn upload_head(server: &Server, content: &str) -> String {
    let (digest, token, length) = (digest(content), server.token(), content.len());
    format!(
        "POST /v2/a/b/blobs/uploads/?digest={digest} HTTP/1.1\r\nhost: x\r\n\
         authorization: Bearer {token}\r\ncontent-length: {length}\r\n\r\n"
    )
}

#[test]
fn connections_that_make_no_progress_are_closed() {
    const HEALTH: &str = "GET /healthz HTTP/1.1\r\nhost: x\r\n\r\n";
    let server = Server::with("idle_timeout = '500ms'", &[]);
    let stalls = [
        String::new(),
        "GET /".into(),
        HEALTH.into(),
        format!("{HEALTH}GET /"),
        upload_head(&server, "ab") + "a",
    ];
    for (mut stream, sent) in stalls.each_ref().map(|sent| (connect(&server, sent), sent)) {
        stream
            .read_to_end(&mut Vec::new())
            .unwrap_or_else(|error| panic!("{sent:?} stayed open: {error}"));
    }
    eventually("the stalled upload is cleared", || server.upload_files() == 0);
}

#[test]
#[cfg_attr(windows, ignore = "under Wine, shutting a socket down does not wake its blocked writer")]
fn a_connection_whose_client_stops_reading_is_closed() {
    let server = Server::with("idle_timeout = '500ms'", &[]);
    // This client requests more data than the socket buffers can hold, and never reads it.
    let blob = noise(1, 24 << 20);
    server.api().put_blob("a/b", &blob).is(201);
    let mut stream = connect(
        &server,
        &format!("GET /v2/a/b/blobs/{} HTTP/1.1\r\nhost: x\r\n\r\n", digest(blob)),
    );
    eventually("the server hangs up", || stream.write_all(b"\r\n").is_err());
}

#[test]
fn guessing_is_rate_limited_without_locking_out_those_who_know() {
    let operator = User::new().with("MCPDEPOT_ADMIN_TOKEN", "guessable");
    let server = Server::by(operator, "failed_logins = 3\ntrusted_proxies = ['127.0.0.1']", &[]);
    let from =
        |hops: &str, token: &str| server.api_as(token).header("x-forwarded-for", hops).get("/v2/");
    let random = server.api_as("guessable").post("/api/v1/tokens", json!({})).text("token");
    from("192.0.2.9", "guessable").is(200);
    for address in ["192.0.2.1", "192.0.2.9"] {
        let statuses =
            [1, 2, 3, 4].map(|n| from(&format!("198.51.100.{n}, {address}"), "wrong").status);
        assert_eq!(statuses, [401, 401, 401, 429]);
    }
    assert_ne!(from("192.0.2.1", "guessable").is(429).header("retry-after"), "");
    from("192.0.2.1", &random).is(200);
    from("192.0.2.9", "guessable").is(200);
    from("192.0.2.2", "wrong").is(401);
}

#[test]
fn forwarded_headers_count_only_from_a_configured_proxy_and_the_public_url_wins() {
    for (flags, expected) in [
        (&[][..], None),
        (&["--trusted-proxy", "127.0.0.0/8"], Some("https://front.example")),
        (
            &["--trusted-proxy", "127.0.0.1", "--public-url", "https://depot.example/"],
            Some("https://depot.example"),
        ),
    ] {
        let server = Server::with("failed_logins = 1", flags);
        let forwarded = |api: Api| {
            api.header("x-forwarded-proto", "https").header("x-forwarded-host", "front.example")
        };
        let base = expected.unwrap_or(&server.url);
        assert!(
            forwarded(server.api()).start_upload("a/b").starts_with(&format!("{base}/v2/a/b/"))
        );
        assert!(
            forwarded(server.anonymous())
                .get("/v2/")
                .header("www-authenticate")
                .contains(&format!("\"{base}/token\""))
        );
        let guess =
            |address| server.api_as("wrong").header("x-forwarded-for", address).get("/v2/").status;
        assert_eq!(
            [guess("192.0.2.1"), guess("192.0.2.2")],
            [401, if expected.is_some() { 401 } else { 429 }]
        );
    }
}

#[test]
fn tls_is_served_directly_and_the_client_checks_the_certificate() {
    let operator = User::new();
    let [ours, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    operator.home.write("cert.pem", ours.cert.pem());
    operator.home.write("other.pem", other.cert.pem());
    operator.home.write("key.pem", ours.signing_key.serialize_pem());
    let server = Server::by(operator, "[tls]\ncertificate = 'cert.pem'\nkey = 'key.pem'", &[]);
    let trusting = |file| {
        server.admin().with("SSL_CERT_FILE", server.operator.home.join(file).to_str().unwrap())
    };

    let folder = Folder::connector("a");
    trusting("cert.pem").publish(&folder, "acme/a:1.0.0");
    let user = trusting("cert.pem");
    assert_eq!(snapshot(user.pull("acme/a")), snapshot(folder.path()));
    trusting("other.pem").run(&["pull", "acme/a"]).fails("certificate").says("SSL_CERT_FILE");

    let user = server.admin();
    user.home.write("state/settings.toml", "ca_file = 'ca.pem'");
    user.run(&["pull", "acme/a"]).fails("`ca_file`").says("ca.pem");
    user.home.write("state/ca.pem", ours.cert.pem());
    user.publish(&Folder::connector("b"), "acme/b:1.0.0");
    user.pull("acme/b");
}

#[test]
#[cfg_attr(windows, ignore = "needs SIGTERM")]
fn sigterm_lets_an_upload_under_way_finish() {
    let mut server = Server::start();
    let mut stream = connect(&server, &(upload_head(&server, "ab") + "a"));
    let _idle = connect(&server, "GET /healthz HTTP/1.1\r\nhost: x\r\n\r\n");
    eventually("the upload has begun", || server.upload_files() == 1);
    server.terminate();
    eventually("new connections are refused", || TcpStream::connect(&server.host).is_err());
    stream.write_all(b"b").unwrap();
    let mut answer = [0; 12];
    stream.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"HTTP/1.1 201");
    let stopping = std::time::Instant::now();
    assert!(server.wait().success() && stopping.elapsed() < Duration::from_secs(10));
    server.restart();
    server.api().blob("a/b", &digest("ab")).is(200);
}

#[test]
#[cfg_attr(windows, ignore = "Windows has no limit on open files")]
fn idle_connections_keep_nobody_out_whether_or_not_the_file_limit_can_be_raised() {
    for (limit, are_all_kept) in [("-Sn", true), ("-n", false)] {
        let limited = format!(r#"ulimit {limit} 200 && exec "$@""#);
        let server = Server::under(&["sh", "-c", &limited, "sh"], User::new(), "", &[]);
        let image = Image::connector("x");
        server.api().push("a/b", "1.0.0", &image).is(201);
        let mut idle: Vec<_> = (0..120).map(|_| connect(&server, "")).collect();
        server.anonymous().has_intact("a/b", "1.0.0", &image);
        assert_eq!(answers(&mut idle[0]), are_all_kept);
    }
}

fn answers(stream: &mut TcpStream) -> bool {
    let mut status = [0; 12];
    let asked = stream.write_all(b"GET /healthz HTTP/1.1\r\nhost: x\r\n\r\n");
    asked.and_then(|()| stream.read_exact(&mut status)).is_ok() && &status == b"HTTP/1.1 200"
}

#[test]
fn a_connection_is_refused_at_a_limit_only_if_all_the_others_are_busy() {
    for setting in ["max_connections", "connections_per_address"] {
        let server = Server::with(&format!("{setting} = 1"), &[]);
        let mut busy = connect(&server, &(upload_head(&server, "ab") + "a"));
        eventually("the upload has begun", || server.upload_files() == 1);
        assert!(!answers(&mut connect(&server, "")));
        eventually("the log names the setting", || server.log().contains(setting));
        busy.write_all(b"b").unwrap();
        busy.read_exact(&mut [0; 12]).unwrap();
        eventually("the idle one makes room", || answers(&mut connect(&server, "")));
    }
}

#[test]
fn the_rate_of_requests_is_limited_for_each_address_but_not_for_health_checks() {
    let server = Server::with("requests_per_second = 2\ntrusted_proxies = ['127.0.0.1']", &[]);
    let from = |address: &str| server.api().header("x-forwarded-for", address);
    eventually("a request is refused", || {
        let answer = from("192.0.2.1").get("/v2/");
        answer.status == 429
            && answer.header("retry-after") == "1"
            && answer.refused(429, "TOOMANYREQUESTS").contains("requests_per_second")
    });
    from("192.0.2.2").get("/v2/").is(200);
    (0..5).for_each(|_| drop(from("192.0.2.1").get("/healthz").is(200)));
    eventually("it is served again", || from("192.0.2.1").get("/v2/").status == 200);
}

#[test]
fn a_log_that_nobody_reads_loses_lines_and_holds_up_no_request() {
    let user = User::new();
    let mut serve = user.command(&["serve", "--listen", "127.0.0.1:0"]);
    let mut server = Running(serve.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let first = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let api = Api::new(first.strip_prefix("Listening on ").unwrap(), None);
    for _ in 0..300 {
        api.get(&format!("/{}", "x".repeat(30_000))).is(404);
    }
    api.get("/healthz").is(200);
    let mut log = BufReader::new(server.0.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("lines are missing from this log")));
}
