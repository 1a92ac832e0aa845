//! Grants: the short-lived tokens that `/token` issues in the Bearer flow. A grant can only
//! restrict what its holder may do, because the original token and its user's roles are checked
//! again on every request.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mcpdepot_manifests::Repository;
use mcpdepot_manifests::api::{Action, Time};
use serde::{Deserialize, Serialize};

use super::{AccessControl, Caller};
use crate::error::{Error, Result};
use crate::token::Proof;

pub(super) const PREFIX: &str = "mcpdg_";
pub(super) const CATALOG_SCOPE: &str = "registry:catalog:*";
pub(crate) const GRANT_LIFETIME: Duration = Duration::from_mins(15);
const MAX_SCOPES: usize = 64;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(super) proof: Option<Proof>,
    pub(super) expires_at: Time,
    pub(super) catalog: bool,
    repositories: BTreeMap<Repository, BTreeSet<Action>>,
}

impl Grant {
    pub(super) fn allows(&self, action: Action, repository: &Repository) -> bool {
        self.repositories.get(repository).is_some_and(|actions| actions.contains(&action))
    }

    /// The scopes, as they are written in a request for them.
    pub(crate) fn scopes(&self) -> Vec<String> {
        let repositories = self.repositories.iter().map(|(name, actions)| scope(name, actions));
        repositories.chain(self.catalog.then(|| CATALOG_SCOPE.to_owned())).collect()
    }
}

pub(super) fn scope<'a>(
    repository: &Repository,
    actions: impl IntoIterator<Item = &'a Action>,
) -> String {
    let actions: Vec<String> = actions.into_iter().map(Action::to_string).collect();
    format!("repository:{repository}:{}", actions.join(","))
}

fn parse_scope(scope: &str) -> Option<(Repository, Vec<Action>)> {
    let (name, asked) = scope.strip_prefix("repository:")?.rsplit_once(':')?;
    let is_asked = |action: &Action| asked.split(',').any(|a| a == "*" || a == action.to_string());
    let actions = [Action::Pull, Action::Push, Action::Delete].into_iter().filter(is_asked);
    Some((name.parse().ok()?, actions.collect()))
}

impl AccessControl {
    /// Grants those of the `asked` scopes that the caller is allowed, and ignores the rest.
    pub(crate) async fn grant(&self, caller: &Caller, asked: &[&str]) -> Result<(String, Grant)> {
        if caller.grant.is_some() {
            return Err(Error::Unauthorized {
                why: "a token from /token cannot be exchanged for another; send your own token",
                scope: None,
            });
        } else if asked.len() > MAX_SCOPES {
            return Err(Error::BadRequest(format!("ask for at most {MAX_SCOPES} scopes")));
        }
        self.require_login_if_private(caller)?;
        let mut grant = Grant {
            proof: caller.account.as_ref().and_then(|account| account.proof.clone()),
            expires_at: Time::now().plus(GRANT_LIFETIME),
            catalog: asked.contains(&CATALOG_SCOPE),
            repositories: BTreeMap::new(),
        };
        for (repository, actions) in asked.iter().copied().filter_map(parse_scope) {
            let namespace = repository.namespace();
            let access = self.namespace_access(caller, &namespace).await?;
            for action in actions {
                if self.denial_reason(caller, action, &namespace, access).is_none() {
                    grant.repositories.entry(repository.clone()).or_default().insert(action);
                }
            }
        }
        Ok((self.signer.seal(PREFIX, &grant), grant))
    }
}
