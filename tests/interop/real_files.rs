//! Files that real tools made.

use crate::support::*;
use crate::{cut_off, prepared, tool};

#[test]
fn an_installed_npm_tree_makes_the_round_trip_byte_for_byte_and_still_starts() {
    let (server, folder) = (Server::start(), Folder::empty());
    let (author, user) = (server.admin(), server.visitor());
    Outcome::of(author.program("cp").arg("-a").arg(prepared("npm/.")).arg(folder.path()), "").ok();
    folder.write(
        "connector.toml",
        "[run]\ncommand = 'node'\nargs = ['${root}/node_modules/.bin/mcp-server-filesystem']",
    );
    folder.write(".gitignore", "node_modules\ndist\nlib\n*.map\n");
    let original = snapshot(folder.path());
    assert!(original.len() > 4000 && original.values().any(|what| what.starts_with("-> ")));

    let digest = author.publish(&folder, "acme/files:1.0.0");
    let on_one_core = format!(
        "taskset -c 0 {} publish {} a/b:1 --dry-run --no-probe",
        author.binary.display(),
        folder.arg()
    );
    tool(&author, &on_one_core).ok().prints(&digest);
    let path = user.pull("acme/files");
    assert!(snapshot(&path) == original);

    let hello = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
    let mut node = cut_off(&user, "node");
    node.arg(path.join("node_modules/.bin/mcp-server-filesystem")).arg(".");
    Outcome::of(&mut node, &format!("{hello}\n")).ok().prints("list_directory");
}

#[test]
fn what_gnu_tar_writes_unpacks_and_gnu_tar_unpacks_ours() {
    let (server, user) = (Server::start(), User::new());
    let long = "lóng".repeat(30);
    let folder = Folder::with(&[("server.py", "hi"), (&format!("{long}/{long}"), "deep")]);
    std::os::unix::fs::symlink(format!("{long}/{long}"), folder.join("link")).unwrap();
    std::fs::hard_link(folder.join("server.py"), folder.join("twin")).unwrap();
    std::fs::File::create(folder.join("holes")).unwrap().set_len(1 << 20).unwrap();

    for (tag, flags) in
        [("gnu", "--format=gnu --sparse"), ("pax", "--format=pax --pax-option=comment=global")]
    {
        tool(&user, &format!("tar -czf layer {flags} -C {} .", folder.arg())).ok();
        let image = Image::with_code(std::fs::read(user.home.join("layer")).unwrap());
        server.api().push("acme/mcp/a", tag, &image).is(201);
        assert_eq!(
            snapshot(server.visitor().pull(&format!("acme/a:{tag}"))),
            snapshot(folder.path())
        );
    }

    server.admin().publish(&folder, "acme/a:ours");
    let out = Folder::empty();
    tool(&user, &format!("oras pull --plain-http {}/acme/mcp/a:ours", server.host)).ok();
    tool(&user, &format!("tar -xzf code.tar.gz -C {}", out.arg())).ok();
    assert_eq!(snapshot(out.path()), snapshot(folder.path()));
}
