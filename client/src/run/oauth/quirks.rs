//! The ways in which real providers bend OAuth's formats, and how each is put right before rmcp
//! sees it.

use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Response, StatusCode};
use reqwest::Url;
use rmcp::transport::auth::{AuthError, AuthorizationMetadata};
use serde_json::{Map, Value, json};
use url::form_urlencoded;

/// Microsoft Entra ID has this in the issuer of an endpoint that serves many tenants.
const TENANT: &str = "{tenantid}";
const SHARED_ENDPOINTS: [&str; 2] = ["common", "organizations"];
/// The field of a server's metadata in which we keep its [`Alias`].
const ISSUER_ALIAS: &str = "mcpdepot_issuer_alias";
/// The errors after which the same refresh token may work later.
const TEMPORARY: [&str; 7] = [
    "server_error",
    "temporarily_unavailable",
    "slow_down",
    "ratelimited",
    "internal_error",
    "request_timeout",
    "service_unavailable",
];

/// The kind of a request for tokens.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Grant {
    Code,
    Refresh,
}

/// Returns the kind of grant that a request's `body` asks for, if any. A refresh gets `resource` as
/// it was spelled at the login, since rmcp adds a `/` to a bare origin.
pub(super) fn prepare(body: &mut Vec<u8>, resource: &str) -> Option<Grant> {
    let pairs = form_urlencoded::parse(body);
    if pairs.clone().find(|(name, _)| name == "grant_type")?.1 != "refresh_token" {
        return Some(Grant::Code);
    }
    let mut form = form_urlencoded::Serializer::new(String::new());
    form.extend_pairs(pairs.filter(|(name, _)| name != "resource"))
        .append_pair("resource", resource);
    *body = form.finish().into();
    Some(Grant::Refresh)
}

/// Puts an answer into the standard form.
pub(super) fn mend(alias: Option<&Alias>, grant: Option<Grant>, answer: &mut Response<Vec<u8>>) {
    let Ok(mut fields) = serde_json::from_slice::<Map<String, Value>>(answer.body()) else {
        return;
    };
    fields.retain(|_, value| !value.is_null() && value != "");
    match (grant, fields.get("error")) {
        (None, _) => mend_issuer(alias, &mut fields),
        (Some(_), None) => mend_tokens(&mut fields),
        (Some(grant), Some(error)) => {
            let is_final = !answer.status().is_server_error()
                && answer.status() != StatusCode::TOO_MANY_REQUESTS;
            let code = error.as_str().map_or(error.to_string(), str::to_owned);
            let description = fields.get("error_description").and_then(Value::as_str);
            // A dead refresh token gets `invalid_request`, `invalid_refresh_token` and more.
            let is_dead = grant == Grant::Refresh && is_final && !TEMPORARY.contains(&&*code);
            let (code, description) = match description {
                _ if !is_dead || code == "invalid_grant" => {
                    (&*code, description.map(str::to_owned))
                }
                Some(description) => ("invalid_grant", Some(format!("{code}: {description}"))),
                None => ("invalid_grant", Some(code.clone())),
            };
            fields = Map::from_iter([
                ("error".into(), json!(code)),
                ("error_description".into(), json!(description)),
            ]);
            // Slack sends its errors with the status 200.
            *answer.status_mut() = StatusCode::BAD_REQUEST;
        }
    }
    *answer.body_mut() = Value::Object(fields).to_string().into();
    answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
}

/// An issuer that a server's metadata names, in place of the one that it was fetched for.
pub(super) struct Alias {
    received: String,
    expected: String,
}

impl Alias {
    /// Returns the alias that `error` complains of, if it is safe to accept. It is then on the same
    /// server, and is either a pattern for its tenants or a path below a bare origin.
    pub(super) fn in_error(error: &AuthError) -> Option<Self> {
        let AuthError::AuthorizationServerMismatch { expected_issuer, received_issuer } = error
        else {
            return None;
        };
        let (expected, received) =
            (Url::parse(expected_issuer).ok()?, Url::parse(received_issuer).ok()?);
        let is_shared = |tenant: &&str| received_issuer.replace(TENANT, tenant) == *expected_issuer;
        let is_safe = expected.origin() == received.origin()
            && (expected.path() == "/" || SHARED_ENDPOINTS.iter().any(is_shared));
        is_safe
            .then(|| Self { received: received_issuer.clone(), expected: expected_issuer.clone() })
    }
}

fn mend_issuer(alias: Option<&Alias>, metadata: &mut Map<String, Value>) {
    metadata.remove(ISSUER_ALIAS);
    if let Some(Alias { received, expected }) = alias
        && metadata.get("issuer").is_some_and(|issuer| issuer == received)
    {
        metadata
            .extend([("issuer".into(), json!(expected)), (ISSUER_ALIAS.into(), json!(received))]);
    }
}

fn mend_tokens(tokens: &mut Map<String, Value>) {
    // Slack puts a user's tokens one level down.
    if let Some(Value::Object(own)) =
        tokens.get("authed_user").cloned().filter(|_| !tokens.contains_key("access_token"))
    {
        tokens.extend(own);
    }
    tokens.entry("token_type").or_insert("bearer".into());
    let lifetime = tokens.remove("expires_in");
    let seconds =
        lifetime.and_then(|value| value.as_f64().or_else(|| value.as_str()?.parse().ok()));
    tokens.extend(
        seconds
            .filter(|seconds| *seconds >= 1.0)
            .map(|seconds| ("expires_in".into(), json!(seconds as u64))),
    );
    if let Some(Value::Array(scopes)) = tokens.get("scope") {
        let scopes = scopes.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ");
        tokens.insert("scope".into(), scopes.into());
    }
}

/// Whether `iss`, from an authorization response, names `server` or one of its tenants.
pub(super) fn is_issuer(server: &AuthorizationMetadata, iss: &str) -> bool {
    let alias = server.additional_fields.get(ISSUER_ALIAS).and_then(Value::as_str);
    let pattern = alias.and_then(|alias| alias.split_once(TENANT));
    let tenant = pattern.and_then(|(start, end)| iss.strip_prefix(start)?.strip_suffix(end));
    [server.issuer.as_deref(), alias].contains(&Some(iss))
        || tenant.is_some_and(|id| id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
}
