//! The pages with a person's namespaces, and with one namespace's members, trusted publishers and
//! signing keys.

use actix_web::web::{Path, Payload};
use actix_web::{HttpRequest, HttpResponse};
use askama::Template;
use mcpdepot_manifests::Namespace;
use mcpdepot_manifests::api::{
    NamespaceDetails, NewSigningKey, PublisherRule, Role, SigningKey, TrustedPublisher,
};
use mcpdepot_manifests::signature::PublicKey;

use super::forms::{self, Fields};
use super::{Done, Frame, display, show};
use crate::access::Caller;
use crate::error::{Error, Result};
use crate::http::{Shared, bad_request};
use crate::rules::{Depot, Member};

const ROLES: [Role; 3] = [Role::Reader, Role::Publisher, Role::Owner];

#[derive(Template)]
#[template(path = "namespaces.html")]
struct List<'a> {
    frame: &'a Frame,
    namespaces: Vec<NamespaceDetails>,
}

#[derive(Template)]
#[template(path = "namespace.html")]
struct Page<'a> {
    frame: &'a Frame,
    details: NamespaceDetails,
    keys: Vec<SigningKey>,
    /// This is `None` unless the visitor may manage the namespace.
    publishers: Option<Vec<TrustedPublisher>>,
}

pub(super) async fn list(
    depot: Shared,
    caller: Result<Caller>,
    request: HttpRequest,
) -> HttpResponse {
    show(&request, caller, async |caller, frame| {
        Ok(List { frame, namespaces: depot.namespaces(caller).await? }.to_string())
    })
    .await
}

fn parse_name(typed: &str) -> Result<Namespace> {
    typed.to_lowercase().parse().map_err(Error::BadName)
}

async fn render(depot: &Depot, caller: &Caller, frame: &Frame, name: &str) -> Result<String> {
    let details = depot.namespace(caller, parse_name(name)?).await?;
    let keys = depot.signing_keys(caller, &details.name).await?;
    let publishers = match depot.publishers(caller, &details.name).await {
        Err(Error::NotAllowed { .. }) => None,
        publishers => Some(publishers?),
    };
    Ok(Page { frame, details, keys, publishers }.to_string())
}

pub(super) async fn page(
    depot: Shared,
    caller: Result<Caller>,
    name: Path<String>,
    request: HttpRequest,
) -> HttpResponse {
    show(&request, caller, async |caller, frame| render(&depot, caller, frame, &name).await).await
}

pub(super) async fn submit(
    depot: Shared,
    form: (Result<Caller>, Payload),
    name: Path<String>,
    request: HttpRequest,
) -> HttpResponse {
    let act = async |caller: &Caller, _: &Frame, fields: &Fields| {
        let namespace = parse_name(&name)?;
        let section = change(&depot, caller, &namespace, fields).await?;
        Ok(Done::GoTo(format!("/namespaces/{namespace}#{section}")))
    };
    super::submit(&request, form, act, async |caller, frame| {
        render(&depot, caller, frame, &name).await
    })
    .await
}

/// Makes the change that a form asks for, and returns the section of the page that shows it.
async fn change(
    depot: &Depot,
    caller: &Caller,
    namespace: &Namespace,
    fields: &Fields,
) -> Result<&'static str> {
    match fields.get("action") {
        action @ ("set-role" | "remove-member") => {
            let role =
                (action == "set-role").then(|| forms::required("the role", fields.get("role")));
            let (role, name) = (role.transpose()?, fields.get("member"));
            let member = match fields.get("kind") {
                "group" => Member::Group(&forms::required("the group", name)?),
                _ => Member::User(&forms::required("the user", name)?),
            };
            depot.set_member(caller, namespace, member, role).await.map(|_| "members")
        }
        "add-publisher" => depot
            .add_publisher(caller, namespace, publisher_rule(fields)?)
            .await
            .map(|_| "publishers"),
        "remove-publisher" => {
            depot.remove_publisher(caller, namespace, fields.get("id")).await.map(|_| "publishers")
        }
        "add-key" => {
            let key = PublicKey::from_pem(fields.get("key")).map_err(bad_request)?;
            let new = NewSigningKey { name: fields.get("name").to_owned(), key };
            depot.add_signing_key(caller, namespace, new).await.map(|_| "keys")
        }
        "remove-key" => {
            depot.remove_signing_key(caller, namespace, fields.get("name")).await.map(|_| "keys")
        }
        _ => Err(forms::unknown_action()),
    }
}

fn publisher_rule(fields: &Fields) -> Result<PublisherRule> {
    let path = |name| PublisherRule::parse_path(fields.get(name)).map_err(bad_request);
    match fields.get("system") {
        "github" => {
            let workflow = PublisherRule::parse_workflow(fields.get("workflow"));
            Ok(PublisherRule::github(&path("repository")?, &workflow.map_err(bad_request)?))
        }
        "gitlab" => Ok(PublisherRule::gitlab(&path("project")?)),
        _ => {
            let issuer = forms::required("the issuer", fields.get("issuer"))?;
            let mut rule = PublisherRule { issuer, claims: Default::default(), pin: None };
            for line in fields.get("claims").lines().filter(|line| !line.trim().is_empty()) {
                let (name, value) = PublisherRule::parse_claim(line).map_err(bad_request)?;
                rule.add_claim(name.trim(), value.trim()).map_err(bad_request)?;
            }
            Ok(rule)
        }
    }
}
