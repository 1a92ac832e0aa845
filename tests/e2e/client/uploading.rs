//! Uploads over links that are slow or that break.

use crate::support::*;

fn large(size: usize) -> Folder {
    let folder = Folder::connector("");
    folder.write("large", noise(1, size));
    folder
}

fn publisher(server: &Server, host: &str) -> User {
    User::of(host).with("MCPDEPOT_TOKEN", &server.token())
}

#[track_caller]
fn arrives_whole(server: &Server, user: &User, folder: &Folder, reference: &str) {
    user.publish(folder, reference);
    assert_eq!(snapshot(server.visitor().pull(reference)), snapshot(folder.path()));
    assert_eq!(server.collect()["uploads"], 0);
}

#[test]
fn an_upload_resumes_over_a_link_that_keeps_breaking_also_behind_a_proxy_that_buffers() {
    let folder = large(3 << 20);
    for is_buffered in [false, true] {
        let server = Server::start();
        let front = Front::of(&server);
        let link = Link { breaks_after: Some(1 << 20), ..Link::default() };
        let user =
            publisher(&server, &link.to(if is_buffered { &front.host } else { &server.host }));
        arrives_whole(&server, &user, &folder, "acme/a:1.0.0");
    }
}

#[test]
fn a_slow_upload_is_not_taken_for_a_stalled_one() {
    let server = Server::start();
    let link = Link { bytes_per_second: Some(1 << 20), ..Link::default() };
    let user = publisher(&server, &link.to(&server.host));
    // Emptying the sockets' buffers at this rate takes longer than the timeout.
    user.home.write("state/settings.toml", "timeout = '1s'");
    arrives_whole(&server, &user, &large(6 << 20), "acme/a:1.0.0");
    assert!(!server.whole_log().contains("status=400"));
}

#[test]
fn a_small_blob_takes_one_request_and_a_lost_last_answer_is_not_sent_again() {
    let server = Server::start();
    let front = Front::of(&server);
    front.inject(|request, reply| {
        if request.method == "PUT" && request.path.contains("/uploads/") {
            *reply = Reply::new(502, "");
        }
    });
    let user = publisher(&server, &front.host);
    arrives_whole(&server, &user, &large(300 << 10), "acme/a:1.0.0");
    let uploads =
        front.take_requests().into_iter().filter(|request| request.path.contains("/uploads/"));
    let mut methods: Vec<_> = uploads.map(|request| request.method).collect();
    methods.sort();
    assert_eq!(methods, ["PATCH", "PATCH", "POST", "POST", "PUT"]);
}

#[test]
fn a_publish_that_fails_cancels_its_uploads() {
    let server = Server::start();
    let forward = Front::forwarding(&server);
    let front = Front::new(Box::new(move |request| match &*request.method {
        "PUT" => Reply::new(502, ""),
        _ => forward(request),
    }));
    publisher(&server, &front.host)
        .run(&["publish", large(300 << 10).arg(), "acme/a:1.0.0"])
        .fails("502");
    assert!(front.take_requests().iter().any(|request| request.method == "DELETE"));
    assert_eq!((server.upload_files(), &server.collect()["uploads"]), (0, &json!(0)));
}
