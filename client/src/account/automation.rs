//! A namespace's robots and trusted publishers.

use mcpdepot_manifests::api::{IssuedToken, NewRobot, PublisherRule, Robot, TrustedPublisher};
use mcpdepot_manifests::{Namespace, Username};
use reqwest::Method;

use super::Account;
use super::error::Result;

impl Account {
    pub(crate) async fn robots(&self, name: &Namespace) -> Result<Vec<Robot>> {
        Ok(self.connection.get(&format!("namespaces/{name}/robots"), &()).await?)
    }

    /// Adds a robot, and returns its first token.
    pub(crate) async fn add_robot(&self, name: &Namespace, new: &NewRobot) -> Result<IssuedToken> {
        Ok(self.connection.call(Method::POST, &format!("namespaces/{name}/robots"), new).await?)
    }

    pub(crate) async fn remove_robot(&self, name: &Namespace, robot: &Username) -> Result<Robot> {
        let path = format!("namespaces/{name}/robots/{robot}");
        Ok(self.connection.call(Method::DELETE, &path, &()).await?)
    }

    pub(crate) async fn publishers(&self, name: &Namespace) -> Result<Vec<TrustedPublisher>> {
        Ok(self.connection.get(&format!("namespaces/{name}/publishers"), &()).await?)
    }

    pub(crate) async fn add_publisher(
        &self,
        name: &Namespace,
        rule: &PublisherRule,
    ) -> Result<TrustedPublisher> {
        let path = format!("namespaces/{name}/publishers");
        Ok(self.connection.call(Method::POST, &path, rule).await?)
    }

    pub(crate) async fn remove_publisher(
        &self,
        name: &Namespace,
        id: &str,
    ) -> Result<TrustedPublisher> {
        let path = format!("namespaces/{name}/publishers/{id}");
        Ok(self.connection.call(Method::DELETE, &path, &()).await?)
    }
}
