//! `mcpdepot publish`.

mod advice;
mod flags;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use bytesize::ByteSize;
use mcpdepot_manifests::archive::{Entry, Kind};
use mcpdepot_manifests::connector::Permissions;
use mcpdepot_manifests::{Access, Digest, Reference};
use serde_json::{Value, json};

use self::flags::PackFlags;
use super::prompt::read_private_key;
use super::terminal::count;
use super::{Context, hinted, wrong_usage};
use crate::config::{Explain, short};
use crate::publish::{Advice, Input, PackOptions, Package, PublishError, Published, Push, Variant};

/// Pack an MCP server with its dependencies, check that it starts, and upload it to a registry
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpdepot publish ./wiki-server acme/mcp/wiki:1.2.0
  mcpdepot publish pypi:mcp-server-git acme/mcp/git --requires git
  mcpdepot publish acme/mcp/wiki:1.2.0 --join sha256:… sha256:…")]
pub(super) struct Publish {
    /// The server to publish: a folder, a single file, an .mcpb bundle, a description such as
    /// server.json, npm:NAME[@VERSION], pypi:NAME[==VERSION] or recipe:NAME
    #[arg(value_name = "SOURCE", required_unless_present = "join")]
    source: Option<String>,
    /// The reference to publish under, such as acme/mcp/wiki:1.2.0. With no tag, the connector's
    /// version is the tag [default: the connector's own name]
    #[arg(value_name = "REF")]
    reference: Option<String>,
    /// List the files, their sizes and the digest, without uploading anything
    #[arg(long)]
    dry_run: bool,
    /// Create the namespace as private. Fail if it already exists and is public
    #[arg(long)]
    private: bool,
    /// Sign the connector with the private key in this file
    #[arg(long, value_name = "KEY")]
    sign: Option<PathBuf>,
    /// Also attach an MCPB bundle of the connector, for editors that install bundles
    #[arg(long, requires = "source")]
    mcpb: bool,
    /// Upload one platform's variant without a tag, to combine with others later using --join
    #[arg(long)]
    no_tag: bool,
    /// Combine the variants with these digests under one tag, along with SOURCE if you give one
    #[arg(long, value_name = "DIGEST", num_args = 1.., value_delimiter = ',')]
    join: Vec<String>,
    #[command(flatten)]
    pack: PackFlags,
}

impl Publish {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let Context { client, terminal } = context;
        let (source, reference, join) = self.operands();
        let key = self.sign.as_deref().map(read_private_key).transpose()?;
        let (mut package, mut advice) = (None, Advice::default());
        if let Some(source) = source {
            let input = Input::from(&*source);
            if matches!(&input, Input::Path(path) if !path.exists()) {
                let usage = "give the folder first, as in `mcpdepot publish . acme/mcp/name:1.0.0`";
                return Err(hinted(format!("{source} is not a folder"), usage));
            }
            let options = PackOptions {
                is_partial: self.no_tag || !join.is_empty(),
                ..self.pack.try_into()?
            };
            let packed;
            (packed, advice) = client.publisher.pack_or_advise(&input, &options).await;
            let packed = packed.with_context(|| format!("cannot pack {source}"));
            package = Some(packed.map_err(|error| advice::fail(terminal, error, &advice))?);
            if advice.works && std::io::stdin().is_terminal() {
                advice::offer(&advice::print_command(terminal, &advice, None))?;
                advice = Advice::default();
            }
        }
        let package = package.as_ref();
        let reference = reference.map_or_else(|| default_reference(package), Ok)?;

