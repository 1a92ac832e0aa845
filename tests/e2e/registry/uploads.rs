//! Uploading and reading blobs.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use mcpdepot_manifests::{Algorithm, Hasher};

use crate::support::*;

#[test]
fn chunks_must_come_in_order_and_an_upload_outlives_a_restart() {
    let mut server = Server::start();
    let upload = server.api().start_upload("a/b").replace(&server.url, "");
    let chunk = |server: &Server, method, query: &str, range, bytes: &'static str| {
        server.api().header("content-range", range).send(method, &format!("{upload}{query}"), bytes)
    };
    let closing = format!("?digest={}", digest("abcdefgh").replace(':', "%3A"));
    assert_eq!(chunk(&server, "PATCH", "", "0-2", "abc").is(202).header("range"), "0-2");
    assert_eq!(chunk(&server, "PATCH", "", "4-5", "ef").is(416).header("range"), "0-2");
    chunk(&server, "PATCH", "", "0-2", "abc").is(416);
    chunk(&server, "PATCH", "", "3-9", "short").refused(400, "SIZE_INVALID");
    chunk(&server, "PUT", &closing, "6-7", "gh").is(416);

    server.restart();
    assert_eq!(server.api().get(&upload).is(204).header("range"), "0-2");
    assert_eq!(server.api().send("PATCH", &upload, "def").is(202).header("range"), "0-5");
    assert!(!server.blob_file(&digest("abcdefgh")).exists());
    let location = chunk(&server, "PUT", &closing, "6-7", "gh").is(201).header("location");
    assert_eq!(server.anonymous().get(&location).is(200).body, b"abcdefgh");
    for method in ["GET", "PATCH", "PUT"] {
        chunk(&server, method, &closing, "0-0", "a").refused(404, "BLOB_UPLOAD_UNKNOWN");
    }
    assert_eq!(server.upload_files(), 0);
}

#[test]
fn a_long_blob_in_chunks_of_odd_lengths_is_stored_as_it_was_sent() {
    let (server, blob) = (Server::start(), noise(1, (14 << 20) + 5));
    let (api, upload) = (server.api(), server.api().start_upload("a/b"));
    let (first, rest) = blob.split_at((10 << 20) + 7);
    api.send("PATCH", &upload, first.to_vec()).is(202);
    api.send("PUT", &format!("{upload}?digest={}", digest(&blob)), rest.to_vec()).is(201);
    assert!(api.blob("a/b", &digest(&blob)).is(200).body == blob);
}

#[test]
fn what_arrived_before_a_connection_broke_is_kept_and_one_request_writes_at_a_time() {
    let server = Server::start();
    let api = server.api();
    let upload = api.start_upload("a/b").replace(&server.url, "");
    let mut broken = TcpStream::connect(&server.host).unwrap();
    let token = server.token();
    write!(broken, "PATCH {upload} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\ncontent-length: 9\r\n\r\nabc").unwrap();
    eventually("the first request has the upload", || server.upload_files() == 1);
    eventually("a second is turned away", || api.send("PATCH", &upload, "").status == 416);
    broken.shutdown(Shutdown::Write).unwrap();
    eventually("its bytes are acknowledged", || api.get(&upload).header("range") == "0-2");
    eventually("the rest is taken", || {
        api.send("PUT", &format!("{upload}?digest={}", digest("abcd")), "d").status == 201
    });
}

#[test]
fn cancelling_an_upload_mid_request_cannot_swap_the_bytes_that_were_verified() {
    let server = Server::start();
    let api = server.api();
    api.put_blob("a/shared", "right").is(201);
    let upload = api.start_upload("a/b").replace(&server.url, "");
    let mut slow = TcpStream::connect(&server.host).unwrap();
    let (token, blob) = (server.token(), digest("right"));
    write!(slow, "PUT {upload}?digest={blob} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\ncontent-length: 5\r\n\r\nri").unwrap();
    eventually("the first request has the upload", || api.send("PATCH", &upload, "").status == 416);
    assert!(api.delete(&upload).refused(416, "BLOB_UPLOAD_INVALID").contains("another request"));
    api.send("PATCH", &upload, "wrong").is(416);

    slow.write_all(b"ght").unwrap();
    eventually("it is stored", || api.blob("a/b", &blob).status == 200);
    assert_eq!(api.blob("a/shared", &blob).body, b"right");
}

#[test]
fn someone_else_who_has_an_uploads_address_can_neither_add_to_it_nor_spoil_it() {
    let server = Server::start();
    let (api, other) = (server.api(), server.api_as(&server.add_user("other")));
    let upload = api.start_upload("a/b");
    for bytes in ["ab", "cd"] {
        let as_theirs = upload.replace("/a/b/", "/other/b/");
        other.send("PATCH", &as_theirs, "x").refused(404, "BLOB_UPLOAD_UNKNOWN");
        api.send("PATCH", &upload, bytes).is(202);
    }
    api.send("PUT", &format!("{upload}?digest={}", digest("abcd")), "").is(201);
}

#[test]
fn content_that_is_not_its_digest_is_stored_under_neither() {
    let server = Server::start();
    let api = server.api();
    let closing = format!("{}?digest={}", api.start_upload("a/b"), digest("right"));
    api.send("PUT", &closing, "wrong").refused(400, "DIGEST_INVALID");
    assert!(snapshot(server.data().join("blobs")).is_empty() && server.upload_files() == 0);
    api.blob("a/b", &digest("right")).refused(404, "BLOB_UNKNOWN");
}

