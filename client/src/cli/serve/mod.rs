//! `mcpdepot serve`. This folder is the only code in the client that uses the registry crate.

mod log;
pub(super) mod migrate;
mod storage;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context as _;
use bytesize::ByteSize;
use mcpdepot_manifests::Registry;
use mcpdepot_registry::{Server, Settings, Tls};
use serde_json::json;

use self::log::Log;
use self::storage::{StorageFlags, data_folder, explain};
use super::{Context, hinted};
use crate::config::Secret;
use crate::oci::{Credential, RemoteUpstream};
use crate::sys::{stop_signal, variable};

/// Run a registry server
///
/// A flag overrides its environment variable, and both override the settings file (--config). Some
/// settings are available only in that file.
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot serve --listen 0.0.0.0:5750 --data /srv/mcpdepot")]
pub(super) struct Serve {
    /// The address to listen on [default: 127.0.0.1:5750]
    #[arg(long, env = "MCPDEPOT_LISTEN", value_name = "ADDRESS", value_parser = address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    storage_flags: StorageFlags,
    /// Redirect blob downloads to presigned URLs in the S3 bucket
    #[arg(long, env = "MCPDEPOT_REDIRECT", value_parser = clap::builder::BoolishValueParser::new())]
    redirect: bool,
    /// The URL that clients use to reach the registry, if it differs from --listen
    #[arg(long, env = "MCPDEPOT_PUBLIC_URL", value_name = "URL")]
    public_url: Option<Registry>,
    /// Act as a pull-through cache of this upstream registry, for every namespace that is not local
    #[arg(long, env = "MCPDEPOT_UPSTREAM", value_name = "URL")]
    upstream: Option<Registry>,
    /// A file that holds a token or USER:PASSWORD for the upstream. It is used only when the
    /// upstream refuses an anonymous request
    #[arg(long, env = "MCPDEPOT_UPSTREAM_TOKEN_FILE", value_name = "FILE")]
    upstream_token_file: Option<PathBuf>,
    /// How long a cached tag is served before the upstream is asked again [default: 1m]
    #[arg(long, env = "MCPDEPOT_UPSTREAM_RECHECK", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    upstream_recheck: Option<Duration>,
    /// How much of the upstream's content to keep. The least recently used blobs are deleted first
    /// [default: 50 GiB]
    #[arg(long, env = "MCPDEPOT_UPSTREAM_CACHE_SIZE", value_name = "SIZE")]
    upstream_cache_size: Option<ByteSize>,
    /// Require a login for everything, including pulls
    #[arg(long, env = "MCPDEPOT_PRIVATE", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", value_name = "BOOL", hide_possible_values = true)]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    private: Option<bool>,
    /// Turn off authentication, and treat every caller as `admin`. This is allowed only on a
    /// loopback address
    #[arg(long)]
    no_auth: bool,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, env = "MCPDEPOT_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, env = "MCPDEPOT_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Trust the X-Forwarded-* headers from the proxies at these IP addresses or networks
    #[arg(long, env = "MCPDEPOT_TRUSTED_PROXIES", value_name = "NETWORK", value_delimiter = ',')]
    trusted_proxy: Vec<String>,
    /// How long to keep content that nothing refers to before deleting it [default: 24h]
    #[arg(long, env = "MCPDEPOT_GC_GRACE", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    gc_grace: Option<Duration>,
    /// Rank search results by meaning too, with this embedding model: a folder, or a name on
    /// Hugging Face such as sentence-transformers/all-MiniLM-L6-v2
    #[arg(long, env = "MCPDEPOT_SEARCH_MODEL", value_name = "MODEL")]
    search_model: Option<String>,
    /// Revoke all tokens and keys of the user `admin`, and create a new token in the same way as on
    /// the first start
    #[arg(long)]
    reset_admin_token: bool,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    // Prefer an IPv4 address, because the client treats `localhost` as 127.0.0.1.
    let found = text.to_socket_addrs().ok().and_then(Iterator::min);
    found.ok_or("expected an address and a port, as in 127.0.0.1:5750")
}

impl Serve {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let Context { client, terminal } = context;
        let reset = self.reset_admin_token;
        let settings = self.settings()?;
        let data = data_folder(client, &settings)?;
        let _log = Log::start(settings.log_format, terminal.is_quiet());
        let stop = stop_signal()?;

