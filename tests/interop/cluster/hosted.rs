//! What stands between a node and a hosted database or bucket.

use super::*;

#[test]
fn pgbouncer_works_with_the_setting_that_the_error_names() {
    let cluster = Cluster::start();
    let (owner, port) = (&cluster.owner, cluster.backends.postgres.split_once(':').unwrap().1);
    let pooled = |more: &str| {
        let (pooler, address) = daemon(|address| {
            let (word, own) = (Backends::WORD, address.split_once(':').unwrap().1);
            let settings = format!(
                "[databases]\npostgres = host=127.0.0.1 port={port} user={word}\n[pgbouncer]\n\
                 listen_addr = 127.0.0.1\nlisten_port = {own}\nunix_socket_dir =\nauth_type = any\n{more}"
            );
            owner.home.write("pgbouncer.ini", settings);
            let mut command = owner.program("unshare");
            command.args(["--map-user=1", "--map-group=1", "pgbouncer", "pgbouncer.ini"]);
            command
        });
        (
            pooler,
            cluster
                .operator_of("")
                .with("MCPDEPOT_DATABASE", &format!("postgres://any@{address}/postgres")),
        )
    };
    let setting = "ignore_startup_parameters = extra_float_digits";
    let (_pooler, operator) = pooled("");
    operator.run(&["serve", "--listen", "127.0.0.1:0"]).fails(setting);

    let (_pooler, operator) = pooled(setting);
    let node = Server::by(operator.with("MCPDEPOT_ADMIN_TOKEN", TOKEN), "", &[]);
    node.api_as(TOKEN).push("acme/a", "1.0.0", &Image::connector("")).is(201);
}

#[test]
fn objects_are_deleted_without_the_bulk_call_that_googles_storage_lacks() {
    let cluster = Cluster::start();
    let forward =
        format!("proxy_set_header Host $http_host; proxy_pass http://{};", cluster.backends.s3);
    let rules = format!("location / {{ if ($args ~ ^delete) {{ return 501; }} {forward} }}");
    let (_proxy, address) = nginx(&cluster.owner, "", &rules);
    let operator = cluster.operator_of("").with("AWS_ENDPOINT_URL", &format!("http://{address}"));
    let node = Server::by(operator.with("MCPDEPOT_ADMIN_TOKEN", TOKEN), "", &[]);
    node.api_as(TOKEN).put_blob("acme/a", "unused").is(201);
    let stored = || {
        snapshot(cluster.owner.home.join("s3"))
            .into_keys()
            .any(|path| path.contains(&digest("unused")[7..]))
    };
    assert!(stored());
    node.user_with(TOKEN).run(&["admin", "gc", "--grace", "0s"]).ok();
    assert!(!stored());
}
