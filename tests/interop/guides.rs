//! The manual: the commands of each guide in `docs/guides/` work, and every link leads somewhere.
//!
//! A guide has two kinds of code block, and any other kind fails its test:
//!
//! - `sh` blocks are run in order, in one shell, in a scratch home.
//! - A `text` block lists lines that the `sh` block before it must print, in that order. Other
//!   lines may come between them. `…` matches any text, and the amount of space does not matter.
//!
//! A guide starts its own registry at the first of [`EXAMPLE_ADDRESSES`], or continues from one that does. To add
//! a guide, write a test that passes its name to [`Reader::follow`] and checks what was stored.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use regex::Regex;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::sign_on::{CLIENT_SECRET, Provider};
use crate::support::*;

/// The registries' addresses in the guides. A free port is substituted for each.
const EXAMPLE_ADDRESSES: [&str; 3] = ["127.0.0.1:5750", "127.0.0.1:5751", "127.0.0.1:5752"];
const GUIDE_TIMEOUT: Duration = Duration::from_secs(180);

#[test]
fn the_first_connector_ends_up_in_an_editor_with_its_key_in_the_vault() {
    let mut reader = Reader::new();
    reader.follow("first-connector");

    let mut editor = Host::of(reader.user.entry(".cursor/mcp.json", "hello"));
    let answer = editor.call("greet");
    assert_eq!(answer["result"]["content"][0]["text"], "Hello, stranger! I have your key.");
    assert_eq!(files_holding("my-example-key", reader.user.home.path()), [""; 0]);
    reader.anonymous().get("/connectors/acme/mcp/hello").is(200);
}

#[test]
fn the_ci_job_publishes_a_signed_version_with_a_token_that_cannot_delete() {
    let mut reader = Reader::new();
    reader.follow("first-connector").follow("publishing-from-ci");

    let server = reader.serve("mcpdepot-tutorial/ci-registry");
    let contents = server.anonymous().get("/api/v1/repositories/acme/mcp/hello/contents");
    let contents = contents.is(200).json();
    let released = contents["tags"]["1.2.0"].as_str().unwrap();
    assert!(contents["referrers"][released].is_array(), "{contents}");
    assert_eq!(contents["yanked"], json!({ "1.2.0": "Greets the wrong person" }));

    let ci = server.api_as(reader.read("mcpdepot-tutorial/ci.token").trim());
    ci.delete(&format!("/v2/acme/mcp/hello/manifests/{released}")).is(403);
}

#[test]
fn the_colleague_signs_in_with_a_real_provider_and_is_never_handed_a_token() {
    let mut reader = Reader::new();
    let provider = Provider::for_registry(&reader.addresses[0]);
    let user = std::mem::replace(&mut reader.user, User::new());
    reader.user = (user.with("ISSUER", &provider.url).with("BROWSER", &provider.browser()))
        .with("CLIENT_ID", "depot")
        .with("CLIENT_SECRET", CLIENT_SECRET);
    reader.follow("setting-up-single-sign-on");

    assert!(reader.read("mcpdepot-sso/colleague/credentials.json").contains("refresh"));
    assert_eq!(files_holding(CLIENT_SECRET, reader.user.home.path()), [""; 0]);
}

#[test]
fn after_offboarding_only_the_new_owner_and_the_robots_new_token_work() {
    let mut reader = Reader::new();
    reader.follow("offboarding");

    let server = reader.serve("mcpdepot-offboarding/home/registry");
    for (name, status) in
        [("ada", 401), ("script", 401), ("robot", 401), ("new-robot", 201), ("bob", 201)]
    {
        let token = reader.read(&format!("mcpdepot-offboarding/{name}.token"));
        server.api_as(token.trim()).put_blob("acme/a", "x").is(status);
    }
}

#[test]
fn the_teammate_gets_the_updated_version_and_no_key_is_in_the_project() {
    let mut reader = Reader::new();
    reader.follow("first-connector").follow("setting-up-a-team");

    let digest = reader.user.text(&["pull", "acme/mcp/hello:1.3.0"], "digest");
    for file in ["mcpdepot.lock", ".mcp.json", ".cursor/mcp.json"] {
        let text = reader.read(&format!("mcpdepot-tutorial/bobs-shop/{file}"));
        assert!(text.contains(&digest), "{file} lacks {digest}:\n{text}");
    }
    assert_eq!(files_holding("example-key", reader.user.home.path()), [""; 0]);
    reader.anonymous().get("/v2/acme/mcp/hello/manifests/1.3.0").is(401);
}

