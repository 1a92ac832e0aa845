//! Which files `publish` ships.

use crate::support::*;

fn dry_run(folder: &Folder, more: &[&str]) -> Outcome {
    User::new()
        .run(&[&["publish", folder.arg(), "a/b:1.0.0", "--dry-run", "--json"], more].concat())
}

/// Creates a folder with the `described` files and with empty files named in `kept` and `dropped`.
/// Asserts that the `kept` files are published and the `dropped` files are not.
#[track_caller]
fn ships(described: &[(&str, &str)], kept: &[&str], dropped: &[&str]) {
    let folder = Folder::with(described);
    kept.iter().chain(dropped).for_each(|path| folder.write(path, ""));
    let listed = dry_run(&folder, &[]).json()["files"].take();
    let files = listed.as_array().unwrap().iter().filter(|entry| entry["type"] == "file");
    let mut shipped: Vec<&str> = files.map(|file| file["path"].as_str().unwrap()).collect();
    shipped.retain(|path| !described.iter().any(|(name, _)| name == path));
    let mut kept = kept.to_vec();
    kept.sort();
    assert_eq!(shipped, kept);
}

const BIN: (&str, &str) = ("package.json", r#"{"bin":"dist/index.js"}"#);

#[test]
fn secrets_and_history_stay_behind_whatever_the_ignore_file_says() {
    let dropped = [".git/HEAD", ".env", ".env.local", "a/.npmrc", "a/.envrc"];
    ships(&[(".mcpignore", "!.env")], &["server.py", ".hidden"], &dropped);
}

#[test]
fn mcpignore_takes_the_place_of_gitignore() {
    let git = (".gitignore", "\u{feff}*.log\r\n!keep.log\r\nbuild/\r\n");
    let nested = ("a/.gitignore", "/here");
    ships(&[git, nested], &["server.py", "keep.log", "here"], &["a/x.log", "build/x", "a/here"]);
    ships(&[git, (".mcpignore", "notes")], &["server.py", "x.log"], &["notes/x"]);
}

#[test]
fn the_build_output_ships_however_it_is_ignored() {
    let built = ["dist/index.js", "dist/lib/tool.js"];
    for patterns in ["dist\nlib/\ntmp", "/dist/*\ntmp", "dist/**\ntmp", "*.js\ntmp", "*"] {
        ships(&[BIN, (".gitignore", patterns)], &built, &["tmp/x.js"]);
    }
    ships(&[(".gitignore", "*")], &["server.py"], &["secrets.json", "other.py"]);
}

#[test]
fn what_package_json_lists_ships_too() {
    let package =
        ("package.json", r#"{"files":["./assets","gen/**/*.json","**/*.md","!assets/raw"]}"#);
    let kept = ["index.js", "assets/a.png", "gen/a/b.json"];
    let dropped = ["gen/a/b.txt", "assets/raw/x", "node_modules/x/README.md"];
    ships(&[package, (".gitignore", "assets\ngen\nnode_modules")], &kept, &dropped);
}

#[test]
fn the_authors_patterns_do_not_reach_into_dependencies() {
    let patterns = (".gitignore", "dist\n*.md\nnode_modules/.cache");
    let theirs = ("node_modules/x/.gitignore", "*");
    let kept = ["index.js", "node_modules/x/dist/a.js", "node_modules/x/README.md"];
    ships(&[patterns, theirs], &kept, &["dist/a.js", "node_modules/.cache/a"]);
}

#[test]
fn a_rescued_folder_does_not_bring_along_what_is_singled_out_or_beside_a_settings_file() {
    let ignored = (".mcpignore", "dist\ndist/token.json\ndist/index.js");
    ships(&[BIN, ignored], &["dist/index.js", "dist/a.json"], &["dist/token.json"]);
    let run = ("connector.toml", "[run]\ncommand = 'x'\nargs = ['${root}/config/app.json']");
    ships(&[run, (".gitignore", "config")], &["config/app.json"], &["config/secrets.json"]);
    let launcher = ("package.json", r#"{"bin":"cli.js","main":"dist/a.js"}"#);
    ships(&[launcher, (".gitignore", "dist\n*.{a,b}")], &["cli.js", "dist/a.js", "x.a"], &[]);
    ships(&[], &["server.py"], &[".netrc", ".venv/pyvenv.cfg", ".venv/lib/a.py"]);
}

#[test]
fn what_ships_though_git_ignores_it_is_named() {
    let repository = Folder::with(&[(".git/HEAD", ""), (".gitignore", "keys.json")]);
    for path in ["a/server.py", "a/keys.json"] {
        repository.write(path, "");
    }
    let publish =
        || User::new().run(&["publish", &format!("{}/a", repository.arg()), "a/b:1", "--dry-run"]);
    publish().ok().says("git ignores them").says(": keys.json\n");
    repository.write("a/.mcpignore", "keys.json");
    let warnings = publish().ok().stderr;
    // On Windows, `publish` also asks git for execute bits, and this is not a real repository.
    assert_eq!(warnings.contains("from git's index"), cfg!(windows));
    assert!(!warnings.contains("keys.json"), "{warnings}");
}

#[test]
fn an_ignored_readme_is_not_in_the_docs_layer_either() {
    let (with, without) = (Folder::connector(""), Folder::connector(""));
    [&with, &without].iter().for_each(|folder| folder.write(".mcpignore", "README.md"));
    with.write("README.md", "private");
    assert_eq!(dry_run(&with, &[]).json()["digest"], dry_run(&without, &[]).json()["digest"]);
}

#[test]
fn a_private_key_is_refused_unless_it_is_a_dependencys_or_allowed() {
    let header = ["-----BEGIN", "PRIVATE KEY-----"].join(" ");
    let (pem, mention) = (format!("{header}\r\nMIIE"), format!("text.startsWith('{header}')"));
    let folder = Folder::with(&[
        ("index.js", &mention),
        ("node_modules/x/test.pem", &pem),
        ("cert.pem", "public"),
    ]);
    dry_run(&folder, &[]).ok();
    folder.write("notes.txt", &pem);
    folder.write("account.json", json!({ "private_key": pem }).to_string());
    dry_run(&folder, &[]).fails("private key: account.json, notes.txt\n");
    dry_run(&folder, &["--allow-private-keys"]).ok().prints("notes.txt");
}

#[test]
#[cfg_attr(windows, ignore = "needs symbolic links")]
fn what_could_not_be_unpacked_is_not_packed() {
    let folder = Folder::connector("");
    symlink("../outside", folder.join("link")).unwrap();
    dry_run(&folder, &[]).fails(r#""link" is a link that leads outside"#);
    folder.write(".mcpignore", "link");
    make_socket(&folder.join("socket"));
    dry_run(&folder, &[]).fails(r#""socket" is a device, a pipe or a socket"#);
}

#[test]
fn our_own_home_never_ships() {
    let user = User::new();
    user.home.write("server.py", "");
    user.home.write("state/credentials.json", "");
    let listing = user.run(&["publish", ".", "a/b:1.0.0", "--dry-run"]).ok().prints("server.py");
    assert!(!listing.stdout.contains("state"), "{}", listing.stdout);
}

fn files_that_ship(folder: &Folder) -> Vec<String> {
    let listed = User::new().json(&["publish", folder.arg(), "acme/a:dev", "--dry-run"]);
    let files = listed["files"].as_array().unwrap().iter().filter(|file| file["type"] == "file");
    let paths = files.map(|file| file["path"].as_str().unwrap().to_owned());
    paths.filter(|path| !path.starts_with('.')).collect()
}

#[test]
fn a_bundles_ignore_file_is_followed_in_a_folder_that_its_manifest_describes() {
    let manifest = r#"{"name":"a","server":{"type":"node","entry_point":"dist/index.js"}}"#;
    for name in [".mcpbignore", ".dxtignore"] {
        let folder = Folder::with(&[
            ("manifest.json", manifest),
            (".gitignore", "dist\nuntracked"),
            (name, "\u{feff}# Logins\r\n  *.Login  \r\nprofile/\r\n!keep.login\r\n*.js"),
            ("dist/index.js", ""),
            ("dist/saved.login", ""),
            ("profile/cookies", ""),
            ("keep.login", ""),
            ("untracked", ""),
        ]);
        assert_eq!(files_that_ship(&folder), ["dist/index.js", "keep.login", "manifest.json"]);
    }
    let other = Folder::with(&[("server.py", ""), (".mcpbignore", "login"), ("login", "")]);
    let publish = ["publish", other.arg(), "acme/a:dev", "--dry-run"];
    User::new().run(&publish).ok().says(".mcpbignore is not followed").prints("login");
}

#[test]
fn npmignore_is_followed_as_npm_follows_it_and_a_refused_version_says_so() {
    let folder = Folder::with(&[
        ("package.json", r#"{"bin":"index.js","files":["assets"]}"#),
        ("index.js", ""),
        ("README.md", ""),
        ("login.json", ""),
        ("assets/a.json", ""),
        ("assets/private/key.json", ""),
    ]);
    let server = Server::start();
    server.admin().publish(&folder, "acme/a:1.0.0");
    folder.write(".npmignore", "*.json\n*.md");
    folder.write("assets/.npmignore", "private");
    assert_eq!(
        files_that_ship(&folder)
            .into_iter()
            .filter(|path| !path.contains("/."))
            .collect::<Vec<_>>(),
        ["README.md", "assets/a.json", "index.js", "package.json"]
    );
    let refused = server.admin().run(&["publish", folder.arg(), "acme/a:1.0.0"]);
    refused.fails("never points at other").says("did not follow .npmignore");
}

#[test]
fn a_bundles_ignore_file_is_still_followed_after_init() {
    let folder = Folder::with(&[
        ("manifest.json", r#"{"name":"a","server":{"type":"node","entry_point":"index.js"}}"#),
        (".mcpbignore", "login"),
        ("index.js", ""),
        ("login", ""),
    ]);
    User::new().run(&["init", folder.arg()]).ok();
    assert_eq!(files_that_ship(&folder), ["connector.toml", "index.js", "manifest.json"]);
}

#[test]
fn npmignore_expands_braces_and_does_not_remove_the_lockfile() {
    let folder = Folder::with(&[
        ("package.json", r#"{"bin":"index.js"}"#),
        ("package-lock.json", r#"{"lockfileVersion":3,"packages":{}}"#),
        (".npmignore", "*.json\n*.{pem,login}\n{plain}\n{a,b"),
        ("index.js", ""),
        ("saved.login", ""),
        ("{plain}", ""),
        ("{a,b", ""),
        ("plain", ""),
    ]);
    assert_eq!(
        files_that_ship(&folder),
        ["index.js", "package-lock.json", "package.json", "plain"]
    );
}
