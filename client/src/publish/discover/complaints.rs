//! Reads what a server says it lacks, in the output of a start that failed.

use std::sync::LazyLock;

use regex::Regex;

use super::guess::pattern;

/// Returns the names of the variables that `lines` ask for, in order.
pub(super) fn variables(lines: &[String]) -> Vec<String> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b"));
    static ASKS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)requir|\bmust\b|missing|\bset\b|provide|env(ironment)?\b|KeyError|invalid|not (found|defined|configured)|export|need",
        )
    });
    static IS_CODE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(ERR|ERROR|EXIT|MODULE|UND|YOUR)_|_ERROR$|_NOT_FOUND$"));
    let mut names = Vec::new();
    // A list of names often follows the line that asks for them.
    let mut since_request = usize::MAX;
    for line in lines {
        since_request = if ASKS.is_match(line) { 0 } else { since_request.saturating_add(1) };
        for name in NAME.find_iter(line).map(|name| name.as_str().to_owned()) {
            if since_request <= 4 && !IS_CODE.is_match(&name) && !names.contains(&name) {
                names.push(name);
            }
        }
    }
    names
}

/// Returns what a key must start with, such as `sk_`, if `lines` say so.
pub(super) fn key_prefix(lines: &[String]) -> Option<&str> {
    static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i:(?:start|begin)(?:s|ing)? with|expected|prefix)\W{1,3}([a-z]{2,5}[-_])(?:\W|$)",
        )
    });
    Some(lines.iter().find_map(|line| PREFIX.captures(line))?.extract::<1>().1[0])
}

/// Returns lists of arguments that `lines` suggest, with `<name>` for a value.
pub(super) fn arguments(lines: &[String]) -> Vec<Vec<String>> {
    static COMPLAINS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)error|requir|missing|provide|\bmust\b|specify"));
    static FLAG: LazyLock<Regex> = LazyLock::new(|| pattern(r"--[a-z][a-z-]+"));
    static POSITIONAL: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)\busage:[^<\[]*((?:<[a-z_ -]+> ?)+)|argument"));
    let complaints = lines.iter().filter(|line| COMPLAINS.is_match(line)).take(5);
    let flags = complaints.flat_map(|line| FLAG.find_iter(line)).map(|flag| flag.as_str());
    let flags: Vec<_> = flags.filter(|flag| *flag != "--help").take(4).collect();
    let mut all: Vec<Vec<&str>> = vec![flags.iter().flat_map(|flag| [flag, "<value>"]).collect()];
    all.extend(flags.iter().take(2).flat_map(|flag| [vec![*flag], vec![flag, "<value>"]]));
    if let Some(found) = lines.iter().find_map(|line| POSITIONAL.captures(line)) {
        all.push(found.get(1).map_or(vec!["<argument>"], |names| {
            names.as_str().split_inclusive('>').map(str::trim).collect()
        }));
        all.extend([vec!["<url>"], vec!["<path>"]]);
    }
    let words = |list: Vec<&str>| {
        list.into_iter().filter(|word| !word.is_empty()).map(str::to_owned).collect()
    };
    all.into_iter().map(words).collect()
}

/// Whether the failure looks like code that does not match a newer release of its dependency.
pub(super) fn blames_a_dependency(lines: &[String]) -> bool {
    static MISMATCH: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(Import|ModuleNotFound|Attribute|Type|Syntax|PydanticUser)Error|Cannot find (module|package)|ERR_(PACKAGE_PATH_NOT_EXPORTED|REQUIRE_ESM|MODULE_NOT_FOUND)",
        )
    });
    // Node reports a request that fails as a `TypeError` too.
    lines.iter().any(|line| MISMATCH.is_match(line) && !line.contains("fetch failed"))
}

/// Returns those of `packages` whose install script was probably needed to build a missing file.
pub(super) fn unbuilt(lines: &[String], packages: &[String]) -> Vec<String> {
    static NOT_BUILT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)\.node\b|bindings|postinstall|(binary|executable) (was |is )?not found|ENOENT",
        )
    });
    let relevant: Vec<_> = lines.iter().filter(|line| NOT_BUILT.is_match(line)).collect();
    let is_named =
        |name: &&String| lines.iter().any(|line| line.contains(&format!("node_modules/{name}/")));
    match packages.iter().filter(is_named).cloned().collect::<Vec<_>>() {
        _ if relevant.is_empty() => Vec::new(),
        named if named.is_empty() => packages.to_vec(),
        named => named,
    }
}
