//! What real servers send, whether or not the specification foresees it.

use super::remote::{answer, connector, events, is, remote, tool};
use crate::support::*;

#[test]
fn a_load_balancers_cookie_is_sent_back() {
    let (front, user) = (remote(), User::new());
    front.inject(|request, reply| match request.headers.get("cookie") {
        _ if is(request, "initialize") => {
            reply.headers.push(("set-cookie".into(), "node=2; Path=/".into()))
        }
        Some(cookie) if cookie == "node=2" => {}
        _ => *reply = Reply::new(404, ""),
    });
    user.run(&["call", connector(&front, "").arg(), "a"]).ok().prints("done");
}

#[test]
fn text_that_is_cut_inside_an_emoji_is_passed_on() {
    let (front, user) = (remote(), User::new());
    let folder = connector(&front, "");
    let wrappings: [fn(String) -> Reply; 3] = [
        |body| Reply::new(200, body),
        |body| Reply::new(200, format!("[{body}]")),
        |body| events(format!("data: {body}\n\n")),
    ];
    for wrap in wrappings {
        front.inject(move |request, reply| {
            if is(request, "tools/call") {
                let result = json!({ "content": [{ "type": "text", "text": "cut HALF" }] });
                *reply = wrap(answer(request, result).replace("HALF", r"\ud83d"));
            }
        });
        user.run(&["call", folder.arg(), "a"]).ok().prints("cut \u{fffd}");
        let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a"}}"#;
        user.run_with_input(&["run", folder.arg()], call).ok().prints(r"cut \ud83d");
    }
}

#[test]
fn a_call_that_wants_input_is_no_success() {
    let (front, user) = (remote(), User::new());
    front.inject(|request, reply| {
        let question =
            json!({ "method": "elicitation/create", "params": { "message": "Which city?" } });
        let result = match &request.json()["params"] {
            _ if !is(request, "tools/call") => return,
            params if params["name"] == "a" => {
                json!({ "resultType": "input_required", "inputRequests": { "q": question } })
            }
            params if params["requestState"] == "s" => json!({ "structuredContent": "finished" }),
            _ => json!({ "resultType": "input_required", "requestState": "s" }),
        };
        reply.body = answer(request, result).into();
    });
    let folder = connector(&front, "");
    user.run(&["call", folder.arg(), "a"]).fails("needs more input").prints("Which city?");
    user.run(&["call", folder.arg(), "b"]).ok().prints("finished");
}

#[test]
fn a_list_ends_where_its_server_means_it_to() {
    // For each cursor that the server is sent: the tool on that page, and the next cursor.
    type Page = fn(&Value) -> Option<(&'static str, Value)>;
    let servers: [(&str, Page); 7] = [
        ("zero at the end", |cursor| {
            (cursor != 0).then(|| if cursor == "2" { ("b", json!(0)) } else { ("a", json!("2")) })
        }),
        ("null at the end", |cursor| {
            Some(if cursor.is_null() { ("a", json!("2")) } else { ("b", Value::Null) })
        }),
        ("an empty cursor that leads on", |cursor| {
            Some(if cursor.is_null() { ("a", json!("")) } else { ("b", Value::Null) })
        }),
        ("an empty cursor that starts again", |cursor| {
            Some(if cursor == "2" { ("b", json!("")) } else { ("a", json!("2")) })
        }),
        ("an empty cursor that is refused", |cursor| {
            (cursor != "").then(|| if cursor == "2" { ("b", json!("")) } else { ("a", json!("2")) })
        }),
        ("the last cursor again", |cursor| {
            Some((if cursor.is_null() { "a" } else { "b" }, json!("2")))
        }),
        ("a number", |cursor| Some(if cursor == 2 { ("b", Value::Null) } else { ("a", json!(2)) })),
    ];
    let (server, front) = (Server::start(), remote());
    let (user, folder) = (server.admin().probing(), connector(&front, ""));
    for (number, (kind, page)) in servers.into_iter().enumerate() {
        front.inject(move |request, reply| {
            let error = json!({ "jsonrpc": "2.0", "id": request.json()["id"], "error": { "code": -32602, "message": "no" } });
            reply.body = match page(&request.json()["params"]["cursor"]) {
                _ if !is(request, "tools/list") => return,
                Some((name, next)) => answer(request, json!({ "tools": [tool(name, "")], "nextCursor": next })).into(),
                None if number == 0 => error.to_string().into(),
                None => return *reply = Reply::new(400, ""),
            };
        });
        let reference = format!("acme/a:1.0.{number}");
        let published = user.json(&["publish", folder.arg(), &reference, "--probe-network"]);
        assert_eq!(published["variants"][0]["tools"], json!(["a", "b"]), "{kind}");
        front.take_requests();
        user.run(&["call", &reference, "b"]).ok();
        assert!(front.take_requests().len() < 10, "{kind}");
    }
}

#[test]
fn the_older_transport_cannot_send_messages_to_another_origin() {
    let (front, elsewhere) = (remote(), remote());
    let stream = format!("event: endpoint\ndata: http://{}/messages\n\n", elsewhere.host);
    front.inject(move |request, reply| {
        *reply = if request.method == "GET" { events(stream.clone()) } else { Reply::new(405, "") }
    });
    User::new().run(&["call", connector(&front, "").arg(), "a"]).fails("another origin");
    assert!(elsewhere.take_requests().is_empty());
}
