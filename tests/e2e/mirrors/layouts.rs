//! `mirror` to and from OCI image layouts.

use std::fs;

use super::copying::fill;
use crate::support::*;

#[test]
fn a_folder_and_a_tar_carry_everything_and_can_be_added_to() {
    for layout in ["oci:carried", "oci:carried.tar"] {
        let (source, target) = (Server::start(), Server::start());
        fill(&source);
        let (outside, inside) = (User::new(), target.admin());
        outside.run(&["mirror", &source.host, layout]).ok();
        source.api().push("other/b", "dev", &Image::connector("child")).is(201);
        source.api().push("other/b", "new", &Image::plain("new")).is(201);
        assert_eq!(outside.json(&["mirror", &source.host, layout])["copied_blobs"], 1);
        assert_eq!(outside.json(&["mirror", &source.host, layout, "--full"])["changes"], json!({}));
        assert!(!outside.home.join("carried.tar.partial").exists());

        let carried = layout.replace(':', &format!(":{}/", outside.home.arg()));
        inside.run(&["mirror", &carried, &target.host]).ok().says("private namespace");
        for name in ["acme/mcp/a", "other/b"] {
            assert_eq!(target.contents(name), source.contents(name), "{layout}");
        }

        source.api().delete("/v2/other/b/manifests/new").is(202);
        outside
            .run(&["mirror", &source.host, layout, "--prune"])
            .ok()
            .prints("removed   other/b:new");
        outside.run(&["mirror", layout, "oci:again"]).ok();
        assert!(
            !snapshot(outside.home.path()).keys().any(|path| path.ends_with(&digest("new")[7..]))
        );
    }
}

#[test]
fn a_layout_that_was_damaged_on_the_way_gives_no_tag() {
    let (source, target) = (Server::start(), Server::start());
    let (image, user) = (Image::plain("content"), target.admin());
    source.api().push("acme/a", "dev", &image).is(201);
    user.run(&["mirror", &source.host, "oci:l"]).ok();
    let blob = user.home.join(&format!("l/blobs/{}", image.layer().replace(':', "/")));
    fs::write(&blob, "CONTENT").unwrap();
    user.run(&["mirror", "oci:l", &target.host]).fails("does not match its digest");
    fs::remove_file(&blob).unwrap();
    user.run(&["mirror", "oci:l", &target.host]).fails("the layout lacks");
    target.api().manifest("acme/a", "dev").is(404);
}

#[test]
fn what_is_not_a_layout_is_neither_read_nor_written_to() {
    let (source, user) = (Server::start(), User::new());
    user.home.write("notes/a.txt", "mine");
    user.home.write("notes.tar", tar().file("a.txt", "mine").gz());
    let before = || {
        [
            snapshot(user.home.join("notes")).len(),
            fs::read(user.home.join("notes.tar")).unwrap().len(),
        ]
    };
    let sizes = before();
    user.run(&["mirror", &source.host, "oci:notes", "--prune"]).fails("not an OCI image layout");
    user.run(&["mirror", &source.host, "oci:notes.tar"]).fails("uncompressed tar");
    user.run(&["mirror", "oci:absent", &source.host]).fails("not an OCI image layout");
    assert_eq!(before(), sizes);
}
