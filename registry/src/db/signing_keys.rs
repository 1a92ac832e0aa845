//! The signing keys that namespaces have registered.

use mcpdepot_manifests::Namespace;
use mcpdepot_manifests::api::SigningKey;
use mcpdepot_manifests::signature::PublicKey;

use super::query::undecodable;
use super::{Change, Sql};
use crate::error::Result;

fn change(action: &'static str, namespace: &Namespace, key: &SigningKey) -> Change {
    Change::to_namespace(action, namespace).detail(format!("{} {}", key.name, key.fingerprint))
}

impl Sql<'_> {
    pub(crate) async fn signing_keys(&mut self, namespace: &Namespace) -> Result<Vec<SigningKey>> {
        let query = "SELECT name, pem FROM signing_keys WHERE namespace = $1 ORDER BY name";
        let key = |(name, pem): (String, String)| {
            Ok(SigningKey::new(name, PublicKey::from_pem(&pem).map_err(undecodable)?))
        };
        self.all(query, &[namespace]).await?.into_iter().map(key).collect()
    }

    pub(crate) async fn add_signing_key(
        &mut self,
        namespace: &Namespace,
        key: &SigningKey,
    ) -> Result<()> {
        self.record(change("signing-key.add", namespace, key));
        let insert = "INSERT INTO signing_keys VALUES ($1, $2, $3)";
        self.send(insert, &[namespace, &key.name, &key.key.to_pem()]).await
    }

    pub(crate) async fn remove_signing_key(
        &mut self,
        namespace: &Namespace,
        key: &SigningKey,
    ) -> Result<()> {
        self.record(change("signing-key.remove", namespace, key));
        let delete = "DELETE FROM signing_keys WHERE namespace = $1 AND name = $2";
        self.send(delete, &[namespace, &key.name]).await
    }
}
