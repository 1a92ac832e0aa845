//! `mcpdepot publish`.

use std::path::PathBuf;

use anyhow::Context as _;
use bytesize::ByteSize;
use mcpdepot_manifests::archive::{Entry, Kind};
use serde_json::json;

use super::terminal::count;
use super::{Context, hinted};
use crate::{PackOptions, Package, Reference};

/// Pack a folder and push it to a registry
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot publish ./wiki-server acme/mcp/wiki:1.2.0")]
pub(super) struct Publish {
    /// The connector's folder
    #[arg(value_name = "SOURCE")]
    folder: PathBuf,
    /// Where to publish it. With no tag, its version is used; with no REF, its name too
    #[arg(value_name = "REF")]
    reference: Option<Reference>,
    /// List what would ship, with sizes and the digest, and push nothing
    #[arg(long)]
    dry_run: bool,
    /// Create the namespace private, and refuse one that is public
    #[arg(long)]
    private: bool,
    /// Ship files that hold a private key
    #[arg(long)]
    allow_private_keys: bool,
}

impl Publish {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let Context { client, terminal } = context;
        if !self.folder.is_dir() {
            let usage = "give the folder first, as in `mcpdepot publish . acme/mcp/name:1.0.0`";
            return Err(hinted(format!("{} is not a folder", self.folder.display()), usage));
        }
        let options = PackOptions { allow_private_keys: self.allow_private_keys };
        let package = client.pack(&self.folder, options).await;
        let package = package.with_context(|| format!("cannot pack {}", self.folder.display()))?;
        let reference = self.reference.map_or_else(|| own_reference(&package), Ok)?;
        let (reference, _) = client.destination(&package, &reference)?;
        if self.dry_run {
            return list(context, &package, &reference);
        }

        let failed = || format!("cannot publish {reference}");
        let namespace = reference.repository.namespace();
        if self.private && client.ensure_private(&reference).await.with_context(failed)? {
            terminal.note(format!("Created the private namespace {namespace}."));
        }
        let published = client.publish(&package, &reference).await.with_context(failed)?;
        if published.made_namespace {
            terminal.note(format!(
                "Created the public namespace {namespace}. \
                 `mcpdepot namespace set {namespace} --private` hides it."
            ));
        }
        let (digest, copied) = (&published.digest, published.copied);
        terminal.note(format!(
            "Sent {} in {}; the registry had {} already.",
            ByteSize(copied.copied_bytes),
            count(copied.copied_blobs, "blob"),
            copied.skipped_blobs
        ));
        let result = json!({
            "reference": reference,
            "digest": digest,
            "copied_blobs": copied.copied_blobs,
            "copied_bytes": copied.copied_bytes,
            "skipped_blobs": copied.skipped_blobs,
        });
        terminal.result(&result, [format!("Published {reference}"), format!("Digest    {digest}")])
    }
}

/// The reference that a connector's own name spells, as `@acme/git` does `acme/mcp/git`.
fn own_reference(package: &Package) -> anyhow::Result<Reference> {
    let name = package.connector().name.as_deref().unwrap_or_default();
    // A package's name must never choose the registry.
    let reference =
        name.trim_start_matches('@').parse().ok().filter(|r: &Reference| r.registry.is_none());
    let hint = "give a reference, as in `mcpdepot publish . acme/mcp/name`";
    reference.ok_or_else(|| hinted("the folder's files give no name to publish it under", hint))
}

fn list(
    Context { terminal, .. }: &Context,
    package: &Package,
    reference: &Reference,
) -> anyhow::Result<()> {
    let (mut files, mut lines, mut total) = (Vec::new(), Vec::new(), 0);
    for Entry { path, kind } in &package.entries {
        let (kind, size, line) = match kind {
            Kind::Folder => ("folder", 0, format!("{:10}  {path}/", "")),
            Kind::Link { target } => ("link", 0, format!("{:10}  {path} -> {target}", "")),
            Kind::File { size, .. } => ("file", *size, format!("{:>10}  {path}", ByteSize(*size))),
        };
        files.push(json!({ "path": path, "type": kind, "size": size }));
        lines.push(line);
        total += size;
    }
    let (digest, packed) = (package.digest(), package.manifest.blobs().map(|blob| blob.size).sum());
    lines.extend([
        format!("Would publish {reference}: {}, {} packed", ByteSize(total), ByteSize(packed)),
        format!("Digest {digest}"),
    ]);
    let result =
        json!({ "reference": reference, "digest": digest, "size": packed, "files": files });
    terminal.result(&result, lines)
}
