//! Webhooks, and the queue of events to deliver to them. The events are rows of the change log.

use std::collections::BTreeSet;

use mcpdepot_manifests::api::{self, ChangeFilter, EventKind, Time, Webhook};

use super::query::{from_json, to_json, unsigned};
use super::{Change, Sql};
use crate::error::Result;

/// The most changes that are looked at for a webhook at once.
const BATCH: i64 = 1000;

/// One event for one webhook.
pub(crate) struct Delivery {
    pub webhook: String,
    pub url: String,
    pub secret: String,
    /// The number of earlier attempts.
    pub attempts: u64,
    pub change: api::Change,
}

impl Sql<'_> {
    pub(crate) async fn webhooks(&mut self) -> Result<Vec<Webhook>> {
        let query = "SELECT id, url, events, (SELECT COUNT(*) FROM deliveries WHERE webhook = id), last_error
                     FROM webhooks ORDER BY url, id";
        let webhook = |(id, url, events, undelivered, last_error): (_, _, String, _, _)| {
            let (events, undelivered) = (from_json(&events)?, unsigned(undelivered));
            Ok(Webhook { id, url, events, undelivered, last_error, secret: None })
        };
        self.all(query, &[]).await?.into_iter().map(webhook).collect()
    }

    /// Adds a webhook, which will get the events from now on.
    pub(crate) async fn add_webhook(&mut self, webhook: &Webhook) -> Result<()> {
        let Webhook { id, url, events, secret, .. } = webhook;
        self.record(Change::new("webhook.add", id));
        let insert = "INSERT INTO webhooks (id, url, secret, events, sequence)
                      SELECT $1, $2, $3, $4, COALESCE(MAX(sequence), 0) FROM changes";
        self.send(insert, &[id, url, secret, &to_json(events)?]).await
    }

    pub(crate) async fn remove_webhook(&mut self, id: &str) -> Result<()> {
        self.record(Change::new("webhook.remove", id));
        self.send("DELETE FROM webhooks WHERE id = $1", &[&id]).await
    }

    /// Whether there are changes to look at, or deliveries that are due.
    pub(crate) async fn has_webhook_work(&mut self) -> Result<bool> {
        let query = "SELECT 1 FROM webhooks WHERE sequence < (SELECT MAX(sequence) FROM changes)
                     OR EXISTS (SELECT 1 FROM deliveries WHERE webhook = id AND due_at <= $1) LIMIT 1";
        self.exists(query, &[&Time::now()]).await
    }

    /// Queues the events among the next changes. `kind_of` gives the kind of event for an action.
    pub(crate) async fn queue_deliveries(
        &mut self,
        kind_of: fn(&str) -> Option<EventKind>,
    ) -> Result<()> {
        let last =
            self.number("SELECT COALESCE(MAX(sequence), 0) FROM changes", &[]).await?.cast_signed();
        let behind = "SELECT id, events, sequence FROM webhooks WHERE sequence < $1";
        for (id, events, from) in self.all::<(String, String, i64)>(behind, &[&last]).await? {
            let (wanted, to) = (from_json::<BTreeSet<EventKind>>(&events)?, last.min(from + BATCH));
            // Setting a tag counts as a publish if it is on a connector, unless that is only
            // `latest` following a version.
            let query = "SELECT sequence, action FROM changes c WHERE sequence > $1 AND sequence <= $2
                         AND (action <> 'tag.set' OR (
                             EXISTS (SELECT 1 FROM publications WHERE repository = c.subject AND digest = c.digest)
                             AND NOT (tag = 'latest' AND EXISTS
                                 (SELECT 1 FROM versions WHERE repository = c.subject AND digest = c.digest))))";
            for (sequence, action) in self.all::<(i64, String)>(query, &[&from, &to]).await? {
                if kind_of(&action).is_some_and(|kind| wanted.is_empty() || wanted.contains(&kind))
                {
                    self.send("INSERT INTO deliveries VALUES ($1, $2, 0, 0)", &[&id, &sequence])
                        .await?;
                }
            }
            self.send("UPDATE webhooks SET sequence = $2 WHERE id = $1", &[&id, &to]).await?;
        }
        Ok(())
    }

    /// Takes the next delivery that is due for each webhook that is not `busy`, and hides it from other servers until
    /// `until`. First attempts come before retries.
    pub(crate) async fn claim_deliveries(
        &mut self,
        until: Time,
        busy: &BTreeSet<String>,
    ) -> Result<Vec<Delivery>> {
        let query = "SELECT id, url, secret, d.sequence, attempts FROM webhooks JOIN deliveries d
                     ON d.webhook = id AND d.sequence = (SELECT e.sequence FROM deliveries e
                     WHERE e.webhook = id AND e.due_at <= $1 ORDER BY e.attempts, e.sequence LIMIT 1)";
        let mut claimed = Vec::new();
        for (webhook, url, secret, sequence, attempts) in
            self.all::<(String, String, String, i64, i64)>(query, &[&Time::now()]).await?
        {
            if busy.contains(&webhook) {
                continue;
            }
            let claim = "UPDATE deliveries SET due_at = $3 WHERE webhook = $1 AND sequence = $2";
            self.send(claim, &[&webhook, &sequence, &until]).await?;
            let filter = ChangeFilter { before: Some(sequence + 1), ..ChangeFilter::default() };
            let (change, attempts) = (self.changes(&filter, 1).await?.pop(), unsigned(attempts));
            claimed.extend(change.map(|change| Delivery {
                webhook,
                url,
                secret,
                attempts,
                change,
            }));
        }
        Ok(claimed)
    }

    /// Records the outcome of an attempt. The delivery leaves the queue unless `retry_at` is set.
    pub(crate) async fn finish_delivery(
        &mut self,
        Delivery { webhook, change, .. }: &Delivery,
        error: Option<&str>,
        retry_at: Option<Time>,
    ) -> Result<()> {
        self.send("UPDATE webhooks SET last_error = $2 WHERE id = $1", &[webhook, &error]).await?;
        if retry_at.is_none() {
            let delete = "DELETE FROM deliveries WHERE webhook = $1 AND sequence = $2";
            return self.send(delete, &[webhook, &change.sequence]).await;
        }
        let update = "UPDATE deliveries SET attempts = attempts + 1, due_at = $3 WHERE webhook = $1 AND sequence = $2";
        self.send(update, &[webhook, &change.sequence, &retry_at]).await
    }
}
