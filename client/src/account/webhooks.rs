//! Listing, adding and removing a registry's webhooks.

use mcpdepot_manifests::api::{NewWebhook, Webhook};
use reqwest::Method;

use super::Account;
use super::error::Result;

impl Account {
    pub(crate) async fn webhooks(&self) -> Result<Vec<Webhook>> {
        Ok(self.connection.get("admin/webhooks", &()).await?)
    }

    pub(crate) async fn add_webhook(&self, new: &NewWebhook) -> Result<Webhook> {
        Ok(self.connection.call(Method::POST, "admin/webhooks", new).await?)
    }

    pub(crate) async fn remove_webhook(&self, id: &str) -> Result<Webhook> {
        Ok(self.connection.call(Method::DELETE, &format!("admin/webhooks/{id}"), &()).await?)
    }
}
