//! The public Rust API, as an MCP host uses it.

use mcpdepot::{Client, ErrorKind, LaunchOptions, Options, RegistryCredentials, RunningConnector};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::guarding::remote;
use crate::support::*;

/// A client that shares `user`'s home. It supplies `token`, so Docker's real logins are not read.
pub fn client_of(user: &User, server: &Server, token: &str) -> Client {
    let login = RegistryCredentials::token(token);
    let mut options = Options::default().credentials(move |_| Some(login.clone()));
    (options.home, options.registry) = (Some(user.state("")), Some(server.host.parse().unwrap()));
    Client::new(options).unwrap()
}

/// A registry, a user whose vault's key is in a file and not in the real keyring, and their client.
fn stage(connector: &Folder) -> (Server, User, Client) {
    let server = Server::with("private = true", &[]);
    let user = server.admin();
    user.publish(connector, "acme/a:1.0.0");
    user.set_secret("acme/a", "UNUSED", "unused");
    let client = client_of(&user, &server, &server.token());
    (server, user, client)
}

/// Launches `acme/a` on another task, which compiles only if the future and the handle are `Send`.
async fn launch(
    client: &Client,
    options: LaunchOptions,
) -> Result<BufReader<RunningConnector>, mcpdepot::Error> {
    let (client, reference) = (client.clone(), "acme/a:1.0.0".parse().unwrap());
    let launched = tokio::spawn(async move { client.launch(&reference, options).await });
    launched.await.unwrap().map(BufReader::new)
}

async fn ask(connector: &mut BufReader<RunningConnector>, method: &str, params: Value) -> Value {
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    connector.write_all(format!("{request}\n").as_bytes()).await.unwrap();
    serde_json::from_str(&connector.lines().next_line().await.unwrap().unwrap()).unwrap()
}

