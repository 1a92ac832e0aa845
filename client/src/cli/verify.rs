//! `mcpdepot verify`.

use std::path::PathBuf;

use anyhow::Context as _;
use mcpdepot_manifests::Reference;
use serde_json::json;

use super::{Context, hinted};
use crate::config::short;
use crate::pull::VerifiedSignature;
use crate::trust::{TrustStore, TrustedKey, describe_claim, read_public_key};

/// Check a connector's signature, and show which name and version were signed
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot verify acme/mcp/wiki:1.2.0 --key acme.pub")]
pub(super) struct Verify {
    /// The connector to verify
    #[arg(value_name = "REF")]
    reference: Reference,
    /// The public key file [default: the keys that you trust for the connector's namespace]
    #[arg(long, value_name = "PUB")]
    key: Option<PathBuf>,
}

impl Verify {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let (puller, reference) = client.projects.in_project(&self.reference)?;
        let reference = client.config.qualify(&reference);
        let namespace = reference.repository.namespace();
        let keys = match &self.key {
            Some(file) => vec![TrustedKey::new(read_public_key(file)?, true)],
            None => TrustStore(&client.config.home).keys(&namespace)?,
        };
        if keys.is_empty() {
            return Err(hinted(
                format!("you have no trusted key for the namespace {namespace}"),
                "pass a public key with --key; the keys in a project's [trust] table are not used",
            ));
        }
        let verified = puller.verify(&reference, &keys).await;
        let VerifiedSignature { digest, key, claim } =
            verified.with_context(|| format!("{reference} is not verified"))?;
        let named = claim.repository.is_some();
        let signed_as = match named {
            true => format!("as {}", describe_claim(&claim)),
            false => "unnamed: the signature names only the digest, and no repository or version"
                .to_owned(),
        };
        let lines = [
            format!("Verified {reference}"),
            format!("Digest   {digest}"),
            format!("Signed   by {}, {signed_as}", short(&key)),
        ];
        let result = json!({
            "reference": reference,
            "digest": digest,
            "key": key,
            "named": named,
            "repository": claim.repository,
            "version": claim.version,
        });
        terminal.result(&result, lines)
    }
}
