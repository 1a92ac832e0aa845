//! Reading, changing, sharing and deleting namespaces.

use mcpdepot_manifests::api::{
    Count, GroupRoleChange, MemberChange, NamespaceChange, NamespaceDeletion, NamespaceDetails,
    NewSigningKey, Role, SigningKey,
};
use mcpdepot_manifests::{Group, Namespace, Username};
use reqwest::Method;

use super::Account;
use super::error::Result;

impl Account {
    pub(crate) async fn namespaces(&self) -> Result<Vec<NamespaceDetails>> {
        Ok(self.connection.get("namespaces", &()).await?)
    }

    pub(crate) async fn namespace(&self, name: &Namespace) -> Result<NamespaceDetails> {
        Ok(self.connection.get(&format!("namespaces/{name}"), &()).await?)
    }

    /// Changes a namespace, and creates it if it does not exist.
    pub(crate) async fn set_namespace(
        &self,
        name: &Namespace,
        change: &NamespaceChange,
    ) -> Result<NamespaceDetails> {
        Ok(self.connection.set_namespace(name, change).await?)
    }

    /// Deletes a namespace, and returns how many of its repositories had content.
    pub(crate) async fn delete_namespace(&self, name: &Namespace, force: bool) -> Result<u64> {
        let (path, body) = (format!("namespaces/{name}"), NamespaceDeletion { force });
        Ok(self.connection.call::<Count>(Method::DELETE, &path, &body).await?.count)
    }

    /// Gives `group` a role in a namespace. `None` takes its role away.
    pub(crate) async fn set_group_role(
        &self,
        name: &Namespace,
        group: Group,
        role: Option<Role>,
    ) -> Result<NamespaceDetails> {
        let (path, change) = (format!("namespaces/{name}/groups"), GroupRoleChange { group, role });
        Ok(self.connection.call(Method::PUT, &path, &change).await?)
    }

    /// Gives `user` a role in a namespace. `None` removes the user from it.
    pub(crate) async fn set_role(
        &self,
        name: &Namespace,
        user: &Username,
        role: Option<Role>,
    ) -> Result<NamespaceDetails> {
        let path = format!("namespaces/{name}/members/{user}");
        Ok(match role {
            Some(role) => self.connection.call(Method::PUT, &path, &MemberChange { role }).await?,
            None => self.connection.call(Method::DELETE, &path, &()).await?,
        })
    }

    pub(crate) async fn signing_keys(&self, name: &Namespace) -> Result<Vec<SigningKey>> {
        Ok(self.connection.get(&format!("namespaces/{name}/keys"), &()).await?)
    }

    pub(crate) async fn add_signing_key(
        &self,
        name: &Namespace,
        new: &NewSigningKey,
    ) -> Result<SigningKey> {
        Ok(self.connection.call(Method::POST, &format!("namespaces/{name}/keys"), new).await?)
    }

    pub(crate) async fn remove_signing_key(
        &self,
        name: &Namespace,
        key: &str,
    ) -> Result<SigningKey> {
        Ok(self
            .connection
            .call(Method::DELETE, &format!("namespaces/{name}/keys/{key}"), &())
            .await?)
    }
}
