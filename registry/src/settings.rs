//! What an operator can set. The settings file has exactly these keys.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use ipnet::IpNet;
use mcpdepot_manifests::api::IssuerUrl;
use mcpdepot_manifests::{Group, Limits, Registry};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer};
use url::Url;

/// How a server runs.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The address to listen on.
    pub listen: SocketAddr,
    /// The data folder, if not the usual one.
    pub data: Option<PathBuf>,
    /// A PostgreSQL database, in place of SQLite in the data folder.
    pub database: Option<DatabaseUrl>,
    /// `s3://BUCKET/PREFIX`, in place of the data folder for blobs.
    pub storage: Option<String>,
    /// Whether to ask the cloud provider's instance metadata for credentials when
    /// `AWS_ACCESS_KEY_ID` is not set.
    pub instance_credentials: bool,
    /// Whether to redirect blob downloads to a presigned URL in the bucket.
    pub redirect: bool,
    /// The address at which clients reach the server, if that is not the one it listens on.
    pub public_url: Option<Registry>,
    /// The registry that this one is a pull-through cache of.
    pub upstream: Option<Registry>,
    /// A file that holds a token for the upstream, or `USER:PASSWORD`.
    pub upstream_token_file: Option<PathBuf>,
    /// How long a cached tag is served before the upstream is asked about it again.
    #[serde(with = "humantime_serde")]
    pub upstream_recheck: Duration,
    /// How much content from the upstream is kept.
    pub upstream_cache_size: ByteSize,
    /// Whether even reading needs a login. If the operator does not say, only the backup of a
    /// private registry is private.
    pub private: Option<bool>,
    /// Whether every caller is treated as the administrator. This is too dangerous to leave in a
    /// file, so only a flag can set it.
    #[serde(skip)]
    pub no_auth: bool,
    /// The proxies whose `X-Forwarded-*` headers are trusted.
    #[serde(deserialize_with = "networks")]
    pub trusted_proxies: Vec<IpNet>,
    /// The certificate to serve HTTPS with.
    pub tls: Option<Tls>,
    /// How log lines are written.
    pub log_format: LogFormat,
    /// How long a connection may go without progress.
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
    /// How many connections may be open at once.
    pub max_connections: NonZeroU32,
    /// How many of those may be from one address, unless that is a trusted proxy's.
    pub connections_per_address: Option<NonZeroU32>,
    /// How many requests one address may make in a second.
    pub requests_per_second: Option<NonZeroU32>,
    /// How long requests under way get to finish after SIGTERM.
    #[serde(with = "humantime_serde")]
    pub drain_timeout: Duration,
    /// The time between garbage collections; zero turns the schedule off.
    #[serde(with = "humantime_serde")]
    pub gc_interval: Duration,
    /// How long unreferenced content and unfinished uploads are kept.
    #[serde(with = "humantime_serde")]
    pub gc_grace: Duration,
    /// The storage quota for namespaces that have none of their own.
    pub default_quota: Option<ByteSize>,
    /// How many uploads one user may have open.
    pub open_uploads: u32,
    /// How many logins from one address may fail in a minute.
    pub failed_logins: u32,
    /// How many unknown keys may wait for approval.
    pub pending_keys: u32,
    /// Who may create a namespace.
    pub namespace_creators: Creators,
    /// The identity provider through which people sign in.
    pub oidc: Option<Oidc>,
    /// The group whose members are administrators.
    pub admin_group: Option<Group>,
    /// The issuers whose ID tokens a CI job may publish with.
    pub ci_issuers: Vec<IssuerUrl>,
    /// How long after its creation any token expires at the latest.
    #[serde(with = "humantime_serde")]
    pub max_token_lifetime: Option<Duration>,
    /// The addresses of zips of OSV records to import.
    #[serde(deserialize_with = "web_addresses")]
    pub advisory_urls: Vec<Url>,
    /// The time between two imports from those addresses.
    #[serde(with = "humantime_serde")]
    pub advisory_interval: Duration,
    /// Whether to refuse a new version that contains a package which is known to be malware.
    pub refuse_malware: bool,
    /// How long the record of who fetched a manifest is kept; zero keeps no record.
    #[serde(with = "humantime_serde")]
    pub pull_retention: Duration,
    /// The embedding model with which search also ranks by meaning: a folder, or a name on a model
    /// hub.
    pub search_model: Option<String>,
    /// The limits on an artifact's size and contents.
    pub limits: Limits,
}

