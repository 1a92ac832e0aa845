//! The memory that `call` takes if a connector sends too much.

use std::process::Stdio;
use std::time::Duration;

use crate::support::*;

const MESSAGE_MIB: f64 = 4.0;

/// Returns a connector that runs `script` when it is called, in place of its usual answer.
fn connector(script: &str) -> Folder {
    let folder = Folder::server("");
    let code = std::fs::read_to_string(folder.join("mcp.sh")).unwrap();
    folder.write("mcp.sh", code.replace("failed=false", &format!("{script}; continue")));
    folder
}

fn answering(result: &str) -> Folder {
    let folder = connector(r#"reply "\"result\":$(cat "$here/result")""#);
    folder.write("result", result);
    folder
}

/// Returns the result of `call`, and its peak memory in MiB.
fn call(user: &User, connector: &str, timeout: &str) -> (Value, f64) {
    let output = user.home.join("output");
    let mut command = user.command(&["call", connector, "sh", "--json", "--timeout", timeout]);
    command.stdout(std::fs::File::create(&output).unwrap()).stderr(Stdio::null());
    let (call, mut peak) = (Running(command.spawn().unwrap()), 0.0);
    while let Some(so_far) = memory(call.0.id(), "VmHWM") {
        peak = so_far;
        std::thread::sleep(Duration::from_millis(1));
    }
    (serde_json::from_slice(&std::fs::read(output).unwrap()).unwrap(), peak)
}

fn tiny_objects(bytes: usize) -> String {
    format!("[{}]", vec![r#"{"a":0}"#; bytes / 8].join(","))
}

#[test]
fn a_message_of_tiny_objects_and_a_flood_of_requests_take_little_memory() {
    let (user, many) = (User::new(), tiny_objects((MESSAGE_MIB as usize) << 20));
    let (_, usual) = call(&user, answering("{}").arg(), "60");
    let flood = r#"yes '{"jsonrpc":"2.0","id":1,"method":"ping"}'"#;
    for (folder, timeout, status, text) in [
        (
            answering(&format!(r#"{{"structuredContent":{{"all":{many}}}}}"#)),
            "60",
            "result",
            r#"{"all":[{"a":0},"#,
        ),
        (
            answering(&format!(r#"{{"content":{many},"isError":true}}"#)),
            "60",
            "tool_error",
            "[]\n[]",
        ),
        (connector(flood), "3", "timeout", ""),
    ] {
        let (called, peak) = call(&user, folder.arg(), timeout);
        assert_eq!(
            (&called["status"], &called["truncated"]),
            (&json!(status), &json!(status != "timeout"))
        );
        assert!(called["text"].as_str().unwrap().starts_with(text));
        println!("{status}: {peak:.0} MiB, and {usual:.0} MiB for a small result");
        assert!(peak < usual + 4.0 * MESSAGE_MIB + 15.0, "{status}: {peak} MiB, from {usual}");
    }
}

#[test]
fn a_result_within_the_limit_is_whole_however_many_objects_it_has() {
    let result = format!(
        r#"{{"content":[{{"type":"text","text":"hi"}}],{}"structuredContent":{}}}"#,
        '\t',
        tiny_objects(200 << 10)
    );
    let (called, _) = call(&User::new(), answering(&result).arg(), "60");
    assert_eq!((&called["text"], &called["truncated"]), (&json!("hi"), &json!(false)));
    assert!(called["result"] == serde_json::from_str::<Value>(&result).unwrap());
}
