//! The API types for single sign-on, groups, robots, trusted publishing and signing keys.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::{Role, Time};
use crate::signature::PublicKey;
use crate::{Digest, Group, Namespace, Username};

/// The URL of an OpenID Connect issuer, without a final slash.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct IssuerUrl(String);

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not an issuer: write `github`, `gitlab`, or an https:// URL with no query \
     (http:// is allowed only on a loopback address)"
)]
pub struct IssuerError(String);

impl IssuerUrl {
    pub fn github() -> Self {
        Self("https://token.actions.githubusercontent.com".to_owned())
    }

    pub fn gitlab() -> Self {
        Self("https://gitlab.com".to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether a secret or a key can be sent to or from `url` without being exposed on a network.
    pub fn is_secure(url: &Url) -> bool {
        url.scheme() == "https" || (url.scheme() == "http" && Self::is_loopback(url))
    }

    pub fn is_loopback(url: &Url) -> bool {
        match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        }
    }
}

impl FromStr for IssuerUrl {
    type Err = IssuerError;

    fn from_str(text: &str) -> Result<Self, IssuerError> {
        let is_plain = |url: &Url| url.query().or(url.fragment()).or(url.password()).is_none();
        match (text, Url::parse(text)) {
            ("github", _) => Ok(Self::github()),
            ("gitlab", _) => Ok(Self::gitlab()),
            (_, Ok(url)) if Self::is_secure(&url) && is_plain(&url) => {
                Ok(Self(url.as_str().trim_end_matches('/').to_owned()))
            }
            _ => Err(IssuerError(text.to_owned())),
        }
    }
}

impl TryFrom<String> for IssuerUrl {
    type Error = IssuerError;

    fn try_from(text: String) -> Result<Self, IssuerError> {
        text.parse()
    }
}

impl fmt::Display for IssuerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A person at an identity provider.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    pub issuer: IssuerUrl,
    pub subject: String,
    /// When the account is suspended, unless the provider confirms the person again. It is absent
    /// if an administrator made the link, and the person has not signed in since.
    pub confirmed_until: Option<Time>,
}

/// Names the identity to link to an account.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IdentityChoice {
    Subject(String),
    /// The identity that this other account has.
    From(Username),
}

/// A client's request to log in, which a person has yet to confirm in a browser.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DeviceLogin {
    /// The client's secret, with which it collects the login.
    pub device_code: String,
    /// The code that the person confirms.
    pub user_code: String,
    pub expires_at: Time,
}

