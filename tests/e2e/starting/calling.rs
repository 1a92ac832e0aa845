//! `call`.

use crate::support::*;

fn call(user: &User, folder: &Folder, command: &str, more: &[&str]) -> (Option<i32>, Value) {
    let arguments = json!({ "run": command }).to_string();
    let outcome = user.run(&[&["call", folder.arg(), "sh", &arguments, "--json"], more].concat());
    (outcome.code, serde_json::from_str(&outcome.stdout).unwrap())
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_result_a_tool_error_and_a_time_out_are_told_apart() {
    let (user, folder) = (User::new(), Folder::server(""));
    let (code, called) = call(&user, &folder, "echo out; echo log >&2", &[]);
    let result = json!({ "content": [{ "type": "text", "text": "out" }], "isError": false });
    let expected = json!({
        "status": "result", "result": result, "text": "out", "truncated": false,
        "stderr": "log\n", "stderr_truncated": false,
    });
    assert_eq!((code, called), (Some(0), expected));

    let (code, called) = call(&user, &folder, "echo no; false", &[]);
    assert_eq!(
        (code, &called["status"], &called["text"]),
        (Some(1), &json!("tool_error"), &json!("no"))
    );

    let hang = "trap '' TERM; sleep 60 & echo $! > $HOME/child; wait";
    let (code, called) = call(&user, &folder, hang, &["--timeout", "1"]);
    assert_eq!((code, &called["status"]), (Some(1), &json!("timeout")));
    ends(&user.home.join("child"));
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_long_result_and_a_long_log_are_cut_at_a_character_and_flagged() {
    let (user, folder) = (User::new(), Folder::server(""));
    let flood = "yes € | head -n 100000 | tr -d [:space:] > euros; cat euros; cat euros >&2";
    let (code, called) = call(&user, &folder, flood, &[]);
    assert_eq!(
        (code, &called["status"], &called["result"]),
        (Some(0), &json!("result"), &Value::Null)
    );
    assert!(called["text"] == "€".repeat((256 << 10) / 3) && called["truncated"] == true);
    assert!(called["stderr"] == "€".repeat((64 << 10) / 3) && called["stderr_truncated"] == true);

    user.home.write("state/settings.toml", "message_size = '1 KiB'");
    user.run(&["call", folder.arg(), "sh", r#"{"run":"cat euros"}"#]).fails("message_size");
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_secret_is_kept_out_of_what_is_shown_of_the_log() {
    let (user, folder) =
        (User::new().with("KEY", "hunter2"), Folder::server("env.KEY.secret = true"));
    assert_eq!(call(&user, &folder, "echo key=$KEY >&2", &[]).1["stderr"], "key=[secret]\n");
    user.home.write("state/settings.toml", "call_stderr_size = 6");
    assert_eq!(call(&user, &folder, "echo $KEY! >&2", &[]).1["stderr"], "!\n");
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn arguments_come_from_the_line_or_from_stdin_and_must_be_an_object() {
    let (user, folder) = (User::new(), Folder::server(""));
    folder.write("before.sh", "echo a banner does not stop a call");
    let piped =
        user.run_with_input(&["call", folder.arg(), "sh", "-"], "\u{feff}{\"run\": \"seq 2\"}\r\n");
    assert_eq!(piped.ok().stdout, "1\n2\n");
    user.run(&["call", folder.arg(), "sh", "[1]"]).fails("not a JSON object");
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_signal_ends_the_connector_too() {
    let (user, folder) = (User::new(), Folder::server(""));
    for signal in ["TERM", "INT"] {
        folder.write(
            "before.sh",
            format!("sleep 60 & echo $! > $HOME/child; kill -{signal} $PPID; wait"),
        );
        user.run(&["call", folder.arg(), "sh"]).fails("stopped by a signal");
        ends(&user.home.join("child"));
    }
}
