//! A connector's arguments, variables and grants, in a form that means the same on every machine.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::Access;
use mcpdepot_manifests::connector::{
    HostError, HostPattern, Part, Permissions, Template, Token, Variable, WrittenNetwork,
    WrittenPermissions, tokens,
};
use mcpdepot_manifests::text::is_absolute_path;
use serde::Serialize;

use super::ProjectError;
use crate::run::{LaunchOptions, granted_host};
use crate::sys::{tree, with_slashes};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Setup {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// If this is set, the connector runs confined.
    pub permissions: Option<WrittenPermissions>,
    /// Whether the connector runs confined, and starts only where every rule is enforced.
    pub require_sandbox: bool,
}

/// The values of the placeholders `${home}`, `${data}` and `${project}`.
pub(crate) struct Placeholders {
    pub home: PathBuf,
    pub data: PathBuf,
    pub project: Option<PathBuf>,
}

impl Placeholders {
    const NAMES: [&str; 3] = ["project", "home", "data"];

    /// Replaces the folders' placeholders in `text`. Anything else stays as it is, except that
    /// `${env.NAME}` becomes a variable.
    fn fill(&self, text: &str) -> Result<Template, ProjectError> {
        let fill = |token| {
            let folder = match token {
                Token::Text(text) | Token::Unclosed(text) => {
                    return Ok(Part::Text(text.to_owned()));
                }
                Token::Placeholder("project") => {
                    self.project.as_ref().ok_or(ProjectError::NoProject)?
                }
                Token::Placeholder("home") => &self.home,
                Token::Placeholder("data") => &self.data,
                Token::Placeholder(other) => {
                    let variable =
                        variable_in(other).map(|name| Part::Variable { env: name.to_owned() });
                    return Ok(variable.unwrap_or_else(|| Part::Text(format!("${{{other}}}"))));
                }
            };
            Ok(Part::Text(folder.display().to_string()))
        };
        tokens(text).into_iter().map(fill).collect()
    }

    /// Returns the first unknown or unclosed placeholder in `text`. Only an argument can use a
    /// variable.
    fn unknown_in(text: &str, is_argument: bool) -> Option<String> {
        tokens(text).into_iter().find_map(|token| match token {
            Token::Placeholder(name) if is_argument && variable_in(name).is_some() => None,
            Token::Placeholder(name) if !Self::NAMES.contains(&name) => {
                Some(format!("${{{name}}}"))
            }
            Token::Unclosed(rest) => Some(rest.to_owned()),
            _ => None,
        })
    }
}

fn variable_in(placeholder: &str) -> Option<&str> {
    placeholder.strip_prefix("env.").filter(|name| Variable::is_name(name))
}

impl Setup {
    /// Returns what the connector is granted, or `None` if this setup does not confine it. The
    /// placeholders in paths are kept as text.
    pub(super) fn grants(&self) -> Option<Permissions> {
        let Some(written) = &self.permissions else {
            return self.require_sandbox.then(Permissions::default);
        };
        let host = |host: &String| Ok::<_, Infallible>(granted_host(host));
        let Ok(permissions) = written.parse(host, |path| Ok(Template::literal(path)));
        Some(permissions)
    }

    /// Returns each host. Unlike in the [`texts`](Self::texts), its placeholder is `${env.NAME}`.
    pub(crate) fn hosts(&mut self) -> impl Iterator<Item = &mut String> {
        self.permissions.iter_mut().flat_map(|grants| grants.network.hosts_mut())
    }