/// The path of the page on which a person confirms a [`DeviceLogin`].
pub const DEVICE_PAGE: &str = "/login/device";

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeviceCode {
    pub device_code: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RefreshToken {
    pub refresh_token: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AccessToken {
    pub access_token: String,
    /// Its lifetime, in seconds.
    pub expires_in: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GroupMember {
    pub group: Group,
    pub user: Username,
    /// Whether the identity provider put the user in the group, and not an administrator.
    pub from_provider: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GroupChange {
    pub group: Group,
    pub users: BTreeSet<Username>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRobot {
    /// The robot's own name. Its account is named `NAMESPACE__NAME`.
    pub name: Username,
    pub role: Role,
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub expires_in: Option<std::time::Duration>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Robot {
    pub user: Username,
    pub role: Option<Role>,
    pub last_used_at: Option<Time>,
}

/// Which CI jobs may publish to a namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PublisherRule {
    pub issuer: IssuerUrl,
    /// The value that each claim must have. A value that ends in `*` matches any ending.
    pub claims: BTreeMap<String, String>,
    /// A claim whose value the first job will add to `claims`.
    #[serde(default)]
    pub pin: Option<String>,
}

impl PublisherRule {
    /// The rule for the runs of one workflow file in a GitHub repository, on any branch or tag. It
    /// pins the owner's id, because someone else can take a name that its owner has given up.
    pub fn github(repository: &str, workflow: &str) -> Self {
        let workflow = format!("{repository}/.github/workflows/{workflow}@refs/*");
        Self {
            issuer: IssuerUrl::github(),
            claims: [("repository".into(), repository.into()), ("workflow_ref".into(), workflow)]
                .into(),
            pin: Some("repository_owner_id".to_owned()),
        }
    }

    /// Like [`Self::github`], for the pipelines of a GitLab project.
    pub fn gitlab(project: &str) -> Self {
        Self {
            issuer: IssuerUrl::gitlab(),
            claims: [("project_path".into(), project.into())].into(),
            pin: Some("namespace_id".to_owned()),
        }
    }

    /// Adds a claim, which takes the place of a pin of the same name.
    pub fn add_claim(&mut self, name: &str, value: &str) -> Result<(), String> {
        self.pin.take_if(|pin| pin == name);
        match self.claims.insert(name.to_owned(), value.to_owned()) {
            Some(_) => {
                Err(format!("the claim {name} is set twice; add one publisher for each value"))
            }
            None => Ok(()),
        }
    }

    /// Each claim that a job must have, as `KEY=VALUE`.
    pub fn conditions(&self) -> Vec<String> {
        let claims = self.claims.iter().map(|(name, value)| format!("{name}={value}"));
        claims.chain(self.pin.iter().map(|name| format!("{name}=(as in the first job)"))).collect()
    }

    /// Reads the path of a GitHub repository or of a GitLab project.
    pub fn parse_path(text: &str) -> Result<String, &'static str> {
        let is_name = |part: &str| {
            !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        let is_path = text.contains('/') && text.split('/').all(is_name);
        is_path.then(|| text.to_owned()).ok_or("expected a path such as acme/wiki, with no host")
    }

    pub fn parse_workflow(text: &str) -> Result<String, &'static str> {
        let file = text.strip_prefix(".github/workflows/").unwrap_or(text);
        let is_file = (file.ends_with(".yml") || file.ends_with(".yaml")) && !file.contains('/');
        is_file.then(|| file.to_owned()).ok_or("expected the name of a file, such as release.yml")
    }

    pub fn parse_claim(text: &str) -> Result<(String, String), &'static str> {
        let (name, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
        Ok((name.to_owned(), value.to_owned()))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TrustedPublisher {
    pub id: String,
    pub namespace: Namespace,
    #[serde(flatten)]
    pub rule: PublisherRule,
}

/// A public key with which a namespace says that it signs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SigningKey {
    pub name: String,
    pub fingerprint: Digest,
    /// The key in PEM form.
    #[schemars(with = "String")]
    pub key: PublicKey,
}

impl SigningKey {
    pub fn new(name: String, key: PublicKey) -> Self {
        Self { name, fingerprint: key.fingerprint(), key }
    }

    /// Reads a key's name. Pages show it as the signer, so it may not be able to imitate other text.
    pub fn parse_name(text: &str) -> Result<String, &'static str> {
        let is_name = text.len() <= 40
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        let why = "a key's name has up to 40 letters, digits, dots, dashes and underscores, and starts with a letter or a digit";
        is_name.then(|| text.to_owned()).ok_or(why)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSigningKey {
    pub name: String,
    /// The key in PEM form.
    #[schemars(with = "String")]
    pub key: PublicKey,
}

/// A CI job's request for a token.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobLogin {
    pub id_token: String,
    pub namespace: Namespace,
}

/// The CI job that published a version, as its issuer described it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Build {
    pub issuer: IssuerUrl,
    pub subject: String,
    pub repository: Option<String>,
    pub commit: Option<String>,
    pub workflow: Option<String>,
}

impl Build {
    /// The facts that are known, each with its label.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let all = [
            ("Built from", Some(self.repository.as_ref().unwrap_or(&self.subject))),
            ("Commit", self.commit.as_ref()),
            ("Workflow", self.workflow.as_ref()),
            ("CI issuer", Some(&self.issuer.0)),
        ];
        all.into_iter().filter_map(|(label, value)| Some((label, value?.clone()))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_issuer_is_a_preset_or_a_secure_url() {
        let parse = |text: &str| text.parse::<IssuerUrl>().ok().map(|issuer| issuer.0);
        for (text, expected) in [
            ("gitlab", Some("https://gitlab.com")),
            ("https://ID.example.com/realms/Acme/", Some("https://id.example.com/realms/Acme")),
            ("http://[::1]:9", Some("http://[::1]:9")),
            ("http://id.example.com", None),
            ("http://localhost.example.com", None),
            ("https://id.example.com?tenant=a", None),
            ("id.example.com", None),
        ] {
            assert_eq!(parse(text).as_deref(), expected, "{text}");
        }
    }
}
