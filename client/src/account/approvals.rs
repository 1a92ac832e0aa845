//! Listing the versions that wait for approval, and deciding on them.

use mcpdepot_manifests::Reference;
use mcpdepot_manifests::api::{Decided, Decision, Waiting};
use reqwest::Method;

use super::Account;
use super::error::{AccountError, Result};

impl Account {
    /// Lists the versions that wait, or only those that `only` names.
    pub(crate) async fn waiting(&self, only: Option<&Reference>) -> Result<Vec<Waiting>> {
        let mut all: Vec<Waiting> = self.connection.get("reviews", &()).await?;
        if let Some(Reference { repository, tag, digest, .. }) = only {
            all.retain(|waiting| {
                waiting.repository == *repository
                    && digest.as_ref().is_none_or(|digest| *digest == waiting.digest)
                    && tag.as_ref().is_none_or(|tag| waiting.tags.contains(tag))
            });
        }
        Ok(all)
    }

    /// Approves or rejects a digest. Only a version may stand for one, because the publisher can
    /// move any other tag after the approver has looked at it.
    pub(crate) async fn decide(
        &self,
        reference: &Reference,
        decision: &Decision,
    ) -> Result<Decided> {
        if reference.digest.is_none()
            && reference.tag.as_ref().is_none_or(|tag| tag.version().is_none())
        {
            return Err(AccountError::NotExact);
        }
        let digest = self.digest_of(reference).await?;
        let path = format!("repositories/{}/manifests/{digest}/approval", reference.repository);
        Ok(self.connection.call(Method::PUT, &path, decision).await?)
    }
}