#[test]
fn the_registrys_backup_is_private_and_holds_only_what_was_published_before_it() {
    let mut reader = Reader::new();
    reader.follow("running-a-registry");

    let server = reader.serve("mcpdepot-registry/backups/monday");
    let alice = server.api_as(reader.read("mcpdepot-registry/alice.token").trim());
    alice.get("/v2/acme/mcp/wiki/manifests/1.0.0").is(200);
    alice.get("/v2/acme/mcp/wiki/manifests/1.1.0").is(404);
    server.anonymous().get("/v2/acme/mcp/wiki/manifests/1.0.0").is(401);
}

#[test]
fn the_isolated_site_keeps_refusing_the_bad_version_and_serving_the_good_one() {
    let mut reader = Reader::new();
    reader.follow("responding-to-a-bad-version");

    let isolated = reader.serve("mcpdepot-incident/isolated/registry");
    isolated.anonymous().manifest("acme/mcp/wiki", "1.1.0").refused(403, "REVOKED");
    isolated.anonymous().manifest("acme/mcp/wiki", "1.0.0").is(200);
}

#[test]
fn every_guide_has_a_test() {
    for guide in pages_under(&in_repository("docs/guides")) {
        let call = format!(".follow({:?})", guide.file_stem().unwrap());
        assert!(include_str!("guides.rs").contains(&call), "no test calls {call}");
    }
}

#[test]
fn every_relative_link_and_anchor_in_the_manual_resolves() {
    let code_span = Regex::new("`[^`]*`").unwrap();
    let link = Regex::new(r"\]\(([^)]*)\)").unwrap();
    let (mut checked, mut broken) = (0, Vec::new());
    for path in pages_under(&in_repository("docs")).into_iter().chain([in_repository("README.md")])
    {
        let prose = Page::read(&path).prose.join("\n");
        for found in link.captures_iter(&code_span.replace_all(&prose, "")) {
            let target = &found[1];
            if !target.contains("://") {
                checked += 1;
                if !resolves(&path, target) {
                    broken.push(format!("{}: {target}", path.display()));
                }
            }
        }
    }
    assert!(checked > 0, "no links were found");
    assert!(broken.is_empty(), "these links are broken:\n{}", broken.join("\n"));
}

/// Someone who follows guides, with a scratch home and free ports for the registries.
struct Reader {
    /// The shell of each guide. Its process group holds any registry that it left running.
    shells: Vec<Running>,
    user: User,
    addresses: [String; 3],
}

impl Reader {
    fn new() -> Self {
        let (user, addresses) = (User::new(), EXAMPLE_ADDRESSES.map(|_| free_address()));
        let programs = user.binary.parent().unwrap().display();
        let path = format!("{programs}:{}", std::env::var("PATH").unwrap());
        user.home.write(".gitconfig", "[user]\nname = Reader\nemail = reader@example.com\n");
        // With these two variables, a command that names no address avoids the default port too.
        let user =
            user.with("MCPDEPOT_LISTEN", &addresses[0]).with("MCPDEPOT_REGISTRY", &addresses[0]);
        Self { shells: Vec::new(), user: user.with("PATH", &path), addresses }
    }

    /// Runs all the commands of `docs/guides/NAME.md`, and checks what they print.
    fn follow(&mut self, name: &str) -> &mut Self {
        let steps = steps_of(name, &self.addresses);
        // Output goes to files, since a registry in the background would keep a pipe open.
        let logs = Folder::empty();
        let log = |step: &Step| logs.join(&step.line.to_string());
        let mut script = String::new();
        for step in &steps {
            script += &format!("exec > '{}' 2>&1\n{}", log(step).display(), step.commands);
        }
        script += &format!("touch '{}'\n", logs.join("finished").display());
        logs.write("script", script);

        let mut bash = self.user.program("bash");
        bash.args(["-eu", "-o", "pipefail"]).arg(logs.join("script")).process_group(0);
        self.shells.push(Running(bash.spawn().unwrap()));
        let shell = &mut self.shells.last_mut().unwrap().0;
        let deadline = Instant::now() + GUIDE_TIMEOUT;
        while shell.try_wait().unwrap().is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }

