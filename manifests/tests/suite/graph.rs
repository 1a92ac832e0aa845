//! The graph copy, between two stores in memory.

use std::collections::HashMap;
use std::sync::Mutex;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use mcpdepot_manifests::graph::{Blob, Chunks, Copier, Source, Target};
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::verify::Verifier;
use mcpdepot_manifests::{Algorithm, Digest, Tag};
use serde_json::json;

type Error = Box<dyn std::error::Error + Send + Sync>;

#[derive(Default)]
struct Memory {
    content: HashMap<Digest, Bytes>,
    /// The digest and tag of everything that was stored, in order.
    written: Mutex<Vec<(Digest, Option<Tag>)>>,
}

impl Memory {
    fn add(&mut self, manifest: Manifest) -> Manifest {
        self.content.insert(manifest.digest().clone(), manifest.to_bytes());
        manifest
    }

    fn image(&mut self, blobs: [&'static str; 2]) -> Manifest {
        let [config, layer] = blobs.map(|blob| {
            self.content.insert(Digest::of(blob.as_bytes()), blob.into());
            Descriptor::new("text/plain", Digest::of(blob.as_bytes()), blob.len() as u64)
        });
        let json = json!({ "schemaVersion": 2, "config": config, "layers": [layer] });
        self.add(Manifest::parse(json.to_string(), None, Algorithm::Sha256).unwrap())
    }

    async fn copy_to(&self, target: &Self, root: &Manifest) -> Result<[u64; 2], Error> {
        let route =
            Copier { source: self, target, limits: &crate::limits(""), progress: &|_, _| {} };
        route
            .copy(root, Some(&Tag::latest()))
            .await
            .map(|done| [done.copied_blobs, done.skipped_blobs])
    }
}

#[async_trait]
impl Source<Error> for Memory {
    async fn manifest(&self, digest: &Digest) -> Result<Manifest, Error> {
        Ok(Manifest::parse(self.content[digest].clone(), None, Algorithm::Sha256)?)
    }

    async fn blob(&self, blob: &Descriptor, _: u64) -> Result<Chunks<Error>, Error> {
        Ok(stream::iter([Ok(self.content[&blob.digest].clone())]).boxed())
    }
}

#[async_trait]
impl Target<Error> for Memory {
    async fn has_blob(&self, blob: &Descriptor) -> Result<bool, Error> {
        Ok(self.content.contains_key(&blob.digest))
    }

    async fn put_blob(&self, blob: &Blob<'_, Error>) -> Result<(), Error> {
        blob.open(Verifier::new(blob.descriptor)).await?.try_collect::<Vec<_>>().await?;
        self.written.lock().unwrap().push((blob.descriptor.digest.clone(), None));
        Ok(())
    }

    async fn put_manifest(&self, manifest: &Manifest, tag: Option<&Tag>) -> Result<(), Error> {
        self.written.lock().unwrap().push((manifest.digest().clone(), tag.cloned()));
        Ok(())
    }
}

#[tokio::test]
async fn children_are_copied_once_before_their_parents_and_the_tag_is_set_last() {
    let (mut source, mut target) = (Memory::default(), Memory::default());
    let (a, b) = (source.image(["shared", "had"]), source.image(["shared", "b"]));
    let root = Manifest::index(vec![a.descriptor(), b.descriptor(), a.descriptor()]);
    target.image(["had", "other"]);

    assert_eq!(source.copy_to(&target, &root).await.unwrap(), [2, 1]);
    let untagged = [&Digest::of(b"shared"), a.digest(), &Digest::of(b"b"), b.digest()]
        .map(|d| (d.clone(), None));
    let expected = [&untagged[..], &[(root.digest().clone(), Some(Tag::latest()))]].concat();
    assert_eq!(*target.written.lock().unwrap(), expected);
}

#[tokio::test]
async fn a_swapped_blob_or_manifest_stops_the_copy_before_any_parent() {
    let mut source = Memory::default();
    let (image, other) = (source.image(["a", "b"]), source.image(["c", "d"]));
    let root = Manifest::index(vec![image.descriptor()]);
    for (digest, bytes) in
        [(Digest::of(b"b"), Bytes::from("x")), (image.digest().clone(), other.to_bytes())]
    {
        source.content.insert(digest, bytes);
        let target = Memory::default();
        let error = source.copy_to(&target, &root).await.unwrap_err();
        assert!(error.to_string().contains("does not match its digest"), "{error}");
        assert!(target.written.lock().unwrap().iter().all(|(put, _)| *put == Digest::of(b"a")));
    }
}

#[tokio::test]
async fn indexes_nest_eight_deep_and_no_further() {
    let mut source = Memory::default();
    let mut root = source.image(["a", "b"]);
    for depth in 1..=9 {
        root = source.add(Manifest::index(vec![root.descriptor()]));
        assert_eq!(source.copy_to(&Memory::default(), &root).await.is_ok(), depth <= 8);
    }
}