    /// Returns each text that can use the [`Placeholders`], starting with the arguments.
    pub(crate) fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        self.args
            .iter_mut()
            .chain(self.env.values_mut())
            .chain(self.permissions.iter_mut().flat_map(WrittenPermissions::paths_mut))
    }

    /// Validates the setup and normalizes its paths: a leading `~` becomes `${home}`, and a
    /// relative path in a grant is put under `${project}`. The error is a message for the user.
    pub(super) fn checked(mut self) -> Result<Self, String> {
        if let Some(name) = self.env.keys().find(|name| !Variable::is_name(name)) {
            return Err(format!("{name:?} is not a valid variable name"));
        }
        for host in self.hosts() {
            let invalid = |error: HostError| {
                format!("{host:?} cannot be granted: {error}; {}", error.suggestion())
            };
            *host = HostPattern::template(host).map_err(invalid)?.to_string();
        }
        let arguments = self.args.len();
        for (index, text) in self.texts().enumerate() {
            if cfg!(windows) && text.starts_with(r"~\") {
                *text = text.replace('\\', "/");
            }
            if text == "~" || text.starts_with("~/") {
                text.replace_range(..1, "${home}");
            }
            if let Some(unknown) = Placeholders::unknown_in(text, index < arguments) {
                return Err(format!(
                    "`{unknown}` is not a known placeholder; use `${{project}}`, `${{home}}` or \
                     `${{data}}`, or write `$${{` for a literal `${{`"
                ));
            }
        }
        for path in self
            .permissions
            .iter_mut()
            .flat_map(WrittenPermissions::paths_mut)
            .filter(|path| !path.starts_with('$') && !is_absolute_path(path))
        {
            *path = with_slashes(Path::new("${project}").join(&path).components().as_path());
        }
        Ok(self)
    }

    /// Rewrites the paths that the user typed so that they work on other machines, by replacing the
    /// project's folder with `${project}` and the home folder with `${home}`.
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
            *text = format!("{flag}{}", with_slashes(path.components().as_path()));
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

    /// Returns the flags that make `run` start a connector with this setup.
    pub(super) fn flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        for (name, value) in &self.env {
            flags.extend(["--env".to_owned(), format!("{name}={value}")]);
        }
        flags.extend(self.require_sandbox.then(|| "--require-sandbox".to_owned()));
        if let Some(grants) = &self.permissions {
            let is_open = grants.network == WrittenNetwork::Any(true);
            flags.push(if is_open { "--allow-network" } else { "--sandbox" }.to_owned());
            flags.extend(
                grants.network.hosts().iter().map(|host| format!("--allow-network={host}")),
            );
            for (_, flag, paths) in grants.lists() {
                flags.extend(paths.iter().flat_map(|path| [flag.to_owned(), path.clone()]));
            }
        }
        flags.extend(
            (!self.args.is_empty()).then(|| "--".to_owned()).into_iter().chain(self.args.clone()),
        );
        flags
    }

    /// Returns the access that a connector has when it is started with this setup.
    pub(super) fn applied_to(&self, mut access: Access) -> Access {
        self.grants().iter().for_each(|grants| access.grant(grants));
        self.env.iter().for_each(|(name, value)| access.set(name, value));
        access
    }

    /// Expands the placeholders, and converts the setup to launch options.
    pub(crate) fn launch_options(
        mut self,
        folders: &Placeholders,
    ) -> Result<LaunchOptions, ProjectError> {
        let args = std::mem::take(&mut self.args);
        for text in self.texts() {
            *text = folders.fill(text)?.expand(|_| OsString::new()).to_string_lossy().into_owned();
        }
        Ok(LaunchOptions {
            grants: self.grants(),
            require_sandbox: self.require_sandbox,
            project_args: args.iter().map(|text| folders.fill(text)).collect::<Result<_, _>>()?,
            variables: self.env.into_iter().map(|(name, value)| (name, value.into())).collect(),
            ..LaunchOptions::default()
        })
    }
}

/// Splits `--flag=PATH` into `--flag=` and the path. For other text, the first part is empty.
fn split_flag(text: &str) -> (&str, &Path) {
    let (flag, rest) =
        text.split_at(text.find('=').filter(|_| text.starts_with('-')).map_or(0, |at| at + 1));
    (flag, Path::new(rest))
}

/// Encodes `text` so that it contains no `$`, because each editor expands `$` in its own way.
pub(super) fn escape(text: &str) -> String {
    text.replace('%', "%25").replace("${", "%{").replace('$', "%24")
}

pub(crate) fn unescape(text: &str) -> String {
    text.replace("%24", "$").replace("%{", "${").replace("%25", "%")
}
