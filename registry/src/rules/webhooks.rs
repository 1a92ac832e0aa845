//! Managing webhooks, and their queue of deliveries.

use std::collections::BTreeSet;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mcpdepot_manifests::api::{EventKind, NewWebhook, Time, Webhook};

use crate::access::Caller;
use crate::db::{Delivery, Sql};
use crate::error::{Error, Result};
use crate::rules::Depot;
use crate::settings::web_address;
use crate::sys::random_hex;

/// The pauses double from a second up to an hour, so this many attempts take about a day.
const MAX_ATTEMPTS: u64 = 36;
const MAX_PAUSE: Duration = Duration::from_hours(1);
/// If a server stops during an attempt, the event is sent again after this long.
const CLAIM_LIFETIME: Duration = Duration::from_secs(30);

/// Each action in the change log that webhooks report, with its kind and the event's type.
const EVENTS: [(&str, EventKind, &str); 7] = [
    ("tag.defer", EventKind::Publish, "version.published"),
    ("tag.set", EventKind::Publish, "version.published"),
    ("version.approve", EventKind::Approval, "version.approved"),
    ("version.reject", EventKind::Approval, "version.rejected"),
    ("version.revoke", EventKind::Revocation, "version.revoked"),
    ("version.unrevoke", EventKind::Revocation, "version.unrevoked"),
    ("finding.new", EventKind::Finding, "finding.created"),
];

fn event_of(action: &str) -> Option<(EventKind, &'static str)> {
    EVENTS.iter().find(|(known, ..)| *known == action).map(|(_, kind, name)| (*kind, *name))
}

impl Delivery {
    /// The event's type, such as `version.revoked`.
    pub(crate) fn event_type(&self) -> &'static str {
        event_of(&self.change.action).map_or("", |(_, name)| name)
    }
}

impl Depot {
    pub(crate) async fn webhooks(&self, caller: &Caller) -> Result<Vec<Webhook>> {
        caller.admin()?;
        self.db.read(async |sql| sql.webhooks().await).await
    }

    /// Adds a webhook, and returns it with its secret, which is never shown again.
    pub(crate) async fn add_webhook(
        &self,
        caller: &Caller,
        NewWebhook { url, events }: NewWebhook,
    ) -> Result<Webhook> {
        let admin = caller.admin()?;
        let url = web_address(&url).map_err(|why| Error::BadRequest(why.to_owned()))?.into();
        let secret = Some(format!("whsec_{}", BASE64_STANDARD.encode(random_hex::<24>())));
        let webhook = Webhook {
            id: random_hex::<6>(),
            url,
            events,
            undelivered: 0,
            last_error: None,
            secret,
        };
        self.db.write(admin.actor(), async |sql| sql.add_webhook(&webhook).await).await?;
        Ok(webhook)
    }

    pub(crate) async fn remove_webhook(&self, caller: &Caller, id: &str) -> Result<Webhook> {
        let remove = async |sql: &mut Sql<'_>| {
            let found = sql.webhooks().await?.into_iter().find(|webhook| webhook.id == id);
            let webhook = found.ok_or_else(|| Error::NotFound("such webhook".to_owned()))?;
            sql.remove_webhook(id).await.map(|()| webhook)
        };
        self.db.write(caller.admin()?.actor(), remove).await
    }

    /// Claims the next event that is due for each webhook, except those that are `busy`.
    pub(crate) async fn next_deliveries(&self, busy: &BTreeSet<String>) -> Result<Vec<Delivery>> {
        if !self.db.read(async |sql| sql.has_webhook_work().await).await? {
            return Ok(Vec::new());
        }
        let claim = async |sql: &mut Sql<'_>| {
            sql.queue_deliveries(|action| event_of(action).map(|(kind, _)| kind)).await?;
            sql.claim_deliveries(Time::now().plus(CLAIM_LIFETIME), busy).await
        };
        self.db.write("(server)", claim).await
    }

    /// Records the outcome of an attempt, and schedules another if it failed.
    pub(crate) async fn finish_delivery(
        &self,
        delivery: &Delivery,
        error: Option<&str>,
    ) -> Result<()> {
        let Delivery { webhook, attempts, change, .. } = delivery;
        let pause = Duration::from_secs(1 << attempts.min(&16)).min(MAX_PAUSE);
        let retry_at =
            error.filter(|_| attempts + 1 < MAX_ATTEMPTS).map(|_| Time::now().plus(pause));
        if let Some(error) = error {
            let will_retry = retry_at.is_some();
            tracing::warn!(webhook, event = change.sequence, error, will_retry, "a webhook failed");
        }
        self.db
            .write("(server)", async |sql| sql.finish_delivery(delivery, error, retry_at).await)
            .await
    }
}
