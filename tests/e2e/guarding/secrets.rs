//! The vault, and where a variable's value comes from.

use std::fs;

use crate::support::*;

const DECLARED: &str = "env.TOKEN = { secret = true, required = true }";
const KEYS: [&str; 2] = [
    "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=",
    "BBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBBA=",
];

fn key_files(user: &User) -> Vec<String> {
    snapshot(user.state("")).into_keys().filter(|name| name.ends_with(".key")).collect()
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_secret_reaches_its_own_connector_and_is_in_no_file_or_output() {
    let (server, folder, planted) = (Server::start(), Folder::server(DECLARED), "pl@nted 'x' é");
    folder.write("before.sh", "echo \"starting with $TOKEN\" >&2; [ ! -e fail ] || exit 1");
    let user = server.admin();
    for name in ["acme/a:1.0.0", "acme/a:2.0.0", "acme/b:1.0.0"] {
        user.publish(&folder, name);
    }
    user.run(&["call", "acme/a", "sh"])
        .fails(&format!("mcpdepot secret set {}/acme/mcp/a TOKEN", server.host));
    let mut shown = vec![
        user.set_secret("acme/a:1.0.0", "TOKEN", &format!("\u{feff}{planted}\r\n"))
            .says("only you can read"),
    ];
    assert_eq!(user.inside("acme/a:2.0.0", "echo $TOKEN"), planted);
    user.run(&["call", "acme/b", "sh"]).fails("the variable TOKEN");
    assert_eq!(user.set_secret("acme/b", "TOKEN", "other").stderr, "");

    let call = |command: &str| {
        user.run(&["call", "acme/a", "sh", &json!({ "run": command }).to_string(), "--json"])
    };
    shown.extend([
        user.run(&["secret", "list", "--json"]).ok().prints("TOKEN"),
        user.run(&["secret", "set", "acme/a", "TOKEN", planted]).says("standard input"),
        user.run(&["secret", "set", "acme/a", &format!("TOKEN={planted}")]).says("standard input"),
        user.run(&["doctor", "acme/a"]).ok().prints("TOKEN is from the vault"),
        call("echo $TOKEN is bad; touch fail; false").prints("[secret] is bad"),
        call("true").fails("starting with [secret]"),
        user.run(&["doctor", "acme/a", "--json"]).prints("[secret]"),
    ]);
    assert!(!format!("{shown:?}").contains("pl@nted") && !server.whole_log().contains("pl@nted"));
    assert_eq!(files_holding("pl@nted", user.home.path()), [""; 0]);
    for file in key_files(&user).iter().map(String::as_str).chain(["vault.json"]) {
        assert_private(user.state(file));
    }

    user.run(&["secret", "remove", "acme/a", "TOKEN"]).ok();
    user.run(&["secret", "remove", "acme/a", "TOKEN"]).fails("no such secret");
    assert_eq!(user.json(&["secret", "list"]).as_array().unwrap().len(), 1);
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_value_comes_from_the_environment_then_the_vault_then_a_file_then_its_default() {
    let names = ["A", "B", "C", "D"];
    let folder =
        Folder::server(&names.map(|name| format!("env.{name}.default = 'default'\n")).concat());
    let user = User::new().with("A", "environment");
    user.home.write(".env", "A=file\nB=file\nC=file\nUNDECLARED=file");
    for name in ["A", "B"] {
        user.set_secret(folder.arg(), name, "vault");
    }
    user.set_secret(folder.arg(), "EXTRA", "extra").says("does not declare EXTRA");
    let echo = [
        "call",
        folder.arg(),
        "sh",
        r#"{"run":"echo $A $B $C $D $UNDECLARED $EXTRA"}"#,
        "--env-file",
        ".env",
    ];
    assert_eq!(user.text(&echo, "text"), "environment vault file default");
    assert_eq!(
        user.text(&[&echo[..], &["--env", "EXTRA"]].concat(), "text"),
        "environment vault file default extra"
    );
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn an_env_file_is_read_as_people_write_it_or_refused_with_the_line() {
    let (user, folder) = (User::new(), Folder::server("env.A = {}"));
    let read = |text: &str| {
        user.home.write(".env", text);
        user.run(&[
            "call",
            folder.arg(),
            "sh",
            r#"{"run":"printenv A"}"#,
            "--env-file",
            ".env",
            "--json",
        ])
    };
    for (text, value) in [
        ("\u{feff}# keys\r\n\r\nexport  A = b c  # why\r\n", "b c"),
        ("B=\rA=pa$$w$ord#1=", "pa$$w$ord#1="),
        ("A='${x} \"#\" \\n' # why", "${x} \"#\" \\n"),
        ("A=\"one\r\ntwo\\n\\\"\\$ C:\\Users\"\nB=1", "one\ntwo\n\"$ C:\\Users"),
        ("A=1\nA=\"1\"", "1"),
    ] {
        assert_eq!(read(text).json()["text"], value, "{text:?}");
    }
    for line in [
        "A=\"hidden",
        "A='a'hidden",
        "A=${hidden}",
        "A=\"${hidden}\"",
        "A: hidden",
        "hidden",
        "A=“hidden”",
        "B=hidden",
    ] {
        assert!(!read(&format!("B=1\n\n{line}\n")).fails(".env:3: ").stderr.contains("hidden"));
    }
}

#[test]
fn parallel_writers_and_a_rotation_lose_nothing() {
    let (user, folder) = (User::new(), Folder::server(DECLARED));
    user.set_secret(folder.arg(), "TOKEN", "kept");
    let old = key_files(&user);
    std::thread::scope(|scope| {
        for number in 0..12 {
            let (user, folder) = (&user, &folder);
            scope.spawn(move || match number {
                4 | 8 => user.run(&["secret", "rotate-key"]).ok(),
                _ => user.set_secret(folder.arg(), &format!("N{number}"), "x"),
            });
        }
    });
    assert_eq!(user.json(&["secret", "list"]).as_array().unwrap().len(), 11);
    assert_eq!(user.variable_inside(folder.arg(), "TOKEN"), "kept");
    assert!(key_files(&user).len() == 1 && key_files(&user) != old);
}

#[test]
fn a_wrong_key_or_a_damaged_vault_is_named_and_never_written_over() {
    let (user, folder, other) = (User::new(), Folder::server(DECLARED), Folder::server(DECLARED));
    let with = |key: &str, args: &[&str]| {
        Outcome::of(user.command(args).env("MCPDEPOT_VAULT_KEY", key), "value")
    };
    let set = ["secret", "set", other.arg(), "TOKEN"];
    with(KEYS[0], &["secret", "set", folder.arg(), "TOKEN"]).ok();
    assert_eq!(key_files(&user), [""; 0]);
    let good = fs::read_to_string(user.state("vault.json")).unwrap();
    let name = |folder: &Folder| folder.path().file_name().unwrap().display().to_string();
    let at = good.find("\"sealed\":\"").unwrap() + 30;
    let flipped = format!(
        "{}{}{}",
        &good[..at],
        if &good[at..=at] == "A" { 'B' } else { 'A' },
        &good[at + 1..]
    );
    for (key, vault, cause) in [
        (KEYS[1], &*good, "not the one that the vault was encrypted with"),
        ("", &good, "MCPDEPOT_VAULT_KEY, which is not set"),
        ("c2hvcnQ=", &good, "not 32 bytes"),
        (KEYS[0], &flipped, "damaged"),
        (KEYS[0], &good.replace(&name(&folder), &name(&other)), "damaged"),
        (KEYS[0], &good[..at], "damaged"),
        (KEYS[0], "", "damaged"),
        (KEYS[0], &good.replace("\"format\":1", "\"format\":2"), "newer"),
    ] {
        fs::write(user.state("vault.json"), vault).unwrap();
        for command in [&set[..], &["secret", "list"], &["secret", "rotate-key"]] {
            with(key, command).fails(cause);
        }
        assert_eq!(fs::read_to_string(user.state("vault.json")).unwrap(), vault);
    }

    fs::write(user.state("vault.json"), good).unwrap();
    with(KEYS[0], &["secret", "rotate-key"]).fails("MCPDEPOT_NEW_VAULT_KEY");
    let mut rotate = user.command(&["secret", "rotate-key"]);
    Outcome::of(
        rotate.env("MCPDEPOT_VAULT_KEY", KEYS[0]).env("MCPDEPOT_NEW_VAULT_KEY", KEYS[1]),
        "",
    )
    .ok();
    with(KEYS[0], &set).fails("not the one");
    assert_eq!(
        user.with("MCPDEPOT_VAULT_KEY", KEYS[1]).variable_inside(folder.arg(), "TOKEN"),
        "value"
    );
}

#[test]
fn the_next_write_removes_the_keys_and_copies_that_a_killed_rotation_left() {
    let (user, folder) = (User::new(), Folder::server("env.KEY.secret = true"));
    user.set_secret(folder.arg(), "KEY", "planted");
    let files = || snapshot(user.state("")).into_keys().filter(|path| !path.contains('/'));
    let key = files().find(|name| name.ends_with(".key")).unwrap();
    let [old_key, old_vault] =
        [&key, "vault.json"].map(|name| std::fs::read(user.state(name)).unwrap());
    user.run(&["secret", "rotate-key"]).ok();
    user.home.write("state/.tmpOthers", r#"{"format":1,"registries":{}}"#);
    user.home.write("state/login.key", &old_key);
    let clean: Vec<String> = files().collect();

    user.home.write(&format!("state/{key}"), &old_key);
    user.home.write("state/.tmpAbc123", &old_key);
    user.home.write("state/.tmpDef456", &old_vault);
    user.home.write("state/.tmpGhi789", &old_vault[..old_vault.len() - 9]);
    user.run(&["secret", "remove", folder.arg(), "KEY"]).ok();
    assert_eq!(files().collect::<Vec<_>>(), clean);
}
