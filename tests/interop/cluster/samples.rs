//! The quality of search, which must be the same on both databases.

use super::Cluster;
use crate::retrieval;
use crate::search_model::model_folder;
use crate::support::*;

fn require_on_both_databases(flags: &[&str], least: [f64; 2]) {
    let on_sqlite = retrieval::require(&Server::with("", flags).api(), least);
    let cluster = Cluster::start();
    let (_node, api) = cluster.node("", flags);
    assert_eq!(retrieval::require(&api, least), on_sqlite);
}

#[test]
fn search_by_words_keeps_its_quality() {
    require_on_both_databases(&[], [0.64, 0.53]);
}

#[test]
#[ignore = "it embeds 2,000 texts on each database, which needs a release build"]
fn search_by_meaning_reaches_its_targets() {
    require_on_both_databases(&["--search-model", &model_folder()], [0.70, 0.65]);
}
