//! The page on which people list, create and revoke their own tokens.

use std::time::Duration;

use actix_web::web::Payload;
use actix_web::{HttpRequest, HttpResponse};
use askama::Template;
use mcpdepot_manifests::api::{Action, IssuedToken, NewToken, Scope, Token, TokenRevocation};

use super::forms::{self, Fields};
use super::{Done, Frame, display, show};
use crate::access::Caller;
use crate::error::Result;
use crate::http::Shared;
use crate::rules::Depot;

/// The choices for a new token's lifetime, as the form sends them and as it shows them.
const LIFETIMES: [(&str, &str); 5] =
    [("30", "30 days"), ("1", "1 day"), ("90", "90 days"), ("365", "1 year"), ("never", "never")];

#[derive(Template)]
#[template(path = "tokens.html")]
struct Page<'a> {
    frame: &'a Frame,
    /// Those that work come first, and then the newest.
    tokens: Vec<Token>,
    /// The id of the token that this browser signed in with.
    current: &'a str,
    issued: Option<IssuedToken>,
}

async fn render(
    depot: &Depot,
    caller: &Caller,
    frame: &Frame,
    issued: Option<IssuedToken>,
) -> Result<String> {
    let mut tokens = depot.tokens(caller, None).await?;
    tokens.sort_by_key(|token| std::cmp::Reverse((token.state() == "active", token.created_at)));
    let current = caller.signed_in()?.token_id().unwrap_or_default();
    Ok(Page { frame, tokens, current, issued }.to_string())
}

pub(super) async fn page(
    depot: Shared,
    caller: Result<Caller>,
    request: HttpRequest,
) -> HttpResponse {
    show(&request, caller, async |caller, frame| render(&depot, caller, frame, None).await).await
}

pub(super) async fn submit(
    depot: Shared,
    form: (Result<Caller>, Payload),
    request: HttpRequest,
) -> HttpResponse {
    let act = async |caller: &Caller, frame: &Frame, fields: &Fields| match fields.get("action") {
        "create" => {
            let issued = depot.create_token(caller, new_token(fields)?).await?;
            render(&depot, caller, frame, Some(issued)).await.map(Done::Show)
        }
        action @ ("revoke" | "revoke-with-children") => {
            let options = TokenRevocation { with_children: action != "revoke" };
            depot.revoke_token(caller, fields.get("id"), options).await?;
            Ok(Done::GoTo("/tokens".to_owned()))
        }
        _ => Err(forms::unknown_action()),
    };
    super::submit(&request, form, act, async |caller, frame| {
        render(&depot, caller, frame, None).await
    })
    .await
}

fn new_token(fields: &Fields) -> Result<NewToken> {
    let names = fields.get("namespaces").split([',', ' ']).filter(|name| !name.is_empty());
    let scope = Scope {
        namespaces: names
            .map(|name| forms::required("a namespace", name))
            .collect::<Result<_>>()?,
        actions: fields
            .all("allow")
            .map(|it| forms::required("an action", it))
            .collect::<Result<_>>()?,
    };
    let days = match fields.get("days") {
        "never" => None,
        days => Some(forms::required::<u16>("the number of days", days)?),
    };
    let expires_in = days.map(|days| Duration::from_hours(24 * u64::from(days)));
    Ok(NewToken { name: fields.get("name").to_owned(), user: None, scope, expires_in })
}

impl Page<'_> {
    fn has_children(&self, token: &Token) -> bool {
        self.tokens.iter().any(|it| it.parent.as_ref() == Some(&token.id) && it.state() == "active")
    }
}
