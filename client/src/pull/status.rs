//! Refreshes what this machine knows of a connector's revocations. Every source is asked at once:
//! the connector's registry and each of its mirrors. A stale mirror therefore cannot hide a
//! revocation.

use std::time::Duration;

use futures_util::future::join_all;
use mcpdepot_manifests::signature::PublicKey;
use mcpdepot_manifests::status::Status;
use mcpdepot_manifests::{Reference, Registry};
use tokio::time::Instant;

use super::Puller;
use super::error::Result;
use crate::config::Explain;
use crate::oci::{FromRegistry, RegistryError, StatusAnswer, StatusQuery};
use crate::trust::{Attempt, Heard, Knowledge, Policy, TrustStore};

/// How long a start waits for answers, for the connector and its runtime together.
pub(super) const START_TIMEOUT: Duration = Duration::from_millis(400);
/// How long any other command waits. A pull from a mirror has to work while the registry is down.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(3);

/// How hard to try.
#[derive(Clone, Copy)]
pub(super) enum Refresh<'a> {
    /// Ask the sources whose last answer is older than `revocation_refresh`, and stop at this time.
    IfDue(Instant),
    /// Ask every source.
    Now,
    /// Ask only this source, from which content is being downloaded, and wait as for any request.
    From(&'a Registry),
}

/// A connector's status after a refresh.
pub(crate) struct KnownStatus {
    pub status: Status,
    /// The sources that have just answered.
    pub answered: Vec<Registry>,
}

impl Puller {
    /// Returns a connector's status, after asking every source for it.
    pub(crate) async fn status(&self, reference: &Reference) -> Result<KnownStatus> {
        self.refresh(reference, &Policy::load()?, Refresh::Now).await
    }

    /// A source that fails is not an error, since what is known already still applies.
    pub(super) async fn refresh(
        &self,
        reference: &Reference,
        policy: &Policy,
        how: Refresh<'_>,
    ) -> Result<KnownStatus> {
        let (connector, settings) = (&self.config.qualify(reference), &self.config.settings);
        let mut known = Knowledge::load(&self.config.home, connector)?;
        let mut sources = self.allowed_mirrors(connector, policy);
        sources.extend(connector.registry.clone());
        let (timeout, deadline) = match how {
            Refresh::IfDue(deadline) => {
                let has_time = deadline > Instant::now() + START_TIMEOUT / 4;
                sources.retain(|source| {
                    has_time && known.is_due(source, settings.revocation_refresh, START_TIMEOUT)
                });
                (START_TIMEOUT, deadline)
            }
            Refresh::Now => {
                let is_only = sources.len() == 1;
                sources.retain(|source| {
                    is_only || known.is_due(source, Duration::ZERO, COMMAND_TIMEOUT)
                });
                (COMMAND_TIMEOUT, Instant::now() + COMMAND_TIMEOUT)
            }
            Refresh::From(source) => {
                sources = vec![source.clone()];
                (settings.timeout, Instant::now() + settings.timeout)
            }
        };
        if self.config.offline || sources.is_empty() {
            return Ok(KnownStatus { status: known.status, answered: Vec::new() });
        }

        let ask = async |source: &Registry| {
            let request = async {
                let connection = self.registries.connect_undetected(source).await?;
                let is_hurried = matches!(how, Refresh::IfDue(_));
                let query = StatusQuery { etag: known.etag(source), is_hurried };
                connection.status(&connector.repository, query).await
            };
            let mut has_lost_access = false;
            let (attempt, answer) = match tokio::time::timeout_at(deadline, request).await {
                // Take what it knows, and ask again soon.
                Ok(Ok(answer)) if answer.is_provisional => (Attempt::Failed, Ok(answer)),
                Ok(Ok(answer)) => (Attempt::Answered, Ok(answer)),
                Ok(Err(error)) => {
                    // Unlike an outage, this will not pass by itself.
                    has_lost_access = known.etag(source).is_some()
                        && error
                            .registry_error()
                            .is_some_and(RegistryError::is_missing_or_forbidden);
                    (Attempt::Failed, Err(error.full_message()))
                }
                Err(_) => {
                    (Attempt::TimedOut(timeout), Err(format!("{source} did not answer in time")))
                }
            };
            if let Err(cause) = &answer
                && (has_lost_access || matches!(how, Refresh::From(_)))
            {
                self.config
                    .reporter
                    .warn(&format!("cannot check whether the connector has been revoked: {cause}"));
            }
            let StatusAnswer { status, etag, .. } = answer.unwrap_or_default();
            Heard { source: source.clone(), attempt, status, etag }
        };
        let heard = join_all(sources.iter().map(ask)).await;
        let keys = self.undo_keys(connector, policy)?;
        // If the knowledge cannot be stored, as on a full disk, it still applies to this command.
        match Knowledge::save(&self.config.home, connector, &heard, &keys) {
            Ok(saved) => known = saved,
            Err(error) => {
                self.config
                    .reporter
                    .warn(&format!("cannot store the list of revoked versions: {error}"));
                known.add(connector, &heard, &keys);
            }
        }
        let answered = heard.into_iter().filter(|heard| heard.attempt == Attempt::Answered);
        Ok(KnownStatus {
            status: known.status,
            answered: answered.map(|heard| heard.source).collect(),
        })
    }

    /// The keys that may sign an undo: the user's and the policy's. A project's keys do not count,
    /// because an undo applies to the whole machine.
    fn undo_keys(&self, connector: &Reference, policy: &Policy) -> Result<Vec<PublicKey>> {
        let own = TrustStore(&self.config.home).keys(&connector.repository.namespace())?;
        let all = own.into_iter().chain(policy.trust_rules().flat_map(|rule| rule.keys));
        Ok(all.map(|trusted| trusted.key).collect())
    }
}