        let failed = || format!("cannot publish {}", client.config.qualify(&reference));
        let namespace = reference.repository.namespace();
        let job = match self.dry_run {
            true => None,
            false => client.publisher.as_job(&reference).await.with_context(failed)?,
        };
        if job.is_some() {
            terminal.note(format!("Logged in as a trusted publisher of {namespace}."));
        }
        let publisher = job.as_ref().unwrap_or(&client.publisher);
        if self.private
            && !self.dry_run
            && publisher.ensure_private(&reference).await.with_context(failed)?
        {
            terminal.note(format!("Created the private namespace {namespace}."));
        }
        let push = Push {
            package,
            join: &join,
            no_tag: self.no_tag,
            dry_run: self.dry_run,
            sign_with: key.as_ref(),
            with_bundles: self.mcpb,
        };
        let Published { reference, digest, copied, made_namespace } = publisher
            .push(push, &reference)
            .await
            .map_err(|error| explain_library(error, &reference))
            .with_context(failed)?;
        if advice.works {
            // The version is now taken, so the better connector needs another.
            let renamed = next_build(&reference).filter(|_| !self.dry_run);
            advice::print_command(
                terminal,
                &advice,
                renamed.map(|new| (self.reference.as_deref(), new)),
            );
        }
        let variants = package.map_or(&[][..], |package| &package.variants);
        let mut result = json!({
            "reference": reference,
            "digest": digest,
            "variants": variants.iter().map(variant_json).collect::<Value>(),
        });
        let mut lines = Vec::new();
        if self.dry_run {
            let (files, listed) =
                variants.iter().take(1).flat_map(|first| &first.files).map(file).unzip();
            (result["files"], lines) = (Value::Array(files), listed);
            result["size"] = variants.iter().map(packed_size).sum::<u64>().into();
        } else {
            if made_namespace {
                terminal.note(format!(
                    "Created the public namespace {namespace}. \
                     To make it private, run `mcpdepot namespace set {namespace} --private`."
                ));
            }
            let (sent, blobs) = (ByteSize(copied.copied_bytes), count(copied.copied_blobs, "blob"));
            terminal.note(format!(
                "Sent {sent} in {blobs}; the registry had {} already.",
                copied.skipped_blobs
            ));
            if let Some(key) = &key {
                terminal
                    .note(format!("Signed with the key {}.", short(&key.public().fingerprint())));
            }
            result["copied_blobs"] = copied.copied_blobs.into();
            result["copied_bytes"] = copied.copied_bytes.into();
            result["skipped_blobs"] = copied.skipped_blobs.into();
        }
        lines.push(format!(
            "{} {reference}",
            if self.dry_run { "Would publish" } else { "Published" }
        ));
        lines.push(format!("Digest    {digest}"));
        lines.extend(variants.iter().map(summary));
        let access = package.map(|package| Access::of(package.connector())).unwrap_or_default();
        access
            .permissions
            .iter()
            .flat_map(grant_warnings)
            .for_each(|warning| client.config.reporter.warn(&warning));
        lines.extend(access.grants_in_words().map(|grants| format!("Confined  {grants}")));
        terminal.result(&result, lines)
    }

    /// Returns the source, the reference and the digests to join. `--join` consumes every word
    /// after it, so the source and the reference may be among its values.
    fn operands(&self) -> (Option<String>, Option<Reference>, Vec<Digest>) {
        let digest = |word: &String| word.rsplit('@').next()?.parse::<Digest>().ok();
        let join: Vec<Digest> = self.join.iter().filter_map(digest).collect();
        let others = self.join.iter().filter(|word| digest(word).is_none());
        let words: Vec<&String> = self.source.iter().chain(&self.reference).chain(others).collect();
        let (source, reference) = match words[..] {
            [source] if self.join.is_empty() => (Some(source), None),
            [source, reference] if join.is_empty() == self.join.is_empty() => {
                (Some(source), Some(reference))
            }
            [reference] if !join.is_empty() => (None, Some(reference)),
            _ => wrong_usage("--join needs complete digests such as sha256:…, and exactly one REF"),
        };
        let parse = |text: &String| text.parse().unwrap_or_else(|error| wrong_usage(error));
        (source.cloned(), reference.map(parse), join)
    }
}

/// Returns `reference` with build metadata added to its version, if it has a version with none.
fn next_build(reference: &Reference) -> Option<String> {
    let version = reference.tag.as_ref()?.version()?;
    version.build.is_empty().then(|| format!("{reference}+2"))
}

