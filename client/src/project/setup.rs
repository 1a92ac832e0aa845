//! A connector's arguments, variables and grants, in a form that means the same on every machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use mcpdepot_manifests::Access;
use mcpdepot_manifests::connector::{Permissions, Template, Variable};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::ProjectError;
use crate::run::LaunchOptions;
use crate::sys::tree;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\$\{|\$\{([^}]*)\}?").expect("the pattern is a constant"));

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Setup {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// If present, it runs confined.
    pub permissions: Option<Grants>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table with `network`, `read`, `write` and `sockets`"
)]
pub(crate) struct Grants {
    pub network: bool,
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub sockets: Vec<String>,
}

/// What the placeholders stand for.
pub(crate) struct Placeholders {
    pub home: PathBuf,
    pub data: PathBuf,
    pub project: Option<PathBuf>,
}

impl Grants {
    /// Each list, with its key and its flag.
    pub(super) fn lists(&self) -> [(&'static str, &'static str, &Vec<String>); 3] {
        [
            ("read", "--allow-read", &self.read),
            ("write", "--allow-write", &self.write),
            ("sockets", "--allow-socket", &self.sockets),
        ]
    }

    /// The same grants, with each path taken as it is written.
    fn literal(&self) -> Permissions {
        let mut permissions = Permissions::default();
        [permissions.read, permissions.write, permissions.sockets] = self
            .lists()
            .map(|(.., paths)| paths.iter().map(|path| Template::literal(path)).collect());
        permissions.network = self.network;
        permissions
    }

    fn paths(&mut self) -> impl Iterator<Item = &mut String> {
        self.read.iter_mut().chain(&mut self.write).chain(&mut self.sockets)
    }
}

impl Setup {
    pub(crate) fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        self.args
            .iter_mut()
            .chain(self.env.values_mut())
            .chain(self.permissions.iter_mut().flat_map(Grants::paths))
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
            let known = ["$${", "${home}", "${data}", "${project}"];
            if let Some(unknown) =
                PLACEHOLDER.find_iter(text).find(|found| !known.contains(&found.as_str()))
            {
                return Err(format!(
                    "`{}` is none of `${{project}}`, `${{home}}` and `${{data}}`; `$${{` is a plain `${{`",
                    unknown.as_str()
                ));
            }
        }
        for path in self
            .permissions
            .iter_mut()
            .flat_map(Grants::paths)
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
            let (flag, typed) = after_flag(text);
            let path = if typed.is_absolute() {
                typed.to_owned()
            } else {
                tree::real(&Path::new(".").join(typed))
            };
            let folders = project
                .map(|project| ("${project}", project))
                .into_iter()
                .chain([("${home}", home)]);
            let within =
                |(name, folder)| Some(Path::new(name).join(path.strip_prefix(folder).ok()?));
            let path = folders.into_iter().find_map(within).unwrap_or(path);
            *text = format!("{flag}{}", path.components().as_path().display());
        };
        let granted = self
            .permissions
            .iter_mut()
            .flat_map(Grants::paths)
            .filter(|path| !path.starts_with(['$', '~']));
        let is_path = |text: &&mut String| {
            let (_, path) = after_flag(text);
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
        self.permissions.iter().for_each(|grants| access.grant(&grants.literal()));
        self.env.iter().for_each(|(name, value)| access.set(name, value));
        access
    }

    /// What a start gets from it.
    pub(crate) fn given(mut self, folders: &Placeholders) -> Result<LaunchOptions, ProjectError> {
        for text in self.texts() {
            let mut is_lost = false;
            let value = |found: &Captures<'_>| match found.get(1).map(|name| name.as_str()) {
                Some("home") => folders.home.display().to_string(),
                Some("data") => folders.data.display().to_string(),
                Some("project") => {
                    is_lost = folders.project.is_none();
                    folders.project.clone().unwrap_or_default().display().to_string()
                }
                Some(_) => found[0].to_owned(),
                None => "${".to_owned(),
            };
            *text = PLACEHOLDER.replace_all(text, value).into_owned();
            if is_lost {
                return Err(ProjectError::NoProject);
            }
        }
        Ok(LaunchOptions {
            args: self.args.into_iter().map(Into::into).collect(),
            variables: self.env.into_iter().map(|(name, value)| (name, value.into())).collect(),
            grants: self.permissions.as_ref().map(Grants::literal),
            ..LaunchOptions::default()
        })
    }
}

/// `--flag=` if `text` starts so, and the rest as a path.
fn after_flag(text: &str) -> (&str, &Path) {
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
