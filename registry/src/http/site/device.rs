//! The page on which a person confirms that a client may log in as them.

use actix_web::{HttpRequest, HttpResponse, ResponseError, web};
use askama::Template;
use serde::Deserialize;

use super::{Frame, display, forms, show, sign_in};
use crate::access::Caller;
use crate::error::Result;
use crate::http::{Shared, peer, query};

#[derive(Template)]
#[template(path = "device.html")]
struct Page<'a> {
    frame: &'a Frame,
    code: &'a str,
    problem: String,
    is_confirmed: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Form {
    code: String,
}

pub(super) async fn form(
    depot: Shared,
    request: HttpRequest,
    caller: Result<Caller>,
) -> HttpResponse {
    let mut must_sign_in = false;
    let page = show(&request, caller, async |caller, frame| {
        let Form { code } = query(&request)?;
        let code = depot.code_to_offer(caller, &code, peer::address(&request)).await?;
        must_sign_in = code.is_none();
        let code = &code.unwrap_or_default();
        Ok(Page { frame, code, problem: String::new(), is_confirmed: false }.to_string())
    })
    .await;
    match must_sign_in {
        true => {
            sign_in::redirect(&sign_in::provider_url(&request, &super::here(&request))).finish()
        }
        false => page,
    }
}

pub(super) async fn confirm(
    depot: Shared,
    request: HttpRequest,
    caller: Result<Caller>,
    body: web::Payload,
) -> Result<HttpResponse> {
    let (Form { code }, mut refusal) = (forms::read(&request, body).await?, None);
    let mut page = show(&request, caller, async |caller, frame| {
        refusal = match depot.confirm_device_login(caller, &code, peer::address(&request)).await {
            Err(error) if error.is_failure() => return Err(error),
            confirmed => confirmed.err(),
        };
        let problem = refusal.iter().map(|why| display::sentence(&why.public_message())).collect();
        Ok(Page { frame, code: &code, problem, is_confirmed: refusal.is_none() }.to_string())
    })
    .await;
    if let Some(refusal) = refusal {
        *page.status_mut() = refusal.status_code();
    }
    Ok(page)
}
