//! Search by meaning, with the real all-MiniLM-L6-v2.

use crate::prepared;
use crate::support::*;

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

pub fn model_folder() -> String {
    prepared(&format!("hub/{MODEL}/resolve/main")).to_str().unwrap().to_owned()
}

pub fn publish_examples(api: &Api) {
    for (name, description, tools) in [
        ("fetch", "", &[("fetch", "Fetches a URL from the internet as markdown")][..]),
        ("weather", "", &[("get_alerts", "Storm warnings"), ("get_forecast", "Weather forecast")]),
        ("money", "Exchange rates between currencies", &[]),
        ("mail", "Gmail", &[("send_email", "Sends an email"), ("create_label", "Makes a label")]),
    ] {
        api.push(&format!("acme/mcp/{name}"), "1.0.0", &Image::with_tools(description, tools))
            .is(201);
    }
    eventually("all are embedded", || api.get("/api/v1/search").json()["embedding"] == false);
}

/// The first result's name and best tool.
pub fn best(api: &Api, words: &str) -> Value {
    let found = api.get(&format!("/api/v1/search?q={words}")).is(200).json();
    json!([found["results"][0]["repository"], found["results"][0]["tool"]["name"]])
}

#[test]
fn a_model_is_downloaded_once_and_finds_what_shares_no_word_with_the_query() {
    let (operator, address) = (User::new(), free_address());
    let (host, port) = address.split_once(':').unwrap();
    let mut serve_files = operator.program("python3");
    serve_files.args(["-m", "http.server", "--bind", host, port]).current_dir(prepared("hub"));
    let hub = listening(serve_files, &address);
    let operator = operator.with("HF_ENDPOINT", &format!("http://{address}"));
    let mut server = Server::by(operator, &format!("search_model = '{MODEL}'"), &[]);
    publish_examples(&server.api());

    drop(hub);
    server.restart();
    let api = server.api();
    assert_eq!(api.get("/api/v1/search").json()["embedding"], false);
    for (words, expected) in [
        ("will it rain tomorrow", json!(["acme/mcp/weather", "get_forecast"])),
        ("how many yen is a dollar", json!(["acme/mcp/money", null])),
        ("download a web page", json!(["acme/mcp/fetch", "fetch"])),
        ("create_label", json!(["acme/mcp/mail", "create_label"])),
        ("banana", json!([null, null])),
    ] {
        assert_eq!(best(&api, words), expected, "{words}");
    }

    let changed = Image::with_tools("Recipes for cooking", &[]);
    api.push("acme/mcp/money", "2.0.0", &changed).is(201);
    eventually("it is embedded again", || best(&api, "bake a cake")[0] == "acme/mcp/money");
    assert_eq!(best(&api, "how many yen is a dollar")[0], Value::Null);
}
