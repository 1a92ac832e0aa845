//! Sends events to webhooks, signed as the Standard Webhooks specification describes.

use std::collections::BTreeSet;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hmac::{Hmac, KeyInit, Mac};
use mcpdepot_manifests::api::{Change, Time};
use reqwest::Client;
use reqwest::header::CONTENT_TYPE;
use serde_json::json;
use sha2::Sha256;
use tokio::sync::OnceCell;

use super::POLL_INTERVAL;
use crate::db::Delivery;
use crate::error::Result;
use crate::outbound::{describe, http_client};
use crate::rules::Depot;

const TIMEOUT: Duration = Duration::from_secs(5);

/// Sends every event that is due. `http` is created on first use, since most registries need none.
pub(super) async fn send_due(depot: &Depot, http: &OnceCell<Client>) -> Result<()> {
    // Each webhook has one request under way at a time, so a slow one does not hold up the others.
    let (mut busy, mut sending) = (BTreeSet::new(), FuturesUnordered::new());
    loop {
        for delivery in depot.next_deliveries(&busy).await? {
            busy.insert(delivery.webhook.clone());
            sending.push(async move { (send(http, &delivery).await.err(), delivery) });
        }
        match tokio::time::timeout(POLL_INTERVAL, sending.next()).await {
            Ok(Some((error, delivery))) => {
                busy.remove(&delivery.webhook);
                depot.finish_delivery(&delivery, error.as_deref()).await?;
            }
            Ok(None) => return Ok(()),
            Err(_) => {}
        }
    }
}

async fn send(http: &OnceCell<Client>, delivery: &Delivery) -> Result<(), String> {
    let Change { sequence, at, actor, subject, tag, digest, detail, .. } = &delivery.change;
    let data = json!({ "repository": subject, "tag": tag, "digest": digest, "actor": actor, "detail": detail });
    let body = json!({ "type": delivery.event_type(), "timestamp": at, "data": data }).to_string();
    // The time is part of the id, because a registry restored from a backup uses numbers again.
    let (id, now) = (format!("msg_{sequence}_{}", at.millis()), Time::now().millis() / 1000);
    let signature =
        sign(&delivery.secret, &format!("{id}.{now}.{body}")).ok_or("its secret is damaged")?;

    let build =
        async || http_client().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none()).build();
    let request = (http.get_or_try_init(build).await.map_err(describe)?.post(&delivery.url))
        .header(CONTENT_TYPE, "application/json")
        .header("webhook-id", id)
        .header("webhook-timestamp", now)
        .header("webhook-signature", format!("v1,{signature}"));
    match request.body(body).send().await.map_err(describe)?.status() {
        status if status.is_success() => Ok(()),
        status => Err(format!("it answered {status}")),
    }
}

fn sign(secret: &str, content: &str) -> Option<String> {
    let key = BASE64_STANDARD.decode(secret.strip_prefix("whsec_")?).ok()?;
    let mac = Hmac::<Sha256>::new_from_slice(&key).ok()?.chain_update(content);
    Some(BASE64_STANDARD.encode(mac.finalize().into_bytes()))
}
