//! `mcpdepot namespace publisher`.

use mcpdepot_manifests::Namespace;
use mcpdepot_manifests::api::{IssuerUrl, PublisherRule, TrustedPublisher};

use crate::account::Account;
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
    #[arg(long, value_name = "OWNER/REPO", value_parser = PublisherRule::parse_path, requires = "workflow", group = "preset")]
    github: Option<String>,
    /// The workflow's file in .github/workflows/, such as release.yml
    #[arg(long, value_name = "FILE", value_parser = PublisherRule::parse_workflow, requires = "github")]
    workflow: Option<String>,
    /// Trust the pipelines of this project on GitLab, such as acme/tools/wiki
    #[arg(long, value_name = "PROJECT", value_parser = PublisherRule::parse_path, group = "preset")]
    gitlab: Option<String>,
    /// The numeric id of the repository's owner, or of the project's group [default: the id that
    /// the first job to publish has]
    #[arg(long, value_name = "ID", requires = "preset")]
    owner_id: Option<u64>,
    /// The issuer of the ID tokens. With --github or --gitlab, this names a server of your own
    #[arg(long, value_name = "URL", required_unless_present = "preset")]
    issuer: Option<IssuerUrl>,
    /// A claim that the job must have. A value that ends in * matches any ending
    #[arg(long = "claim", value_name = "KEY=VALUE", value_parser = PublisherRule::parse_claim, num_args = 1..)]
    claims: Vec<(String, String)>,
}

impl RuleFlags {
    fn rule(self) -> PublisherRule {
        let github =
            self.github.zip(self.workflow).map(|(path, file)| PublisherRule::github(&path, &file));
        let mut rule =
            match (github.or(self.gitlab.as_deref().map(PublisherRule::gitlab)), self.issuer) {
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
            rule.add_claim(&name, &value).unwrap_or_else(|why| wrong_usage(why));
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
        [id.clone(), rule.issuer.to_string(), rule.conditions().join(" ")]
    };
    table(["ID", "ISSUER", "CLAIMS"], publishers.into_iter().map(row))
}
