//! The benchmark, which `tests/bench/run` starts. It prints Markdown tables.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod client;
mod growth;
mod measure;
mod memory;
mod network;
mod search;
mod serving;
mod vetting;
mod wire;

const PARTS: [(&str, fn()); 9] = [
    ("serving", serving::run),
    ("client", client::run),
    ("network", network::run),
    ("vetting", vetting::run),
    ("growth", growth::run),
    ("tags", growth::tags),
    ("large", memory::large),
    ("limits", memory::limits),
    ("soak", memory::soak),
];

fn main() {
    if std::env::var_os("MCPDEPOT_BENCH").is_none() {
        return eprintln!("The benchmark needs its peers; run it with tests/bench/run.");
    }
    let mut asked: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if asked.is_empty() {
        asked = vec!["serving".into(), "client".into()];
    }
    for name in asked {
        let part = PARTS.iter().find(|(known, _)| *known == name);
        println!("\n{name}\n");
        let stolen = measure::stolen(part.expect("the parts are named in tests/bench/run").1);
        println!(
            "\nThe host gave {:.0}% of the processors' time to other machines.",
            stolen * 100.0
        );
    }
}
