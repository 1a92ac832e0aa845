//! Compares the client with oras and node, using the installed filesystem server and one registry.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::measure::Target::{self, AtMost};
use crate::measure::{heading, medians, millis, row, settle};
use crate::support::*;
use crate::wire::Wire;

const ENTRY: &str = "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js";
const MIRRORED: usize = 200;

fn timed(mut command: Command) -> f64 {
    settle();
    millis(|| drop(Outcome::of(&mut command, "").ok()))
}

fn oras(user: &User, line: &str) -> Command {
    let mut oras = user.program("oras");
    oras.args(line.split(' '));
    oras
}

/// Measures the time from starting an MCP server to receiving its list of tools.
fn to_the_tools(mut command: Command) -> f64 {
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "bench", "version": "1" } });
    let messages = [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/list" }),
    ];
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = None;
    millis(|| {
        let Running(child) = server.insert(Running(command.spawn().unwrap()));
        messages
            .iter()
            .for_each(|message| writeln!(child.stdin.as_ref().unwrap(), "{message}").unwrap());
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains("list_directory")));
    })
}

pub fn run() {
    let (server, folder) = (Server::with("", &["--no-auth"]), Folder::empty());
    let (host, author) = (&server.host, server.visitor());
    let installed = format!("{}/npm/.", std::env::var("MCPDEPOT_BENCH").unwrap());
    Outcome::of(author.program("cp").args(["-a", &installed, folder.arg()]), "").ok();
    folder
        .write("connector.toml", format!("[run]\ncommand = 'node'\nargs = ['${{root}}/{ENTRY}']"));
    heading("mcpdepot", "Peer");

    // Change the dependencies in each round, so that the registry does not have the layer yet.
    let vary = |round: usize| folder.write("node_modules/round", round.to_string());
    let publish = |round: usize| {
        vary(round);
        timed(author.command(&["publish", folder.arg(), &format!("acme/files:1.{round}.0")]))
    };
    let push = |round: usize| {
        vary(round);
        let mut push = oras(&author, &format!("push --plain-http {host}/oras/files:{round} ."));
        push.current_dir(folder.path());
        timed(push)
    };
    let [ours, theirs] = medians(9, [&publish, &push]);
    row("pack and push", " ms", ours, ("`oras push`", theirs), AtMost(0.33));

    let users = [(); 9].map(|()| server.visitor());
    let pull = |round: usize, version: &str| {
        timed(users[round].command(&["pull", &format!("acme/files:{version}")]))
    };
    let fetch = |round: usize, folder: &str| {
        timed(oras(&users[round], &format!("pull --plain-http {host}/oras/files:8 -o {folder}")))
    };
    let [ours, theirs] =
        medians(9, [&|round| pull(round, "1.8.0"), &|round| fetch(round, "first")]);
    row("cold pull and unpack", " ms", ours, ("`oras pull`", theirs), AtMost(0.5));

    // With the entry point outside `node_modules`, `publish` installs the dependencies and packs
    // them as a separate layer.
    folder.write("connector.toml", "[run]\ncommand = 'node'\nargs = ['${root}/main.mjs']");
    let installer = with_indexes(server.visitor());
    for version in ["1.9.0", "2.0.0"] {
        folder.write("main.mjs", format!("import './{ENTRY}'; // {version}"));
        installer
            .run(&["publish", folder.arg(), &format!("acme/files:{version}"), "--no-probe"])
            .ok();
    }
    let update = |round| {
        pull(round, "1.9.0");
        pull(round, "2.0.0")
    };
    let [ours, theirs] = medians(9, [&update, &|round| fetch(round, "second")]);
    row("a new version, same dependencies", " ms", ours, ("`oras pull`", theirs), AtMost(0.1));

    let (user, entry) = (&users[0], users[0].pull("acme/files:2.0.0").join("main.mjs"));
    let node = |_| {
        let mut node = user.program("node");
        node.arg(&entry).arg("/usr");
        to_the_tools(node)
    };
    let run = |flags: &[&str]| {
        to_the_tools(user.command(&[&["run", "acme/files:2.0.0"], flags, &["--", "/usr"]].concat()))
    };
    let listed = ["--require-sandbox", "--allow-network=api.example.com"];
    let [free, confined, with_hosts, plain] =
        medians(61, [&|_| run(&[]), &|_| run(&listed[..1]), &|_| run(&listed), &node]);
    let at_most = |more| Target::at_most_above(plain, more);
    row("`run` to the tool list", " ms", free, ("`node`", plain), at_most(15.0));
    row("the same, confined", " ms", confined, ("`node`", plain), at_most(15.0));
    row("the same, with a list of hosts", " ms", with_hosts, ("`node`", plain), at_most(20.0));

    let mut wire = Wire::to(host, None);
    for n in 0..MIRRORED {
        let code =
            tar().entry(tar::EntryType::Regular, 0o644, "server.py", &noise(n as u64, 64 << 10));
        wire.push(&format!("many/mcp/c{n}"), "1.0.0", &Image::with_code(code.gz()));
    }
    let to_new_registry = |copy: &dyn Fn(&str)| {
        let target = Server::with("", &["--no-auth"]);
        settle();
        let took = millis(|| copy(&target.host));
        (0..MIRRORED).for_each(|n| {
            drop(target.anonymous().manifest(&format!("many/mcp/c{n}"), "1.0.0").is(200))
        });
        took
    };
    let mirror =
        |target: &str| drop(User::new().run(&["mirror", &format!("{host}/many/"), target]).ok());
    let copy_each = |target: &str| {
        for name in (0..MIRRORED).map(|n| format!("many/mcp/c{n}:1.0.0")) {
            let line =
                format!("cp -r --from-plain-http --to-plain-http {host}/{name} {target}/{name}");
            Outcome::of(&mut oras(&author, &line), "").ok();
        }
    };
    let [ours, theirs] =
        medians(5, [&|_| to_new_registry(&mirror), &|_| to_new_registry(&copy_each)]);
    row("`mirror` of 200 connectors", " ms", ours, ("`oras cp -r`", theirs), AtMost(0.2));
}
