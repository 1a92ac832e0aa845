//! Remote connectors, tested against the official SDK's server and authorization code, and with a
//! real keyring.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use reqwest::blocking::Client;

use crate::node;
use crate::support::*;

struct Stage {
    _running: (Running, Server),
    host: String,
    /// The redirect URL of the pre-registered OAuth client.
    callback: String,
    user: User,
    browser: Client,
}

impl Stage {
    fn new() -> Self {
        let server = Server::start();
        let (user, callback) = (server.admin(), format!("http://{}/back", free_address()));
        let (remote, host) = daemon(|host| {
            let mut node = node(&user, include_str!("remote.mjs"));
            node.args([host, &callback]);
            node
        });
        let folder =
            Folder::with(&[("connector.toml", &format!("remote.url = 'http://{host}/mcp'"))]);
        user.publish(&folder, "acme/r:1.0.0");
        let browser = Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .build()
            .unwrap();
        Self { _running: (remote, server), host, callback, user, browser }
    }

    fn control(&self, name: &str) {
        assert!(
            self.browser
                .post(format!("http://{}/control/{name}", self.host))
                .send()
                .unwrap()
                .status()
                .is_success()
        );
    }

    fn state(&self) -> Value {
        self.browser.get(format!("http://{}/control", self.host)).send().unwrap().json().unwrap()
    }

    /// Runs `authorize` and acts as the browser. `back` receives the URL that the browser is
    /// redirected to, and returns the text to paste into the command.
    fn authorize(&self, more: &[&str], back: impl Fn(&str) -> String) -> Outcome {
        let mut command = self.user.command(&[&["authorize", "acme/r"], more].concat());
        command.env("MCPDEPOT_CLIENT_SECRET", "hush").stdin(Stdio::piped()).stdout(Stdio::null());
        let mut running = Running(command.stderr(Stdio::piped()).spawn().unwrap());
        let mut stderr = String::new();
        for line in BufReader::new(running.0.stderr.take().unwrap()).lines().map(Result::unwrap) {
            if line.starts_with("http://") {
                assert!(
                    line.contains("code_challenge_method=S256") && line.contains("scope=tools"),
                    "{line}"
                );
                let answer = self.browser.get(&line).send().unwrap();
                let pasted = back(answer.headers()["location"].to_str().unwrap());
                drop(writeln!(running.0.stdin.take().unwrap(), "{pasted}"));
            }
            stderr += &line;
        }
        Outcome { code: running.0.wait().unwrap().code(), stdout: String::new(), stderr }
    }

    fn visit(&self, url: &str) -> String {
        assert!(self.browser.get(url).send().unwrap().status().is_success());
        String::new()
    }
}

#[test]
fn authorizing_takes_a_callback_or_a_pasted_address_and_refuses_a_wrong_state() {
    let stage = Stage::new();
    let user = &stage.user;
    user.run(&["doctor", "acme/r"])
        .fails("")
        .prints("needs authorization: run `mcpdepot authorize ");
    stage
        .authorize(&[], |url| stage.visit(&url.replace("state=", "state=x")))
        .fails("`state` is wrong");
    stage.authorize(&[], |url| format!("{url}&iss=http://127.0.0.1:1")).fails("issuer");
    assert_eq!(user.json(&["secret", "list"]), json!([]));

    stage.authorize(&[], |url| stage.visit(url)).ok();
    assert_eq!(user.text(&["call", "acme/r", "greet"], "text"), "hello");
    user.run(&["secret", "remove", "acme/r"]).ok();
    user.run(&["call", "acme/r", "greet"]).fails("needs authorization");

    stage.authorize(&["--client-id", "known", "--callback", &stage.callback], str::to_owned).ok();
    stage.control("expire");
    assert_eq!(user.text(&["call", "acme/r", "greet"], "text"), "hello");
    for token in stage.state()["issued"].as_array().unwrap().iter().chain([&json!("hush")]) {
        assert_eq!(files_holding(token.as_str().unwrap(), user.home.path()), [""; 0]);
    }
}

#[test]
fn two_hosts_share_one_refresh_and_outlast_a_forgotten_session() {
    let stage = Stage::new();
    stage.authorize(&[], str::to_owned).ok();
    let mut hosts = [(); 2].map(|()| Host::of(stage.user.command(&["run", "acme/r"])));
    let mut greet_at_once = || {
        hosts.iter_mut().for_each(|host| {
            host.send(json!({ "id": "g", "method": "tools/call", "params": { "name": "greet" } }))
        });
        hosts.each_mut().map(|host| host.receive()).map(|answer| answer.to_string())
    };
    for (round, control) in [(1, "expire"), (2, "expire"), (2, "forget")] {
        stage.control(control);
        let answers = greet_at_once();
        assert!(answers.iter().all(|answer| answer.contains("hello")), "{answers:?}");
        assert_eq!(
            (&stage.state()["refreshed"], &stage.state()["reused"]),
            (&json!(round), &json!(0))
        );
    }
    stage.control("revoke");
    assert!(greet_at_once().iter().all(|answer| answer.contains("mcpdepot authorize")));
    stage.authorize(&[], str::to_owned).ok();
    assert!(greet_at_once().iter().all(|answer| answer.contains("hello")));
}

#[test]
fn a_token_is_refreshed_before_it_ends_and_a_changed_tool_is_withheld() {
    let stage = Stage::new();
    let user = &stage.user;
    stage.control("shorten");
    stage.authorize(&[], str::to_owned).ok();
    eventually("it is refreshed", || {
        user.run(&["call", "acme/r", "greet"]).ok();
        stage.state()["refreshed"] != 0
    });
    stage.control("change");
    assert_eq!(Host::of(user.command(&["run", "acme/r"])).tools(), [""; 0]);
    user.run(&["trust", "tools", "acme/r"]).ok().says("+ Asks for your keys");
    user.run(&["call", "acme/r", "greet"]).ok();
}

#[test]
fn the_vaults_key_goes_in_a_real_keyring() {
    let (user, folder) =
        (User::new().with("MCPDEPOT_NO_KEYRING", ""), Folder::server("env.T.secret = true"));
    let script = r#"
        printf password | gnome-keyring-daemon --unlock --components=secrets >/dev/null
        echo kept | "$0" secret set "$1" T && "$0" secret rotate-key && "$0" call "$1" sh '{"run":"echo is $T"}'
    "#;
    // Start a separate D-Bus session and keyring in the temporary home. The keyring daemon exits
    // when the bus does.
    let mut session = user.program("dbus-run-session");
    session
        .env("XDG_RUNTIME_DIR", user.home.path())
        .args(["--", "sh", "-c", script])
        .arg(&user.binary)
        .arg(folder.path());
    Outcome::of(&mut session, "").ok().prints("which is in the keyring").prints("is kept");
    assert!(snapshot(user.state("")).keys().all(|name| !name.ends_with(".key")));
    user.with("MCPDEPOT_NO_KEYRING", "1").run(&["secret", "list"]).fails("kept in the keyring");
}