/// Adds a hint if the user may not publish in `library`, which is where a name with no namespace goes.
fn explain_library(error: PublishError, reference: &Reference) -> anyhow::Error {
    let name = reference.repository.name();
    match reference.repository.namespace().as_str() {
        "library" if error.is_forbidden() => hinted(
            error.full_message(),
            format!(
                "a name with no namespace goes to `library`, which is for administrators; name one, as in acme/mcp/{name}"
            ),
        ),
        _ => error.into(),
    }
}

/// Derives a reference from the connector's name. For example, `@acme/git` becomes `acme/mcp/git`.
fn default_reference(package: Option<&Package>) -> anyhow::Result<Reference> {
    let name = package.and_then(|package| package.connector().name.as_deref()).unwrap_or_default();
    // A package's name must never choose the registry.
    let reference =
        name.trim_start_matches('@').parse().ok().filter(|r: &Reference| r.registry.is_none());
    let hint = "give a reference, as in `mcpdepot publish . acme/mcp/name`";
    reference
        .ok_or_else(|| hinted("the connector has no name that can be used as a reference", hint))
}

fn packed_size(variant: &Variant) -> u64 {
    variant.manifest.blobs().map(|blob| blob.size).sum()
}

fn variant_json(variant: &Variant) -> Value {
    let connector = &variant.connector;
    json!({
        "platform": connector.platform.as_ref().map(ToString::to_string),
        "digest": variant.manifest.digest(),
        "size": packed_size(variant),
        "tried_hosts": variant.tried_hosts,
        "probed": connector.tools.is_some(),
        "tools": connector.tools.iter().flatten().map(|tool| &tool.name).collect::<Vec<_>>(),
    })
}

fn summary(variant: &Variant) -> String {
    let Variant { connector, files, deps, .. } = variant;
    let platform =
        connector.platform.as_ref().map_or("any machine".to_owned(), ToString::to_string);
    let tools = connector
        .tools
        .as_ref()
        .map_or("not probed".to_owned(), |tools| count(tools.len(), "tool"));
    let [own, dependencies] =
        [files, deps].map(|all| all.iter().filter(|entry| entry.kind != Kind::Folder).count());
    let dependencies = if dependencies > 0 {
        format!(" and {dependencies} more in its dependencies")
    } else {
        String::new()
    };
    format!(
        "For       {platform}: {tools}; {}{dependencies}, {} packed",
        count(own, "file"),
        ByteSize(packed_size(variant))
    )
}

fn file(Entry { path, kind }: &Entry) -> (Value, String) {
    let (kind, size, line) = match kind {
        Kind::Folder => ("folder", 0, format!("{:10}  {path}/", "")),
        Kind::Link { target } => ("link", 0, format!("{:10}  {path} -> {target}", "")),
        Kind::File { size, .. } => ("file", *size, format!("{:>10}  {path}", ByteSize(*size))),
    };
    (json!({ "path": path, "type": kind, "size": size }), line)
}

/// Returns a warning for each granted path that will not work on a user's machine.
fn grant_warnings(permissions: &Permissions) -> Vec<String> {
    const PARENTS_OF_OWN_FOLDERS: [&str; 6] = [
        "/home",
        "${home}",
        "${home}/.config",
        "${home}/.cache",
        "${home}/.local",
        "${home}/.local/share",
    ];
    let warning = |path: String| match Path::new(&path) {
        at if PARENTS_OF_OWN_FOLDERS.iter().any(|folder| at == Path::new(folder)) => Some(format!(
            "{path} contains mcpdepot's own folders, so this grant will be refused whenever the \
             connector starts"
        )),
        at if std::env::home_dir().is_some_and(|home| at.starts_with(home)) => Some(format!(
            "{path} is in your own home folder; write '${{home}}/…' to refer to each user's home \
             folder"
        )),
        _ => None,
    };
    permissions.paths().map(ToString::to_string).filter_map(warning).collect()
}
