//! The HTTP client for requests to an authorization server. Unlike rmcp's own, it trusts the user's
//! certificates, and passes each answer through [`quirks`].

use std::net::SocketAddr;
use std::sync::Arc;

use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientFuture,
    OAuthHttpRequest,
};

use super::quirks::{self, Alias};
use crate::config::Settings;
use crate::oci::USER_AGENT;
use crate::run::bridge::{is_loopback, is_stream, within_origin};
use crate::sys::variable;

const MAX_ANSWER_SIZE: usize = 1 << 20;

/// Returns rmcp's OAuth client for the MCP server at `resource`. `is_private` allows an
/// authorization server on a private network.
pub(super) async fn manager(
    settings: &Settings,
    resource: &str,
    is_private: bool,
    alias: Option<Alias>,
) -> Result<AuthorizationManager, AuthError> {
    let url = Url::parse(resource)?;
    let policy = OAuthAddressPolicy::new(&url);
    let policy = if is_private { policy.allowing_private_addresses() } else { policy };
    let roots = settings.roots().map_err(|error| AuthError::InternalError(error.to_string()))?;
    let builder = || {
        let builder = roots.http_client().user_agent(USER_AGENT).timeout(settings.timeout);
        builder.redirect(within_origin()).dns_resolver(Arc::new(Resolver(policy)))
    };
    let (http, direct) = (builder().build()?, builder().no_proxy().build()?);
    let client = Client { http, direct, policy, resource: resource.to_owned(), alias };
    AuthorizationManager::new_with_oauth_http_client(url, Arc::new(client)).await
}

struct Client {
    http: reqwest::Client,
    /// For loopback addresses, which no proxy can reach.
    direct: reqwest::Client,
    /// The MCP server names the addresses to contact, so it must not reach inside our network.
    policy: OAuthAddressPolicy,
    resource: String,
    alias: Option<Alias>,
}

impl OAuthHttpClient for Client {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let mut request = request.request;
            let grant = quirks::prepare(request.body_mut(), &self.resource);
            let request = reqwest::Request::try_from(request)?;
            let url = request.url().clone();
            if !self.policy.allows_url(&url) {
                return Err(not_allowed(url.host_str().unwrap_or_default()).into());
            }
            let mut response =
                if is_loopback(&url) { &self.direct } else { &self.http }.execute(request).await?;
            let mut answer = http::Response::new(Vec::new());
            (*answer.status_mut(), *answer.headers_mut()) =
                (response.status(), response.headers().clone());
            // An MCP server answers the GET of discovery with a stream that never ends.
            let is_stream = is_stream(&response);
            while !is_stream && let Some(chunk) = response.chunk().await? {
                answer.body_mut().extend(chunk);
                if answer.body().len() > MAX_ANSWER_SIZE {
                    return Err("the answer is larger than 1 MiB".into());
                }
            }
            quirks::mend(self.alias.as_ref(), grant, &mut answer);
            Ok(answer)
        })
    }
}

fn not_allowed(host: &str) -> String {
    format!("{host} has no public address; for a private one, pass --private-network")
}

struct Resolver(OAuthAddressPolicy);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let policy = self.0;
        Box::pin(async move {
            let (host, is_proxy) = (name.as_str(), is_proxy(name.as_str()));
            let mut found: Vec<SocketAddr> = tokio::net::lookup_host((host, 0)).await?.collect();
            found.retain(|address| is_proxy || policy.allows_resolved_ip(address.ip()));
            match found.is_empty() {
                true => Err(not_allowed(host).into()),
                false => Ok(Box::new(found.into_iter()) as Addrs),
            }
        })
    }
}

/// Whether `host` is the user's own proxy, which usually has a private address.
fn is_proxy(host: &str) -> bool {
    let names = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].into_iter();
    let values = names.flat_map(|name| [variable(name), variable(&name.to_lowercase())]).flatten();
    values
        .flat_map(|proxy| proxy.parse::<http::Uri>())
        .any(|proxy| proxy.host().is_some_and(|own| own.eq_ignore_ascii_case(host)))
}