/// What a shell command prints inside the connector.
async fn inside(connector: &mut BufReader<RunningConnector>, command: &str) -> String {
    let answer =
        ask(connector, "tools/call", json!({ "name": "sh", "arguments": { "run": command } }))
            .await;
    answer["result"]["content"][0]["text"].as_str().unwrap().to_owned()
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
async fn a_launched_connector_gets_its_secret_and_its_log_does_not_show_it() {
    let folder = Folder::server("env.KEY = { secret = true, required = true }");
    let (_server, user, client) = tokio::task::block_in_place(|| stage(&folder));
    let reference = "acme/a:1.0.0".parse().unwrap();
    let error = launch(&client, LaunchOptions::default()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::MissingSetting);
    for (name, value) in [("KEY=planted", "planted"), ("KEY", ""), ("KEY", "a\0b")] {
        let error = client.set_secret(&reference, name, value).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(!error.to_string().contains("planted"));
    }

    client.set_secret(&reference, "KEY", "planted").await.unwrap();
    assert_eq!(user.inside("acme/a", "echo $KEY"), "planted");
    let options = LaunchOptions::default().env("MORE", "given").arg("first");
    assert!(!format!("{options:?}").contains("given"));
    let mut connector = launch(&client, options).await.unwrap();
    assert_eq!(
        inside(&mut connector, "echo key=$KEY >&2; echo $KEY $MORE $1").await,
        "planted given first"
    );
    eventually("the log arrives", || connector.get_ref().stderr() == "key=[secret]\n");

    connector.shutdown().await.unwrap();
    assert_eq!(connector.read(&mut [0]).await.unwrap(), 0);
    assert!(connector.into_inner().stop().await.unwrap().unwrap().success());
    assert!(client.remove_secret(&reference, "KEY").await.unwrap());
    assert!(!client.remove_secret(&reference, "KEY").await.unwrap());
    user.run(&["call", "acme/a", "sh"]).fails("the variable KEY");
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
async fn the_handle_keeps_the_connectors_files_and_dropping_it_ends_all_its_processes() {
    let (_server, user, client) = tokio::task::block_in_place(|| stage(&Folder::server("")));
    let mut connector = launch(&client, LaunchOptions::default()).await.unwrap();
    let (pid, path) = (user.home.join("pid"), connector.get_ref().pulled().path.clone());
    inside(&mut connector, &format!("sleep 600 >/dev/null & echo $! >{}", pid.display())).await;
    user.run(&["cache", "prune", "--all"]).ok();
    assert!(path.exists());

    drop(connector);
    ends(&pid);
    // A process that another test is starting holds a copy of the lock for a moment.
    eventually("the files can be pruned", || {
        user.run(&["cache", "prune", "--all"]).ok();
        !path.exists()
    });
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(windows, ignore = "Windows has no sandbox")]
async fn a_launched_connector_is_confined_to_what_the_host_allows() {
    let (_server, _user, client) = tokio::task::block_in_place(|| stage(&Folder::server("")));
    let files = Folder::with(&[("shared/a", "visible"), ("private/a", "hidden")]);
    let read_both = format!("cat {0}/shared/a {0}/private/a", files.arg());
    let mut free = launch(&client, LaunchOptions::default()).await.unwrap();
    assert_eq!(inside(&mut free, &read_both).await, "visiblehidden");
    let mut confined =
        launch(&client, LaunchOptions::default().allow_read(files.join("shared"))).await.unwrap();
    assert_eq!(inside(&mut confined, &read_both).await, "visible");
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
async fn a_launched_connector_has_its_proxy_and_an_invalid_host_is_refused() {
    let folder = Folder::server("");
    folder.write("reach.pl", include_str!("guarding/reach.pl"));
    let (server, _user, client) = tokio::task::block_in_place(|| stage(&folder));
    let allowing = |host| LaunchOptions::default().allow_host(host);
    let mut connector = launch(&client, allowing(&server.host)).await.unwrap();
    let both =
        format!("for to in {} other.test; do perl $here/reach.pl get $to; done", server.host);
    assert_eq!(inside(&mut connector, &both).await, "404\n403");
    assert_eq!(launch(&client, allowing("*")).await.unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_remote_connector_is_launched_through_the_bridge_and_stopping_ends_its_session() {
    let remote = remote::remote();
    let (_server, _user, client) =
        tokio::task::block_in_place(|| stage(&remote::connector(&remote, "")));
    let mut connector = launch(&client, LaunchOptions::default()).await.unwrap();
    assert_eq!(
        ask(&mut connector, "initialize", json!({})).await["result"]["serverInfo"]["name"],
        "remote"
    );
    assert_eq!(
        ask(&mut connector, "tools/list", json!({})).await["result"]["tools"][1]["name"],
        "b"
    );
    assert!(connector.into_inner().stop().await.unwrap().is_none());
    assert!(remote.take_requests().iter().any(|request| request.method == "DELETE"));

    remote.inject(|_, reply| *reply = Reply::new(401, ""));
    let mut connector = launch(&client, LaunchOptions::default()).await.unwrap();
    assert!(ask(&mut connector, "initialize", json!({})).await["error"].is_object());
    assert_eq!(connector.into_inner().stop().await.unwrap_err().kind(), ErrorKind::Unauthorized);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_launch_that_is_refused_has_a_kind_to_match_on() {
    let (server, user, client) = tokio::task::block_in_place(|| stage(&Folder::server("")));
    let kind =
        async |client: &Client| launch(client, LaunchOptions::default()).await.unwrap_err().kind();
    assert_eq!(kind(&client_of(&user, &server, "wrong")).await, ErrorKind::Unauthorized);
    let missing = client.launch(&"acme/b".parse().unwrap(), LaunchOptions::default()).await;
    assert_eq!(missing.unwrap_err().kind(), ErrorKind::NotFound);

    launch(&client, LaunchOptions::default()).await.unwrap();
    let [_, key] = user.keygen("corp");
    user.run(&["trust", "add", "acme", "--key", &key]).ok();
    assert_eq!(kind(&client).await, ErrorKind::Untrusted);
}
