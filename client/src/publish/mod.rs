//! Publishing: a folder is packed into a [`Package`], which is then copied to a registry.

mod ignore_files;
mod package;
mod private_keys;
mod select;

use mcpdepot_manifests::api::{NamespaceChange, NamespaceDetails};
use mcpdepot_manifests::graph::{Copied, Route, Target};
use mcpdepot_manifests::oci::Descriptor;
use mcpdepot_manifests::{Digest, Namespace, Reference, Tag};
use reqwest::Method;

pub use self::package::{PackOptions, Package};
use crate::error::{Fault, Result};
use crate::remote::{Access, Connection, Remote};
use crate::{Client, Error};

/// A connector that a registry has accepted.
#[derive(Debug)]
#[non_exhaustive]
pub struct Published {
    /// Where it is, with its registry and tag spelled out.
    pub reference: Reference,
    /// The digest of its manifest.
    pub digest: Digest,
    pub(crate) copied: Copied,
    /// Whether this push made the namespace, which is then public.
    pub(crate) made_namespace: bool,
}

impl Client {
    /// Pushes a package. If `reference` has no tag, the connector's version is used.
    pub async fn publish(
        &self,
        package: &Package,
        reference: &Reference,
    ) -> Result<Published, Error> {
        let (reference, tag) = self.destination(package, reference)?;
        let version = package.connector().version.as_ref();
        if let Some((own, tagged)) =
            version.zip(tag.version()).filter(|(own, tagged)| *own != tagged)
        {
            self.warn(&format!("publishing as {tagged}, though the connector's files say {own}"));
        }

        let connection = self.connect(&self.registry(reference.registry.as_ref())).await?;
        let namespace = reference.repository.namespace();
        let made_namespace =
            connection.is_ours() && find_namespace(&connection, &namespace).await?.is_none();
        let remote = Remote::new(connection, &reference.repository, Access::Push)?;
        let progress = &|blob: &Descriptor, position| self.report_transfer(blob, position);
        let route =
            Route { source: package, target: &remote, limits: &self.settings.limits, progress };
        let copied = route.copy(&package.manifest, Some(&tag)).await?;

        // Our own registry moves `latest` in the same transaction.
        if !remote.connection.is_ours() && tag.stable_rank().is_some() {
            let tags = remote.tags().await?;
            if Tag::highest_stable(tags.iter().chain([&tag])) == Some(&tag) {
                remote.put_manifest(&package.manifest, Some(&Tag::latest())).await?;
            }
        }
        Ok(Published { reference, digest: package.digest().clone(), copied, made_namespace })
    }

    /// The full reference that `package` would be published as, and its tag.
    pub(crate) fn destination(
        &self,
        package: &Package,
        reference: &Reference,
    ) -> Result<(Reference, Tag)> {
        if reference.digest.is_some() {
            return Err(Fault::PublishToDigest);
        }
        let version = package.connector().version.as_ref();
        let own = version.and_then(|version| Tag::from_typed(&version.to_string()).ok());
        let tag = reference.tag.clone().or(own).ok_or(Fault::NoVersion)?;
        let mut reference = self.qualify(reference);
        reference.tag = Some(tag.clone());
        Ok((reference, tag))
    }

    /// Makes sure that the namespace of `reference` is private, and returns whether this made it.
    /// A public one is refused, not changed: others may depend on what is in it.
    pub(crate) async fn ensure_private(&self, reference: &Reference) -> Result<bool> {
        let connection = self.connect(&self.registry(reference.registry.as_ref())).await?;
        let namespace = reference.repository.namespace();
        match find_namespace(&connection, &namespace).await? {
            Some(details) if details.private => Ok(false),
            Some(_) => Err(Fault::NamespaceIsPublic(namespace)),
            None => {
                let change = NamespaceChange { private: Some(true), quota: None };
                let path = format!("namespaces/{namespace}");
                connection.call::<NamespaceDetails>(Method::PUT, &path, &change).await.map(|_| true)
            }
        }
    }
}

async fn find_namespace(
    connection: &Connection,
    name: &Namespace,
) -> Result<Option<NamespaceDetails>> {
    match connection.get(&format!("namespaces/{name}"), &()).await {
        Err(Fault::Remote(error)) if error.is_not_found() => Ok(None),
        details => details.map(Some),
    }
}
