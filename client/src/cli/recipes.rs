//! `mcpdepot recipes`.

use mcpdepot_manifests::Access;
use serde_json::json;

use super::Context;
use super::terminal::{or_blank, table};
use crate::publish::{RECIPES, Recipe};

/// List the popular servers that can be published from a reviewed description
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot publish recipe:github acme/mcp/github")]
pub(super) struct Recipes {
    /// Print this recipe in full
    name: Option<String>,
}

impl Recipes {
    pub(super) fn run(self, Context { terminal, .. }: &Context) -> anyhow::Result<()> {
        if let Some(name) = self.name {
            let Recipe { name, text } = Recipe::named(name.trim_start_matches("recipe:"))?;
            return terminal
                .result(&json!({ "name": name, "text": text }), text.lines().map(Into::into));
        }
        let (scratch, mut result, mut rows) = (tempfile::tempdir()?, Vec::new(), Vec::new());
        for recipe in RECIPES {
            let read = recipe.describe(scratch.path())?;
            let (package, connector) = (or_blank(&read.package), read.connector);
            let secrets = connector.env.iter().filter(|(_, variable)| variable.secret);
            result.push(json!({
                "name": recipe.name,
                "package": package,
                "description": connector.description,
                "secrets": secrets.map(|(name, _)| name).collect::<Vec<_>>(),
                "permissions": Access::of(&connector).grants(),
            }));
            rows.push([recipe.name.to_owned(), or_blank(&connector.description), package]);
        }
        terminal.result(&result, table(["RECIPE", "DESCRIPTION", "PACKAGE"], rows))?;
        terminal.note("To publish one, run `mcpdepot publish recipe:NAME NAMESPACE/mcp/NAME`.");
        Ok(())
    }
}
