//! `mcpdepot namespace publisher`.

use mcpdepot_manifests::Namespace;
use mcpdepot_manifests::api::{IssuerUrl, PublisherRule, TrustedPublisher};

use crate::account::{Account, github_rule, gitlab_rule};
use crate::cli::terminal::table;
use crate::cli::{Context, token, wrong_usage};

/// Choose which CI jobs may publish to a namespace with no stored token
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot namespace publisher list acme")]
pub(in crate::cli) enum Publisher {
    /// Let the CI jobs that have certain claims in their ID token publish to a namespace
    #[command(after_help = "Examples:
  mcpdepot namespace publisher add acme --github acme/wiki --workflow release.yml
  mcpdepot namespace publisher add acme --gitlab acme/wiki --claim ref_protected=true
  mcpdepot namespace publisher add acme --issuer https://ci.example.com --claim sub=wiki")]
    Add {
        /// The namespace
        name: Namespace,
        #[command(flatten)]
        rule: Box<RuleFlags>,
    },
    /// List a namespace's trusted publishers
    #[command(after_help = "Example: mcpdepot namespace publisher list acme")]
    List {
        /// The namespace
        name: Namespace,
    },
    /// Remove a trusted publisher, and revoke the tokens of its jobs
    #[command(after_help = "Example: mcpdepot namespace publisher remove acme ID")]
    Remove {
        /// The namespace
        name: Namespace,
        /// The publisher's ID, as `namespace publisher list` shows it
        #[arg(value_parser = token::id)]
        id: String,
    },
}

#[derive(clap::Args)]
pub(in crate::cli) struct RuleFlags {
    /// Trust a workflow of this repository on GitHub
    #[arg(long, value_name = "OWNER/REPO", value_parser = path, requires = "workflow", group = "preset")]
    github: Option<String>,
    /// The workflow's file in .github/workflows/, such as release.yml
    #[arg(long, value_name = "FILE", value_parser = workflow, requires = "github")]
    workflow: Option<String>,
    /// Trust the pipelines of this project on GitLab, such as acme/tools/wiki
    #[arg(long, value_name = "PROJECT", value_parser = path, group = "preset")]
    gitlab: Option<String>,
    /// The numeric id of the repository's owner, or of the project's group [default: the id that
    /// the first job to publish has]
    #[arg(long, value_name = "ID", requires = "preset")]
    owner_id: Option<u64>,
    /// The issuer of the ID tokens. With --github or --gitlab, this names a server of your own
    #[arg(long, value_name = "URL", required_unless_present = "preset")]
    issuer: Option<IssuerUrl>,
    /// A claim that the job must have. A value that ends in * matches any ending
    #[arg(long = "claim", value_name = "KEY=VALUE", value_parser = claim, num_args = 1..)]
    claims: Vec<(String, String)>,
}

fn path(text: &str) -> Result<String, &'static str> {
    let is_name = |part: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let is_path = text.contains('/') && text.split('/').all(is_name);
    is_path.then(|| text.to_owned()).ok_or("expected a path such as acme/wiki, with no host")
}

fn workflow(text: &str) -> Result<String, &'static str> {
    let file = text.strip_prefix(".github/workflows/").unwrap_or(text);
    let is_file = (file.ends_with(".yml") || file.ends_with(".yaml")) && !file.contains('/');
    is_file.then(|| file.to_owned()).ok_or("expected the name of a file, such as release.yml")
}

fn claim(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl RuleFlags {
    fn rule(self) -> PublisherRule {
        let github = self.github.zip(self.workflow).map(|(path, file)| github_rule(&path, &file));
        let mut rule = match (github.or(self.gitlab.as_deref().map(gitlab_rule)), self.issuer) {
            (Some(preset), None) => preset,
            (Some(preset), Some(issuer)) => PublisherRule { issuer, ..preset },
            (None, issuer) => PublisherRule {
                issuer: issuer.expect("clap requires an issuer or a preset"),
                claims: Default::default(),
                pin: None,
            },
        };
        let owner = rule.pin.clone().zip(self.owner_id.map(|id| id.to_string()));
        for (name, value) in self.claims.into_iter().chain(owner) {
            rule.pin.take_if(|pin| *pin == name);
            if rule.claims.insert(name.clone(), value).is_some() {
                wrong_usage(format!(
                    "the claim {name} is set twice; add one publisher for each value"
                ));
            }
        }
        rule
    }
}

impl Publisher {
    pub(super) async fn run(
        self,
        Context { terminal, .. }: &Context,
        account: &Account,
    ) -> anyhow::Result<()> {
        match self {
            Self::Add { name, rule } => {
                let added = account.add_publisher(&name, &rule.rule()).await?;
                terminal.result(&added, lines([&added]))
            }
            Self::List { name } => {
                let all = account.publishers(&name).await?;
                terminal.result(&all, lines(&all))
            }
            Self::Remove { name, id } => {
                let removed = account.remove_publisher(&name, &id).await?;
                terminal.result(&removed, [format!("Removed the publisher {id}")])
            }
        }
    }
}

fn lines<'a>(publishers: impl IntoIterator<Item = &'a TrustedPublisher>) -> Vec<String> {
    let row = |TrustedPublisher { id, rule, .. }: &TrustedPublisher| {
        let claims = rule.claims.iter().map(|(name, value)| format!("{name}={value}"));
        let pin = rule.pin.iter().map(|name| format!("{name}=(as in the first job)"));
        [id.clone(), rule.issuer.to_string(), claims.chain(pin).collect::<Vec<_>>().join(" ")]
    };
    table(["ID", "ISSUER", "CLAIMS"], publishers.into_iter().map(row))
}