#[test]
fn empty_blobs_sha512_and_cancelling_work() {
    let server = Server::start();
    let api = server.api();
    api.put_blob("a/b", "").is(201);
    assert_eq!(api.blob("a/b", &digest("")).is(200).header("content-length"), "0");
    let sha512 = Algorithm::Sha512.digest(b"abc").to_string();
    api.send("POST", &format!("/v2/a/b/blobs/uploads/?digest={sha512}"), "abc").is(201);
    assert_eq!(api.blob("a/b", &sha512).is(200).header("docker-content-digest"), sha512);

    let upload = api.start_upload("a/b");
    api.send("PATCH", &upload, "abc").is(202);
    api.delete(&upload).is(204);
    api.get(&upload).is(404);
    assert_eq!(server.upload_files(), 0);
}

#[test]
fn ranges_are_served_as_http_has_them() {
    let (server, blob) = (Server::start(), noise(1, 2000));
    let path = server.api().put_blob("a/b", &blob).is(201).header("location");
    let get = |range| server.anonymous().header("range", &format!("bytes={range}")).get(&path);
    for (range, first, last) in [
        ("500-1499", 500, 1499),
        ("500-", 500, 1999),
        ("-500", 1500, 1999),
        ("1990-9999", 1990, 1999),
    ] {
        let answer = get(range).is(206);
        assert_eq!(answer.header("content-range"), format!("bytes {first}-{last}/2000"));
        assert_eq!(answer.body, blob[first..=last]);
    }
    for range in ["500-0", "2000-", "-0"] {
        assert_eq!(get(range).is(416).header("content-range"), "bytes */2000");
    }
    let head = server.anonymous().send("HEAD", &path, "").is(200);
    assert_eq!([head.header("content-length"), head.header("accept-ranges")], ["2000", "bytes"]);
}

#[test]
fn a_mount_shares_one_file_and_falls_back_to_an_upload() {
    let server = Server::start();
    let (api, blob) = (server.api(), digest("shared"));
    api.put_blob("a/from", "shared").is(201);
    api.blob("b/to", &blob).is(404);
    for (to, from, status) in
        [("b/to", "&from=a/from", 201), ("b/any", "", 201), ("b/none", "&from=a/other", 202)]
    {
        api.send("POST", &format!("/v2/{to}/blobs/uploads/?mount={blob}{from}"), "").is(status);
        api.blob(to, &blob).is(if status == 201 { 200 } else { 404 });
    }
    api.delete(&format!("/v2/a/from/blobs/{blob}")).is(202);
    assert_eq!(api.blob("b/to", &blob).is(200).body, b"shared");
}

#[test]
fn the_size_of_a_blob_and_the_number_of_open_uploads_are_limited() {
    let server = Server::with("open_uploads = 2\n[limits]\nblob_size = 4", &[]);
    let api = server.api();
    api.put_blob("a/b", "1234").is(201);
    assert!(api.put_blob("a/b", "12345").refused(413, "SIZE_INVALID").contains("limits.blob_size"));
    let unannounced = reqwest::blocking::Body::new(&b"12345"[..]);
    api.send("PATCH", &api.start_upload("a/b"), unannounced).is(413);

    let [first, second] = [api.start_upload("a/b"), api.start_upload("a/c")];
    let is_refused = || {
        [&first, &second].iter().for_each(|upload| drop(api.send("PATCH", upload, "1").is(202)));
        let answer = api.put_blob("a/b", "1");
        answer.status == 429 && !answer.header("retry-after").is_empty()
    };
    assert!(is_refused());
    server.api_as(&server.add_user("other")).start_upload("other/a");
    eventually("the idlest upload makes room", || api.put_blob("a/b", "1").status == 201);
    assert_eq!([&first, &second].map(|upload| api.get(upload).status), [404, 204]);
}

#[test]
#[cfg_attr(windows, ignore = "needs SIGTERM")]
fn an_upload_that_has_no_bytes_yet_outlives_an_orderly_restart_and_is_collected_like_any_other() {
    let mut server = Server::start();
    let [_, upload] = [(); 2].map(|()| server.api().start_upload("a/b").replace(&server.url, ""));
    server.terminate();
    server.wait();
    server.restart();
    let api = server.api();
    api.send("PUT", &format!("{upload}?digest={}", digest("x")), "x").is(201);
    let unused = api.start_upload("a/b");
    assert_eq!(server.collect()["uploads"], 2);
    api.get(&unused).is(404);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads the peak memory from /proc")]
fn memory_does_not_grow_with_a_blobs_size() {
    const SIZE: u64 = 192 << 20;
    let server = Server::start();
    let content = || std::io::repeat(7).take(SIZE);
    let (blob, _) = Hasher::copy(content(), std::io::sink()).unwrap();
    let body = reqwest::blocking::Body::sized(content(), SIZE);
    server.api().send("POST", &format!("/v2/a/b/blobs/uploads/?digest={blob}"), body).is(201);
    assert_eq!(digest(server.anonymous().blob("a/b", blob.as_str()).body), blob.as_str());

    let peak = server.peak_memory();
    assert!(peak < 48.0, "{peak}");
}
