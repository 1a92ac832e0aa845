//! Making sure that a namespace is private before anything is pushed to it.

use mcpdepot_manifests::Namespace;
use mcpdepot_manifests::api::{NamespaceChange, NamespaceDetails};
use reqwest::Method;

use super::connection::Connection;
use super::error::{OciError, Result, unless_absent};

impl Connection {
    pub(crate) async fn find_namespace(
        &self,
        name: &Namespace,
    ) -> Result<Option<NamespaceDetails>> {
        unless_absent(self.get(&format!("namespaces/{name}"), &()).await)
    }

    pub(crate) async fn set_namespace(
        &self,
        name: &Namespace,
        change: &NamespaceChange,
    ) -> Result<NamespaceDetails> {
        self.call(Method::PUT, &format!("namespaces/{name}"), change).await
    }

    /// Makes sure that `namespace` is private, and returns whether this call created it. If the
    /// namespace is public, this fails and does not change it, because others may depend on its
    /// content.
    pub(crate) async fn ensure_private(&self, namespace: &Namespace) -> Result<bool> {
        match self.find_namespace(namespace).await? {
            Some(details) if details.private => Ok(false),
            Some(_) => Err(OciError::NamespaceIsPublic(namespace.clone())),
            None => {
                let change = NamespaceChange { private: Some(true), ..Default::default() };
                self.set_namespace(namespace, &change).await.map(|_| true)
            }
        }
    }
}
