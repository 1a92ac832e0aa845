//! What the claims of a CI job's ID token mean, and whether a trusted publisher accepts them.

use mcpdepot_manifests::Namespace;
use mcpdepot_manifests::api::{Build, IssuerUrl, PublisherRule};

use crate::error::{Error, Result};
use crate::oidc::Claims;
use crate::rules::check_label;

/// The claims that hold one fact: GitHub's name for it, and then GitLab's.
const REPOSITORY: [&str; 2] = ["repository", "project_path"];
const OWNER_ID: [&str; 2] = ["repository_owner_id", "namespace_id"];
const WORKFLOW: [&str; 2] = ["workflow_ref", "ci_config_ref_uri"];

/// The claims that do not tell one job from another.
const COMMON_CLAIMS: [&str; 2] = ["iss", "aud"];
/// How the names of the claims begin that say whose job it is, on GitHub and GitLab.
const OWNER_CLAIMS: [&str; 7] = [
    "sub",
    "repository",
    "workflow_ref",
    "enterprise",
    "project_",
    "namespace_",
    "ci_config_ref_uri",
];

/// The claims, and the beginnings of their values, that mark a run for a pull request or a merge
/// request. A stranger can start such a run, and often choose the code that it runs.
const PULL_REQUESTS: [(&str, &str); 7] = [
    ("event_name", "pull_request"),
    ("event_name", "workflow_run"),
    ("event_name", "issue_comment"),
    ("pipeline_source", "merge_request_event"),
    ("pipeline_source", "external_pull_request_event"),
    ("ref", "refs/pull/"),
    ("ref_path", "refs/merge-requests/"),
];

/// Refuses a rule that would let in jobs that are not the owner's.
pub(super) fn check_rule(rule: &PublisherRule) -> Result<()> {
    for (name, value) in &rule.claims {
        check_label("a claim", &format!("{name}={value}"))?;
        let fixed = value.strip_suffix('*').unwrap_or(value);
        if name.is_empty() || fixed.is_empty() || fixed.contains('*') {
            return Err(Error::BadRequest(format!(
                "the claim {name}={value} needs a name and a value, with `*` only at its end"
            )));
        }
    }
    check_label("the claim to pin", rule.pin.as_deref().unwrap_or_default())?;
    let is_public = [IssuerUrl::github(), IssuerUrl::gitlab()].contains(&rule.issuer);
    let narrows = |(name, value): (&String, &String)| match is_public {
        true => names_owner(name, value),
        false => !COMMON_CLAIMS.contains(&&**name),
    };
    if !rule.claims.iter().any(narrows) {
        return Err(Error::BadRequest(format!(
            "this would let any job of {} publish; add a claim that says whose job it is, such as \
             `repository`, `project_path` or `sub`, with the whole name of the owner",
            rule.issuer
        )));
    }
    Ok(())
}

/// Whether a claim of GitHub or GitLab holds for only one owner. A `*` must come after the `/` that
/// ends the owner's name.
fn names_owner(name: &str, value: &str) -> bool {
    let path = value.strip_prefix("gitlab.com/").unwrap_or(value);
    OWNER_CLAIMS.iter().any(|start| name.starts_with(start))
        && !name.ends_with("_visibility")
        && (!path.ends_with('*') || path.contains('/'))
}

/// Whether `old` is the rule `new`, perhaps after a job has pinned it.
pub(super) fn is_same(old: &PublisherRule, new: &PublisherRule) -> bool {
    let mut unpinned = old.clone();
    if let Some(pin) = &new.pin
        && unpinned.claims.remove(pin).is_some()
    {
        unpinned.pin = Some(pin.clone());
    }
    unpinned == *new
}

pub(super) fn accepts(rule: &PublisherRule, issuer: &IssuerUrl, claims: &Claims) -> bool {
    let holds = |(name, wanted): (&String, &String)| {
        let Some(actual) = claims.text(name) else { return false };
        let [wanted, actual] = [wanted, &actual].map(|value| comparable(name, value));
        wanted.strip_suffix('*').map_or(wanted == actual, |start| actual.starts_with(start))
    };
    rule.issuer == *issuer
        && rule.claims.iter().all(holds)
        && rule.pin.as_ref().is_none_or(|claim| claims.text(claim).is_some())
}

/// Case does not matter in the name of a repository, but it does in that of a file or a branch.
fn comparable(claim: &str, value: &str) -> String {
    match value.split_once("/.github/").filter(|_| WORKFLOW.contains(&claim)) {
        Some((repository, file)) => format!("{}/.github/{file}", repository.to_ascii_lowercase()),
        None if REPOSITORY.contains(&claim) => value.to_ascii_lowercase(),
        None => value.to_owned(),
    }
}

pub(super) fn refuse_pull_request(claims: &Claims) -> Result<()> {
    for (name, start) in PULL_REQUESTS {
        if let Some(value) = claims.text(name).filter(|value| value.starts_with(start)) {
            return Err(Error::Denied(format!(
                "a job with {name}={value} may not publish, because a stranger's pull request can \
                 start one; publish from a push, a tag or a release"
            )));
        }
    }
    Ok(())
}

/// The error for a job that no publisher accepts. It repeats only the job's own claims, since the
/// caller may be anyone.
pub(super) fn mismatch(namespace: &Namespace, claims: &Claims) -> Error {
    let names =
        [&REPOSITORY[..], &OWNER_ID, &WORKFLOW, &["ref", "ref_protected", "environment", "sub"]]
            .concat();
    let shown: Vec<String> =
        names.iter().filter_map(|name| Some(format!("{name}={}", claims.text(name)?))).collect();
    Error::Denied(format!(
        "no trusted publisher of {namespace} accepts this job, which has {}",
        shown.join(", ")
    ))
}

pub(super) fn build(issuer: &IssuerUrl, claims: &Claims) -> Build {
    let first = |names: [&str; 2]| names.into_iter().find_map(|name| claims.text(name));
    Build {
        issuer: issuer.clone(),
        subject: claims.subject(),
        repository: first(REPOSITORY),
        commit: claims.text("sha"),
        workflow: first(WORKFLOW),
    }
}
