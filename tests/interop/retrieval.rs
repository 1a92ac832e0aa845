//! Measures search on two public benchmarks, LiveMCPBench and MetaTool, with their authors' labels.

use std::collections::{BTreeMap, BTreeSet};

use crate::samples::samples;
use crate::support::*;

fn benchmark(name: &str) -> Value {
    let text = std::fs::read_to_string(samples(&format!("retrieval/{name}.json")));
    serde_json::from_str(&text.unwrap()).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// The repository for the benchmark's `number`th server or tool. Its name may repeat another's.
fn repository(benchmark: &str, number: usize, name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = Vec::from_iter(words).join("-").to_lowercase();
    format!("{benchmark}/n{number}/{}", if name.is_empty() { "unnamed" } else { &name })
}

fn publish(api: &Api, repository: &str, config: Value) {
    api.push(repository, "1.0.0", &Image::with_config(&config, "")).is(201);
}

fn wait_until_indexed(api: &Api, namespace: &str, count: usize) {
    // Embedding can take longer than `eventually` waits.
    let is_done = |_| {
        std::thread::sleep(std::time::Duration::from_millis(500));
        let found = api.get(&format!("/api/v1/search?namespace={namespace}&limit=0")).json();
        found["total"] == count && found["embedding"] == false
    };
    assert!((0..600).any(is_done), "not every connector was indexed");
}

fn first_five(api: &Api, namespace: &str, question: &Value) -> Vec<String> {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    let query = query.append_pair("q", question.as_str().unwrap()).finish();
    let found = api.get(&format!("/api/v1/search?namespace={namespace}&limit=5&{query}"));
    let name = |result: &Value| result["repository"].as_str().unwrap().to_owned();
    items(&found.is(200).json()["results"]).map(name).collect()
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let values = Vec::from_iter(values);
    values.iter().sum::<f64>() / values.len() as f64
}

/// Recall@5 on LiveMCPBench. A task names tools, and where several servers have a tool of that
/// name, any of them will do. The second figure is stricter, and asks for all of those servers.
fn live_mcp_bench(api: &Api) -> [f64; 2] {
    let mut servers_with: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    let servers = benchmark("servers");
    for (number, server) in items(&servers).enumerate() {
        let name = repository("live", number, server["name"].as_str().unwrap());
        publish(
            api,
            &name,
            json!({ "description": server["description"], "tools": server["tools"] }),
        );
        for tool in items(&server["tools"]) {
            servers_with.entry(tool["name"].to_string()).or_default().insert(name.clone());
        }
    }
    wait_until_indexed(api, "live", items(&servers).count());
    let (tasks, mut recalls) = (benchmark("tasks"), Vec::new());
    for task in items(&tasks).filter(|task| task["servers"] != json!([])) {
        let found = first_five(api, "live", &task["question"]);
        let needs = items(&task["tools"]).filter_map(|tool| servers_with.get(&tool.to_string()));
        let needs = BTreeSet::from_iter(needs);
        let all = BTreeSet::from_iter(needs.iter().copied().flatten());
        recalls.push([
            mean(needs.iter().map(|any| found.iter().any(|name| any.contains(name)).into())),
            mean(all.into_iter().map(|name| found.contains(name).into())),
        ]);
    }
    [0, 1].map(|which| mean(recalls.iter().map(|recall| recall[which])))
}

/// nDCG@5 on MetaTool, each of whose tools is published as a connector with only a description.
fn metatool(api: &Api) -> f64 {
    let (tools, mut repositories) = (benchmark("metatool-tools"), BTreeMap::new());
    for (number, (tool, description)) in tools.as_object().unwrap().iter().enumerate() {
        let name = repository("meta", number, tool);
        publish(api, &name, json!({ "description": description }));
        repositories.insert(tool.as_str(), name);
    }
    wait_until_indexed(api, "meta", repositories.len());
    mean(items(&benchmark("metatool-queries")).map(|pair| {
        let wanted = &repositories[pair[1].as_str().unwrap()];
        let rank = first_five(api, "meta", &pair[0]).iter().position(|name| name == wanted);
        rank.map_or(0.0, |rank| 1.0 / (rank as f64 + 2.0).log2())
    }))
}

/// Fails unless an empty registry reaches this recall and this nDCG. Returns its figures.
pub fn require(api: &Api, [least_recall, least_ndcg]: [f64; 2]) -> [f64; 3] {
    let ([recall, strict], ndcg) = (live_mcp_bench(api), metatool(api));
    println!("recall@5 {recall:.3} (strictly {strict:.3}), nDCG@5 {ndcg:.3}");
    assert!(recall >= least_recall && ndcg >= least_ndcg);
    [recall, strict, ndcg]
}
