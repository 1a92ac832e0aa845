//! Tests the builds that `tests/interop/run` made in the same ways as users and embedders would.

use crate::prepared;
use crate::support::*;

#[test]
fn a_binary_installed_from_the_path_from_git_or_from_packages_does_the_whole_job() {
    for source in ["path", "git", "packages"] {
        let installed = || {
            let mut user = User::new();
            user.binary = prepared(&format!("installed/{source}/bin/mcpdepot"));
            user
        };
        let (server, folder) = (Server::by(installed(), "", &[]), Folder::connector(source));
        let reference = format!("{}/acme/mcp/a:1.0.0", server.host);
        server.operator.publish(&folder, &reference);
        assert_eq!(snapshot(installed().pull(&reference)), snapshot(folder.path()));
    }
}

#[test]
fn the_example_host_pulls_starts_and_lists_tools_through_the_library_alone() {
    let server = Server::start();
    server
        .admin()
        .publish(&Folder::with_tools("", &[("a", "First"), ("b", "Second")]), "acme/a:1.0.0");
    let user = server.visitor();
    let host =
        || Outcome::of(user.program(prepared("installed/example/bin/host")).arg("acme/a"), "");
    assert_eq!(host().ok().stdout, "a\nb\n");
    drop(server);
    assert_eq!(host().ok().stdout, "a\nb\n");
}
