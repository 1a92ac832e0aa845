//! Search's latency and memory at 100,000 versions, by words alone and with an embedding model.

use std::path::Path;
use std::time::{Duration, Instant};

use sqlx::{Connection, SqliteConnection};

use crate::measure::{medians, millis};
use crate::support::*;
use crate::wire::Wire;

const QUERIES: [(&str, &str); 5] = [
    ("a word in most tools", "w1x"),
    ("a word in 1 tool of 200", "w300x"),
    ("a question of four words", "w2x+w30x+w300x+w3000x"),
    ("a word that is looked up as a typo", "filesytem+w300x"),
    ("no words", ""),
];

/// Restarts `server` with these settings, and returns the figure for each row of the table.
fn measure(server: &mut Server, settings: &str) -> Vec<(&'static str, String)> {
    server.operator.home.write("server.toml", format!("gc_interval = '0s'\n{settings}"));
    server.restart();
    let resident = |field| format!("{:.0} MiB", memory(server.pid(), field).unwrap());
    let time = |words: &str| {
        let (mut wire, path) = (Wire::to(&server.host, None), format!("/api/v1/search?q={words}"));
        millis(|| drop(wire.send("GET", &path, b"")))
    };
    let mut rows = vec![("memory before any search", resident("VmRSS"))];
    rows.push(("the first search", format!("{:.0} ms", time("w300x"))));
    assert_eq!(server.api().get("/api/v1/search").json()["embedding"], false);
    for (name, words) in QUERIES {
        rows.push((name, format!("{:.1} ms", medians(51, [&|_| time(words)])[0])));
    }
    rows.extend([("memory afterwards", resident("VmRSS")), ("peak memory", resident("VmHWM"))]);
    rows
}

/// Runs a statement on a SQLite database, and returns how many connectors then have vectors.
fn embedded_after(database: &Path, statement: &'static str) -> i64 {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let url = format!("sqlite://{}", database.display());
        let mut connection = SqliteConnection::connect(&url).await.unwrap();
        sqlx::raw_sql(statement).execute(&mut connection).await.unwrap();
        let count = sqlx::query_scalar("SELECT COUNT(*) FROM embeddings");
        count.fetch_one(&mut connection).await.unwrap()
    })
}

pub fn run(mut server: Server) {
    let model = format!("search_model = '{}'", std::env::var("MCPDEPOT_BENCH_MODEL").unwrap());
    let by_words = measure(&mut server, "");

    // Embedding everything would take long. The cost of a search does not depend on the values in
    // the vectors, so the model runs for a minute, and the other connectors get copies.
    server.operator.home.write("server.toml", &model);
    server.restart();
    let start = Instant::now();
    std::thread::sleep(Duration::from_mins(1));
    server.kill();
    let database = server.data().join("registry.db");
    let rate = embedded_after(&database, "") as f64 / start.elapsed().as_secs_f64();
    let copy = "INSERT OR IGNORE INTO embeddings SELECT d.repository, model, vectors
                FROM search_documents d, (SELECT * FROM embeddings LIMIT 1)";
    assert!(embedded_after(&database, copy) > 10_000);

    println!("\n| Work | By words | With a model |\n|---|---|---|");
    for ((name, words), (_, meaning)) in by_words.iter().zip(measure(&mut server, &model)) {
        println!("| {name} | {words} | {meaning} |");
    }
    println!("| connectors embedded in a second | | {rate:.1} |");
}