/// An OpenID Connect provider, and how this registry uses it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Oidc {
    /// The provider's URL.
    pub issuer: IssuerUrl,
    /// The id under which this registry is registered there.
    pub client_id: String,
    /// The secret that goes with the id.
    pub client_secret: Option<SecretString>,
    /// The scopes to request besides `openid`, if not the usual ones that the provider supports.
    pub scopes: Option<Vec<String>>,
    /// The parameters to add to an authorization request, if not the usual ones.
    pub parameters: Option<BTreeMap<String, String>>,
    /// The claim that lists a person's groups.
    #[serde(default = "Oidc::groups_claim")]
    pub groups_claim: String,
    /// The claim from which a new account gets its name.
    #[serde(default = "Oidc::username_claim")]
    pub username_claim: String,
    /// How often the provider is asked whether each person is still there, and in which groups.
    #[serde(default = "minutes::<10>", with = "humantime_serde")]
    pub recheck: Duration,
    /// How much longer a person keeps their access while the provider gives no answer.
    #[serde(default = "minutes::<{ 4 * 60 }>", with = "humantime_serde")]
    pub outage_grace: Duration,
    /// How long a client stays logged in.
    #[serde(default = "minutes::<{ 30 * 24 * 60 }>", with = "humantime_serde")]
    pub login_lifetime: Duration,
    /// How long each of a client's access tokens lasts.
    #[serde(default = "minutes::<60>", with = "humantime_serde")]
    pub access_token_lifetime: Duration,
}

impl Oidc {
    fn groups_claim() -> String {
        "groups".to_owned()
    }

    fn username_claim() -> String {
        "preferred_username".to_owned()
    }
}

fn minutes<const COUNT: u64>() -> Duration {
    Duration::from_mins(COUNT)
}

/// Who may create a namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Creators {
    /// Any user, by being the first to push to it.
    Anyone,
    /// Only administrators.
    Admins,
}

/// A `postgres://` URL. It may hold a password, so it is never shown.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct DatabaseUrl(SecretString);

impl DatabaseUrl {
    pub(crate) fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl TryFrom<String> for DatabaseUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_one =
            Url::parse(&text).is_ok_and(|url| ["postgres", "postgresql"].contains(&url.scheme()));
        is_one.then_some(Self(text.into())).ok_or("write the database as postgres://USER:PASSWORD@HOST/NAME, with any / ? # in the password percent-encoded")
    }
}

/// The PEM files of a TLS certificate.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// The certificate, followed by its chain.
    pub certificate: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

/// How log lines are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    /// `key=value` pairs.
    Text,
    /// One JSON object a line.
    Json,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 5750).into(),
            data: None,
            database: None,
            storage: None,
            instance_credentials: false,
            redirect: false,
            public_url: None,
            upstream: None,
            upstream_token_file: None,
            upstream_recheck: Duration::from_mins(1),
            upstream_cache_size: ByteSize::gib(50),
            private: None,
            no_auth: false,
            trusted_proxies: Vec::new(),
            tls: None,
            log_format: LogFormat::Text,
            idle_timeout: Duration::from_secs(30),
            max_connections: const { NonZeroU32::new(10_000).expect("this is not zero") },
            connections_per_address: None,
            requests_per_second: None,
            drain_timeout: Duration::from_secs(30),
            gc_interval: Duration::from_hours(6),
            gc_grace: Duration::from_hours(24),
            default_quota: None,
            open_uploads: 100,
            failed_logins: 20,
            pending_keys: 100,
            namespace_creators: Creators::Anyone,
            oidc: None,
            admin_group: None,
            ci_issuers: Vec::new(),
            max_token_lifetime: None,
            advisory_urls: Vec::new(),
            advisory_interval: Duration::from_hours(1),
            refuse_malware: false,
            pull_retention: Duration::from_hours(90 * 24),
            search_model: None,
            limits: Limits::default(),
        }
    }
}

impl Settings {
    pub(crate) fn is_private(&self) -> bool {
        self.private == Some(true)
    }

    pub(crate) fn is_proxy(&self, address: IpAddr) -> bool {
        self.trusted_proxies.iter().any(|network| network.contains(&address))
    }

    /// The address that a key's signature or an ID token has to name. It never comes from the
    /// request, because another registry could be relaying a login that was meant for it.
    pub(crate) fn own_url(&self) -> Registry {
        self.public_url.clone().unwrap_or_else(|| self.local_url())
    }

    /// The address at which this machine reaches the server directly.
    pub(crate) fn local_url(&self) -> Registry {
        let mut address = self.listen;
        if address.ip().is_unspecified() {
            address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
        }
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", SocketAddr::new(address.ip(), address.port()));
        url.parse().expect("a socket's address is a registry's address")
    }

    /// Reads `10.0.0.0/8`, or a single address.
    pub fn network(text: &str) -> Result<IpNet, String> {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network
            .map_err(|_| format!("{text:?} is not an IP address or a network such as 10.0.0.0/8"))
    }
}

fn networks<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<IpNet>, D::Error> {
    let texts = Vec::<String>::deserialize(from)?;
    texts.iter().map(|text| Settings::network(text).map_err(serde::de::Error::custom)).collect()
}

/// Reads an `http://` or `https://` URL.
pub(crate) fn web_address(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or("the address must start with https:// or http://")
}

fn web_addresses<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Url>, D::Error> {
    let texts = Vec::<String>::deserialize(from)?;
    texts.iter().map(|text| web_address(text).map_err(serde::de::Error::custom)).collect()
}
