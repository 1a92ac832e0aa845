//! `admin migrate`.

use super::Cluster;
use crate::support::*;

#[test]
fn a_registry_migrates_intact_even_when_the_first_attempt_is_interrupted() {
    let (cluster, mut old) = (Cluster::start(), Server::start());
    let (token, carol) = (old.token(), old.add_user("carol"));
    let author = old.user_with(&carol);
    author
        .run(&[
            "publish",
            Folder::server("description = 'Wikis'").arg(),
            "hr/wiki:1.0.0",
            "--private",
        ])
        .ok();
    (0..20).for_each(|seed| load::push(&old.api(), seed).unwrap());
    let large = Image::plain(noise(1, 9 << 20));
    old.api().push("acme/large", "dev", &large).is(201);
    old.admin().run(&["yank", "acme/w1:1.0.1"]).ok();
    old.api().delete("/v2/acme/mcp/w2/manifests/1.0.2").is(202);
    old.admin().run(&["admin", "group", "add", "eng", "carol"]).ok();
    old.admin().run(&["namespace", "share", "acme", "--group", "eng", "--role", "owner"]).ok();
    author.run(&["namespace", "robot", "add", "acme", "ci"]).ok();
    let view = |server: &Server| {
        let routes = [
            "/api/v1/admin/audit?limit=1000",
            "/api/v1/admin/users",
            "/api/v1/namespaces",
            "/api/v1/search?q=wiki",
            "/v2/_catalog",
        ];
        routes.map(|route| server.api_as(&token).get(route).is(200).json())
    };
    let before = view(&old);

    let (operator, data) = (cluster.operator_of(""), old.data());
    let migrate =
        || operator.run(&["admin", "migrate", "--data", data.to_str().unwrap(), "--json"]);
    migrate().fails("another server is using");
    old.kill();
    std::fs::write(old.blob_file(&large.layer()), noise(2, 9 << 20)).unwrap();
    migrate().fails("is damaged here");
    std::fs::write(old.blob_file(&large.layer()), &large.blobs[1]).unwrap();
    let moved = migrate().json();
    assert!(moved["skipped_blobs"] != 0 && moved["copied_blobs"] != 0, "{moved}");
    migrate().fails("holds a registry already");
    let of_the_bucket = cluster.backends.variables("").into_iter().skip(1);
    let forgetful = of_the_bucket.fold(User::new(), |user, (name, value)| user.with(name, &value));
    let serve = ["serve", "--listen", "127.0.0.1:0", "--data", data.to_str().unwrap()];
    forgetful.run(&serve).fails("another database");

    let new = Server::by(operator, "", &[]);
    assert_eq!(view(&new), before);
    let api = new.api_as(&token);
    (3..20).for_each(|seed| load::is_intact(&api, seed));
    api.has_intact("acme/large", "dev", &large);
    new.user_with(&carol).pull("hr/wiki");
    new.visitor().run(&["pull", "hr/wiki"]).fails("login");
    api.push("acme/mcp/w2", "1.0.2", &Image::connector("other")).is(409);
    new.user_with(&carol).publish(&Folder::connector("new"), "hr/notes:1.0.0");
    assert_eq!(
        api.get("/api/v1/search?q=notes").json()["results"][0]["repository"],
        "hr/mcp/notes"
    );
}
