//! Connectors with very many tags, or with a very large config.

use crate::support::*;

#[test]
fn a_page_lists_the_highest_and_the_newest_tags_and_any_version_can_be_reached() {
    let (server, image) = (Server::start(), Image::connector("x"));
    let api = server.api();
    api.push("acme/mcp/a", "2.0.0-rc.1", &image).is(201);
    at_once(4, |writer| {
        (writer..60).step_by(4).for_each(|patch| {
            drop(api.put_manifest("acme/mcp/a", &format!("1.0.{patch}"), &image).is(201))
        })
    });
    let link = |tag: &str| format!(">{tag}</a>");
    let page = |query: &str| {
        String::from_utf8(api.get(&format!("/connectors/acme/mcp/a{query}")).is(200).body).unwrap()
    };
    let has = |query: &str, needles: [&str; 4]| {
        let page = page(query);
        needles.map(|needle| page.contains(&link(needle)))
    };
    assert_eq!(
        has("", ["2.0.0-rc.1", "1.0.10", "1.0.9", "Older versions"]),
        [true, true, false, true]
    );
    assert_eq!(
        has("?page=2", ["1.0.0", "1.0.10", "Newer versions", "Older versions"]),
        [true, false, true, false]
    );
    assert!(
        page("?version=1.0.3").contains("mcpdepot pull")
            && page("?from=1.0.2").contains("1.0.2 → 1.0.59")
    );
    for (asked, version) in [("latest", "1.0.59"), ("1.0.3", "1.0.3")] {
        assert_eq!(
            api.get(&format!("/v0.1/servers/acme%2Fa/versions/{asked}")).is(200).json()["server"]["version"],
            version
        );
    }
    assert_eq!(api.get("/v0.1/servers/acme%2Fa/versions").json()["metadata"]["count"], 61);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads the peak memory from /proc")]
fn many_views_of_a_config_of_tiny_objects_take_little_memory_and_say_what_is_left_out() {
    let server = Server::start();
    let many = vec![r#"{"a":0}"#; 500_000].join(",");
    let config = format!(
        r#"{{"tools":[{{"inputSchema":{{"all":[{many}]}},"name":"huge"}},{{"name":"next"}}],"requires":["git"]}}"#
    );
    let code = ("application/vnd.mcpdepot.code.v1.mcp", tar().file("a", "").gz());
    server
        .api()
        .push(
            "acme/mcp/a",
            "1.0.0",
            &Image::new(("application/vnd.mcpdepot.config.v1+json", &config), code),
        )
        .is(201);
    let broken = config.replace(r#"["git"]"#, "5");
    let code = ("application/vnd.mcpdepot.code.v1.mcp", tar().file("a", "").gz());
    let broken = Image::new(("application/vnd.mcpdepot.config.v1+json", &broken), code);
    server.api().push("acme/mcp/a", "1.0.1", &broken).is(400);
    eventually("it is indexed", || server.anonymous().get("/connectors/acme").status == 200);
    at_once(4, |_| {
        let page = server
            .anonymous()
            .get("/connectors/acme/mcp/a")
            .is(200)
            .shows("too large to show in full");
        page.shows("<code>huge</code>").shows("<code>next</code>").shows("<dd>git</dd>");
    });
    server
        .anonymous()
        .get("/connectors/acme/mcp/a?from=1.0.0")
        .shows("too large to compare in full");
    let peak = server.peak_memory();
    assert!(peak < 64.0, "{peak}");
}
