//! Words that mean the same in computing, where people tend to use one and tools the other.

use std::sync::LazyLock;

use super::text::stem;

const GROUPS: &[&str] = &[
    "create make",
    "delete remove erase",
    "update edit modify change",
    "search find lookup",
    "fetch download",
    "execute run",
    "write save",
    "move rename",
    "copy duplicate",
    "remember memory",
    "folder directory dir",
    "image picture photo",
    "email mail",
    "issue ticket bug",
    "repository repo",
    "database db",
    "url link",
    "web internet",
    "website webpage",
    "documentation docs",
    "chart plot",
    "spreadsheet excel",
    "presentation slides",
    "terminal shell",
    "meeting appointment",
    "task todo",
    "kubernetes k8s",
    "postgres postgresql",
    "configuration config settings",
];

/// The stems of the other words that mean the same as `wanted`, which is a stem too.
pub(super) fn of(wanted: &str) -> impl Iterator<Item = &'static str> {
    static STEMS: LazyLock<Vec<Vec<String>>> =
        LazyLock::new(|| GROUPS.iter().map(|group| group.split(' ').map(stem).collect()).collect());
    let groups = STEMS.iter().filter(move |group| group.iter().any(|stem| stem == wanted));
    groups.flatten().map(String::as_str).filter(move |stem| *stem != wanted)
}
