//! Recipes: reviewed descriptions of popular servers, which are built into mcpdepot.
//!
//! Each file in `client/recipes/` is a `connector.toml`, with an optional last table `[recipe]` for
//! what would otherwise be flags of `publish`.

use std::collections::BTreeMap;
use std::path::Path;

use mcpdepot_manifests::Limits;
use mcpdepot_manifests::describe::{CONNECTOR_TOML, Description};
use mcpdepot_manifests::text::{TextFile, closest};
use serde::Deserialize;

use super::error::{PublishError, Result};
use super::options::PackOptions;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Recipe {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! recipes {
    ($($name:literal)*) => {
        &[$(Recipe { name: $name, text: include_str!(concat!("../../recipes/", $name, ".toml")) }),*]
    };
}

pub(crate) const RECIPES: &[Recipe] = recipes!(
    "airtable" "arxiv" "atlassian" "aws-docs" "brave-search" "chrome-devtools" "context7"
    "duckduckgo" "elasticsearch" "everything" "exa" "excel" "fetch" "figma" "filesystem" "firecrawl"
    "git" "github" "gitlab" "hubspot" "linear" "memory" "notion" "perplexity" "playwright"
    "postgres" "redis" "sentry" "sequential-thinking" "slack" "sqlite" "supabase" "tavily" "time"
    "todoist" "wikipedia"
);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Flags {
    with: Vec<String>,
    no_lock: bool,
    probe_env: BTreeMap<String, String>,
}

impl Recipe {
    pub(crate) fn named(name: &str) -> Result<Self> {
        RECIPES.iter().find(|recipe| recipe.name == name).copied().ok_or_else(|| {
            let suggestion = closest(name, RECIPES.iter().map(|recipe| recipe.name));
            PublishError::NoRecipe { name: name.to_owned(), suggestion }
        })
    }

    /// Returns the text of its `connector.toml`, and that of its `[recipe]` table.
    fn parts(self) -> (&'static str, &'static str) {
        self.text.split_once("\n[recipe]\n").unwrap_or((self.text, ""))
    }

    /// Writes its `connector.toml` into the empty `folder`, and reads that.
    pub(crate) fn describe(self, folder: &Path) -> Result<Description> {
        fs_err::write(folder.join(CONNECTOR_TOML), self.parts().0)?;
        Ok(Description::read(folder, &Limits::default())?)
    }

    /// Adds its flags to `options`. Those that the user gave take precedence.
    pub(super) fn add_flags(self, options: &mut PackOptions) -> Result<()> {
        let file = TextFile { path: self.name.into(), text: self.parts().1.to_owned() };
        let Flags { with, no_lock, probe_env } = file.toml()?;
        options.install.with.extend(with);
        options.no_lock |= no_lock;
        for (name, value) in probe_env {
            options.probe.variables.entry(name).or_insert(value.into());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_is_a_recipe_that_pins_its_package_and_says_where_to_get_each_secret() {
        let files = Path::new(env!("CARGO_MANIFEST_DIR")).join("client/recipes").read_dir();
        assert_eq!(files.unwrap().count(), RECIPES.len());
        for recipe in RECIPES {
            recipe.add_flags(&mut PackOptions::default()).unwrap();
            let Description { package, connector, .. } =
                recipe.describe(tempfile::tempdir().unwrap().path()).unwrap();
            let spec = package.unwrap().spec;
            let version = spec.rsplit(['@', '=']).next().unwrap();
            assert!(version.parse::<semver::Version>().is_ok(), "{spec}");
            let mut secrets = connector.env.values().filter(|variable| variable.secret);
            assert!(secrets.all(|secret| secret.description.is_some()), "{spec}");
            assert!(connector.description.is_some(), "{spec}");
        }
    }
}
