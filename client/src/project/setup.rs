//! A connector's arguments, variables and grants, in a form that means the same on every machine.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::Access;
use mcpdepot_manifests::connector::{
    Permissions, Template, Token, Variable, WrittenPermissions, tokens,
};
use serde::Serialize;

use super::ProjectError;
use crate::run::LaunchOptions;
use crate::sys::tree;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Setup {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// If present, it runs confined.
    pub permissions: Option<WrittenPermissions>,
}

/// What the placeholders stand for.
pub(crate) struct Placeholders {
    pub home: PathBuf,
    pub data: PathBuf,
    pub project: Option<PathBuf>,
}

impl Placeholders {
    const NAMES: [&str; 3] = ["project", "home", "data"];

    /// Replaces the placeholders in `text`. Anything that is not one of them stays as it is.
    fn expand(&self, text: &str) -> Result<String, ProjectError> {
        let expand = |token| {
            let folder = match token {
                Token::Text(text) | Token::Unclosed(text) => return Ok(text.to_owned()),
                Token::Placeholder("project") => {
                    self.project.as_ref().ok_or(ProjectError::NoProject)?
                }
                Token::Placeholder("home") => &self.home,
                Token::Placeholder("data") => &self.data,
                Token::Placeholder(other) => return Ok(format!("${{{other}}}")),
            };
            Ok(folder.display().to_string())
        };
        tokens(text).into_iter().map(expand).collect()
    }

    /// The first thing in `text` that looks like a placeholder but is not one of these.
    fn unknown_in(text: &str) -> Option<String> {
        tokens(text).into_iter().find_map(|token| match token {
            Token::Placeholder(name) if !Self::NAMES.contains(&name) => {
                Some(format!("${{{name}}}"))
            }
            Token::Unclosed(rest) => Some(rest.to_owned()),
            _ => None,
        })
    }
}

/// The same permissions, with each path taken literally.
fn literal(written: &WrittenPermissions) -> Permissions {
    let Ok(permissions) = written.parse(|path| Ok::<_, Infallible>(Template::literal(path)));
    permissions
}

impl Setup {
    pub(crate) fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        self.args
            .iter_mut()
            .chain(self.env.values_mut())
            .chain(self.permissions.iter_mut().flat_map(WrittenPermissions::paths_mut))
    }

    /// The same with `~` and relative grants spelled out, or what is wrong with it.
    pub(super) fn checked(mut self) -> Result<Self, String> {
        if let Some(name) = self.env.keys().find(|name| !Variable::is_name(name)) {
            return Err(format!("{name:?} cannot be the name of a variable"));
        }
        for text in self.texts() {
            if text == "~" || text.starts_with("~/") {
                text.replace_range(..1, "${home}");
            }
            if let Some(unknown) = Placeholders::unknown_in(text) {
                return Err(format!(
                    "`{unknown}` is none of `${{project}}`, `${{home}}` and `${{data}}`; `$${{` is a plain `${{`"
                ));
            }
        }
        for path in self
            .permissions
            .iter_mut()
            .flat_map(WrittenPermissions::paths_mut)
            .filter(|path| !path.starts_with(['/', '$']))
        {
            *path =
                Path::new("${project}").join(&path).components().as_path().display().to_string();
        }
        Ok(self)
    }

    /// Puts `${project}` and `${home}` in place of this machine's own, in the paths that were typed.
    pub(super) fn make_portable(&mut self, project: Option<&Path>, home: &Path) {
        let portable = |text: &mut String| {
            let (flag, typed) = split_flag(text);
            let path = if typed.is_absolute() {
                typed.to_owned()
            } else {
                tree::real(&Path::new(".").join(typed))
            };
            let folders = project
                .map(|project| ("${project}", project))
                .into_iter()
                .chain([("${home}", home)]);
            let with_placeholder =
                |(name, folder)| Some(Path::new(name).join(path.strip_prefix(folder).ok()?));
            let path = folders.into_iter().find_map(with_placeholder).unwrap_or(path);
            *text = format!("{flag}{}", path.components().as_path().display());
        };
        let granted = self
            .permissions
            .iter_mut()
            .flat_map(WrittenPermissions::paths_mut)
            .filter(|path| !path.starts_with(['$', '~']));
        let is_path = |text: &&mut String| {
            let (_, path) = split_flag(text);
            path.starts_with(".")
                || path.starts_with("..")
                || path.starts_with(home)
                || project.is_some_and(|project| path.starts_with(project))
        };
        self.args
            .iter_mut()
            .chain(self.env.values_mut())
            .filter(is_path)
            .chain(granted)
            .for_each(portable);
    }

    /// The flags of `run` that give it.
    pub(super) fn flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        for (name, value) in &self.env {
            flags.extend(["--env".to_owned(), format!("{name}={value}")]);
        }
        if let Some(grants) = &self.permissions {
            flags.push(if grants.network { "--allow-network" } else { "--sandbox" }.to_owned());
            for (_, flag, paths) in grants.lists() {
                flags.extend(paths.iter().flat_map(|path| [flag.to_owned(), path.clone()]));
            }
        }
        flags.extend(
            (!self.args.is_empty()).then(|| "--".to_owned()).into_iter().chain(self.args.clone()),
        );
        flags
    }

    /// The access of a connector that is started with this setup.
    pub(super) fn applied_to(&self, mut access: Access) -> Access {
        self.permissions.iter().for_each(|grants| access.grant(&literal(grants)));
        self.env.iter().for_each(|(name, value)| access.set(name, value));
        access
    }

    /// What a start gets from it.
    pub(crate) fn launch_options(
        mut self,
        folders: &Placeholders,
    ) -> Result<LaunchOptions, ProjectError> {
        for text in self.texts() {
            *text = folders.expand(text)?;
        }
        Ok(LaunchOptions {
            args: self.args.into_iter().map(Into::into).collect(),
            variables: self.env.into_iter().map(|(name, value)| (name, value.into())).collect(),
            grants: self.permissions.as_ref().map(literal),
            ..LaunchOptions::default()
        })
    }
}

/// `--flag=` if `text` starts so, and the rest as a path.
fn split_flag(text: &str) -> (&str, &Path) {
    let (flag, rest) =
        text.split_at(text.find('=').filter(|_| text.starts_with('-')).map_or(0, |at| at + 1));
    (flag, Path::new(rest))
}

/// Hosts expand `$` in their own ways, so an entry has none.
pub(super) fn escape(text: &str) -> String {
    text.replace('%', "%25").replace("${", "%{").replace('$', "%24")
}

pub(crate) fn unescape(text: &str) -> String {
    text.replace("%24", "$").replace("%{", "${").replace("%25", "%")
}
