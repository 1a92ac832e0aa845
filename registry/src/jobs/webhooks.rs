//! Sends events to webhooks, signed as the Standard Webhooks specification describes.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::future::try_join_all;
use hmac::{Hmac, KeyInit, Mac};
use mcpdepot_manifests::api::{Change, Time};
use reqwest::Client;
use reqwest::header::CONTENT_TYPE;
use serde_json::json;
use sha2::Sha256;
use tokio::sync::OnceCell;

use super::{describe, http_client};
use crate::db::Delivery;
use crate::error::Result;
use crate::rules::Depot;

const TIMEOUT: Duration = Duration::from_secs(5);

/// Sends every event that is due. `http` is created on first use, since most registries need none.
pub(super) async fn send_due(depot: &Depot, http: &OnceCell<Client>) -> Result<()> {
    let attempt = async |delivery: &Delivery| {
        let error = send(http, delivery).await.err();
        depot.finish_delivery(delivery, error.as_deref()).await
    };
    loop {
        let due = depot.next_deliveries().await?;
        if due.is_empty() {
            return Ok(());
        }
        try_join_all(due.iter().map(attempt)).await?;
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