        for (index, step) in steps.iter().enumerate() {
            let output = fs::read_to_string(log(step)).unwrap();
            let context = format!("{name}.md:{}\n{}\nprinted:\n{output}", step.line, step.commands);
            let next = steps.get(index + 1).map_or(logs.join("finished"), log);
            assert!(next.exists(), "a command failed or hung at {context}");
            let mut printed = output.lines();
            for expected in step.expected.lines() {
                let is_printed = printed.any(|line| line_matches(expected, line));
                assert!(is_printed, "{expected:?} is missing or out of order at {context}");
            }
        }
        self
    }

    fn anonymous(&self) -> Api {
        Api::new(&format!("http://{}", self.addresses[0]), None)
    }

    /// Starts a server on a data folder in the reader's home.
    fn serve(&self, data: &str) -> Server {
        Server::with("", &["--data", self.user.home.join(data).to_str().unwrap()])
    }

    /// A file in the reader's home.
    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.user.home.join(path)).unwrap()
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        for shell in &self.shells {
            let _ = kill_process_group(Pid::from_child(&shell.0), Signal::KILL);
        }
    }
}

/// An `sh` block, with the output that the guide shows for it.
struct Step {
    line: usize,
    commands: String,
    expected: String,
}

/// The steps of a guide, with `addresses` in place of the examples.
fn steps_of(name: &str, addresses: &[String; 3]) -> Vec<Step> {
    let page = Page::read(&in_repository(&format!("docs/guides/{name}.md")));
    let unfenced = page.prose.iter().find(|line| line.starts_with("    "));
    assert_eq!(unfenced, None, "{name}.md has indented code, which would not be run");

    let [example, ..] = EXAMPLE_ADDRESSES;
    let default_port = example.trim_start_matches("127.0.0.1");
    let mut steps: Vec<Step> = Vec::new();
    for CodeBlock { line, language, text } in page.blocks {
        let has_default_port = text.replace(example, "").contains(default_port);
        assert!(!has_default_port, "{name}.md:{line}: write the address as {example}");
        let pairs = EXAMPLE_ADDRESSES.iter().zip(addresses);
        let text = pairs.fold(text, |text, (example, own)| text.replace(example, own));
        match (language.as_str(), steps.last_mut()) {
            ("sh", _) => steps.push(Step { line, commands: text, expected: String::new() }),
            ("text", Some(step)) if step.expected.is_empty() => step.expected = text,
            _ => panic!("{name}.md:{line}: this block is neither `sh` nor the `text` after one"),
        }
    }
    assert!(steps.iter().any(|step| !step.expected.is_empty()), "{name}.md shows no output");
    steps
}

fn line_matches(expected: &str, printed: &str) -> bool {
    let single_spaced = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let pattern = regex::escape(&single_spaced(expected)).replace('…', ".*");
    Regex::new(&format!("^{pattern}$")).unwrap().is_match(&single_spaced(printed))
}

/// A Markdown file, split into its fenced code blocks and all its other lines.
struct Page {
    prose: Vec<String>,
    blocks: Vec<CodeBlock>,
}

struct CodeBlock {
    line: usize,
    language: String,
    text: String,
}

impl Page {
    fn read(path: &Path) -> Self {
        let source = fs::read_to_string(path).unwrap();
        let mut page = Self { prose: Vec::new(), blocks: Vec::new() };
        let mut open: Option<CodeBlock> = None;
        for (line, text) in (1..).zip(source.lines()) {
            match (&mut open, text.trim_start().strip_prefix("```")) {
                (Some(_), Some("")) => page.blocks.extend(open.take()),
                (Some(block), _) => block.text += &format!("{text}\n"),
                (None, Some(language)) => {
                    open = Some(CodeBlock { line, language: language.into(), text: String::new() });
                }
                (None, None) => {
                    let is_other_fence = text.contains("```") || text.contains("~~~");
                    assert!(!is_other_fence, "{}:{line}: unsupported fence", path.display());
                    page.prose.push(text.into());
                }
            }
        }
        assert!(open.is_none(), "{} ends inside a code block", path.display());
        page
    }

    /// The anchor of each heading, as GitHub makes it.
    fn anchors(&self) -> impl Iterator<Item = String> {
        self.prose.iter().filter(|line| line.starts_with('#')).map(|heading| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
        })
    }
}

/// Whether the file and the heading that a link on `page` names both exist.
fn resolves(page: &Path, target: &str) -> bool {
    let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
    let file = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    file.exists() && (anchor.is_empty() || Page::read(&file).anchors().any(|found| found == anchor))
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn pages_under(folder: &Path) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            pages.extend(pages_under(&path));
        } else if path.extension().is_some_and(|extension| extension == "md") {
            pages.push(path);
        }
    }
    pages
}