        let login =
            settings.upstream_token_file.as_deref().map(Credential::from_file).transpose()?;
        let upstream = settings.upstream.as_ref().map(|upstream| {
            Box::new(RemoteUpstream::new(
                &client.registries,
                client.config.registry(Some(upstream)),
                login,
            )) as _
        });
        let server = Server::open(settings.clone(), &data, upstream).await.map_err(explain)?;
        let local = server.local_url();
        let blobs = settings.storage.clone().unwrap_or_else(|| data.display().to_string());
        let mut notes = vec![match (&settings.database, &settings.storage) {
            (None, None) => format!("Data is kept in {blobs}"),
            (None, Some(_)) => format!("Data is kept in {} and {blobs}", data.display()),
            (Some(_), Some(_)) => format!("Data is kept in PostgreSQL and {blobs}"),
            (Some(_), None) => {
                format!("Data is kept in PostgreSQL and {blobs}; a second server needs --storage")
            }
        }];
        if let Some(oidc) = &settings.oidc {
            let public = settings.public_url.as_ref().unwrap_or(&local);
            notes.push(format!(
                "People sign in through {}, where the redirect URI must be {}://{}/login/callback",
                oidc.issuer,
                public.scheme(),
                public.authority()
            ));
        }
        if reset || !server.has_admin_token().await? {
            let registries = std::iter::once(&local).chain(&settings.public_url);
            notes.push(set_admin_token(context, &server, registries).await?);
        } else if let Some(chosen) = admin_token_from_env()
            && !server.knows_token(chosen.expose()).await?
        {
            server.explain_ignored_token(chosen.expose());
            client.config.reporter.warn(
                "MCPDEPOT_ADMIN_TOKEN is ignored, because the administrator already has \
                 another token; to replace that token, start with --reset-admin-token",
            );
        } else if let Ok(Some(saved)) = Credential::load(&client.config.home, &local)
            && !server.knows_token(saved.secret.expose()).await?
        {
            client.config.reporter.warn(
                "your saved login for this address is from another data folder; \
                 log in again, or start with --reset-admin-token",
            );
        }
        let url = format!("{}://{}", local.scheme(), server.address());
        let result =
            json!({ "url": url, "address": server.address(), "data": data.to_string_lossy() });
        terminal.result(&result, [format!("Listening on {url}")])?;

        let public = settings.public_url.unwrap_or(local);
        let host = if public == client.config.default_registry {
            String::new()
        } else {
            format!("{public}/")
        };
        notes.push(format!("Try: mcpdepot publish ./my-server {host}acme/mcp/my-server:1.0.0"));
        notes.push(format!("     mcpdepot pull {host}acme/mcp/my-server"));
        notes.into_iter().for_each(|note| terminal.note(note));
        if !server.address().ip().is_loopback() && public.scheme() == "http" {
            client.config.reporter.warn(
                "tokens will be sent over the network unencrypted; pass --tls-cert and \
                 --tls-key, or use a TLS proxy",
            );
        }
        Ok(server.run(stop).await?)
    }

    fn settings(self) -> anyhow::Result<Settings> {
        let mut settings = self.storage_flags.settings()?;
        settings.redirect |= self.redirect;
        settings.listen = self.listen.unwrap_or(settings.listen);
        settings.public_url = self.public_url.or(settings.public_url);
        settings.private = self.private.or(settings.private);
        settings.upstream = self.upstream.or(settings.upstream);
        settings.upstream_token_file = self.upstream_token_file.or(settings.upstream_token_file);
        settings.upstream_recheck = self.upstream_recheck.unwrap_or(settings.upstream_recheck);
        settings.upstream_cache_size =
            self.upstream_cache_size.unwrap_or(settings.upstream_cache_size);
        settings.search_model = self.search_model.or(settings.search_model);
        settings.no_auth = self.no_auth;
        settings.gc_grace = self.gc_grace.unwrap_or(settings.gc_grace);
        if let Some((certificate, key)) = self.tls_cert.zip(self.tls_key) {
            settings.tls = Some(Tls { certificate, key });
        }
        if let Some((oidc, secret)) =
            settings.oidc.as_mut().zip(variable("MCPDEPOT_OIDC_CLIENT_SECRET"))
        {
            oidc.client_secret = Some(secret.trim().into());
        }
        if !self.trusted_proxy.is_empty() {
            let networks = self.trusted_proxy.iter().map(|text| Settings::network(text.trim()));
            settings.trusted_proxies =
                networks.collect::<Result<_, _>>().map_err(anyhow::Error::msg)?;
        }
        Ok(settings)
    }
}

fn admin_token_from_env() -> Option<Secret> {
    variable("MCPDEPOT_ADMIN_TOKEN").map(|text| Secret::trimmed(&text))
}

/// Sets the token of the user `admin`, and returns a note that says where to find the token.
async fn set_admin_token(
    Context { client, .. }: &Context,
    server: &Server,
    registries: impl Iterator<Item = &Registry>,
) -> anyhow::Result<String> {
    if let Some(chosen) = admin_token_from_env() {
        if server.knows_token(chosen.expose()).await? {
            return Err(hinted(
                "the token in MCPDEPOT_ADMIN_TOKEN has been used here before",
                "choose a new token, or unset the variable so that mcpdepot generates one",
            ));
        }
        server.set_admin_token(chosen.expose()).await?;
        return Ok("The administrator's token is the one in MCPDEPOT_ADMIN_TOKEN".to_owned());
    }
    // Save the token before the server accepts it, because the server stores only its hash.
    let token = Server::generate_token();
    for registry in registries {
        let old = Credential::replace(
            &client.config.home,
            registry,
            Some(Credential::token(&token)),
        )
        .context(
            "cannot save the administrator's token; set MCPDEPOT_ADMIN_TOKEN to supply your own",
        )?;
        if old.is_some_and(|old| old.secret.expose() != token) {
            client
                .config
                .reporter
                .warn(&format!("your saved login for {registry} has been replaced"));
        }
    }
    server.set_admin_token(&token).await?;
    Ok(format!(
        "You are logged in as admin; the token is in {}",
        client.config.home.credentials().display()
    ))
}
