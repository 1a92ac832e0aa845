//! Starting a server, its settings, its data folder, its log and its metrics.

use std::fs;

use crate::support::*;

const ANY_PORT: [&str; 3] = ["serve", "--listen", "127.0.0.1:0"];

#[test]
fn the_first_token_is_saved_for_its_user_and_is_nowhere_else() {
    let mut server = Server::with("log_format = 'json'", &[]);
    let token = server.token();
    assert_private(server.operator.state("credentials.json"));
    let grant = server.api().get("/token").text("token");
    let id =
        server.api_as(&grant).get(&format!("/v2/?token={token}")).is(200).header("x-request-id");

    let log = server.whole_log();
    let line: Value =
        serde_json::from_str(log.lines().find(|line| line.contains(&id)).unwrap()).unwrap();
    assert_eq!(
        (&line["path"], &line["status"], &line["user"]),
        (&json!("/v2/"), &json!(200), &json!("admin"))
    );
    assert!(
        log.contains("Try: mcpdepot publish") && !log.contains(&token) && !log.contains(&grant)
    );
    for file in
        server.data().read_dir().unwrap().filter_map(|entry| fs::read(entry.unwrap().path()).ok())
    {
        assert!(!String::from_utf8_lossy(&file).contains(&token));
    }
    server.restart();
    server.api_as(&token).get("/v2/").is(200);
    assert_eq!(server.token(), token);
}

#[test]
fn whoever_owns_the_data_folder_can_replace_a_lost_token() {
    let mut server = Server::start();
    server.api().push("a/b", "v1", &Image::plain("x")).is(201);
    server.kill();
    let again =
        Server::with("", &["--data", server.data().to_str().unwrap(), "--reset-admin-token"]);
    again.api_as(&server.token()).get("/v2/").is(401);
    again.api().delete("/v2/a/b/manifests/v1").is(202);
}

#[test]
fn a_data_folder_or_an_address_that_is_in_use_is_refused() {
    let server = Server::start();
    server.operator.run(&ANY_PORT).fails("another server is using");
    User::new().run(&["serve", "--listen", &server.host]).fails("cannot listen").says("--listen");
}

#[test]
#[cfg_attr(windows, ignore = "needs SIGTERM")]
fn a_data_folder_that_is_newer_or_missing_its_database_is_refused_untouched() {
    let mut server = Server::start();
    server.api().put_blob("a/b", "x").is(201);
    server.terminate();
    server.wait();

    let refused = |why| {
        let before = snapshot(server.data());
        server.operator.run(&ANY_PORT).fails(why);
        assert_eq!(snapshot(server.data()), before);
    };
    fs::write(server.data().join("format"), "2\n").unwrap();
    refused("newer mcpdepot");
    fs::write(server.data().join("format"), "1\n").unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        use sqlx::Connection;
        let url = format!("sqlite://{}", server.data().join("registry.db").display());
        let mut database = sqlx::SqliteConnection::connect(&url).await.unwrap();
        let insert = "INSERT INTO _sqlx_migrations VALUES (999, 'future', 0, 1, x'00', 0)";
        sqlx::raw_sql(insert).execute(&mut database).await.unwrap();
        database.close().await.unwrap();
    });
    refused("newer mcpdepot");
    fs::write(server.data().join("registry.db"), "").unwrap();
    refused("restore it from a backup");
    fs::remove_file(server.data().join("registry.db")).unwrap();
    refused("restore it from a backup");
}

#[test]
#[cfg_attr(windows, ignore = "needs file modes")]
fn in_a_folder_that_others_can_read_the_content_is_still_private() {
    let data = Folder::empty();
    set_mode(data.path(), 0o755);
    let server = Server::with("", &["--data", data.arg()]);
    server.api().put_blob("a/b", "x").is(201);
    for name in ["registry.db", "registry.db-wal", "blobs", "uploads"] {
        assert_private(data.join(name));
    }
}

#[test]
fn a_chosen_token_counts_on_the_first_start_and_on_a_reset() {
    let data = Folder::empty();
    let operator = |token| User::new().with("MCPDEPOT_ADMIN_TOKEN", token);
    let (plain, reset) = (["--data", data.arg()], ["--data", data.arg(), "--reset-admin-token"]);
    Server::by(operator("first"), "", &plain).api_as("first").get("/v2/").is(200);

    let changed = Server::by(operator("second"), "", &plain);
    changed.api_as("second").get("/v2/").is(401).shows("--reset-admin-token");
    changed.api_as("third").get("/v2/").is(401).shows("not known here");
    assert!(changed.log().contains("MCPDEPOT_ADMIN_TOKEN is ignored"));
    drop(changed);
    operator("first").run(&[&ANY_PORT[..], &reset].concat()).fails("used here before");
    Server::by(operator("second"), "", &reset).api_as("second").get("/v2/").is(200);
}

#[test]
fn a_flag_wins_over_its_variable_and_both_over_the_file() {
    let realm = |operator, flags: &[&str]| {
        let data = if cfg!(windows) { "we#ird %41 dir" } else { "we?ird %41 dir" };
        let server =
            Server::by(operator, &format!("public_url = 'file.example'\ndata = '{data}'"), flags);
        assert!(server.operator.home.join(data).join("registry.db").exists());
        server.anonymous().get("/v2/").header("www-authenticate")
    };
    let with_variable = || User::new().with("MCPDEPOT_PUBLIC_URL", "variable.example");
    assert!(realm(User::new(), &[]).contains("https://file.example/"));
    assert!(realm(with_variable(), &[]).contains("https://variable.example/"));
    assert!(
        realm(with_variable(), &["--public-url", "flag.example"]).contains("https://flag.example/")
    );

    let user = User::new();
    user.home.write("typo.toml", "\nprivat = true");
    user.run(&[&ANY_PORT[..], &["--config", "typo.toml"]].concat())
        .fails("typo.toml:2")
        .says("did you mean `private`?");
    user.home.write("zero.toml", "idle_timeout = '0s'");
    user.run(&[&ANY_PORT[..], &["--config", "zero.toml"]].concat()).fails("idle_timeout");
}

#[test]
fn no_auth_opens_everything_but_only_on_loopback_and_not_to_web_pages() {
    let server = Server::with("", &["--no-auth"]);
    server.anonymous().get("/v2/").is(200);
    server.visitor().publish(&Folder::connector(""), "acme/a:1.0.0");
    server.anonymous().header("origin", "https://example.com").put_blob("a/b", "x").is(403);
    server.anonymous().header("host", "example.com").get("/api/v1/admin/backup").is(403);
    User::new().run(&["serve", "--no-auth", "--listen", "0.0.0.0:0"]).fails("loopback");
}

#[test]
fn metrics_count_requests_and_readiness_follows_the_store() {
    let server = Server::start();
    let api = server.anonymous();
    server.api().put_blob("a/b", "12345").is(201);
    api.blob("a/b", &digest("12345")).is(200);
    let [public, metrics] =
        [&api, &server.api()].map(|api| String::from_utf8(api.get("/metrics").body).unwrap());
    assert!(public.contains("mcpdepot_http_requests") && !public.contains("mcpdepot_blob"));
    let counted =
        r#"mcpdepot_http_requests_total{route="/v2/{name}/blobs",method="GET",status="200"} 1"#;
    assert!(metrics.contains(counted) && metrics.contains("mcpdepot_blob_bytes 5"), "{metrics}");

    api.get("/readyz").is(200);
    fs::remove_dir_all(server.data().join("blobs")).unwrap();
    api.get("/readyz").is(503);
    api.get("/healthz").is(200);
}
